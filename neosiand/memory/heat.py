"""Which notes get read. It holds paths and times and no text, and losing it loses only an ordering."""

import threading
from contextlib import suppress
from datetime import datetime, timedelta

import apsw

from neosiand.model.time import from_micros, to_micros
from neosiand.runtime import database

KEPT = timedelta(days=31)
_TABLES = """
CREATE TABLE IF NOT EXISTS reads(scope, path, reader, at, PRIMARY KEY (scope, path, reader)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS totals(scope, path, readers, at, PRIMARY KEY (scope, path)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS totals_by_time ON totals(scope, at);
"""


class Heat:
    def __init__(self, path: str) -> None:
        self._db, self._lock = database.open_disposable(path, _TABLES), threading.Lock()

    def note(self, scope: str, path: str, reader: str | None, now: datetime) -> None:
        """A session counts once for a note. A read never fails for this."""
        row = (scope, path, reader or f"{now:%F}", to_micros(now))
        with self._lock, suppress(apsw.Error), self._db:
            self._db.execute(
                "DELETE FROM reads WHERE (scope, path) = (?, ?) AND at < ?", (scope, path, to_micros(now - KEPT))
            )
            new = not self._db.execute("SELECT 1 FROM reads WHERE (scope, path, reader) = (?, ?, ?)", row[:3]).get
            self._db.execute("REPLACE INTO reads VALUES (?, ?, ?, ?)", row)
            query = "INSERT INTO totals VALUES (?, ?, 1, ?4) ON CONFLICT DO UPDATE SET readers = readers + ?3, at = ?4"
            self._db.execute(query, (scope, path, new, row[3]))

    def last_reads(self, scope: str, limit: int) -> dict[str, datetime]:
        with self._lock:
            rows = self._db.execute(
                "SELECT path, at FROM totals WHERE scope = ? ORDER BY at DESC LIMIT ?", (scope, limit)
            )
            return {path: from_micros(at) for path, at in rows}

    def readers(self, scope: str, now: datetime) -> dict[str, tuple[int, int, int]]:
        """For each path, the sessions that read it in 7 days, in 30 days and ever."""
        within = "(SELECT count(*) FROM reads WHERE (scope, path) = (t.scope, t.path) AND at > ?)"
        since = (to_micros(now - timedelta(days=days)) for days in (7, 30))
        with self._lock:
            rows = self._db.execute(
                f"SELECT path, {within}, {within}, readers FROM totals t WHERE scope = ?", (*since, scope)
            )
            return {path: (week, month, ever) for path, week, month, ever in rows}
