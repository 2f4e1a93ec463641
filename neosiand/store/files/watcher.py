"""Noticing other writers and editors. Only the store's own folders are watched, not our working files."""

import os
from collections.abc import Callable, Iterable

import trio
from watchdog import events

from neosiand.runtime.watch import NAMES, NAMES_AND_WRITES, Watch
from neosiand.store.feed import Unit
from neosiand.store.files import layout

# An editor's save or a `git checkout` is many events. Waiting for a pause keeps half-done states out of history.
QUIET_SECONDS = 0.05
LONGEST_WAIT_SECONDS = 2.0
RETRY_SECONDS = 30.0


class Watcher:
    def __init__(self, root: layout.Root, absorb: Callable[[Iterable[Unit]], bool]) -> None:
        self._root, self._absorb = root, absorb
        self._watched: dict[str, Callable[[], None]] = {}
        self.trouble: str | None = None

    async def run(self, lost: Callable[[], None], task_status: trio.TaskStatus[None]) -> None:
        with Watch(lambda event: "/.changes" not in str(event.src_path)).running() as watch:
            await trio.to_thread.run_sync(self._watch_tops, watch)
            task_status.started()
            while True:
                if rung := await watch.bell.wait(RETRY_SECONDS if self.trouble else None):
                    with trio.move_on_after(LONGEST_WAIT_SECONDS):
                        await watch.bell.lull(QUIET_SECONDS)
                if not await trio.to_thread.run_sync(self._take_in, watch, abandon_on_cancel=True) or not rung:
                    lost()

    def _take_in(self, watch: Watch) -> bool:
        """False when the events do not tell everything that changed."""
        units: set[Unit | None] = set()
        complete = True
        for event in watch.take():
            for path in filter(None, (event.src_path, event.dest_path)):
                place = os.fsdecode(path).removeprefix(f"{self._root.path}/")
                if event.is_directory and place in self._watched and not isinstance(event, events.DirCreatedEvent):
                    self._watched.pop(place)()
                units.add(None if event.is_directory else layout.unit_at(place))
            complete &= not isinstance(event, events.EventsLostEvent | events.DirMovedEvent | events.DirDeletedEvent)
            if isinstance(event, events.DirCreatedEvent) and layout.holds_data(place.partition("/")[0]):
                units.update(self._root.units(place))  # files may have come before the folder's watch did
        for top in self._watch_tops(watch):
            units.update(self._root.units(top))
        return self._absorb(filter(None, units)) and complete

    def _watch_tops(self, watch: Watch) -> list[str]:
        """Watch the root and each data folder in it. Returns the folders that are new."""
        tops = [entry.name for entry in self._root.entries("") if layout.holds_data(entry.name) and entry.is_dir()]
        new = [top for top in ("", *tops) if top not in self._watched]
        try:
            for top in new:
                kinds = NAMES_AND_WRITES if top else NAMES
                self._watched[top] = watch.add(f"{self._root.path}/{top}".rstrip("/"), kinds, recursive=bool(top))
            self.trouble = None
        except OSError as error:
            self.trouble = (
                f"the store cannot be watched ({error}), so other programs' changes show after {RETRY_SECONDS:.0f} s; "
                "on Linux, raise fs.inotify.max_user_watches"
            )
        return list(filter(None, new))
