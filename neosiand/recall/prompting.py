"""Recall at the prompt: the note or past fix that a typed prompt matches strongly, once a session."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import apsw
from msgspec import Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, label, quote_line
from neosiand.core.workspace import Workspace
from neosiand.host.settings import read_settings
from neosiand.index.catalog import Entry
from neosiand.index.snippets import snippet
from neosiand.memory.graph import Graph
from neosiand.memory.heat import Heat
from neosiand.model import frontmatter
from neosiand.model.time import age, from_micros, to_micros
from neosiand.model.turns import Turn
from neosiand.privacy.scrub import clean
from neosiand.protocol.errors import Refusal
from neosiand.recall import relevance
from neosiand.recall.relevance import PASSAGE, READ, Fit, Probe
from neosiand.runtime import database
from neosiand.store.interface import readable, turn_at

CANDIDATES = 8  # notes, and as many turns
MOST_READ = 3  # notes, and as many turns
MOST_OFFERED = 2
RUNNER_UP = 0.9  # of the best one's weight, for a second to be offered with it
FEWEST_TAUGHT = 6  # informative words in an answer that its question lacks
MOST_FAILURES, FAILURE = 2, 1200  # of a turn; characters of each
WIDTH = 320
PREVIEW = Budget(2000)
KEPT = timedelta(days=31)
HEADING = f"From memory, perhaps relevant. {QUOTING_RULE}"
_TABLES = """
CREATE TABLE IF NOT EXISTS offered(session, thing, at, PRIMARY KEY (session, thing)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS offered_by_time ON offered(at);
"""


class PromptRequest(Request):
    prompt: str


class Considered(Struct):
    place: str
    share: float
    words: list[str]
    injected: bool
    why: str


class Explanation(Struct):
    scope: str
    on: bool
    words: dict[str, float]  # the prompt's informative words, each with its weight
    considered: list[Considered]
    text: str


class _Evidence(NamedTuple):
    kind: str  # a key of relevance.NEEDED
    shown: str
    beside: list[str]  # what also counts towards a match


@dataclass
class _Candidate:
    entry: Entry
    kind: str
    fit: Fit  # by the index, until its text is read
    text: str = ""
    why: str = ""  # it is ruled out

    def order(self) -> tuple[float, bool, int]:
        return -round(self.fit.weight, 6), self.entry.type == "turn", -self.entry.at

    def judge(self, asked: Probe, weights: dict[str, float], evidence: _Evidence | str) -> None:
        if isinstance(evidence, str):
            self.why = evidence
            return
        held = relevance.best_passage(evidence.shown, weights)
        beside = (relevance.best_passage(text, weights) for text in evidence.beside)
        self.kind, self.fit, self.text = (
            evidence.kind,
            relevance.fit(asked, weights, held.union(*beside)),
            evidence.shown,
        )
        if held and len(self.text) > WIDTH:
            self.text = snippet(self.text, " ".join(sorted(map(asked.spellings.__getitem__, held))), width=WIDTH)

    def place(self, view: View) -> str:
        entry = self.entry
        return f"{entry.name} #{entry.turn}" if entry.turn else view.reference(entry.name, entry.path) or ""

    def explained(self, view: View, asked: Probe, injected: bool) -> Considered:
        fit = self.fit
        covers = f"covers {fit.share:.0%} of the prompt, and needs {fit.needed(self.kind):.0%}"
        why = self.why or (covers if fit.share else "shares too few words, or only common ones")
        words = sorted(asked.spellings[term] for term in fit.terms)
        return Considered(self.place(view), round(fit.share, 2), words, injected, why)


class PromptRecall:
    def __init__(self, workspace: Workspace, heat: Heat) -> None:
        self._workspace, self._heat = workspace, heat
        self._db = database.open_disposable(f"{workspace.home.work}/offered.db", _TABLES)
        self._lock = threading.Lock()

    @operation("context.prompt", Access.READ)
    def explain(self, caller: Caller, request: PromptRequest) -> Explanation:
        return self._choose(self._workspace.projects.view(caller), request.prompt, None, PREVIEW)[0]

    def offer(self, view: View, prompt: str, session: str, budget: Budget) -> tuple[str, Callable[[], None]]:
        """What to add to a prompt, and what to call once it has been handed over."""
        if not self._is_on():
            return "", lambda: None
        explanation, entries = self._choose(view, prompt, session, budget)
        return explanation.text, lambda: self._note(session, entries)

    def forget(self, session: str) -> None:
        """A compacted session has lost what it was offered."""
        with self._lock, suppress(apsw.Error):
            self._db.execute("DELETE FROM offered WHERE session = ?", (session,))

    def _is_on(self) -> bool:
        return bool(read_settings(self._workspace.home.settings)["recall"]["at_prompt"])

    def _choose(self, view: View, prompt: str, session: str | None, budget: Budget) -> tuple[Explanation, list[Entry]]:
        asked = relevance.probe(prompt)
        weights, candidates = self._weigh(view, asked, session)
        passing = [each for each in candidates if not each.why and each.fit.passes(each.kind)]
        on, lines, entries = self._is_on(), [HEADING], []
        for number, each in enumerate(passing):
            if number >= MOST_OFFERED or each.fit.weight < RUNNER_UP * passing[0].fit.weight:
                each.why = "another matches better"
            elif session and self._was_offered(session, each.entry):
                each.why = "this session has had it"
            elif not on:
                each.why = "recall.at_prompt is false"
            elif budget.cost([*lines, block := self._block(view, each)]) > budget.limit:
                each.why = "there is no room"
            else:
                lines.append(block)
                entries.append(each.entry)
        words = {asked.spellings[term]: round(weight, 2) for term, weight in weights.items()}
        rows = [each.explained(view, asked, each.entry in entries) for each in candidates]
        return Explanation(view.main.scope, on, words, rows, "\n".join(lines) if entries else ""), entries

    def _weigh(self, view: View, asked: Probe, session: str | None) -> tuple[dict[str, float], list[_Candidate]]:
        """Each word's weight, and every candidate. The index rules most out before any is read."""
        if len(asked.spellings) < relevance.FEWEST_WORDS:
            return dict.fromkeys(asked.spellings, 1.0), []
        with self._workspace.index.reading() as catalog:
            entries, counts = catalog.frequencies(asked.spellings)
            weights = {term: relevance.rarity(count, entries) for term, count in counts.items()}
            if not relevance.fit(asked, weights, [term for term in counts if counts[term]]).passes("note"):
                return weights, []
            notes = catalog.groups((), view.scopes)  # looked for apart, as many turns would crowd them out
            turns = catalog.groups(view.scopes) - notes - catalog.groups((), [session or ""])
            found = catalog.holding(counts, [notes, turns], CANDIDATES)
            retired = Graph(catalog, view).retired(self._workspace.clock()) if found else {}
        candidates = [
            _Candidate(entry, "fix" if entry.turn else "note", relevance.fit(asked, weights, held))
            for entry, held in found.items()
            if entry.type != "message"
        ]
        reads = Counter[str]()
        for each in sorted(candidates, key=_Candidate.order):
            if why := retired.get((each.entry.name, each.entry.path)):
                each.why = f"it is {why}"
            elif each.fit.passes(each.kind):
                reads[each.entry.type] += 1
                evidence = self._evidence(each.entry) if reads[each.entry.type] <= MOST_READ else "others match better"
                each.judge(asked, weights, evidence)
        return weights, sorted(candidates, key=_Candidate.order)

    def _evidence(self, entry: Entry) -> _Evidence | str:
        """From the store, as the index may lag behind an erasure; or why there is none."""
        store = self._workspace.store
        with suppress(Refusal, ValueError):
            if entry.type == "turn":
                if (turn := turn_at(store, entry.name, entry.turn)) and not turn.redacted:
                    return _of_turn(turn)
            elif (document := readable(store, entry.name, entry.path)) and not document.redacted:
                fields, body = frontmatter.of_note(document.content)
                description = str(fields.get("description") or "")
                text = clean(body.strip() or description, READ)
                return _Evidence("note" if len(text) <= PASSAGE else "long note", text, [f"{entry.path} {description}"])
        return "it is no longer in the store"

    def _block(self, view: View, candidate: _Candidate) -> str:
        entry, place, text = candidate.entry, candidate.place(view), candidate.text
        what, tool = ("answer", "recall_turn") if entry.turn else ("note", "memory view")
        when = age(from_micros(entry.at), self._workspace.clock())
        return f"[{place}] {what} by {label(entry.actor)}, {when}; {tool} has all of it\n{quote_line(text, WIDTH)}"

    def _was_offered(self, session: str, entry: Entry) -> bool:
        with self._lock:
            query = "SELECT 1 FROM offered WHERE (session, thing) = (?, ?)"
            return bool(self._db.execute(query, (session, _thing(entry))).get)

    def _note(self, session: str, entries: list[Entry]) -> None:
        now = self._workspace.clock()
        with self._lock, suppress(apsw.Error), self._db:
            self._db.execute("DELETE FROM offered WHERE at < ?", (to_micros(now - KEPT),))
            rows = [(session, _thing(entry), to_micros(now)) for entry in entries]
            self._db.executemany("REPLACE INTO offered VALUES (?, ?, ?)", rows)
        for entry in entries:
            if entry.type == "document":
                self._heat.note(entry.name, entry.path, session, now)


def _of_turn(turn: Turn) -> _Evidence | str:
    """The output of calls that worked is left out: it holds many words that the turn is not about."""
    question, answer = clean("\n".join(turn.said("user")), FAILURE), clean("".join(turn.said("assistant")[-1:]), READ)
    if turn.status in ("failed", "interrupted"):
        return "the turn was not finished"
    if len(relevance.informative(answer[:FAILURE]).keys() - relevance.informative(question).keys()) < FEWEST_TAUGHT:
        return "its answer says too little"
    failures = [done.result.text for done in turn.rounds() if done.result and done.failed][:MOST_FAILURES]
    return _Evidence("fix" if failures else "answer", answer, [question, *(clean(text, FAILURE) for text in failures)])


def _thing(entry: Entry) -> bytes:
    """A digest, as a note's path may repeat words that are later erased."""
    return hashlib.sha256(f"{entry.name} {entry.path} {entry.turn}".encode()).digest()[:12]
