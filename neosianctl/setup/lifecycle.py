"""Installing, starting and stopping the daemon of a home, with or without a service manager."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from neosianctl.client import START_SECONDS, Client, DaemonDown
from neosianctl.setup import service
from neosianctl.setup.service import Service
from neosiand.host import disk
from neosiand.protocol import launch
from neosiand.protocol.address import Home
from neosiand.protocol.errors import Refusal

GRACE_SECONDS = 5.0


def install(manager: Service, write: bool) -> dict[str, Any]:
    """Put the daemon under the manager. If that cannot be done, the report's `reason` says why."""
    if not (reason := manager.obstacle()):
        files = manager.files()
        changed = {path: data for path, data in files.items() if disk.read(path) != data}
        try:
            if write:
                _activate(manager, changed)
            return {"manager": manager.kind, "files": list(files), "changed": bool(changed), "reason": None}
        except (Refusal, OSError) as error:
            reason = f"the {manager.kind} service did not start: {error}"
            with suppress(Refusal):
                manager.stop()
            for path in files:  # or `daemon start` would go on trying the service
                with suppress(OSError):
                    os.unlink(path)
    return {"manager": None, "files": [], "changed": False, "reason": reason}


def uninstall(manager: Service, write: bool) -> list[str]:
    """Stop and remove the service, and return the files that it had."""
    files = list(filter(os.path.exists, manager.files())) if service.is_login_home() else []
    if write and files:
        if not manager.obstacle():
            stop(manager.home, manager)
            manager.disable()
        for path in files:
            os.unlink(path)
    return files


def _activate(manager: Service, changed: dict[str, bytes]) -> None:
    for path, data in changed.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        disk.replace(path, data)
    manager.enable()
    if changed:
        stop(manager.home, manager)
    start(manager.home, manager)


def start(home: Home, manager: Service | None) -> dict[str, Any]:
    """The hello of the daemon, once it answers."""
    if manager and not manager.is_running():
        with _vacated(home):
            manager.start()
    # Waiting first keeps the client below from starting a rival to the manager's daemon.
    if manager and not _wait(lambda: _answers(home), START_SECONDS):
        raise Refusal("daemon_unavailable", f"{manager.kind} started no daemon", "`neosianctl daemon logs` shows why")
    with Client(home) as client:
        return client.daemon


def stop(home: Home, manager: Service | None) -> int | None:
    """End the daemon that runs now and return its pid. One that a hook starts meanwhile is left alone."""
    process = _find(home)
    if manager:
        manager.stop()
    if process is None:
        return None
    with suppress(psutil.NoSuchProcess):
        process.terminate()
        process.resume()  # a suspended process handles no SIGTERM
        if not _wait(lambda: _has_ended(process), GRACE_SECONDS):
            process.kill()
            if not _wait(lambda: _has_ended(process), GRACE_SECONDS):
                hint = "it is waiting for a disk; check the one that holds the home"
                raise Refusal("daemon_unavailable", f"the daemon (pid {process.pid}) outlived SIGKILL", hint)
    return process.pid


@contextmanager
def throwaway_home() -> Iterator[Home]:
    """In a folder of its own, which goes with it, as does its daemon."""
    with tempfile.TemporaryDirectory(prefix="neosiand-trial-") as folder:
        home = Home(f"{os.path.realpath(folder)}/home")
        try:
            yield home
        finally:
            stop(home, None)


@contextmanager
def _vacated(home: Home) -> Iterator[None]:
    """Hold the home's lock, so that no hook starts a daemon in the place of the manager's."""
    home.create()
    for _ in range(5):
        stop(home, None)
        if (lock := launch.take_lock(home)) is not None:
            break
    else:
        raise Refusal("daemon_unavailable", "hooks keep starting a daemon", "try again when the agents are idle")
    try:
        yield
    finally:
        os.close(lock)


def _find(home: Home) -> psutil.Process | None:
    deadline = time.monotonic() + GRACE_SECONDS
    while _is_locked(home):
        written = (disk.read(home.pid) or b"").strip()
        # A daemon that is still starting has not written its pid.
        for pid in ([int(written)] if written.isdigit() else []) + psutil.pids():
            with suppress(psutil.Error):
                if _serves(process := psutil.Process(pid), home):
                    return process
        if time.monotonic() > deadline:
            hint = "if the daemon runs in a container or outside this sandbox, stop it there"
            raise Refusal("daemon_unavailable", f"{home.work} is locked by a process that is not visible here", hint)
        time.sleep(launch.RETRY_SECONDS)
    return None


def _serves(process: psutil.Process, home: Home) -> bool:
    """Pids are reused, and a copied home carries the pid of the original's daemon."""
    words = process.cmdline()
    program = words[1:4]
    if not (program == launch.daemon_command(home)[1:4] or "neosiand" in map(os.path.basename, program)):
        return False
    return words[4:6] == ["--home", home.path] or any(file.path == home.log for file in process.open_files())


def _is_locked(home: Home) -> bool:
    if not os.path.isdir(home.work):
        return False
    if (lock := launch.take_lock(home)) is not None:
        os.close(lock)
    return lock is None


def _has_ended(process: psutil.Process) -> bool:
    """A zombie counts, as its parent may never collect it, once its last thread has let go of the lock."""
    return not process.is_running() or (process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1)


def _answers(home: Home) -> bool:
    try:
        Client(home, start=False).close()
    except DaemonDown:
        return False
    return True


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(launch.RETRY_SECONDS)
    return True
