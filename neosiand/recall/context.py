"""What a session is told as it starts: its notes, where the last sessions left off, and its inbox."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, label, quote_line
from neosiand.core.styles import Style, style_named
from neosiand.core.workspace import Workspace
from neosiand.host.settings import read_settings
from neosiand.index.catalog import Catalog, Session
from neosiand.mailbox.inbox import Held, Inbox, Receipt
from neosiand.memory.heat import Heat
from neosiand.memory.identity import identity_lines
from neosiand.memory.listing import index_lines
from neosiand.model.handoffs import Handoff
from neosiand.model.time import age
from neosiand.protocol.text import counted
from neosiand.recall import digest, handoffs
from neosiand.store.interface import turn_at

SESSIONS = 3
MOST_HANDOFFS = 5
TURNS_LOOKED_AT = 12
PREVIEW = Budget(10_000)
HINT = "The neosian-memory tools, or `neosianctl search WORDS`, find past work and keep notes."


class ContextResult(Struct):
    scope: str
    text: str


class ContextRequest(Request):
    style: str | None = None
    budget: Annotated[int, Meta(ge=0, le=100_000)] = PREVIEW.limit


class StartContext:
    def __init__(self, workspace: Workspace, inbox: Inbox, heat: Heat) -> None:
        self._workspace, self._inbox, self._heat = workspace, inbox, heat

    @operation("context", Access.READ)
    def context(self, caller: Caller, request: ContextRequest) -> ContextResult:
        view = self._workspace.projects.view(caller)
        style = style_named(request.style) if request.style else None
        return ContextResult(view.main.scope, self.render(view, Budget(request.budget), style=style)[0])

    def render(
        self,
        view: View,
        budget: Budget,
        session: str | None = None,
        *,
        compacted: bool = False,
        warning: str = "",
        held: Held = lambda message: False,
        style: Style | None = None,
    ) -> tuple[str, Receipt]:
        """After a compaction a session is told of its own work only."""
        store, now = self._workspace.store, self._workspace.clock()
        style = style or style_named(read_settings(self._workspace.home.settings)["context"]["style"])
        budget = style.budget(budget)
        head = [*identity_lines(store, view), f"# Shared memory for {view.main.scope}", QUOTING_RULE, HINT]
        head += ["## Warning: tell the user", quote_line(warning, 400)] if warning else []
        if budget.cost(head) > budget.limit:
            return style.join(budget.take(head)), lambda: None
        budget = budget.less(head)
        inbox, receipt = self._inbox.preview(view, session, budget.share(0.4), held)
        budget = budget.less(inbox)
        with self._workspace.index.reading() as catalog:
            waiting = [] if compacted else handoffs.pending(store, catalog, view.main.scope)
            others = [note for note in waiting if note.conversation != session or not session]
            left = budget.share(0.5).take(_handoffs(others, now))
            budget = budget.less(left)
            notes = index_lines(catalog, self._heat, view, budget.share(0.5), now)
            own = catalog.session(session) if session and compacted else None
            recent = [own] if own else [] if compacted else catalog.sessions(view.main.scope, SESSIONS)
            work = budget.less(notes).take(self._left_off(catalog, recent))
        return style.join([*head, *notes, *left, *work, *inbox]), receipt

    def _left_off(self, catalog: Catalog, sessions: list[Session]) -> Iterator[str]:
        title = ["## Where we left off"]
        for session in sessions:
            record = session.record
            last = catalog.last_turn(record.conversation)
            store, scale = self._workspace.store, 1.0 if title else 0.4
            numbers = [
                catalog.first_turn(record.conversation),
                *catalog.latest_turns(record.conversation, int(TURNS_LOOKED_AT * scale))[::-1],
            ]
            turns = [turn for number in dict.fromkeys(numbers) if (turn := turn_at(store, record.conversation, number))]
            blocks = digest.left_off(turns, record.worktree, scale)
            if first := next(blocks, None):
                yield "\n".join([*title, heading(session, last, self._workspace.clock), first])
                yield from blocks
                title = []


def _handoffs(notes: list[Handoff], now: datetime) -> Iterator[str]:
    title = "## Handoffs (if the user wants one carried on, call continue_session)\n"
    for number, note in enumerate(notes[:MOST_HANDOFFS]):
        yield title * (number == 0) + handoffs.show(note, now, whole=number < 2 and now - note.written < handoffs.FRESH)


def heading(session: Session, turns: int, clock: Callable[[], datetime]) -> str:
    record = session.record
    facts = [age(session.updated_at, clock()), counted(turns, "turn")]
    facts += [f"branch {label(record.branch)}"] if record.branch else []
    return f"### {label(record.agent)} session {record.conversation} ({', '.join(facts)})"
