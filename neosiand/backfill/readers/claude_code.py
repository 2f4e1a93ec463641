"""Claude Code's transcripts: `projects/<folder>/<session>.jsonl`."""

import glob
import os
from collections.abc import Iterator
from datetime import datetime

from neosiand.backfill.readers.base import Copyable, Item, Place, Row, Source, Unknown, file_source, rows_of, time_of
from neosiand.capture.dialects.base import arguments_of, result_text, text
from neosiand.capture.events import Prompt, Stopped, ToolUse


def find(directory: str) -> Iterator[Source]:
    for path in glob.iglob(f"{glob.escape(directory)}/*/*.jsonl"):
        yield file_source(os.path.basename(path).removesuffix(".jsonl"), path)


def read(source: Source) -> Iterator[Item]:
    calls: dict[str, Row] = {}
    answer: tuple[str, datetime] | None = None
    placed = False
    for row in rows_of(source.path):
        if row is None or row.get("type") not in ("user", "assistant") or not (at := time_of(row.get("timestamp"))):
            yield Unknown()
            continue
        if not placed and (placed := bool(text(row, "cwd"))):
            yield Place(row["cwd"], text(row, "gitBranch") or None)
        content = row["message"]["content"]
        if isinstance(content, str):
            if answer:
                yield Stopped(answer[0], at=answer[1])
            answer = None
            yield Copyable(row["uuid"])
            yield Prompt(content, at=at)
            continue
        for block in content:
            if block["type"] == "tool_use":
                calls[block["id"]], answer = block, None
            elif block["type"] == "tool_result" and (call := calls.pop(block["tool_use_id"], None)):
                result, failed = result_text(block.get("content")), bool(block.get("is_error"))
                yield ToolUse(call["id"], call["name"], arguments_of(call.get("input")), result, failed, at=at)
            elif block["type"] == "text":
                answer = block["text"], at
    if answer:
        yield Stopped(answer[0], at=answer[1])
