"""A client's table of hooks, `{event: [{"matcher": …, "hooks": [entry, …]}, …]}`, as plain values."""

from __future__ import annotations

import os

from neosianctl.setup import jsonc
from neosianctl.setup.edits import Removal

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

OUR_MARK = "from neosiand.hooks."
_SPLIT: dict[str, list[str]] = {}  # one line serves every event, and splitting is slow


def recorders(table: dict[str, Any]) -> list[list[str]]:
    """The distinct command lines that record sessions: ours, of any installation, and neosian's."""
    entries = (
        entry
        for groups in table.values()
        if isinstance(groups, list)
        for group in groups
        for entry in entries_of(group)
    )
    lines = (tuple(words) for words in map(words_of, entries) if _records(words))
    return [list(line) for line in dict.fromkeys(lines)]


def is_ours(words: list[str]) -> bool:
    return "-c" in words and any(OUR_MARK in word for word in words)


def option(words: list[str], name: str) -> str | None:
    return words[words.index(name) + 1] if name in words[:-1] else None


def survey(
    label: str, repair: str, home: str, path: str, table: dict[str, Any], wanted: dict[str, Any]
) -> dict[str, object]:
    """The keys of a client's status row that its hooks decide. `wanted` is the table as setup would leave it."""
    found = recorders(table)
    ours = next(filter(is_ours, found), None)
    if ours is None:
        return {"problem": f"{label} records through neosian; {repair}"} if found else {}
    outdated = f"{label}'s hooks are incomplete, doubled or of another installation" if table != wanted else None
    return recorder_row(label, repair, home, path, ours, "hooks run", outdated)


def recorder_row(
    label: str, repair: str, home: str, path: str, ours: list[str], runs: str, outdated: str | None
) -> dict[str, object]:
    """For a client that records through the command line `ours`, be that in its hooks or in an adapter."""
    root, resolves = option(ours, "--home"), os.access(ours[0], os.X_OK)
    problem = outdated and f"{outdated}; {repair}"
    if not resolves:
        problem = f"{label}'s {runs} {ours[0]}, which is gone; {repair}"
    elif root != home:
        problem = f"{label} records into another home, {root}; to change that, {repair}"
    return {
        "hooks_present": True,
        "level": "user",
        "hook_files": [path],
        "interpreter": ours[0],
        "interpreter_resolves": resolves,
        "root": root,
        "problem": problem,
    }


def with_entries(table: dict[str, Any], wanted: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The table with the wanted entry as the only recorder of each event, and no recorder on any other."""
    _refuse_compound(recorders(table))
    result = {}
    for event in table | wanted:
        groups = table.get(event) or []
        if not isinstance(groups, list) and event in wanted:
            raise ValueError(f'its "hooks.{event}" is not a list')
        changed = _with_entry(groups, wanted.get(event)) if isinstance(groups, list) else groups
        if changed == groups:
            result[event] = table[event]
        elif changed:
            result[event] = changed
    return result


def goes(words: list[str], neosian: bool) -> bool:
    """Whether a removal takes the hook with this command line."""
    return _records(words) if neosian else is_ours(words)


def server_goes(words: list[str], neosian: bool) -> bool:
    """The same for an MCP server. One that a user wrote by hand under our name, such as `neosianctl mcp`, stays."""
    return is_ours(words) or (neosian and bool(_pairs(words) & {("-m", "neosian.mcp"), ("neosian", "mcp")}))


def without_entries(settings: dict[str, Any], neosian: bool) -> dict[str, Any]:
    """The settings without our hooks."""
    table = jsonc.member(settings, "hooks", dict)
    _refuse_compound([words for words in recorders(table) if goes(words, neosian)])
    for event, groups in table.items():
        if isinstance(groups, list) and (left := _with_entry(groups, None, neosian)) != groups:
            table = jsonc.with_member(table, event, left)
            settings = jsonc.with_member(settings, "hooks", table)
    return settings


def removal(path: str) -> Removal:
    return Removal(path, lambda data, neosian: jsonc.rewrite(data, without_entries(jsonc.loads(data), neosian)))


def _refuse_compound(lines: list[list[str]]) -> None:
    if any({";", "&&", "|"} & set(words) for words in lines):
        raise ValueError("one of its hooks runs a recorder among other commands; take the recorder out of it")


def _with_entry(groups: list[Any], missing: dict[str, Any] | None, neosian: bool = True) -> list[Any]:
    result = []
    for group in groups:
        entries = []
        for entry in entries_of(group):
            if not goes(words_of(entry), neosian):
                entries.append(entry)
            elif missing and group.get("matcher") in (None, "", "*"):  # any other matcher would hide events
                entries.append(missing)
                missing = None
        if entries == entries_of(group):
            result.append(group)
        elif entries:
            result.append(group | {"hooks": entries})
    return [*result, {"hooks": [missing]}] if missing else result


def entries_of(group: Any) -> list[Any]:
    entries = group.get("hooks") if isinstance(group, dict) else None
    return entries if isinstance(entries, list) else []


def words_of(entry: Any) -> list[str]:
    """The entry's command line. It is empty for a shell line that cannot be a recorder."""
    if not isinstance(entry, dict) or not isinstance(command := entry.get("command"), str):
        return []
    if isinstance(entry.get("args"), list):
        return [command, *map(str, entry["args"])]
    if "neosian" not in command:
        return []
    if command not in _SPLIT:
        _SPLIT[command] = _split(command)
    return _SPLIT[command]


def _split(command: str) -> list[str]:
    import shlex

    words = shlex.shlex(command.strip().replace("\n", " ; "), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        return list(words)[command.startswith("exec ") :]
    except ValueError:
        return []


def _pairs(words: list[str]) -> set[tuple[str, str]]:
    return set(zip(map(os.path.basename, words), words[1:], strict=False))


def _records(words: list[str]) -> bool:
    pairs = _pairs(words)
    return is_ours(words) or bool(pairs & {("-m", "neosian.record"), ("neosian", "record"), ("neosianctl", "record")})
