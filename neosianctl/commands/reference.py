"""`docs` and `schema`."""

import json
import sys

from neosianctl.command import Command
from neosianctl.output import emit, say, table
from neosiand.host import manual
from neosiand.protocol.errors import Refusal


def do_docs(command: Command) -> None:
    """Print a page of the manual, or list the pages.

    example: neosianctl docs search
    """
    command.add_argument("topic", nargs="?", metavar="TOPIC")
    options = command.parse()
    if options.topic is None:
        pages = manual.contents()
        return (
            emit({"topics": pages})
            if options.json
            else table(("Topic", "About"), ((p["topic"], p["summary"]) for p in pages), "")
        )
    try:
        page = manual.page(options.topic)
    except Refusal as refusal:
        command.error(f"{refusal.message}; {refusal.hint}")
    if options.json or not sys.stdout.isatty():
        return emit(page) if options.json else say(page["body"])
    from rich.console import Console
    from rich.markdown import Markdown

    return Console().print(Markdown(page["body"], hyperlinks=False))


def do_schema(command: Command) -> None:
    """Print JSON Schemas: of what is stored, of the change log, of the socket's operations or the MCP tools; or the
    error codes.

    example: neosianctl schema state
    """
    command.add_argument("name", choices=("state", "changes", "operations", "tools", "errors"))
    options = command.parse()
    print(json.dumps(command.call("schema", name=options.name), indent=None if options.json else 2))
