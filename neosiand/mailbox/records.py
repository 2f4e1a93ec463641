"""Messages in the store, with what their format has no key for in the companion scope:

repeats/<id>                     the rule of a repeating reminder
pins/<id>                        the version of a note that a message refers to
shown/<id>/<round>/<session>     the session's model has been given it
acked/<id>/<round>/<session>     and has acknowledged it
"""

import copy
from collections.abc import Callable
from datetime import datetime
from typing import Literal, TypeVar

import msgspec

from neosiand.mailbox import transitions
from neosiand.mailbox.repeats import Repeat
from neosiand.model.documents import companion
from neosiand.model.messages import Message
from neosiand.privacy.scrub import scrub
from neosiand.protocol.errors import Refusal
from neosiand.store.interface import Store, Transaction, readable

LONGEST_BODY = 16_000
Kept = TypeVar("Kept")
Kind = Literal["shown", "acked"]


class Pin(msgspec.Struct, omit_defaults=True):
    scope: str
    path: str
    version: int
    change_id: str | None = None


def checked_text(name: str, text: str | None) -> str:
    if not 0 < len(text := (text or "").strip()) <= LONGEST_BODY:
        raise Refusal("value_error", f"{name} takes 1 to {LONGEST_BODY:,} characters")
    return scrub(text)


def load(source: Store | Transaction, scope: str, path: str) -> tuple[Message, int] | None:
    """The message and its version. None when it is gone, erased or damaged."""
    document = readable(source, scope, path)
    try:
        return (Message.parse(document), document.version) if document else None
    except ValueError:
        return None


def amend(transaction: Transaction, seen: Message, actor: str, change: Callable[[Message], None]) -> Message | None:
    """Change the stored message, if it is still the occurrence that was seen. None when nothing was written."""
    found = load(transaction, seen.scope, seen.path)
    if found is None or found[0].occurrence != seen.occurrence:
        return None
    change(message := copy.copy(found[0]))
    if message == found[0]:
        return None
    transaction.write(message.scope, message.path, message.content(), actor)
    return message


def repeat_if_over(transaction: Transaction, message: Message, now: datetime) -> None:
    """Once a repeating reminder is read or done, and nobody is working on it, its next occurrence takes its place."""
    over = message.status == "done" or (message.status == "open" and message.read_at and not message.claim_until)
    if over and (repeat := kept(transaction, message, "repeats", Repeat)):
        transitions.again(message, repeat.next_after(max(now, message.due_at)))


def keep(transaction: Transaction, message: Message, folder: str, value: msgspec.Struct) -> None:
    transaction.write(
        companion(message.scope), f"{folder}/{message.id}", msgspec.json.encode(value).decode(), message.actor
    )


def kept(source: Store | Transaction, message: Message, folder: str, kind: type[Kept]) -> Kept | None:
    document = readable(source, companion(message.scope), f"{folder}/{message.id}")
    try:
        return msgspec.json.decode(document.content, type=kind) if document else None
    except msgspec.DecodeError:
        return None


def receipt_place(kind: Kind, message: Message, session: str) -> tuple[str, str]:
    return companion(message.scope), f"{kind}/{message.id}/{message.round}/{session}"


def write_receipt(transaction: Transaction, kind: Kind, message: Message, session: str, actor: str) -> None:
    if not readable(transaction, *(place := receipt_place(kind, message, session))):
        transaction.write(*place, "", actor)
