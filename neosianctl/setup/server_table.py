"""Our entry in a client's table of MCP servers, `{"mcpServers": {name: {"command": …, "args": […]}}}`."""

from __future__ import annotations

import json

from neosianctl.setup import hook_table, jsonc
from neosianctl.setup.edits import Edit, Removal, read

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

KEY, NAME = "mcpServers", "neosian-memory"
LONGEST_ENTRY = 1 << 14


def edit(path: str, entry: dict[str, Any]) -> Edit:
    """Register `entry` in the place of whatever has our name."""
    report: dict[str, object] = {"servers_key": KEY, "server_name": NAME, "entry": entry}
    report |= {"displaced": None, "note": None}

    def change(data: bytes) -> bytes:
        settings = jsonc.loads(data)
        servers = jsonc.member(settings, KEY, dict)
        if (old := _words(servers.get(NAME))) and old != _words(entry):
            report["displaced"] = [old]
        return jsonc.rewrite(data, settings | {KEY: servers | {NAME: entry}})

    return Edit(path, change, json.dumps({KEY: {NAME: entry}}, indent=2), report, private=True)


def removal(path: str) -> Removal:
    def change(data: bytes, neosian: bool) -> bytes:
        settings = jsonc.loads(data)
        servers = jsonc.member(settings, KEY, dict)
        if not hook_table.server_goes(_words(servers.get(NAME)), neosian):
            return data
        return jsonc.rewrite(data, jsonc.with_member(settings, KEY, jsonc.with_member(servers, NAME, None)))

    return Removal(path, change)


def survey(row: dict[str, object], label: str, repair: str, path: str, relay: list[str]) -> dict[str, object]:
    """A client's status row, with what its file of servers decides."""
    try:
        relays = our_commands(path)
    except (OSError, ValueError) as error:
        return row | {"problem": row.get("problem") or f"{path} needs repair: {error}"}
    return with_server(row, label, repair, registered=bool(relays), current=relay in relays)


def with_server(
    row: dict[str, object], label: str, repair: str, *, registered: bool, current: bool
) -> dict[str, object]:
    """A server that is not `current` is the problem of a client whose hooks have none."""
    if row.get("hooks_present") and not row["problem"] and not current:
        row = row | {"problem": f"{label}'s MCP server is missing, or of another home or installation; {repair}"}
    return row | {"mcp_registered": registered}


def our_commands(path: str) -> list[list[str]]:
    """The command lines of our relays in the file. It may hold megabytes, so only the entries are parsed."""
    data, name, found = read(path) or b"", f'"{NAME}"'.encode(), []
    at = 0
    while (at := data.find(name, at)) >= 0:
        at += len(name)
        try:
            entry = json.JSONDecoder().raw_decode(jsonc.decode(data[at : at + LONGEST_ENTRY]).lstrip(": \t\r\n"))[0]
        except ValueError:  # the name in a list
            continue
        found.append(_words(entry))
    return list(filter(hook_table.is_ours, found))


def _words(entry: Any) -> list[str]:
    if not isinstance(entry, dict) or "command" not in entry:
        return []
    return [str(word) for word in [entry["command"], *(entry["args"] if isinstance(entry.get("args"), list) else [])]]
