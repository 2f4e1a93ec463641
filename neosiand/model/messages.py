"""`messages/<uuid>`: a notice or a reminder. Other readers refuse unknown keys, so none may be added."""

import json
from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from neosiand.model.documents import Document, Number
from neosiand.model.time import Time

BROADCAST_LIFE = timedelta(days=7)  # after its first reader, for the sessions that have not seen it
WAKE_MARK = "[neosian wake"  # opens a wake's text, by which we know it when it comes back as a prompt


class Message(Struct, kw_only=True):
    format: Literal[1] = 1
    id: str
    scope: str
    conversation: str | None = None
    turn: int | None = None
    source: str | None = None
    about: str | None = None
    about_turn: int | None = None
    actor: str
    body: str
    created_at: Time
    due_at: Time
    delivery: Literal["next_activity", "wake"] = "next_activity"
    actionable: bool = False
    occurrence: Number = 1
    status: Literal["open", "done", "cancelled"] = "open"
    read_by: str | None = None
    read_at: Time | None = None
    owner: str | None = None
    claim_token: str | None = None
    claim_until: Time | None = None
    outcome: str | None = None
    wake_owner: str | None = None
    wake_token: str | None = None
    wake_until: Time | None = None
    wake_accepted: bool = False
    context: dict[str, Any] | UnsetType | None = UNSET  # kept where another writer set it, and never set by us

    @classmethod
    def parse(cls, document: Document) -> "Message":
        """Raises ValueError when the document is not the message that its place names."""
        message = msgspec.json.decode(document.content.encode(errors="replace"), type=cls)
        if (message.scope, message.path) != (document.scope, document.path):
            raise ValueError("its id or scope does not match its place")
        return message

    @property
    def path(self) -> str:
        return f"messages/{self.id}"

    def content(self) -> str:
        return json.dumps(msgspec.to_builtins(self), indent=2, ensure_ascii=False) + "\n"

    def search_text(self) -> str:
        return "\n".join(filter(None, (self.body, self.outcome)))

    @property
    def key(self) -> tuple[str, int]:
        return self.id, self.occurrence

    @property
    def round(self) -> str:
        """What a receipt is for. A lapsed claim starts a new round, as the work is on offer again."""
        return f"{self.occurrence}-{self.claim_until:%Y%m%d%H%M%S}" if self.claim_until else str(self.occurrence)

    @property
    def is_reminder(self) -> bool:
        return self.actionable and self.due_at != self.created_at

    @property
    def is_broadcast(self) -> bool:
        return self.conversation is None and not self.is_reminder

    def is_claimed(self, now: datetime) -> bool:
        return self.claim_until is not None and self.claim_until > now

    def unread_span(self) -> tuple[datetime, datetime | None] | None:
        """From when, and until when, the message wants a reader: once due, and again when a claim lapses."""
        if self.status != "open":
            return None
        if self.claim_until or not self.read_at:
            return max(self.claim_until or self.due_at, self.due_at), None
        return (self.due_at, self.read_at + BROADCAST_LIFE) if self.is_broadcast else None

    def wake_from(self) -> datetime | None:
        """When it may next be offered as a wake."""
        span = self.unread_span()
        if self.delivery != "wake" or span is None or span[1] or (self.wake_accepted and not self.claim_until):
            return None
        return max(span[0], self.wake_until or span[0])
