"""Bytes that had to make way, such as a torn line: kept for a person to look at, until their unit is erased."""

import glob
import os
import time

from neosiand.host import disk


class SetAside:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def keep(self, place: str, data: bytes) -> None:
        file = f"{self._folder}/{place}.{time.time_ns()}"
        os.makedirs(self._folder, 0o700, exist_ok=True)
        os.makedirs(os.path.dirname(file), 0o700, exist_ok=True)
        disk.write(file, data)

    def erase(self, place: str) -> None:
        for file in glob.glob(glob.escape(f"{self._folder}/{place}.") + "[0-9]" * 19):
            disk.remove(file)

    def files(self) -> list[str]:
        return sorted(f"{folder}/{name}" for folder, _, names in os.walk(self._folder) for name in names)
