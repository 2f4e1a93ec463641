"""Claude Code's transcripts: `projects/<folder>/<session>.jsonl`, with subagents in `<session>/subagents/`."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from neosiand.backfill.readers import base
from neosiand.backfill.readers.base import Item, Place, Row, Source, Thread, Unknown, stamp_of, text_of
from neosiand.capture.dialects.base import arguments_of, result_text, text
from neosiand.capture.dialects.hook_events import hear
from neosiand.capture.events import ToolUse
from neosiand.host import disk

BULK = (b'{"type":"api-request',)  # most of a transcript's bytes, and not worth parsing
IRRELEVANT = {
    *("agent-color", "agent-name", "agent-setting", "ai-title", "api-request", "api-request-blob", "api-request-route"),
    *("api-request-shape", "atis-latch", "call-started", "cost-state", "custom-title", "file-history-delta"),
    *("file-history-snapshot", "last-prompt", "mode", "permission-mode", "pr-link", "progress", "queue-operation"),
    *("summary", "system", "tag", "tools-used", "worktree-state"),
}
COMMANDS = ("<command-name>", "<command-message>", "<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>")


def find(directory: str) -> Iterator[Source]:
    for path in glob.iglob(f"{glob.escape(directory)}/*/*.jsonl"):
        stem = path.removesuffix(".jsonl")
        subagents = glob.glob(f"{glob.escape(stem)}/subagents/**/agent-*.jsonl", recursive=True)
        with suppress(FileNotFoundError):  # Claude Code deletes old ones
            yield base.file_source(os.path.basename(stem), path, *sorted(subagents))


def read(source: Source) -> Iterator[Item]:
    subagents = [(base.first_time(path), _Transcript(_subagent(path)).read(path)) for path in source.others]
    return base.interleaved(_Transcript(None).read(source.path), subagents)


def _subagent(path: str) -> str:
    stem = path.removesuffix(".jsonl")
    about = base.row_of(disk.read(f"{stem}.meta.json") or b"") or {}
    return f"{text(about, 'agentType') or 'agent'}:{os.path.basename(stem).removeprefix('agent-')}"


class _Transcript:
    def __init__(self, subagent: str | None) -> None:
        self._thread, self._directory = Thread(subagent), ""
        self._calls: dict[str, Row] = {}
        # A fork begins with its parent's rows, and only the replies among them say so. Until the first reply of the
        # session's own, what comes before each reply waits for it.
        self._undecided: list[Item] | None = None if subagent else []

    def read(self, path: str) -> Iterator[Item]:
        for item in base.translated(base.rows_of(path, BULK), self._row):
            if self._undecided is None or isinstance(item, Unknown):
                yield item
            else:
                self._undecided.append(item)
        yield from self._undecided or ()
        yield from self._thread.close()

    def _row(self, row: Row) -> Iterator[Item]:
        kind = row["type"]
        if kind in IRRELEVANT or (row.get("isSidechain") and not self._thread.subagent):
            return
        if text(row, "cwd") not in ("", self._directory):
            self._directory = row["cwd"]
            yield from self._thread.settle()
            yield Place(row["cwd"], text(row, "gitBranch") or None)
        if kind == "user":
            yield from self._user(row, stamp_of(row))
        elif kind == "assistant":
            yield from self._assistant(row, stamp_of(row))
        elif kind != "attachment":
            yield Unknown()
        elif (attached := row["attachment"])["type"] == "queued_command":
            said = text_of(attached["prompt"])
            yield from self._thread.prompt(said, stamp_of(row), typed=_is_typed(attached, said))

    def _assistant(self, row: Row, at: datetime) -> Iterator[Item]:
        if self._undecided is not None:
            if row.get("requestSessionId", row.get("sessionId")) != row.get("sessionId"):
                self._undecided = [item for item in self._undecided if isinstance(item, Place)]
                self._thread = Thread()
                return
            own, self._undecided = self._undecided, None
            yield from own
        message = row["message"]
        calls = [block for block in message["content"] if block["type"] == "tool_use"]
        if calls or message.get("stop_reason") == "tool_use":
            self._calls |= {call["id"]: call for call in calls}
            yield from self._thread.go_on()
        elif said := text_of(message["content"]):
            yield from self._thread.say(said, at)
            self._thread.may_end(at, "failed" if row.get("isApiErrorMessage") else None)

    def _user(self, row: Row, at: datetime) -> Iterator[Item]:
        content, thread = row["message"]["content"], self._thread
        if not isinstance(content, str) and (results := [part for part in content if part["type"] == "tool_result"]):
            for result in results:
                if (call := self._calls.pop(result["tool_use_id"], None)) and "toolDenialKind" not in row:
                    yield from thread.tool(_tool_use(call, result, row.get("toolUseResult"), at))
            return
        said = text_of(content)
        if row.get("isCompactSummary"):
            yield from thread.compacted(said.split("Summary:", 1)[-1].strip(), at)
        elif said.startswith("[Request interrupted by user"):
            thread.may_end(at, "interrupted")
            yield from thread.settle()
        elif row.get("isMeta") and "origin" not in row:
            yield from thread.settle()  # a stop hook's objection, for one
        else:
            self._calls.clear()
            yield from thread.close()
            if not thread.subagent and not said.startswith(COMMANDS):
                yield from thread.prompt(said, at, typed=_is_typed(row, said), key=text(row, "uuid"))


def _is_typed(row: Row, said: str) -> bool:
    return (row.get("origin") or {}).get("kind", "human") == "human" and not said.startswith("<task-notification>")


def _tool_use(call: Row, result: Row, response: object, at: datetime) -> ToolUse:
    """`response` is what a hook gets. A subagent's rows have only what the model got."""
    failed = bool(result.get("is_error"))
    if response is None:
        said = result_text(result.get("content"))
    elif failed and isinstance(response, str):
        said = response.removeprefix("Error: ")
    else:
        heard = hear({"hook_event_name": "PostToolUse", "tool_response": response}, at).event
        assert isinstance(heard, ToolUse)
        said = heard.result
    name = text(call, "name") or "unknown"
    return ToolUse(text(call, "id") or None, name, arguments_of(call.get("input")), said, failed, at=at)
