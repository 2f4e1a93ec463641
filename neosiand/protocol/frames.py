"""Frames: a four-byte big-endian length, then that many bytes of msgpack.

A client sends `[id, operation, arguments, caller]`, starting with `hello` as id 0, and need not wait between
requests. The daemon sends `[id, kind, body]`: any number of `push` frames, then one `reply` or `error`.
`[id, "cancel", {}, {}]` ends the request with that id.

This module only cuts and joins bytes, so that a hook can use it without loading a msgpack library.
"""

import os

from neosiand import __version__
from neosiand.protocol.errors import Refusal

PROTOCOL = 1
LARGEST_FRAME = 64 << 20
HELLO = [0, "hello", {"protocol": PROTOCOL, "version": __version__}, {}]
QUIET_HELLO = [0, "hello", {"protocol": PROTOCOL}, {}]


def framed(body: bytes) -> bytes:
    _check_size(len(body))
    return len(body).to_bytes(4, "big") + body


def _check_size(size: int) -> None:
    if size > LARGEST_FRAME:
        limit = f"a frame of {size} bytes is past the limit of {LARGEST_FRAME >> 20} MiB"
        raise Refusal("protocol_error", limit, "send or ask for less at a time")


class FrameReader:
    """Turns a stream, split anywhere, back into frame bodies."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes | bytearray) -> list[bytes]:
        self._buffer += data
        bodies = []
        while len(self._buffer) >= 4:
            size = int.from_bytes(self._buffer[:4], "big")
            _check_size(size)
            if len(self._buffer) < 4 + size:
                break
            bodies.append(bytes(self._buffer[4 : 4 + size]))
            del self._buffer[: 4 + size]
        return bodies


def this_caller() -> dict[str, object]:
    """The context that each request carries, since the daemon never uses its own."""
    try:
        directory = os.getcwd()
    except FileNotFoundError:
        directory = "/"
    logins = (os.environ.get(name) for name in ("LOGNAME", "USER", "LNAME", "USERNAME"))
    return {
        "directory": directory,
        "login": next(filter(None, logins), None),
        "scope": os.environ.get("NEOSIAN_SCOPE") or None,
    }
