"""Documents, their history, and the paths that have a meaning."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from neosiand.model.time import Time

LARGEST_DOCUMENT = 16 << 20
EDITOR = "editor:local"  # the actor of a change made to the files by hand
_COMPANION = "/neosiand:state"

Number = Annotated[int, Meta(ge=1, lt=1 << 62)]
Action = Literal["created", "modified", "deleted"]
Kind = Literal["note", "session", "message", "link", "handoff", "state"]
_FOLDERS: dict[str, Kind] = {"sessions": "session", "messages": "message", "message-links": "link"}


class Document(Struct, frozen=True):
    scope: str
    path: str
    content: str
    version: Number
    created_at: Time
    updated_at: Time
    actor: str | None = None
    redacted: bool = False
    extra: dict[str, Any] = {}


class Version(Struct, frozen=True, kw_only=True):
    path: str
    version: Number
    action: Action
    content: str
    actor: str | None = None
    created_at: Time
    redacted: bool = False


class Redaction(Struct, frozen=True, kw_only=True):
    """One erasure in a scope. No path means all of it."""

    created_at: Time
    actor: str | None = None
    path: str | None = None
    count: int


class Change(Struct, frozen=True, kw_only=True):
    """One entry of a scope's durable change log."""

    format: Literal[1] = 1
    id: str
    stream: str
    sequence: int
    scope: str
    kind: str
    path: str | None = None
    version: int | None = None
    previous_path: str | None = None
    previous_version: int | None = None
    created_at: Time
    reason: str | None = None


class ChangeHead(Struct, frozen=True, kw_only=True):
    """The log holds the changes numbered `floor + 1` to `sequence`."""

    format: Literal[1] = 1
    stream: str
    sequence: int
    floor: int


def companion(scope: str) -> str:
    """Where we keep what format 1 has no key for. It is never mounted."""
    return scope + _COMPANION


def parent_of(scope: str) -> str | None:
    """The scope that a companion belongs to, or None for an ordinary scope."""
    return scope.removesuffix(_COMPANION) if scope.endswith(_COMPANION) else None


def kind_of(scope: str, path: str) -> Kind:
    if parent_of(scope):
        return "state"
    folder, slash, _ = path.partition("/")
    return _FOLDERS.get(folder, "note") if slash else "handoff" if path == "handoff" else "note"


def strings_in(value: object) -> Iterator[str]:
    """The strings of a JSON value, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
