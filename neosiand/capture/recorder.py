"""Taking events in: through the gate and a dialect into the intake, many to one flush."""

import hashlib
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, Literal, NamedTuple

import apsw
import msgspec
import structlog
import trio
from msgspec import Meta
from msgspec.structs import replace

from neosiand.capture.dialects import dialect_of
from neosiand.capture.dialects.base import Heard, Payload
from neosiand.capture.events import Ended, Event, Prompt, Started, ToolUse
from neosiand.capture.intake import Intake, Live, Origin
from neosiand.capture.lander import Lander
from neosiand.core.caller import Caller
from neosiand.core.operations import Request
from neosiand.core.workspace import Workspace
from neosiand.host import disk
from neosiand.host.checkout import find_checkout
from neosiand.model.messages import WAKE_MARK
from neosiand.model.time import from_micros
from neosiand.privacy import gate
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.runtime import processes
from neosiand.runtime.bell import Bell, Pulse
from neosiand.runtime.faults import fault

SPOOLED_A_COMMIT = 200
SWEEP_SECONDS = 30.0
SILENT_TURN = timedelta(hours=1)  # after which an open turn is stored as interrupted
SILENT_ANSWER = timedelta(seconds=5)  # after which a turn that has stopped is stored without its answer
SILENT_SESSION = timedelta(days=1)  # after which a session whose process we do not know is forgotten

log = structlog.get_logger()


class Arrival(Request):
    """One event as a hook sends it."""

    id: Annotated[str, Meta(max_length=64)]
    at: Annotated[int, Meta(ge=0, lt=1 << 57)]
    agent: str
    payload: bytes
    pid: int | None = None
    project: str | None = None
    facts: dict[str, str] = {}  # of the hook's process and environment, for the dialect


class Taken(NamedTuple):
    heard: Heard
    disposition: Literal["spooled", "recorded", "empty", "skipped", "ignored", "context"]
    origin: Origin | None = None


class _Waiting(msgspec.Struct):
    arrival: Arrival
    caller: Caller
    done: trio.Event
    outcome: Taken | Refusal | None = None


class Recorder:
    def __init__(self, workspace: Workspace) -> None:
        self._home, self._clock = workspace.home, workspace.clock
        self.intake = Intake(self._home.intake, self._home.set_aside)
        self.lander = Lander(workspace, self.intake)
        self._queue: list[_Waiting] = []
        self._sweeps_wanted, self._sweeps_done = 1, 0
        self.bell, self._pulse = Bell(), Pulse()
        self.trouble: str | None = None
        self.listeners: list[Callable[[str, str, Event], None]] = []  # told each session, actor and event, off the loop

    async def take(self, arrival: Arrival, caller: Caller) -> Taken:
        """Returns once the event is durable."""
        self._queue.append(waiting := _Waiting(arrival, caller, trio.Event()))
        self.bell.ring_here()
        await waiting.done.wait()
        if not isinstance(waiting.outcome, Taken):
            raise waiting.outcome or Refusal("store_unavailable", self.trouble or "the event was not recorded")
        return waiting.outcome

    async def settle(self) -> None:
        """Wait until the spool is drained and every finished or abandoned turn is in the store."""
        if self._home.backlog() or self._abandoned(working_only=True):
            self._sweeps_wanted += 1
            self.bell.ring_here()
        goal = self._sweeps_wanted
        await self._pulse.until(lambda: self._sweeps_done >= goal)
        await self.lander.settle()

    async def close_turn(self, session: str) -> None:
        """Store a session's open turn as it stands, so that an erasure can reach it."""

        def close() -> None:
            with self.intake.transaction():
                if live := self.intake.sessions.get(session):
                    self.intake.add(session, live.origin, Ended(at=live.heard_at))

        await trio.to_thread.run_sync(close)
        await self.settle()
        if session in self.lander.stuck:
            raise Refusal(
                "store_unavailable", f"its turns wait to be stored: {self.lander.stuck[session]}", "mend that first"
            )

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.lander.run)
            next_sweep = 0.0
            while True:
                batch, self._queue, wanted = self._queue, [], self._sweeps_wanted
                if sweep := wanted > self._sweeps_done or trio.current_time() >= next_sweep:
                    next_sweep = trio.current_time() + SWEEP_SECONDS
                waiting = self.intake.waiting
                await trio.to_thread.run_sync(self._commit, batch, sweep)
                for each in batch:
                    each.done.set()
                if self.intake.waiting and (waiting != self.intake.waiting or not self.lander.stuck):
                    self.lander.wake()
                self._sweeps_done = wanted
                self._pulse.beat()
                await self.bell.wait(SWEEP_SECONDS if self.intake.sessions or self.trouble else None)

    def _commit(self, batch: list[_Waiting], sweep: bool) -> None:
        try:
            self._drain_spool()  # first, as a spooled event is older than its session's live ones
            with self.intake.transaction():
                outcomes = [self._outcome(each.arrival, each.caller) for each in batch]
                if sweep:
                    self._sweep()
        except (apsw.Error, OSError) as error:
            log.error("events not recorded", **fault(error))
            self.trouble = f"events cannot be written to {self._home.intake} ({error}); free some space on its disk"
            return
        self.trouble = None
        for each, outcome in zip(batch, outcomes, strict=True):
            each.outcome = outcome

    def _drain_spool(self) -> None:
        backlog = self._home.backlog()
        for start in range(0, len(backlog), SPOOLED_A_COMMIT):
            files = [f"{self._home.spool}/{name}" for name in backlog[start : start + SPOOLED_A_COMMIT]]
            with self.intake.transaction():
                refused = [file for file in files if not self._take_spooled(file)]
            for file in refused:
                os.makedirs(self._home.set_aside, 0o700, exist_ok=True)
                os.replace(file, f"{self._home.set_aside}/{os.path.basename(file)}")
            for file in files:
                disk.remove(file)

    def _take_spooled(self, file: str) -> bool:
        try:
            record = msgspec.json.decode(disk.read(file) or b"", type=dict[str, dict[str, Any]])
            payload = msgspec.json.encode(record["arrival"]["payload"])
            arrival = msgspec.convert(record["arrival"] | {"payload": payload}, Arrival)
            caller = msgspec.convert(record["caller"], Caller)
        except (ValueError, KeyError, OSError) as error:
            log.error("spooled event unreadable", **fault(error))
            return False
        outcome = self._outcome(arrival, caller)
        if isinstance(outcome, Taken) and arrival.pid and (live := self.intake.sessions.get(outcome.heard.session)):
            # A client that we cannot see by now has died while its events waited.
            live.origin = replace(live.origin, process=live.origin.process or (arrival.pid, processes.NEVER))
        return not isinstance(outcome, Refusal) or outcome.code == "value_error"

    def _outcome(self, arrival: Arrival, caller: Caller) -> Taken | Refusal:
        try:
            return self._take(arrival, caller)
        except Refusal as refusal:
            log.warning("event refused", code=refusal.code, cause=refusal.message)
            return refusal
        except apsw.Error:
            raise
        except Exception as error:  # one event must not stop the rest
            log.error("event failed", **fault(error))
            return Refusal("internal_error", f"the event failed with {type(error).__name__}")

    def _take(self, arrival: Arrival, caller: Caller) -> Taken:
        payload = gate.parse(arrival.payload)
        heard = dialect_of(arrival.agent).hear(payload, from_micros(arrival.at))
        if not heard.name or (heard.event and not heard.session):
            raise Refusal("value_error", "the event has no name or no session id", "send a hook's payload as it is")
        self.intake.note_heard(arrival.agent, from_micros(arrival.at))
        if (event := heard.event) is None:
            return Taken(heard, "ignored")
        heard = heard._replace(session=conversation_id(heard.session))
        if isinstance(event, ToolUse) and event.roaming and heard.session not in self.intake.sessions:
            return Taken(heard, "skipped")  # its prompt was not recorded, so its project may be excluded
        directory = arrival.project or gate.directory_of(payload, caller.directory)
        origin = self._origin(
            self.intake.sessions.get(heard.session),
            event,
            arrival,
            replace(caller, directory=directory, session=None),
            payload,
        )
        if gate.is_excluded(self._home.settings, origin.caller.directory, payload):
            return Taken(heard, "skipped", origin)
        if not self.intake.is_new(arrival.id):
            return Taken(heard, "skipped", origin)
        if isinstance(event, Prompt) and WAKE_MARK in event.text[:400]:
            event = replace(event, typed=False)
        closed = self._add(heard.session, origin, event)
        for listener in self.listeners:
            listener(heard.session, f"{origin.agent}:{heard.session}", event)
        if isinstance(event, Started):
            return Taken(heard, "context", origin)
        still_open = heard.session in self.intake.sessions and self.intake.sessions[heard.session].assembler.events
        return Taken(heard, "spooled" if still_open else "recorded" if closed else "empty", origin)

    def _add(self, session: str, origin: Origin, event: Event) -> bool:
        closed = self.intake.add(session, origin, event)
        if isinstance(event, Ended):
            self.intake.drop_session(session)
        return closed

    def _origin(self, live: Live | None, event: Event, arrival: Arrival, caller: Caller, payload: Payload) -> Origin:
        if live is None or (isinstance(event, Started) and not event.compacted):
            origin = Origin(arrival.agent, caller, find_checkout(caller.directory), event.at)
        elif isinstance(event, Prompt) and os.path.isdir(live.origin.caller.directory):  # the branch may have changed
            origin = replace(live.origin, checkout=find_checkout(live.origin.caller.directory))
        else:
            origin = live.origin
        pid, facts = dialect_of(arrival.agent).client(payload, arrival.pid, arrival.facts, origin.facts)
        if pid and (origin.process is None or origin.process[0] != pid):
            origin = replace(origin, process=processes.identify(pid))
        return origin if facts == origin.facts else replace(origin, facts=facts)

    def _sweep(self) -> None:
        for live in self._abandoned():
            if live.assembler.early_stop() or (live.origin.process and processes.is_alive(live.origin.process)):
                self.intake.add(live.id, live.origin, Ended(at=live.heard_at))
            else:
                self._add(live.id, live.origin, Ended(at=live.heard_at))
        if not self._home.backlog():
            self.intake.forget_old_ids()

    def _abandoned(self, *, working_only: bool = False) -> list[Live]:
        def is_abandoned(live: Live) -> bool:
            silence, process = now - live.heard_at, live.origin.process
            if live.assembler.events and silence > (SILENT_ANSWER if live.assembler.early_stop() else SILENT_TURN):
                return True
            return not processes.is_alive(process) if process else silence > SILENT_SESSION

        now, sessions = self._clock(), list(self.intake.sessions.values())
        return [live for live in sessions if (live.assembler.events or not working_only) and is_abandoned(live)]


def conversation_id(session: str) -> str:
    if names.is_valid("conversation id", session):
        return session
    return f"{names.slug(session)[:64]}-{hashlib.sha256(session.encode()).hexdigest()[:12]}".lstrip("-")
