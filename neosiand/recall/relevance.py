"""Whether a stored text bears on a prompt strongly enough to be offered unasked. No I/O.

A ranking always has a best hit, so this rule is absolute: one passage must hold most of the prompt's informative
words, where a rare word counts for more than a common one, and a word that the store lacks counts in full.
"""

import math
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import chain, islice, pairwise, zip_longest
from typing import NamedTuple

from neosiand.index.terms import STOP_WORDS, query_words, stem

EDGE = 500  # characters that count at each end of a prompt
SCANNED = 20_000  # characters at each end in which error lines are looked for
MOST_WORDS = 48
PASSAGE, READ = 500, 6000  # characters
FEWEST_WORDS, FEWEST_IN_A_SENTENCE, FEWEST_IN_AN_ERROR = 2, 3, 4
LEAST_WEIGHT = 1.2  # of the shared words together: a few common ones are chance
NEEDED = {"note": 0.5, "fix": 0.6, "long note": 0.65, "answer": 0.75}  # the share of the prompt to cover
EASED, MOST_EASED = 0.05, 0.15  # off that share, for each shared word past three: many are seldom chance
SMALLEST_STORE = 200  # entries; in fewer, a word's count says little of how common it is

# The words of giving orders and of small talk. A small store cannot tell that they are common.
_EVERYDAY = """add ahead already always another any anything back bad best better call change check code come continue
cool create don doesn didn isn won else error even every everything file find fine first fix get give go good got great
hello help hey hi idea instead keep know last let like look make many mean more most much need never new next nice now
off ok okay once one only other out over please put really recent right run same say see seem set show something sound
start still stuff sure take tell thank thing think time traceback try two up us use using want way well work write yeah
yes yet since today week yesterday"""
_UNINFORMATIVE = STOP_WORDS | {stem(word) for word in _EVERYDAY.split()}
_HALF_PASSAGE = re.compile(rf".{{1,{PASSAGE // 2}}}(?:\b|$)|.{{1,{PASSAGE // 2}}}", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n+")
_ERROR = re.compile(r"(?:error|exception|fatal|panic(?:ked)?|denied|failed)\b", re.IGNORECASE)


class Probe(NamedTuple):
    """What a prompt asks about: as a whole, in its first and last error line, and if long, in its outer sentences."""

    parts: list[tuple[frozenset[str], int]]  # the terms of each, and how many a match must share
    spellings: dict[str, str]  # each term that counts, as it was typed


class Fit(NamedTuple):
    share: float
    weight: float
    terms: frozenset[str]

    def needed(self, kind: str) -> float:
        return NEEDED[kind] - min(EASED * max(len(self.terms) - 3, 0), MOST_EASED)

    def passes(self, kind: str) -> bool:
        return self.share >= self.needed(kind)


def informative(text: str) -> dict[str, str]:
    """The terms of a text that say what it is about, each with a spelling."""
    return dict(chain.from_iterable(map(_informative, text.split())))


@lru_cache(maxsize=4096)
def _informative(chunk: str) -> list[tuple[str, str]]:
    words = (word for word in query_words(chunk) if word not in STOP_WORDS and (len(word) > 2 or not word.isdigit()))
    return [(term, word) for word in words if (term := stem(word)) not in _UNINFORMATIVE]


def probe(prompt: str) -> Probe:
    lines = _ends(prompt, SCANNED).splitlines()
    failures = [line[:EDGE] for line in lines if len(lines) > 1 and _ERROR.search(line)]
    ends = _ends(prompt.strip(), EDGE)
    sentences = _SENTENCE_END.split(ends) if len(ends) > EDGE else []
    parts = [(informative(text), FEWEST_IN_A_SENTENCE) for text in sentences[-1:] + sentences[:1]]
    parts += [(informative(line), FEWEST_IN_AN_ERROR) for line in failures[1:][-1:] + failures[:1]]
    parts.append((informative(ends), FEWEST_WORDS))
    # The parts take turns, so that a long one does not use up the words that count.
    spellings = dict(filter(None, chain.from_iterable(zip_longest(*(words.items() for words, _ in parts)))))
    return Probe([(frozenset(words), fewest) for words, fewest in parts], dict(islice(spellings.items(), MOST_WORDS)))


def rarity(count: float, entries: int) -> float:
    """From 1, for a word that at most one entry holds, down to 0."""
    size = max(entries, SMALLEST_STORE)
    return min(math.log(size / max(count, 1)) / math.log(min(size, 1000)), 1.0)


def fit(asked: Probe, weights: Mapping[str, float], held: Collection[str]) -> Fit:
    """How the terms held answer to the part of the prompt that they cover best."""

    def of(part: frozenset[str], fewest: int) -> Fit:
        shared = part.intersection(held)
        weight = math.fsum(weights.get(term, 1.0) for term in shared)
        enough = len(shared) >= fewest and weight >= LEAST_WEIGHT
        return Fit(weight / math.fsum(weights.get(term, 1.0) for term in part) if enough else 0.0, weight, shared)

    return max((of(*part) for part in asked.parts), key=lambda each: each[:2])


def best_passage(text: str, weights: Mapping[str, float]) -> set[str]:
    """The prompt's terms in the passage that has most of them, as a long text has every word somewhere."""
    held = [informative(piece).keys() & weights.keys() for piece in _HALF_PASSAGE.findall(text[:READ])]
    passages = (first | second for first, second in pairwise([*held, set()]))
    return max(passages, key=lambda terms: math.fsum(weights[term] for term in terms), default=set())


def _ends(text: str, width: int) -> str:
    return text if len(text) <= 2 * width else f"{text[:width]}\n{text[-width:]}"
