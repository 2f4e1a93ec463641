"""Waking tasks."""

from collections.abc import Callable
from contextlib import suppress

import trio


class Bell:
    """Wakes one task, from any thread. Any number of rings wakes it once."""

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._rung = trio.Event()
        self._on_its_way = False

    def ring(self) -> None:
        if not self._on_its_way:
            self._on_its_way = True
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self.ring_here)

    def ring_here(self) -> None:
        """From the event loop, which saves a trip through it."""
        self._rung.set()

    async def wait(self, seconds: float | None = None) -> bool:
        """False when the time ran out first."""
        with trio.move_on_after(float("inf") if seconds is None else seconds):
            await self._rung.wait()
            self._rung = trio.Event()
            self._on_its_way = False
            return True
        return False

    async def lull(self, seconds: float) -> None:
        """Wait for a stretch of this length without a ring."""
        while True:
            await trio.sleep(seconds)
            if not await self.wait(0.001):
                return


class Pulse:
    """Lets any number of tasks wait for a condition that another task makes true."""

    def __init__(self) -> None:
        self._beat = trio.Event()

    def beat(self) -> None:
        self._beat.set()
        self._beat = trio.Event()

    async def next(self) -> None:
        await self._beat.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.next()
