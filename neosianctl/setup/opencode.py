"""OpenCode 1 and 2: a plugin in `plugins/`, and the MCP server in `opencode.json` or `opencode.jsonc`."""

from __future__ import annotations

import json
import os

from neosianctl.setup import adapter_file, hook_table, jsonc, server_table
from neosianctl.setup.commands import relay_command
from neosianctl.setup.edits import Edit, Removal, read
from neosianctl.setup.server_table import NAME
from neosiand.protocol.address import Home

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

LABEL, AGENT = "OpenCode", "opencode"
LEVELS = ("user", "project")
PLUGIN = "plugins/neosian-record.js"  # neosian's name, so that one replaces the other
REPAIR = f"run `neosianctl setup --write --client {AGENT}`"


def usual_directory() -> str:
    return os.environ.get("OPENCODE_CONFIG_DIR") or f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/opencode"


def transcripts(directory: str) -> str:
    """Its data is not with its settings."""
    return os.path.abspath(os.path.expanduser(f"{os.environ.get('XDG_DATA_HOME') or '~/.local/share'}/opencode"))


def edits(home: Home, directory: str, project: str | None = None) -> dict[str, Edit]:
    # In 2.x's code mode, the tools would be reachable only from a script.
    entry = {"type": "local", "command": relay_command(home, AGENT), "codemode": False}
    report: dict[str, object] = {"servers_key": "mcp", "server_name": NAME, "entry": entry}
    report |= {"displaced": None, "note": None}

    def change(data: bytes) -> bytes:
        settings = jsonc.loads(data)
        servers = _servers(settings)
        if (old := _command(servers)) and old != entry["command"]:
            report["displaced"] = [old]
        servers[NAME] = entry
        return jsonc.rewrite(data, settings)

    fragment = json.dumps({"mcp": {NAME: entry}}, indent=2)
    return {
        "hooks": adapter_file.edit(home, AGENT, _plugin(directory, project)),
        "mcp": Edit(_settings_file(project or directory), change, fragment, report, private=True),
    }


def removals(directory: str, project: str | None = None) -> dict[str, Removal]:
    def change(data: bytes, neosian: bool) -> bytes:
        settings = jsonc.loads(data)
        servers = _servers(settings)
        if not hook_table.server_goes(_command(servers), neosian):
            return data
        del servers[NAME]
        return jsonc.rewrite(data, jsonc.with_member(settings, "mcp", settings["mcp"]))

    plugin = adapter_file.removal(_plugin(directory, project))
    return {"hooks": plugin, "mcp": Removal(_settings_file(project or directory), change)}


def survey(home: Home, directory: str, project: str | None = None) -> dict[str, object]:
    row, path = (
        adapter_file.survey(home, AGENT, _plugin(directory, project), LABEL),
        _settings_file(project or directory),
    )
    try:
        command = _command(_servers(jsonc.loads(read(path) or b"")))
    except (OSError, ValueError) as error:
        return row | {"problem": row.get("problem") or f"{path} needs repair: {error}"}
    current = command == relay_command(home, AGENT)
    return server_table.with_server(row, LABEL, REPAIR, registered=hook_table.is_ours(command), current=current)


def _plugin(directory: str, project: str | None) -> str:
    return f"{project}/.opencode/{PLUGIN}" if project else f"{directory}/{PLUGIN}"


def _settings_file(directory: str) -> str:
    """OpenCode merges both files, and the `.jsonc` wins. An entry of our name is replaced where it stands."""
    paths = [f"{directory}/opencode.jsonc", f"{directory}/opencode.json"]
    return [*filter(_registers_us, paths), *filter(os.path.exists, paths), paths[-1]][0]


def _registers_us(path: str) -> bool:
    try:
        return NAME in _servers(jsonc.loads(read(path) or b""))
    except (OSError, ValueError):
        return False


def _servers(settings: Any) -> dict[str, Any]:
    """The table of servers, as a part of `settings`. It is `mcp`, unless the file has 2.x's `mcp.servers`."""
    table: dict[str, Any] = jsonc.member(settings, "mcp", dict)
    settings["mcp"] = table
    nested = table.get("servers")
    return nested if isinstance(nested, dict) and "type" not in nested and NAME not in table else table


def _command(servers: dict[str, Any]) -> list[str]:
    command = entry.get("command") if isinstance(entry := servers.get(NAME), dict) else None
    return list(map(str, command)) if isinstance(command, list) else []
