"""Events that are acknowledged and not yet in the store: open turns, and closed ones waiting to land.

One transaction notes an event's id, adds it to its open turn and moves a turn that it closes to the outbox. So
after a crash an event is either all there or, unacknowledged, in the spool; and if both, its id is known.
"""

import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from json import dumps

import msgspec
from msgspec import Struct
from msgspec.msgpack import decode, encode

from neosiand.capture.assembler import Assembler
from neosiand.capture.events import Ended, Event
from neosiand.core.caller import Caller
from neosiand.host.checkout import Checkout
from neosiand.model.time import from_micros, to_micros
from neosiand.model.turns import ChatMessage
from neosiand.runtime import database

REMEMBERED_IDS = 20_000
_TABLES = """
CREATE TABLE IF NOT EXISTS seen(seq INTEGER PRIMARY KEY, id TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS sessions(id TEXT PRIMARY KEY, origin BLOB, last_stop TEXT);
CREATE TABLE IF NOT EXISTS agents(name TEXT PRIMARY KEY, heard INTEGER);
CREATE TABLE IF NOT EXISTS events(seq INTEGER PRIMARY KEY, session TEXT, body BLOB);
CREATE INDEX IF NOT EXISTS events_by_session ON events(session);
CREATE TABLE IF NOT EXISTS outbox(seq INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT, body BLOB);
"""


class Origin(Struct, frozen=True):
    """Where a session runs. Its first event settles that, wherever the agent wanders later."""

    agent: str
    caller: Caller
    checkout: Checkout
    since: datetime
    process: tuple[int, float] | None = None  # the client's pid and start time
    facts: dict[str, str] = {}  # what the client's waker needs to know


class Live(Struct):
    id: str
    origin: Origin
    assembler: Assembler
    heard_at: datetime


class Outgoing(Struct, frozen=True):
    session: str
    origin: Origin
    at: datetime
    messages: list[ChatMessage]


class Intake:
    """Changes are made inside `transaction`, from any thread."""

    def __init__(self, path: str, set_aside: str) -> None:
        self._lock = threading.Lock()
        try:
            self._open(path)
        except (*database.DAMAGE, msgspec.DecodeError):
            os.makedirs(set_aside, 0o700, exist_ok=True)
            for suffix in database.SUFFIXES:
                if os.path.exists(path + suffix):
                    os.replace(path + suffix, f"{set_aside}/intake.{time.time_ns()}.db{suffix}")
            self._open(path)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            try:
                with self._db:
                    yield
                self.waiting = self._waiting
            except BaseException:
                self._load()
                raise

    def is_new(self, event_id: str) -> bool:
        self._db.execute("INSERT OR IGNORE INTO seen(id) VALUES (?)", (event_id,))
        return self._db.changes() > 0

    def forget_old_ids(self) -> None:
        """Only once the spool is drained: it is where a second copy of an event comes from."""
        self._db.execute("DELETE FROM seen WHERE seq < (SELECT max(seq) FROM seen) - ?", (REMEMBERED_IDS,))

    def add(self, session: str, origin: Origin, event: Event) -> bool:
        """Whether the event closed a turn."""
        known = self.sessions.get(session)
        live = known or self.sessions.setdefault(session, Live(session, origin, Assembler(), event.at))
        before, stop, open_events = live.origin, live.assembler.last_stop, live.assembler.events
        count = len(open_events)
        if closed := live.assembler.add(event):
            self._send(Outgoing(session, before, *closed))
        if live.assembler.events is not open_events:
            self._db.execute("DELETE FROM events WHERE session = ?", (session,))
            count = 0
        for kept in live.assembler.events[count:]:
            self._db.execute("INSERT INTO events VALUES (NULL, ?, ?)", (session, encode(kept)))
        live.origin, live.heard_at = origin, event.at
        if not known or (before, stop) != (origin, live.assembler.last_stop):
            row = (session, encode(origin), live.assembler.last_stop)
            self._db.execute("REPLACE INTO sessions VALUES (?, ?, ?)", row)
        return closed is not None

    def add_past(self, session: str, origin: Origin, events: list[Event]) -> None:
        """Events that another recorder took, as turns of their own. A turn that is open here is left alone."""
        assembler = Assembler()
        for closed in filter(None, map(assembler.add, [*events, Ended(at=origin.since)])):
            self._send(Outgoing(session, origin, *closed))

    def _send(self, outgoing: Outgoing) -> None:
        self._db.execute("INSERT INTO outbox VALUES (NULL, ?, ?)", (outgoing.session, encode(outgoing)))
        self._waiting += 1

    def note_heard(self, agent: str, at: datetime) -> None:
        """Stored to the minute, which spares most events a write."""
        before, self.heard[agent] = self.heard.get(agent), at
        if before is None or before.replace(second=0, microsecond=0) != at.replace(second=0, microsecond=0):
            self._db.execute("REPLACE INTO agents VALUES (?, ?)", (agent, to_micros(at)))

    def drop_session(self, session: str) -> None:
        self._db.execute("DELETE FROM events WHERE session = ?; DELETE FROM sessions WHERE id = ?", (session, session))
        self.sessions.pop(session, None)

    def outbox(self, skipping: Collection[str], most_bytes: int, most: int) -> dict[int, Outgoing]:
        """The oldest closed turns, by their number in the outbox."""
        query = """SELECT seq, length(body) FROM outbox WHERE session NOT IN (SELECT value FROM json_each(?))
            ORDER BY seq LIMIT ?"""
        found = {}
        with self._lock:
            for seq, size in list(self._db.execute(query, (dumps(list(skipping)), most))):
                found[seq] = decode(
                    self._db.execute("SELECT body FROM outbox WHERE seq = ?", (seq,)).get, type=Outgoing
                )
                if (most_bytes := most_bytes - size) < 0:
                    break
        return found

    def waiting_sessions(self) -> set[str]:
        with self._lock:
            return {session for (session,) in self._db.execute("SELECT session FROM outbox")}

    def landed(self, numbers: Collection[int]) -> None:
        with self.transaction():
            self._db.executemany("DELETE FROM outbox WHERE seq = ?", zip(numbers, strict=True))
            self._waiting -= len(numbers)

    def forget(self) -> None:
        with self._lock:
            database.forget(self._db)

    def _open(self, path: str) -> None:
        self._db = database.open_writer(path, durable=True)
        with self._db:
            self._db.execute(_TABLES)
        self._load()

    def _load(self) -> None:
        sessions = {}
        for session, packed, last_stop in list(self._db.execute("SELECT * FROM sessions")):
            rows = self._db.execute("SELECT body FROM events WHERE session = ? ORDER BY seq", (session,))
            events: list[Event] = [decode(body, type=Event) for (body,) in rows]
            origin = decode(packed, type=Origin)
            heard_at = events[-1].at if events else origin.since
            sessions[session] = Live(session, origin, Assembler(events, last_stop), heard_at)
        self.sessions: dict[str, Live] = sessions
        self.heard = {name: from_micros(at) for name, at in self._db.execute("SELECT * FROM agents")}  # by agent
        self._waiting: int = self._db.execute("SELECT count(*) FROM outbox").get
        self.waiting = self._waiting  # closed turns in the outbox, as last committed
