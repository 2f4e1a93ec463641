"""A daemon inside the test's own process, for tests that need a virtual clock or many restarts."""

import os
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import trio

from neosianctl.client import Client
from neosiand.core.caller import Caller
from neosiand.daemon.presence import Presence
from neosiand.daemon.services import serve
from neosiand.doors.tools import call_tool
from neosiand.protocol import launch
from neosiand.protocol.errors import Refusal
from tests.support.machine import until


class Clock:
    """The real time, plus whatever the test has skipped."""

    def __init__(self):
        self.skipped = timedelta()

    def __call__(self):
        return datetime.now(UTC) + self.skipped


class InnerDaemon:
    def __init__(self, machine):
        self.machine, self.clock = machine, Clock()

    def __enter__(self):
        ready = threading.Event()

        async def run():
            self._token, self._presence = trio.lowlevel.current_trio_token(), Presence(self.machine.home, self._lock)
            async with trio.open_nursery() as nursery:
                self.table = await nursery.start(serve, self.machine.home, self.clock, self._presence)
                ready.set()

        self.machine.home.create()
        self._lock = launch.take_lock(self.machine.home)
        self._thread = threading.Thread(target=trio.run, args=[run], daemon=True)
        self._thread.start()
        assert ready.wait(30)
        until(lambda: self._answers())
        return self

    def __exit__(self, *exception):
        self._token.run_sync_soon(self._presence.leave, "the test is over")
        self._thread.join()
        os.close(self._lock)

    def _answers(self):
        with suppress(Refusal), Client(self.machine.home, start=False):
            return True
        return False

    def restart(self):
        self.__exit__()
        self.__enter__()

    def caller(self, **fields):
        return Caller(**{"directory": str(self.machine.project), "login": "ada"} | fields)

    def call(self, operation, caller=None, **arguments):
        return self.run(self.table.call, operation, arguments, caller or self.caller())

    def tool(self, name, caller=None, /, **arguments):
        return self.run(call_tool, self.table, name, arguments, caller or self.caller(actor="mcp:test"))

    def run(self, function, *arguments):
        return trio.from_thread.run(function, *arguments, trio_token=self._token)

    def skip(self, **span):
        """Move the wall clock, as a closed laptop does, and let the daemon look at it as it does every few seconds."""
        self.clock.skipped += timedelta(**span)
        self.call("messages", self.caller(scope="test:clock"), command="send", body="tick")
