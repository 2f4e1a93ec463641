"""The questions that features ask of the index. Each is answered from one snapshot, without a scan."""

import heapq
import json
import os
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import apsw
import msgspec

from neosiand.index import overlap, text, vectors
from neosiand.index.notes import NoteCatalog
from neosiand.model.messages import Message
from neosiand.model.sessions import SessionRecord
from neosiand.model.time import from_micros, iso, to_micros
from neosiand.store.feed import Unit

_AMONG = "IN (SELECT value FROM json_each(?))"
_BELOW = "WHERE scope = ?1 AND path >= ?2 AND path < ?2 || '~'"
_LEDGER = "SELECT at, event, actor, path, number, redacted, detail, name FROM ledger"
_SIZED = "SELECT type, name, path, turn, at, actor, id, prose FROM entries JOIN text_entries ON entry = id"
_ENTRY = "SELECT type, name, path, turn, at, actor, id FROM entries"


class Entry(NamedTuple):
    type: Literal["turn", "document", "message"]
    name: str
    path: str
    turn: int
    at: int
    actor: str | None
    id: int
    words: int = 0  # of its prose; known only to `matches`, `entries` and `entries_at`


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
        self.notes = NoteCatalog(db)

    def stamps(self) -> dict[Unit, str]:
        """A unit with a problem has none, so that each scan tries it again."""
        rows = self._rows("SELECT kind, name, path, iif(problem IS NULL, stamp, '') FROM units")
        return {Unit(kind, name, os.fsdecode(path)): stamp for kind, name, path, stamp in rows}

    def problems(self, limit: int) -> list[tuple[Unit, str]]:
        rows = self._rows("SELECT kind, name, path, problem FROM units WHERE problem IS NOT NULL LIMIT ?", limit)
        return [(Unit(kind, name, os.fsdecode(path)), problem) for kind, name, path, problem in rows]

    # Documents and sessions

    def has(self, scope: str, path: str) -> bool:
        return bool(self._one("SELECT 1 FROM documents WHERE (scope, path) = (?, ?)", scope, path))

    def folders(self, scope: str) -> list[tuple[str, int]]:
        """Each top folder with its number of notes, largest first. Notes in none count under the empty name."""
        return list(
            self._rows("SELECT folder, notes FROM folders WHERE scope = ? AND notes ORDER BY notes DESC", scope)
        )

    def below(self, scope: str, prefix: str) -> list[tuple[str, bool]]:
        """Each path with this start, and whether it is redacted. Mailbox documents only when the start names them."""
        query = f"SELECT path, redacted FROM documents {_BELOW} AND (?2 != '' OR kind NOT IN ('message', 'link'))"
        return list(self._rows(f"{query} ORDER BY path", scope, prefix))

    def newest_below(self, scope: str, prefix: str, limit: int) -> list[str]:
        query = f"SELECT path FROM documents {_BELOW} AND NOT redacted ORDER BY at DESC LIMIT ?3"
        return [path for (path,) in self._rows(query, scope, prefix, limit)]

    def scopes_with(self, path: str) -> list[str]:
        """The scopes in which a path has a document or a history."""
        query = "SELECT name FROM units WHERE path = ? AND kind = 'document' AND path != ''"
        return [scope for (scope,) in self._rows(query, path)]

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

    def latest_turns(self, conversation: str, limit: int = -1) -> list[int]:
        """Newest first, by time: backfill may have added older turns under higher numbers."""
        query = "SELECT number FROM ledger WHERE name = ? AND event = 'turn' ORDER BY at DESC, number DESC LIMIT ?"
        return [number for (number,) in self._rows(query, conversation, limit)]

    def first_turn(self, conversation: str) -> int:
        return int(
            self._one("SELECT number FROM ledger WHERE name = ? AND event = 'turn' ORDER BY at LIMIT 1", conversation)
            or 0
        )

    def parents(self, conversation: str) -> list[str]:
        return [name for (name,) in self._rows("SELECT DISTINCT parent FROM lineage WHERE child = ?", conversation)]

    def lineage(self, scope: str, conversation: str) -> set[str]:
        """A session, and every one that it continues, however indirectly."""
        query = """WITH RECURSIVE line(id) AS (
            SELECT ? UNION SELECT parent FROM lineage JOIN line ON child = id WHERE +scope = ?) SELECT id FROM line"""
        return {name for (name,) in self._rows(query, conversation, scope)}

    def ledger(self, name: str, actor: str | None, since: datetime | None, limit: int | None) -> list[LedgerRow]:
        """Newest first. An actor matches by whole leading segments."""
        query = f"""{_LEDGER}
            WHERE name = ?1 AND at >= ?2 AND (?3 IS NULL OR actor = ?3 OR actor GLOB ?3 || '[/#]*')
            ORDER BY at DESC, path, number DESC LIMIT ?4"""
        start = to_micros(since) if since else -(1 << 62)
        return [LedgerRow(*row) for row in self._rows(query, name, start, actor, limit or -1)]

    def versions(self, scope: str, path: str, limit: int) -> list[LedgerRow]:
        """Newest first, of one path or with none of the whole scope."""
        where = "unit = ?2 ORDER BY number DESC" if path else "+unit != ?2 ORDER BY at DESC, path, number DESC"
        return [
            LedgerRow(*row) for row in self._rows(f"{_LEDGER} WHERE name = ?1 AND {where} LIMIT ?3", scope, path, limit)
        ]

    def deletions(self, start: datetime, end: datetime) -> list[tuple[str, str, int]]:
        """The scope, path and version of each."""
        query = "SELECT name, path, number FROM ledger WHERE event = 'deleted' AND at BETWEEN ? AND ?"
        return list(self._rows(query, to_micros(start), to_micros(end)))

    def aged(self, cutoff: datetime) -> list[tuple[str, int, int]]:
        """Conversations that ended before a time and are not yet blank, with their number of turns and last time."""
        query = """SELECT name, count(*), max(at) FROM ledger WHERE event = 'turn'
            GROUP BY name HAVING max(at) < ? AND NOT min(redacted) ORDER BY max(at)"""
        return list(self._rows(query, to_micros(cutoff)))

    def news_bounds(self) -> tuple[str, int, int]:
        """The stream, the number before its oldest kept row, and that of its newest."""
        first, last = (self._one(f"SELECT {end}(sequence) FROM news") for end in ("min", "max"))
        return self._one("SELECT stream FROM news_stream"), (first or 1) - 1, last or 0

    def news(self, after: int, limit: int) -> list[tuple[int, str, LedgerRow]]:
        query = (
            "SELECT sequence, type, at, event, actor, path, number, 0, NULL, name FROM news WHERE sequence > ? LIMIT ?"
        )
        return [(sequence, kind, LedgerRow(*row)) for sequence, kind, *row in self._rows(query, after, limit)]

    # Messages

    def unread(self, scopes: Sequence[str], now: datetime) -> Iterator[Message]:
        where = f"unread_from <= ?1 AND +scope {_AMONG} AND coalesce(unread_until > ?1, 1) ORDER BY unread_from"
        return self._messages(where, to_micros(now), json.dumps(scopes))

    def wakes(self, scopes: Sequence[str], now: datetime) -> Iterator[Message]:
        return self._messages(
            f"wake_from <= ? AND +scope {_AMONG} ORDER BY wake_from", to_micros(now), json.dumps(scopes)
        )

    def any_wake_due(self, now: datetime) -> bool:
        return bool(self._one("SELECT 1 FROM messages WHERE wake_from <= ? LIMIT 1", to_micros(now)))

    def next_due(self, now: datetime) -> datetime | None:
        """When a message next becomes due, or a claim or a wake's lease lapses."""
        times = (
            self._one(f"SELECT min({c}) FROM messages WHERE {c} > ?", to_micros(now))
            for c in ("unread_from", "wake_from")
        )
        return min(map(from_micros, filter(None, times)), default=None)

    def due_between(self, start: datetime, end: datetime, limit: int) -> list[Message]:
        where = "unread_from > ? AND unread_from <= ? AND unread_until IS NULL ORDER BY unread_from LIMIT ?"
        return list(self._messages(where, to_micros(start), to_micros(end), limit))

    def messages(self, scopes: Sequence[str], status: str, now: datetime) -> Iterator[Message]:
        """By due time: those `open` and due, `scheduled`, `closed`, or `all`."""
        which = {"open": "status = 'open' AND due <= ?2", "scheduled": "status = 'open' AND due > ?2"}
        which |= {"closed": "status != 'open' AND ?2", "all": "?2"}
        each = (
            self._messages(f"scope = ?1 AND {which[status]} ORDER BY due", scope, to_micros(now))
            for scope in set(scopes)
        )
        return heapq.merge(*each, key=lambda message: (message.due_at, message.created_at, message.id))

    def message(self, message_id: str) -> list[Message]:
        return list(self._messages("path = ?", f"messages/{message_id}"))

    def messages_like(self, scopes: Sequence[str], prefix: str) -> Iterator[Message]:
        return self._messages(
            f"path >= ?1 AND path < ?1 || '~' AND +scope {_AMONG}", f"messages/{prefix}", json.dumps(scopes)
        )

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

    def scope_groups(self) -> set[int]:
        query = "SELECT id FROM groups WHERE name IN (SELECT scope FROM folders UNION SELECT scope FROM messages)"
        return {group for (group,) in self._rows(query)}

    def session_groups(self, agent: str | None, branch: str | None, since: datetime | None) -> set[int]:
        query = """SELECT grp FROM sessions WHERE at >= ?3
            AND (?1 IS NULL OR CAST(record AS TEXT) ->> 'agent' = lower(?1))
            AND (?2 IS NULL OR CAST(record AS TEXT) ->> 'branch' = ?2)"""
        return {group for (group,) in self._rows(query, agent, branch, to_micros(since) if since else 0)}

    def groups_active(self, start: datetime, end: datetime) -> set[int]:
        """Sessions that may have had a turn between two times."""
        query = "SELECT grp FROM sessions WHERE at >= ? AND coalesce(CAST(record AS TEXT) ->> 'started', '') < ?"
        return {group for (group,) in self._rows(query, to_micros(start), iso(end))}

    def matches(self, query: str, groups: Collection[int] | None, limit: int) -> dict[Entry, dict[str, float]]:
        """The entries that answer best to a query's words, best first, each with the score of each term."""
        found = dict(text.ranked(self._db, query, groups, limit))
        entries = {entry.id: entry for entry in self.entries(found)}
        return {entries[entry]: terms for entry, terms in found.items()}

    def entries(self, ids: Collection[int]) -> list[Entry]:
        return [Entry(*row) for row in self._rows(f"{_SIZED} WHERE id {_AMONG}", json.dumps(list(ids)))]

    def unembedded(self) -> int:
        return vectors.waiting(self._db)

    def frequencies(self, terms: Collection[str]) -> tuple[int, dict[str, float]]:
        return overlap.frequencies(self._db, terms)

    def holding(self, counts: dict[str, float], pools: Sequence[Collection[int]], limit: int) -> dict[Entry, set[str]]:
        found = overlap.holding(self._db, counts, pools, limit)
        return {entry: found[entry.id] for entry in self.entries(found)}

    def entries_at(self, places: Collection[tuple[str, str, int]]) -> list[Entry]:
        rows = self._db.executemany(f"{_SIZED} WHERE (name, path, turn) = (?, ?, ?)", list(places))
        return [Entry(*row) for row in rows]

    def containing(self, terms: Sequence[str], groups: Collection[int] | None) -> Iterator[Entry]:
        """Newest first, a superset of the entries that hold every term."""
        if (ids := text.containing(self._db, terms, groups)) is not None:
            where, given = f"WHERE id {_AMONG}", [json.dumps(list(ids))]
        elif groups is not None:
            where, given = f"WHERE name IN (SELECT name FROM groups WHERE id {_AMONG})", [json.dumps(list(groups))]
        else:
            where, given = "", []
        return (Entry(*row) for row in self._rows(f"{_ENTRY} {where} ORDER BY at DESC, name DESC, turn DESC", *given))

    def notes_containing(self, scope: str, terms: Sequence[str]) -> list[str]:
        """In order, a superset of the paths of the notes that hold every term."""
        ids = text.containing(self._db, terms, self.groups((), [scope]))
        where = "name = ?" if ids is None else f"id {_AMONG}"
        query = f"SELECT path FROM entries WHERE {where} AND type = 'document' ORDER BY path"
        return [path for (path,) in self._rows(query, scope if ids is None else json.dumps(list(ids)))]

    def touches(self, base: str, scopes: Sequence[str]) -> Iterator[tuple[Entry, str, bool, str | None]]:
        """Newest first, turns that named a file so called: with its path, whether it changed, and their worktree."""
        query = f"""SELECT type, name, e.path, turn, e.at, actor, id, t.path, changed,
            CAST(record AS TEXT) ->> 'worktree'
            FROM touches t CROSS JOIN entries e ON id = entry CROSS JOIN sessions ON conversation = name
            WHERE base = ? AND scope {_AMONG} ORDER BY e.at DESC, id"""
        return ((Entry(*row[:7]), row[7], row[8], row[9]) for row in self._rows(query, base, json.dumps(scopes)))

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
