"""Telling a session, once, that another has just changed the file that it is editing."""

import os
from collections import OrderedDict
from datetime import datetime, timedelta

from neosiand.capture.events import ToolUse
from neosiand.capture.intake import Origin
from neosiand.core.render import brief, label
from neosiand.live.sessions import LiveSessions
from neosiand.model.time import age
from neosiand.model.tools import files_of
from neosiand.model.turns import ToolCall

RECENT = timedelta(minutes=30)
REMEMBERED_FILES = 2000
MOST_WARNINGS = 3


class Collisions:
    def __init__(self, sessions: LiveSessions) -> None:
        self._sessions = sessions
        # For each file: when each session last changed it, and which pairs of sessions have been told.
        self._files: OrderedDict[str, tuple[dict[str, datetime], set[tuple[str, str]]]] = OrderedDict()

    def note(self, session: str, origin: Origin, use: ToolUse, *, listening: bool) -> list[str]:
        """Warnings for the session. A path is absolute, so the same path means the same worktree."""
        warnings = []
        for named, changed in files_of(ToolCall("", use.name, use.arguments)).items():
            if changed and not use.failed:
                path = os.path.normpath(os.path.join(origin.caller.directory, named))
                editors, told = self._files[path] = self._files.pop(path, ({}, set()))
                for other, at in list(editors.items()):
                    if use.at - at > RECENT or not (live := self._sessions.get(other)):
                        del editors[other]
                    elif (
                        listening and other != session and (session, other) not in told and self._sessions.is_live(live)
                    ):
                        told.add((session, other))
                        who = f"Another live session ({label(live.origin.agent)} {other})"
                        what = f"changed this file {age(at, use.at)}; read it again before you edit it further"
                        warnings.append(f"{who} {what}:\n> {brief(path, 300)}")
                editors[session] = use.at
        while len(self._files) > REMEMBERED_FILES:
            self._files.popitem(last=False)
        return warnings[:MOST_WARNINGS]
