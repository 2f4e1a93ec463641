"""The relay: MCP on stdin and stdout, carried to the server in the daemon.

It lives as long as its client, under `python -I -S`, and so outlives daemons. It always reads what the daemon
sends and never blocks on a write, so no two messages can wait for each other.
"""

import _socket
import json
import os
import select
import sys
import time

from neosiand.hooks.hook import REPLY, pack
from neosiand.protocol import frames, launch
from neosiand.protocol.address import Home
from neosiand.protocol.lines import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, LineReader, TooLong, error_line

START_SECONDS = 20.0
LAST_ANSWERS_SECONDS = 30.0  # of silence, once stdin has ended
CHUNK = 1 << 16
REPLAY_ID = "neosiand-replay"
SESSION_VARIABLES = {"claude-code": "CLAUDE_CODE_SESSION_ID", "muse-code": "MUSE_SESSION_ID"}
LOST = "the daemon stopped before it answered; check whether the request took effect, then try again"
STDIN, STDOUT = 0, 1


def main() -> None:
    """Arguments are `--home DIR`, `--agent NAME` and `--caller JSON`, which holds a scope, mounts or an actor."""
    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False))
    caller = frames.this_caller() | json.loads(options.get("--caller", "{}"))
    if project := os.environ.get("CLAUDE_PROJECT_DIR"):
        caller["directory"] = os.path.abspath(project)
    client = {
        "agent": options.get("--agent"),
        "actor": caller.pop("actor", None),
        "pid": os.getppid(),
        "hints": {agent: os.environ[name] for agent, name in SESSION_VARIABLES.items() if name in os.environ},
    }
    caller["reader"] = os.urandom(8).hex()
    os.set_blocking(STDOUT, False)
    try:
        Relay(Home(options.get("--home")), [1, "mcp", client, caller]).run()
    except (ConnectionError, KeyboardInterrupt):  # the client has gone
        pass
    finally:
        os.set_blocking(STDOUT, True)  # a terminal is shared with the shell
    os._exit(0)


class Relay:
    def __init__(self, home: Home, opening: list[object]) -> None:
        self._home, self._opening = home, opening
        self._daemon: _socket.socket | None = None
        self._to_daemon, self._to_client = bytearray(), bytearray()
        self._waiting: dict[object, dict[str, object] | None] = {}  # by id; the value is an `initialize` request
        self._handshake = b""

    def run(self) -> None:
        requests, listening = LineReader(), True
        while listening or self._waiting or self._to_client:
            daemon = [self._daemon.fileno()] if self._daemon else []
            sources = daemon + [STDIN] * (listening and len(self._to_daemon) < CHUNK)
            sinks = daemon * bool(self._to_daemon) + [STDOUT] * bool(self._to_client)
            readable, writable, _ = select.select(sources, sinks, [], None if listening else LAST_ANSWERS_SECONDS)
            if not readable and not writable:
                if not self._waiting:
                    return
                self._hang_up()
            if STDOUT in writable:
                del self._to_client[: os.write(STDOUT, self._to_client[:CHUNK])]
            if self._daemon:  # before stdin, so that no request is given to a daemon that has already gone
                self._exchange(self._daemon, daemon[0] in readable, daemon[0] in writable)
            if STDIN in readable:
                listening = bool(data := os.read(STDIN, CHUNK))
                for line in requests.feed(data or b"\n"):
                    self._from_client(line)

    def _exchange(self, daemon: _socket.socket, readable: bool, writable: bool) -> None:
        try:
            if readable:
                if not (data := daemon.recv(CHUNK)):
                    raise ConnectionResetError
                for line in self._answers.feed(data):
                    assert isinstance(line, bytes)
                    self._from_daemon(line)
            elif writable:
                del self._to_daemon[: daemon.send(self._to_daemon[:CHUNK])]
        except OSError:
            self._hang_up()

    def _from_client(self, line: bytes | TooLong) -> None:
        if isinstance(line, TooLong):
            self._to_client += line.answer
            return
        line = line.removeprefix(b"\xef\xbb\xbf")
        try:
            message = json.loads(line.decode())
        except (ValueError, RecursionError):
            self._refuse(None, PARSE_ERROR, "the line is not JSON in UTF-8; send one message a line")
            return
        if not isinstance(message, dict) or type(message.get("id", 0)) not in (int, str):
            self._refuse(None, INVALID_REQUEST, "a message is one object, and its id a string or an integer")
            return
        if not isinstance(message.get("method"), str):
            if "result" not in message and "error" not in message:
                self._refuse(message.get("id"), INVALID_REQUEST, "the message names no method")
        elif "id" in message:
            self._request(message, line)
        elif self._daemon:  # a notification starts no daemon
            self._to_daemon += line + b"\n"
            if message["method"] == "notifications/cancelled" and isinstance(params := message.get("params"), dict):
                self._waiting = {key: kept for key, kept in self._waiting.items() if key != params.get("requestId")}

    def _request(self, message: dict[str, object], line: bytes) -> None:
        if initializing := message["method"] == "initialize":
            # A connection keeps to the revision of its first request, which may have been a probe for a newer one.
            self._hang_up()
            self._handshake = b""
        try:
            if not self._daemon:
                self._connect()
        except OSError as error:
            cause = f"cannot reach the daemon of {self._home.path}: {error}; `neosianctl daemon logs` shows why"
            self._refuse(message["id"], INTERNAL_ERROR, f"[daemon_unavailable] {cause}")
            return
        self._waiting[message["id"]] = message if initializing else None
        self._to_daemon += line + b"\n"

    def _from_daemon(self, line: bytes) -> None:
        message = json.loads(line)
        if message.get("id") == REPLAY_ID:
            return
        self._to_client += line + b"\n"
        if "method" not in message and (initialize := self._waiting.pop(message["id"], None)) and "result" in message:
            replay = [initialize | {"id": REPLAY_ID}, {"jsonrpc": "2.0", "method": "notifications/initialized"}]
            self._handshake = "".join(f"{json.dumps(each)}\n" for each in replay).encode()

    def _refuse(self, request_id: object, code: int, message: str) -> None:
        self._to_client += error_line(request_id, code, message)

    def _connect(self) -> None:
        _collect_ended_daemons()
        deadline = time.monotonic() + START_SECONDS
        try:
            self._daemon = _open(self._home, self._opening, deadline)
        except ConnectionError:  # an outdated or dying daemon gets one successor
            self._daemon = _open(self._home, self._opening, deadline)
        self._answers, self._to_daemon = LineReader(float("inf")), bytearray(self._handshake)

    def _hang_up(self) -> None:
        """Requests in flight are never sent again: a write among them may have landed."""
        if self._daemon:
            self._daemon.close()
        for request_id in self._waiting:
            self._refuse(request_id, INTERNAL_ERROR, f"[daemon_unavailable] {LOST}")
        self._daemon, self._waiting, self._to_daemon = None, {}, bytearray()


def _open(home: Home, opening: list[object], deadline: float) -> _socket.socket:
    """A connection on which the daemon now expects lines."""
    connection, reader = launch.connect_or_start(home, deadline), frames.FrameReader()
    try:
        connection.sendall(frames.framed(pack(frames.HELLO)) + frames.framed(pack(opening)))
        while data := connection.recv(CHUNK):
            for body in reader.feed(data):
                if body.startswith(REPLY):
                    connection.setblocking(False)
                    return connection
                if body.startswith(REPLY[:2]):
                    raise OSError("it serves no MCP, and needs `neosianctl daemon restart`")
        raise ConnectionResetError("it closed the connection")
    except OSError:
        connection.close()
        raise


def _collect_ended_daemons() -> None:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        pass
