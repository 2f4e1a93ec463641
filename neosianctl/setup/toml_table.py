"""One table in a TOML file that a person keeps. It is added at the end, and removing it gives back the same bytes."""

from __future__ import annotations

import json
import re

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

_HEADER = r"(?m)(?:^|(?<=\A\ufeff))[ \t]*(\[\[?[^\[\]\n]+\]\]?)[ \t]*(?:#.*|\r)?$"


def loads(data: bytes) -> dict[str, Any]:
    """A malformed file raises ValueError."""
    import tomllib

    return tomllib.loads(data.decode("utf-8-sig"))


def member(data: bytes, section: str, name: str) -> dict[str, Any]:
    tables = loads(data).get(section, {})
    if not isinstance(tables, dict) or not isinstance(table := tables.get(name, {}), dict):
        raise ValueError(f"its {section}.{name} is not a table")
    return table


def render(section: str, name: str, table: dict[str, Any]) -> str:
    return "\n".join([f"[{section}.{name}]", *_pairs(table), ""])


def _pairs(table: dict[str, Any]) -> list[str]:
    """JSON writes strings, numbers, truth values and lists of them as TOML does."""

    def written(value: object) -> str:
        return f"{{{', '.join(_pairs(value))}}}" if isinstance(value, dict) else json.dumps(value, ensure_ascii=False)

    return [f"{k if re.fullmatch('[A-Za-z0-9_-]+', k) else written(k)} = {written(v)}" for k, v in table.items()]


def with_table(data: bytes, section: str, name: str, table: dict[str, Any]) -> bytes:
    rest = without_table(data, section, name)
    added = ("\n" if rest else "") + render(section, name, table)
    result = rest + added.replace("\n", "\r\n" if b"\r\n" in data else "\n").encode()
    try:
        if member(result, section, name) == table:
            return result
    except ValueError:
        pass
    raise ValueError(f"its {section} is written inline, and cannot take a [{section}.{name}] table")


def without_table(data: bytes, section: str, name: str) -> bytes:
    """The tables beneath it go too. Comments after a table's last key stay, as they belong to what follows."""
    if not member(data, section, name) and name not in loads(data).get(section, {}):
        return data
    text = data.decode()
    headers = list(re.finditer(_HEADER, text))
    ends = [header.start() for header in headers[1:]] + [len(text)]
    for header, end in reversed(list(zip(headers, ends, strict=False))):
        if _names(header[1], section, name):
            lines = text[header.start() : end].splitlines(keepends=True)
            while lines[-1].lstrip()[:1] in ("", "#"):
                end -= len(lines.pop())
            before, after = text[: header.start()], text[end:]
            if not after or before.endswith(("\n\n", "\n\r\n")):  # the line break that `with_table` adds
                before = before.removesuffix("\n").removesuffix("\r")
            text = before + after
    wanted, left = loads(data), loads(text.encode())
    del wanted[section][name]
    if {section: {}} | left != wanted:
        raise ValueError(f"its {section}.{name} is not a [table] of its own; remove it")
    return text.encode()


def _names(header: str, section: str, name: str) -> bool:
    try:
        return name in loads(header.encode()).get(section, {})
    except ValueError:  # a line of a string or an array that only looks like a header
        return False
