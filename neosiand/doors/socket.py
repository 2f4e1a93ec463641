"""The Unix socket: frames in, operations called, frames out."""

import os
import re
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgpack
import msgspec
import structlog
import trio

from neosiand import __version__
from neosiand.core.caller import Caller
from neosiand.core.operations import Table
from neosiand.doors.mcp.door import McpDoor
from neosiand.protocol import frames
from neosiand.protocol.errors import Refusal
from neosiand.runtime.faults import fault

REQUESTS_AT_ONCE = 64  # on one connection; past it we stop reading until one ends
SEND_SECONDS = 30.0

log = structlog.get_logger()
_decode = msgspec.msgpack.Decoder(tuple[int, str, dict[str, Any], Caller]).decode


class SocketDoor:
    """`make_way` is asked when a newer client calls, and says whether this daemon is leaving for it."""

    def __init__(self, table: Table, mcp: McpDoor, make_way: Callable[[str], bool]) -> None:
        self._table, self._mcp, self._make_way = table, mcp, make_way

    async def serve(self, stream: trio.SocketStream) -> None:
        try:
            if peer_uid(stream) != os.getuid():
                return
            if switch := await _Connection(stream, self._table, self._make_way).run():
                await self._mcp.serve(stream, *switch)
        except Exception as error:  # it would end the listener
            log.error("connection failed", **fault(error))


class _Connection:
    def __init__(self, stream: trio.SocketStream, table: Table, make_way: Callable[[str], bool]) -> None:
        self._stream, self._table, self._make_way = stream, table, make_way
        self._running: dict[int, trio.CancelScope] = {}
        self._slots = trio.Semaphore(REQUESTS_AT_ONCE)
        self._sending = trio.Lock()
        self._greeted = False

    async def run(self) -> tuple[dict[str, Any], Caller] | None:
        """A client that hangs up cancels its requests. What one has handed to the store or the intake still lands.

        The request `mcp` ends the frames, and its arguments and caller are returned.
        """
        reader, number = frames.FrameReader(), 0
        async with trio.open_nursery() as nursery:
            try:
                async for data in self._stream:
                    for body in reader.feed(data):
                        number, name, arguments, caller = _request(body)
                        if not self._greeted:
                            await self._send(number, "reply", self._greet(name, arguments))
                        elif name == "mcp" and not self._running:
                            await self._send(number, "reply", None)
                            return arguments, caller
                        elif name == "cancel":
                            self._running.get(number, trio.CancelScope()).cancel()
                        else:
                            await self._slots.acquire()
                            self._running[number] = scope = trio.CancelScope()
                            nursery.start_soon(self._answer, scope, number, name, arguments, caller)
            except Refusal as refusal:
                await self._send(0, "error", refusal.fields())
            except (trio.BrokenResourceError, trio.ClosedResourceError):
                pass
            nursery.cancel_scope.cancel()
        return None

    def _greet(self, name: str, arguments: dict[str, Any]) -> dict[str, object]:
        version = str(arguments.get("version", __version__))
        if name == "hello" and _order(version) > _order(__version__) and self._make_way(version):
            raise Refusal("daemon_outdated", f"daemon {__version__} is making way for {version}", "try again")
        if name != "hello" or arguments.get("protocol") != frames.PROTOCOL:
            hint = "use the neosianctl that was installed with this daemon, or run `neosianctl daemon restart`"
            raise Refusal("protocol_error", f"daemon {__version__} expects a hello of protocol {frames.PROTOCOL}", hint)
        self._greeted = True
        return {"pid": os.getpid(), "version": __version__, "protocol": frames.PROTOCOL}

    async def _answer(self, scope: trio.CancelScope, number: int, name: str, arguments: object, caller: Caller) -> None:
        try:
            with scope:
                result = await self._table.call(name, arguments, caller, lambda news: self._send(number, "push", news))
                await self._send(number, "reply", result)
            if scope.cancelled_caught:
                await self._send(number, "reply", None)
        except Refusal as refusal:
            await self._send(number, "error", refusal.fields())
        finally:
            self._running.pop(number, None)
            self._slots.release()

    async def _send(self, number: int, kind: str, body: object) -> None:
        """Whole or not at all. A client that has stopped reading is hung up on."""
        plain = msgspec.to_builtins(body, builtin_types=(bytes,))
        frame = frames.framed(msgpack.packb([number, kind, plain], unicode_errors="replace"))
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            with trio.move_on_after(SEND_SECONDS, shield=True) as sending:
                async with self._sending:
                    await self._stream.send_all(frame)
            if sending.cancelled_caught:
                self._stream.socket.close()


def _request(body: bytes) -> tuple[int, str, dict[str, Any], Caller]:
    try:
        return _decode(body)
    except (ValueError, RecursionError) as error:
        raise Refusal("protocol_error", f"a frame is not [id, operation, arguments, caller]: {error}") from None


def _order(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall("[0-9]{1,9}", version)[:3])


def peer_uid(stream: trio.SocketStream) -> int:
    if sys.platform == "darwin":  # LOCAL_PEERCRED at level 0 gives a `struct xucred`
        uid = struct.unpack_from("2I", stream.getsockopt(0, 1, 76))[1]
    else:
        uid = struct.unpack("iII", stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1]
    return int(uid)
