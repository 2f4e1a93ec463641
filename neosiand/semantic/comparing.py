"""How near entries are to a query. The signs of every vector are held in memory, for a first pass over them all."""

import apsw
import numpy as np

from neosiand.index import vectors
from neosiand.semantic.encoder import Array, Encoder, unit
from neosiand.semantic.questions import Likeness, Query

FIRST_PASS = 200
NEAREST = 30
ROWS_A_READ = 10_000


class Comparer:
    def __init__(self, encoder: Encoder, edition: str) -> None:
        self._encoder, self.edition, self._sequence = encoder, edition, 0
        self._entries = self._groups = np.zeros(0, np.int64)
        self._width = encoder.word_vectors.shape[1]
        self._signs = _signs(np.zeros((0, self._width)))
        self._uses = np.zeros(len(encoder.word_vectors), np.int64)  # of each word, by how many entries

    def compare(self, db: apsw.Connection, query: Query) -> dict[int, Likeness]:
        """For the candidates that have a vector, and for the nearest other entries."""
        self._catch_up(db)
        asked = np.frombuffer(self._encoder.embed(query.text).vector, np.int8)
        rows = list(vectors.of(db, {*query.candidates, *self._first_pass(asked, query.groups)}))
        if not rows:
            return {}
        entries, stored, words = zip(*rows, strict=True)
        cosines = unit(self._matrix(stored)) @ unit(asked)
        kept = np.isin(entries, query.candidates)
        kept[np.argsort(-cosines)[:NEAREST]] = True
        places = np.flatnonzero(kept)
        by_word = self._by_word(self._encoder.known(query.words), [words[place] for place in places])
        return dict(zip(np.array(entries)[kept].tolist(), map(Likeness, cosines[kept].tolist(), by_word), strict=True))

    def _first_pass(self, asked: Array, groups: list[int] | None) -> list[int]:
        differing = np.bitwise_count(self._signs ^ _signs(asked[None])).sum(0, dtype=np.int32)
        entries = self._entries
        if groups is not None:
            among = np.isin(self._groups, groups)
            differing, entries = differing[among], entries[among]
        if len(entries) > FIRST_PASS:
            entries = entries[np.argpartition(differing, FIRST_PASS)[:FIRST_PASS]]
        return list(entries.tolist())

    def _by_word(self, asked: list[int], texts: list[bytes]) -> list[float]:
        """For each text, each asked word's best cosine with a word of it, averaged with rare words counting more."""
        sizes, scores = np.array([len(text) // 4 for text in texts]), np.zeros(len(texts))
        if asked and sizes.any():
            distinct, places = np.unique(np.frombuffer(b"".join(texts), np.int32), return_inverse=True)
            table = self._encoder.word_vectors
            cosines = (unit(table[asked]) @ unit(table[distinct]).T)[:, places]
            best = np.maximum.reduceat(cosines, (sizes.cumsum() - sizes)[sizes > 0], axis=1)
            rarity = np.log((len(self._entries) + 2) / (self._uses[asked] + 1))
            scores[sizes > 0] = rarity @ best / rarity.sum()
        return list(scores.tolist())

    def _catch_up(self, db: apsw.Connection) -> None:
        while rows := vectors.after(db, self._sequence, ROWS_A_READ):
            sequences, entries, groups, stored, words = zip(*rows, strict=True)
            self._sequence = sequences[-1]
            self._entries, self._groups = np.append(self._entries, entries), np.append(self._groups, groups)
            self._signs = np.hstack([self._signs, _signs(self._matrix(stored))])
            self._uses += np.bincount(np.frombuffer(b"".join(words), np.int32), minlength=len(self._uses))

    def _matrix(self, stored: tuple[bytes, ...]) -> Array:
        return np.frombuffer(b"".join(stored), np.int8).reshape(-1, self._width)


def _signs(matrix: Array) -> Array:
    """A column of 64-bit words for each vector."""
    bits = np.pad(matrix > 0, ((0, 0), (0, -matrix.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(bits, axis=1).view(np.uint64).T)
