"""The `mcp` verb."""

import json
import os

from neosianctl.command import Command
from neosianctl.setup.commands import relay_command


def do_mcp(command: Command) -> int | None:
    """Serve MCP on stdin and stdout, for a client that `setup` does not know. The project is the current folder.

    example: neosianctl mcp --mount scope=team:orchard,path=team,ro
    """
    if command.arguments[:1] == ["install"]:
        from neosianctl.commands.setup import install_server

        return command.subcommand({"install": install_server})
    command.add_argument("install", nargs="?", choices=["install"], help="register the server with a client instead")
    command.mount_options()
    command.option("--actor", "ACTOR", "who the ledger names when the session is not known (default mcp:<client>)")
    if command.parse().install:
        command.error("the subcommand comes before its flags")
    command.connect().close()  # a home that cannot be served is an error now, not at each request
    relay = [*relay_command(command.home), "--caller", json.dumps(command.caller)]
    return os.execv(relay[0], relay)
