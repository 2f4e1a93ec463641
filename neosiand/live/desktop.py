"""A desktop notification for reminders that no agent is there to take."""

import html
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import datetime

import trio

from neosiand.core.workspace import Workspace
from neosiand.host import disk
from neosiand.host.settings import read_settings
from neosiand.index.catalog import Catalog
from neosiand.model.messages import Message
from neosiand.model.time import from_micros, to_micros
from neosiand.protocol.errors import Refusal
from neosiand.protocol.text import one_line

MOST_LISTED = 3
MOST_LOOKED_AT = 100
NOTIFY_SECONDS = 5.0
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


class Desktop:
    def __init__(self, workspace: Workspace) -> None:
        self._home = workspace.home
        self._mark = f"{workspace.home.work}/notified-until"
        mark = disk.read(self._mark) or b""
        self._until = from_micros(int(mark)) if mark.isdigit() else workspace.clock()

    def newly_due(self, catalog: Catalog, now: datetime) -> list[Message]:
        """Each reminder once, also across a restart. A clock that is set back takes the mark with it."""
        due = [message for message in catalog.due_between(self._until, now, MOST_LOOKED_AT) if message.is_reminder]
        self._until = now
        if due or not os.path.exists(self._mark):
            with suppress(OSError):
                disk.write(self._mark, str(to_micros(now)).encode())
        return due

    async def notify(self, reminders: list[Message]) -> None:
        title = "Reminder" if len(reminders) == 1 else f"{len(reminders)} reminders"
        text = "\n".join(one_line(reminder.body, 200) for reminder in reminders[:MOST_LISTED])
        if sys.platform == "darwin":
            command = ["osascript", "-e", _APPLESCRIPT, title, text]
        else:  # notify-send reads markup and backslash escapes
            command = [
                "notify-send",
                "--app-name=neosiand",
                "--",
                title,
                html.escape(text, False).replace("\\", "\\\\"),
            ]
        with suppress(OSError, Refusal), trio.move_on_after(NOTIFY_SECONDS):
            if read_settings(self._home.settings)["reminders"]["desktop"] and shutil.which(command[0]):
                await trio.run_process(command, check=False, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
