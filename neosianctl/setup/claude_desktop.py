"""Claude Desktop: the MCP server alone, as it has no hooks. Untested against the real client."""

import os
import sys

from neosianctl.setup import hook_table, server_table
from neosianctl.setup.commands import relay_command
from neosianctl.setup.edits import Edit, Removal
from neosiand.protocol.address import Home

LABEL = "Claude Desktop"
LEVELS = ("user",)
FILE = "claude_desktop_config.json"
REPAIR = "run `neosianctl setup --write --client claude-desktop`"


def usual_directory() -> str:
    if sys.platform == "darwin":
        return "~/Library/Application Support/Claude"
    return f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/Claude"


def edits(home: Home, directory: str, project: None = None) -> dict[str, Edit]:
    program, *arguments = relay_command(home, "claude-desktop")
    return {"mcp": server_table.edit(f"{directory}/{FILE}", {"command": program, "args": arguments})}


def removals(directory: str, project: None = None) -> dict[str, Removal]:
    return {"mcp": server_table.removal(f"{directory}/{FILE}")}


def survey(home: Home, directory: str, project: None = None) -> dict[str, object]:
    path = f"{directory}/{FILE}"
    try:
        relays = server_table.our_commands(path)
    except (OSError, ValueError) as error:
        return {"problem": f"{path} needs repair: {error}"}
    if not relays:
        return {}
    current = relay_command(home, "claude-desktop") in relays
    return {
        "mcp_registered": True,
        "level": "user",
        "interpreter": relays[0][0],
        "interpreter_resolves": os.access(relays[0][0], os.X_OK),
        "root": hook_table.option(relays[0], "--home"),
        "problem": None if current else f"{LABEL}'s MCP server is of another home or installation; {REPAIR}",
    }
