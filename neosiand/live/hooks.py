"""What a hook asks for: record this event, and tell me what the model should read."""

import contextlib
from datetime import timedelta

import structlog
import trio
from msgspec import Struct

from neosiand.capture.dialects import dialect_of
from neosiand.capture.events import Prompt, Started, ToolUse
from neosiand.capture.intake import Origin
from neosiand.capture.recorder import Arrival, Recorder, Taken
from neosiand.core.caller import Caller
from neosiand.core.operations import Access, operation
from neosiand.core.render import Budget, brief
from neosiand.core.workspace import Workspace
from neosiand.live.collisions import Collisions
from neosiand.live.waking import Waking
from neosiand.mailbox.inbox import Inbox, Receipt
from neosiand.model.messages import WAKE_MARK
from neosiand.model.sessions import session_path
from neosiand.model.time import system_clock
from neosiand.privacy import gate
from neosiand.protocol.errors import Refusal
from neosiand.recall.context import StartContext
from neosiand.recall.prompting import PromptRecall
from neosiand.runtime.faults import fault

# A hook gives up after 1.5 s. Context that is a moment stale is better than none.
FRESHEN_SECONDS = 0.6
CONTEXT_SECONDS = 1.0
RECALL_SECONDS = 0.3
# Recording comes first: with this many hooks waiting, prompts go without recall until it has been calm for a moment.
BUSY_HOOKS, CALM_SECONDS = 8, 0.2
MOST_RECALLS = 3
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


class Hooks:
    def __init__(
        self,
        workspace: Workspace,
        recorder: Recorder,
        start: StartContext,
        recall: PromptRecall,
        inbox: Inbox,
        waking: Waking,
        collisions: Collisions,
    ) -> None:
        self._workspace, self._recorder, self._start, self._inbox = workspace, recorder, start, inbox
        self._waking, self._collisions = waking, collisions
        self._told_of: set[str] = set()
        self._recall, self._recalls = recall, trio.CapacityLimiter(MOST_RECALLS)
        self._waiting, self._busy_until = 0, float("-inf")

    @operation("hook", Access.OPERATE)
    async def hook(self, caller: Caller, request: Arrival) -> bytes:
        """An error makes the hook spool the event, so one that no retry can mend is only logged."""
        try:
            taken = await self._take(request, caller)
        except Refusal as refusal:
            if refusal.code == "value_error":
                return b""
            if refusal.code != "agent_configuration_error":
                raise
            return self._warn_of(refusal, request).encode()
        return dialect_of(request.agent).answer(taken.heard, await self._context(taken), self._workspace.home).encode()

    @operation("record", Access.OPERATE)
    async def record(self, caller: Caller, request: Arrival) -> RecordReport:
        """A hook's work, with a report of what became of the event."""
        taken = await self._take(request, caller)
        context, session = await self._context(taken), taken.heard.session
        output = dialect_of(request.agent).answer(taken.heard, context, self._workspace.home)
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

    async def _take(self, request: Arrival, caller: Caller) -> Taken:
        self._waiting += 1
        if self._waiting >= BUSY_HOOKS:
            self._busy_until = trio.current_time() + CALM_SECONDS
        try:
            return await self._recorder.take(request, caller)
        finally:
            self._waiting -= 1

    async def _context(self, taken: Taken) -> str:
        """The event is safe by now, so nothing here may fail the hook or hold it up."""
        heard, origin = taken.heard, taken.origin
        if origin is None:
            return ""
        warnings = []
        if isinstance(heard.event, ToolUse):
            warnings = self._collisions.note(heard.session, origin, heard.event, listening=heard.takes_context)
        text = recalled = ""
        with trio.move_on_after(CONTEXT_SECONDS):
            try:
                if heard.takes_context:
                    budget = dialect_of(origin.agent).budget.less(warnings)
                    recalled = await self._recalled(taken, origin, budget.share(0.5))
                    text = await self._told(taken, origin, budget.less([recalled] if recalled else []))
            except Exception as error:
                log.error("no context", **fault(error))
        return "\n".join(filter(None, [*warnings, text, recalled]))

    async def _recalled(self, taken: Taken, origin: Origin, budget: Budget) -> str:
        session, event = taken.heard.session, taken.heard.event
        if isinstance(event, Started) and event.compacted:
            await trio.to_thread.run_sync(self._recall.forget, session)
        if not isinstance(event, Prompt) or not event.typed or WAKE_MARK in event.text:
            return ""
        if trio.current_time() < self._busy_until or not self._recalls.available_tokens:
            return ""

        def offer() -> tuple[str, Receipt]:
            view = self._workspace.projects.view(origin.caller, origin.checkout)
            return self._recall.offer(view, event.text, session, budget)

        text = ""
        try:
            with trio.move_on_after(RECALL_SECONDS):
                text, receipt = await trio.to_thread.run_sync(offer, abandon_on_cancel=True, limiter=self._recalls)
            if text and not self._is_late(taken):
                await trio.to_thread.run_sync(receipt)
        except Exception as error:  # the inbox is still to be delivered
            log.error("no recall", **fault(error))
        return text

    async def _told(self, taken: Taken, origin: Origin, budget: Budget) -> str:
        session, event = taken.heard.session, taken.heard.event
        if isinstance(event, Started):
            with trio.move_on_after(FRESHEN_SECONDS):
                await self._recorder.settle()
                await self._workspace.index.caught_up()
        else:
            self._waking.take_receipts()
            if not self._inbox.may_have_mail(session):
                return ""

        def render() -> tuple[str, Receipt]:
            view = self._workspace.projects.view(origin.caller, origin.checkout)
            held = self._waking.holding(session, busy=isinstance(event, ToolUse))
            if isinstance(event, Started):
                warning = self._outage()
                return self._start.render(view, budget, session, compacted=event.compacted, warning=warning, held=held)
            return self._inbox.deliver(view, session, f"{origin.agent}:{session}", budget, held)

        async with contextlib.nullcontext() if isinstance(event, Started) else self._inbox.handing_out:
            await self._inbox.up_to_date()
            text, receipt = await trio.to_thread.run_sync(render, abandon_on_cancel=True)
            if not self._is_late(taken):
                receipt()
        return text

    def _is_late(self, taken: Taken) -> bool:
        """A hook that has given up prints nothing, so what it was handed does not count as read."""
        return taken.heard.event is not None and system_clock() - taken.heard.event.at > HOOK_GONE

    def _outage(self) -> str:
        """One starting session is told of each outage."""
        causes = set(self._recorder.lander.stuck.values())
        causes, self._told_of = causes - self._told_of, causes
        return f"Recorded turns are waiting to be stored: {min(causes)}. Run `neosianctl status`." if causes else ""

    def _warn_of(self, refusal: Refusal, arrival: Arrival) -> str:
        """With unreadable settings nothing is recorded, and a starting session says so."""
        dialect = dialect_of(arrival.agent)
        heard = dialect.hear(gate.parse(arrival.payload), self._workspace.clock())
        warning = f"Tell the user that neosiand is not recording: {brief(refusal.message, 300)}; {refusal.hint}."
        return dialect.answer(heard, warning if isinstance(heard.event, Started) else "", self._workspace.home)
