"""One search over turns, notes and messages: ranked, or exact."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.projects import View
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
from neosiand.store.interface import turn_at

LONGEST_QUERY = 4096
SECOND_LOOK = 20  # the fewest hits whose text is read, to favour literal matches


class SearchRequest(Request):
    query: Annotated[str, Meta(max_length=LONGEST_QUERY)]
    exact: bool = False
    all_projects: bool = False
    conversations: list[str] | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 20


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
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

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
            find = self._exact if exact else self._ranked
            found = list(itertools.islice(find(catalog, query, groups, request.limit), request.limit))
            hits = [self._hit(catalog, view, each, snippet(each.text, query, exact=exact)) for each in found]
        return SearchResult(request.query, request.conversations, request.limit, hits)

    def _ranked(self, catalog: Catalog, query: str, groups: Collection[int] | None, limit: int) -> Iterable[_Found]:
        rescored = [
            found._replace(score=round(score * (1 + literal_bonus(found.text, query)), 4))
            for entry, score in catalog.ranked(query, groups, max(limit, SECOND_LOOK))
            if (found := self._read(entry, exact=False))
        ]
        return sorted(rescored, key=lambda found: -(found.score or 0))

    def _exact(self, catalog: Catalog, query: str, groups: Collection[int] | None, limit: int) -> Iterator[_Found]:
        """Every term is somewhere in the text, in any letter case. Newest first."""
        terms = query.lower().split()
        for entry in catalog.containing(terms, groups):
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
