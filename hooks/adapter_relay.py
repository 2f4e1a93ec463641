"""The adapter relay: what a client's JavaScript adapter runs to reach the daemon. One JSON object a line.

In:  `{"id", "directory", "payload"}` is an event; `{"attach": session, "directory"}` and `{"detach": session}` say
     which sessions can be woken.
Out: `{"id", "context"}` for each event, in order, and `{"session", "wake"}`.

It lives as long as its client, under `python -I -S`, and so outlives daemons. When stdin ends it finishes its queue.
"""

import _socket
import json
import os
import queue
import site
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from neosiand.hooks.hook import deliver, pack, this_arrival
from neosiand.protocol import frames, launch
from neosiand.protocol.address import Home

Fields = dict[str, object]

CONNECT_SECONDS = 5.0
SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 2.0  # between looks for a daemon
STEADY_SECONDS = 300.0  # the longest wait before starting one that keeps dying


def main() -> None:
    """Arguments are `--home DIR` and `--agent NAME`."""
    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False))
    site.main()  # msgpack may be anywhere that the environment looks
    home, client = Home(options.get("--home")), os.getppid()
    events: queue.SimpleQueue[tuple[object, Fields, Fields] | None] = queue.SimpleQueue()
    attachments = Attachments(home, lambda session, text: _tell({"session": session, "wake": text}))

    def record() -> None:
        for number, arrival, caller in iter(events.get, None):
            context = b""
            with suppress(Exception):  # not even the spool took it, and the next event may fare better
                context = deliver(home, arrival, caller)
            _tell({"id": number, "context": context.decode()})
            attachments.look_again()

    (recorder := threading.Thread(target=record)).start()
    threading.Thread(target=attachments.hold, daemon=True).start()
    try:
        for line in sys.stdin.buffer:
            with suppress(ValueError, KeyError, TypeError, RecursionError):  # as when the client died in mid-line
                message = json.loads(line)
                if "detach" in message:
                    attachments.remove(message["detach"])
                    continue
                caller = frames.this_caller() | {"directory": message["directory"]}
                if "attach" in message:
                    attachments.add(message["attach"], caller)
                else:
                    arrival = this_arrival(options["--agent"], json.dumps(message["payload"]).encode())
                    events.put((message["id"], arrival | {"pid": client, "project": message["directory"]}, caller))
    finally:
        attachments.clear()
        events.put(None)
        recorder.join()
    os._exit(0)


_telling = threading.Lock()


def _tell(message: Fields) -> None:
    with _telling, suppress(OSError):  # a client that has gone still has its events recorded
        sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
        sys.stdout.buffer.flush()


class Attachments:
    """One open `attach` request for each session that can be woken, on whichever daemon is running."""

    def __init__(self, home: Home, on_wake: Callable[[str, str], None]) -> None:
        self._home, self._on_wake = home, on_wake
        self._requests: dict[str, list[object]] = {}
        self._last_id = 0
        self._daemon: _socket.socket | None = None
        self._lock, self._nudge = threading.Lock(), threading.Event()
        self._pause = SHORTEST_PAUSE
        self._started_at, self._restraint = time.monotonic(), 0.0

    def add(self, session: str, caller: Fields) -> None:
        with self._lock:
            if session not in self._requests:
                self._last_id += 1
                self._requests[session] = [self._last_id, "attach", {"session": session}, caller]
                self._send(self._requests[session])
        self.look_again()

    def remove(self, session: str) -> None:
        with self._lock:
            if request := self._requests.pop(session, None):
                self._send([request[0], "cancel", {}, {}])

    def clear(self) -> None:
        for session in list(self._requests):
            self.remove(session)

    def look_again(self) -> None:
        self._pause = SHORTEST_PAUSE
        self._nudge.set()

    def hold(self) -> None:
        outdated = False
        while True:
            self._nudge.wait(self._pause if self._requests else None)
            self._nudge.clear()
            with suppress(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)  # a daemon that we started is our child
            self._pause = min(self._pause * 1.5, LONGEST_PAUSE)
            if not self._requests:
                continue
            try:
                daemon = launch.connect(self._home, CONNECT_SECONDS)
            except OSError as error:
                # A daemon that is stopped takes its socket away. One that died leaves it behind.
                if outdated or isinstance(error, ConnectionRefusedError):
                    self._start_daemon()
            else:
                outdated = self._listen(daemon) == "daemon_outdated"

    def _start_daemon(self) -> None:
        if (age := time.monotonic() - self._started_at) < self._restraint:
            return
        with suppress(OSError):
            if launch.spawn(self._home):
                self._started_at, self._pause = time.monotonic(), SHORTEST_PAUSE
                self._restraint = 1.0 if age > 2 * STEADY_SECONDS else min(2 * self._restraint + 1, STEADY_SECONDS)

    def _listen(self, daemon: _socket.socket) -> str | None:
        """Pass wakes on until the connection ends. Returns the code of the error that ended it, if one did."""
        import msgpack

        daemon.settimeout(None)
        reader = frames.FrameReader()
        try:
            with self._lock:
                self._daemon = daemon
                for request in [frames.HELLO, *self._requests.values()]:
                    self._send(request)
            while data := daemon.recv(1 << 16):
                for body in reader.feed(data):
                    _, kind, news = msgpack.unpackb(body)
                    if kind == "error":
                        return str(news["code"])
                    if kind == "push":
                        self._pause = SHORTEST_PAUSE
                        if "wake" in news:
                            self._on_wake(news["session"], news["wake"])
        except OSError:
            pass
        finally:
            with self._lock:
                self._daemon = None
                daemon.close()
        return None

    def _send(self, request: list[object]) -> None:
        if self._daemon:
            with suppress(OSError):  # the listener finds out too, and sends everything to the next daemon
                self._daemon.sendall(frames.framed(pack(request)))
