"""What every store offers. Calls block, so they run in threads.

Reading never fails for a damaged row: the row is skipped, and `damaged` is told why.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol

import trio

from neosiand.model.documents import Change, ChangeHead, Document, Redaction, Version
from neosiand.model.turns import ChatMessage, Projection, Turn, TurnRedaction
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Feed, Unit

Damaged = Callable[[str], object]
ABSENT = 0  # as an expected version: the document must not exist


class StoreLocked(Refusal):
    def __init__(self, seconds: float) -> None:
        hint = "try again once the program that holds its lock has finished"
        super().__init__("store_unavailable", f"the store stayed locked for {seconds:.0f} s", hint)


def ignore(cause: str) -> None:
    """For readers that only want what is whole. The index reports the rest."""


class Transaction(Protocol):
    """Changes that land together or not at all. A call that is refused changes nothing."""

    def read(self, scope: str, path: str) -> Document | None: ...

    def write(
        self,
        scope: str,
        path: str,
        content: str,
        actor: str | None,
        expected: int | None = None,
        at: datetime | None = None,
    ) -> Document:
        """`at` backdates the version."""

    def delete(self, scope: str, path: str, actor: str | None) -> bool: ...

    def rename(self, scope: str, source: str, target: str, actor: str | None, into: str | None = None) -> Document:
        """`into` is the scope of the target, if it is another."""

    def redact(self, scope: str, path: str | None, actor: str | None, versions: Container[int] | None = None) -> int:
        """Blank a document and its history, some versions of it, or a whole scope. Returns the number of paths."""

    def prune_changes(self, scope: str, head: ChangeHead, through: int) -> None:
        """Drop the change log up to a number. `head` was read inside this transaction."""

    def append_turn(
        self, conversation: str, messages: Sequence[ChatMessage], actor: str | None, at: datetime | None = None
    ) -> Turn: ...

    def append_projections(self, conversation: str, projections: Sequence[Projection]) -> None: ...

    def redact_turns(self, conversation: str, turns: Container[int] | None, actor: str | None) -> list[int]:
        """Blank some turns, or all. Returns the numbers that matched."""

    def restore_scope(
        self, scope: str, documents: Iterable[Document], versions: Iterable[Version], trail: Iterable[Redaction]
    ) -> None:
        """Fill an empty scope, keeping numbers, times and actors."""

    def restore_conversation(
        self,
        conversation: str,
        turns: Iterable[Turn],
        projections: Iterable[Projection],
        trail: Iterable[TurnRedaction],
    ) -> None: ...


class Store(Protocol):
    feed: Feed

    def transaction(self, patience: float = ...) -> AbstractContextManager[Transaction]:
        """Durable and announced on the feed once the block has ended. `patience` is the seconds to wait for others."""

    def scopes(self) -> list[str]: ...

    def paths(self, scope: str) -> list[str]:
        """Every path with a document or a history, in order."""

    def read(self, scope: str, path: str) -> Document | None: ...

    def versions(self, scope: str, path: str, damaged: Damaged = ignore) -> Iterator[Version]:
        """Oldest first."""

    def redactions(self, scope: str, damaged: Damaged = ignore) -> Iterator[Redaction]: ...

    def change_head(self, scope: str) -> ChangeHead | None: ...

    def change(self, scope: str, sequence: int) -> Change: ...

    def conversations(self) -> list[str]: ...

    def turns(self, conversation: str, after: int = 0, damaged: Damaged = ignore) -> Iterator[Turn]:
        """Oldest first. Skipping to `after` is cheap."""

    def projections(self, conversation: str) -> Iterator[Projection]: ...

    def turn_redactions(self, conversation: str, damaged: Damaged = ignore) -> Iterator[TurnRedaction]: ...

    def stamp(self, unit: Unit) -> str:
        """A text that changes whenever the unit does. Empty when the unit does not exist."""

    def units(self) -> Iterator[Unit]: ...

    def absorb(self, units: Iterable[Unit]) -> bool:
        """Take in what other writers and editors did to these units, and announce it. False if it should be retried."""

    async def follow(self, lost: Callable[[], None], *, task_status: trio.TaskStatus[None]) -> None:
        """Absorb other writers' changes as they happen. `lost` is called when some may have been missed."""

    def foreign_texts(self) -> Iterator[tuple[str, str]]:
        """The place and text of what others have left in the store that is no part of it."""

    def troubles(self) -> list[str]:
        """What is wrong with the store as a whole."""


def conflict(
    scope: str, path: str | None, reason: str, expected: int | None = None, actual: int | None = None
) -> Refusal:
    cause, hint = {
        "version_mismatch": (f"is at version {actual}, not {expected}", "read it again and redo the change"),
        "document_absent": ("no longer exists", "look at its history, or create it anew"),
        "destination_exists": ("already exists", "choose another path, or delete that document first"),
        "case_collision": ("differs only by letter case from another document", "use that document's spelling"),
        "target_occupied": (
            "already holds data",
            "export to an empty folder, or import into a home that does not have it",
        ),
        "revert_stale": (f"is at version {actual}, not {expected}", "only the newest version can be reverted"),
    }[reason]
    details: dict[str, object] = {"scope": scope, "path": path, "reason": reason}
    details |= {"expected_version": expected, "actual_version": actual}
    return Refusal("memory_conflict", f"{path or scope} {cause} ({reason})", hint, details)


def not_found(scope: str, path: str) -> Refusal:
    return Refusal("memory_document_not_found", f"no document {path} in {scope}", None, {"scope": scope, "path": path})


def occupied(conversation: str) -> Refusal:
    details: dict[str, object] = {"conversation_id": conversation, "reason": "target_occupied"}
    message = f"{conversation} already holds turns (target_occupied)"
    return Refusal(
        "agent_conversation_conflict",
        message,
        "export to an empty folder, or import into a home that does not have it",
        details,
    )


def readable(source: Store | Transaction, scope: str, path: str) -> Document | None:
    """For readers to whom a damaged document is as good as none. The index names it."""
    try:
        return source.read(scope, path)
    except Refusal:
        return None


def turn_at(store: Store, conversation: str, number: int) -> Turn | None:
    turn = next(store.turns(conversation, number - 1), None)
    return turn if turn and turn.turn == number else None
