"""The `mcp` verb."""

import json
import os

from neosianctl.command import Command
from neosianctl.setup.commands import relay_command


def do_mcp(command: Command) -> None:
    """Serve MCP on stdin and stdout, for a client that `setup` does not know. The project is the current folder.

    example: neosianctl mcp --mount scope=team:orchard,path=team,ro
    """
    command.mount_options()
    command.option("--actor", "ACTOR", "who the ledger names when the session is not known (default mcp:<client>)")
    command.parse()
    command.connect().close()  # a home that cannot be served is an error now, not at each request
    relay = [*relay_command(command.home), "--caller", json.dumps(command.caller)]
    os.execv(relay[0], relay)
