"""The grammar of scopes, paths, conversation ids and actors. Nothing is normalised."""

import re
from functools import cache

from neosiand.protocol.errors import Refusal

LONGEST = 512
_ID = r"(?!\.\.?(?:[/#]|\Z))[A-Za-z0-9_.-]{1,128}"
_CHARACTERS = "letters, digits, '_', '.' and '-'"


def _joined(segment: str, most: int) -> str:
    return rf"(?![^#]{{{LONGEST + 1}}}){segment}(?:/{segment}){{0,{most - 1}}}"


# kind: (pattern, error code, key in the error's details, how to write one)
_GRAMMAR = {
    "scope": (_joined(rf"[a-z][a-z0-9_]{{0,31}}:{_ID}", 8), "memory_scope_invalid", "scope", "user:ada/proj:orchard"),
    "path": (_joined(_ID, 16), "memory_path_invalid", "path", "notes/deploy"),
    "conversation id": (_ID, "agent_conversation_id_invalid", "conversation_id", "3f6c1a52-8d0e"),
    "mount name": (_ID, "memory_path_invalid", "path", "project"),
    "actor": (
        _joined(rf"[a-z][a-z0-9_-]{{0,31}}:{_ID}", 8) + r"(?:#[1-9][0-9]*)?",
        "memory_actor_invalid",
        "actor",
        "cli:local",
    ),
}


@cache
def _pattern(kind: str) -> re.Pattern[str]:
    return re.compile(_GRAMMAR[kind][0])


def is_valid(kind: str, name: str) -> bool:
    return _pattern(kind).fullmatch(name) is not None


def check(kind: str, name: str) -> str:
    if not is_valid(kind, name):
        _, code, key, example = _GRAMMAR[kind]
        shown = name[: LONGEST + 1]
        hint = f"write it like {example}, with {_CHARACTERS} and at most 128 of them in each part"
        raise Refusal(code, f"{shown!r} is not a valid {kind}", hint, {key: shown, "reason": f"not a valid {kind}"})
    return name


def check_caller(scope: str | None, actor: str | None, mounts: list[tuple[str, str]]) -> None:
    """`mounts` pairs each name with its scope."""
    if scope is not None:
        check("scope", scope)
    if actor is not None:
        check("actor", actor)
    for name, mounted in mounts:
        check("mount name", name)
        check("scope", mounted)
    if len(dict(mounts)) < len(mounts):
        raise Refusal("value_error", "two mounts have one name", "give each mount its own path")


def slug(name: str) -> str:
    """The name as one segment. It is empty when the name has no legal character."""
    return re.sub(r"[^A-Za-z0-9_.-]", "-", name)[:128].strip("-.")
