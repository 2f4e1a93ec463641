"""Which entries hold most of some terms. Cruder than ranking, and quick enough to ask at every prompt."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import apsw

from neosiand.index.ranking import PROSE_MARKS, matching, quoted

SAMPLE = 60  # postings from which a term's frequency is estimated
POSTINGS = 6000  # shared among the rarest terms, whose lists are read whole
LOOKED_UP = 1000  # entries, of which those in the wanted groups are kept
TOGETHER = (4, 3, 2)  # how many of the rarest terms are also looked for together, where some lists went unread


def frequencies(db: apsw.Connection, terms: Iterable[str]) -> tuple[int, dict[str, float]]:
    """The number of entries, and about how many of them hold each term."""
    total = int(db.execute("SELECT entries FROM text_totals").get)
    first, last = db.execute("SELECT (SELECT min(entry) FROM text_entries), max(entry) FROM text_entries").get
    counts: dict[str, float] = {}
    for term in terms:
        sample = matching(db, quoted(term), limit=SAMPLE)
        spread = (last - first + 1) / (last - min(sample) + 1) if len(sample) == SAMPLE else 1
        counts[term] = min(total, len(sample) * spread)
    return total, counts


def holding(
    db: apsw.Connection, counts: Mapping[str, float], pools: Iterable[Collection[int]], limit: int
) -> dict[int, set[str]]:
    """From each pool of groups, the entries with most terms, and the terms that each may hold.

    A term whose list was not read whole may be in any entry.
    """
    terms = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)
    lists: dict[str, set[int]] = {}
    votes, room = Counter[int](), POSTINGS
    for term in terms:
        if counts[term] >= room or len(found := matching(db, quoted(term), limit=room)) == room:
            break
        lists[term], room = set(found), room - len(found)
        votes.update(found)
        votes.update(matching(db, quoted(term + PROSE_MARKS[1])))  # tool output holds many words by chance
    leading = json.dumps(sorted(sorted(votes, reverse=True), key=votes.__getitem__, reverse=True)[:LOOKED_UP])
    query = """SELECT entry FROM json_each(?) AS leading CROSS JOIN text_entries ON entry = leading.value
        WHERE +grp IN (SELECT value FROM json_each(?)) LIMIT ?"""
    entries: list[int] = []
    for groups in (json.dumps(list(pool)) for pool in pools if pool):
        together: list[int] = []
        for count in TOGETHER if len(lists) < min(len(terms), max(TOGETHER)) else ():
            together = together or matching(db, " AND ".join(map(quoted, terms[:count])), groups, limit)
        entries += [*together, *(entry for (entry,) in db.execute(query, (leading, groups, limit)))]
    return {entry: {term for term in terms if term not in lists or entry in lists[term]} for entry in entries}
