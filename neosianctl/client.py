"""A connection to the daemon of one home."""

from __future__ import annotations

import time

import msgpack

from neosiand.protocol import frames, launch
from neosiand.protocol.address import Home
from neosiand.protocol.errors import Refusal

TYPE_CHECKING = False  # importing `typing` costs a command half an interpreter start
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

START_SECONDS = 20.0
HELLO_SECONDS = 10.0


class DaemonDown(Refusal):
    """No daemon runs, and the caller asked for none to be started."""

    def __init__(self) -> None:
        super().__init__("daemon_unavailable", "the daemon is not running", "run `neosianctl daemon start`")


class Client:
    """Calls operations by name. Failures raise `Refusal`."""

    def __init__(
        self, home: Home | None = None, *, start: bool = True, timeout: float | None = None, **caller: object
    ) -> None:
        self._timeout = timeout
        self.home = home or Home()
        self.caller = frames.this_caller() | caller
        try:
            self._open(start)
        except Refusal as refusal:
            if refusal.code != "daemon_outdated":
                raise
            self._open(start)

    def call(self, operation: str, /, *, on_push: Callable[[Any], object] | None = None, **arguments: object) -> Any:
        """The operation's result. Arguments that are None are left out."""
        self._last_id += 1
        given = {name: value for name, value in arguments.items() if value is not None}
        return self._exchange([self._last_id, operation, given, self.caller], on_push)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, start: bool) -> None:
        try:
            if start:
                self._connection = launch.connect_or_start(self.home, time.monotonic() + START_SECONDS)
            else:
                self._connection = launch.connect(self.home, HELLO_SECONDS)
        except OSError as error:
            raise self._explain(error, start) from None
        self._reader = frames.FrameReader()
        self._last_id = 0
        try:
            self._connection.settimeout(self._timeout or HELLO_SECONDS)
            # A client that starts nothing must not retire an older daemon either.
            self.daemon: dict[str, Any] = self._exchange(frames.HELLO if start else frames.QUIET_HELLO, None)
            self._connection.settimeout(self._timeout)
        except Refusal:
            self.close()
            raise

    def _exchange(self, request: list[Any], on_push: Callable[[Any], object] | None) -> Any:
        data = frames.framed(msgpack.packb(request, unicode_errors="replace"))
        try:
            self._connection.sendall(data)
        except OSError as error:
            raise self._lost(error) from None
        while True:
            for body in self._reader.feed(self._receive()):
                _, kind, content = msgpack.unpackb(body)
                if kind == "error":
                    raise Refusal(**content)
                if kind == "reply":
                    return content
                if on_push:
                    on_push(content)

    def _receive(self) -> bytes:
        try:
            if received := self._connection.recv(1 << 18):
                return received
        except OSError as error:
            raise self._lost(error) from None
        raise self._lost(ConnectionResetError("it closed the connection"))

    def _lost(self, error: OSError) -> Refusal:
        hint = "check whether the request took effect; `neosianctl daemon restart` replaces a stuck daemon"
        return Refusal("daemon_unavailable", f"the daemon did not answer: {error}", hint)

    def _explain(self, error: OSError, start: bool) -> Refusal:
        import errno

        if isinstance(error, PermissionError) or error.errno == errno.EROFS:
            hint = "inside a sandbox, use the neosian-memory MCP tools, or run the command outside it"
            return Refusal("daemon_unavailable", f"no access to the daemon of {self.home.path}: {error}", hint)
        if not start and isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return DaemonDown()
        message = f"cannot reach the daemon of {self.home.path}: {error}"
        return Refusal("daemon_unavailable", message, "`neosianctl daemon logs` shows why")
