"""Waking Claude Code, which watches a file for each session: its bell. A change runs `hooks/wake.py`.

The bell only says that something waits. The text stays in memory until the handler asks for it.
"""

import os
from contextlib import suppress

import trio

from neosiand.capture.events import Ended, Event, Started
from neosiand.capture.intake import Intake, Live
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.host import disk
from neosiand.live.hooks import HOOK_GONE
from neosiand.model.time import system_clock
from neosiand.protocol.address import Home
from neosiand.protocol.errors import Refusal
from neosiand.runtime import processes

# A session that has just started is not watching yet. Claude Code reports a change once the file has been still
# for half a second, so faster rings would hold that off.
RING_SECONDS = 1.5
MOST_RINGS = 8


class BellRequest(Request):
    session: str


class Bells:
    def __init__(self, home: Home, intake: Intake) -> None:
        self._folder, self._intake = home.bells, intake
        self._waiting: dict[str, tuple[str, trio.Event]] = {}
        self._remove_unused()

    def heard(self, session: str, actor: str, event: Event) -> None:
        """Make the bell that the answer to a starting session names. A hook that gave up names none."""
        if isinstance(event, Started | Ended):
            live = self._intake.sessions.get(session)
            with suppress(OSError):  # the session is then not wakeable, and its event is still recorded
                self._remove_unused()
                if live and live.origin.facts.get("attended") == "1" and isinstance(event, Started):
                    if system_clock() - event.at < HOOK_GONE:
                        os.makedirs(self._folder, 0o700, exist_ok=True)
                        os.close(disk.private(self._bell(session), os.O_CREAT))
                    elif not event.compacted:
                        disk.remove(self._bell(session))

    def can_wake(self, live: Live) -> bool:
        return live.origin.facts.get("attended") == "1" and os.path.exists(self._bell(live.id))

    async def wake(self, live: Live, text: str) -> None:
        self._waiting[live.id] = text, (fetched := trio.Event())
        try:
            for _ in range(MOST_RINGS):
                os.utime(self._bell(live.id))
                with trio.move_on_after(RING_SECONDS):
                    await fetched.wait()
                if fetched.is_set():
                    return
            raise Refusal("not_found", "the session does not answer its bell")
        finally:
            if not fetched.is_set():
                self._waiting.pop(live.id, None)

    @operation("answer_bell", Access.OPERATE)
    async def answer_bell(self, caller: Caller, request: BellRequest) -> bytes:
        """The wake that waits for the session, once."""
        text, fetched = self._waiting.pop(request.session, ("", trio.Event()))
        fetched.set()
        return text.encode(errors="replace")

    def _bell(self, session: str) -> str:
        return f"{self._folder}/{session}"

    def _remove_unused(self) -> None:
        """Also the bells of clients that were killed, which send no last event."""
        with suppress(OSError):
            for session in os.listdir(self._folder):
                live = self._intake.sessions.get(session)
                if live is None or (live.origin.process and not processes.is_alive(live.origin.process)):
                    disk.remove(self._bell(session))
