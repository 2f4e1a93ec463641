"""What a dialect does, and the readings that dialects share."""

import json
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from neosiand.capture.events import Event
from neosiand.core.render import Budget
from neosiand.protocol.address import Home

Payload = dict[str, Any]


class Heard(NamedTuple):
    name: str  # the client's own name for the event
    session: str
    event: Event | None  # None for what we do not record
    takes_context: bool = False


class Dialect(Protocol):
    budget: Budget

    def hear(self, payload: Payload, at: datetime) -> Heard: ...

    def client(
        self, payload: Payload, pid: int | None, given: dict[str, str], known: dict[str, str]
    ) -> tuple[int | None, dict[str, str]]:
        """The client's pid, and the facts that its waker needs: from what the hook gave, and those known so far."""

    def answer(self, heard: Heard, context: str, home: Home) -> str:
        """What the hook prints, so that the model reads `context`."""


def text(payload: Payload, key: str) -> str:
    value = payload.get(key)
    return value if isinstance(value, str) else ""


def arguments_of(given: object) -> dict[str, Any]:
    return given if isinstance(given, dict) else {} if given is None else {"input": given}


def result_text(result: object) -> str:
    """A tool's result as text: itself, its text blocks, or else its JSON. Images and other media are left out."""
    if result is None or isinstance(result, str):
        return result or ""
    if isinstance(result, list) and all(isinstance(block, dict) and "type" in block for block in result):
        return "\n".join(map(result_text, result))
    if isinstance(result, dict):
        if isinstance(result.get("text"), str):
            return text(result, "text")
        if result.get("type") in ("image", "audio", "document", "pdf"):
            return f"[{result['type']}]"
        if isinstance(result.get("content"), list):
            return result_text(result["content"])
    return json.dumps(result, ensure_ascii=False, sort_keys=True)
