"""Reaching the daemon of a home, and starting one when there is none.

A lock on the work folder itself marks the live daemon, so there is no lock file to lose. Whoever starts a daemon
takes that lock first and hands it over: twenty clients that start together spawn one process.
"""

import _socket  # `socket` loads enum and selectors, which cost as much as the interpreter's start
import os
import sys
import time

from neosiand.protocol.address import Home

RETRY_SECONDS = 0.005
KEPT_ENVIRONMENT = ("HOME", "PATH", "LANG", "TZ", "DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS")


def connect(home: Home, timeout: float) -> _socket.socket:
    """Connect to a running daemon. FileNotFoundError and ConnectionRefusedError mean that there is none."""
    home.check_socket_folder()
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(max(timeout, 0.001))
        connection.connect(home.socket)
    except OSError:
        connection.close()
        raise
    return connection


def connect_or_start(home: Home, deadline: float) -> _socket.socket:
    """Connect, starting a daemon at most once. The deadline is on the monotonic clock."""
    child = None
    while True:
        try:
            return connect(home, deadline - time.monotonic())
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
            if child is None:
                child = spawn(home)
            elif os.waitpid(child, os.WNOHANG)[0]:
                raise ChildProcessError("the daemon exited as it started") from None
            if time.monotonic() > deadline:
                raise TimeoutError("the daemon did not answer in time") from None
            time.sleep(RETRY_SECONDS)


def take_lock(home: Home) -> int | None:
    """The descriptor that holds the home's lock, or None when a daemon has it."""
    import fcntl

    descriptor = os.open(home.work, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def write_pid(home: Home) -> None:
    """For stopping a daemon that does not answer. Only a reply shows that one is alive."""
    with open(home.pid, "w") as file:
        file.write(str(os.getpid()))


def daemon_command(home: Home) -> list[str]:
    """Isolated, so that neither the caller's directory nor its environment can shadow an import."""
    return [sys.executable, "-I", "-m", "neosiand", "--home", home.path]


def spawn(home: Home) -> int | None:
    """Start a detached daemon and return its pid, unless one is alive or starting."""
    home.create()
    lock = take_lock(home)
    if lock is None:
        return None
    try:
        os.set_inheritable(lock, True)
        return os.posix_spawn(
            sys.executable,
            [*daemon_command(home), "--lock-fd", str(lock)],
            {name: os.environ[name] for name in KEPT_ENVIRONMENT if name in os.environ},
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, home.crash_log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsid=True,
        )
    finally:
        os.close(lock)
