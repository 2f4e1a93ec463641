"""`messages/<uuid>`: a notice or a reminder. Other readers refuse unknown keys, so none may be added."""

import json
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from neosiand.model.documents import Document, Number
from neosiand.model.time import Time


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

    def unread_from(self) -> datetime | None:
        """When the message wants a reader: once due, and again when a claim lapses. None if it never will."""
        if self.status != "open":
            return None
        if self.claim_until:
            return max(self.claim_until, self.due_at)
        return None if self.read_at else self.due_at
