"""Claude Code's hooks."""

import os
from datetime import datetime

from neosiand.capture.dialects.base import Heard, Payload, text
from neosiand.capture.dialects.hook_events import hear, hook_output
from neosiand.core.render import Budget, utf16_units
from neosiand.protocol.address import Home

# A change of directory replaces the list of watched files with what its hooks name.
SET_WATCHES = {"SessionStart", "CwdChanged"}


class ClaudeCode:
    budget = Budget(10_000, utf16_units)

    def hear(self, payload: Payload, at: datetime) -> Heard:
        if "cursor_version" in payload:  # Cursor also runs Claude Code's hooks
            return Heard(text(payload, "hook_event_name"), text(payload, "conversation_id"), None)
        return hear(payload, at)

    def client(
        self, payload: Payload, pid: int | None, given: dict[str, str], known: dict[str, str]
    ) -> tuple[int | None, dict[str, str]]:
        facts = known | {"attended": given.get("attended", "")}
        folder, found, _ = text(payload, "transcript_path").rpartition("/projects/")
        if pid and found and facts["attended"] == "1":
            facts["status_file"] = f"{folder}/sessions/{pid}.json"
        return pid, facts

    def answer(self, heard: Heard, context: str, home: Home) -> str:
        if heard.name in SET_WATCHES and os.path.isfile(bell := f"{home.bells}/{heard.session}"):
            return hook_output(heard, context, watchPaths=[bell])
        return hook_output(heard, context)
