"""`changes`: a scope's durable log of which documents changed, read by cursor. A gap is always stated."""

import base64
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from neosiand.core.caller import Caller, Mount
from neosiand.core.operations import Access, Answer, Request, as_json, operation
from neosiand.core.workspace import Workspace
from neosiand.memory.places import Place, invalid, locate
from neosiand.model.documents import ChangeHead
from neosiand.protocol.errors import Refusal

MOST_PRUNED = 10_000
Cursor = Annotated[str, Meta(min_length=1, max_length=2048)]


class ChangesRequest(Request):
    path: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100)] = 50
    cursor: Cursor | None = None


class PruneChangesRequest(Request):
    through: Cursor
    path: str | None = None
    write: bool = False


class ChangePage(Struct):
    scope: str
    mount: str
    format: int = 1
    stream: str | None = None
    events: list[dict[str, Any]] = []
    cursor: str | None = None
    head_cursor: str | None = None
    earliest_cursor: str | None = None
    has_more: bool = False
    gap: str | None = None


class PrunedChanges(Struct):
    scope: str
    removed: int
    write: bool
    earliest_cursor: str
    format: int = 1


class Changes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("changes", Access.READ, fresh=False)
    def changes(self, caller: Caller, request: ChangesRequest) -> ChangePage:
        mount, store = self._mount(caller, request.path), self._workspace.store
        scope, page = mount.scope, ChangePage(mount.scope, f"/{mount.name}")
        stream, after = _position(request.cursor, scope) if request.cursor else (None, 0)
        if (head := store.change_head(scope)) is None:
            page.gap = "stream_reset" if stream else "untracked"
            return page
        page.stream, page.head_cursor = head.stream, _cursor(scope, head, head.sequence)
        page.cursor = page.earliest_cursor = _cursor(scope, head, head.floor)
        if stream not in (None, head.stream) or after < head.floor:
            page.gap = "retention" if stream in (None, head.stream) else "stream_reset"
            return page
        if after > head.sequence:
            raise Refusal("value_error", "the cursor is past the newest change", "read again without it")
        last = min(after + request.limit, head.sequence)
        for change in (store.change(scope, sequence) for sequence in range(after + 1, last + 1)):
            paths = {"reference": change.path, "previous_reference": change.previous_path}
            page.events.append(msgspec.to_builtins(change) | {k: v and str(Place(mount, v)) for k, v in paths.items()})
        page.cursor, page.has_more = _cursor(scope, head, last), last < head.sequence
        return page

    @operation("changes.text", Access.READ, fresh=False)
    def changes_text(self, caller: Caller, request: ChangesRequest) -> Answer:
        return as_json(self.changes(caller, request))

    @operation("changes.prune", Access.OPERATE)
    def prune(self, caller: Caller, request: PruneChangesRequest) -> PrunedChanges:
        mount = self._mount(caller, request.path)
        Place(mount, "").check_removal()
        stream, through = _position(request.through, mount.scope)
        with self._workspace.store.transaction() as transaction:
            head = self._workspace.store.change_head(mount.scope)
            if head is None or stream != head.stream or not head.floor <= through <= head.sequence:
                raise Refusal("value_error", "the cursor is not among the kept changes", "take one from `changes read`")
            if through - head.floor > MOST_PRUNED:
                raise Refusal("value_error", f"at most {MOST_PRUNED:,} changes go at a time", "use an earlier cursor")
            if request.write:
                transaction.prune_changes(mount.scope, head, through)
        earliest = _cursor(mount.scope, head, through if request.write else head.floor)
        return PrunedChanges(mount.scope, through - head.floor, request.write, earliest)

    def _mount(self, caller: Caller, path: str | None) -> Mount:
        view = self._workspace.projects.view(caller)
        place = locate(view, path) if path else Place(view.main, "")
        if place.path:
            raise invalid(str(place), "is not a whole mount", f"use /{place.mount.name}")
        return place.mount


def _cursor(scope: str, head: ChangeHead, sequence: int) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode([1, scope, head.stream, sequence])).decode().rstrip("=")


def _position(cursor: str, scope: str) -> tuple[str, int]:
    try:
        version, of, stream, sequence = msgspec.json.decode(
            base64.urlsafe_b64decode(f"{cursor}=="), type=tuple[int, str, str, int]
        )
    except ValueError:
        version, of = 0, ""
    if (version, of) != (1, scope) or sequence < 0:
        raise Refusal("value_error", f"the cursor is not one of {scope}", "read again without it")
    return stream, sequence
