"""A client's table of hooks, `{event: [{"matcher": …, "hooks": [entry, …]}, …]}`, as plain values."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

OUR_MARK = "from neosiand.hooks."


def recorders(table: dict[str, Any]) -> list[list[str]]:
    """The distinct command lines that record sessions: ours, of any installation, and neosian's."""
    entries = (
        entry for groups in table.values() if isinstance(groups, list) for group in groups for entry in _entries(group)
    )
    lines = (tuple(words) for words in map(_words, entries) if _records(words))
    return [list(line) for line in dict.fromkeys(lines)]


def is_ours(words: list[str]) -> bool:
    return "-c" in words and any(OUR_MARK in word for word in words)


def option(words: list[str], name: str) -> str | None:
    return words[words.index(name) + 1] if name in words[:-1] else None


def with_entries(table: dict[str, Any], wanted: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The table with the wanted entry as the only recorder of each event, and no recorder on any other."""
    for words in recorders(table):
        if {";", "&&", "|"} & set(words):
            raise ValueError("one of its hooks runs a recorder among other commands; take the recorder out of it")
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


def _with_entry(groups: list[Any], missing: dict[str, Any] | None) -> list[Any]:
    result = []
    for group in groups:
        entries = []
        for entry in _entries(group):
            if not _records(_words(entry)):
                entries.append(entry)
            elif missing and group.get("matcher") in (None, "", "*"):  # any other matcher would hide events
                entries.append(missing)
                missing = None
        if entries == _entries(group):
            result.append(group)
        elif entries:
            result.append(group | {"hooks": entries})
    return [*result, {"hooks": [missing]}] if missing else result


def _entries(group: Any) -> list[Any]:
    entries = group.get("hooks") if isinstance(group, dict) else None
    return entries if isinstance(entries, list) else []


def _words(entry: Any) -> list[str]:
    """The entry's command line. It is empty for a shell line that cannot be a recorder."""
    if not isinstance(entry, dict) or not isinstance(command := entry.get("command"), str):
        return []
    if isinstance(entry.get("args"), list):
        return [command, *map(str, entry["args"])]
    if "neosian" not in command:
        return []
    import shlex

    words = shlex.shlex(command.strip().replace("\n", " ; "), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        return list(words)
    except ValueError:
        return []


def _records(words: list[str]) -> bool:
    pairs = set(zip(map(os.path.basename, words), words[1:], strict=False))
    return is_ours(words) or bool(pairs & {("-m", "neosian.record"), ("neosian", "record"), ("neosianctl", "record")})
