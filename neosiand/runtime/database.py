"""SQLite, as the intake and the index both use it."""

import os
from collections.abc import Sequence
from itertools import chain
from typing import Any

import apsw

from neosiand.host import disk

DAMAGE = (apsw.CorruptError, apsw.NotADBError)
SUFFIXES = ("", "-wal", "-shm")
ROWS_A_STATEMENT = 128


def open_writer(path: str, *, durable: bool) -> apsw.Connection:
    """A durable database flushes at each commit; the other kind may lose its last commits in a power cut."""
    if not os.path.exists(path):
        disk.write(path, b"")  # SQLite would make it readable by all
    db = apsw.Connection(path)
    try:
        db.set_busy_timeout(5000)
        db.pragma("journal_mode", "wal")
        db.pragma("journal_size_limit", 8 << 20)
        db.pragma("secure_delete", int(durable))
        db.pragma("cache_size", -2_000 if durable else -16_000)
        db.pragma("wal_autocheckpoint", 1000 if durable else 6000)
        db.pragma("temp_store", "memory")
        db.pragma("synchronous", "full" if durable else "normal")
        db.pragma("fullfsync", int(durable))
    except apsw.Error:
        db.close()
        raise
    return db


def open_disposable(path: str, tables: str) -> apsw.Connection:
    """A database that is made anew when it is damaged."""
    try:
        db = open_writer(path, durable=False)
        if db.execute("PRAGMA quick_check(1)").get != "ok":
            db.close()
            raise apsw.CorruptError
    except DAMAGE:
        destroy(path)
        db = open_writer(path, durable=False)
    db.execute(tables)
    return db


def insert_new(db: apsw.Connection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    """Insert the rows whose keys are new, many to a statement, as each statement costs a turn at the interpreter lock.

    A statement that could abort would open a savepoint, at which FTS5 writes a segment. One that is given a
    rowid could, so name the other columns after the table.
    """
    done = 0
    while left := len(rows) - done:
        count = min(1 << left.bit_length() - 1, ROWS_A_STATEMENT)  # few sizes, so that all stay prepared
        values = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
        db.execute(f"INSERT OR IGNORE INTO {table} VALUES {values}", [*chain.from_iterable(rows[done : done + count])])
        done += count


def forget(db: apsw.Connection) -> None:
    """Leave no deleted text behind: not in the gaps of pages that are in use, nor in the write-ahead log."""
    db.pragma("temp_store", "file")  # the copy holds only what stays
    db.execute("VACUUM")
    db.pragma("temp_store", "memory")
    db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)


def destroy(path: str) -> None:
    for suffix in SUFFIXES:
        disk.remove(path + suffix)
