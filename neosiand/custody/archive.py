"""`export` and `import`. An archive is a plain store: bytes, numbers, times and actors go as they are."""

import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.model.documents import Document, Redaction, Version, companion
from neosiand.model.turns import Projection, Turn, TurnRedaction
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Unit
from neosiand.store.files import journal, layout
from neosiand.store.files.store import FileStore
from neosiand.store.interface import Store, conflict, occupied

TURNS_A_COMMIT = 500


class MoveRequest(Request):
    archive: str
    scopes: list[str] = []
    conversations: list[str] = []


class Moved(Struct):
    kind: str
    name: str
    documents: int = 0
    versions: int = 0
    redactions: int = 0
    turns: int = 0
    projections: int = 0


class MoveReport(Struct):
    verb: str
    archive: str
    units: list[Moved]
    skipped: list[str]
    client: str | None = None


class _Scope(NamedTuple):
    documents: list[Document]
    versions: list[Version]
    trail: list[Redaction]


class _Conversation(NamedTuple):
    turns: list[Turn]
    projections: list[Projection]
    trail: list[TurnRedaction]


class Archives:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("export", Access.OPERATE, fresh=True)
    def export(self, caller: Caller, request: MoveRequest) -> MoveReport:
        folder = self._folder(caller, request)
        if os.path.isfile(folder):
            raise Refusal("value_error", f"{folder} is a file", "name a new or empty folder")
        os.makedirs(folder, 0o700, exist_ok=True)
        move = _Move(self._workspace.store, self._archive(folder), live_source=True)
        units = move.run(request)
        with move.target.transaction():  # an empty store still gets its lock file
            shutil.rmtree(f"{folder}/{journal.FOLDER}", ignore_errors=True)
        return MoveReport("export", folder, units, move.skipped)

    @operation("import", Access.OPERATE, fresh=True)
    def restore(self, caller: Caller, request: MoveRequest) -> MoveReport:
        folder = self._folder(caller, request)
        if not any(name == ".store.lock" or layout.holds_data(name) for name in os.listdir(folder)):
            raise Refusal("value_error", f"{folder} holds no store", "name a folder that `export` wrote")
        move = _Move(self._archive(folder), self._workspace.store, live_source=False)
        return MoveReport("import", folder, move.run(request), move.skipped)

    def _folder(self, caller: Caller, request: MoveRequest) -> str:
        folder, home = os.path.realpath(os.path.join(caller.directory, request.archive)), self._workspace.home.path
        if f"{folder}/".startswith(f"{home}/"):
            raise Refusal(
                "value_error", f"{folder} is inside the home, where erasure would miss it", "choose another folder"
            )
        return folder

    def _archive(self, folder: str) -> Store:
        return FileStore(folder, self._workspace.home.set_aside, self._workspace.clock, log_changes=False)


class _Move:
    def __init__(self, source: Store, target: Store, *, live_source: bool) -> None:
        self._source, self.target, self._live_source = source, target, live_source
        self.skipped: list[str] = []

    def run(self, request: MoveRequest) -> list[Moved]:
        named = bool(request.scopes or request.conversations)
        scopes, conversations = self._source.scopes(), self._source.conversations()
        if absent := {*request.scopes, *request.conversations} - {*scopes, *conversations}:
            kind = "scope" if min(absent) in request.scopes else "conversation id"
            raise Refusal("not_found", f"nothing is stored under {names.check(kind, min(absent))}", "check the name")
        if named:
            scopes = [scope for scope in scopes if scope in {*request.scopes, *map(companion, request.scopes)}]
            conversations = list(dict.fromkeys(request.conversations))
        done = self._already_there(scopes, conversations)
        moved = [self._move_scope(scope) for scope in scopes if scope not in done]
        if not named:  # listed again, so that each session which a scope now names is there
            conversations = self._source.conversations()
            strays = (unit for unit in self._source.units() if unit.kind == "stray")
            self.skipped += [f"{unit.name} {unit.path}: it is not Markdown in UTF-8" for unit in strays]
        return [*moved, *self._move_conversations([name for name in conversations if name not in done])]

    def _already_there(self, scopes: list[str], conversations: list[str]) -> set[str]:
        """What an interrupted move has brought. Anything else in the way stops this one before its first write."""
        there = {*self.target.scopes(), *self.target.conversations()}
        taken = [name for name in (*scopes, *conversations) if name in there]
        for name in taken:
            read = self._scope if name in scopes else self._conversation
            if (theirs := read(self.target, name)) and any(theirs):
                if len(taken) == len(scopes) + len(conversations) or theirs != read(self._source, name):
                    raise conflict(name, None, "target_occupied") if name in scopes else occupied(name)
            else:
                there.remove(name)
        self.skipped.clear()
        return there

    def _move_scope(self, scope: str) -> Moved:
        found = self._scope(self._source, scope)
        with self.target.transaction() as transaction:
            transaction.restore_scope(scope, *found)
        return Moved("scope", scope, len(found.documents), len(found.versions), len(found.trail))

    def _move_conversations(self, waiting: list[str]) -> Iterator[Moved]:
        waiting.reverse()
        while waiting:
            batch: dict[str, _Conversation] = {}
            while waiting and sum(len(found.turns) + 1 for found in batch.values()) < TURNS_A_COMMIT:
                name = waiting.pop()
                batch[name] = self._conversation(self._source, name)
            with self.target.transaction() as transaction:
                for name, found in batch.items():
                    transaction.restore_conversation(name, *found)
            for name, (turns, projections, trail) in batch.items():
                yield Moved("conversation", name, redactions=len(trail), turns=len(turns), projections=len(projections))

    def _scope(self, store: Store, scope: str) -> _Scope:
        """Read while others write; then, under the lock, read again only what has changed, for one moment's state."""
        read: dict[str, tuple[str, Document | None, list[Version]]] = {}

        def bring_up_to_date() -> list[Redaction]:
            for path in store.paths(scope):
                stamp = store.stamp(Unit("document", scope, path))
                if path not in read or read[path][0] != stamp:
                    read[path] = stamp, *self._document(store, scope, path)
            return list(store.redactions(scope, lambda cause: self.skipped.append(f"{scope}: {cause}")))

        trail = bring_up_to_date()
        if store is self._source and self._live_source:
            with store.transaction():
                trail = bring_up_to_date()
        found = [read[path] for path in sorted(read)]
        return _Scope(
            [document for _, document, _ in found if document], [row for _, _, rows in found for row in rows], trail
        )

    def _document(self, store: Store, scope: str, path: str) -> tuple[Document | None, list[Version]]:
        rows = list(store.versions(scope, path, lambda cause: self.skipped.append(f"{scope} {path}: {cause}")))
        try:
            return store.read(scope, path), rows
        except Refusal as refusal:
            self.skipped.append(f"{scope}: {refusal.message}")
            return None, rows

    def _conversation(self, store: Store, name: str) -> _Conversation:
        def damaged(cause: str) -> None:
            self.skipped.append(f"{name}: {cause}")

        turns = list(store.turns(name, 0, damaged))
        return _Conversation(turns, list(store.projections(name)), list(store.turn_redactions(name, damaged)))
