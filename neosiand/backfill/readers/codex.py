"""Codex's transcripts: `sessions/YYYY/MM/DD/rollout-<time>-<id>.jsonl`, one for each session and subagent."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from neosiand.backfill.readers import base
from neosiand.backfill.readers.base import Item, Place, Row, Source, Thread, Unknown, stamp_of, text_of
from neosiand.capture.dialects.base import arguments_of, result_text, text
from neosiand.capture.dialects.codex import NO_RESULT
from neosiand.capture.events import ToolUse

IRRELEVANT = {"session_meta", "turn_context", "world_state", "token_usage_record"}
SHELLS = {"exec_command", "shell", "shell_command"}
CARRIERS = {"exec", "wait", "write_stdin"}  # the calls that these run or feed have rows of their own
ID_LENGTH = 36
_SHELL_HEADER = re.compile(r"\A(?:(?:Chunk ID|Wall time|Process|Exit code|Original token).*\n)+Output:\n")
_PATCH = re.compile(r"\*\*\* Begin Patch.*\*\*\* End Patch", re.DOTALL)


def find(directory: str) -> Iterator[Source]:
    files: dict[str, str] = {}
    subagents: dict[str, list[str]] = {}
    for folder in (os.path.join(os.path.dirname(directory), "archived_sessions"), directory):
        for path in sorted(glob.glob(f"{glob.escape(folder)}/**/rollout-*.jsonl", recursive=True)):
            about = _about(path)
            if parent := text(about, "parent_thread_id"):
                subagents.setdefault(text(about, "session_id") or parent, []).append(path)
            else:
                files[text(about, "id") or path.removesuffix(".jsonl")[-ID_LENGTH:]] = path
    for session, path in files.items():
        with suppress(FileNotFoundError):
            yield base.file_source(session, path, *subagents.get(session, ()))


def read(source: Source) -> Iterator[Item]:
    about = _about(source.path)
    if directory := text(about, "cwd"):
        yield Place(directory, (text(git, "branch") or None) if isinstance(git := about.get("git"), dict) else None)
    subagents = [(base.first_time(path), _subagent(path)) for path in source.others]
    yield from base.interleaved(_Transcript(Thread(), 0).read(source.path), subagents)


def _about(path: str) -> Row:
    """A file that cannot be opened is reported when it is read."""
    with suppress(OSError):
        about = (next(base.rows_of(path), None) or {}).get("payload")
        return about if isinstance(about, dict) else {}
    return {}


def _subagent(path: str) -> Iterator[Item]:
    about = _about(path)
    thread = Thread(f"{text(about, 'agent_role') or 'default'}:{text(about, 'id')}")
    yield from _Transcript(thread, about.get("subagent_history_start_ordinal")).read(path)


class _Transcript:
    def __init__(self, thread: Thread, inherited: Any) -> None:
        """`inherited` is how many of the first rows are copies of the parent's."""
        self._thread, self._inherited, self._key = thread, inherited, ""
        self._calls: dict[str | None, ToolUse] = {}

    def read(self, path: str) -> Iterator[Item]:
        yield from base.translated(base.rows_of(path), self._row)
        yield from self._thread.close()

    def _row(self, row: Row) -> Iterator[Item]:
        if row["type"] in IRRELEVANT or (self._inherited and row["ordinal"] < self._inherited):
            return
        if row["type"] == "event_msg":
            yield from self._event(row["payload"], stamp_of(row))
        elif row["type"] == "response_item":
            yield from self._call(row["payload"], stamp_of(row))
        elif row["type"] == "compacted":
            yield from self._thread.compacted("", stamp_of(row))  # hooks get no summary
        else:
            yield Unknown()

    def _event(self, event: Row, at: datetime) -> Iterator[Item]:
        thread = self._thread
        match event["type"]:
            case "task_started":
                yield from self._unanswered()
                yield from thread.close()
                self._key = text(event, "turn_id")
            case "item_completed":
                yield from self._item(event["item"], at)
            case "user_message":  # this and the next are in files from before `item_completed`
                yield from thread.prompt(text(event, "message"), at, typed=not thread.subagent, key=self._key)
            case "agent_message":
                yield from self._answer(event, text(event, "message"), at)
            case "task_complete" | "turn_aborted" as kind:
                yield from self._unanswered()
                if answer := text(event, "last_agent_message"):
                    yield from thread.say(answer, at)
                error = text(event.get("error") or {}, "message")
                thread.may_end(at, "interrupted" if kind == "turn_aborted" else "failed" if error else None, error)
                yield from thread.settle()

    def _item(self, item: Row, at: datetime) -> Iterator[Item]:
        key, thread, failed = text(item, "id") or None, self._thread, item.get("status") != "completed"
        match item["type"]:
            case "UserMessage":
                yield from thread.prompt(text_of(item["content"]), at, typed=not thread.subagent, key=self._key)
                return
            case "AgentMessage":
                yield from self._answer(item, "".join(part["text"] for part in item["content"]), at)
                return
            case "CommandExecution":  # hooks are not told its exit code
                use = ToolUse(key, "Bash", _command(item["command"]), text(item, "aggregated_output"), at=at)
            case "McpToolCall":
                name = f"mcp__{item['server']}__{item['tool']}".replace("-", "_")
                result = result_text(item.get("result") or text(item.get("error") or {}, "message"))
                name = self._calls[key].name if key in self._calls else name
                use = ToolUse(key, name, arguments_of(item.get("arguments")), result, failed, at=at)
            case "FileChange" if call := self._calls.get(key):  # its output follows
                patch = _PATCH.search(text(call.arguments, "command"))
                arguments = {"command": patch[0]} if patch else call.arguments
                self._calls[key] = replace(call, name="apply_patch", arguments=arguments, failed=failed)
                return
            case "FileChange":  # by a script, and the patch itself is not kept
                result = text(item, "stdout") + text(item, "stderr")
                use = ToolUse(key, "apply_patch", {"changes": item["changes"]}, result, failed, at=at)
            case _:
                return
        self._calls.pop(key, None)
        yield from thread.tool(use)

    def _answer(self, item: Row, said: str, at: datetime) -> Iterator[Item]:
        if item.get("phase") != "commentary":
            yield from self._thread.say(said, at)
            self._thread.may_end(at)

    def _call(self, item: Row, at: datetime) -> Iterator[Item]:
        """The model's own view of a call, which counts where no item reports it."""
        key = text(item, "call_id") or None
        if item.get("role") == "user" and result_text(item["content"]).startswith("<subagent_notification>"):
            yield from self._thread.settle()  # after an answer, hooks hear a stop though the task goes on
        elif item["type"] in ("function_call", "custom_tool_call"):
            yield from self._thread.go_on()
            if (name := text(item, "name")) in CARRIERS:
                return
            given = base.row_of(text(item, "arguments").encode()) or {}
            arguments = {"command": item["input"]} if "input" in item else given
            if name in SHELLS:
                name, arguments = "Bash", _command(given.get("cmd") or given.get("command", ""))
            elif text(item, "namespace").startswith("mcp__"):
                name = f"{item['namespace']}__{name}"
            self._calls[key] = ToolUse(key, name or "unknown", arguments, "", at=at)
        elif item["type"] in ("function_call_output", "custom_tool_call_output") and key in self._calls:
            result, call = result_text(item["output"]), self._calls.pop(key)
            if call.name == "Bash" or result.startswith("Wall time"):
                result = _SHELL_HEADER.sub("", result)
            # A command that is still running gets its item later.
            yield from self._thread.tool(replace(call, result=result, provisional=call.name == "Bash", at=at))

    def _unanswered(self) -> Iterator[Item]:
        calls, self._calls = self._calls, {}
        for call in calls.values():
            yield from self._thread.tool(replace(call, result=NO_RESULT, failed=True))


def _command(words: Any) -> Row:
    if isinstance(words, str):
        return {"command": words}
    return {"command": words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)}
