"""Claude Code: hooks in the user's `settings.json`."""

from __future__ import annotations

import json
import os

from neosianctl.setup import hook_table, jsonc
from neosianctl.setup.commands import hook_command
from neosianctl.setup.edits import Edit, read
from neosiand.protocol.address import Home

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

LABEL = "Claude Code"
EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "StopFailure",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "SessionEnd",
)
TIMEOUT_SECONDS = 10


def usual_directory() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"


def edits(home: Home, directory: str) -> dict[str, Edit]:
    """What connecting changes, under the names that `setup --json` gives each part."""
    wanted = _entries(home)
    command = hook_command(home, "claude-code")
    hooks = hook_table.with_entries({}, wanted)
    report: dict[str, object] = {"hooks": hooks, "command": command, "displaced": None, "note": None}

    def change(data: bytes) -> bytes:
        settings = jsonc.loads(data)
        table = hook_table.table_of(settings)
        report["displaced"] = [words for words in hook_table.recorders(table) if words != command] or None
        report["note"] = _disabled(settings)
        return jsonc.rewrite(data, settings | {"hooks": hook_table.with_entries(table, wanted)})

    return {"hooks": Edit(f"{directory}/settings.json", change, json.dumps({"hooks": hooks}, indent=2), report)}


def survey(home: Home, directory: str) -> dict[str, object]:
    """The keys of the status row that differ from those of a client that is not connected."""
    path = f"{directory}/settings.json"
    try:
        settings = jsonc.loads(read(path) or b"")
        table = hook_table.table_of(settings)
        recorders = hook_table.recorders(table)
        current = hook_table.with_entries(table, _entries(home)) == table
    except (OSError, ValueError) as error:
        return {"problem": f"{path} needs repair: {error}"}
    repair = "run `neosianctl setup --write --client claude-code`"
    ours = next(filter(hook_table.is_ours, recorders), None)
    if ours is None:
        return {"problem": f"{LABEL} records through neosian; {repair}"} if recorders else {}
    root, resolves = hook_table.option(ours, "--home"), os.access(ours[0], os.X_OK)
    if not resolves:
        problem = f"{LABEL}'s hooks run {ours[0]}, which is gone; {repair}"
    elif root != home.path:
        problem = f"{LABEL} records into another home, {root}; to change that, {repair}"
    elif not current:
        problem = f"{LABEL}'s hooks are incomplete, doubled or of another installation; {repair}"
    else:
        problem = None
    return {
        "hooks_present": True,
        "level": "user",
        "hook_files": [path],
        "interpreter": ours[0],
        "interpreter_resolves": resolves,
        "root": root,
        "problem": problem or _disabled(settings),
    }


def _entries(home: Home) -> dict[str, dict[str, Any]]:
    program, *arguments = hook_command(home, "claude-code")
    entry = {"type": "command", "command": program, "args": arguments, "timeout": TIMEOUT_SECONDS}
    return dict.fromkeys(EVENTS, entry)


def _disabled(settings: dict[str, Any]) -> str | None:
    if settings.get("disableAllHooks"):
        return f'{LABEL} runs no hook while its settings have "disableAllHooks"; remove that key'
    return None
