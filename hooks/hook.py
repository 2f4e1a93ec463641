"""The hook: forward one event's raw bytes, print the reply, exit 0.

It runs on every tool call under `python -I -S`, so each import is paid by the agent. That is why the few lines
of msgpack that it needs are here: importing the library would double its time.
"""

import os
import sys
import time

from neosiand.protocol import frames, launch
from neosiand.protocol.address import Home

DEADLINE_SECONDS = 1.5
# Events in the spool mean that the daemon is already failing, and the agent should not wait long for it again.
AILING_DEADLINE_SECONDS = 0.2
REPLY = b"\x93\x01\xa5reply"


def main() -> None:
    """Arguments are `--home DIR` and `--agent NAME`. Any other is ignored: exit 2 would block the agent."""
    try:
        options = dict(zip(sys.argv[1:], sys.argv[2:], strict=False))
        arrival = this_arrival(options.get("--agent", "claude-code"), sys.stdin.buffer.read())
        sys.stdout.buffer.write(deliver(Home(options.get("--home")), arrival, frames.this_caller()))
        sys.stdout.buffer.flush()
    except Exception as error:
        os.write(2, f"neosiand: the event was not recorded: {error}\n".encode(errors="replace"))
    finally:
        os._exit(0)  # tearing the interpreter down takes a millisecond


def this_arrival(agent: str, payload: bytes) -> dict[str, object]:
    """The event with its id and time, which make it land once and in order however it travels."""
    now = time.time_ns() // 1000
    # Another client that was started from Claude Code inherits its variables.
    claude = os.environ if agent == "claude-code" else {}
    pid = claude.get("CLAUDE_PID", "")
    return {
        "id": f"{now:016x}-{os.urandom(6).hex()}",
        "at": now,
        "agent": agent,
        "pid": int(pid) if pid.isdecimal() else None,
        "project": claude.get("CLAUDE_PROJECT_DIR"),
        "facts": {"parent": str(os.getppid()), "attended": claude.get("CLAUDE_CODE_SESSION_ATTENDED", "")},
        "payload": payload,
    }


def deliver(home: Home, arrival: dict[str, object], caller: dict[str, object]) -> bytes:
    """What the client should read. An event that the daemon does not confirm goes to the spool."""
    starting = b'essionStart"' in arrival["payload"]  # type: ignore[operator]
    patience = AILING_DEADLINE_SECONDS if not starting and home.backlog() else DEADLINE_SECONDS
    deadline = time.monotonic() + patience
    cannot_start = False
    for _ in range(2):  # an outdated or dying daemon gets one successor
        try:
            return _ask(home, [1, "hook", arrival, caller], deadline)
        except ConnectionError:
            continue
        except Exception as error:
            cannot_start = isinstance(error, ChildProcessError)
            break
    from neosiand.hooks.spool import spool

    return spool(home, arrival, caller, cannot_start)


def _ask(home: Home, request: list[object], deadline: float) -> bytes:
    data = frames.framed(pack(frames.HELLO)) + frames.framed(pack(request))
    connection = launch.connect_or_start(home, deadline)
    try:
        connection.sendall(data)
        reader = frames.FrameReader()
        while True:
            connection.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (received := connection.recv(1 << 16)):
                raise ConnectionResetError
            for body in reader.feed(received):
                if body.startswith(REPLY):  # then a bin 8, 16 or 32
                    return body[len(REPLY) + 1 + (1 << body[len(REPLY)] - 0xC4) :]
                if body.startswith(REPLY[:2]):
                    raise RuntimeError("the daemon could not take the event")
    finally:
        connection.close()


def pack(value: object) -> bytes:
    if value is None:
        return b"\xc0"
    if isinstance(value, int):
        return b"\xcf" + value.to_bytes(8, "big")
    if isinstance(value, dict):
        return _sized(b"\xdf", len(value), b"".join(pack(key) + pack(item) for key, item in value.items()))
    if isinstance(value, list):
        return _sized(b"\xdd", len(value), b"".join(map(pack, value)))
    if isinstance(value, bytes):
        return _sized(b"\xc6", len(value), value)
    text = str(value).encode(errors="replace")
    return _sized(b"\xdb", len(text), text)


def _sized(kind: bytes, size: int, body: bytes) -> bytes:
    return kind + size.to_bytes(4, "big") + body
