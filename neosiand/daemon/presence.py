"""Being the one daemon of a home: listening on its socket, and leaving when the home goes or a newer one comes."""

import os
import signal
import socket
from collections.abc import Awaitable, Callable

import structlog
import trio

from neosiand.host import disk
from neosiand.protocol.address import Home
from neosiand.protocol.launch import write_pid
from neosiand.runtime.watch import NAMES, Watch

SYSTEMD_SOCKET = 3
BACKLOG = 512
# `rm -r` takes the socket before the folder. Binding again at once would make it fail.
REMOVAL_SECONDS = 0.1
LOOK_SECONDS = 60.0  # a home that is moved raises no event inside it

log = structlog.get_logger()
Handler = Callable[[trio.SocketStream], Awaitable[None]]


class Presence:
    """`lock` is the descriptor of the work folder, already locked."""

    def __init__(self, home: Home, lock: int, activated: socket.socket | None = None) -> None:
        self._home, self._lock, self._activated = home, lock, activated
        self._leaving = trio.Event()
        self._bound: int | None = None

    def leave(self, why: str) -> None:
        log.info("leaving", why=why)
        self._leaving.set()

    def make_way(self, version: str) -> bool:
        """Once for each newer version: if the service manager brings us back, two installs must not take turns."""
        note = f"{self._home.work}/made-way-for"
        if disk.read(note) != version.encode():
            disk.write(note, version.encode())
            self.leave("a newer client called")
        return self._leaving.is_set()

    def is_home(self) -> bool:
        """Whether the folder that we locked is still the home's, with our intake in it."""
        return _inode(self._home.work) == os.fstat(self._lock).st_ino and os.path.exists(self._home.intake)

    async def attend(self, handler: Handler, spooled: Callable[[], None]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_listening, nursery, handler, spooled)
            await self._leaving.wait()
            if self._bound is not None and self._bound == _inode(self._home.socket):
                disk.remove(self._home.socket)
            nursery.cancel_scope.cancel()

    async def leave_on_signal(self, *, task_status: trio.TaskStatus[None]) -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            task_status.started()
            async for number in signals:
                self.leave(signal.Signals(number).name)

    async def _keep_listening(self, nursery: trio.Nursery, handler: Handler, spooled: Callable[[], None]) -> None:
        """Put back whatever working file is removed, for as long as the home is ours."""
        home = self._home
        listening = self._listen(nursery, handler, self._activated or self._bind())
        ours = _inode(home.socket)
        with Watch().running() as watch:
            while self.is_home():
                home.create()
                if not os.path.exists(home.pid):
                    write_pid(home)
                if _inode(home.socket) != ours:
                    log.info("the socket was lost; binding it again")
                    listening.cancel()
                    listening, ours = self._listen(nursery, handler, self._bind()), self._bound
                await self._until_disturbed(watch, spooled, ours)
                if self.is_home():
                    await trio.sleep(REMOVAL_SECONDS)
        self.leave("the home was removed")

    async def _until_disturbed(self, watch: Watch, spooled: Callable[[], None], ours: int | None) -> None:
        home, spool = self._home, _inode(self._home.spool)
        try:
            ends = [watch.add(folder, NAMES) for folder in {home.work, home.spool, os.path.dirname(home.socket)}]
        except OSError:  # past the system's limit on watches, which `status` reports for the store
            ends = []
        while (_inode(home.socket), _inode(home.spool)) == (ours, spool) and _inode(home.pid) and self.is_home():
            if home.backlog():
                spooled()
            await watch.bell.wait(LOOK_SECONDS if ends else 1.0)
            watch.take()
        for end in ends:
            end()

    def _bind(self) -> socket.socket:
        """We hold the lock, so a socket that is there is a dead daemon's."""
        disk.remove(self._home.socket)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._home.socket)
        os.chmod(self._home.socket, 0o600)
        listener.listen(BACKLOG)
        self._bound = _inode(self._home.socket)
        return listener

    def _listen(self, nursery: trio.Nursery, handler: Handler, listener: socket.socket) -> trio.CancelScope:
        async def accept() -> None:
            with scope:
                wrapped = trio.SocketListener(trio.socket.from_stdlib_socket(listener))
                await trio.serve_listeners(handler, [wrapped], handler_nursery=nursery)

        scope = trio.CancelScope()
        nursery.start_soon(accept)
        return scope


def activated_socket() -> socket.socket | None:
    """The socket that systemd opened for us, if it did."""
    given = {name: os.environ.pop(name, None) for name in ("LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES")}
    if given["LISTEN_PID"] != str(os.getpid()) or given["LISTEN_FDS"] != "1":
        return None
    os.set_inheritable(SYSTEMD_SOCKET, False)
    return socket.socket(fileno=SYSTEMD_SOCKET)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
