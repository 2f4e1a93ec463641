"""YAML between two `---` lines, read as its writer meant it: `no`, `12:30`, `010` and dates stay text."""

import re
from typing import Any, ClassVar

import yaml

LONGEST_HEADER = 64_000
DEEPEST = 32
_FENCED = re.compile(r"\ufeff?---[ \t]*\r?\n((?:[^\n]*\n)*?)---[ \t]*(?:\r?\n|\r?\Z)")
_LEADING = re.compile(r"\A[\ufeff\s]*(?:<!--[^\n]*-->\s*)?")  # a copy of native memory opens with a comment
_BEFORE_A_KEY = re.compile(r"^(?=[\w-]+[ \t]*:)", re.MULTILINE)
_LINE = re.compile(r"^([\w-]+)[ \t]*:[ \t]*([^\r\n]*)", re.MULTILINE)


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]{0,17})",
    "float": r"-?(?:0|[1-9][0-9]*)\.[0-9]+(?:e[-+][0-9]+)?",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def split(text: str) -> tuple[str | None, str]:
    """The header's text, or None when there is none, and every character after it."""
    match = _FENCED.match(text, 0, LONGEST_HEADER)
    return (match[1], text[match.end() :]) if match else (None, text)


def load(header: str) -> dict[str, Any]:
    """Raises ValueError, with no text of the header in it, unless the header is a mapping."""
    try:
        if len(header) > 400 or "*" in header:
            _check_shape(header)
        mapping = yaml.load(header, _Loader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("its header is not YAML" + (f" (line {mark.line + 2})" if mark else "")) from None
    if not isinstance(mapping, dict):
        raise ValueError("its header is not a list of `key: value` lines")
    return {str(key): value for key, value in mapping.items()}


def of_note(text: str) -> tuple[dict[str, Any], str]:
    """A note's own frontmatter, with keys in lower case, and its body. People rarely quote a value that has a colon
    in it, so a header that is not YAML is read key by key."""
    header, body = split(text := _LEADING.sub("", text, 1))
    if header is None:
        return {}, text
    try:
        fields = load(header)
    except ValueError:
        fields = {}
        for entry in _BEFORE_A_KEY.split(header):
            try:
                fields |= load(entry)
            except ValueError:
                fields |= dict(_LINE.findall(entry))
    return {key.lower(): value for key, value in fields.items()}, body


def _check_shape(header: str) -> None:
    """Aliases can expand without bound, and deep nesting overflows the C parser's stack."""
    depth = 0
    for event in yaml.parse(header, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > DEEPEST or isinstance(event, yaml.AliasEvent):
            raise ValueError(f"its header has an alias, or nests deeper than {DEEPEST}")
