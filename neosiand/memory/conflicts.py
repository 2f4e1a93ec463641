"""Notes that may repeat or contradict each other. They are nominated to whoever can judge, and never changed."""

import heapq
import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice, zip_longest

import structlog
from msgspec import Struct

from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, label, quote_line
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog
from neosiand.index.notes import Key
from neosiand.memory.comparing import MOST_DIFFERENCES, Verdict, compare
from neosiand.memory.graph import Graph
from neosiand.memory.statements import LONGEST_STATEMENT, Statement, keywords, sentences, statement
from neosiand.model.documents import Document, kind_of
from neosiand.model.notes import RETIRING, SUPERSEDES, facts_of
from neosiand.privacy.scrub import scrub
from neosiand.runtime.faults import fault
from neosiand.store.interface import readable

# What one write may cost, whatever the size of the store.
MOST_TOLD = 3
MOST_ADDED = 24  # statements
LOOKUP_SECONDS = 0.002  # of processor time, after which no further lookup starts
FEWEST_LOOKUPS = 2
MOST_HITS = 24  # of each, newest first
MOST_CANDIDATES = 3  # notes
MOST_COMPARED = 8  # statements of each
LEAST_SHARE = 0.1  # of such a statement's words that the write has too
MOST_READ = 32_000  # characters of a note
# In a survey, how many earlier statements a word leads to.
MOST_PER_WORD = 16

log = structlog.get_logger()


class Nomination(Struct, frozen=True):
    kind: Verdict
    path: str
    statement: str
    other_path: str
    other_statement: str


def advice(workspace: Workspace, view: View, old: Document | None, new: Document) -> str | None:
    """What to tell a writer about the statements that a write added."""
    try:
        found = _of_write(workspace, view, old, new)
    except Exception as error:  # the write has landed, and must be reported so
        log.error("conflict check failed", **fault(error))
        return None
    if not found:
        return None
    lines = []
    for each in found:
        verb = "contradict" if each.kind == "conflict" else "repeat"
        lines.append(f"This may {verb} {label(each.other_path)}. Yours, then that note's:")
        lines += [quote_line(text, LONGEST_STATEMENT) for text in (each.statement, each.other_statement)]
    remedy = (
        "Both notes are kept. If one is wrong or needless, edit or delete it, or retire the whole of the other by "
        f"adding `supersedes: {label(found[0].other_path)}` to this note's frontmatter. If both hold, do nothing."
    )
    return "\n".join([*lines, f"{remedy} {QUOTING_RULE}"])


def survey(workspace: Workspace, view: View, without: set[Key]) -> list[Nomination]:
    """Every nomination among the mounts' notes but those `without`, conflicts first. `path` is the later note."""
    with workspace.index.reading() as catalog:
        notes = [note for scope in view.scopes for note in catalog.notes.all(scope) if note.key not in without]
    stated = [
        (view.reference(*note.key) or "", statement(*sentence, note.path))
        for note in sorted(notes, key=lambda note: (note.at, note.path))
        if kind_of(*note.key) == "note" and (document := readable(workspace.store, *note.key))
        for sentence in sentences(scrub(document.content))
    ]
    return _distinct(_among(stated))


def _among(stated: list[tuple[str, Statement]]) -> Iterator[Nomination]:
    """Two statements that differ in few words share one of their rarest, so only those are looked up."""
    counts = Counter(word for _, each in stated for word in each.stems)
    earlier: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=MOST_PER_WORD))
    first: dict[object, int] = {}
    for number, (path, own) in enumerate(stated):
        # Copies of a statement are paired with its first, and not with each other.
        if (original := first.setdefault(own[1:], number)) != number:
            others = [original]
        else:
            rarest = sorted(own.stems, key=lambda word: (counts[word], word))[: MOST_DIFFERENCES + 1]
            others = sorted({other for word in rarest for other in earlier[word]}, reverse=True)
            for word in rarest:
                earlier[word].append(number)
        for other_path, other in (stated[other] for other in others):
            if other_path != path and (kind := compare(own, other)):
                yield Nomination(kind, path, own.text, other_path, other.text)


def _of_write(workspace: Workspace, view: View, old: Document | None, new: Document) -> list[Nomination]:
    if kind_of(new.scope, new.path) != "note":
        return []
    before = {text for text, _ in _sentences(old)} if old else set()
    fresh = (sentence for sentence in _sentences(new) if sentence[0] not in before)
    added = [statement(*sentence, new.path) for sentence in islice(fresh, MOST_ADDED)]
    if not added:
        return []
    with workspace.index.reading() as catalog:
        path = view.reference(new.scope, new.path) or ""
        found = [
            (key, Nomination(kind, path, own.text, view.reference(*key) or "", other.text))
            for key in _candidates(catalog, view, (new.scope, new.path), added)
            if (note := readable(workspace.store, *key))
            for other in _nearest(note, added)
            for own in added
            if (kind := compare(own, other))
        ]
        retired = _retired(catalog, view, new, workspace.clock()) if found else set()
    if (new.scope, new.path) in retired:
        return []
    return _distinct(nomination for key, nomination in found if key not in retired)[:MOST_TOLD]


def _candidates(catalog: Catalog, view: View, own: Key, added: list[Statement]) -> list[Key]:
    """The notes that have a statement's opening or closing words, since its value may be at either end.

    Ranked search would weigh every turn in the store, at several times the cost of the write.
    """
    rounds = zip_longest(*(_lookups(each) for each in added))
    lookups = dict.fromkeys(words for each in rounds for words in each if words)
    groups = catalog.groups((), view.scopes)
    scores: defaultdict[Key, float] = defaultdict(float)
    deadline = time.thread_time() + LOOKUP_SECONDS
    for done, words in enumerate(lookups):
        if done >= FEWEST_LOOKUPS and time.thread_time() > deadline:
            break
        if len(words) == 1 and len(scores) >= MOST_CANDIDATES:
            continue  # one word alone is the dearest lookup, and says the least
        hits = islice(catalog.containing(words, groups), MOST_HITS)
        keys = [key for hit in hits if hit.type == "document" and (key := (hit.name, hit.path)) != own]
        for key in keys:
            scores[key] += 1 / len(keys)
    notes = (key for key in sorted(scores, key=scores.__getitem__, reverse=True) if kind_of(*key) == "note")
    return list(islice(notes, MOST_CANDIDATES))


def _lookups(own: Statement) -> list[tuple[str, ...]]:
    words = tuple(f" {word} " for word in keywords(own.text))  # the spaces ask for whole words
    singles = [(word,) for word in sorted(words, key=len, reverse=True)[:3]]
    return [words[: 1 if len(own.words) < 3 else 2], words[-2:], *singles]


def _sentences(note: Document) -> Iterator[tuple[str, str]]:
    return sentences(scrub(note.content[:MOST_READ]))


def _nearest(note: Document, added: list[Statement]) -> list[Statement]:
    """Reading a statement costs more than finding the starts of words in it, so only the likeliest are read."""
    starts = {word[:4] for each in added for word in each.stems}

    def share(sentence: tuple[str, str]) -> float:
        words = re.findall(r"\w+", sentence[0].casefold())
        return sum([word[:4] in starts for word in words]) / (len(words) + 1)

    likeliest = heapq.nlargest(MOST_COMPARED, ((share(sentence), sentence) for sentence in _sentences(note)))
    return [statement(*sentence, note.path) for part, sentence in likeliest if part >= LEAST_SHARE]


def _retired(catalog: Catalog, view: View, new: Document, now: datetime) -> set[Key]:
    """With what the note just written retires, of which the index may not know yet."""
    graph, key, facts = Graph(catalog, view), (new.scope, new.path), facts_of(new.content)
    retired = set(graph.retired(now))
    for link in facts.links:
        if link.relation in RETIRING and (other := graph.resolve(key, link)):
            retired.add(other.key if link.relation == SUPERSEDES else key)
    return retired | ({key} if facts.expires_at and facts.expires_at <= now else set())


def _distinct(found: Iterable[Nomination]) -> list[Nomination]:
    """Conflicts first. Of two notes that repeat each other, one pair of statements is enough."""
    kept: dict[object, Nomination] = {}
    for each in found:
        kept.setdefault(each if each.kind == "conflict" else (each.path, each.other_path), each)
    return sorted(kept.values(), key=lambda each: each.kind)
