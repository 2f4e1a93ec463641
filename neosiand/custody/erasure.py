"""`redact` and `prune`: blank text in the store, then in everything that was made from it."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Annotated, TypeVar

import trio
from msgspec import Meta, Struct

from neosiand.capture.recorder import Recorder
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.custody.copies import Copy, find_copies
from neosiand.custody.reach import Job
from neosiand.memory.places import invalid, with_history
from neosiand.model.time import from_micros
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Unit

CONVERSATIONS_A_COMMIT = 25
Positive = Annotated[int, Meta(ge=1, lt=1 << 62)]


class RedactRequest(Request):
    conversation: str
    turns: list[Positive] | None = None
    through: Positive | None = None


class PruneRequest(Request):
    older_than_hours: Annotated[int, Meta(ge=0, le=876_000)]
    dry_run: bool = False


class RedactNoteRequest(Request):
    path: str
    all: bool = False


class Erased(Struct, kw_only=True):
    documents: list[dict[str, str]] = []  # the scope and path of each further document that was blanked
    elsewhere: list[Copy] = []
    elsewhere_complete: bool = True
    client: str | None = None


class Redacted(Erased):
    conversation_id: str
    count: int = 0
    verb: str = "redact"


class Aged(Struct):
    conversation_id: str
    turns: int
    last_at: datetime


class Pruned(Erased):
    cutoff: datetime
    dry_run: bool
    turns: int = 0
    conversations: list[Aged] = []
    verb: str = "prune"


class RedactedNote(Erased):
    path: str
    scope_wide: bool
    matched: int = 0


Report = TypeVar("Report", bound=Erased)


class Erasure:
    def __init__(self, workspace: Workspace, recorder: Recorder) -> None:
        self._workspace, self._recorder = workspace, recorder

    @operation("redact", Access.OPERATE, fresh=True)
    async def redact(self, caller: Caller, request: RedactRequest) -> Redacted:
        conversation = names.check("conversation id", request.conversation)
        chosen = (
            range(1, request.through + 1) if request.through else None if request.turns is None else set(request.turns)
        )
        with self._workspace.index.reading() as catalog:
            last = catalog.last_turn(conversation)
        if chosen is None or last + 1 in chosen:
            await self._recorder.close_turn(conversation)
            await self._workspace.index.settle()

        def erase(job: Job) -> Redacted:
            with self._workspace.store.transaction() as transaction:
                return Redacted(conversation, job.conversation(transaction, conversation, chosen))

        return await self._carry_out(caller, erase)

    @operation("prune", Access.OPERATE, fresh=True)
    async def prune(self, caller: Caller, request: PruneRequest) -> Pruned:
        cutoff = self._workspace.clock() - timedelta(hours=request.older_than_hours)

        def erase(job: Job) -> Pruned:
            working = {live.id for live in list(self._recorder.intake.sessions.values()) if live.assembler.events}
            with self._workspace.index.reading() as catalog:
                aged = [
                    Aged(name, count, from_micros(at))
                    for name, count, at in catalog.aged(cutoff)
                    if name not in working
                ]
            for start in range(0, 0 if request.dry_run else len(aged), CONVERSATIONS_A_COMMIT):
                with self._workspace.store.transaction() as transaction:
                    for each in aged[start : start + CONVERSATIONS_A_COMMIT]:
                        job.conversation(transaction, each.conversation_id, None)
            return Pruned(cutoff, request.dry_run, sum(each.turns for each in aged), aged)

        return await self._carry_out(caller, erase)

    @operation("memory.redact", Access.OPERATE, fresh=True)
    async def redact_note(self, caller: Caller, request: RedactNoteRequest) -> RedactedNote:
        def erase(job: Job) -> RedactedNote:
            store = self._workspace.store
            view = self._workspace.projects.view(caller)
            place = with_history(store, view, request.path)
            place._replace(path="").check_edit()
            if not (request.all and not place.path):
                inside = [
                    path for path in store.paths(place.mount.scope) if path.startswith(f"{place.document().path}/")
                ]
                if inside and not store.stamp(Unit("document", *place.key)):
                    raise invalid(
                        str(place), "is a folder", f"redact each of its notes, such as /{place.mount.name}/{inside[0]}"
                    )
                place.document()
            with store.transaction() as transaction:
                return RedactedNote(
                    str(place),
                    not place.path,
                    job.note(transaction, place.mount.scope, place.path or None, view.scopes),
                )

        return await self._carry_out(caller, erase)

    async def _carry_out(self, caller: Caller, erase: Callable[[Job], Report]) -> Report:
        job, intake = Job(self._workspace, caller.actor), self._recorder.intake
        with trio.CancelScope(shield=True):  # a client that hangs up must not leave copies behind
            report = await trio.to_thread.run_sync(erase, job)
            await trio.to_thread.run_sync(intake.forget)
            await self._workspace.index.settle()
        if trouble := self._workspace.index.trouble:
            raise Refusal("store_unavailable", f"the store is erased, but {trouble}", "then `neosianctl index rebuild`")
        report.documents = [{"scope": scope, "path": path} for scope, path in job.blanked]
        report.elsewhere = await trio.to_thread.run_sync(find_copies, self._workspace, intake, job.passages)
        report.elsewhere_complete = job.passages.complete
        return report
