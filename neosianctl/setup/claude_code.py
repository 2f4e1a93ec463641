"""Claude Code: hooks and a permission in the user's `settings.json`, and the MCP server in `.claude.json`.

In a project the files are `.claude/settings.json` and `.mcp.json`.
"""

from __future__ import annotations

import json
import os

from neosianctl.setup import hook_table, jsonc, server_table
from neosianctl.setup.commands import hook_command, relay_command, wake_command
from neosianctl.setup.edits import Edit, Removal, read
from neosiand.protocol.address import Home

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

LABEL = "Claude Code"
LEVELS = ("user", "project")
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


def edits(home: Home, directory: str, project: str | None = None) -> dict[str, Edit]:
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
        "hooks": Edit(_settings_file(directory, project), change, fragment, report),
        "mcp": server_table.edit(_servers_file(directory, project), server),
    }


def removals(directory: str, project: str | None = None) -> dict[str, Removal]:
    def change(data: bytes, neosian: bool) -> bytes:
        before = jsonc.loads(data)
        settings = hook_table.without_entries(before, neosian)
        permissions = jsonc.member(settings, "permissions", dict)
        if settings != before and PERMISSION in (allowed := jsonc.member(permissions, "allow", list)):
            permissions = jsonc.with_member(permissions, "allow", [rule for rule in allowed if rule != PERMISSION])
            settings = jsonc.with_member(settings, "permissions", permissions)
        return jsonc.rewrite(data, settings)

    return {
        "hooks": Removal(_settings_file(directory, project), change),
        "mcp": server_table.removal(_servers_file(directory, project)),
    }


def survey(home: Home, directory: str, project: str | None = None) -> dict[str, object]:
    """The keys of the status row that differ from those of a client that is not connected."""
    row, path = _survey_hooks(home, _settings_file(directory, project)), _servers_file(directory, project)
    return server_table.survey(row, LABEL, REPAIR, path, relay_command(home, "claude-code"))


def _settings_file(directory: str, project: str | None) -> str:
    return f"{project}/.claude/settings.json" if project else f"{directory}/settings.json"


def _servers_file(directory: str, project: str | None) -> str:
    """The user's is beside the usual folder, and inside any that CLAUDE_CONFIG_DIR names."""
    if project:
        return f"{project}/.mcp.json"
    usual = directory == os.path.abspath(os.path.expanduser("~/.claude")) and not os.environ.get("CLAUDE_CONFIG_DIR")
    return f"{directory}.json" if usual else f"{directory}/.claude.json"


def _survey_hooks(home: Home, path: str) -> dict[str, object]:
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
