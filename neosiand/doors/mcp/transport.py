"""A socket in the shape of the two text files that the SDK's stdio transport reads and writes."""

from collections import deque
from contextlib import suppress

import trio

from neosiand.protocol.lines import LineReader, TooLong

_GONE = (trio.BrokenResourceError, trio.ClosedResourceError)


class Lines:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream, self._reader, self._sending = stream, LineReader(), trio.Lock()
        self._lines: deque[bytes | TooLong] = deque()

    def __aiter__(self) -> "Lines":
        return self

    async def __anext__(self) -> str:
        with suppress(*_GONE):
            while True:
                while self._lines:
                    if isinstance(line := self._lines.popleft(), bytes):
                        return line.decode(errors="replace")
                    await self.write(line.answer.decode())
                if not (data := await self._stream.receive_some()):
                    break
                self._lines += self._reader.feed(data)
        raise StopAsyncIteration

    async def write(self, text: str) -> None:
        with suppress(*_GONE):
            async with self._sending:
                await self._stream.send_all(text.encode())

    async def flush(self) -> None:
        """`write` holds nothing back."""
