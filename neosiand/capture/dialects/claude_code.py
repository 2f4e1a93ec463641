"""Claude Code's hooks."""

from datetime import datetime

from neosiand.capture.dialects.base import Heard, Payload, text
from neosiand.capture.dialects.hook_events import hear, hook_output
from neosiand.core.render import Budget, utf16_units
from neosiand.protocol.address import Home


class ClaudeCode:
    budget = Budget(10_000, utf16_units)

    def hear(self, payload: Payload, at: datetime) -> Heard:
        if "cursor_version" in payload:  # Cursor also runs Claude Code's hooks
            return Heard(text(payload, "hook_event_name"), text(payload, "conversation_id"), None)
        return hear(payload, at)

    def client(
        self, payload: Payload, pid: int | None, given: dict[str, str], known: dict[str, str]
    ) -> tuple[int | None, dict[str, str]]:
        return pid, {"attended": given.get("attended", "")}

    def answer(self, heard: Heard, context: str, home: Home) -> str:
        return hook_output(heard, context)
