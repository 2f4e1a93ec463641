"""Cursor's transcripts: `projects/<folder>/agent-transcripts/<session>/<session>.jsonl`. Untested against the real
client.

Rows have no times, so each turn spans all the time that it may have taken: from `EARLIEST` to the file's last change.
The importer then knows it by its prompt alone, and holds it back if any erasure or pause may have covered it.
"""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache

from neosiand.backfill.readers.base import Item, Place, Row, Source, Unknown, file_source, rows_of
from neosiand.capture.dialects.base import arguments_of, text
from neosiand.capture.dialects.cursor import STATUSES, mcp_name
from neosiand.capture.events import Prompt, Said, Stopped, ToolUse
from neosiand.privacy.gate import unwrapped

EARLIEST = datetime(2023, 1, 1, tzinfo=UTC)  # before Cursor had an agent
NO_RESULT = "Cursor's transcript has no result for this call."


def find(directory: str) -> Iterator[Source]:
    for depth in ("*", "*/*"):
        for path in glob.iglob(f"{glob.escape(directory)}/*/agent-transcripts/{depth}.jsonl"):
            yield file_source(os.path.basename(path).removesuffix(".jsonl"), path)


def read(source: Source) -> Iterator[Item]:
    folders = _folders_named(os.path.basename(source.path.rpartition("/agent-transcripts/")[0]), "/")
    if len(folders) == 1:  # a guess could be an excluded project under another name
        yield Place(min(folders))
    at, answer = datetime.fromtimestamp(os.path.getmtime(source.path), UTC), ""
    for row in rows_of(source.path):
        if row and row.get("type") == "turn_ended":
            yield Stopped(answer, STATUSES.get(text(row, "status")), at=at)
            answer = ""
        elif row is None or row.get("role") not in ("user", "assistant") or not (blocks := _blocks(row)):
            yield Unknown()
        elif row["role"] == "assistant":
            calls = [_use(block, at) for block in blocks if block.get("type") == "tool_use"]
            answer = "" if calls else _said(blocks)
            yield from calls
        elif prompt := _typed(_said(blocks)):
            if answer:
                yield Stopped(answer, at=at)
            at, answer = at + timedelta(microseconds=1), ""  # which keeps the turns in order
            yield Prompt(prompt, at=EARLIEST)
            yield Said("", at=at)  # stores nothing, and dates a turn that has only its prompt
    if answer:
        yield Stopped(answer, at=at)


def _blocks(row: Row) -> list[Row]:
    content = message.get("content") if isinstance(message := row.get("message"), dict) else None
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _said(blocks: list[Row]) -> str:
    return "\n".join(text(block, "text") for block in blocks if block.get("type") == "text")


def _typed(said: str) -> str:
    """Without the context that Cursor wraps around it."""
    _, wrapped, rest = said.partition("<user_query>")
    return (rest.rsplit("</user_query>", 1)[0] if wrapped else said).strip()


def _use(block: Row, at: datetime) -> ToolUse:
    name, arguments = text(block, "name") or "unknown", arguments_of(unwrapped(block.get("input")))
    if name == "CallMcpTool":
        name = mcp_name(text(arguments, "server"), text(arguments, "toolName") or "unknown")
        arguments = arguments_of(unwrapped(arguments.get("arguments")))
    return ToolUse(text(block, "id") or None, name, arguments, NO_RESULT, at=at)


@cache
def _folders_named(flat: str, parent: str) -> frozenset[str]:
    """The folders below `parent` whose path reads as `flat` once each run of other characters is a dash."""
    found: set[str] = set()
    with suppress(OSError):
        for name in os.listdir(parent):
            part, path = _flattened(name), os.path.join(parent, name)
            if part == _flattened(flat) and os.path.isdir(path):
                found.add(os.path.realpath(path))
            elif part and _flattened(flat).startswith(f"{part}-"):
                found |= _folders_named(_flattened(flat)[len(part) + 1 :], path)
    return frozenset(found)


def _flattened(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", path).strip("-")
