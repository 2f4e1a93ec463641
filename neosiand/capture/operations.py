"""What a hook asks for: record this event, and tell me what the model should read."""

from datetime import timedelta

import structlog
import trio
from msgspec import Struct

from neosiand.capture.dialects import dialect_of
from neosiand.capture.events import Started
from neosiand.capture.intake import Origin
from neosiand.capture.recorder import Arrival, Recorder, Taken
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.render import brief
from neosiand.core.workspace import Workspace
from neosiand.host.checkout import find_checkout
from neosiand.host.settings import read_settings, write_setting
from neosiand.mailbox.inbox import Inbox, Receipt
from neosiand.model.sessions import session_path
from neosiand.model.time import system_clock
from neosiand.privacy import gate
from neosiand.protocol.errors import Refusal
from neosiand.recall.context import StartContext
from neosiand.runtime.faults import fault

# A hook gives up after 1.5 s. Context that is a moment stale is better than none.
FRESHEN_SECONDS = 0.6
CONTEXT_SECONDS = 1.0
RECORD_SECONDS = 3.0
HOOK_GONE = timedelta(seconds=1.2)

log = structlog.get_logger()


class RecordReport(Struct):
    event: str
    session_id: str
    actor: str
    disposition: str
    output: str
    context: str | None
    conversation_id: str | None = None
    turn: int | None = None
    document: str | None = None
    client: str | None = None


class CaptureRequest(Request):
    on: bool | None = None


class CaptureState(Struct):
    project: str
    capture: bool
    excluded_by: list[str]


class Capture:
    def __init__(self, workspace: Workspace, recorder: Recorder, start: StartContext, inbox: Inbox) -> None:
        self._workspace, self._recorder, self._start, self._inbox = workspace, recorder, start, inbox

    @operation("hook", Access.OPERATE)
    async def hook(self, caller: Caller, request: Arrival) -> bytes:
        """An error makes the hook spool the event, so one that no retry can mend is only logged."""
        try:
            taken = await self._recorder.take(request, caller)
        except Refusal as refusal:
            if refusal.code == "value_error":
                return b""
            if refusal.code != "agent_configuration_error":
                raise
            return self._warn_of(refusal, request).encode()
        return dialect_of(request.agent).answer(taken.heard, await self._context(taken)).encode()

    @operation("record", Access.OPERATE)
    async def record(self, caller: Caller, request: Arrival) -> RecordReport:
        """A hook's work, with a report of what became of the event."""
        taken = await self._recorder.take(request, caller)
        context, session = await self._context(taken), taken.heard.session
        output = dialect_of(request.agent).answer(taken.heard, context)
        actor = f"{request.agent}:{session}"
        report = RecordReport(taken.heard.name, session, actor, taken.disposition, output, context or None)
        if taken.disposition == "recorded":
            with trio.move_on_after(RECORD_SECONDS):
                await self._recorder.settle()
                await self._workspace.index.settle()
            if session in self._recorder.intake.waiting_sessions():
                report.disposition = "spooled"
            else:
                with self._workspace.index.reading() as catalog:
                    report.turn = catalog.last_turn(session)
                report.conversation_id, report.document = session, session_path(session)
        return report

    @operation("capture", Access.OPERATE)
    def capture(self, caller: Caller, request: CaptureRequest) -> CaptureState:
        path, checkout = self._workspace.home.settings, find_checkout(caller.directory)
        entries, own = read_settings(path)["capture"]["off"], gate.entries_for(checkout)
        if request.on is False:
            wanted = list(dict.fromkeys([*entries, *own]))
        elif request.on:  # a folder above stays listed, as it covers other projects too
            wanted = [entry for entry in entries if entry not in own]
        if request.on is not None and wanted != entries:
            write_setting(path, "capture", "off", entries := wanted)
        excluded_by, intake = gate.exclusions(entries, caller.directory), self._recorder.intake
        if request.on is False:  # the turn under way is likely the reason
            with intake.transaction():
                for live in list(intake.sessions.values()):
                    if gate.exclusions(entries, live.origin.caller.directory):
                        intake.drop_session(live.id)
            intake.forget()
        if request.on and excluded_by:
            raise Refusal(
                "value_error", f"recording stays off, by the entry {excluded_by[0]!r}", f"remove it from {path}"
            )
        return CaptureState(checkout.folder, not excluded_by, excluded_by)

    async def _context(self, taken: Taken) -> str:
        """The event is safe by now, so nothing here may fail the hook or hold it up."""
        if not taken.heard.takes_context or taken.origin is None:
            return ""
        with trio.move_on_after(CONTEXT_SECONDS):
            try:
                if isinstance(taken.heard.event, Started):
                    with trio.move_on_after(FRESHEN_SECONDS):
                        await self._recorder.settle()
                        await self._workspace.index.caught_up()
                elif not await self._inbox.has_mail():
                    return ""
                text, receipt = await trio.to_thread.run_sync(self._render, taken, taken.origin, abandon_on_cancel=True)
                if not self._is_late(taken):
                    receipt()
                return text
            except Exception as error:
                log.error("no context", **fault(error))
        return ""

    def _render(self, taken: Taken, origin: Origin) -> tuple[str, Receipt]:
        view = self._workspace.projects.view(origin.caller, origin.checkout)
        session, budget, event = taken.heard.session, dialect_of(origin.agent).budget, taken.heard.event
        if isinstance(event, Started):
            return self._start.render(view, budget, session, compacted=event.compacted, warning=self._outage())
        return self._inbox.deliver(view, session, f"{origin.agent}:{session}", budget)

    def _is_late(self, taken: Taken) -> bool:
        """A hook that has given up prints nothing, so what it was handed does not count as read."""
        return taken.heard.event is not None and system_clock() - taken.heard.event.at > HOOK_GONE

    def _outage(self) -> str:
        causes = set(self._recorder.lander.stuck.values())
        return f"Recorded turns are waiting to be stored: {min(causes)}. Run `neosianctl status`." if causes else ""

    def _warn_of(self, refusal: Refusal, arrival: Arrival) -> str:
        """With unreadable settings nothing is recorded, and a starting session says so."""
        dialect = dialect_of(arrival.agent)
        heard = dialect.hear(gate.parse(arrival.payload), self._workspace.clock())
        warning = f"Tell the user that neosiand is not recording: {brief(refusal.message, 300)}; {refusal.hint}."
        return dialect.answer(heard, warning if isinstance(heard.event, Started) else "")
