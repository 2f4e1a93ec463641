"""One search over turns, notes and messages: ranked, or exact."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, operation
from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, label, quote_line
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog, Entry
from neosiand.index.notes import Key
from neosiand.index.snippets import literal_bonus, snippet
from neosiand.index.terms import query_terms
from neosiand.index.writer import turn_texts
from neosiand.mailbox.inbox import show
from neosiand.memory.graph import Edge, Graph, retired_elsewhere
from neosiand.model.messages import Message
from neosiand.model.notes import without_bookkeeping
from neosiand.model.time import age, from_micros
from neosiand.privacy.scrub import scrub
from neosiand.protocol.errors import Refusal
from neosiand.protocol.text import inert
from neosiand.recall.filters import Filters, narrow
from neosiand.recall.ranker import Scored, rank
from neosiand.recall.turns import Touch, Turns, WhyRequest
from neosiand.semantic.service import Semantic
from neosiand.store.interface import turn_at

LONGEST_QUERY = 4096
LINKED_HITS, MOST_LINKS = 5, 12
MOST_FOR_A_MODEL = 50
FOR_A_MODEL = Budget(28_000)
SECOND_LOOK = 20  # the fewest hits whose text is read, to favour literal matches


class SearchRequest(Filters):
    query: Annotated[str, Meta(max_length=LONGEST_QUERY)]
    conversations: list[str] | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 20
    utc_offset: Annotated[int, Meta(gt=-86_400, lt=86_400)] | None = None  # seconds; where "yesterday" begins


class HistoryQuery(Filters):
    query: Annotated[str, Meta(max_length=LONGEST_QUERY)] = ""
    conversation: str | None = None
    limit: Annotated[int, Meta(ge=1)] = 10


class _Hit(Struct, kw_only=True, tag_field="type"):
    scope: str | None
    created_at: datetime
    actor: str | None
    age: str
    snippet: str
    score: float | None


class TurnHit(_Hit, tag="turn"):
    conversation_id: str
    turn: int
    annotations: list[str]


class DocumentHit(_Hit, tag="document"):
    path: str
    reference: str | None
    retired: str | None  # only exact search finds a note that has expired or been superseded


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
    links: list[Edge] = []
    client: str | None = None


class _Found(NamedTuple):
    entry: Entry
    text: str
    message: Message | None = None
    score: float | None = None


class Search:
    def __init__(self, workspace: Workspace, turns: Turns, semantic: Semantic) -> None:
        self._workspace, self._turns, self._semantic = workspace, turns, semantic

    @operation("search.text", Access.READ)
    def search_text(self, caller: Caller, request: HistoryQuery) -> Answer:
        limit, now = min(request.limit, MOST_FOR_A_MODEL), self._workspace.clock()
        if request.file and not request.query.strip():
            touches = self._turns.why(caller, WhyRequest(request.file, limit)).turns
            blocks = [
                _block(f"{t.conversation_id} #{t.turn}", t, f"{t.action}, asked: {t.request or '-'}", now)
                for t in touches
            ]
        else:
            filters = {name: getattr(request, name) for name in Filters.__struct_fields__}
            conversations = [request.conversation] if request.conversation else None
            result = self.search(caller, SearchRequest(request.query, conversations, limit, **filters))
            blocks = [_hit_block(hit, now) for hit in result.hits]
            blocks += [
                quote_line(f"{e.source} {e.relation} {e.target}: {e.description or ''}", 500) for e in result.links
            ]
        if not blocks:
            return Answer("No match." + " all_projects=true searches the other projects." * (not request.all_projects))
        return Answer("\n".join([QUOTING_RULE, *FOR_A_MODEL.take(blocks)]))

    @operation("search", Access.READ)
    def search(self, caller: Caller, request: SearchRequest) -> SearchResult:
        if not (query := request.query.strip()):
            raise Refusal("value_error", "the query is empty", "give at least one word")
        view = self._workspace.projects.view(caller)
        now = self._workspace.clock().astimezone(
            None if request.utc_offset is None else timezone(timedelta(seconds=request.utc_offset))
        )
        exact = request.exact or not query_terms(query)  # punctuation alone has no words to rank
        with self._workspace.index.reading() as catalog:
            graph = Graph(catalog, view)
            retired = graph.retired(now) | (retired_elsewhere(catalog, view, now) if request.all_projects else {})
            groups, allowed = narrow(catalog, view, caller.directory, request, request.conversations, now)
            if exact:
                matches = self._exact(filter(allowed, catalog.containing(query.lower().split(), groups)), query)
            else:
                scored = rank(
                    catalog,
                    query,
                    groups,
                    now,
                    request.limit,
                    lambda e: allowed(e) and (e.name, e.path) not in retired,
                    self._semantic.compare,
                )
                matches = self._literal_first(scored[: max(request.limit, SECOND_LOOK)], query)
            found = list(itertools.islice(matches, request.limit))
            hits = [self._hit(catalog, view, each, snippet(each.text, query, exact=exact), retired) for each in found]
            starts: list[Key | str] = [
                f"{e.name}#{e.turn}" if e.turn else (e.name, e.path)
                for e, *_ in found[:LINKED_HITS]
                if e.turn or e.name in view.scopes
            ]
            links = graph.around(starts, MOST_LINKS, retired) if request.links else []
        return SearchResult(request.query, request.conversations, request.limit, hits, links)

    def _literal_first(self, scored: Iterable[Scored], query: str) -> Iterable[_Found]:
        rescored = [
            found._replace(score=round(each.score * (1 + literal_bonus(found.text, query)), 4))
            for each in scored
            if (found := self._read(each.entry, exact=False))
        ]
        return sorted(rescored, key=lambda found: -(found.score or 0))

    def _exact(self, candidates: Iterable[Entry], query: str) -> Iterable[_Found]:
        """Every term is somewhere in the text, in any letter case."""
        terms = query.lower().split()
        for entry in candidates:
            if (found := self._read(entry, exact=True)) and all(map(found.text.lower().__contains__, terms)):
                yield found

    def _read(self, entry: Entry, *, exact: bool) -> _Found | None:
        """The index holds no text, so it comes from the store. None if that has changed meanwhile."""
        store = self._workspace.store
        with suppress(Refusal, ValueError):
            if entry.type == "turn":
                if (turn := turn_at(store, entry.name, entry.turn)) and not turn.redacted:
                    return _Found(entry, scrub("\n".join(turn_texts(turn))))
            elif (document := store.read(entry.name, entry.path)) and not document.redacted:
                if entry.type == "document":
                    text = f"{document.content}\n{entry.path}" if exact else without_bookkeeping(document.content)
                    return _Found(entry, scrub(text))
                message = Message.parse(document)
                return _Found(entry, scrub(message.search_text()), message)
        return None

    def _hit(
        self, catalog: Catalog, view: View, found: _Found, line: str, retired: dict[Key, str]
    ) -> TurnHit | DocumentHit | MessageHit:
        entry, now = found.entry, self._workspace.clock()
        common: dict[str, Any] = {
            "created_at": from_micros(entry.at),
            "actor": entry.actor,
            "age": age(from_micros(entry.at), now),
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
            scope=entry.name,
            path=entry.path,
            reference=view.reference(entry.name, entry.path),
            retired=retired.get((entry.name, entry.path)),
            **common,
        )


def _hit_block(hit: TurnHit | DocumentHit | MessageHit, now: datetime) -> str:
    if isinstance(hit, TurnHit):
        return "\n".join([_block(f"{hit.conversation_id} #{hit.turn}", hit, hit.snippet, now), *hit.annotations[:2]])
    if isinstance(hit, MessageHit):
        return _block(f"message {hit.message_id}, {hit.status}", hit, hit.snippet, now)
    place = ", ".join(filter(None, (hit.reference or f"{hit.scope} {hit.path}", hit.retired)))
    return _block(place, hit, hit.snippet, now)


def _block(place: str, source: _Hit | Touch, text: str, now: datetime) -> str:
    when = f"{source.created_at:%Y-%m-%dT%H:%MZ} ({age(source.created_at, now)})"
    return f"[{place}] {when} {label(source.actor)}\n{quote_line(text, 400)}"
