"""Whether two statements repeat or contradict each other, judged by their words alone.

They repeat when they have the same words. They conflict when one negates the other, or when they say something of one
subject and differ only in its value. A difference in the subject or the setting makes them two facts.
"""

from typing import Literal

from neosiand.index.terms import stem
from neosiand.memory.statements import SETTINGS, Statement, Word, stems

Verdict = Literal["conflict", "duplicate"]
MOST_DIFFERENCES = 4  # words that either has and the other lacks

# What a value follows. `for` is not among them: it names a case.
_BEFORE_VALUE = stems("is are was be : = with in on at to from by as under use via every each run")
# What holds of many things at once, so that a second one contradicts nothing.
_MANY = stems("depends supports includes contains imports handles added fixed removed failed todo see works calls")
_HOLDS = stems("owns maintains leads approves")
_UNITS = stems("ms s second minute hour day week month year kb mb gb tb byte percent later newer")
_BOUNDS = stems("only except unless if when minimum maximum first last old new")
_ANTONYMS = [
    stems(group)
    for group in (
        "before after",
        "public private",
        "short long",
        "small large",
        "fast slow",
        "open closed",
        "ascending descending",
        "manually automatically",
        "lowercase uppercase",
        "stable flaky",
        "passes fails",
    )
]
_NEGATING_PREFIXES = ("un", "in", "im", "non", "a", "dis")


def compare(one: Statement, other: Statement) -> Verdict | None:
    shared = one.stems & other.stems
    if not shared or max(len(one.stems), len(other.stems)) - len(shared) > min(MOST_DIFFERENCES, 2 * len(shared)):
        return None
    if _apart(one, other, shared):
        return None
    left, right = ([word for word in each.words if word.stem not in shared] for each in (one, other))
    opposed = one.negated != other.negated
    if len(left) == len(right) == 1 and _opposite(left[0].stem, right[0].stem):
        # In front, an opposite picks another subject: public methods and private methods.
        return "conflict" if not opposed and left[0] != one.words[0] and right[0] != other.words[0] else None
    if not left or not right:
        if len(shared) < 2 or _reversed(one, other) or _narrows(left, one, other) or _narrows(right, other, one):
            return None
        return "conflict" if opposed else "duplicate" if len(shared) > 2 else None
    if one.negated or other.negated:
        return None
    return "conflict" if _revalued(one, other, left, right) else None


def _apart(one: Statement, other: Statement, shared: frozenset[str]) -> bool:
    """Whether where they stand gives them different subjects."""
    here, there = (each.settings | (each.stems & SETTINGS) for each in (one, other))
    if here - there and there - here:
        return True
    leans_on_heading = len(shared) < 3 or one.text.lower().startswith(("it ", "this ", "they "))
    return leans_on_heading and bool(one.heading and other.heading) and not one.heading & other.heading


def _opposite(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    prefixed = any(
        long.startswith(prefix) and short in (long[len(prefix) :], stem(long[len(prefix) :]))
        for prefix in _NEGATING_PREFIXES
    )
    return (prefixed and len(short) > 3) or any({one, other} <= group for group in _ANTONYMS)


def _reversed(one: Statement, other: Statement) -> bool:
    """Whether two things have changed places in an otherwise equal sentence: A calls B, and B calls A."""
    if [word.after for word in one.words[1:]] != [word.after for word in other.words[1:]]:
        return False
    return one.stems == other.stems and [word.stem for word in one.words] != [word.stem for word in other.words]


def _narrows(extra: list[Word], longer: Statement, shorter: Statement) -> bool:
    """Whether the words that only the longer one has make it say something else."""
    return len(extra) > len(shorter.stems) // 3 or any(
        word.shape != "plain" or word.stem in SETTINGS | _BOUNDS or word.after == "for" or word == longer.words[0]
        for word in extra
    )


def _revalued(one: Statement, other: Statement, left: list[Word], right: list[Word]) -> bool:
    shared = one.stems & other.stems
    leading = {
        word.stem for each, own in ((one, left), (other, right)) for word in each.words[: each.words.index(own[-1])]
    }
    if leading & _MANY and not all(word.shape == "number" for word in left + right):
        return False
    if _names_holder(one, left) or _names_holder(other, right):
        return len(left) == len(right) == 1 and len(shared) > 1
    ours, theirs = _value(one, left), _value(other, right)
    if not ours or not theirs:
        return False
    rest = [[word for word in own if word not in value] for own, value in ((left, ours), (right, theirs))]
    if any(word.stem in SETTINGS | _BOUNDS for word in rest[0] + rest[1]):
        return False
    numeric = ours[0].shape == "number", theirs[0].shape == "number"
    # One side may have a word more, as a rewording does. One on each side is most often another subject.
    return numeric[0] == numeric[1] and not all(rest) and len(rest[0] + rest[1]) <= (len(shared) > 1)


def _names_holder(statement: Statement, own: list[Word]) -> bool:
    """Whether it opens with the value: "Ada owns …", "Ada is the …"."""
    first, *rest = statement.words
    opens = own == [first] and statement.text.casefold().startswith(first.stem[:-1])
    return opens and bool(rest) and (rest[0].stem in _HOLDS or statement.text.split()[1:3] == ["is", "the"])


def _value(statement: Statement, own: list[Word]) -> list[Word]:
    """The run of its own words that reads as a value: a number with its unit, a name, or the complement."""
    words = statement.words
    starts = [place for place, word in enumerate(words) if word in own and not _names_case(words[place:])]
    for start in sorted(starts, key=lambda place: (words[place].shape != "number", words[place].shape != "name")):
        word, end = words[start], start + 1
        while end < len(words) and words[end] in own and _continues(word, words[end]):
            end += 1
        last = end == len(words)
        if word.shape == "number":
            fits = start > 0 or bool(word.after)
        elif start == 0:
            fits = word.after == "use" and not last and words[end].after in ("to", "for", "as")
        elif word.shape == "name":
            fits = last or (word.after in _BEFORE_VALUE and bool(words[end].after))
        else:
            fits = word.after in _BEFORE_VALUE and (last or (word.after == "use" and bool(words[end].after)))
        if fits:
            return list(words[start:end])
    return []


def _names_case(words: tuple[Word, ...]) -> bool:
    """`for uploads` does, and `for 90 days` does not."""
    return words[0].after == "for" and not any(word.stem in _UNITS for word in words[1:2])


def _continues(first: Word, word: Word) -> bool:
    return word.stem in _UNITS or word.shape == "number" if first.shape == "number" else not word.after
