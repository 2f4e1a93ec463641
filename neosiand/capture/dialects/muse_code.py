"""Muse Code's hooks, as documented. Untested against the real client."""

import json
from datetime import datetime

from msgspec.structs import replace

from neosiand.capture.dialects.base import Heard, Payload
from neosiand.capture.dialects.hook_events import hear
from neosiand.capture.events import ToolUse
from neosiand.core.render import Budget, utf8_bytes
from neosiand.privacy.gate import LONGEST_TEXT, unwrapped
from neosiand.privacy.scrub import clean
from neosiand.protocol.address import Home

MOST_OUTPUT = 16 << 10  # bytes, past which Muse Code kills the hook
ENVELOPE = 128


def _bytes_in_json(text: str) -> int:
    return utf8_bytes(json.dumps(text, ensure_ascii=False))


class MuseCode:
    budget = Budget(MOST_OUTPUT - ENVELOPE, _bytes_in_json)

    def hear(self, payload: Payload, at: datetime) -> Heard:
        heard = hear(payload | {"prompt_id": payload.get("turn_id")}, at)
        if not isinstance(use := heard.event, ToolUse):
            return heard
        result, failed = outcome(use.result)
        result = result if result is use.result else clean(result, LONGEST_TEXT)  # the gate saw it escaped
        event = replace(use, result=result, failed=failed or use.failed, roaming=True)
        return heard._replace(event=event, takes_context=heard.takes_context and not use.failed)

    def client(
        self, payload: Payload, pid: int | None, given: dict[str, str], known: dict[str, str]
    ) -> tuple[int | None, dict[str, str]]:
        return pid, known

    def answer(self, heard: Heard, context: str, home: Home) -> str:
        if heard.name == "SessionStart" or not context:
            return context
        output = {"hookEventName": heard.name, "additionalContext": context}
        return json.dumps({"hookSpecificOutput": output}, ensure_ascii=False)


def outcome(result: str) -> tuple[str, bool]:
    """What a tool said, without a command's envelope, and whether it failed."""
    envelope = unwrapped(result)
    if isinstance(envelope, dict) and isinstance(output := envelope.get("output"), str):
        return output, bool(envelope.get("exit_code"))
    return result, result.startswith(("tool failed:", "tool denied:"))
