"""Noticing Esc in Claude Code, which fires no hook for it, not even the idle notification that follows an answer.

It does keep a status file for each of its processes. The format is undocumented: where it cannot be read, an
interrupted session counts as busy until its next prompt.
"""

import os
from collections.abc import Callable
from contextlib import suppress

import apsw
import msgspec
import trio

from neosiand.capture.events import Ended, Event, Prompt, Started, Stopped
from neosiand.capture.intake import Live
from neosiand.capture.recorder import Recorder
from neosiand.host import disk
from neosiand.model.time import to_micros
from neosiand.runtime.watch import NAMES_AND_WRITES, Watch

SETTLE_SECONDS = 1.0  # for a hook that is still on its way with the turn's real end


class _Status(msgspec.Struct, rename="camel"):
    session_id: str
    status: str
    status_updated_at: int  # milliseconds


class Interruptions:
    def __init__(self, recorder: Recorder, turned_idle: Callable[[], None]) -> None:
        self._recorder, self._intake, self._turned_idle = recorder, recorder.intake, turned_idle
        self._watch = Watch()
        self._watched: dict[str, Callable[[], None]] = {}

    def heard(self, session: str, actor: str, event: Event) -> None:
        if isinstance(event, Started | Prompt | Ended) and (self._watched or self._status_files()):
            self._watch.bell.ring()

    async def run(self) -> None:
        with self._watch.running():
            while True:
                await trio.sleep(SETTLE_SECONDS)
                self._watch.take()
                with suppress(apsw.Error, OSError):  # the recorder reports a full disk
                    if await trio.to_thread.run_sync(self._close_interrupted):
                        self._recorder.lander.wake()
                        self._turned_idle()
                await self._watch.bell.wait()

    def _status_files(self) -> list[tuple[Live, str]]:
        sessions = list(self._intake.sessions.values())
        return [(live, file) for live in sessions if (file := live.origin.facts.get("status_file"))]

    def _close_interrupted(self) -> bool:
        """Whether there was such a turn."""
        files = self._status_files()
        folders = {os.path.dirname(file) for _, file in files}
        for folder in self._watched.keys() - folders:
            self._watched.pop(folder)()
        for folder in folders - self._watched.keys():
            with suppress(OSError):
                self._watched[folder] = self._watch.add(folder, NAMES_AND_WRITES)
        closed = False
        for live, file in files:
            if live.assembler.is_working():
                with self._intake.transaction():
                    if _is_interrupted(live, file):
                        self._intake.add(live.id, live.origin, Stopped(status="interrupted", at=live.heard_at))
                        closed = True
        return closed


def _is_interrupted(live: Live, file: str) -> bool:
    """Whether the client turned idle after the open turn's last prompt, or its start if it has none."""
    events = live.assembler.events
    prompts = [event for event in events if isinstance(event, Prompt) and not event.subagent] or events[:1]
    try:
        told = msgspec.json.decode(disk.read(file) or b"", type=_Status)
    except (OSError, ValueError):
        return False
    is_idle = (told.session_id, told.status) == (live.id, "idle")
    return is_idle and bool(prompts) and told.status_updated_at * 1000 > to_micros(prompts[-1].at)
