"""Whether reads are up to date, and what is wrong if not."""

import glob
import os
from datetime import UTC, datetime

import psutil
import trio
from msgspec import Struct

from neosiand import __version__
from neosiand.backfill.importer import Report
from neosiand.backfill.native import NativeMemory
from neosiand.backfill.service import Backfill
from neosiand.capture.recorder import Recorder
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation, push
from neosiand.core.roster import LiveSession, Roster
from neosiand.core.workspace import Workspace
from neosiand.host.settings import read_settings
from neosiand.privacy import gate
from neosiand.protocol.errors import Refusal
from neosiand.semantic.service import Semantic, SemanticStatus

READ_WAIT_SECONDS = 3.0
INDEX_WAIT_SECONDS = 45.0  # within the minute that MCP clients give a tool
STATUS_WAIT_SECONDS = 0.5
MOST_FINDINGS = 100


class DaemonFacts(Struct):
    pid: int
    version: str
    started_at: datetime
    memory_bytes: int
    descriptors: int


class LastSession(Struct):
    conversation: str
    agent: str
    updated_at: datetime


class Status(Struct):
    daemon: DaemonFacts
    scopes: dict[str, str]
    capture: bool
    last_session: LastSession | None
    live: list[LiveSession]
    hooks_fired: dict[str, datetime]  # by client, the last time
    backfill: Report | None  # the running or last one, since the daemon started
    last_write: datetime | None
    backlog: int
    open_turns: int
    indexing: int | None  # what is left to read, or None when the index is whole
    semantic: SemanticStatus
    findings: list[str]


class Done(Struct):
    success: bool = True


class Health:
    def __init__(
        self,
        workspace: Workspace,
        recorder: Recorder,
        roster: Roster,
        backfill: Backfill,
        native: NativeMemory,
        semantic: Semantic,
    ) -> None:
        self._backfill, self._native, self._semantic = backfill, native, semantic
        self._workspace, self._recorder, self._roster = workspace, recorder, roster
        self._process = psutil.Process()

    async def freshen(self) -> None:
        """Before a read. If turns cannot be stored just now, the reader is told and gets the rest."""
        with trio.move_on_after(READ_WAIT_SECONDS) as waiting:
            await self._recorder.settle()
        with trio.move_on_after(INDEX_WAIT_SECONDS) as indexing:
            await self._workspace.index.caught_up(_progress)
        if indexing.cancelled_caught:
            await push({"warning": "the index is still being built, so older work may be missing"})
        if waiting.cancelled_caught or self._outages():
            await push({"warning": "the latest work may be missing; `neosianctl status` says why"})

    @operation("status", Access.OPERATE)
    async def status(self, caller: Caller, request: Request) -> Status:
        with trio.move_on_after(STATUS_WAIT_SECONDS):
            await self._recorder.settle()
            await self._workspace.index.caught_up()
        return await trio.to_thread.run_sync(self._status, caller)

    @operation("index.wait", Access.OPERATE)
    async def wait(self, caller: Caller, request: Request) -> Done:
        await self._recorder.settle()
        self._workspace.index.rescan()
        await self._workspace.index.caught_up(_progress)
        if outages := self._outages():
            raise Refusal("store_unavailable", outages[0])
        return Done()

    @operation("index.rebuild", Access.OPERATE)
    async def rebuild(self, caller: Caller, request: Request) -> Done:
        self._workspace.index.rebuild()
        return await self.wait(caller, request)

    def _status(self, caller: Caller) -> Status:
        home, index, intake = self._workspace.home, self._workspace.index, self._recorder.intake
        view = self._workspace.projects.view(caller)
        findings = [*self._outages(), *self._workspace.store.troubles(), *self._native.troubles]
        if (semantic := self._semantic.status()).trouble:
            findings.append(semantic.trouble)
        if glob.glob(f"{glob.escape(home.path)}/spool/*.jsonl"):
            findings.append("neosian has unfinished turns in its spool; `neosianctl setup --write` takes them over")
        with index.reading() as catalog:
            last, newest = catalog.sessions(view.main.scope, 1), catalog.sessions(None, 1)
            for unit, problem in catalog.problems(MOST_FINDINGS):
                findings.append(f"{' '.join(filter(None, (unit.name, unit.path)))}: {problem}")
        try:
            capture = not gate.exclusions(read_settings(home.settings)["capture"]["off"], caller.directory)
        except Refusal as refusal:
            capture = False
            findings.append(f"nothing is recorded: {refusal.message}; {refusal.hint}")
        started = datetime.fromtimestamp(self._process.create_time(), UTC)
        return Status(
            daemon=DaemonFacts(
                os.getpid(), __version__, started, self._process.memory_info().rss, self._process.num_fds()
            ),
            scopes={f"/{mount.name}": mount.scope for mount in view.mounts},
            capture=capture,
            last_session=next((LastSession(s.record.conversation, s.record.agent, s.updated_at) for s in last), None),
            live=self._roster(),
            hooks_fired=dict(intake.heard),
            backfill=self._backfill.report,
            last_write=self._recorder.lander.last_write or next((s.updated_at for s in newest), None),
            backlog=len(home.backlog()) + intake.waiting,
            open_turns=sum(bool(live.assembler.events) for live in list(intake.sessions.values())),
            indexing=None if index.is_whole else index.pending,
            semantic=semantic,
            findings=findings[:MOST_FINDINGS],
        )

    def _outages(self) -> list[str]:
        stuck = self._recorder.lander.stuck.items()
        waiting = [f"turns of session {session} wait to be stored, and are retried: {why}" for session, why in stuck]
        return list(filter(None, [self._recorder.trouble, self._workspace.index.trouble, *waiting]))


async def _progress(pending: int) -> None:
    await push({"pending": pending})
