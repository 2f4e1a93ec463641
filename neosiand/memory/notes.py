"""`remember`, `memory heat` and `memory links`."""

import hashlib
import itertools
from datetime import datetime
from typing import Annotated

import yaml
from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.memory.commands import Memory, MemoryRequest
from neosiand.memory.graph import Edge, Graph, may_retire
from neosiand.memory.heat import Heat
from neosiand.memory.places import Place, locate, missing, within
from neosiand.model.notes import KINDS, TIERS, facts_of, infer_kind, strength
from neosiand.privacy.scrub import scrub
from neosiand.protocol.errors import Refusal
from neosiand.store.interface import readable


class RememberRequest(Request):
    text: Annotated[str, Meta(max_length=16_000)]
    to: str | None = None
    kind: str | None = None
    tier: str | None = None
    importance: float | str | None = None
    expires: str | None = None
    supersedes: str | None = None


class Remembered(Struct):
    path: str
    kind: str
    created: bool
    hint: str | None = None


class HeatRequest(Request):
    path: str = "/"
    limit: Annotated[int, Meta(ge=1)] = 20


class Warmth(Struct):
    path: str
    kind: str
    strength: float
    sessions_7d: int
    sessions_30d: int
    sessions: int
    last_read: datetime | None


class HeatReport(Struct):
    documents: int
    read: list[Warmth]
    unread: list[Warmth]
    truncated: bool


class LinksRequest(Request):
    path: str


class Links(Struct):
    path: str
    retired: str | None
    links: list[Edge]
    backlinks: list[Edge]


class Notes:
    def __init__(self, workspace: Workspace, memory: Memory, heat: Heat) -> None:
        self._workspace, self._memory, self._heat = workspace, memory, heat

    @operation("remember", Access.WRITE, fresh=True)
    def remember(self, caller: Caller, request: RememberRequest) -> Remembered:
        view, store = self._workspace.projects.view(caller, claim=True), self._workspace.store
        if not (text := request.text.strip()):
            raise Refusal("value_error", "there is nothing to remember")
        for name, value, known in (("kind", request.kind, KINDS), ("tier", request.tier, TIERS)):
            if value not in (None, *known):
                raise Refusal("value_error", f"{value!r} is no {name}", f"use one of: {', '.join(known)}")
        old = self._existing(caller, request.supersedes) if request.supersedes else None
        fields = {"kind": request.kind or infer_kind(text), "tier": request.tier, "importance": request.importance}
        fields |= {"expires": request.expires, "supersedes": old and str(old)}
        header = yaml.safe_dump({key: value for key, value in fields.items() if value is not None}, sort_keys=False)
        content = f"---\n{header}---\n{text}\n"
        if problems := facts_of(content).problems:
            raise Refusal("value_error", problems[0].replace("its", "the", 1))
        mount = locate(view, request.to).mount if request.to else view.main
        if old and not may_retire(view, mount.scope, old.mount.scope):
            raise Refusal(
                "value_error", f"a note in /{mount.name} cannot supersede {old}", "write it to the same mount"
            )
        for attempt in itertools.count():
            # Erasure keeps paths, so the name has none of the words.
            path = f"notes/{fields['kind']}-{hashlib.sha256(f'{attempt}{scrub(content)}'.encode()).hexdigest()[:4]}"
            place, there = Place(mount, path), readable(store, mount.scope, path)
            if there and there.content == scrub(content):
                return Remembered(str(place), str(fields["kind"]), False)
            if there is None:
                break
        answer = self._memory.memory(caller, MemoryRequest("create", str(place), content=content, expected_version=0))
        return Remembered(str(place), str(fields["kind"]), True, answer.hint)

    @operation("memory.heat", Access.READ)
    def heat(self, caller: Caller, request: HeatRequest) -> HeatReport:
        now, view, rows = self._workspace.clock(), self._workspace.projects.view(caller), []
        for place in within(view, request.path):
            readers, last = self._heat.readers(place.mount.scope, now), self._heat.last_reads(place.mount.scope, -1)
            with self._workspace.index.reading() as catalog:
                notes = [note for note in catalog.notes.all(place.mount.scope) if note.path.startswith(place.path)]
                retired = Graph(catalog, view).retired(now)
            for note in notes:
                used = max(note.updated_at, last.get(note.path, note.updated_at))
                weight = 0.0 if note.key in retired else strength(note.kind, note.importance, used, now)
                counts = readers.get(note.path, (0, 0, 0))
                rows.append(
                    Warmth(
                        str(place._replace(path=note.path)), note.kind, round(weight, 3), *counts, last.get(note.path)
                    )
                )
        read = sorted(
            (row for row in rows if row.sessions), key=lambda row: (-row.sessions_7d, -row.sessions_30d, -row.sessions)
        )
        unread = sorted((row for row in rows if not row.sessions), key=lambda row: row.strength)
        return HeatReport(
            len(rows), read[: request.limit], unread[: request.limit], max(len(read), len(unread)) > request.limit
        )

    @operation("memory.links", Access.READ)
    def links(self, caller: Caller, request: LinksRequest) -> Links:
        place = self._existing(caller, request.path)
        with self._workspace.index.reading() as catalog:
            graph = Graph(catalog, self._workspace.projects.view(caller))
            edges, retired = [edge for edge, _ in graph.edges(place.key)], graph.retired(self._workspace.clock())
        own = [edge for edge in edges if edge.source == str(place)]
        return Links(str(place), retired.get(place.key), own, [edge for edge in edges if edge not in own])

    def _existing(self, caller: Caller, given: str) -> Place:
        store = self._workspace.store
        place = locate(self._workspace.projects.view(caller), given).found_by(store.read).document()
        if store.read(*place.key) is None:
            raise missing(place)
        return place
