"""Pi's transcripts: `sessions/<folder>/<time>_<id>.jsonl`. Every branch of a session's tree is read, as it happened."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from neosiand.backfill.readers import base
from neosiand.backfill.readers.base import Item, Place, Row, Source, Thread, Unknown, stamp_of, text_of
from neosiand.capture.dialects.base import arguments_of, text
from neosiand.capture.events import ToolUse

IRRELEVANT = {
    *("branch_summary", "context_edit", "custom", "label", "model_change", "session_info", "thinking_level_change"),
    "usage",
}
IRRELEVANT_ROLES = {"system", "bashExecution", "custom", "branchSummary", "compactionSummary"}
ENDINGS = {"stop": None, "length": None, "aborted": "interrupted", "error": "failed"}
WAKE = "neosiand-wake"


def find(directory: str) -> Iterator[Source]:
    """A directory that the user chose has no folders."""
    for pattern in ("*_*.jsonl", "*/*_*.jsonl"):
        for path in glob.iglob(f"{glob.escape(directory)}/{pattern}"):
            with suppress(FileNotFoundError):
                yield base.file_source(path.rpartition("/")[2].removesuffix(".jsonl").partition("_")[2], path)


def read(source: Source) -> Iterator[Item]:
    return _Transcript().read(source.path)


class _Transcript:
    def __init__(self) -> None:
        self._thread, self._cloned = Thread(asides=True), base.LONG_AGO
        self._arguments: dict[str, object] = {}

    def read(self, path: str) -> Iterator[Item]:
        yield from base.translated(base.rows_of(path), self._row)
        yield from self._thread.close()

    def _row(self, row: Row) -> Iterator[Item]:
        kind = row["type"]
        if kind == "session":
            yield Place(text(row, "cwd"))
            if row.get("parentSession"):  # what it copied keeps its times
                self._cloned = stamp_of(row)
        elif kind in IRRELEVANT or (at := stamp_of(row)) < self._cloned:
            return
        elif kind == "message":
            yield from self._message(row["message"], at)
        elif kind == "compaction":
            yield from self._thread.compacted(text(row, "summary"), at)
        elif kind != "custom_message":
            yield Unknown()
        elif row["customType"] == WAKE:
            yield from self._thread.prompt(text_of(row["content"]), at, typed=False)

    def _message(self, message: Row, at: datetime) -> Iterator[Item]:
        role, thread = message["role"], self._thread
        if role == "user":
            yield from thread.prompt(text_of(message["content"]), at)
        elif role == "assistant":
            content, reason = message["content"], message.get("stopReason")
            self._arguments = {part["id"]: part.get("arguments") for part in content if part["type"] == "toolCall"}
            yield from thread.say(text_of(content), at)
            if reason in ENDINGS:
                thread.may_end(at, ENDINGS[reason], text(message, "errorMessage") if reason == "error" else "")
        elif role == "toolResult":
            key, name = text(message, "toolCallId"), text(message, "toolName") or "unknown"
            arguments, result = arguments_of(self._arguments.get(key)), text_of(message["content"])
            yield from thread.tool(ToolUse(key or None, name, arguments, result, bool(message.get("isError")), at=at))
        elif role not in IRRELEVANT_ROLES:
            yield Unknown()
