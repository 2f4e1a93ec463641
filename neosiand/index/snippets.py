"""What only the text itself can tell about a hit: where it matches best, and whether literally."""

import re
from bisect import bisect_right

from neosiand.index.terms import query_words, stem, unaccented

_NON_ASCII = re.compile(r"[^\x00-\x7f]{1,8}")
_WORDS_APART = re.compile(r"[\W_]+")
_MOST_NEEDLES = 32
_MOST_OCCURRENCES = 24


def snippet(text: str, query: str, *, exact: bool = False, width: int = 160) -> str:
    """One line of at most `width` characters around the best match, or from the start if there is none."""
    needles = dict.fromkeys(map(_fold, query.split() if exact else _literals(query)), 2.0)
    if not exact:
        for word, weight in query_words(query).items():
            needles.setdefault(_fold(_root(word)), weight)
        needles.setdefault(_fold(query.strip()), 2.0)
    folded, marks = _fold_with_marks(text)
    at = _best_place(folded, needles, width * 2 // 3)
    folded_at, text_at = marks[bisect_right(marks, at, key=lambda mark: mark[0]) - 1]
    return _line(text, min(len(text), text_at + at - folded_at), width)


def literal_bonus(text: str, query: str) -> float:
    """From 0 to 1: how much of the query is in the text as typed. Multiply a score by one plus this."""
    literals = _literals(query)
    phrase = query.split()
    if len(phrase) > 1:
        literals.append(" ".join(phrase))
    if not literals:
        return 0.0
    lowered = text.lower()
    return sum(literal.lower() in lowered for literal in literals) / len(literals)


def _literals(query: str) -> list[str]:
    """The chunks of a query whose punctuation is not that of a sentence."""
    chunks = (chunk.strip("?!,;\"'`").rstrip(".:") or chunk for chunk in query.split())
    return [chunk for chunk in chunks if _WORDS_APART.search(chunk.replace("'", ""))]


def _root(word: str) -> str:
    """What the forms of a word start with. A stem may end in letters of its own: `copy` gives `copi`."""
    root = stem(word)
    while not word.startswith(root):
        root = root[:-1]
    return root or word


def _fold(text: str) -> str:
    return unaccented(text).casefold()


def _fold_with_marks(text: str) -> tuple[str, list[tuple[int, int]]]:
    """The folded text, and (folded offset, original offset) after each change of length."""
    marks = [(0, 0)]

    def fold(match: re.Match[str]) -> str:
        folded = _fold(match[0])
        if len(folded) != len(match[0]):
            marks.append((marks[-1][0] + match.start() - marks[-1][1] + len(folded), match.end()))
        return folded

    return (text if text.isascii() else _NON_ASCII.sub(fold, text)).lower(), marks


def _best_place(folded: str, needles: dict[str, float], reach: int) -> int:
    """Where the stretch of `reach` characters with the most, and the rarest, needles starts."""
    found: list[tuple[int, str]] = []
    worth = {}
    for needle in [needle for needle in needles if needle][:_MOST_NEEDLES]:
        at, count = -1, 0
        while count < _MOST_OCCURRENCES and (at := folded.find(needle, at + 1)) >= 0:
            found.append((at, needle))
            count += 1
        worth[needle] = needles[needle] * (1 + 1 / (count + 1))
    found.sort()
    best, most, end = 0, 0.0, 0
    for index, (at, _) in enumerate(found):
        while end < len(found) and found[end][0] <= at + reach:
            end += 1
        value = sum(sorted(worth[needle] for needle in {needle for _, needle in found[index:end]}))
        if value > most:
            best, most = at, value
    return best


def _line(text: str, at: int, width: int) -> str:
    start, end = max(0, at - 4 * width), at + 8 * width
    before = " ".join((text[start:at] + "|").split())[:-1]
    after = " ".join(("|" + text[at:end]).split())[1:]
    room = max(width // 4, width - len(after))
    if start or len(before) > room:
        before = before[max(0, len(before) - room + 1) :]
        before = "…" + (before.partition(" ")[2] or before)
    line = " ".join((before + after).split())
    if len(line) > width or end < len(text):
        line = line[: max(0, width - 1)].rstrip() + "…"
    return line[:width]
