"""Turn text and queries into index terms.

A word is indexed as itself (folded), as its stem, and as the stems of its identifier parts. Scripts
written without spaces are indexed as single characters and neighbouring pairs. Changing any rule here
calls for a rebuild of the index.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

import Stemmer  # type: ignore[import-not-found]

OPAQUE = "^"
"""Stands for text that the vocabulary does not spell out, so that substring search always checks its entry."""
LONGEST_WORD = 64
PART_WEIGHT = 0.4

_STOP_WORDS = """a about after again all also am an and any are as at be because been before being both but by can
could d did do does doing done each for from had has have having he her here hers him his how i if in into is it its
just ll m may me might my no nor not of on or our ours re s she should so some such t than that the their theirs them
then there these they this those to too us ve very was we were what when where which while who whom whose why will
with would you your yours"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# Thai, Lao, Myanmar, Hangul, Khmer, kana and Han.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
# Indic vowel signs belong to their word, though `\w` leaves them out.
WORD = re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|(?:[^\W{_UNSPACED}]++|[\u0900-\u0963\u0970-\u0dff])++")
_LOOSE_HANGUL = re.compile("[\u1100-\u11ff\u3130-\u318f\u3200-\u327f\uffa0-\uffdc]")
_PART_BREAK = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z][a-zA-Z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINED = re.compile(rb"\b(\w{1,64}+[./:-])(?=(\w{1,64}+)\b)")
_FILE_NAME = re.compile(rb"/(\w{1,64}+\.\w{1,8}+)\b")

_WORD_BYTES = (ascii_letters + digits + "_").encode() + bytes(range(128, 256))
_SEPARATORS_TO_SPACES = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(256))
_BASE64_MASK = bytes(chr(byte) in ascii_letters + digits + "+/_-" for byte in range(256))
_BASE64_LINE = b"\1" * 60
# Each begins with its rare mark, which `re` finds quickly.
_SPELLED_OUT = ((b"+", re.compile(rb"\+\+"), b"_pp "), (b"#", re.compile(rb"#(?<=[CcF]#)"), b"_sharp "))
_TOO_LONG = b" " + b"x" * (LONGEST_WORD + 1) + b" "
_SLICE = 1 << 18


def unaccented(text: str) -> str:
    """Drop accents and compatibility forms, character by character, so that a substring stays one."""
    if text.isascii():
        return text
    return "".join([char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)])


def stem(word: str) -> str:
    # A stemmer is cheap to make and may not be shared between threads.
    return str(Stemmer.Stemmer("english", 0).stemWord(word.replace("_", "") or word))


def parts(word: str) -> list[str]:
    """The folded parts of an identifier; none for a plain word."""
    found = [part.casefold() for part in _PART_BREAK.split(word) if part]
    return found if len(found) > 1 else []


def characters(run: str) -> list[str]:
    return list(unicodedata.normalize("NFC", run))


def pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(characters(run))]


def analyse(raw: str) -> tuple[list[str], list[str]]:
    """The terms of one raw word, and those of them that belong in the vocabulary."""
    terms = [OPAQUE] if _LOOSE_HANGUL.search(raw) else []
    spellings = []
    for match in WORD.finditer(unaccented(raw)):
        word, folded = match[0], match[0].casefold()
        if match["unspaced"]:
            terms += characters(word) + pairs(word)
        elif len(folded) > LONGEST_WORD:
            terms.append(OPAQUE)
        else:
            spellings.append(folded)
            terms += {folded, stem(folded), *map(stem, parts(word))}
    return terms, spellings


def prepared(text: str) -> bytes:
    """Text as the functions below take it: without base64, and with `C++` and its like made words."""
    data = _without_base64(text.encode(errors="replace"))
    for mark, symbol, spelling in _SPELLED_OUT:
        if mark in data:
            data = symbol.sub(spelling, data)
    return data


def _without_base64(data: bytes) -> bytes:
    mask = data.translate(_BASE64_MASK) + b"\0"
    kept, done, end = [], 0, 0
    while (start := mask.find(_BASE64_LINE, end)) >= 0:
        end = mask.index(0, start)
        run = data[start:end]
        # Paths and identifiers are mostly of one case; base64 is two fifths of each.
        if all(
            len(run.translate(None, case.encode())) < 0.78 * len(run) for case in (ascii_lowercase, ascii_uppercase)
        ):
            kept.append(data[done:start])
            done = end
    return _TOO_LONG.join([*kept, data[done:]])


def raw_words(data: bytes) -> Iterator[list[bytes]]:
    """The runs between ASCII separators, a slice at a time to bound memory."""
    spaced, start = data.translate(_SEPARATORS_TO_SPACES), 0
    while (end := spaced.find(b" ", start + _SLICE)) >= 0:
        yield spaced[start:end].split()
        start = end
    yield spaced[start:].split()


def joined(data: bytes) -> list[bytes]:
    """Each two words with one mark between them: `a/b.py` gives `a/b` and `b.py`."""
    marked = b" ".join([word for word in data.split() if not word.isalnum()])  # the others only slow the pattern
    return [first + second for first, second in _JOINED.findall(marked.lower())]


def file_names(data: bytes) -> list[bytes]:
    """The part of `joined` that is quick enough to find in tool output."""
    return [name.lower() for name in _FILE_NAME.findall(data)]


def query_words(query: str) -> dict[str, float]:
    """The folded words of a query with their weights. Stop words count only when nothing else does."""
    words: dict[str, float] = {}
    for match in WORD.finditer(unaccented(prepared(query).decode())):
        word = match[0]
        if match["unspaced"]:
            words |= dict.fromkeys(characters(word), PART_WEIGHT) | dict.fromkeys(pairs(word), 1.0)
        elif len(word) <= LONGEST_WORD:
            words = dict.fromkeys(parts(word), PART_WEIGHT) | words | {word.casefold(): 1.0}
    return {word: weight for word, weight in words.items() if word not in STOP_WORDS} or words


def query_terms(query: str) -> dict[str, float]:
    """The terms to look up for a query, with their weights. Empty if it is all punctuation."""
    weights = {pair.decode(): 1.0 for pair in joined(prepared(query))}
    for word, weight in query_words(query).items():
        term = stem(word)
        weights[term] = max(weight, weights.get(term, 0.0))
    return weights
