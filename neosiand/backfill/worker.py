"""The process that reads transcripts, so that the daemon stays free for hooks.

It takes a `Job` on stdin and writes frames of `Piece`s to stdout. The pipe holds it to the daemon's pace.
"""

import os
import sys
from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from neosiand.backfill.readers import READERS
from neosiand.backfill.readers.base import Copyable, Place, Source, Unknown
from neosiand.capture.assembler import Assembler
from neosiand.capture.events import Compacted, Ended, Event, Prompt, Said, Stopped, ToolUse
from neosiand.host.settings import read_settings
from neosiand.model.messages import WAKE_MARK
from neosiand.model.turns import ChatMessage
from neosiand.privacy import gate
from neosiand.privacy.scrub import clean, clean_value
from neosiand.protocol import frames

PIECE_CHARACTERS = 2_000_000
NICENESS = 5


class Job(Struct):
    settings: str
    sources: list[tuple[str, Source]]  # each with its agent


class PastTurn(Struct, array_like=True):
    started: datetime
    ended: datetime
    messages: list[ChatMessage]
    key: str | None
    unfinished: bool  # the transcript stops in the middle of it


class Piece(Struct):
    """Some turns of the source with this number in the job."""

    number: int
    place: Place | None = None
    turns: list[PastTurn] = []
    unknown_rows: int = 0
    last: bool = False
    failure: str | None = None


def main() -> None:
    os.nice(NICENESS)
    job = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Job)
    for number, (agent, source) in enumerate(job.sources):
        try:
            for piece in pieces(number, agent, source, job.settings):
                sys.stdout.buffer.write(frames.framed(msgspec.msgpack.encode(piece)))
        except BrokenPipeError:
            os._exit(0)
        except Exception as error:  # one transcript must not stop the rest
            failure = Piece(number, last=True, failure=getattr(error, "strerror", None) or type(error).__name__)
            sys.stdout.buffer.write(frames.framed(msgspec.msgpack.encode(failure)))


def pieces(number: int, agent: str, source: Source, settings: str) -> Iterator[Piece]:
    piece, assembler, size = Piece(number), Assembler(), 0
    has_exclusions = bool(read_settings(settings)["capture"]["off"])
    key = next_key = None
    standing = ""

    def add(event: Event) -> None:
        nonlocal key, next_key, size
        started, weight = (assembler.events[0].at if assembler.events else event.at), assembler.size
        if closed := assembler.add(event):
            piece.turns.append(PastTurn(started, *closed, key, isinstance(event, Ended)))
            key, size = None, size + weight
        key, next_key = key or next_key, None

    for item in READERS[agent].read(source):
        if isinstance(item, Unknown):
            piece.unknown_rows += 1
        elif isinstance(item, Copyable):
            next_key = item.key
        elif isinstance(item, Place):
            piece.place, standing = piece.place or item, item.directory
        elif not (has_exclusions and piece.place and _strays(settings, piece.place.directory, standing, item)):
            add(through_the_gate(item))
            if size > PIECE_CHARACTERS:
                yield piece
                piece, size = Piece(number, piece.place), 0
    if assembler.events:
        add(Ended(at=assembler.events[-1].at))
    yield replace(piece, last=True)


def through_the_gate(event: Event) -> Event:
    """What `gate.parse` does to a hook's payload."""
    limit = gate.LONGEST_TEXT
    match event:
        case ToolUse():
            return replace(event, arguments=clean_value(event.arguments, limit), result=clean(event.result, limit))
        case Prompt():
            return replace(
                event, text=clean(event.text, limit), typed=event.typed and WAKE_MARK not in event.text[:400]
            )
        case Said():
            return replace(event, text=clean(event.text, limit))
        case Stopped():
            return replace(event, answer=clean(event.answer, limit))
        case Compacted():
            return replace(event, summary=clean(event.summary, limit))
    return event


def _strays(settings: str, directory: str, standing: str, event: Event) -> bool:
    """Whether it happened in, or names, an excluded folder other than the session's, which the importer judges."""
    arguments = event.arguments if isinstance(event, ToolUse) else None
    return (arguments is not None or standing != directory) and gate.is_excluded(
        settings, standing, {"tool_input": arguments}
    )


if __name__ == "__main__":
    main()
