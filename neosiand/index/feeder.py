"""Feeding texts to the text index: at once when they are few, and through the analyst when there is a backlog."""

from collections import deque

import apsw

from neosiand.index import text
from neosiand.index.analyst import Analyst
from neosiand.privacy.scrub import scrub

BACKLOG_CHARACTERS = 1_500_000  # in one transaction, from which a second process pays for its start
CHUNK_CHARACTERS = 150_000
CHUNKS_AHEAD = 8


class Feeder:
    """A lexicon remembers which words the database's vocabulary has. After a rollback or a purge, call `reset`."""

    def __init__(self) -> None:
        self._lexicon = text.Lexicon()
        self._analyst: Analyst | None = None
        self._asked: deque[list[tuple[int, int]]] = deque()
        self._places: list[tuple[int, int]] = []
        self._texts: list[tuple[bytes, bytes]] = []
        self._in_chunk = self._in_transaction = 0

    def add(self, db: apsw.Connection, entry: int, group: int, prose: str, bulk: str) -> None:
        """The entry is in the index once `flush` has returned."""
        self._in_transaction += (size := len(prose) + len(bulk))
        if self._analyst is None and self._in_transaction < BACKLOG_CHARACTERS:
            text.insert(db, [(entry, group)], [text.analyse(self._lexicon, scrub(prose), scrub(bulk))])
            return
        self._places.append((entry, group))
        self._texts.append((prose.encode(errors="replace"), bulk.encode(errors="replace")))
        self._in_chunk += size
        if self._in_chunk > CHUNK_CHARACTERS:
            self._exchange(db, CHUNKS_AHEAD)

    def flush(self, db: apsw.Connection) -> None:
        self._exchange(db, 0)
        self._in_transaction = 0

    def reset(self) -> None:
        """Also gives back the memory of the lexicon and the analyst."""
        if self._analyst:
            self._analyst.close()
        self.__init__()  # type: ignore[misc]

    def rest(self) -> None:
        if self._analyst or len(self._lexicon) > text.CACHED_WORDS // 10:
            self.reset()

    def _exchange(self, db: apsw.Connection, ahead: int) -> None:
        if self._texts:
            self._analyst = self._analyst or Analyst()
            self._analyst.ask(self._texts)
            self._asked.append(self._places)
            self._places, self._texts, self._in_chunk = [], [], 0
        while self._analyst and len(self._asked) > ahead:
            text.insert(db, self._asked.popleft(), self._analyst.answer())
