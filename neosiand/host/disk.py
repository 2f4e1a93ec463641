"""Writes that are private and survive a power cut."""

import fcntl
import os
import sys


def flush(descriptor: int) -> None:
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # fsync stops at the drive's cache there
    else:
        os.fsync(descriptor)


def flush_path(path: str) -> None:
    """Flush a file, or a folder so that the names in it last."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def private(path: str, flags: int) -> int:
    """An opener for `open` that creates owner-only files."""
    return os.open(path, flags, 0o600)


def write(path: str, data: bytes, mode: str = "wb") -> None:
    with open(path, mode, opener=private) as file:
        file.write(data)
        file.flush()
        flush(file.fileno())


def replace(path: str, data: bytes) -> None:
    """Give a file new content, whole or not at all. A symbolic link and the file's mode are kept."""
    path = os.path.realpath(path)
    folder = os.path.dirname(path)
    draft = f"{folder}/.neosian-tmp-{os.urandom(6).hex()}"
    try:
        write(draft, data)
        if os.path.exists(path):
            os.chmod(draft, os.stat(path).st_mode)
        os.replace(draft, path)
    except OSError:
        remove(draft)
        raise
    flush_path(folder)


def read(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def remove(path: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import in a hook)
        os.unlink(path)
    except FileNotFoundError:
        pass
