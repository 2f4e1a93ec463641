"""`backfill`: one job at a time, which outlives its caller and is taken up again after a restart."""

import subprocess
import sys
from contextlib import suppress

import msgspec
import structlog
import trio

from neosiand.backfill.importer import Importer, Report
from neosiand.backfill.readers import READERS
from neosiand.backfill.readers.base import Source
from neosiand.backfill.worker import Job, Piece
from neosiand.capture.recorder import Recorder
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation, push
from neosiand.core.workspace import Workspace
from neosiand.host import disk
from neosiand.protocol import frames
from neosiand.protocol.errors import Refusal
from neosiand.runtime.bell import Bell, Pulse
from neosiand.runtime.faults import fault

BYTES_A_COMMIT = 5 << 20

log = structlog.get_logger()
_decode_piece = msgspec.msgpack.Decoder(Piece).decode


class BackfillRequest(Request):
    directories: dict[str, str]  # where each client keeps its transcripts; the daemon cannot see the caller's variables
    dry_run: bool = False
    include_missing: bool = False
    wait: bool = True


class _Order(msgspec.Struct):
    directories: dict[str, str]
    login: str | None
    dry_run: bool
    include_missing: bool


class Backfill:
    def __init__(self, workspace: Workspace, recorder: Recorder) -> None:
        self._workspace, self._recorder = workspace, recorder
        self._saved = f"{workspace.home.work}/backfill.json"
        self._bell, self._pulse = Bell(), Pulse()
        self._order: _Order | None = None
        self.report: Report | None = None
        with suppress(msgspec.DecodeError):
            self._take(msgspec.json.decode(disk.read(self._saved) or b"", type=_Order))

    @operation("backfill", Access.OPERATE)
    async def backfill(self, caller: Caller, request: BackfillRequest) -> Report:
        """Asking for what is already being done only follows its progress."""
        if unknown := request.directories.keys() - READERS.keys():
            raise Refusal("value_error", f"no reader for {min(unknown)[:40]!r}", f"use one of: {', '.join(READERS)}")
        order = _Order(request.directories, caller.login, request.dry_run, request.include_missing)
        await self._pulse.until(lambda: self._order in (None, order))
        report = self.report if self._order and self.report else self._take(order)
        if not order.dry_run:
            disk.replace(self._saved, msgspec.json.encode(order))
        while request.wait and report.running:
            await push({"progress": f"{report.turns:,} turns read, {report.pending:,} transcripts to go"})
            if report.running:
                await self._pulse.next()
        return report

    async def run(self) -> None:
        while True:
            while not (self._order and self.report):
                await self._bell.wait()
            try:
                await self._carry_out(self._order, self.report)
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                log.error("backfill failed", **fault(error))
                cause = error.message if isinstance(error, Refusal) else type(error).__name__
                self.report.failures.insert(0, f"the import stopped ({cause}); run `neosianctl backfill` again")
            disk.remove(self._saved)
            self.report.running, self._order = False, None
            self._pulse.beat()

    def _take(self, order: _Order) -> Report:
        self._order, self.report = order, Report(order.dry_run)
        self._bell.ring_here()
        return self.report

    async def _carry_out(self, order: _Order, report: Report) -> None:
        await self._recorder.settle()
        await self._workspace.index.caught_up()
        importer = Importer(self._workspace, self._recorder.intake, order.login, order.include_missing, report)
        try:
            await trio.to_thread.run_sync(lambda: importer.choose(_find(order, report)))
            if importer.sources:
                await self._import(importer)
        finally:
            importer.close()
        if report.pending:
            raise Refusal("internal_error", "the process that reads transcripts ended early")
        await self._workspace.index.settle()

    async def _import(self, importer: Importer) -> None:
        """Reading, storing and indexing overlap, and none runs more than a step ahead, so memory stays flat."""
        command = [sys.executable, "-I", "-m", "neosiand.backfill.worker"]
        worker = await trio.lowlevel.open_process(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=1 << 20
        )
        assert worker.stdin and worker.stdout
        outlet, batches = trio.open_memory_channel[list[bytes]](0)

        async def gather(pipe: trio.abc.ReceiveStream) -> None:
            reader, batch = frames.FrameReader(), []
            with outlet:
                while data := await pipe.receive_some(1 << 20):
                    batch += reader.feed(data)
                    if sum(map(len, batch)) > BYTES_A_COMMIT:
                        await outlet.send(batch)
                        batch = []
                await outlet.send(batch)

        try:
            async with worker.stdin:
                await worker.stdin.send_all(
                    msgspec.msgpack.encode(Job(self._workspace.home.settings, importer.sources))
                )
            async with trio.open_nursery() as nursery:
                nursery.start_soon(gather, worker.stdout)
                async for batch in batches:
                    await self._workspace.index.has_room()
                    await trio.to_thread.run_sync(lambda bodies: importer.store([*map(_decode_piece, bodies)]), batch)
                    self._pulse.beat()
        finally:
            worker.kill()
            with trio.CancelScope(shield=True):
                await worker.wait()
                await worker.stdout.aclose()


def _find(order: _Order, report: Report) -> list[tuple[str, Source]]:
    found = []
    for agent, directory in order.directories.items():
        try:
            found += [(agent, source) for source in READERS[agent].find(directory)]
        except Exception as error:  # one client must not stop the rest
            report.failures.append(f"{directory}: {getattr(error, 'strerror', None) or type(error).__name__}")
    return found
