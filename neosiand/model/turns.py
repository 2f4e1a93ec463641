"""Conversations: turns made of chat messages, in the shape that the store keeps them."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType

from neosiand.model.documents import Number
from neosiand.model.time import Time

_OURS = "neosiand"  # our key in a message's `extra`, which other readers treat as opaque


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: dict[str, Any] = {}
    extra: dict[str, Any] | UnsetType | None = UNSET

    @property
    def arguments_text(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False, separators=(",", ":"))


class ChatMessage(Struct):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    reasoning: str | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    extra: dict[str, Any] | UnsetType | None = UNSET

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(str(block.get("text", "")) for block in self.content if block.get("type") == "text")
        return self.content or ""

    @property
    def marks(self) -> dict[str, Any]:
        """What format 1 has no key for: `failed`, `subagent`, `kind`, and on a turn's first message `status`."""
        marks = self.extra.get(_OURS) if self.extra else None
        return marks if isinstance(marks, dict) else {}

    def mark(self, **marks: object) -> "ChatMessage":
        if given := {name: value for name, value in marks.items() if value}:
            self.extra = (self.extra or {}) | {_OURS: self.marks | given}
        return self


class Round(NamedTuple):
    call: ToolCall
    result: ChatMessage | None

    @property
    def failed(self) -> bool:
        return self.result is not None and bool(self.result.marks.get("failed"))


class Turn(Struct, frozen=True):
    turn: Number
    created_at: Time
    messages: list[ChatMessage]
    actor: str | None = None
    redacted: bool = False

    @property
    def status(self) -> str | None:
        """`interrupted`, `failed` or `continued`; None when the turn ended with an answer."""
        return self.messages[0].marks.get("status") if self.messages else None

    def said(self, role: str) -> list[str]:
        """What the user or the main agent said, leaving out notifications, summaries and subagents."""
        spoken = (m for m in self.messages if m.role == role and not m.marks.keys() & {"kind", "subagent"})
        return [text for message in spoken if (text := message.text).strip()]

    def rounds(self) -> Iterator[Round]:
        """Each call with its result. Ids may repeat, so a result goes to the latest call with its id."""
        waiting: dict[str | None, ToolCall] = {}
        for message in self.messages:
            waiting |= {call.id: call for call in message.tool_calls}
            if message.role == "tool" and (call := waiting.pop(message.tool_call_id, None)):
                yield Round(call, message)
        yield from (Round(call, None) for call in waiting.values())


class Projection(Struct, frozen=True, kw_only=True):
    """A summary that stands for the turns `turn - span + 1` to `turn`."""

    turn: Number
    span: Number = 1
    kind: Literal["log", "digest", "epoch"]
    text: str


class TurnRedaction(Struct, frozen=True, kw_only=True):
    created_at: Time
    actor: str | None = None
    turns: list[int]
