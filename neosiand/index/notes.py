"""What the catalog knows of notes: their weight, their lifetime and their links."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import apsw

from neosiand.model.documents import Document
from neosiand.model.notes import KINDS, RETIRING, Link, NoteFacts, handle, standing
from neosiand.model.time import from_micros, to_micros

TABLES = """
-- `handle` is what a link to the note would have, and `title_handle` the same for the name of its file when adopted.
CREATE TABLE notes(
    scope, path, kind, importance, at, description, standing, expires, handle, title_handle, PRIMARY KEY (scope, path)
) WITHOUT ROWID;
CREATE INDEX notes_by_standing ON notes(scope, kind, standing);
CREATE INDEX notes_by_handle ON notes(handle);
CREATE INDEX notes_by_title ON notes(title_handle) WHERE title_handle IS NOT NULL;
CREATE INDEX notes_that_expire ON notes(expires) WHERE expires IS NOT NULL;

CREATE TABLE links(scope, path, relation, target, handle, PRIMARY KEY (scope, path, relation, target)) WITHOUT ROWID;
CREATE INDEX links_by_handle ON links(handle);
CREATE INDEX links_by_relation ON links(relation, scope);

-- Each creation and deletion of a note. A rename is one of each, at one time and with one text.
CREATE TABLE comings(scope, path, created, at, checksum, handle, PRIMARY KEY (scope, path, at, created)) WITHOUT ROWID;
CREATE INDEX comings_by_time ON comings(at);
CREATE INDEX comings_by_handle ON comings(handle) WHERE NOT created;
"""
_AMONG = "IN (SELECT value FROM json_each(?))"
_NOTE = "SELECT scope, path, kind, importance, at, description FROM notes"
Key = tuple[str, str]  # a scope and a path


class Note(NamedTuple):
    scope: str
    path: str
    kind: str
    importance: float
    at: int
    description: str

    @property
    def key(self) -> Key:
        return self.scope, self.path

    @property
    def updated_at(self) -> datetime:
        return from_micros(self.at)


def forget(db: apsw.Connection, key: Key) -> None:
    db.execute(
        "DELETE FROM notes WHERE (scope, path) = (?, ?); DELETE FROM links WHERE (scope, path) = (?, ?)", key * 2
    )


def remember(db: apsw.Connection, note: Document, facts: NoteFacts) -> None:
    title, at = note.extra.get("title"), note.updated_at
    weight = facts.kind, facts.importance, to_micros(at), facts.description, standing(facts.kind, facts.importance, at)
    names = handle(note.path), handle(title) if isinstance(title, str) else None
    row = (note.scope, note.path, *weight, facts.expires_at and to_micros(facts.expires_at), *names)
    db.execute("INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    links = [(note.scope, note.path, *link, handle(link.target)) for link in facts.links if link.target]
    db.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?)", links)


class NoteCatalog:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def get(self, key: Key) -> Note | None:
        return next((Note(*row) for row in self._db.execute(f"{_NOTE} WHERE (scope, path) = (?, ?)", key)), None)

    def strongest(self, scope: str, limit: int) -> list[Note]:
        """So many of each kind, among which are the strongest of all at any moment."""
        query = f"{_NOTE} WHERE (scope, kind) = (?, ?) ORDER BY standing DESC LIMIT ?"
        return [Note(*row) for row in self._db.executemany(query, [(scope, kind, limit) for kind in KINDS])]

    def all(self, scope: str) -> list[Note]:
        return [Note(*row) for row in self._db.execute(f"{_NOTE} WHERE scope = ?", (scope,))]

    def called(self, name: str, scopes: Sequence[str]) -> list[Note]:
        query = f"{_NOTE} WHERE (handle = ?1 OR title_handle = ?1) AND +scope {_AMONG} ORDER BY length(path), path"
        return [Note(*row) for row in self._db.execute(query, (handle(name), json.dumps(scopes)))]

    def handles(self, key: Key) -> list[str]:
        found = self._db.execute("SELECT handle, title_handle FROM notes WHERE (scope, path) = (?, ?)", key).get
        return list(filter(None, found or ()))

    def after(self, scope: str, path: str, limit: int) -> list[Note]:
        return [
            Note(*row)
            for row in self._db.execute(
                f"{_NOTE} WHERE scope = ? AND path > ? ORDER BY path LIMIT ?", (scope, path, limit)
            )
        ]

    def expired(self, scopes: Sequence[str], now: datetime) -> list[Key]:
        query = f"SELECT scope, path FROM notes WHERE expires <= ? AND +scope {_AMONG}"
        return list(self._db.execute(query, (to_micros(now), json.dumps(scopes))))

    def retiring(self, now: datetime) -> list[str]:
        """The scopes that may have an expired or superseded note."""
        query = "SELECT scope FROM notes WHERE expires <= ? UNION SELECT scope FROM links WHERE relation IN (?, ?)"
        return [scope for (scope,) in self._db.execute(query, (to_micros(now), *RETIRING))]

    def left_after(self, key: Key, other: Key) -> bool:
        """Whether a note was deleted or renamed from this path since the other note was last written."""
        query = """SELECT 1 FROM comings WHERE (scope, path) = (?, ?) AND NOT created
            AND at > (SELECT at FROM notes WHERE (scope, path) = (?, ?)) LIMIT 1"""
        return bool(self._db.execute(query, (*key, *other)).get)

    def links_from(self, key: Key) -> list[Link]:
        query = "SELECT relation, target FROM links WHERE (scope, path) = (?, ?)"
        return [Link(*row) for row in self._db.execute(query, key)]

    def links_where(self, column: str, value: str, scopes: Sequence[str]) -> list[tuple[Key, Link]]:
        """By `handle` or by `relation`, each with the note that has it."""
        query = f"SELECT scope, path, relation, target FROM links WHERE {column} = ? AND +scope {_AMONG}"
        return [
            ((scope, path), Link(*link)) for scope, path, *link in self._db.execute(query, (value, json.dumps(scopes)))
        ]

    def departed(self, name: str, scopes: Sequence[str]) -> list[Key]:
        """Paths of this name that have been deleted or renamed, latest first."""
        query = f"SELECT scope, path FROM comings WHERE handle = ? AND NOT created AND +scope {_AMONG} ORDER BY at DESC"
        return list(self._db.execute(query, (handle(name), json.dumps(scopes))))

    def renamed(self, key: Key, *, forward: bool) -> Key | None:
        """Where the path's note went when it last left, or where it came from when it was last created."""
        query = """SELECT other.scope, other.path FROM (
                SELECT * FROM comings WHERE (scope, path, created) = (?, ?, ?) ORDER BY at DESC LIMIT 1) AS own
            JOIN comings AS other ON (other.at, other.checksum) = (own.at, own.checksum)
            WHERE other.created != own.created AND (other.scope, other.path) != (own.scope, own.path)"""
        return next(iter(self._db.execute(query, (*key, not forward))), None)
