"""The file store. Reads take no lock: files are replaced whole, and logs only grow."""

import fcntl
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import msgspec
import trio

from neosiand.host import disk
from neosiand.model import filenames
from neosiand.model.documents import Change, ChangeHead, Document, Redaction, Version
from neosiand.model.time import Clock
from neosiand.model.turns import Projection, Turn, TurnRedaction
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Event, Feed, Unit
from neosiand.store.files import envelope, journal, layout, rows
from neosiand.store.files.aside import SetAside
from neosiand.store.files.transaction import FileTransaction
from neosiand.store.files.watcher import Watcher
from neosiand.store.interface import Damaged, StoreLocked, ignore

LOCK_SECONDS = 10.0
ABSORB_LOCK_SECONDS = 1.0  # readers wait for catching up
LOCK_RETRY_SECONDS = 0.002
REMEMBERED_STAMPS = 4096
ABSORBED_AT_ONCE = 200


class FileStore:
    def __init__(self, root: str, set_aside: str, clock: Clock, *, log_changes: bool = True) -> None:
        self._log_changes = log_changes
        self.feed = Feed()
        self._root, self._aside, self._clock = layout.Root(root), SetAside(set_aside), clock
        self._turnstile = threading.Lock()
        self._announced: OrderedDict[Unit, str] = OrderedDict()
        self._watcher = Watcher(self._root, self.absorb)

    @contextmanager
    def transaction(self, patience: float = LOCK_SECONDS) -> Iterator[FileTransaction]:
        try:
            with self._locked(patience):
                self._recover()
                transaction = FileTransaction(self._root, self._aside, self._clock(), self._log_changes)
                yield transaction
                self._announce(transaction.commit())
        except OSError as error:
            hint = "free some space or correct the permissions, then try again"
            raise Refusal("store_unavailable", f"the store cannot be written: {error}", hint) from error

    def scopes(self) -> list[str]:
        return sorted(self._root.scopes())

    def paths(self, scope: str) -> list[str]:
        return [unit.path for unit in self._root.scope_units(scope) if unit.kind == "document"]

    def read(self, scope: str, path: str) -> Document | None:
        if isinstance(found := self._file(scope, path), str):
            raise envelope.Unreadable(scope, path, "it has no header, and the store could not be written to add one")
        return found

    def versions(self, scope: str, path: str, damaged: Damaged = ignore) -> Iterator[Version]:
        return rows.read(self._root.file(layout.versions(scope, path)), Version, damaged)

    def redactions(self, scope: str, damaged: Damaged = ignore) -> Iterator[Redaction]:
        return rows.read(self._root.file(layout.trail(scope)), Redaction, damaged)

    def change_head(self, scope: str) -> ChangeHead | None:
        place = layout.change_head(scope)
        return self._logged(place, ChangeHead) if os.path.exists(self._root.file(place)) else None

    def change(self, scope: str, sequence: int) -> Change:
        return self._logged(layout.change(scope, sequence), Change)

    def conversations(self) -> list[str]:
        return sorted(unit.name for unit in self._root.units(layout.CONVERSATIONS))

    def turns(self, conversation: str, after: int = 0, damaged: Damaged = ignore) -> Iterator[Turn]:
        return rows.read(self._root.file(layout.conversation(conversation)), Turn, damaged, after)

    def projections(self, conversation: str) -> Iterator[Projection]:
        return rows.read(self._root.file(layout.conversation(conversation, "projections")), Projection)

    def turn_redactions(self, conversation: str, damaged: Damaged = ignore) -> Iterator[TurnRedaction]:
        return rows.read(self._root.file(layout.conversation(conversation, "redactions")), TurnRedaction, damaged)

    def stamp(self, unit: Unit) -> str:
        return self._root.stamp(unit)

    def units(self) -> Iterator[Unit]:
        return self._root.units()

    def absorb(self, units: Iterable[Unit]) -> bool:
        with self._turnstile:  # a commit under way is about to announce its own files
            changed = [unit for unit in units if self._announced.get(unit) != self.stamp(unit)]
        untidy = [unit for unit in changed if self._is_untidy(unit)]
        try:
            if os.path.exists(f"{self._root.path}/{journal.PLAN}"):
                self._tidy([])
            for start in range(0, len(untidy), ABSORBED_AT_ONCE):
                if not self._tidy(batch := untidy[start : start + ABSORBED_AT_ONCE]):
                    for unit in batch:
                        self._tidy([unit])
            finished = True
        except StoreLocked:
            finished = False
        with self._turnstile:
            events = [Event(unit, self.stamp(unit)) for unit in changed]
            self._announce([event for event in events if self._announced.get(event.unit) != event.stamp])
            for unit in untidy:  # so that one which stayed untidy is tried again
                self._announced.pop(unit, None)
        return finished

    async def follow(self, lost: Callable[[], None], *, task_status: trio.TaskStatus[None]) -> None:
        await self._watcher.run(lost, task_status)

    def foreign_texts(self) -> Iterator[tuple[str, str]]:
        for place in self._root.foreign_files():
            with suppress(Refusal, OSError):
                envelope.check_file("", place, file := self._root.file(place))
                yield file, (disk.read(file) or b"").decode(errors="replace")

    def troubles(self) -> list[str]:
        aside = [f"set aside: {file}; delete it once you have looked at it" for file in self._aside.files()]
        return [*aside, *filter(None, [self._watcher.trouble])]

    def _file(self, scope: str, path: str) -> Document | str | None:
        file = self._root.file(layout.document(scope, path))
        envelope.check_file(scope, path, file)
        data = disk.read(file)
        return None if data is None else envelope.decode(scope, path, data)

    def _logged(self, place: str, kind: type[rows.Row]) -> rows.Row:
        try:
            return msgspec.json.decode(disk.read(self._root.file(place)) or b"", type=kind)
        except msgspec.DecodeError:
            hint = "remove the scope's .changes folder; its readers are then told of a gap"
            raise Refusal("memory_format_unsupported", f"{place} is missing or damaged", hint) from None

    def _is_untidy(self, unit: Unit) -> bool:
        """A look without the lock, so that a tidy store is never locked or written to."""
        if unit.kind == "stray":
            return filenames.is_markdown(unit.path) and bool(self.stamp(unit))
        try:
            logs = [self._root.file(place) for place in layout.places(unit) if place.endswith(".jsonl")]
            if any(rows.is_torn(log) for log in logs):
                return True
            last = next(rows.decode_all(rows.backwards(logs[0]), Version), None) if unit.kind == "document" else None
            return unit.kind == "document" and envelope.is_edited(self._file(unit.name, unit.path), last)
        except (Refusal, OSError):
            return False

    def _tidy(self, units: list[Unit]) -> bool:
        """A unit that cannot be tidied stays as it is, and the index names it."""
        try:
            with self.transaction(ABSORB_LOCK_SECONDS) as transaction:
                for unit in units:
                    with suppress(Refusal):
                        transaction.absorb(unit)
        except StoreLocked:
            raise
        except Refusal:
            return False
        return True

    def _recover(self) -> None:
        try:
            units = journal.recover(self._root)
        except (ValueError, Refusal):
            plan = f"{self._root.path}/{journal.PLAN}"
            self._aside.keep(journal.PLAN, disk.read(plan) or b"")
            disk.remove(plan)
        else:
            self._announce([Event(unit, self.stamp(unit)) for unit in units])
        journal.sweep(self._root)

    def _announce(self, events: list[Event]) -> None:
        for event in events:
            self._announced.pop(event.unit, None)
            self._announced[event.unit] = event.stamp
        while len(self._announced) > REMEMBERED_STAMPS:
            self._announced.popitem(last=False)
        self.feed.publish(events)

    @contextmanager
    def _locked(self, patience: float) -> Iterator[None]:
        """`.store.lock`, for one commit only: other programs wait on it without limit."""
        deadline = time.monotonic() + patience
        with open(f"{self._root.path}/.store.lock", "ab", buffering=0, opener=disk.private) as lock:
            while True:
                with self._turnstile:
                    try:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        pass
                    else:
                        try:
                            if not os.fstat(lock.fileno()).st_size:
                                lock.write(b"\0")
                            yield
                        finally:
                            fcntl.flock(lock, fcntl.LOCK_UN)
                        return
                if time.monotonic() > deadline:
                    raise StoreLocked(patience)
                time.sleep(LOCK_RETRY_SECONDS)
