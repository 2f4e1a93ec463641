"""The text index: which entries hold which terms, in a contentless FTS5 table.

The caller owns connections and transactions. FTS5 writes a segment at every savepoint, and at every
statement that may abort after changing several rows, so a bulk load does without those.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import apsw

from neosiand.index import terms as analysis
from neosiand.index.ranking import PROSE_MARKS, matching, quoted, ranked
from neosiand.runtime import database

__all__ = ["SCHEMA", "Analysed", "Lexicon", "analyse", "containing", "insert", "purge", "ranked", "remove"]

SCHEMA = """
CREATE VIRTUAL TABLE IF NOT EXISTS text_terms USING fts5(
    terms, content='', contentless_delete=1, detail=none, tokenize="ascii tokenchars '_./:-^'"
);
INSERT INTO text_terms(text_terms, rank) VALUES ('hashsize', 8388608), ('automerge', 8);
CREATE VIRTUAL TABLE IF NOT EXISTS text_live_terms USING fts5vocab(text_terms, row);
CREATE TABLE IF NOT EXISTS text_entries(entry INTEGER PRIMARY KEY, grp INTEGER, prose INTEGER, bulk INTEGER);
CREATE INDEX IF NOT EXISTS text_entries_by_group ON text_entries(grp);
CREATE TABLE IF NOT EXISTS text_totals(id INTEGER PRIMARY KEY, entries, prose, bulk);
INSERT OR IGNORE INTO text_totals VALUES (1, 0, 0, 0);
CREATE TABLE IF NOT EXISTS text_vocabulary(word TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS text_survivors(word TEXT);
"""

CACHED_WORDS = 80_000
_MOST_SPELLINGS = 200
_MOST_PIECES = 6


class Analysed(NamedTuple):
    terms: bytes
    prose_size: int
    bulk_size: int
    spellings: list[str]  # that the vocabulary may lack


class Lexicon(dict[bytes, bytes]):
    """Raw word to its terms, for words whose spellings have been given out before.

    Use a new one when something that it analysed was not stored, and after `purge`.
    """

    def __init__(self) -> None:
        self.unsaved: list[str] = []

    def __missing__(self, raw: bytes) -> bytes:
        terms, spellings = analysis.analyse(raw.decode())
        self.unsaved += spellings
        line = " ".join(terms).encode()
        if len(self) >= CACHED_WORDS:
            self.clear()
        if len(line) <= 2 * analysis.LONGEST_WORD >= len(raw):
            self[raw] = line
        return line


def analyse(lexicon: Lexicon, prose: str, bulk: str) -> Analysed:
    """Repeats count in `prose`; of `bulk` only the presence of a term is kept."""
    data = analysis.prepared(prose)
    counts, prose_size = Counter(analysis.joined(data)), 0
    for words in analysis.raw_words(data):
        counts.update(b" ".join(map(lexicon.__getitem__, words)).split())
        prose_size += len(words)
    lines, frequent = [b" ".join(counts)], list(counts)
    for least, mark in PROSE_MARKS.items():
        if least > 1:
            frequent = [term for term in frequent if counts[term] >= least]
        lines.append(f"{mark} ".encode().join([*frequent, b""]))

    data = analysis.prepared(bulk)
    lines += analysis.file_names(data)
    distinct: set[bytes] = set()
    for words in analysis.raw_words(data):
        distinct.update(words)
    lines += map(lexicon.__getitem__, distinct)

    spellings, lexicon.unsaved = lexicon.unsaved, []
    return Analysed(b" ".join(lines), prose_size, len(distinct), spellings)


def insert(db: apsw.Connection, places: Sequence[tuple[int, int]], analysed: Sequence[Analysed]) -> None:
    """Each place is an entry and its group."""
    pairs = list(zip(places, analysed, strict=True))
    database.insert_new(db, "text_vocabulary", [(word,) for each in analysed for word in each.spellings])
    db.executemany("INSERT INTO text_entries VALUES (?, ?, ?, ?)", [(*place, *each[1:3]) for place, each in pairs])
    db.executemany(
        "INSERT INTO text_terms(rowid, terms) VALUES (?, ?)", [(place[0], each.terms) for place, each in pairs]
    )
    db.execute(
        "UPDATE text_totals SET entries = entries + ?, prose = prose + ?, bulk = bulk + ? WHERE id = 1",
        (len(pairs), sum(each.prose_size for each in analysed), sum(each.bulk_size for each in analysed)),
    )


def remove(db: apsw.Connection, entries: Sequence[int]) -> None:
    """Hide entries from every search. Their terms stay in the file until `purge`."""
    for entry in sorted(entries):
        if sizes := db.execute("SELECT prose, bulk FROM text_entries WHERE entry = ?", (entry,)).get:
            db.execute("DELETE FROM text_entries WHERE entry = ?", (entry,))
            db.execute("DELETE FROM text_terms WHERE rowid = ?", (entry,))
            db.execute(
                "UPDATE text_totals SET entries = entries - 1, prose = prose - ?, bulk = bulk - ? WHERE id = 1", sizes
            )


def purge(db: apsw.Connection) -> None:
    """Rewrite the index without the terms of removed entries. The file then needs a VACUUM."""
    # The vocabulary is emptied and refilled: a page that stays in use may keep stale copies of its rows.
    db.execute("""
        INSERT INTO text_terms(text_terms) VALUES ('optimize');
        INSERT INTO text_survivors
            SELECT term FROM text_live_terms WHERE EXISTS (SELECT 1 FROM text_vocabulary WHERE word = term);
        DELETE FROM text_vocabulary;
        INSERT INTO text_vocabulary SELECT word FROM text_survivors;
        DELETE FROM text_survivors;
    """)


def containing(db: apsw.Connection, terms: Sequence[str], groups: Collection[int] | None) -> set[int] | None:
    """A superset of the entries whose lower-cased text has every term as a substring; None if it cannot narrow."""
    needed = [clause for term in terms for clause in _clauses(db, term)]
    if not needed:
        return None
    expression = f"({' AND '.join(needed)}) OR {quoted(analysis.OPAQUE)}"
    return set(matching(db, expression, None if groups is None else json.dumps(list(groups))))


def _clauses(db: apsw.Connection, term: str) -> Iterator[str]:
    """FTS5 expressions that each hold for every entry containing `term`, opaque entries aside."""
    plain = analysis.unaccented(term)
    for match in sorted(analysis.WORD.finditer(plain), key=lambda match: -len(match[0]))[:_MOST_PIECES]:
        if match["unspaced"]:
            yield from map(quoted, analysis.pairs(match[0])[:_MOST_PIECES] or analysis.characters(match[0]))
            continue
        # A piece at the edge of the term may be part of a longer word, as may one before `++` or `#`.
        before = "" if match.start() else "*"
        after = "*" if plain[match.end() : match.end() + 1] in ("", "+", "#") else ""
        pattern = before + match[0].casefold()[: analysis.LONGEST_WORD + 1] + after
        rows = db.execute("SELECT word FROM text_vocabulary WHERE word GLOB ? LIMIT ?", (pattern, _MOST_SPELLINGS))
        spellings = [quoted(word) for (word,) in rows]
        if len(spellings) < _MOST_SPELLINGS:
            yield f"({' OR '.join(spellings) or quoted(analysis.OPAQUE)})"
