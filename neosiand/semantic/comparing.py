"""How near entries are to a query. The signs of every vector are held in memory, for a first pass over them all."""

from itertools import compress

import apsw
import numpy as np

from neosiand.index import vectors
from neosiand.semantic.encoder import Array, Encoder, unit
from neosiand.semantic.questions import Likeness, Query

FIRST_PASS = 200
NEAREST = 30
ROWS_A_READ = 4000
NEIGHBOURS = {1: 0.9, 2: 0.8, -1: 0.8, -2: 0.8}  # what a turn's words count for, by how far after it the other is
FEW = 50  # entries, below which their mean is mostly their own subjects


class Comparer:
    def __init__(self, encoder: Encoder, edition: str) -> None:
        self._encoder, self.edition, self._sequence = encoder, edition, 0
        self._entries = self._groups = np.zeros(0, np.int64)
        self._width = encoder.word_vectors.shape[1]
        self._signs = _signs(np.zeros((0, self._width)))
        self._sums = np.zeros((0, self._width), np.float32)  # of the vectors of each group
        self._uses = np.zeros(len(encoder.word_vectors), np.int64)  # of each word, by how many entries

    def compare(self, db: apsw.Connection, query: Query) -> dict[int, Likeness]:
        """For the candidates that have a vector, and for the nearest other entries."""
        if not (known := self._encoder.known(query.words)):
            return {}
        self._catch_up(db)
        asked = unit(np.frombuffer(self._encoder.embed(query.text).vector, np.int8))
        among = slice(None) if query.groups is None else np.isin(self._groups, query.groups)
        if not (rows := list(vectors.of(db, {*query.candidates, *self._first_pass(asked, among)}))):
            return {}
        entries, groups, turns, stored, words = zip(*rows, strict=True)
        found = unit(self._matrix(stored))
        cosines = found @ asked
        kept = np.isin(entries, query.candidates)
        kept[np.argsort(-cosines)[:NEAREST]] = True
        # What all the searched entries share, such as a project's subject, tells none of them from another.
        sums = self._sums if query.groups is None else self._sums[np.isin(np.arange(len(self._sums)), query.groups)]
        shared = sums.sum(0) / (len(self._entries[among]) + FEW)
        whole = unit(found[kept] - shared) @ unit(asked - shared)
        places = (np.array(groups) << 32 | np.array(turns))[kept]
        by_word = self._by_word(known, list(compress(words, kept)), places)
        trust = len(known) / len(query.words)  # the model only guesses at identifiers and other languages
        figures = np.array([cosines[kept], trust * whole, trust * by_word]).T.tolist()
        return dict(zip(compress(entries, kept), map(Likeness._make, figures), strict=True))

    def _first_pass(self, asked: Array, among: Array | slice) -> list[int]:
        entries = self._entries[among]
        if len(entries) > FIRST_PASS:
            differing = np.bitwise_count(self._signs ^ _signs(asked[None])).sum(0, dtype=np.int16)[among]
            entries = entries[np.argpartition(differing, FIRST_PASS)[:FIRST_PASS]]
        return list(entries.tolist())

    def _by_word(self, asked: list[int], texts: list[bytes], places: Array) -> Array:
        """Each asked word's best cosine with a word of a text or its neighbours. Rare words count more."""
        sizes, own = np.array([len(text) // 4 for text in texts]), np.zeros((len(asked), len(texts)))
        if sizes.any():
            distinct, where = np.unique(np.frombuffer(b"".join(texts), np.int32), return_inverse=True)
            table = self._encoder.word_vectors
            cosines = (unit(table[asked]) @ unit(table[distinct]).T)[:, where]
            own[:, sizes > 0] = np.maximum.reduceat(cosines, (sizes.cumsum() - sizes)[sizes > 0], axis=1)
        best = own.copy()
        for step, share in NEIGHBOURS.items():
            _, later, earlier = np.intersect1d(places, places + step, return_indices=True)
            best[:, later] = np.maximum(best[:, later], share * own[:, earlier])
        rarity = np.log((len(self._entries) + 2) / (self._uses[asked] + 1))
        scores: Array = rarity @ best / rarity.sum()
        return scores

    def _catch_up(self, db: apsw.Connection) -> None:
        while rows := vectors.after(db, self._sequence, ROWS_A_READ):
            sequences, entries, groups, stored, words = zip(*rows, strict=True)
            self._sequence, matrix = sequences[-1], self._matrix(stored)
            self._entries, self._groups = np.append(self._entries, entries), np.append(self._groups, groups)
            self._signs = np.hstack([self._signs, _signs(matrix)])
            self._uses += np.bincount(np.frombuffer(b"".join(words), np.int32), minlength=len(self._uses))
            self._sums = np.pad(self._sums, ((0, max(0, max(groups) + 1 - len(self._sums))), (0, 0)))
            for group, vector in zip(groups, unit(matrix), strict=True):
                self._sums[group] += vector

    def _matrix(self, stored: tuple[bytes, ...]) -> Array:
        return np.frombuffer(b"".join(stored), np.int8).reshape(-1, self._width)


def _signs(matrix: Array) -> Array:
    """A column of 64-bit words for each vector."""
    bits = np.pad(matrix > 0, ((0, 0), (0, -matrix.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(bits, axis=1).view(np.uint64).T)
