"""Pi: an extension, and the MCP server in `mcp.json`."""

import os

from neosianctl.setup import adapter_file, server_table
from neosianctl.setup.commands import relay_command
from neosianctl.setup.edits import Edit
from neosiand.protocol.address import Home

LABEL = "Pi"
EXTENSION = "extensions/neosian-record.ts"  # neosian's name for its own, so that the two never both record
REPAIR = "run `neosianctl setup --write --client pi`"


def usual_directory() -> str:
    return os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"


def edits(home: Home, directory: str) -> dict[str, Edit]:
    program, *arguments = relay_command(home, "pi")
    # Without `exposure` the model reaches the tools only by writing scripts.
    server = {"command": program, "args": arguments, "exposure": "direct"}
    return {
        "hooks": adapter_file.edit(home, "pi", f"{directory}/{EXTENSION}"),
        "mcp": server_table.edit(f"{directory}/mcp.json", server),
    }


def survey(home: Home, directory: str) -> dict[str, object]:
    row, path = adapter_file.survey(home, "pi", f"{directory}/{EXTENSION}", LABEL), f"{directory}/mcp.json"
    try:
        relays = server_table.our_commands(path)
    except (OSError, ValueError) as error:
        return row | {"problem": row.get("problem") or f"{path} needs repair: {error}"}
    if row.get("hooks_present") and not row["problem"] and relay_command(home, "pi") not in relays:
        row["problem"] = f"{LABEL}'s MCP server is missing, or of another home or installation; {REPAIR}"
    return row | {"mcp_registered": bool(relays)}
