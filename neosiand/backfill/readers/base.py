"""What a reader does, and the pieces that readers share."""

import json
import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import msgspec

from neosiand.capture.events import Event

LONGEST_ROW = 64 << 20
Row = dict[str, Any]


class Source(NamedTuple):
    """One session's transcript. The fingerprint changes when it does."""

    session: str
    path: str
    fingerprint: str
    born: float  # a fork is read after what it copied


class Place(NamedTuple):
    """Where the session ran. The first one counts, and it comes before any event."""

    directory: str
    branch: str | None = None


class Copyable(NamedTuple):
    """Comes before a turn's prompt, with a key that a fork's copy of the turn has too."""

    key: str


class Unknown:
    """Stands for a row that is damaged, or of a kind that the reader has never heard of."""


Item = Place | Copyable | Unknown | Event


class Reader(Protocol):
    """A module. Its events are those that the client's hooks would have given, with their original times, and a
    turn that ended has a `Stopped`. They need not be scrubbed."""

    def find(self, directory: str) -> Iterable[Source]:
        """`directory` is where the client keeps its transcripts."""

    def read(self, source: Source) -> Iterator[Item]: ...


def file_source(session: str, path: str, *others: str) -> Source:
    """For a transcript in a file, with those of its subagents."""
    found = [os.stat(file) for file in (path, *others)]
    fingerprint = " ".join(f"{each.st_size}.{each.st_mtime_ns}" for each in found)
    return Source(session, path, fingerprint, getattr(found[0], "st_birthtime", found[0].st_mtime))


def rows_of(path: str) -> Iterator[Row | None]:
    """Each line of a JSON Lines file, and None for one that is no object."""
    with open(path, "rb", buffering=1 << 18) as file:
        while line := file.readline(LONGEST_ROW):
            if not line.isspace():
                try:
                    row = msgspec.json.decode(line)
                except (ValueError, RecursionError):
                    row = _leniently(line)
                yield row if isinstance(row, dict) else None


def _leniently(line: bytes) -> object:
    """JavaScript writes lone surrogates, which the quick parser refuses."""
    try:
        return json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None


def time_of(text: object) -> datetime | None:
    try:
        at = datetime.fromisoformat(text) if isinstance(text, str) else None
    except ValueError:
        return None
    return at if at and at.tzinfo else None
