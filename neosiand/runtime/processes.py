"""Telling whether a client still runs."""

import psutil

Process = tuple[int, float]  # a pid, and the seconds after boot at which it started
NEVER = -1e9  # a start that no process has


def identify(pid: int | None) -> Process | None:
    """None when we cannot see the process, which may only mean that it runs in a container."""
    try:
        process = psutil.Process(pid) if pid else None
        if process and process.status() != psutil.STATUS_ZOMBIE:
            return process.pid, process.create_time() - psutil.boot_time()
    except (psutil.Error, OverflowError):
        pass
    return None


def is_alive(process: Process) -> bool:
    """The start time tells the client from a later process with its pid."""
    now = identify(process[0])
    return now is not None and abs(now[1] - process[1]) < 2
