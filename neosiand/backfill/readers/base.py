"""What a reader does, and the pieces that readers share."""

import heapq
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from neosiand.capture.events import Compacted, Event, Prompt, Said, Stopped, ToolUse

LONGEST_ROW = 64 << 20
LONG_AGO = datetime.fromtimestamp(0, UTC)
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
Row = dict[str, Any]
T = TypeVar("T")


class Source(NamedTuple):
    """One session's transcript. The fingerprint changes when it does."""

    session: str
    path: str
    fingerprint: str
    born: float  # a fork is read after what it copied
    others: tuple[str, ...] = ()  # the files of its subagents


class Place(NamedTuple):
    """Where the agent stands from here on. The first one is the session's, and it comes before any event."""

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
    return Source(session, path, fingerprint, getattr(found[0], "st_birthtime", found[0].st_mtime), others)


def rows_of(path: str, unwanted: tuple[bytes, ...] = ()) -> Iterator[Row | None]:
    """Each line of a JSON Lines file that has no unwanted beginning, and None for one that is no object."""
    with open(path, "rb", buffering=1 << 18) as file:
        while line := file.readline(LONGEST_ROW):
            if not line.isspace() and not line.startswith(unwanted):
                yield row_of(line)


def row_of(data: bytes) -> Row | None:
    try:
        row = msgspec.json.decode(data)
    except (ValueError, RecursionError):
        row = _leniently(data)
    return row if isinstance(row, dict) else None


def _leniently(line: bytes) -> object:
    """JavaScript writes lone surrogates, which the quick parser refuses and nothing can store."""
    try:
        parsed = json.dumps(json.loads(line.decode("utf-8-sig", "replace")), ensure_ascii=False)
        return json.loads(re.sub("[\ud800-\udfff]", "\ufffd", parsed))
    except (ValueError, RecursionError):
        return None


def time_of(text: object) -> datetime | None:
    try:
        at = datetime.fromisoformat(text) if isinstance(text, str) else None
    except ValueError:
        return None
    return at if at and at.tzinfo and 1970 < at.year < 9999 else None


def stamp_of(row: Row) -> datetime:
    if (at := time_of(row["timestamp"])) is None:
        raise ValueError("no time")
    return at


def first_time(path: str) -> datetime:
    return next((at for row in rows_of(path) if row and (at := time_of(row.get("timestamp")))), LONG_AGO)


def text_of(content: Any) -> str:
    """A message's text, without its images, reasoning and calls."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def translated(rows: Iterable[T | None], translate: Callable[[T], Iterable[Item]]) -> Iterator[Item]:
    """`translate` may take a row's shape for granted: one that it fails on is `Unknown`."""
    for row in rows:
        try:
            yield from [Unknown()] if row is None else translate(row)
        except MALFORMED:
            yield Unknown()


def interleaved(main: Iterable[Item], subagents: Iterable[tuple[datetime, Iterator[Item]]]) -> Iterator[Item]:
    """A session's items with its subagents', by time. Each comes with its start, and is not opened before then."""
    waiting: list[tuple[datetime, int, Event | None, Iterator[Item]]]
    waiting = sorted((start, number, None, items) for number, (start, items) in enumerate(subagents))

    def until(at: datetime | None) -> Iterator[Item]:
        while waiting and (at is None or waiting[0][0] < at):
            _, number, event, items = heapq.heappop(waiting)
            if event:
                yield event
            for item in items:
                if isinstance(item, Event):
                    heapq.heappush(waiting, (item.at, number, item, items))
                    break
                if isinstance(item, Unknown):
                    yield item

    key: list[Item] = []  # stays next to its prompt
    for item in main:
        if not waiting and not key:
            yield item
        elif isinstance(item, Copyable):
            key = [item]
        elif isinstance(item, Event):
            yield from chain(until(item.at), key, [item])
            key = []
        else:
            yield item
    yield from until(None)


class Thread:
    """One agent's side of a session. Few transcripts mark a turn's end, so its answer is held until more is known."""

    def __init__(self, subagent: str | None = None, *, asides: bool = False) -> None:
        """`asides` keeps what is said before the answer, for clients whose live recording does."""
        self.subagent, self._asides = subagent, asides
        self._turn, self._working = 0, False
        self._held: tuple[str, datetime] | None = None
        self._end: tuple[datetime, str | None] | None = None

    def _at(self, at: datetime) -> dict[str, Any]:
        return {"at": at, "turn_id": str(self._turn), "subagent": self.subagent}

    def prompt(self, text: str, at: datetime, *, typed: bool = True, key: str = "") -> Iterator[Item]:
        """It joins the running turn, unless that one may have ended."""
        yield from self.settle()
        yield from self.go_on()
        if key:
            yield Copyable(key)
        yield Prompt(text, typed, **self._at(at))

    def say(self, text: str, at: datetime) -> Iterator[Item]:
        yield from self.go_on()
        self._held = (text, at) if text else None

    def tool(self, use: ToolUse) -> Iterator[Item]:
        yield from self.go_on()
        yield replace(use, **self._at(use.at))

    def compacted(self, summary: str, at: datetime) -> Iterator[Item]:
        if self._end and self._end[1] != "failed":  # a request that was too long is made again
            yield from self.settle()
        yield Compacted(summary, **self._at(at))

    def go_on(self) -> Iterator[Item]:
        """What was held is no answer, and the turn is not over."""
        if self._held and self._asides:
            yield Said(self._held[0], **self._at(self._held[1]))
        self._held, self._end, self._working = None, None, True

    def may_end(self, at: datetime, status: str | None = None, error: str = "") -> None:
        if self._working:
            self._end, self._held = (at, status), self._held or (error, at)

    def settle(self) -> Iterator[Item]:
        """If the turn may have ended, it has."""
        if self._end:
            answer, (at, status) = self._held[0] if self._held else "", self._end
            yield Said(answer, **self._at(at)) if self.subagent else Stopped(answer, status, **self._at(at))
            self._turn, self._working, self._held, self._end = self._turn + 1, False, None, None

    def close(self) -> Iterator[Item]:
        """Whatever follows is another turn. One that never ended gets no stop, as with hooks."""
        yield from self.settle()
        yield from self.go_on()
        self._turn, self._working = self._turn + 1, False
