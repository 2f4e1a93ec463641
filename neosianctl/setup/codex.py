"""Codex: hooks in the user's `hooks.json`, and the MCP server in `config.toml`."""

from __future__ import annotations

import json
import os
import re

from neosianctl.setup import hook_table, jsonc, server_table, toml_table
from neosianctl.setup.commands import hook_command, relay_command
from neosianctl.setup.edits import Edit, Removal, read
from neosiand.protocol.address import Home

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

LABEL = "Codex"
LEVELS = ("user", "project")
# Each event with the name under which Codex notes that its hook is trusted.
EVENTS = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "user_prompt_submit",
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
    "Stop": "stop",
    "Interrupt": "interrupt",
    "SubagentStop": "subagent_stop",
    "PostCompact": "post_compact",
    "SessionEnd": "session_end",
}
TIMEOUT_SECONDS = 3  # the most that SessionEnd and Interrupt may have. Changing it revokes every user's trust.
SERVER = "mcp_servers", server_table.NAME
# How the server that ours replaces was reached. The user's other keys, such as approvals, stay.
REACHING = ("env", "cwd", "url", "bearer_token", "bearer_token_env_var", "http_headers", "env_http_headers")
REPAIR = "run `neosianctl setup --write --client codex`"
TRUST = f"{LABEL} runs no hook until you trust it: start `codex` and accept the hooks that it asks you to review"


def usual_directory() -> str:
    return os.environ.get("CODEX_HOME") or "~/.codex"


def transcripts(directory: str) -> str:
    return f"{directory}/sessions"


def edits(home: Home, directory: str, project: str | None = None) -> dict[str, Edit]:
    """What connecting changes, under the names that `setup --json` gives each part."""
    folder = _folder(directory, project)
    return {"hooks": _edit_hooks(home, folder), "mcp": _edit_server(home, folder)}


def removals(directory: str, project: str | None = None) -> dict[str, Removal]:
    def change(data: bytes, neosian: bool) -> bytes:
        goes = hook_table.server_goes(hook_table.words_of(toml_table.member(data, *SERVER)), neosian)
        return toml_table.without_table(data, *SERVER) if goes else data

    folder = _folder(directory, project)
    return {"hooks": hook_table.removal(f"{folder}/hooks.json"), "mcp": Removal(f"{folder}/config.toml", change)}


def survey(home: Home, directory: str, project: str | None = None) -> dict[str, object]:
    """The keys of the status row that differ from those of a client that is not connected."""
    folder = _folder(directory, project)
    path = f"{folder}/hooks.json"
    try:
        table = jsonc.member(jsonc.loads(read(path) or b""), "hooks", dict)
        row = hook_table.survey(LABEL, REPAIR, home.path, path, table, _with_hooks(home, table))
        path = f"{folder}/config.toml"
        config, wanted = read(path) or b"", _server(home)
        reviews = (read(f"{directory}/config.toml") or b"") if project else config
        if toml_table.render(*SERVER, wanted).encode() in config:  # which spares `status` the parser
            server = wanted
        else:
            server = toml_table.member(config, *SERVER) if server_table.NAME.encode() in config else {}
    except (OSError, ValueError) as error:
        return {"problem": f"{path} needs repair: {error}"}
    registered, current = hook_table.is_ours(hook_table.words_of(server)), wanted.items() <= server.items()
    row = server_table.with_server(row, LABEL, REPAIR, registered=registered, current=current)
    if (
        row.get("hooks_present")
        and not row["problem"]
        and not _were_reviewed(table, shell_line(home), reviews, project)
    ):
        row["problem"] = TRUST
    return row


def shell_line(home: Home) -> str:
    """For sh, bash, zsh and fish alike. With `exec`, the hook's parent is Codex and not the shell."""

    def quoted(word: str) -> str:
        # In fish a backslash is special even inside single quotes.
        return "'" + re.sub(r"['\\]", r"'\\\g<0>'", word) + "'"

    return " ".join(["exec", *map(quoted, hook_command(home, "codex"))])


def _folder(directory: str, project: str | None) -> str:
    return f"{project}/.codex" if project else directory


def _with_hooks(home: Home, table: dict[str, Any]) -> dict[str, Any]:
    """Codex ties its trust to a hook's place, so ours goes last or where another recorder stood."""
    entry = {"type": "command", "command": shell_line(home), "timeout": TIMEOUT_SECONDS}
    return hook_table.with_entries(table, dict.fromkeys(EVENTS, entry))


def _edit_hooks(home: Home, directory: str) -> Edit:
    hooks, command = _with_hooks(home, {}), hook_command(home, "codex")
    report: dict[str, object] = {"hooks": hooks, "command": command, "displaced": None, "note": None}

    def change(data: bytes) -> bytes:
        settings = jsonc.loads(data)
        table = jsonc.member(settings, "hooks", dict)
        wanted = _with_hooks(home, table)
        report["displaced"] = [words for words in hook_table.recorders(table) if words != command] or None
        report["note"] = None if wanted == table else TRUST
        return jsonc.rewrite(data, settings | {"hooks": wanted})

    return Edit(f"{directory}/hooks.json", change, json.dumps({"hooks": hooks}, indent=2), report)


def _server(home: Home) -> dict[str, Any]:
    program, *arguments = relay_command(home, "codex")
    return {"command": program, "args": arguments}


def _edit_server(home: Home, directory: str) -> Edit:
    wanted = _server(home)
    fresh = wanted | {"default_tools_approval_mode": "approve"}
    report: dict[str, object] = {"servers_key": SERVER[0], "server_name": SERVER[1], "entry": fresh}
    report |= {"displaced": None, "note": None}

    def change(data: bytes) -> bytes:
        old = toml_table.member(data, *SERVER)
        if wanted.items() <= old.items():
            return data
        if hook_table.words_of(old) not in ([], hook_table.words_of(wanted)):
            report["displaced"] = [hook_table.words_of(old)]
        own = {key: value for key, value in old.items() if key not in REACHING}
        return toml_table.with_table(data, *SERVER, fresh | own | wanted)

    return Edit(f"{directory}/config.toml", change, toml_table.render(*SERVER, fresh), report, private=True)


def _were_reviewed(table: dict[str, Any], line: str, config: bytes, project: str | None) -> bool:
    """Whether Codex has noted a review for each of our hooks' places. Only Codex can check the hash in the note."""
    file = f"{os.path.basename(project)}/.codex/hooks.json" if project else "hooks.json"
    return all(
        f"{file}:{key}:{number}:{index}".encode() in config
        for event, key in EVENTS.items()
        for number, group in enumerate(table[event])
        for index, entry in enumerate(hook_table.entries_of(group))
        if isinstance(entry, dict) and entry.get("command") == line
    )
