"""One search over turns, notes and messages: ranked, or exact."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, operation
from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, label, quote_line
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog, Entry
from neosiand.index.snippets import literal_bonus, snippet
from neosiand.index.terms import query_terms
from neosiand.index.writer import turn_texts
from neosiand.mailbox.inbox import show
from neosiand.model.messages import Message
from neosiand.model.time import from_micros
from neosiand.privacy.scrub import scrub
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.protocol.text import inert
from neosiand.recall.turns import Touch, Turns, WhyRequest, touching
from neosiand.store.interface import turn_at

LONGEST_QUERY = 4096
MOST_TOUCHES = 200  # of a file, the newest that a search with `file` covers
MOST_FOR_A_MODEL = 50
FOR_A_MODEL = Budget(28_000)
SECOND_LOOK = 20  # the fewest hits whose text is read, to favour literal matches


class SearchRequest(Request):
    query: Annotated[str, Meta(max_length=LONGEST_QUERY)]
    exact: bool = False
    all_projects: bool = False
    conversations: list[str] | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 20
    file: str | None = None


class HistoryQuery(Request):
    query: Annotated[str, Meta(max_length=LONGEST_QUERY)] = ""
    conversation: str | None = None
    limit: Annotated[int, Meta(ge=1)] = 10
    file: str | None = None
    exact: bool = False
    all_projects: bool = False


class _Hit(Struct, kw_only=True, tag_field="type"):
    scope: str | None
    created_at: datetime
    actor: str | None
    snippet: str
    score: float | None


class TurnHit(_Hit, tag="turn"):
    conversation_id: str
    turn: int
    annotations: list[str]


class DocumentHit(_Hit, tag="document"):
    path: str
    reference: str | None


class MessageHit(_Hit, tag="message"):
    message_id: str
    conversation_id: str | None
    turn: int | None
    status: str
    annotation: str


class SearchResult(Struct):
    query: str
    conversations: list[str] | None
    limit: int
    hits: list[TurnHit | DocumentHit | MessageHit]
    client: str | None = None


class _Found(NamedTuple):
    entry: Entry
    text: str
    message: Message | None = None
    score: float | None = None


class Search:
    def __init__(self, workspace: Workspace, turns: Turns) -> None:
        self._workspace, self._turns = workspace, turns

    @operation("search.text", Access.READ)
    def search_text(self, caller: Caller, request: HistoryQuery) -> Answer:
        limit = min(request.limit, MOST_FOR_A_MODEL)
        if request.file and not request.query.strip():
            touches = self._turns.why(caller, WhyRequest(request.file, limit)).turns
            blocks = [
                _block(f"{t.conversation_id} #{t.turn}", t, f"{t.action}, asked: {t.request or '-'}") for t in touches
            ]
        else:
            conversations = [request.conversation] if request.conversation else None
            asked = SearchRequest(
                request.query, request.exact, request.all_projects, conversations, limit, request.file
            )
            blocks = list(map(_hit_block, self.search(caller, asked).hits))
        if not blocks:
            return Answer("No match." + " all_projects=true searches the other projects." * (not request.all_projects))
        return Answer("\n".join([QUOTING_RULE, *FOR_A_MODEL.take(blocks)]))

    @operation("search", Access.READ)
    def search(self, caller: Caller, request: SearchRequest) -> SearchResult:
        if not (query := request.query.strip()):
            raise Refusal("value_error", "the query is empty", "give at least one word")
        view = self._workspace.projects.view(caller)
        exact = request.exact or not query_terms(query)  # punctuation alone has no words to rank
        with self._workspace.index.reading() as catalog:
            groups: set[int] | None
            if request.conversations is not None:
                groups = catalog.groups((), [names.check("conversation id", name) for name in request.conversations])
            else:
                groups = None if request.all_projects else catalog.groups(view.scopes)
            if request.file:
                turns = itertools.islice(touching(catalog, view.scopes, caller.directory, request.file), MOST_TOUCHES)
                only = {entry.id: entry for entry, _ in turns}
                matches = self._among(catalog, only, query, exact)
            elif exact:
                matches = self._exact(catalog.containing(query.lower().split(), groups), query)
            else:
                matches = self._ranked(catalog.ranked(query, groups, max(request.limit, SECOND_LOOK)), query)
            found = list(itertools.islice(matches, request.limit))
            hits = [self._hit(catalog, view, each, snippet(each.text, query, exact=exact)) for each in found]
        return SearchResult(request.query, request.conversations, request.limit, hits)

    def _ranked(self, scored: Iterable[tuple[Entry, float]], query: str) -> Iterable[_Found]:
        rescored = [
            found._replace(score=round(score * (1 + literal_bonus(found.text, query)), 4))
            for entry, score in scored
            if (found := self._read(entry, exact=False))
        ]
        return sorted(rescored, key=lambda found: -(found.score or 0))

    def _exact(self, candidates: Iterable[Entry], query: str) -> Iterable[_Found]:
        """Every term is somewhere in the text, in any letter case."""
        terms = query.lower().split()
        for entry in candidates:
            if (found := self._read(entry, exact=True)) and all(map(found.text.lower().__contains__, terms)):
                yield found

    def _among(self, catalog: Catalog, only: dict[int, Entry], query: str, exact: bool) -> Iterable[_Found]:
        if exact:
            return self._exact(only.values(), query)
        scored = catalog.ranked(query, catalog.groups((), [entry.name for entry in only.values()]), 10 * MOST_TOUCHES)
        return self._ranked((pair for pair in scored if pair[0].id in only), query)

    def _read(self, entry: Entry, *, exact: bool) -> _Found | None:
        """The index holds no text, so it comes from the store. None if that has changed meanwhile."""
        store = self._workspace.store
        with suppress(Refusal, ValueError):
            if entry.type == "turn":
                if (turn := turn_at(store, entry.name, entry.turn)) and not turn.redacted:
                    return _Found(entry, scrub("\n".join(turn_texts(turn))))
            elif (document := store.read(entry.name, entry.path)) and not document.redacted:
                if entry.type == "document":
                    return _Found(entry, scrub(f"{document.content}\n{entry.path}" if exact else document.content))
                message = Message.parse(document)
                return _Found(entry, scrub(message.search_text()), message)
        return None

    def _hit(self, catalog: Catalog, view: View, found: _Found, line: str) -> TurnHit | DocumentHit | MessageHit:
        entry, now = found.entry, self._workspace.clock()
        common: dict[str, Any] = {
            "created_at": from_micros(entry.at),
            "actor": entry.actor,
            "snippet": inert(line),
            "score": found.score,
        }
        if entry.type == "turn":
            session = catalog.session(entry.name)
            notes = [show(message, now) for message in catalog.annotations(view.scopes, entry.name, entry.turn)]
            scope = session.scope if session else None
            return TurnHit(scope=scope, conversation_id=entry.name, turn=entry.turn, annotations=notes, **common)
        if message := found.message:
            return MessageHit(
                scope=entry.name,
                message_id=message.id,
                conversation_id=message.about or message.conversation,
                turn=message.about_turn or message.turn,
                status=message.status,
                annotation=show(message, now),
                **common,
            )
        return DocumentHit(
            scope=entry.name, path=entry.path, reference=view.reference(entry.name, entry.path), **common
        )


def _hit_block(hit: TurnHit | DocumentHit | MessageHit) -> str:
    if isinstance(hit, TurnHit):
        return "\n".join([_block(f"{hit.conversation_id} #{hit.turn}", hit, hit.snippet), *hit.annotations[:2]])
    if isinstance(hit, MessageHit):
        return _block(f"message {hit.message_id}, {hit.status}", hit, hit.snippet)
    return _block(hit.reference or f"{hit.scope} {hit.path}", hit, hit.snippet)


def _block(place: str, source: _Hit | Touch, text: str) -> str:
    return f"[{place}] {source.created_at:%Y-%m-%dT%H:%MZ} {label(source.actor)}\n{quote_line(text, 400)}"
