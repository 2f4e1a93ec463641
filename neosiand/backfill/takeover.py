"""Landing what waits in neosian's spool: turns that its hooks began and, now replaced by ours, will never finish."""

import fcntl
import glob
import hashlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import trio
from msgspec import Struct

from neosiand.backfill.readers import READERS
from neosiand.backfill.readers.base import Place, Row, rows_of
from neosiand.backfill.worker import through_the_gate
from neosiand.capture.dialects.base import arguments_of, result_text, text
from neosiand.capture.events import Event, Prompt, Said, Stopped, ToolUse
from neosiand.capture.intake import Origin
from neosiand.capture.recorder import Recorder, conversation_id
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.host import disk
from neosiand.host.checkout import find_checkout
from neosiand.privacy import gate

KINDS = ("prompt", "context", "tool", "assistant", "stop")


class TakeoverRequest(Request):
    directories: dict[str, str] = {}  # of the clients' transcripts, which say where a session ran


class TakenOver(Struct):
    sessions: list[str]
    left: list[str]  # files that are in use or have rows that cannot be read, and stay


class Takeover:
    def __init__(self, workspace: Workspace, recorder: Recorder) -> None:
        self._workspace, self._recorder = workspace, recorder

    @operation("takeover", Access.OPERATE, fresh=True)
    async def takeover(self, caller: Caller, request: TakeoverRequest) -> TakenOver:
        report = TakenOver([], [])
        for file in sorted(glob.glob(f"{glob.escape(self._workspace.home.path)}/spool/*.jsonl")):
            session = os.path.basename(file).removesuffix(".jsonl")
            landed = await trio.to_thread.run_sync(self._land, caller, request, file, session)
            (report.sessions if landed else report.left).append(session if landed else file)
        await self._recorder.settle()
        return report

    def _land(self, caller: Caller, request: TakeoverRequest, file: str, session: str) -> bool:
        intake = self._recorder.intake
        with open(f"{os.path.dirname(file)}/.{session}.lock", "ab", opener=disk.private) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                at, digest = datetime.fromtimestamp(os.path.getmtime(file), UTC), hashlib.sha256(disk.read(file) or b"")
            except OSError:
                return False
            origin, rows = self._origin(caller, request, session, at), list(rows_of(file))
            events = list(_events([row for row in rows if row], at))
            excluded = gate.is_excluded(self._workspace.home.settings, origin.caller.directory, {})
            with intake.transaction():
                if intake.is_new(digest.hexdigest()) and not excluded:  # a crash may fall before the file is removed
                    intake.add_past(conversation_id(session), origin, [through_the_gate(event) for event in events])
            if excluded or all(row and row.get("kind") in KINDS for row in rows):
                disk.remove(file)
                return True
        return False

    def _origin(self, caller: Caller, request: TakeoverRequest, session: str, at: datetime) -> Origin:
        """The spool names no project. Its session's document does, or else its transcript."""
        with self._workspace.index.reading() as catalog:
            listed = catalog.session(session)
        if listed:
            return Origin(listed.record.agent, Caller("/", caller.login, listed.scope), find_checkout("/"), at)
        for agent, directory in request.directories.items():
            for source in READERS[agent].find(directory) if agent in READERS else ():
                places = (item for item in READERS[agent].read(source) if isinstance(item, Place))
                if source.session == session and (place := next(places, None)):
                    return Origin(agent, Caller(place.directory, caller.login), find_checkout(place.directory), at)
        return Origin(
            "unknown", Caller("/", caller.login, f"{caller.user_scope}/proj:unsorted"), find_checkout("/"), at
        )


def _events(rows: list[Row], last: datetime) -> Iterator[Event]:
    """The rows have no times, so they are counted back from the file's."""
    for number, row in enumerate(rows):
        at = last - timedelta(microseconds=len(rows) - number)
        match row.get("kind"):
            case "prompt" | "context" as kind:
                yield Prompt(text(row, "text"), typed=kind == "prompt", at=at)
            case "tool":
                arguments, result = arguments_of(row.get("input")), result_text(row.get("response"))
                yield ToolUse(text(row, "id") or None, text(row, "name") or "unknown", arguments, result, at=at)
            case "assistant":
                yield Said(text(row, "text"), at=at)
            case "stop":
                yield Stopped(text(row, "text"), at=at)
