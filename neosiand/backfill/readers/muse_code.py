"""Muse Code's transcripts: `sessions/<year>/<month>/<day>/<session>/session.jsonl`. Untested against the real client.

The schema is unpublished and most rows are bookkeeping, so only a row without a `payload` counts as unknown.
"""

import glob
import os
from collections.abc import Iterator
from datetime import datetime

from neosiand.backfill.readers.base import Item, Place, Row, Source, Unknown, file_source, rows_of
from neosiand.capture.dialects.base import arguments_of, text
from neosiand.capture.dialects.muse_code import outcome
from neosiand.capture.events import Compacted, Event, Prompt, Stopped, ToolUse
from neosiand.model.time import from_micros
from neosiand.privacy.gate import unwrapped

STATUSES = {"cancelled": "interrupted", "failed": "failed"}


def find(directory: str) -> Iterator[Source]:
    for path in glob.iglob(f"{glob.escape(directory)}/*/*/*/*/session.jsonl"):
        yield file_source(os.path.basename(os.path.dirname(path)), path)


def read(source: Source) -> Iterator[Item]:
    run, directory, branch = _Run(), "", ""
    for row in rows_of(source.path):
        if row is None or not (payload := _part(row, "payload")):
            yield Unknown()
            continue
        record, micros = _part(payload, "record"), row.get("recorded_at")
        directory = directory or text(record, "workspace_root") or text(record, "cwd")
        branch = branch or text(_part(record, "reference"), "name")
        if row.get("payload_type") != "runtime.session" or payload.get("kind") != "run":
            continue
        if not isinstance(micros, int) or not 0 <= micros < 1 << 57:
            yield Unknown()
            continue
        for event in run.hear(_part(payload, "event"), from_micros(micros)):
            if directory and isinstance(event, Prompt):
                yield Place(directory, branch or None)
            yield event


class _Run:
    def __init__(self) -> None:
        self._calls: dict[str, Row] = {}
        self._answer = ""

    def hear(self, event: Row, at: datetime) -> Iterator[Event]:
        match event.get("kind"):
            case "started":
                self._calls, self._answer = {}, ""
                yield Prompt(text(event, "prompt"), at=at)
            case "assistant_message_committed":
                self._answer = text(event, "text")
            case "assistant_tool_calls_committed":
                self._calls |= {text(call, "call_id") or text(call, "id"): call for call in _parts(event, "tool_calls")}
                self._answer = ""
            case "tool_result_batch_committed":
                for result in _parts(event, "results"):
                    if call := self._calls.pop(call_id := text(result, "tool_call_id"), None):
                        yield _use(call_id, call, text(result, "text"), at)
            case "context_compaction_installed":
                yield Compacted(text(_part(event, "replacement"), "text"), at=at)
            case "terminal":
                yield from (_use(call_id, call, "", at) for call_id, call in self._calls.items())
                yield Stopped(self._answer, STATUSES.get(text(event, "terminal")), at=at)
                self._calls, self._answer = {}, ""


def _use(call_id: str, call: Row, result: str, at: datetime) -> ToolUse:
    arguments = arguments_of(unwrapped(call.get("args")))
    return ToolUse(call_id or None, text(call, "name") or "unknown", arguments, *outcome(result), at=at)


def _part(row: Row, key: str) -> Row:
    return part if isinstance(part := row.get(key), dict) else {}


def _parts(row: Row, key: str) -> list[Row]:
    return [part for part in parts if isinstance(part, dict)] if isinstance(parts := row.get(key), list) else []
