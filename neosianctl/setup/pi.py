"""Pi: an extension, and the MCP server in `mcp.json`."""

import os

from neosianctl.setup import adapter_file, server_table
from neosianctl.setup.commands import relay_command
from neosianctl.setup.edits import Edit, Removal
from neosiand.protocol.address import Home

LABEL = "Pi"
LEVELS = ("user", "project")
EXTENSION = "extensions/neosian-record.ts"  # neosian's name for its own, so that the two never both record
REPAIR = "run `neosianctl setup --write --client pi`"


def usual_directory() -> str:
    return os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"


def transcripts(directory: str) -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("PI_CODING_AGENT_SESSION_DIR") or f"{directory}/sessions"))


def edits(home: Home, directory: str, project: str | None = None) -> dict[str, Edit]:
    directory = _folder(directory, project)
    program, *arguments = relay_command(home, "pi")
    # Without `exposure` the model reaches the tools only by writing scripts.
    server = {"command": program, "args": arguments, "exposure": "direct"}
    return {
        "hooks": adapter_file.edit(home, "pi", f"{directory}/{EXTENSION}"),
        "mcp": server_table.edit(f"{directory}/mcp.json", server),
    }


def removals(directory: str, project: str | None = None) -> dict[str, Removal]:
    folder = _folder(directory, project)
    return {"hooks": adapter_file.removal(f"{folder}/{EXTENSION}"), "mcp": server_table.removal(f"{folder}/mcp.json")}


def _folder(directory: str, project: str | None) -> str:
    return f"{project}/.pi" if project else directory


def survey(home: Home, directory: str, project: str | None = None) -> dict[str, object]:
    directory = _folder(directory, project)
    row, path = adapter_file.survey(home, "pi", f"{directory}/{EXTENSION}", LABEL), f"{directory}/mcp.json"
    return server_table.survey(row, LABEL, REPAIR, path, relay_command(home, "pi"))
