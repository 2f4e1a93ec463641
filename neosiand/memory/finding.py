"""Notes by exact words and in path order, a page at a time; and single notes for doors that offer them as such."""

import base64
import hashlib
import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, as_json, operation
from neosiand.core.render import verbatim
from neosiand.core.workspace import Workspace
from neosiand.memory.heat import Heat
from neosiand.memory.places import Place, locate, missing, within
from neosiand.model.documents import Document, strings_in
from neosiand.privacy.scrub import scrub
from neosiand.protocol.errors import Refusal
from neosiand.store.interface import readable

MOST_TERMS = 16
EXCERPT, LEAD = 240, 40
NOTES_A_PAGE = 200
Field = Literal["path", "content", "metadata"]


class FindRequest(Request):
    query: Annotated[str, Meta(min_length=1, max_length=1024)]
    path: str = "/"
    fields: Annotated[list[Field], Meta(min_length=1)] = msgspec.field(default_factory=lambda: ["path", "content"])
    metadata_keys: Annotated[list[str], Meta(max_length=8)] = []
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    cursor: str | None = None
    knowledge_policy: Literal["all"] = "all"


class Excerpt(Struct):
    field: Field
    metadata_key: str | None
    offset: int
    text: str


class NoteHit(Struct):
    scope: str
    path: str
    reference: str
    version: int
    created_at: datetime
    updated_at: datetime
    actor: str | None
    matched_fields: list[Field]
    excerpt: Excerpt


class Found(Struct):
    hits: list[NoteHit]
    next_cursor: str | None


class ListRequest(Request):
    cursor: str | None = None


class NoteList(Struct):
    notes: list[tuple[str, str]]  # each mounted path with its description
    next_cursor: str | None


class ReadRequest(Request):
    path: str


class Finder:
    def __init__(self, workspace: Workspace, heat: Heat) -> None:
        self._workspace, self._heat = workspace, heat

    @operation("memory.search", Access.READ)
    def search(self, caller: Caller, request: FindRequest) -> Found:
        if not 1 <= len(terms := request.query.lower().split()) <= MOST_TERMS:
            raise Refusal("value_error", f"the query needs 1 to {MOST_TERMS} words")
        if ("metadata" in request.fields) != bool(request.metadata_keys):
            raise Refusal("value_error", "the field `metadata` and `metadata_keys` go together")
        places = sorted(within(self._workspace.projects.view(caller), request.path), key=lambda place: place.mount.name)
        seal = _seal(request, places)
        after = _resumed(request.cursor, seal)
        hits = list(itertools.islice(self._hits(places, terms, request, after), request.limit + 1))
        last = hits[request.limit - 1].reference if len(hits) > request.limit else None
        return Found(hits[: request.limit], last and base64.urlsafe_b64encode(f"{seal}{last}".encode()).decode())

    @operation("memory.search.text", Access.READ)
    def search_text(self, caller: Caller, request: FindRequest) -> Answer:
        return as_json(self.search(caller, request))

    @operation("memory.list", Access.READ)
    def list_notes(self, caller: Caller, request: ListRequest) -> NoteList:
        after = _order(request.cursor or "/")
        mounts = sorted(self._workspace.projects.view(caller).mounts, key=lambda mount: mount.name)
        with self._workspace.index.reading() as catalog:
            notes = [
                (str(Place(mount, note.path)), note.description)
                for mount in mounts
                if mount.name >= after[0]
                for note in catalog.notes.after(mount.scope, after[1] * (mount.name == after[0]), NOTES_A_PAGE + 1)
            ]
        return NoteList(notes[:NOTES_A_PAGE], notes[NOTES_A_PAGE - 1][0] if len(notes) > NOTES_A_PAGE else None)

    @operation("memory.read", Access.READ)
    def read(self, caller: Caller, request: ReadRequest) -> Answer:
        store = self._workspace.store
        place = locate(self._workspace.projects.view(caller), request.path).found_by(store.read).document()
        if (document := store.read(*place.key)) is None or document.redacted:
            raise missing(place)
        self._heat.note(*place.key, caller.session or caller.reader, self._workspace.clock())
        return Answer(verbatim(document.content))

    def _hits(
        self, places: list[Place], terms: list[str], request: FindRequest, after: tuple[str, str]
    ) -> Iterator[NoteHit]:
        for place in places:
            prefix = f"{place.path}/" if place.path and request.path.endswith("/") else place.path
            with self._workspace.index.reading() as catalog:
                paths = catalog.notes_containing(place.mount.scope, terms)
            for path in paths:
                if path.startswith(prefix) and (place.mount.name, path) > after:
                    note = readable(self._workspace.store, place.mount.scope, path)
                    if note and (hit := _match(place._replace(path=path), note, terms, request)):
                        yield hit


def _match(place: Place, note: Document, terms: list[str], request: FindRequest) -> NoteHit | None:
    texts: list[tuple[Field, str | None, str]] = [("content", None, note.content)]
    texts += [("metadata", key, text) for key in request.metadata_keys for text in strings_in(note.extra.get(key))]
    texts += [("path", None, note.path)]
    matches, unmatched = [], set(terms)
    for field, key, text in texts:
        lowered = (text := scrub(text) if field in request.fields else "").lower()
        if found := {term: at for term in terms if (at := lowered.find(term)) >= 0}:
            start = max(min(found.values()) - LEAD, 0)
            matches.append(Excerpt(field, key, start, verbatim(text[start : start + EXCERPT])))
            unmatched -= found.keys()
    if unmatched or note.redacted:
        return None
    fields = [field for field in request.fields if any(match.field == field for match in matches)]
    return NoteHit(
        *place.key, str(place), note.version, note.created_at, note.updated_at, note.actor, fields, matches[0]
    )


def _seal(request: FindRequest, places: list[Place]) -> str:
    """Ties a cursor to the search that gave it."""
    return hashlib.sha256(
        msgspec.json.encode([msgspec.structs.replace(request, limit=1, cursor=None), places])
    ).hexdigest()[:8]


def _resumed(cursor: str | None, seal: str) -> tuple[str, str]:
    try:
        text = base64.urlsafe_b64decode(cursor).decode() if cursor else f"{seal}/"
    except ValueError:
        text = ""
    if not text.startswith(seal):
        raise Refusal("value_error", "the cursor is not from this search", "search again without it")
    return _order(text.removeprefix(seal))


def _order(reference: str) -> tuple[str, str]:
    mount, _, path = reference[1:].partition("/")
    return mount, path
