"""Giving memory back once a burst of work is over. glibc keeps what was freed, in an arena for each thread."""

import ctypes
import gc
from collections.abc import Callable

from neosiand.runtime.bell import Bell

QUIET_SECONDS = 1.0
_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


async def shrink_when_idle(busy: Bell, drop_caches: Callable[[], None]) -> None:
    gc.freeze()  # the modules stay for life, so collections need not walk them
    if not hasattr(_libc, "malloc_trim"):
        return
    _libc.mallopt(_M_ARENA_MAX, 1)
    while True:
        await busy.wait()
        await busy.lull(QUIET_SECONDS)
        drop_caches()
        gc.collect()
        _libc.malloc_trim(0)
