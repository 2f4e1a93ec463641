"""A note's prose as statements, each reduced to the words that carry its meaning. The word lists are English."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from neosiand.index.terms import STOP_WORDS, WORD, stem, unaccented
from neosiand.model import frontmatter

LONGEST_STATEMENT = 300  # characters
Shape = Literal["plain", "number", "name"]


def stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


NEGATIONS = frozenset({"not", "no", "never", "cannot", "without", "avoid", "neither", "none"})
SETTINGS = stems("production staging development local ci test linux macos windows android ios")
# Words that a rewording adds or drops freely.
_LIGHT = stems("""use get got live locate now currently always must need require please every each longer still shall
    keep kept store set via become switch move raise lower change note remember anymore instead prefer like run""")
_MEANT = frozenset({"before", "after", "off"})  # which search does without
_SPELLINGS = {
    **{word: str(n) for n, word in enumerate(re.split(" ", "zero one two three four five six seven eight nine ten"))},
    **{"built": "build", "written": "write", "wrote": "write", "sent": "send", "ran": "run", "made": "make"},
    **{"prod": "production", "dev": "development", "max": "maximum", "min": "minimum", "repo": "repository"},
    **{"db": "database", "config": "configuration", "permitted": "allowed"},
}
# Each of these is the other word, negated.
_OPPOSITES = {
    stem(negative): stem(positive)
    for negative, positive in re.findall(
        r"(\w+)/(\w+)",
        """disabled/enabled off/enabled forbidden/allowed prohibited/allowed banned/allowed disallowed/allowed
        denied/allowed excluded/included optional/required false/true rejects/accepts""",
    )
}
_FENCED = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.DOTALL | re.MULTILINE)
_MARKER = re.compile(r"(?:[-*+]|\d{1,3}[.)]) +(?:\[[ xX]\] +)?")
_SENTENCE_END = re.compile(r"(?<=[.!?;])(?<!e\.g\.)(?<!i\.e\.)\s+")
_TOKEN = re.compile(
    r"`[^`]+`|(?:~?/|--?|\.)?\w+(?:(?:[./@+]|:(?=\S)|,(?=\d{3})|(?<=\d)-|-(?=[\w-]{0,40}\d))+\w+)*|[:=]"
)
_CONTRACTION = re.compile(r"\b(?:ca|wo|(\w+?))n['\u2019]t\b", re.IGNORECASE)


class Word(NamedTuple):
    stem: str
    shape: Shape
    after: str  # the small word or mark before it, such as `with`, `is` or `:`


class Statement(NamedTuple):
    text: str
    words: tuple[Word, ...]
    stems: frozenset[str]
    negated: bool
    heading: frozenset[str]  # the stems of the heading above it
    settings: frozenset[str]  # those that its heading or its note's path names


def sentences(content: str) -> Iterator[tuple[str, str]]:
    """Each with its heading. Frontmatter, code blocks and questions have none."""
    for heading, block in _blocks(_FENCED.sub("", frontmatter.of_note(content)[1])):
        for text in _SENTENCE_END.split(block):
            if 0 < len(text) <= LONGEST_STATEMENT and not text.endswith("?"):
                yield text, heading


def statement(text: str, heading: str = "", path: str = "") -> Statement:
    words, negated = _words(text)
    above, settings = _context(heading, path)
    return Statement(text, words, frozenset([word.stem for word in words]), negated, above, settings)


def keywords(text: str) -> list[str]:
    """In order, the words that a like statement would have too, whatever its numbers and its sign."""
    words = dict.fromkeys(match[0].casefold() for match in WORD.finditer(unaccented(_CONTRACTION.sub("", text))))
    return [word for word in words if _read(word, True)[1:] in (("plain", False), ("name", False))]


def _blocks(body: str) -> Iterator[tuple[str, str]]:
    """Lines, with those of a wrapped sentence joined."""
    heading, indented_code = "", False
    block: list[str] = []
    for raw in [*body.splitlines(), ""]:
        line = raw.strip()
        marker = _MARKER.match(line)
        indented_code = raw.startswith(("    ", "\t")) and (indented_code or not (block or marker))
        if block and (marker or not line[:1].islower() or ":" in line[:30]):
            yield heading, " ".join(block)
            block = []
        if line.startswith("#"):
            heading = line[:LONGEST_STATEMENT]
        elif line and not indented_code:
            block.append(line[marker.end() :] if marker else line)


@lru_cache(maxsize=64)
def _context(heading: str, path: str) -> tuple[frozenset[str], frozenset[str]]:
    above, named = (frozenset(word.stem for word in _words(text)[0]) for text in (heading, re.sub(r"\W|_", " ", path)))
    return above, (above | named) & SETTINGS


def _words(text: str) -> tuple[tuple[Word, ...], bool]:
    words: list[Word] = []
    negated, after = False, ""
    if "n't" in text.lower() or "\u2019" in text:
        text = _CONTRACTION.sub(r"\1 not", text)
    tokens = _TOKEN.findall(unaccented(text))
    if len(tokens) > 1 and tokens[-1] == "on" and tokens[-2] in ("is", "are", "turned", ":", "="):
        tokens[-1] = "enabled"
    for place, token in enumerate(tokens):
        root, shape, negates = _read(token, place == 0)
        negated ^= negates
        if shape:
            words.append(Word(root, shape, after))
            after = ""
        elif root not in ("a", "an", "the", "now") and not negates:
            after = root
    return tuple(words), negated


@lru_cache(maxsize=4096)
def _read(token: str, first: bool) -> tuple[str, Shape | None, bool]:
    """A token's stem, its shape unless it is a small word, and whether it negates."""
    folded = token.strip("`").casefold()
    folded = _SPELLINGS.get(folded, folded)
    if token in (":", "=") or folded in NEGATIONS:
        return folded, None, folded in NEGATIONS
    if re.match(r"v?\d", folded):
        return folded.replace(",", "").removeprefix("v"), "number", False
    if not folded.isalpha():
        return folded, "name", False
    if folded in STOP_WORDS and folded not in _MEANT and not (len(token) > 1 and token == token.upper() != "IS"):
        return folded, None, False
    root = stem(folded)
    meant = _OPPOSITES.get(root, root)
    named = token[0] == "`" or not (token[first:].islower() or len(token) == first)
    return meant, None if meant in _LIGHT else "name" if named else "plain", meant != root
