"""A note's past, and tidying: `versions`, `revert`, `maintain`."""

from collections import deque
from datetime import datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, as_json, operation
from neosiand.core.workspace import Workspace
from neosiand.memory.conflicts import Nomination, survey
from neosiand.memory.graph import Graph
from neosiand.memory.places import Place, missing, with_history
from neosiand.model.documents import Document, Version, kind_of
from neosiand.model.time import from_micros
from neosiand.privacy.scrub import scrub
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Unit
from neosiand.store.interface import conflict, readable


class VersionsRequest(Request):
    path: str
    limit: Annotated[int, Meta(ge=1)] = 50


class HistoryRequest(Request):
    path: str
    limit: Annotated[int, Meta(ge=1, le=100)] = 20


class Versions(Struct):
    path: str
    versions: list[Version]


class HistoryEntry(Struct):
    path: str
    version: int | None
    action: str
    actor: str | None
    created_at: datetime
    redacted: bool


class RevertRequest(Request):
    path: str
    version: int


class Written(Struct):
    command: str
    path: str
    version: int
    detail: str
    previous_path: str | None = None


class MaintainRequest(Request):
    min_age_days: Annotated[float, Meta(ge=0, le=36500)] = 7
    dry_run: bool = False


class Maintenance(Struct):
    dry_run: bool
    actions: list[Written]
    writes: list[Written]
    nominations: list[Nomination]
    # No model takes part; scripts written for neosian read these.
    model: None = None
    usage: None = None
    cost_micro_usd: None = None
    degraded: None = None


class History:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("memory.versions", Access.READ)
    def versions(self, caller: Caller, request: VersionsRequest) -> Versions:
        place = self._with_history(caller, request.path).document()
        newest = deque(self._workspace.store.versions(*place.key), request.limit)
        return Versions(str(place), list(reversed(newest)))

    @operation("memory.history", Access.READ)
    def history(self, caller: Caller, request: HistoryRequest) -> Answer:
        place = self._with_history(caller, request.path)
        with self._workspace.index.reading() as catalog:
            rows = catalog.versions(*(place.document() if place.path else place).key, request.limit)
        entries = [
            HistoryEntry(
                str(place._replace(path=r.path or "")), r.number, r.event, r.actor, from_micros(r.at), bool(r.redacted)
            )
            for r in rows
        ]
        return as_json({"path": str(place), "entries": entries})

    @operation("memory.revert", Access.WRITE)
    def revert(self, caller: Caller, request: RevertRequest) -> Written:
        """Undo the newest version, by adding one."""
        place = self._with_history(caller, request.path).document()
        place.check_edit()
        with self._workspace.store.transaction() as transaction:
            live = transaction.read(*place.key)
            if not (rows := deque(self._workspace.store.versions(*place.key), 2)):
                raise missing(place)
            newest, before = rows[-1], rows[0] if len(rows) == 2 else None
            if (current := live.version if live else newest.version) != request.version or current != newest.version:
                raise conflict(*place.key, "revert_stale", request.version, current)
            if newest.redacted or (before and before.redacted and before.action != "deleted"):
                raise Refusal("value_error", f"the history of {place} was redacted", "write the note anew")
            # A deletion's row holds the text that was deleted.
            wanted = newest if newest.action == "deleted" else before if before and before.action != "deleted" else None
            if wanted is None or live is None:
                place.check_removal()
            if wanted is None:
                transaction.delete(*place.key, caller.actor)
            else:
                transaction.write(*place.key, scrub(wanted.content), caller.actor)
        detail = f"restored the text from before v{current}" if wanted else f"deleted, as v{current} had created it"
        return Written("revert", str(place), current + 1, detail)

    @operation("memory.maintain", Access.WRITE, fresh=True)
    def maintain(self, caller: Caller, request: MaintainRequest) -> Maintenance:
        """Delete blank notes and exact duplicates that have been left alone for long enough, and nominate."""
        store, view = self._workspace.store, self._workspace.projects.view(caller)
        cutoff, found = self._workspace.clock() - timedelta(days=request.min_age_days), []
        with self._workspace.index.reading() as catalog:
            retired = Graph(catalog, view).retired(self._workspace.clock())
        for mount in {mount.scope: mount for mount in reversed(view.mounts) if mount.access == "rw"}.values():
            paths = (path for path in store.paths(mount.scope) if kind_of(mount.scope, path) == "note")
            paths = (path for path in paths if (mount.scope, path) not in retired)  # one is no copy of a live note
            notes = (note for path in paths if (note := readable(store, mount.scope, path)) and not note.redacted)
            first: dict[str, Document] = {}
            for note in sorted(notes, key=lambda note: (note.created_at, note.path)):
                kept = first.setdefault(note.content, note) if note.content.strip() else None
                if kept is not note and note.updated_at <= cutoff:
                    why = f"same as {Place(mount, kept.path)}" if kept else "blank"
                    found.append((Written("delete", str(Place(mount, note.path)), note.version + 1, why), note, kept))
        nominations = survey(self._workspace, view, without={*retired, *((n.scope, n.path) for _, n, _ in found)})
        writes = []
        if found and not request.dry_run:
            with store.transaction() as transaction:
                for action, note, kept in found:
                    if all(transaction.read(each.scope, each.path) == each for each in (note, kept) if each):
                        transaction.delete(note.scope, note.path, caller.actor)
                        writes.append(action)
        return Maintenance(request.dry_run, [action for action, _, _ in found], writes, nominations)

    def _with_history(self, caller: Caller, given: str) -> Place:
        store = self._workspace.store
        place = with_history(store, self._workspace.projects.view(caller), given)
        if place.path:
            store.absorb([Unit("document", *place.document().key)])
        return place
