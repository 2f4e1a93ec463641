"""Embeddings, kept beside their entries so that whatever removes an entry removes them. Callers own transactions."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import apsw

TABLES = """
CREATE TABLE vectors(sequence INTEGER PRIMARY KEY AUTOINCREMENT, entry INTEGER UNIQUE, grp, vector, words);

-- Every entry up to `seen` has a vector of `model`, or waits for one.
CREATE TABLE vector_state AS SELECT '' AS model, 0 AS seen;
CREATE TABLE unembedded(entry INTEGER PRIMARY KEY, at);
CREATE INDEX unembedded_by_time ON unembedded(at);
"""


class Embedded(NamedTuple):
    vector: bytes  # a signed byte for each dimension
    words: bytes  # the distinct words of the text, as 32-bit numbers in the model's vocabulary


def model(db: apsw.Connection) -> str:
    return str(db.execute("SELECT model FROM vector_state").get)


def use_model(db: apsw.Connection, name: str) -> None:
    """The vectors of any other are dropped. The empty name is no model."""
    if model(db) != name:
        db.execute("DELETE FROM vectors; DELETE FROM unembedded; UPDATE vector_state SET model = ?, seen = 0", (name,))


def waiting(db: apsw.Connection) -> int:
    query = (
        "SELECT count(*) + (SELECT count(*) FROM unembedded) FROM entries WHERE id > (SELECT seen FROM vector_state)"
    )
    return int(db.execute(query).get)


def newest_waiting(db: apsw.Connection, limit: int) -> list[int]:
    db.execute("""
        INSERT INTO unembedded SELECT id, at FROM entries WHERE id > (SELECT seen FROM vector_state);
        UPDATE vector_state SET seen = (SELECT max(id) FROM entries) WHERE seen < (SELECT max(id) FROM entries);
    """)
    return [entry for (entry,) in db.execute("SELECT entry FROM unembedded ORDER BY at DESC LIMIT ?", (limit,))]


def settle(db: apsw.Connection, entries: Sequence[int], made: dict[int, Embedded]) -> None:
    """These wait no longer. One that was removed meanwhile gets no vector."""
    query = "INSERT INTO vectors SELECT NULL, entry, grp, ?, ? FROM unembedded JOIN text_entries USING (entry)"
    db.executemany(f"{query} WHERE entry = ?", [(*embedded, entry) for entry, embedded in made.items()])
    db.executemany("DELETE FROM unembedded WHERE entry = ?", zip(entries, strict=True))


def edition(db: apsw.Connection) -> str:
    """While this stays the same, an entry's number keeps its meaning and `after` misses nothing."""
    return str(db.execute("SELECT stream || model FROM news_stream, vector_state").get)


def after(db: apsw.Connection, sequence: int, limit: int) -> list[tuple[int, int, int, bytes, bytes]]:
    return list(db.execute("SELECT * FROM vectors WHERE sequence > ? LIMIT ?", (sequence, limit)))


def of(db: apsw.Connection, entries: Collection[int]) -> Iterator[tuple[int, int, int, bytes, bytes]]:
    query = """SELECT entry, grp, turn, vector, words FROM vectors JOIN entries ON id = entry
        WHERE entry IN (SELECT value FROM json_each(?))"""
    return db.execute(query, (json.dumps(list(entries)),))
