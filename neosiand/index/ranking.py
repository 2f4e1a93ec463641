"""BM25 over the text index, reading a bounded number of postings.

A term has one posting list for "anywhere in the entry" and one for each of "at least 1, 2 and 4 times in
its prose". Short lists are read whole. Of a long list only the newest postings are read, and then those
that it shares with the rare terms or with all the other terms.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import log

import apsw
import msgspec

from neosiand.index.terms import query_terms

PROSE_MARKS = {1: "^1", 2: "^2", 4: "^4"}
"""The suffix of a term that occurs at least this often in the prose."""

MOST_TERMS = 48
_MOST_FREQUENT_TERMS = 6
_MOST_SEEDS = 3
_SAMPLE = 400
POSTINGS = 9000
"""Shared among a query's frequent terms: how far each one's lists are read."""
_FINALISTS = 200
_ENOUGH = 50  # entries with all of some terms, past which no fewer terms are tried
_K1, _B = 1.2, 0.5
_BULK_FREQUENCY = 0.35
_SMALL = 5000  # entries, up to which a search's own groups also say how common a term is
_OF_GROUPS = "grp IN (SELECT value FROM json_each(:groups))"
_ALL = (-(2**63), 2**63 - 1)
_IN_GROUPS = "(:groups IS NULL OR +grp IN (SELECT value FROM json_each(:groups)))"


@dataclass(slots=True)
class _Postings:
    """The known entries of one list. All from `horizon` up are known; None means that the list is whole."""

    token: str
    frequency: float
    entries: set[int]
    horizon: int | None


@dataclass(slots=True)
class _Term:
    text: str
    weight: float
    entries: float
    lists: list[_Postings]
    """Anywhere first, then the prose lists by rising frequency."""


def quoted(term: str) -> str:
    """A term as an FTS5 string. No term holds a quote."""
    return f'"{term}"'


def matching(
    db: apsw.Connection, expression: str, groups: str | None = None, limit: int = -1, span: tuple[int, int] = _ALL
) -> list[int]:
    """The newest entries within `span` that match. `groups` is a JSON array."""
    join = "" if groups is None else f"CROSS JOIN text_entries ON entry = text_terms.rowid AND {_IN_GROUPS}"
    found = db.execute(
        f"""SELECT group_concat(id) FROM (
            SELECT text_terms.rowid AS id FROM text_terms {join}
            WHERE text_terms MATCH :expression AND text_terms.rowid BETWEEN :low AND :high
            ORDER BY text_terms.rowid DESC LIMIT :limit)""",
        {"expression": expression, "groups": groups, "limit": limit, "low": span[0], "high": span[1]},
    ).get
    return msgspec.json.decode(f"[{found or ''}]", type=list[int])


def ranked(
    db: apsw.Connection, query: str, groups: Collection[int] | None, limit: int
) -> list[tuple[int, dict[str, float]]]:
    """Entries with any word of the query, with each term's score: best first, and the newer of equals first.

    Only the first `MOST_TERMS` terms count. A query without a letter or digit finds nothing.
    """
    total, prose, bulk = db.execute("SELECT entries, prose, bulk FROM text_totals").get
    wanted = None if groups is None else json.dumps(list(groups))
    chosen = _choose(db, query, total, wanted) if total and limit > 0 else []
    if not chosen:
        return []
    frequent = sum(entries >= _SAMPLE for entries, _, _ in chosen)
    depth = max(limit, POSTINGS // max(frequent, 4))
    terms = [
        _Term(term, weight, entries, lists) for entries, weight, term in chosen if (lists := _read(db, term, depth))
    ]

    if any(term.lists[0].horizon is not None for term in terms):
        _read_older(db, terms, wanted, min(limit, _ENOUGH), depth)
    scores = [
        (entry, _score(terms, entry, _norm(prose_size * total, prose), _norm(bulk_size * total, bulk)))
        for entry, prose_size, bulk_size in _finalists(db, terms, wanted, max(_FINALISTS, limit))
    ]
    return sorted(scores, key=lambda pair: (sum(pair[1].values()), pair[0]), reverse=True)[:limit]


def _choose(db: apsw.Connection, query: str, total: int, groups: str | None) -> list[tuple[float, float, str]]:
    """(estimated entries, weight, term), rarest first: all the rare terms and the weightiest of the rest."""
    first, last = db.execute("SELECT (SELECT min(entry) FROM text_entries), max(entry) FROM text_entries").get
    rare: list[tuple[float, float, str]] = []
    frequent: list[tuple[float, float, str]] = []
    size = 0 if groups is None else _count(db, f"text_entries WHERE {_OF_GROUPS} LIMIT {_SMALL + 1}", groups)
    for term, weight in list(query_terms(query).items())[:MOST_TERMS]:
        if sample := matching(db, quoted(term), limit=_SAMPLE):
            entries: float = len(sample)
            if entries == _SAMPLE:
                entries = min(total, entries * (last - first + 1) / (last - min(sample) + 1))
            share = entries / total
            # A project's own name, and its people's, are rare in the store and say little in the project.
            if 0 < size <= _SMALL and len(sample) > 1:
                among = f"json_each(:sample) AS s CROSS JOIN text_entries ON entry = s.value WHERE {_IN_GROUPS}"
                share = max(share, _count(db, among, groups, sample) / size)
            weight *= log(1 + (total * (1 - share) + 0.5) / (total * share + 0.5))
            (frequent if len(sample) == _SAMPLE else rare).append((entries, weight, term))
    return sorted(rare + sorted(frequent, key=lambda choice: -choice[1])[:_MOST_FREQUENT_TERMS])


def _count(db: apsw.Connection, rows: str, groups: str | None, sample: Sequence[int] = ()) -> int:
    given = {"groups": groups, "sample": json.dumps(sample)}
    return int(db.execute(f"SELECT count(*) FROM (SELECT 1 FROM {rows})", given).get)


def _read(db: apsw.Connection, term: str, depth: int) -> list[_Postings]:
    lists = []
    for frequency, mark in [(_BULK_FREQUENCY, ""), *PROSE_MARKS.items()]:
        token = quoted(term + mark)
        if not (found := matching(db, token, limit=depth)):
            break
        lists.append(_Postings(token, frequency, set(found), min(found) if len(found) == depth else None))
    return lists


def _read_older(db: apsw.Connection, terms: Sequence[_Term], groups: str | None, limit: int, depth: int) -> None:
    """Add the postings beyond the horizons that could still rank."""
    low, high = _ALL if groups is None else _span(db, groups)
    rare: list[_Term] = []
    for term in terms[:_MOST_SEEDS]:
        if term.lists[0].horizon is None and sum(other.entries for other in rare) + term.entries <= depth:
            rare.append(term)
    if seeds := " OR ".join(term.lists[0].token for term in rare):
        for postings in (postings for term in terms for postings in term.lists):
            if postings.horizon is not None:
                span = (low, min(high, postings.horizon))
                postings.entries.update(matching(db, f"({seeds}) AND {postings.token}", span=span))

    def gather(chosen: Sequence[_Term], level: int) -> int:
        """Learn the newest entries that are in this list of every chosen term."""
        if any(len(term.lists) <= level for term in chosen):
            return 0
        found = matching(db, " AND ".join(term.lists[level].token for term in chosen), groups, limit, (low, high))
        for term in chosen:
            term.lists[level].entries.update(found)
        return len(found)

    # The commonest terms are let go, half at a time, until enough entries have all the rest.
    for level in (1, 0):
        count = len(terms)
        while count > 1 and gather(terms[:count], level) < limit:
            count = (count + 1) // 2
        if count == 1:
            for term in terms:
                if term.lists[0].horizon is not None and gather([term], level) >= limit:
                    break


def _span(db: apsw.Connection, groups: str) -> tuple[int, int]:
    """The first and last entry of the groups, where they are few enough for that to be worth finding."""
    if groups.count(",") > 300:
        return _ALL
    low, high = db.execute(
        """SELECT min((SELECT min(entry) FROM text_entries WHERE grp = value)),
            max((SELECT max(entry) FROM text_entries WHERE grp = value)) FROM json_each(?)""",
        (groups,),
    ).get
    return low or 0, high or 0


def _finalists(db: apsw.Connection, terms: Sequence[_Term], groups: str | None, count: int) -> apsw.Cursor:
    """(entry, prose size, bulk size) of the best entries in the groups, had all been of average size."""
    rough: dict[int, float] = {}
    so_far = rough.get
    for term in terms:
        counted: set[int] = set()
        for postings in reversed(term.lists):
            gain = term.weight * _saturated(postings.frequency)
            for entry in postings.entries - counted:
                rough[entry] = so_far(entry, 0.0) + gain
            counted |= postings.entries
    best = sorted(sorted(rough, reverse=True), key=rough.__getitem__, reverse=True)
    return db.execute(
        f"""SELECT entry, prose, bulk FROM json_each(:best) AS best
        CROSS JOIN text_entries ON entry = best.value WHERE {_IN_GROUPS} LIMIT :count""",
        {"best": msgspec.json.encode(best).decode(), "groups": groups, "count": count},
    )


def _score(terms: Sequence[_Term], entry: int, prose_norm: float, bulk_norm: float) -> dict[str, float]:
    score = {}
    for term in terms:
        for postings in reversed(term.lists):
            if entry in postings.entries:
                norm = bulk_norm if postings is term.lists[0] else prose_norm
                score[term.text] = term.weight * _saturated(postings.frequency / norm)
                break
    return score


def _norm(size: int, average: int) -> float:
    return 1 - _B + _B * size / max(average, 1)


def _saturated(frequency: float) -> float:
    return frequency * (_K1 + 1) / (frequency + _K1)
