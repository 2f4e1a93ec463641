"""Handoff notes in the store: leaving one, tying it to its session, and picking it up."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from neosiand.core.render import label, quote
from neosiand.index.catalog import Catalog
from neosiand.model.documents import Document, companion
from neosiand.model.handoffs import FOLDER, PENDING, SLOT, Handoff
from neosiand.model.time import age, iso
from neosiand.protocol import names
from neosiand.store.interface import Store, Transaction, readable

LONGEST_NOTE = 2048
FRESH = timedelta(days=7)
MOST_PENDING = 20


def pending(store: Store, catalog: Catalog, scope: str) -> list[Handoff]:
    """Newest first. neosian writes and picks up only the slot, so that has the last word on its note."""
    paths = catalog.newest_below(companion(scope), FOLDER, MOST_PENDING)
    notes = [
        *(_parsed(readable(store, companion(scope), path)) for path in paths),
        _parsed(readable(store, scope, SLOT)),
    ]
    by_time = {note.written: note for note in notes if note}
    return [by_time[time] for time in sorted(by_time, reverse=True) if by_time[time].status == PENDING]


def leave(transaction: Transaction, scope: str, handoff: Handoff) -> None:
    """A session's new note replaces its last one, and no other."""
    earlier = _parsed(readable(transaction, scope, SLOT))
    if earlier and earlier.status != PENDING:
        _drop(transaction, scope, earlier, handoff.author)
    elif earlier and earlier.key != handoff.key and not _parsed(readable(transaction, companion(scope), earlier.path)):
        transaction.write(companion(scope), earlier.path, earlier.content(), earlier.author)
    transaction.write(companion(scope), handoff.path, handoff.content(), handoff.author)
    transaction.write(scope, SLOT, handoff.content(), handoff.author)


def link(transaction: Transaction, scope: str, key: str | None, conversation: str, actor: str) -> None:
    """Tie a note to the session whose turn left it, if the tool could not tell. Without a key, the slot's note."""
    slot = _parsed(readable(transaction, scope, SLOT))
    note = _parsed(readable(transaction, companion(scope), FOLDER + key)) if key else slot
    if note and note.conversation is None and note.status == PENDING:
        linked = replace(note, conversation=conversation)
        _drop(transaction, scope, note, actor)
        transaction.write(companion(scope), linked.path, linked.content(), actor)
        if slot == note:
            transaction.write(scope, SLOT, linked.content(), actor)


def pick_up(transaction: Transaction, scope: str, note: Handoff, actor: str, now: datetime) -> None:
    _drop(transaction, scope, note, actor)
    if _parsed(readable(transaction, scope, SLOT)) == note:
        transaction.write(scope, SLOT, replace(note, status=f"picked up {iso(now)} by {actor}").content(), actor)


def show(note: Handoff, now: datetime, *, whole: bool) -> str:
    known = note.conversation is None or note.conversation in note.author
    source = f"Handoff from {label(note.author)}{'' if known else f' in {note.conversation}'}, {age(note.written, now)}"
    if whole:
        return f"{source}:\n{quote(note.note, LONGEST_NOTE + 100)}"
    return f"{source}: continue_session has it."


def _drop(transaction: Transaction, scope: str, note: Handoff, actor: str) -> None:
    if (stored := _parsed(readable(transaction, companion(scope), note.path))) and stored.written == note.written:
        transaction.delete(companion(scope), note.path, actor)


def _parsed(document: Document | None) -> Handoff | None:
    note = Handoff.parse(document.content) if document else None
    return note if note and names.is_valid("conversation id", note.key) else None
