"""JSON as people keep it: with comments, trailing commas or a BOM. An edit touches only the values that differ.

Whatever is not JSON is blanked with spaces, so `json` does the parsing and its offsets hold in the real text.
"""

from __future__ import annotations

import json
import re

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_REMOVED = object()


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def loads(data: bytes) -> Any:
    """A file with no value in it reads as an empty object. A malformed one raises ValueError."""
    try:
        return json.loads(_blanked(decode(data))[1].rstrip() or "{}")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def member(parent: Any, key: str, kind: type) -> Any:
    """The object or list under a key, empty when there is none. Anything else raises ValueError."""
    if not isinstance(parent, dict):
        raise ValueError("it does not hold a JSON object")
    if not isinstance(value := parent.get(key) or kind(), kind):
        raise ValueError(f'its "{key}" is not {"an object" if kind is dict else "a list"}')
    return value


def with_member(table: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """The table with `value` under `key`, or without the key if the value is empty."""
    return table | {key: value} if value else {name: held for name, held in table.items() if name != key}


def rewrite(data: bytes, wanted: Any) -> bytes:
    """The file, spliced until it reads as `wanted`. Raises ValueError if it does not."""
    if (held := loads(data)) == wanted:
        return data
    text = decode(data)
    style = _Style(text)
    if not _blanked(text)[0].strip():
        text += (style.newline if text.lstrip("\ufeff").rpartition("\n")[2] else "") + "{}" + style.newline
    for path, value in _changes((), held, wanted):
        text = _splice(text, path, value, style)
    result = text.encode(errors="surrogateescape")
    if loads(result) != wanted:
        raise ValueError("it cannot be edited safely; look for a repeated key")
    return result


def _blanked(text: str) -> tuple[str, str]:
    """The text without comments, and then without trailing commas as well."""
    try:
        json.loads(text)  # many times quicker than looking for either, which counts in a file of megabytes
    except (ValueError, RecursionError):
        bare = _without_comments(text)
        return bare, _without_trailing_commas(bare)
    return text, text


def _without_comments(text: str) -> str:
    def blank(found: re.Match[str]) -> str:
        token = found[0]
        unclosed = token.startswith("/*") and not token[2:].endswith("*/")
        return token if token[0] == '"' or unclosed else re.sub(r"[^\r\n]", " ", token)

    return re.sub(rf"(?s){_STRING}|\A\ufeff|//[^\r\n]*|/\*.*?(?:\*/|\Z)", blank, text)


def _without_trailing_commas(text: str) -> str:
    return re.sub(rf"(?s){_STRING}|,(?=\s*+[]}}])", lambda found: " " if found[0] == "," else found[0], text)


def _changes(path: tuple[Any, ...], old: Any, new: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each path to set or remove, in an order in which no step moves the target of a later one."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        keys, pairs = list(old), {key: key for key in new if key in old}
        added = [(key, value) for key, value in new.items() if key not in old]
    elif isinstance(old, list) and isinstance(new, list):
        keys, pairs = list(range(len(old))), _pair(old, new)
        added = list(enumerate(new))[len(pairs) :]
    else:
        yield path, new
        return
    for before, after in pairs.items():
        yield from _changes((*path, before), old[before], new[after])
    yield from (((*path, key), _REMOVED) for key in reversed(keys) if key not in pairs)
    yield from (((*path, key), value) for key, value in added)


def _pair(old: list[Any], new: list[Any]) -> dict[Any, Any]:
    """Which old item becomes which new one: its equal, else the likest before the next item that stays."""
    pairs, start = {}, 0
    for position, item in enumerate(new):
        if start == len(old):
            break
        if item in old[start:]:
            match = old.index(item, start)
        else:
            end = next((index for index in range(start + 1, len(old)) if old[index] in new), len(old))
            shared = [len(_leaves(other) & _leaves(item)) for other in old[start:end]]
            match = start + shared.index(max(shared))
        pairs[match], start = position, match + 1
    return pairs


def _leaves(value: Any) -> set[object]:
    if isinstance(value, dict):
        value = list(value.values())
    return set().union(*map(_leaves, value)) if isinstance(value, list) else {value}


class _Style:
    """How the file is laid out, so that what is added looks like the rest."""

    def __init__(self, text: str) -> None:
        self.newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
        self.step = found[1] if (found := re.search(r'[\r\n]([ \t]+)"', text)) else "  "

    def render(self, value: Any, indent: str | None) -> str:
        """On one line when `indent` is None."""
        text = json.dumps(value, ensure_ascii=False, indent=None if indent is None else self.step)
        return text.replace("\n", self.newline + (indent or ""))


class _Container:
    """The places of an object's or array's members in plain JSON."""

    def __init__(self, plain: str, start: int) -> None:
        self.start = start
        self.is_object = plain[start] == "{"
        self.spans: list[tuple[int, int, int]] = []  # start of the member, start and end of its value
        self.positions: dict[Any, int] = {}
        read = json.JSONDecoder().raw_decode
        at = _skip(plain, start + 1)
        while plain[at] not in "]}":
            key, after = read(plain, at) if self.is_object else (len(self.spans), at)
            value = _skip(plain, after)
            end = read(plain, value)[1]
            self.positions[key] = len(self.spans)
            self.spans.append((at, value, end))
            at = _skip(plain, end)
        self.close = at


def _skip(text: str, at: int, pattern: str = r"[^\s,:]") -> int:
    found = re.compile(pattern).search(text, at)
    return found.start() if found else len(text)


def _splice(text: str, path: tuple[Any, ...], value: Any, style: _Style) -> str:
    bare, plain = _blanked(text)
    start = _skip(plain, 0)
    if not path:
        return text[:start] + style.render(value, "") + text[len(plain.rstrip()) :]
    parent = _Container(plain, start)
    for key in path[:-1]:
        parent = _Container(plain, parent.spans[parent.positions[key]][1])
    position = parent.positions.get(path[-1])
    if position is None:
        return _append(text, bare, parent, path[-1], value, style)
    if value is _REMOVED:
        return _remove(text, bare, parent, position)
    member, start, end = parent.spans[position]
    return text[:start] + style.render(value, _indent(text, member) if _opens_line(bare, member) else None) + text[end:]


def _append(text: str, bare: str, parent: _Container, key: Any, value: Any, style: _Style) -> str:
    label = f"{style.render(key, None)}: " if parent.is_object else ""
    at = len(text[: parent.close].rstrip())  # after any comment on the last member
    outer = _indent(text, parent.start)
    if not parent.spans:
        indent = outer + style.step
        member = style.newline + indent + label + style.render(value, indent)
        return text[:at] + member + style.newline + outer + text[parent.close :]
    last, _, end = parent.spans[-1]
    if not _opens_line(bare, last):
        return f"{text[:end]}, {label}{style.render(value, None)}{text[end:]}"
    indent = _indent(text, last)
    member = style.newline + indent + label + style.render(value, indent)
    if "," in bare[end : parent.close]:
        return f"{text[:at]}{member},{text[at:]}"
    return f"{text[:end]},{text[end:at]}{member}{text[at:]}"


def _remove(text: str, bare: str, parent: _Container, position: int) -> str:
    start, _, end = parent.spans[position]
    comma = _skip(bare, end, r"\S")
    if bare[comma] == ",":
        text = text[:comma] + text[comma + 1 :]
    elif position:
        comma = bare.rindex(",", 0, start)
        text, start, end = text[:comma] + text[comma + 1 :], start - 1, end - 1
    before, after = text[:start].rstrip(" \t"), text[end:].lstrip(" \t")
    if before.endswith(("\r", "\n")) and after.startswith(("\r", "\n")):
        return before.removesuffix("\n").removesuffix("\r") + after
    return text[:start] + after


def _line_start(text: str, at: int) -> int:
    return max(text.rfind("\n", 0, at), text.rfind("\r", 0, at)) + 1


def _opens_line(text: str, at: int) -> bool:
    return not text[_line_start(text, at) : at].strip()


def _indent(text: str, at: int) -> str:
    start = _line_start(text, at)
    return text[start : _skip(text, start, r"[^ \t]")]
