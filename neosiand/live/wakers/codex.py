"""Codex: a wake is a message for `codex queue`. A turn that fails fires no hook, so its end is read here too."""

import json
import os
import subprocess
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

import apsw
import psutil
import structlog
import trio

from neosiand.capture.dialects.base import Payload
from neosiand.capture.dialects.codex import has_lost_a_terminal
from neosiand.capture.events import Event, Prompt
from neosiand.capture.intake import Live
from neosiand.capture.recorder import Arrival, Recorder
from neosiand.model.messages import WAKE_MARK
from neosiand.model.time import Clock, to_micros
from neosiand.protocol.errors import Refusal
from neosiand.runtime.bell import Bell

AGENT = "codex"
# A shared server ends a thread after about a minute without a client, so one that outlasts this has a client.
LINGERING = timedelta(seconds=90)
BUSY_SECONDS, IDLE_SECONDS = 2.0, 30.0
TAIL_BYTES = 1 << 16

log = structlog.get_logger()


class CodexQueue:
    def __init__(self, recorder: Recorder, clock: Clock, changed: Callable[[], None]) -> None:
        self._recorder, self._clock, self._changed = recorder, clock, changed
        self._doubted: dict[str, datetime] = {}  # when a terminal that may be the session's was first missed
        self._bell = Bell()
        recorder.listeners.append(self._heard)

    def can_wake(self, live: Live) -> bool:
        facts, process = live.origin.facts, live.origin.process
        if process is None or "paused" in facts or not _codex_home(live):
            return False
        if facts.get("role") != "server":
            return facts.get("role") == "terminal"
        if has_lost_a_terminal(facts):
            now = self._clock()
            if now - max(self._doubted.setdefault(live.id, now), live.heard_at) < LINGERING:
                return False
        return _has_client(process[0])

    async def wake(self, live: Live, text: str) -> None:
        if command := await trio.to_thread.run_sync(self._command, live, text, abandon_on_cancel=True):
            home = _codex_home(live)
            env = {**os.environ, "CODEX_HOME": home}
            quiet = subprocess.DEVNULL
            done = await trio.run_process(command, env=env, cwd=home, stdout=quiet, stderr=quiet, check=False)
            if done.returncode:
                raise Refusal("not_found", f"`codex queue` exited with {done.returncode}")

    def _command(self, live: Live, text: str) -> list[str] | None:
        """None while an earlier wake is in the queue: it will start the turn, and this one is offered again."""
        if live.origin.process is None or not self.can_wake(live):
            raise Refusal("not_found", "the session's client has gone")
        process = psutil.Process(live.origin.process[0])
        if _holds_a_wake(process, live.id):
            log.info("a wake is still queued", session=live.id)
            return None
        return [process.exe(), "queue", f"--thread={live.id}", f"--message={text}"]

    def _heard(self, session: str, actor: str, event: Event) -> None:
        if actor.startswith(f"{AGENT}:") and isinstance(event, Prompt):
            self._bell.ring()

    async def run(self) -> None:
        """While Codex has sessions, look for what no hook reports: a failed turn, and a client that comes or goes."""
        while True:
            ours = [live for live in list(self._recorder.intake.sessions.values()) if live.origin.agent == AGENT]
            lost = await trio.to_thread.run_sync(_with_a_lost_terminal, ours)
            self._doubted = {session: self._doubted.get(session, self._clock()) for session in lost}
            busy = [live for live in ours if live.assembler.is_working()]
            for live in busy:
                await self._close_if_over(live)
            if len(busy) < len(ours):
                self._changed()
            if await self._bell.wait(BUSY_SECONDS if busy else IDLE_SECONDS if ours else None):
                await trio.sleep(BUSY_SECONDS)

    async def _close_if_over(self, live: Live) -> None:
        ending = await trio.to_thread.run_sync(_ending, live.origin.facts.get("transcript", ""))
        turns = [event.turn_id for event in live.assembler.events if not event.subagent]
        if ending and turns and ending["turn_id"] == turns[-1]:
            payload = json.dumps(ending | {"session_id": live.id}).encode()
            arrival = Arrival(id=uuid.uuid4().hex, at=to_micros(self._clock()), agent=AGENT, payload=payload)
            with suppress(Refusal):  # the recorder has logged it, and the next look tries again
                await self._recorder.take(arrival, live.origin.caller)


def _with_a_lost_terminal(sessions: list[Live]) -> list[str]:
    return [live.id for live in sessions if has_lost_a_terminal(live.origin.facts)]


def _codex_home(live: Live) -> str:
    return live.origin.facts.get("transcript", "").rpartition("/sessions/")[0]


def _has_client(server: int) -> bool:
    """An accepted socket has its listener's address. A server with no listener speaks on stdio, to its parent."""
    try:
        addresses = [each.laddr for each in psutil.Process(server).net_connections("unix") if each.laddr]
        tcp = psutil.Process(server).net_connections("tcp")
    except psutil.Error:
        return False
    ports = {each.laddr.port for each in tcp if each.status == psutil.CONN_LISTEN}
    if any(each.status == psutil.CONN_ESTABLISHED and each.laddr.port in ports for each in tcp):
        return True
    return len(set(addresses)) < len(addresses) or not (addresses or ports)


def _holds_a_wake(process: psutil.Process, session: str) -> bool:
    """The queue outlives our daemon, so it is asked rather than remembered. No command lists it."""
    query = "SELECT count(*) FROM queued_items WHERE thread_id = ? AND instr(payload_json, ?)"
    for file in process.open_files():
        if fnmatchcase(os.path.basename(file.path), "queue_*.sqlite"):
            with closing(apsw.Connection(file.path, apsw.SQLITE_OPEN_READONLY)) as db:
                db.set_busy_timeout(1000)
                return bool(db.execute(query, (session, WAKE_MARK)).get)
    return False


def _ending(transcript: str) -> Payload | None:
    """The transcript's last turn as the hook event that would have ended it, if it is over."""
    if not os.path.isfile(transcript):
        return None
    lines = []
    with suppress(OSError), open(transcript, "rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - TAIL_BYTES, 0))
        lines = file.read(TAIL_BYTES).splitlines()
    for line in reversed(lines):
        with suppress(ValueError, RecursionError):  # the first and last lines may be cut
            match json.loads(line):
                case {"payload": {"type": "task_started"}}:
                    return None
                case {"payload": {"type": "turn_aborted", "turn_id": turn}}:
                    return {"hook_event_name": "Interrupt", "turn_id": turn}
                case {"payload": {"type": "task_complete", "turn_id": turn, "error": {"message": error}}}:
                    return {"hook_event_name": "StopFailure", "turn_id": turn, "error": error}
                case {"payload": {"type": "task_complete", "turn_id": turn, "last_agent_message": answer}}:
                    return {"hook_event_name": "Stop", "turn_id": turn, "last_assistant_message": answer}
    return None
