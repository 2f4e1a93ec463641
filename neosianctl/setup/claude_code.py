"""Claude Code: hooks and a permission in the user's `settings.json`, and the MCP server in `.claude.json`."""

from __future__ import annotations

import json
import os

from neosianctl.setup import hook_table, jsonc, server_table
from neosianctl.setup.commands import hook_command, relay_command, wake_command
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
    "CwdChanged",
)
TIMEOUT_SECONDS = 10
REPAIR = "run `neosianctl setup --write --client claude-code`"
PERMISSION = f"mcp__{server_table.NAME}"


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
        table = jsonc.member(settings, "hooks", dict)
        ours = command, wake_command(home)
        report["displaced"] = [words for words in hook_table.recorders(table) if words not in ours] or None
        report["note"] = _disabled(settings)
        permissions = jsonc.member(settings, "permissions", dict)
        if PERMISSION not in (allowed := jsonc.member(permissions, "allow", list)):
            permissions = permissions | {"allow": [*allowed, PERMISSION]}
        changes = {"hooks": hook_table.with_entries(table, wanted), "permissions": permissions}
        return jsonc.rewrite(data, settings | changes)

    fragment = json.dumps({"hooks": hooks, "permissions": {"allow": [PERMISSION]}}, indent=2)
    program, *arguments = relay_command(home, "claude-code")
    server = {"type": "stdio", "command": program, "args": arguments, "env": {}}
    return {
        "hooks": Edit(f"{directory}/settings.json", change, fragment, report),
        "mcp": server_table.edit(_state_file(directory), server),
    }


def survey(home: Home, directory: str) -> dict[str, object]:
    """The keys of the status row that differ from those of a client that is not connected."""
    row, path = _survey_hooks(home, directory), _state_file(directory)
    try:
        relays = server_table.our_commands(path)
    except (OSError, ValueError) as error:
        return row | {"problem": row.get("problem") or f"{path} needs repair: {error}"}
    if row.get("hooks_present") and not row["problem"] and relay_command(home, "claude-code") not in relays:
        row["problem"] = f"{LABEL}'s MCP server is missing, or of another home or installation; {REPAIR}"
    return row | {"mcp_registered": bool(relays)}


def _state_file(directory: str) -> str:
    """It is beside the usual folder, and inside any that CLAUDE_CONFIG_DIR names."""
    usual = directory == os.path.abspath(os.path.expanduser("~/.claude")) and not os.environ.get("CLAUDE_CONFIG_DIR")
    return f"{directory}.json" if usual else f"{directory}/.claude.json"


def _survey_hooks(home: Home, directory: str) -> dict[str, object]:
    path = f"{directory}/settings.json"
    try:
        settings = jsonc.loads(read(path) or b"")
        table = jsonc.member(settings, "hooks", dict)
        row = hook_table.survey(LABEL, REPAIR, home.path, path, table, hook_table.with_entries(table, _entries(home)))
    except (OSError, ValueError) as error:
        return {"problem": f"{path} needs repair: {error}"}
    return row | {"problem": row["problem"] or _disabled(settings)} if row.get("hooks_present") else row


def _entries(home: Home) -> dict[str, dict[str, Any]]:
    program, *arguments = hook_command(home, "claude-code")
    entry = {"type": "command", "command": program, "args": arguments, "timeout": TIMEOUT_SECONDS}
    # Without these two texts, the model and the user are told of a wake as a hook's error.
    rewake = {"asyncRewake": True, "rewakeMessage": "From neosiand:", "rewakeSummary": "neosiand: something is due"}
    return dict.fromkeys(EVENTS, entry) | {"FileChanged": entry | {"args": wake_command(home)[1:]} | rewake}


def _disabled(settings: dict[str, Any]) -> str | None:
    if settings.get("disableAllHooks"):
        return f'{LABEL} runs no hook while its settings have "disableAllHooks"; remove that key'
    return None


def transcripts(directory: str) -> str:
    return f"{directory}/projects"
