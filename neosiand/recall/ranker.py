"""The one ranker over turns, notes and messages. It weighs a few hundred candidates from the text index.

An entry's own words count most. A turn also gains from its neighbours, as an answer seldom repeats the question,
and from how much of the query its whole session covers. Then come the time that the query names, and length.
With embeddings, the nearest entries are candidates too, and each gains by how near it is.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from neosiand.index.catalog import Catalog, Entry
from neosiand.index.ranking import MOST_TERMS
from neosiand.index.terms import query_terms, query_words
from neosiand.model.time import to_micros
from neosiand.recall.periods import Period, period_in
from neosiand.semantic.questions import Likeness

CANDIDATES = 200
SPREADING = 40  # of the best candidates, whose neighbours are candidates too
QUESTION_WORDS = 3  # from which a hit need not hold a word of the query itself
NEIGHBOURS = {1: 0.5, 2: 0.25, -1: 0.25, -2: 0.25}  # what a turn passes on, by how far after it the other is
MOST_GAINED = 0.6
SESSION = 0.5
PERIOD = 1.0
TOLD_LATER = timedelta(days=7)  # people speak of a day for a while after it
LENGTH = 0.3
NOTE = 1.5  # a note has no neighbours to gain from, and was written to be found
MEANING = 3.0
PRIORS_WITH_MEANING = 2.0  # scores then spread wider, and time and length keep up
NEAR = 0.35  # the cosine from which an entry is a hit by meaning alone
IDENTIFIER = re.compile(r"\w[_/]\w|[a-z][A-Z]|[A-Za-z]\d")

Compare = Callable[[str, Collection[int] | None, list[int]], dict[int, Likeness]]


class Scored(NamedTuple):
    entry: Entry
    score: float
    terms: dict[str, float]  # the query's terms that it holds itself, each with its part of the words' score


def rank(
    catalog: Catalog,
    query: str,
    groups: Collection[int] | None,
    now: datetime,
    limit: int,
    allowed: Callable[[Entry], bool] = lambda entry: True,
    compare: Compare | None = None,
) -> list[Scored]:
    period = period_in(query, now)
    words = query.replace(period.phrase, " ") if period and query_words(query.replace(period.phrase, " ")) else query
    matches = catalog.matches(words, groups, max(CANDIDATES, 2 * limit))
    if period and words is not query:  # in a long history, the best of that time may not be among the best of all
        then = catalog.groups_active(period.start, period.end + TOLD_LATER)
        matches |= catalog.matches(words, then if groups is None else then & set(groups), SPREADING)
    best = max((sum(terms.values()) for terms in matches.values()), default=1.0)
    own = {entry: sum(terms.values()) / best for entry, terms in matches.items()}
    entries = {(entry.name, entry.path, entry.turn): entry for entry in own}
    if len(query_words(words)) >= QUESTION_WORDS:
        leading = [
            entry for entry in sorted(own, key=own.__getitem__, reverse=True)[:SPREADING] if entry.type == "turn"
        ]
        places = {(entry.name, "", entry.turn + step) for entry in leading for step in NEIGHBOURS} - entries.keys()
        entries |= {(entry.name, entry.path, entry.turn): entry for entry in catalog.entries_at(places)}
    one_word, ids = len(words.split()) == 1, {entry.id for entry in entries.values()}
    is_literal = (one_word and not words.strip().isalpha()) or _has_identifier(words, matches)
    likeness = compare(words, groups, [] if one_word else list(ids)) if compare and not is_literal else {}
    near = catalog.entries({id for id, like in likeness.items() if like.cosine >= NEAR} - ids)
    if one_word:  # whatever holds it comes before whatever is only like it
        scored = [Scored(entry, likeness[entry.id].cosine / 100, {}) for entry in filter(allowed, near)]
        meaning = {}
    else:
        entries |= {(entry.name, entry.path, entry.turn): entry for entry in near}
        scored, meaning = [], _meaning(likeness, sorted(entries.values(), key=lambda entry: -own.get(entry, 0.0)))
    sessions = _coverage(matches)
    for entry in filter(allowed, entries.values()):
        score = own.get(entry, 0.0)
        if entry.type == "turn":
            beside = ((entries.get((entry.name, "", entry.turn - step)), share) for step, share in NEIGHBOURS.items())
            # However many neighbours repeat a word, they do not outweigh a turn that says it all.
            score += min(sum(own.get(other, 0.0) * share for other, share in beside if other), MOST_GAINED)
        else:
            score *= NOTE
        score += meaning.get(entry, 0.0) + SESSION * sessions.get((entry.name, entry.path), 0.0)
        prior = LENGTH * math.log(1 + min(entry.words, 200) / 10) + (PERIOD * _nearness(entry, period) if period else 0)
        scored.append(Scored(entry, score + prior * (PRIORS_WITH_MEANING if meaning else 1), matches.get(entry, {})))
    return sorted(scored, key=lambda each: (-round(each.score, 6), -each.entry.at))


def _has_identifier(query: str, matches: dict[Entry, dict[str, float]]) -> bool:
    """Whether some entry holds an identifier of the query. That is better evidence than any likeness."""
    names = [query_terms(word).keys() for word in query.split()[:MOST_TERMS] if IDENTIFIER.search(word)]
    return any(name <= terms.keys() for name in names for terms in matches.values())


def _meaning(likeness: dict[int, Likeness], by_words: list[Entry]) -> dict[Entry, float]:
    """An entry that has no vector yet is taken to rank by meaning where it ranks by words."""
    if not likeness:
        return {}
    known = {id: MEANING * max(like.whole + like.by_word, 0.0) for id, like in likeness.items()}
    ladder = sorted(known.values(), reverse=True)
    return {entry: known.get(entry.id, ladder[min(place, len(ladder) - 1)]) for place, entry in enumerate(by_words)}


def _coverage(matches: dict[Entry, dict[str, float]]) -> dict[tuple[str, str], float]:
    """For each conversation or document, from 0 to 1, how well it answers to all the terms together."""
    found: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for entry, terms in matches.items():
        for term, score in terms.items():
            found[entry.name, entry.path][term].append(score)
    totals = {key: sum(max(each) * (1.5 - 0.5 / len(each)) for each in terms.values()) for key, terms in found.items()}
    best = max(totals.values(), default=1.0)
    return {key: total / best for key, total in totals.items()}


def _nearness(entry: Entry, period: Period) -> float:
    start, end = to_micros(period.start), to_micros(period.end)
    if entry.at < start:
        return 0.0
    return 1.0 if entry.at < end else max(0.7 * (1 - (entry.at - end) / (TOLD_LATER / timedelta(microseconds=1))), 0.0)
