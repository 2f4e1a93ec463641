"""Claude Code's wake handler, and the only thing of ours that exits 2, which starts a turn with what is on stderr.

Claude Code runs it for every watched file, whoever asked for the watch. The session's bell holds no text: the
handler fetches that from the daemon, which gives it out once.
"""

import json
import os
import sys

from neosiand.hooks.hook import REPLY, pack
from neosiand.protocol import frames, launch
from neosiand.protocol.address import Home

PATIENCE_SECONDS = 5.0
WAKE = 2


def main() -> None:
    """The argument is `--home DIR`."""
    code = 0
    try:
        home = Home(dict(zip(sys.argv[1:], sys.argv[2:], strict=False)).get("--home"))
        event = json.loads(sys.stdin.buffer.read())
        session = event["session_id"]
        if event["file_path"] == f"{home.bells}/{session}" and (text := _fetch(home, session)):
            sys.stderr.buffer.write(text)
            sys.stderr.buffer.flush()
            code = WAKE
    finally:
        os._exit(code)  # after an error too: the daemon offers a wake that was not confirmed again


def _fetch(home: Home, session: str) -> bytes:
    """A daemon that has just started has no wake waiting, so none is started."""
    connection, reader = launch.connect(home, PATIENCE_SECONDS), frames.FrameReader()
    request = [1, "answer_bell", {"session": session}, frames.this_caller()]
    connection.sendall(frames.framed(pack(frames.QUIET_HELLO)) + frames.framed(pack(request)))
    while received := connection.recv(1 << 16):
        for body in reader.feed(received):
            if body.startswith(REPLY):  # then a bin 8, 16 or 32
                return body[len(REPLY) + 1 + (1 << body[len(REPLY)] - 0xC4) :]
            if body.startswith(REPLY[:2]):
                return b""
    return b""
