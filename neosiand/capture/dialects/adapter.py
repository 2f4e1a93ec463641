"""Clients that have an adapter of ours, which words their events as Claude Code's hooks do, and adds two:

`AssistantResponse` has `text` that does not end the turn, and `Interrupt` ends one without an answer. An event with
`no_context` is given nothing for the model, for moments at which the adapter could not pass it on.
"""

from datetime import datetime

from neosiand.capture.dialects.base import Heard, Payload
from neosiand.capture.dialects.hook_events import hear
from neosiand.core.render import Budget
from neosiand.protocol.address import Home


class Adapter:
    budget = Budget(10_000)

    def hear(self, payload: Payload, at: datetime) -> Heard:
        return hear(payload, at)

    def client(
        self, payload: Payload, pid: int | None, given: dict[str, str], known: dict[str, str]
    ) -> tuple[int | None, dict[str, str]]:
        return pid, known

    def answer(self, heard: Heard, context: str, home: Home) -> str:
        return context
