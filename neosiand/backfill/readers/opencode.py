"""OpenCode's sessions, in `opencode.db`. 1.x and 2.x have tables of their own, and 2.x copies those of 1.x."""

import os
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import apsw

from neosiand.backfill.readers import base
from neosiand.backfill.readers.base import Item, Place, Row, Source, Thread, Unknown, text_of
from neosiand.capture.dialects.base import arguments_of, text
from neosiand.capture.events import ToolUse
from neosiand.core.render import QUOTING_RULE

TABLES = {"session": "message", "session_v2": "session_message"}  # of sessions and of their messages
OUTCOMES = {"succeeded": None, "interrupted": "interrupted", "failed": "failed"}
IRRELEVANT = {"system", "shell", "skill", "agent-switched", "model-switched", "location-switched"}
IRRELEVANT_PARTS = {"step-start", "step-finish", "reasoning", "patch", "snapshot", "file", "agent", "retry", "subtask"}
MAIL = f"\n\n{QUOTING_RULE}\n## Inbox\n"  # our plugin adds it to a result in 1.x
BUSY_MILLISECONDS = 5000


class _Session(NamedTuple):
    id: str
    parent: str | None
    directory: str
    agent: str | None
    created: int


def find(directory: str) -> Iterator[Source]:
    if not os.path.exists(path := f"{directory}/opencode.db"):
        return
    parents: dict[str, str | None] = {}
    states: dict[str, str] = {}
    with closing(_open(path)) as db:
        for table in _tables(db):
            count = f"(SELECT count(*) FROM {TABLES[table]} WHERE session_id = s.id)"
            for key, parent, *state in db.execute(f"SELECT id, parent_id, time_updated, {count} FROM {table} s"):
                parents[key], states[key] = parent, f"{states.get(key, '')}{state}"
    families: dict[str, list[str]] = {key: [] for key, parent in parents.items() if not parent}
    for key in parents:
        line = [key]
        while (parent := parents.get(line[-1])) and parent not in line:
            line.append(parent)
        if len(line) > 1 and line[-1] in families:
            families[line[-1]].append(key)
    for key, subagents in families.items():  # a fork's copies are known by their times, so the order is of no account
        yield Source(key, path, "".join(states[each] for each in (key, *subagents)), 0, tuple(subagents))


def read(source: Source) -> Iterator[Item]:
    with closing(_open(source.path)) as db:
        db.execute("BEGIN")  # one view, while OpenCode goes on writing
        main, *others = (_session(db, key) for key in (source.session, *source.others))
        yield Place(main.directory)
        subagents = [(_time(each.created), _items(db, each)) for each in others]
        yield from base.interleaved(_items(db, main), subagents)


def _open(path: str) -> apsw.Connection:
    db = apsw.Connection(path, flags=apsw.SQLITE_OPEN_READONLY)
    db.set_busy_timeout(BUSY_MILLISECONDS)
    return db


def _tables(db: apsw.Connection) -> list[str]:
    return [table for table in TABLES if db.table_exists(None, table)]


def _session(db: apsw.Connection, key: str) -> _Session:
    """Older releases lack some columns."""
    found: Row = {}
    for table in _tables(db):
        for values in (cursor := db.execute(f"SELECT * FROM {table} WHERE id = ?", (key,))):
            found = dict(zip((column[0] for column in cursor.get_description()), values, strict=True)) | found
    return _Session(key, found["parent_id"], found["directory"], found.get("agent"), found["time_created"])


def _time(milliseconds: Any) -> datetime:
    return base.LONG_AGO + timedelta(milliseconds=milliseconds)


def _items(db: apsw.Connection, session: _Session) -> Iterator[Item]:
    """What a fork copied is older than the fork. What 2.x copied is read where 1.x wrote it."""
    thread = Thread(f"{session.agent or 'agent'}:{session.id}" if session.parent else None, asides=True)
    tables, own = _tables(db), "session_id = ? AND time_created >= ?"
    columns, since = "time_created, CAST(data AS BLOB)", (session.id, session.created)
    if "session" in tables:
        rows = db.execute(f"SELECT id, {columns} FROM message WHERE {own} ORDER BY time_created, id", since)
        yield from base.translated(rows, partial(_first_message, db, thread))
    if "session_v2" in tables:
        if "session" in tables:  # a copy may have another id, but it keeps its time
            own += " AND NOT EXISTS (SELECT 1 FROM message m WHERE m.session_id = s.session_id"
            own += " AND m.time_created = s.time_created)"
        rows = db.execute(f"SELECT type, {columns} FROM session_message s WHERE {own} ORDER BY seq", since)
        yield from base.translated(rows, partial(_second_message, thread))
    yield from thread.close()


def _first_message(db: apsw.Connection, thread: Thread, row: Any) -> Iterator[Item]:
    """A message of 1.x, with its parts."""
    message, at = base.row_of(row[2]) or {}, _time(row[1])
    rows = db.execute("SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id", (row[0],))
    parts = [base.row_of(data) or {} for (data,) in rows]
    yield from (Unknown() for part in parts if "type" not in part)
    parts = [part for part in parts if "type" in part]
    if message["role"] == "user":
        woken = any(map(_is_wake, parts))
        if said := text_of(part for part in parts if woken or not part.get("synthetic")):
            yield from thread.prompt(said, at, typed=not woken)
    elif message["role"] != "assistant":
        yield Unknown()
    elif not message.get("summary"):
        yield from _reply(thread, message, parts, at)
    elif not message.get("error"):
        yield from thread.compacted(text_of(parts), _time(message["time"].get("completed") or row[1]))


def _second_message(thread: Thread, row: Any) -> Iterator[Item]:
    """A message of 2.x."""
    kind, at, message = row[0], _time(row[1]), base.row_of(row[2])
    if message is None:
        yield Unknown()
    elif kind == "user" or (kind == "synthetic" and _is_wake(message)):
        yield from thread.prompt(text_of(message["text"]), at, typed=kind == "user")
    elif kind == "assistant":
        yield from _reply(thread, message, message["content"], at)
    elif kind == "idle":
        thread.may_end(at, OUTCOMES[message["outcome"]], text(message.get("error") or {}, "message"))
        yield from thread.settle()
    elif kind == "compaction":
        if message.get("status", "completed") == "completed":
            yield from thread.compacted(text(message, "summary"), at)
    elif kind != "synthetic" and kind not in IRRELEVANT:
        yield Unknown()


def _is_wake(row: Row) -> bool:
    return bool((row.get("metadata") or {}).get("neosiand") == "wake")


def _reply(thread: Thread, message: Row, parts: list[Row], at: datetime) -> Iterator[Item]:
    yield from thread.go_on()
    yield from base.translated(parts, partial(_part, thread, at))
    ended = _time(completed) if (completed := message["time"].get("completed")) else at
    if error := message.get("error"):
        if error.get("name") == "MessageAbortedError" or error.get("type") == "aborted":
            thread.may_end(ended, "interrupted")
        else:
            thread.may_end(ended, "failed", text(error.get("data") or error, "message") or text(error, "name"))
    elif message.get("finish") not in (None, "tool-calls", "unknown"):
        thread.may_end(ended)


def _part(thread: Thread, at: datetime, part: Row) -> Iterator[Item]:
    if part["type"] == "text":
        yield from thread.say(text(part, "text"), at)
    elif part["type"] == "tool":
        state = part["state"]
        error, times = state.get("error"), state.get("time") or part.get("time") or {}
        if state["status"] == "completed":
            result = text(state, "output").partition(MAIL)[0] or text_of(state.get("content", ""))
        elif state["status"] == "error" and (isinstance(error, str) or error["type"] != "aborted"):
            result = error if isinstance(error, str) else text(error, "message")
        else:
            return
        key, name = text(part, "callID") or text(part, "id"), text(part, "tool") or text(part, "name") or "unknown"
        at = _time(ended) if (ended := times.get("end") or times.get("completed")) else at
        yield from thread.tool(ToolUse(key or None, name, arguments_of(state.get("input")), result, bool(error), at=at))
    elif part["type"] not in IRRELEVANT_PARTS:
        yield Unknown()
