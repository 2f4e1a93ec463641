"""Muse Code: hooks and the MCP server in the user's `settings.json`. Untested against the real client.

In a project the files are `.muse/hooks.json` and `.mcp.json`, which Claude Code reads too.
"""

from __future__ import annotations

import json
import os

from neosianctl.setup import hook_table, jsonc, server_table, version_key
from neosianctl.setup.commands import hook_command, relay_command
from neosianctl.setup.edits import Edit, Removal, read
from neosianctl.setup.server_table import KEY, NAME
from neosiand.protocol.address import Home

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

LABEL = "Muse Code"
LEVELS = ("user", "project")
EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Stop", "StopFailure", "SessionEnd")
OLDER_KEY, VERSION = "mcp_servers", "schema_version"
TIMEOUT_SECONDS = 10
REPAIR = "run `neosianctl setup --write --client muse-code`"


def usual_directory() -> str:
    return f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/muse"


def transcripts(directory: str) -> str:
    """They are with the user's data, wherever the settings are."""
    return os.path.abspath(os.path.expanduser(f"{os.environ.get('XDG_DATA_HOME') or '~/.local/share'}/muse/sessions"))


def edits(home: Home, directory: str, project: str | None = None) -> dict[str, Edit]:
    return {"hooks": _hooks_edit(home, directory, project), "mcp": _server_edit(home, directory, project)}


def removals(directory: str, project: str | None = None) -> dict[str, Removal]:
    def leaving(data: bytes, settings: dict[str, Any]) -> bytes:
        return data if settings == jsonc.loads(data) else version_key.taken_back(jsonc.rewrite(data, settings), VERSION)

    def without_hooks(data: bytes, neosian: bool) -> bytes:
        return leaving(data, hook_table.without_entries(jsonc.loads(data), neosian))

    def without_server(data: bytes, neosian: bool) -> bytes:
        settings = jsonc.loads(data)
        for key in (KEY, OLDER_KEY):
            words = _server_words(settings, key)
            if hook_table.server_goes(words, neosian) and not _is_claude_codes(words):
                settings = _without_server(settings, key)
        return leaving(data, settings)

    hooks, servers = _files(directory, project)
    return {"hooks": Removal(hooks, without_hooks), "mcp": Removal(servers, without_server)}


def survey(home: Home, directory: str, project: str | None = None) -> dict[str, object]:
    path, servers = _files(directory, project)
    row: dict[str, object] = {}
    try:
        table = jsonc.member(jsonc.loads(read(path) or b""), "hooks", dict)
        row = hook_table.survey(LABEL, REPAIR, home.path, path, table, hook_table.with_entries(table, _entries(home)))
        relays = server_table.our_commands(path := servers)
    except (OSError, ValueError) as error:
        return row | {"problem": f"{path} needs repair: {error}"}
    current = any(line in relays for line in _relays(home, project))
    return server_table.with_server(row, LABEL, REPAIR, registered=bool(relays), current=current)


def _hooks_edit(home: Home, directory: str, project: str | None) -> Edit:
    command, wanted = hook_command(home, "muse-code"), _entries(home)
    hooks = hook_table.with_entries({}, wanted)
    note = "Muse Code runs a project's hooks once you trust the workspace" if project else None
    report: dict[str, object] = {"hooks": hooks, "command": command, "displaced": None, "note": note}

    def change(data: bytes) -> bytes:
        settings = jsonc.loads(data := _versioned(data, project))
        table = jsonc.member(settings, "hooks", dict)
        report["displaced"] = [words for words in hook_table.recorders(table) if words != command] or None
        if not project and settings.get("managed_hooks_path"):
            report["note"] = f"if {settings['managed_hooks_path']} runs neosian's recorder, take it out of that file"
        return jsonc.rewrite(data, settings | {"hooks": hook_table.with_entries(table, wanted)})

    fragment = _fragment({"hooks": hooks}, project)
    return Edit(_files(directory, project)[0], change, fragment, report)


def _server_edit(home: Home, directory: str, project: str | None) -> Edit:
    program, *arguments = command = relay_command(home, "muse-code")
    entry = {"command": program, "args": arguments}
    report: dict[str, object] = {"servers_key": KEY, "server_name": NAME, "entry": entry}
    report |= {"displaced": None, "note": None}

    def change(data: bytes) -> bytes:
        """Muse Code renames the older key, so a file that has it is given no second one."""
        settings = jsonc.loads(data := _versioned(data, project))
        old = [words for key in (KEY, OLDER_KEY) if (words := _server_words(settings, key))]
        if project and _server_words(settings, KEY) in _relays(home, project):
            return data
        older = not project and OLDER_KEY in settings and KEY not in settings
        key, other = (OLDER_KEY, KEY) if older else (KEY, OLDER_KEY)
        report["servers_key"], report["displaced"] = key, [words for words in old if words != command] or None
        settings = _without_server(settings, other)
        return jsonc.rewrite(data, settings | {key: jsonc.member(settings, key, dict) | {NAME: entry}})

    fragment = _fragment({KEY: {NAME: entry}}, project)
    return Edit(_files(directory, project)[1], change, fragment, report, private=True)


def _files(directory: str, project: str | None) -> tuple[str, str]:
    """That of the hooks, and that of the MCP servers."""
    user = f"{directory}/settings.json"
    return (f"{project}/.muse/hooks.json", f"{project}/.mcp.json") if project else (user, user)


def _entries(home: Home) -> dict[str, dict[str, Any]]:
    """Any other key, `args` too, makes Muse Code skip the hook without a word."""
    import shlex

    entry = {"type": "command", "command": shlex.join(hook_command(home, "muse-code")), "timeout": TIMEOUT_SECONDS}
    return dict.fromkeys(EVENTS, entry)


def _versioned(data: bytes, project: str | None) -> bytes:
    """Every command of Muse Code fails if the user's settings have no version."""
    return data if project else version_key.added(data, VERSION)


def _fragment(settings: dict[str, Any], project: str | None) -> str:
    return json.dumps(({} if project else {VERSION: 1}) | settings, indent=2)


def _relays(home: Home, project: str | None) -> list[list[str]]:
    """A project has one entry for both clients, and Claude Code's serves."""
    return [relay_command(home, agent) for agent in (("muse-code", "claude-code") if project else ("muse-code",))]


def _is_claude_codes(words: list[str]) -> bool:
    return hook_table.option(words, "--agent") == "claude-code" or "mcp:claude-code" in words


def _server_words(settings: Any, key: str) -> list[str]:
    return hook_table.words_of(jsonc.member(settings, key, dict).get(NAME))


def _without_server(settings: dict[str, Any], key: str) -> dict[str, Any]:
    servers = jsonc.member(settings, key, dict)
    return jsonc.with_member(settings, key, jsonc.with_member(servers, NAME, None)) if NAME in servers else settings
