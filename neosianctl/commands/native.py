"""`native-memory`."""

import os

from neosianctl.command import Command
from neosianctl.output import emit, say, table


def do_native_memory(command: Command) -> int | None:
    """Copy a client's own Markdown memory into a mount, one way, and keep the copy current.

    example: neosianctl native-memory add claude --agent claude-code --source ~/.claude/projects/NAME/memory --write
    """
    return command.subcommand({"add": add, "list": show, "sync": sync, "remove": remove})


def add(command: Command) -> None:
    """Register a file or folder, and copy it now and whenever it changes. Secrets are scrubbed from the copies.

    example: neosianctl native-memory add codex --agent codex --source ~/.codex/memories --to /user --write
    """
    command.option("--agent", "CLIENT", "claude-code or codex", choices=("claude-code", "codex"), required=True)
    command.option("--source", "PATH", "a Markdown file, or a folder of them", required=True)
    command.option("--to", "MOUNT", "where the copies go (default /project)", default="/project")
    command.flag("--recursive", "take the folders inside too")
    command.option("--project", "DIR", "the project that /project means (default: this one)")
    command.flag("--all-projects", "accepted and unused: the copy is kept current whichever project is open")
    _run(command, "add", "agent", "source", "to", "recursive")


def sync(command: Command) -> None:
    """Show what a source's copies lack, and with --write bring them up to date.

    example: neosianctl native-memory sync codex --write
    """
    _run(command, "sync")


def remove(command: Command) -> None:
    """Stop copying a source. Its copies stay.

    example: neosianctl native-memory remove codex --write
    """
    _run(command, "remove")


def show(command: Command) -> None:
    """List the registered sources.

    example: neosianctl native-memory list
    """
    options = command.parse()
    result = command.call("native.list")
    rows = ((row["name"], row["agent"], row["scope"], row["source"]) for row in result["sources"])
    return (
        emit(result) if options.json else table(("Name", "Client", "Scope", "Source"), rows, "no source is registered")
    )


def _run(command: Command, action: str, *keys: str) -> None:
    command.add_argument("name", metavar="NAME")
    command.flag("--write", "do it; without this, only show what would happen")
    command.mount_options()
    options = command.parse()
    given = {key: getattr(options, key) for key in keys}
    if action == "add":
        given["source"] = os.path.abspath(os.path.expanduser(options.source))
        if options.project:
            command.caller["directory"] = os.path.abspath(options.project)
    result = command.call(f"native.{action}", name=options.name, write=options.write, **given)
    if options.json:
        return emit(result)
    if action != "remove":
        rows = ((row["action"], row["size"], row["path"], row["reason"]) for row in result["files"])
        table(("Action", "Bytes", "Copy", "Why"), rows, "the source has no Markdown file yet")
    done = {"add": "is registered, and kept current", "sync": "is up to date", "remove": "is no longer copied"}[action]
    current = action == "sync" and not any(row["action"] in ("create", "replace") for row in result["files"])
    return say(f"{options.name} {done}." if options.write or current else "Nothing was changed; add --write to do it.")
