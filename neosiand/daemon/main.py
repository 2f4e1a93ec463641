"""`neosiand`: take the home's lock, then run the services in the foreground."""

import argparse
import os
import signal
import sys
import time

from neosiand import __version__
from neosiand.protocol import launch
from neosiand.protocol.address import Home

LOCK_SECONDS = 5.0  # a daemon that is leaving needs a moment
# While a thread computes, each system call of the event loop waits this long for the interpreter.
SWITCH_SECONDS = 0.0005


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="neosiand",
        description="Run the daemon in the foreground. Hooks and neosianctl start one when there is none.",
        epilog="example: neosiand --home ~/.neosian",
    )
    parser.add_argument("--home", metavar="DIR", help="instead of NEOSIAN_HOME or ~/.neosian")
    parser.add_argument("--lock-fd", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"neosiand {__version__}")
    options = parser.parse_args()
    home = Home(options.home)
    os.umask(0o077)
    os.chdir("/")
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        lock = _wait_for_lock(home) if options.lock_fd is None else _keep_only(options.lock_fd)
        launch.write_pid(home)
    except OSError as error:
        sys.exit(f"neosiand: cannot run in {home.path}: {error}")
    # Threads that wait for the store's lock or read a large file have nothing that needs finishing.
    os._exit(_run(home, lock))


def _wait_for_lock(home: Home) -> int:
    home.create()
    deadline = time.monotonic() + LOCK_SECONDS
    while (lock := launch.take_lock(home)) is None:
        if time.monotonic() > deadline:
            sys.exit(f"neosiand: a daemon already serves {home.path}; `neosianctl daemon stop` ends it")
        time.sleep(0.02)
    return lock


def _keep_only(lock: int) -> int:
    """Close what we inherited from a client, which may be waiting for the last holder of a pipe to go."""
    os.closerange(3, lock)
    os.closerange(lock + 1, 1 << 16)
    os.set_inheritable(lock, False)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    return lock


def _run(home: Home, lock: int) -> int:
    # Imported once the lock is ours and the pid is written: this is most of the time that starting takes.
    import structlog
    import trio

    from neosiand.daemon import logs
    from neosiand.daemon.presence import Presence, activated_socket
    from neosiand.daemon.services import serve
    from neosiand.model.time import system_clock
    from neosiand.runtime.faults import fault

    async def run() -> None:
        presence = Presence(home, lock, activated_socket())
        async with trio.open_nursery() as nursery:
            await nursery.start(presence.leave_on_signal)
            await serve(home, system_clock, presence)
            nursery.cancel_scope.cancel()

    logs.configure(home.log)
    log = structlog.get_logger()
    log.info("starting", version=__version__, pid=os.getpid())
    try:
        trio.run(run)
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        log.critical("crashed", **fault(error))
        return 1
    return 0
