"""Clients with an adapter inside: it holds an `attach` request open for a session, and each wake is pushed on it."""

from collections.abc import Callable

import trio

from neosiand.capture.intake import Live
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation, push
from neosiand.protocol.errors import Refusal


class AttachRequest(Request):
    session: str


class Attached:
    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._lines: dict[str, list[trio.MemorySendChannel[str]]] = {}

    @operation("attach", Access.OPERATE)
    async def attach(self, caller: Caller, request: AttachRequest) -> None:
        """The session can be woken until this is cancelled or its connection ends."""
        session = request.session
        line, wakes = trio.open_memory_channel[str](1)
        self._lines.setdefault(session, []).append(line)
        try:
            await push({"session": session})
            self._changed()
            async for text in wakes:
                await push({"session": session, "wake": text})
        finally:
            wakes.close()
            self._lines[session].remove(line)
            if not self._lines[session]:
                del self._lines[session]

    def can_wake(self, live: Live) -> bool:
        return live.id in self._lines

    async def wake(self, live: Live, text: str) -> None:
        if live.id not in self._lines:
            raise Refusal("not_found", "the session is no longer attached")
        await self._lines[live.id][-1].send(text)
