"""Removes secrets and <private> spans from text and from parsed JSON."""

from __future__ import annotations

import math
import re
from functools import cache

import re2

from neosiand.privacy.rules import OPTIONS, RULES, Span, is_secret, judge_name

# A hook loads this module to spool, and importing `typing` would slow it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DEPTH = 64
_MAX_PASSES = 6
_CUT = "\n[… {} characters cut …]\n"
_CUT_ROOM = len(_CUT.format(10**12))
_MARKER = re.compile(r"\[redacted:[a-z-]+\]|\[private\]")
_MARKER_ROOM = 40


def scrub(text: str) -> str:
    """Replace secrets by `[redacted:<kind>]`, private spans by `[private]`, and NUL and lone surrogates by U+FFFD."""
    return _scrub(text)[0]


def secrets_in(text: str) -> list[str]:
    """The kinds that `scrub` would remove, each once; a private span is the kind `private`."""
    return list(dict.fromkeys(_scrub(text)[1]))


def secrets_note(text: str) -> str | None:
    """What to tell the writer of a text that `scrub` changed."""
    kinds = secrets_in(text)
    return f"Left out of the stored text, as secret: {', '.join(kinds)}." if kinds else None


def clean(text: str, limit: int) -> str:
    """Scrub, then cut out the middle to fit `limit` characters (or the cut's marker, if that is longer)."""
    result = text = scrub(text)
    limit = max(limit, _CUT_ROOM)
    keep = limit - _CUT_ROOM
    while len(result) > limit:
        # A cut can make what is left look like a secret, and the marker for that takes room.
        result = scrub(_cut(text, keep))
        keep = keep * 3 // 4
    return result


def clean_value(value: Any, limit: int) -> Any:
    """`clean` every string of parsed JSON, and redact those under a secret's name. The result always packs."""
    return _clean_value(value, limit, MAX_DEPTH, None)


def _clean_value(value: Any, limit: int, room: int, verdict: tuple[str, bool] | None) -> Any:
    if isinstance(value, str):
        if verdict and is_secret(_encode(value)[1], verdict[1]):
            return _marker(verdict[0])
        return clean(value, limit)
    if isinstance(value, dict | list | tuple):
        if not room:
            return "[nested too deeply]"
        if isinstance(value, dict):
            return _clean_dict(value, limit, room - 1)
        return [_clean_value(item, limit, room - 1, verdict) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int) and not isinstance(value, bool):
        if verdict == ("password", True):
            return _marker("password")
        if not -(2**63) <= value < 2**64:
            # Python refuses to write a very long integer in decimal.
            return clean(str(value) if value.bit_length() < 14_000 else hex(value), limit)
    return value


def _clean_dict(value: dict[Any, Any], limit: int, room: int) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, item in value.items():
        # A small limit must not cut the keys that a reader looks up.
        name = clean(str(key), max(limit, 200))
        label = (value.get("name") or value.get("Name") or value.get("Key")) if name in ("value", "Value") else name
        verdict = judge_name(label[-64:]) if isinstance(label, str) else None
        # Two keys can scrub to the same text; both entries stay.
        stem, number = name, len(result)
        while name in result:
            name, number = f"{stem[:150]} ({number})", number + len(value)
        result[name] = _clean_value(item, limit, room, verdict)
    return result


def _cut(text: str, keep: int) -> str:
    head = _outside_marker(text, keep - keep // 2)[0]
    tail = _outside_marker(text, len(text) - keep // 2)[1]
    return text[:head] + _CUT.format(tail - head) + text[tail:]


def _outside_marker(text: str, at: int) -> tuple[int, int]:
    for marker in _MARKER.finditer(text, max(0, at - _MARKER_ROOM), at + _MARKER_ROOM):
        if marker.start() < at < marker.end():
            return marker.span()
    return at, at


def _encode(text: str) -> tuple[str, bytes]:
    text = text.replace("\0", "\ufffd")
    try:
        return text, text.encode()
    except UnicodeEncodeError:
        return _encode(re.sub("[\ud800-\udfff]", "\ufffd", text))


def _marker(kind: str) -> str:
    return "[private]" if kind == "private" else f"[redacted:{kind}]"


@cache
def _cues() -> re2.Set:
    cues = re2.Set.SearchSet(OPTIONS)
    for rule in RULES:
        cues.Add(rule.cue.encode())
    cues.Compile()
    return cues


def _find(data: bytes) -> list[Span]:
    spans = [span for index in sorted(_cues().Match(data) or ()) for span in RULES[index].find(data)]
    spans.sort(key=lambda span: span[0])
    return spans


def _scrub(text: str) -> tuple[str, list[str]]:
    text, data = _encode(text)
    kinds: list[str] = []
    # A replacement changes what its neighbours look like, so go on until nothing is found.
    for _ in range(_MAX_PASSES):
        if not (spans := _find(data)):
            return data.decode(errors="replace") if kinds else text, kinds
        pieces: list[bytes] = []
        at = 0
        for start, end, kind in spans:
            if start >= at:
                pieces += data[at:start], _marker(kind).encode()
                kinds.append(kind)
            at = max(at, end)
        data = b"".join([*pieces, data[at:]])
    # Only text built to uncover one more secret with each pass gets here; more passes would take quadratic time.
    return _marker("secret"), kinds
