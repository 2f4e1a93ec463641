"""Turning texts and single words into vectors."""

import hashlib
import io
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from neosiand.host import disk, embedding
from neosiand.index.vectors import Embedded

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads
import onnxruntime

Array = NDArray[Any]
MOST_TOKENS = 256
WORDS_A_RUN = 256


class Encoder:
    def __init__(self, folder: str, derived: str) -> None:
        network, tokens = (Path(folder, name).read_bytes() for name in embedding.FILES)
        self.name = hashlib.sha256(network + tokens).hexdigest()[:16]
        self._words_file = f"{derived}/words-{self.name}.npy"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(f"{folder}/{embedding.NETWORK}", options, ["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_str(tokens.decode("utf-8-sig"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        self.vocabulary: dict[str, int] = self._tokenizer.get_vocab()
        self._is_word, self._is_suffix = np.zeros((2, max(self.vocabulary.values()) + 1), bool)
        self._is_word[[id for token, id in self.vocabulary.items() if token.isalpha() and len(token) > 2]] = True
        self._is_suffix[[id for token, id in self.vocabulary.items() if token.startswith("##")]] = True

    def embed(self, text: str) -> Embedded:
        """One text a run: the model scales its numbers by batch, so company would change a text's vector."""
        ids = np.array(self._tokenizer.encode(text).ids, np.int64)
        whole = ids[:-1][self._is_word[ids[:-1]] & ~self._is_suffix[ids[1:]]]
        return Embedded(self._run(ids[None]).tobytes(), np.unique(whole).astype(np.int32).tobytes())

    def prepare_words(self) -> None:
        """Embed each word of the vocabulary alone, once for a model. It says nothing of what the user wrote."""
        if os.path.exists(self._words_file):
            return
        start, end = self._tokenizer.encode("").ids
        rows = np.array([(start, word, end) for word in np.flatnonzero(self._is_word)], np.int64)
        made = np.concatenate([self._run(rows[at : at + WORDS_A_RUN]) for at in range(0, len(rows), WORDS_A_RUN)])
        table = np.zeros((len(self._is_word), made.shape[1]), np.int8)
        table[self._is_word] = _bytes(unit(made) - unit(made).mean(0))  # lone words all lean one way
        np.save(data := io.BytesIO(), table)
        os.makedirs(os.path.dirname(self._words_file), 0o700, exist_ok=True)
        disk.replace(self._words_file, data.getvalue())

    @cached_property
    def word_vectors(self) -> Array:
        table: Array = np.load(self._words_file)
        return table

    def known(self, words: list[str]) -> list[int]:
        return [id for word in words if (id := self.vocabulary.get(word)) is not None and self._is_word[id]]

    def _run(self, ids: Array) -> Array:
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {each.name: given[each.name] for each in self._session.get_inputs()})[0]
        return _bytes(tokens.mean(1))


def _bytes(vectors: Array) -> Array:
    scaled: Array = np.rint(127 * vectors / np.abs(vectors).max(1, keepdims=True)).astype(np.int8)
    return scaled


def unit(vectors: Array) -> Array:
    floats = vectors.astype(np.float32)
    floats /= np.sqrt(np.einsum("...i,...i", floats, floats))[..., None]
    return floats
