"""The questions that features ask of the index. Each is answered from one snapshot, without a scan."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import apsw
import msgspec

from neosiand.index import text
from neosiand.model.messages import Message
from neosiand.model.sessions import SessionRecord
from neosiand.model.time import from_micros, to_micros
from neosiand.store.feed import Unit

_AMONG = "IN (SELECT value FROM json_each(?))"
_ENTRY = "SELECT type, name, path, turn, at, actor, id FROM entries"


class Entry(NamedTuple):
    type: Literal["turn", "document", "message"]
    name: str
    path: str
    turn: int
    at: int
    actor: str | None
    id: int


class Listed(NamedTuple):
    path: str
    redacted: bool
    description: str


class Session(NamedTuple):
    scope: str
    updated_at: datetime
    record: SessionRecord


class LedgerRow(NamedTuple):
    at: int
    event: str
    actor: str | None
    path: str | None
    number: int | None
    redacted: int
    detail: int | str | None
    name: str


class Catalog:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def stamps(self) -> dict[Unit, str]:
        """A unit with a problem has none, so that each scan tries it again."""
        rows = self._rows("SELECT kind, name, path, iif(problem IS NULL, stamp, '') FROM units")
        return {Unit(kind, name, os.fsdecode(path)): stamp for kind, name, path, stamp in rows}

    def problems(self, limit: int) -> list[tuple[Unit, str]]:
        rows = self._rows("SELECT kind, name, path, problem FROM units WHERE problem IS NOT NULL LIMIT ?", limit)
        return [(Unit(kind, name, os.fsdecode(path)), problem) for kind, name, path, problem in rows]

    # Documents and sessions

    def notes(self, scope: str, limit: int) -> list[Listed]:
        """Newest first."""
        query = "SELECT path, redacted, description FROM documents WHERE (scope, kind) = (?, 'note') ORDER BY at DESC"
        return [Listed(*row) for row in self._rows(f"{query} LIMIT ?", scope, limit)]

    def count(self, scope: str, kind: str) -> int:
        return int(self._one("SELECT count(*) FROM documents WHERE (scope, kind) = (?, ?)", scope, kind))

    def sessions(self, scope: str | None, limit: int) -> list[Session]:
        """Newest first, in one scope or in all."""
        where, given = ("WHERE scope = ?", [scope]) if scope else ("", [])
        return self._sessions(f"{where} ORDER BY at DESC LIMIT ?", *given, limit)

    def session(self, conversation: str) -> Session | None:
        return next(iter(self._sessions("WHERE conversation = ? ORDER BY at DESC LIMIT 1", conversation)), None)

    def conversations_like(self, prefix: str, limit: int) -> list[str]:
        query = "SELECT name FROM units WHERE kind = 'conversation' AND name >= ?1 AND name < ?1 || '~' LIMIT ?2"
        return [name for (name,) in self._rows(query, prefix, limit)]

    def last_turn(self, conversation: str) -> int:
        return int(self._one("SELECT max(number) FROM ledger WHERE (name, unit) = (?, '')", conversation) or 0)

    def parents(self, conversation: str) -> list[str]:
        return [name for (name,) in self._rows("SELECT DISTINCT parent FROM lineage WHERE child = ?", conversation)]

    def lineage(self, scope: str, conversation: str) -> set[str]:
        """A session, and every one that it continues, however indirectly."""
        query = """WITH RECURSIVE line(id) AS (
            SELECT ? UNION SELECT parent FROM lineage JOIN line ON child = id WHERE +scope = ?) SELECT id FROM line"""
        return {name for (name,) in self._rows(query, conversation, scope)}

    def ledger(self, name: str, actor: str | None, since: datetime | None, limit: int | None) -> list[LedgerRow]:
        """Newest first. An actor matches by whole leading segments."""
        query = """SELECT at, event, actor, path, number, redacted, detail, name FROM ledger
            WHERE name = ?1 AND at >= ?2 AND (?3 IS NULL OR actor = ?3 OR actor GLOB ?3 || '[/#]*')
            ORDER BY at DESC, path, number DESC LIMIT ?4"""
        start = to_micros(since) if since else -(1 << 62)
        return [LedgerRow(*row) for row in self._rows(query, name, start, actor, limit or -1)]

    # Messages

    def any_unread(self, now: datetime) -> bool:
        return bool(self._one("SELECT 1 FROM messages WHERE unread_from <= ? LIMIT 1", to_micros(now)))

    def unread(self, scopes: Sequence[str], now: datetime) -> Iterator[Message]:
        where = f"unread_from <= ? AND +scope {_AMONG} ORDER BY unread_from"
        return self._messages(where, to_micros(now), json.dumps(scopes))

    def open_messages(self, scopes: Sequence[str]) -> Iterator[Message]:
        return self._messages(f"scope {_AMONG} AND status = 'open' ORDER BY due", json.dumps(scopes))

    def messages_like(self, scopes: Sequence[str], prefix: str) -> Iterator[Message]:
        where = f"scope {_AMONG} AND path >= ?2 AND path < ?2 || '~'"
        return self._messages(where, json.dumps(scopes), f"messages/{prefix}")

    def annotations(self, scopes: Sequence[str], conversation: str, turn: int | None) -> list[Message]:
        """Messages about a conversation as a whole, or about this turn of it."""
        found = self._messages(f"about = ? AND +scope {_AMONG} ORDER BY due", conversation, json.dumps(scopes))
        return [message for message in found if turn is None or message.about_turn in (None, turn)]

    # Search

    def groups(self, scopes: Sequence[str] = (), conversations: Sequence[str] = ()) -> set[int]:
        """What a search covers: these conversations, and these scopes with their sessions."""
        query = f"""SELECT json_group_array(id) FROM (
            SELECT id FROM groups WHERE name {_AMONG} UNION ALL SELECT grp FROM sessions WHERE scope {_AMONG})"""
        return set(json.loads(self._one(query, json.dumps([*scopes, *conversations]), json.dumps(scopes))))

    def ranked(self, query: str, groups: Collection[int] | None, limit: int) -> list[tuple[Entry, float]]:
        scores = dict(text.ranked(self._db, query, groups, limit))
        entries = (Entry(*row) for row in self._rows(f"{_ENTRY} WHERE id {_AMONG}", json.dumps(list(scores))))
        return sorted(((entry, scores[entry.id]) for entry in entries), key=lambda hit: (-hit[1], -hit[0].at))

    def containing(self, terms: Sequence[str], groups: Collection[int] | None) -> Iterator[Entry]:
        """Newest first, a superset of the entries that hold every term."""
        if (ids := text.containing(self._db, terms, groups)) is not None:
            where, given = f"WHERE id {_AMONG}", [json.dumps(list(ids))]
        elif groups is not None:
            where, given = f"WHERE name IN (SELECT name FROM groups WHERE id {_AMONG})", [json.dumps(list(groups))]
        else:
            where, given = "", []
        return (Entry(*row) for row in self._rows(f"{_ENTRY} {where} ORDER BY at DESC, name DESC, turn DESC", *given))

    def _sessions(self, clause: str, *given: str | int) -> list[Session]:
        rows = self._rows(f"SELECT scope, at, record FROM sessions {clause}", *given)
        return [
            Session(scope, from_micros(at), msgspec.json.decode(row, type=SessionRecord)) for scope, at, row in rows
        ]

    def _messages(self, where: str, *given: str | int) -> Iterator[Message]:
        rows = self._rows(f"SELECT record FROM messages WHERE {where}", *given)
        return (msgspec.json.decode(record, type=Message) for (record,) in rows)

    def _rows(self, query: str, *given: str | int | None) -> Iterator[Any]:
        return self._db.execute(query, given)

    def _one(self, query: str, *given: str | int) -> Any:
        return self._db.execute(query, given).get
