"""Cursor: `hooks.json` and `mcp.json`, in its own folder or a project's `.cursor`. Untested against the real client."""

from __future__ import annotations

import json

from neosianctl.setup import hook_table, jsonc, server_table, version_key
from neosianctl.setup.commands import hook_command, relay_command
from neosianctl.setup.edits import Edit, Removal, read
from neosiand.protocol.address import Home

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

LABEL = "Cursor"
LEVELS = ("user", "project")
EVENTS = (
    "sessionStart",
    "beforeSubmitPrompt",
    "postToolUse",
    "postToolUseFailure",
    "afterMCPExecution",
    "afterAgentResponse",
    "preCompact",
    "stop",
    "sessionEnd",
)
REPAIR = "run `neosianctl setup --write --client cursor`"


def usual_directory() -> str:
    return "~/.cursor"


def transcripts(directory: str) -> str:
    return f"{directory}/projects"


def edits(home: Home, directory: str, project: str | None = None) -> dict[str, Edit]:
    command, wanted = hook_command(home, "cursor"), _entries(home)
    hooks = _flat(hook_table.with_entries({}, wanted))
    note = "Cursor runs a project's hooks once you trust the workspace" if project else None
    report: dict[str, object] = {"hooks": hooks, "command": command, "displaced": None, "note": note}

    def escaped(data: bytes) -> bytes:
        """Cursor's command line takes `//` for a comment even in a string."""
        line = json.dumps(wanted["stop"]["command"], ensure_ascii=False).encode(errors="surrogateescape")
        return data.replace(line, line.replace(b"/", b"\\/"))

    def change(data: bytes) -> bytes:
        settings = jsonc.loads(data := version_key.added(data, "version"))
        table = _nested(settings)
        report["displaced"] = [words for words in hook_table.recorders(table) if words != command] or None
        return escaped(jsonc.rewrite(data, settings | {"hooks": _flat(hook_table.with_entries(table, wanted))}))

    fragment = jsonc.decode(escaped(jsonc.rewrite(b"", {"version": 1, "hooks": hooks}))).strip()
    program, *arguments = relay_command(home, "cursor")
    folder = _folder(directory, project)
    return {
        "hooks": Edit(f"{folder}/hooks.json", change, fragment, report),
        "mcp": server_table.edit(f"{folder}/mcp.json", {"command": program, "args": arguments}),
    }


def removals(directory: str, project: str | None = None) -> dict[str, Removal]:
    def change(data: bytes, neosian: bool) -> bytes:
        settings = jsonc.loads(data)
        before = {"hooks": _nested(settings)}
        if (after := hook_table.without_entries(before, neosian)) == before:
            return data
        left = jsonc.rewrite(data, jsonc.with_member(settings, "hooks", _flat(after.get("hooks", {}))))
        return version_key.taken_back(left, "version")

    folder = _folder(directory, project)
    return {"hooks": Removal(f"{folder}/hooks.json", change), "mcp": server_table.removal(f"{folder}/mcp.json")}


def survey(home: Home, directory: str, project: str | None = None) -> dict[str, object]:
    folder = _folder(directory, project)
    row: dict[str, object] = {}
    try:
        table = _nested(jsonc.loads(read(path := f"{folder}/hooks.json") or b""))
        row = hook_table.survey(LABEL, REPAIR, home.path, path, table, hook_table.with_entries(table, _entries(home)))
        relays = server_table.our_commands(path := f"{folder}/mcp.json")
    except (OSError, ValueError) as error:
        return row | {"problem": f"{path} needs repair: {error}"}
    current = relay_command(home, "cursor") in relays
    return server_table.with_server(row, LABEL, REPAIR, registered=bool(relays), current=current)


def _folder(directory: str, project: str | None) -> str:
    return f"{project}/.cursor" if project else directory


def _entries(home: Home) -> dict[str, dict[str, Any]]:
    import shlex

    entry = {"command": shlex.join(hook_command(home, "cursor"))}
    return dict.fromkeys(EVENTS, entry)


def _nested(settings: Any) -> dict[str, Any]:
    """Cursor lists an event's hooks directly. In a group each, they have the shape that `hook_table` works on."""
    return {
        event: [{"hooks": [entry]} for entry in entries] if isinstance(entries, list) else entries
        for event, entries in jsonc.member(settings, "hooks", dict).items()
    }


def _flat(table: dict[str, Any]) -> dict[str, Any]:
    return {
        event: [entry for group in groups for entry in group["hooks"]] if isinstance(groups, list) else groups
        for event, groups in table.items()
    }
