"""One change to one of a client's files, worked out in full before anything is written."""

from __future__ import annotations

import os

from neosiand.host import disk

TYPE_CHECKING = False  # `status` imports this module and cannot afford `typing`
if TYPE_CHECKING:
    from collections.abc import Callable

LARGEST_FILE = 64 << 20


def read(path: str) -> bytes | None:
    if os.path.exists(path) and not (os.path.isfile(path) and os.path.getsize(path) <= LARGEST_FILE):
        raise ValueError(f"it is not a file of at most {LARGEST_FILE >> 20} MiB")
    return disk.read(path)


class Removal:
    """How our entries leave a file.

    `change(data, neosian)` gives the bytes without them, or None if the whole file is ours. With `neosian` true,
    neosian's entries go as well. It may raise ValueError.
    """

    def __init__(self, path: str, change: Callable[[bytes, bool], bytes | None]) -> None:
        self.path, self.change = path, change


class Edit:
    """`change` turns the file's bytes into the wanted ones, or None to delete it, or raises ValueError with a reason.

    `fragment` is what a person would then add by hand. `report` holds the `--json` keys particular to the edit.
    The diff of a `private` file shows the fragment only, as the lines that it replaces may hold credentials.
    """

    def __init__(
        self,
        path: str,
        change: Callable[[bytes], bytes | None],
        fragment: str,
        report: dict[str, object],
        private: bool = False,
    ) -> None:
        self._private = private
        self.path, self.fragment, self.report = path, fragment, report
        self.before: bytes | None = None
        self.after: bytes | None = None
        self.error: str | None = None
        self.written = False
        self.made_folders: list[str] = []  # innermost first
        try:
            self.before = self.after = read(path)
            self.after = change(self.before or b"")
        except (OSError, ValueError) as error:
            self._refuse(error)

    @property
    def changed(self) -> bool:
        return self.after != self.before

    def write(self) -> None:
        if not self.changed:
            return
        try:
            if read(self.path) != self.before:
                raise ValueError("another program changed it just now; try again")
            if self.before is not None and not os.stat(self.path).st_mode & 0o222:
                raise ValueError("it is read-only")
            if self.after is None:
                os.unlink(os.path.realpath(self.path))  # what was written is the target of any link
            else:
                self._make_folder(os.path.dirname(self.path))
                disk.replace(self.path, self.after)
            self.written = True
        except (OSError, ValueError) as error:
            self._refuse(error)

    def diff(self) -> str:
        """No context lines, and no line that only gained a comma: the neighbours of our entries may hold keys."""
        from difflib import SequenceMatcher

        lines = [f"--- {self.path}", f"+++ {self.path}"]
        if not self.changed:
            return ""
        if self._private or len((self.before or b"").strip().splitlines()) == 1:  # the one line holds everything
            return "\n".join([*lines, "@@ merged in @@", *(f"+{line}" for line in self.fragment.splitlines())])
        old, new = ((data or b"").decode(errors="replace").splitlines() for data in (self.before, self.after))
        matcher = SequenceMatcher(None, [line.rstrip(",") for line in old], [line.rstrip(",") for line in new])
        for kind, start, end, new_start, new_end in matcher.get_opcodes():
            if kind != "equal":
                lines.append(f"@@ line {start + 1} @@")
                lines += [f"-{line}" for line in old[start:end]] + [f"+{line}" for line in new[new_start:new_end]]
        return "\n".join(lines)

    def _make_folder(self, folder: str) -> None:
        if not os.path.isdir(folder):
            self.made_folders.append(folder)
            self._make_folder(os.path.dirname(folder))
            os.mkdir(folder)

    def _refuse(self, error: Exception) -> None:
        self.error = f"{self.path} was left as it is: {error}"
