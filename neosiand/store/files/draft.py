"""The store's files as they will be once a transaction commits."""

import os
from collections.abc import Iterator

from neosiand.host import disk
from neosiand.store.files import journal, rows
from neosiand.store.files.aside import SetAside
from neosiand.store.files.layout import Root


class Draft:
    """Reads see the changes made so far. The store lock is held, so no other writer is in mid-line."""

    def __init__(self, root: Root, aside: SetAside) -> None:
        self._root, self._aside = root, aside
        self._files: dict[str, str] = {}
        self._before: dict[str, str | None] = {}
        self._puts: dict[str, bytes | None] = {}
        self._appends: dict[str, list[bytes]] = {}
        self._mended: set[str] = set()

    def file(self, place: str) -> str:
        if place not in self._files:
            self._files[place] = self._root.file(place)
        return self._files[place]

    def read(self, place: str) -> bytes | None:
        if place in self._puts:
            return self._puts[place]
        data = disk.read(self.file(place))
        self._before.setdefault(place, journal.digest(data))
        return b"".join([data or b"", *self._appends[place]]) if place in self._appends else data

    def backwards(self, place: str) -> Iterator[bytes]:
        if place in self._puts:
            yield from reversed((self._puts[place] or b"").splitlines(keepends=True))
        else:
            self.mend(place)
            yield from reversed(self._appends.get(place, ()))
            yield from rows.backwards(self.file(place))

    def put(self, place: str, data: bytes | None) -> None:
        """None removes the file."""
        if place not in self._before:
            self.read(place)
        self._appends.pop(place, None)
        self._puts[place] = data

    def append(self, place: str, line: bytes) -> None:
        if place in self._puts:
            self._puts[place] = (self._puts[place] or b"") + line
        else:
            self.mend(place)
            self._appends.setdefault(place, []).append(line)

    def mend(self, place: str) -> None:
        """End a log on a whole line, at once. A torn last line is set aside."""
        if place in self._mended:
            return
        file = self.file(place)
        if rows.is_torn(file):
            last = next(rows.backwards(file))
            if last.isspace() or rows.fields_of(last) is not None:
                disk.write(file, b"\n", "ab")
            else:
                self._aside.keep(place, last)
                os.truncate(file, os.path.getsize(file) - len(last))
        self._mended.add(place)

    def commit(self) -> None:
        """Histories come first: a version row without its document loses less than the reverse."""
        steps = []
        for place, lines in self._appends.items():
            size = os.path.getsize(self.file(place)) if os.path.exists(self.file(place)) else 0
            steps.append(journal.Step(place, "append", b"".join(lines).decode(), size))
        for place, data in self._puts.items():
            text = (data or b"").decode(errors="surrogateescape")
            steps.append(journal.Step(place, "remove" if data is None else "put", text, 0, None, self._before[place]))
        if steps:
            journal.commit(self._root, steps)
