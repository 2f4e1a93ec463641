"""The one feed: every commit, ours or another writer's, is announced here."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from neosiand.model.documents import Document, Version
from neosiand.model.turns import Turn


class Unit(NamedTuple):
    """The grain at which the store reports change.

    A `document` has a scope as its name and a path. A `trail` is a scope's list of erasures. A `stray` is
    something in the store that is none of the others, named by its place.
    """

    kind: Literal["document", "trail", "conversation", "stray"]
    name: str
    path: str = ""


class Event(NamedTuple):
    """A unit changed, and `stamp` is its stamp now.

    When `before` is set, the unit with that stamp gained `rows` and nothing else, and a document now reads
    `document`. Otherwise anything in it may have changed, and it has to be read again.
    """

    unit: Unit
    stamp: str
    before: str | None = None
    rows: Sequence[Version | Turn] = ()
    document: Document | None = None


class Feed:
    """Subscribers are called in commit order on the committing thread, so they only take note and return."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[[Sequence[Event]], None]] = []

    def subscribe(self, subscriber: Callable[[Sequence[Event]], None]) -> None:
        self._subscribers.append(subscriber)

    def publish(self, events: Sequence[Event]) -> None:
        if events:
            for subscriber in self._subscribers:
                subscriber(events)
