"""The index as a service: it follows the feed, catches up with the store, and rebuilds itself when damaged."""

import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import apsw
import structlog
import trio

from neosiand.index import notes, schema, text, vectors
from neosiand.index.catalog import Catalog
from neosiand.index.feeder import Feeder
from neosiand.index.writer import Writer
from neosiand.protocol.errors import Refusal
from neosiand.runtime import database
from neosiand.runtime.bell import Bell, Pulse
from neosiand.runtime.faults import fault
from neosiand.store.feed import Event, Unit
from neosiand.store.interface import Store

RETRY_SECONDS = 5.0
# Catching up goes in steps of about a tenth of a second, between which live changes get their turn.
WEIGHT_A_STEP = 300
CONVERSATION_WEIGHT = 8
IDLE_READERS = 2

T = TypeVar("T")
log = structlog.get_logger()


class IndexLost(Refusal):
    """The index turned out to be damaged, and is being rebuilt."""

    def __init__(self) -> None:
        super().__init__("store_unavailable", "the index was damaged and is being rebuilt", "try again")


class Index:
    def __init__(self, path: str, store: Store) -> None:
        self._path, self._store = path, store
        self._feeder = Feeder()
        self._events: deque[Event] = deque()
        self._applied = 0
        self._working_on = 0
        self._readers: list[apsw.Connection] = []
        self._generation = 0
        self._lost = self._has_documents = False
        self._scans_wanted, self._scans_done = 1, 0
        self._bell, self._scan_bell, self._pulse = Bell(), Bell(), Pulse()
        self._writing = trio.Lock()
        self.pending = 0  # units that catching up has yet to read
        self.trouble: str | None = None
        store.feed.subscribe(self._note)
        try:
            self._open()
        except (*database.DAMAGE, apsw.SQLError):
            self._start_afresh()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._follow)
            await nursery.start(self._store.follow, self.rescan)  # before the first scan, so nothing falls between
            self._scan_bell.ring()
            await self._catch_up()

    def rescan(self) -> None:
        """Compare the whole store with the index."""
        self._scans_wanted += 1
        self._scan_bell.ring()

    def rest(self) -> None:
        if not (self._working_on or self._lost or self._writing.locked()):
            self._feeder.rest()
            self._db.release_memory()

    def rebuild(self) -> None:
        self._lost = True
        self._bell.ring()

    async def settle(self) -> None:
        """Wait for every change announced so far. What was erased has then left no trace here."""
        if not os.path.exists(self._path):
            self.rebuild()
        goal = self._applied + self._working_on + len(self._events)
        await self._pulse.until(lambda: self.trouble or (self._applied >= goal and not self._lost))

    async def caught_up(self, progress: Callable[[int], Awaitable[None]] | None = None) -> None:
        """Wait until the index covers the whole store."""
        await self.settle()
        goal, told = self._scans_wanted, 0
        while self._scans_done < goal and not self.trouble:
            if progress and self.pending != told:
                await progress(told := self.pending)
            else:
                await self._pulse.next()
        if progress and told:
            await progress(0)

    async def has_room(self) -> None:
        """For a bulk writer: wait until the index has begun on all that was announced."""
        await self._pulse.until(lambda: self.trouble or not self._events)

    async def documents_read(self) -> None:
        """Wait for the part of catching up that messages need, which is seconds where all of it may be minutes."""
        await self._pulse.until(lambda: self._has_documents or self.is_whole or self.trouble)

    @property
    def progress(self) -> int:
        return self._applied

    async def moved_on(self, progress: int) -> None:
        await self._pulse.until(lambda: self._applied != progress)

    @property
    def is_whole(self) -> bool:
        return self._scans_done >= self._scans_wanted and not self._lost

    async def change(self, write: Callable[[apsw.Connection], T], *, forgetting: bool = False) -> T:
        """One transaction between those that follow the feed. `forgetting` leaves no trace of what it deletes."""

        def transact() -> T:
            with self._db:
                result = write(self._db)
            if forgetting:
                database.forget(self._db)
            return result

        async with self._writing:
            try:
                return await trio.to_thread.run_sync(transact)
            except database.DAMAGE as error:
                self.rebuild()
                raise IndexLost from error

    @contextmanager
    def reading(self) -> Iterator[Catalog]:
        """A snapshot, from any thread."""
        generation, idle, db = self._generation, self._readers, None
        try:
            try:
                db = idle.pop()
            except IndexError:
                db = apsw.Connection(self._path, apsw.SQLITE_OPEN_READONLY)
                db.set_busy_timeout(1000)
                db.pragma("temp_store", "memory")
            with db:
                yield Catalog(db)
        except (*database.DAMAGE, apsw.SQLError, apsw.CantOpenError, apsw.IOError) as error:
            log.error("index unreadable", **fault(error))
            if generation == self._generation:
                self.rebuild()
            raise IndexLost from error
        else:
            # A statement that was not read to its end would pin this snapshot.
            if generation == self._generation and len(idle) < IDLE_READERS and not db.txn_state():
                idle.append(db)
                db = None
        finally:
            if db is not None:
                db.close(True)

    def _note(self, events: Sequence[Event]) -> None:
        self._events.extend(events)
        self._bell.ring()

    async def _follow(self) -> None:
        while True:
            events = [self._events.popleft() for _ in range(len(self._events))]
            self._working_on = len(events)
            self._pulse.beat()
            try:
                async with self._writing:
                    if self._lost:
                        await trio.to_thread.run_sync(self._start_afresh)
                        self.rescan()
                        self._lost = False
                    await trio.to_thread.run_sync(self._apply, events)
                self.trouble = None
            except database.DAMAGE as error:
                log.error("index damaged", **fault(error))
                self._lost = True
            except (apsw.Error, OSError) as error:
                log.error("index not written", **fault(error))
                self.trouble = f"the index cannot be written ({error}); free some space on its disk"
                self.rescan()
            if self._lost or self.trouble:
                self._feeder.reset()
            self._applied += len(events)
            self._working_on = 0
            self._pulse.beat()
            if self.trouble:
                await trio.sleep(RETRY_SECONDS)
            while not (self._events or self._lost or self.trouble):
                await self._bell.wait()

    async def _catch_up(self) -> None:
        finished = True
        while True:
            await self._scan_bell.wait(None if finished else RETRY_SECONDS)
            wanted, generation = self._scans_wanted, self._generation
            try:
                finished = await self._read_stale_units()
            except IndexLost:
                continue  # rebuilding asks for another scan
            except Exception as error:  # readers get what the index has, and are not left waiting
                log.error("catching up failed", **fault(error))
                finished = False
            if generation == self._generation and not self._lost:
                self._scans_done = wanted
            self._pulse.beat()

    async def _read_stale_units(self) -> bool:
        # Absorbing nothing finishes a commit that a crash cut short.
        finished = await trio.to_thread.run_sync(self._store.absorb, [], abandon_on_cancel=True)
        stale = await trio.to_thread.run_sync(self._stale_units, abandon_on_cancel=True)
        while stale and not self.trouble:
            self.pending, self._has_documents = len(stale), stale[-1].kind == "conversation"
            step, weight = [], 0
            while stale and weight < WEIGHT_A_STEP:
                step.append(stale.pop())
                weight += CONVERSATION_WEIGHT if step[-1].kind == "conversation" else 1
            finished = finished and await trio.to_thread.run_sync(self._store.absorb, step, abandon_on_cancel=True)
            self._note([Event(unit, "") for unit in step])
            await self.settle()
        self.pending = 0
        return finished

    def _stale_units(self) -> list[Unit]:
        """Last in the list come documents, which a session's start needs and which are quick to read."""
        with self.reading() as catalog:
            known = catalog.stamps()
        stale = [unit for unit in self._store.units() if known.pop(unit, None) != self._store.stamp(unit)]
        return sorted([*stale, *known], key=lambda unit: unit.kind != "conversation")

    def _apply(self, events: Sequence[Event]) -> None:
        with self._db:
            if self.is_whole:
                self._db.execute("UPDATE news_stream SET open = 1 WHERE NOT open")
            writer = Writer(self._db, self._store, self._feeder)
            for event in events:
                try:
                    writer.apply(event)
                except (apsw.Error, OSError):
                    raise
                except Exception as error:  # one unit must not stop the rest
                    log.error("unit not indexed", kind=event.unit.kind, name=event.unit.name, **fault(error))
            self._feeder.flush(self._db)
        if self._db.execute("SELECT 1 FROM unpurged").get:
            self._feeder.reset()
            with self._db:
                text.purge(self._db)
            database.forget(self._db)
            self._db.execute("DELETE FROM unpurged")

    def _open(self) -> None:
        self._db = database.open_writer(self._path, durable=False)
        with self._db:
            if self._db.pragma("user_version") != schema.VERSION:
                if self._db.execute("SELECT count(*) FROM sqlite_schema").get:
                    raise apsw.SQLError("an index of another version")
                self._db.execute(schema.TABLES + notes.TABLES + text.SCHEMA + vectors.TABLES).fetchall()
                self._db.pragma("user_version", schema.VERSION)

    def _start_afresh(self) -> None:
        self._generation += 1
        self._feeder.reset()
        readers, self._readers = self._readers, []
        for db in (*readers, getattr(self, "_db", None)):
            if db is not None:
                db.close(True)
        database.destroy(self._path)
        self._readers = []  # a read that began meanwhile may have opened the old file, and must not be reused
        self._open()
