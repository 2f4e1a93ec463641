"""watchdog's events, gathered for a trio task."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from watchdog import events
from watchdog.observers import Observer

from neosiand.runtime.bell import Bell

NAMES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]
NAMES_AND_WRITES = [*NAMES, events.FileModifiedEvent]


class Watch(events.FileSystemEventHandler):
    """Rings its bell for each event that `wanted` accepts. `wanted` runs on watchdog's thread."""

    def __init__(self, wanted: Callable[[events.FileSystemEvent], bool] = lambda event: True) -> None:
        self.bell = Bell()
        self._wanted = wanted
        self._events: deque[events.FileSystemEvent] = deque()
        self._observer = Observer()

    @contextmanager
    def running(self) -> Iterator["Watch"]:
        self._observer.start()
        try:
            yield self
        finally:
            self._observer.stop()

    def add(
        self, folder: str, kinds: list[type[events.FileSystemEvent]], *, recursive: bool = False
    ) -> Callable[[], None]:
        """Returns the function that ends this watch. Raises OSError past the system's limit on watches."""
        watch = self._observer.schedule(self, folder, recursive=recursive, event_filter=kinds)

        def end() -> None:
            with suppress(KeyError, OSError):  # the folder has gone, and its watch with it
                self._observer.unschedule(watch)

        return end

    def take(self) -> list[events.FileSystemEvent]:
        return [self._events.popleft() for _ in range(len(self._events))]

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if self._wanted(event):
            self._events.append(event)
            self.bell.ring()
