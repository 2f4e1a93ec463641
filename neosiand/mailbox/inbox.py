"""Putting due messages in front of a session's model, once."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import structlog
import trio

from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, counted, label, quote
from neosiand.core.workspace import Workspace
from neosiand.model.messages import Message
from neosiand.model.time import age, iso
from neosiand.protocol.errors import Refusal
from neosiand.runtime.bell import Bell, Pulse
from neosiand.runtime.faults import fault
from neosiand.store.feed import Event

LONGEST_SHOWN = 1500
LATE = timedelta(minutes=5)
REMEMBERED_SESSIONS = 1000
RETRY_SECONDS = 5.0

Receipt = Callable[[], None]  # called on the event loop, once the text is on its way to the model

log = structlog.get_logger()


class Inbox:
    """A reminder goes to one session and is then marked read. A notice is shown to each session."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._shown: OrderedDict[str, set[tuple[str, int]]] = OrderedDict()
        self._read: dict[tuple[str, int], tuple[Message, str, str]] = {}  # with its reader, until that is stored
        self._unsettled = False
        self._bell, self._pulse = Bell(), Pulse()
        workspace.store.feed.subscribe(self._note)

    async def has_mail(self) -> bool:
        """Cheap enough for every hook: whether anything is due anywhere."""
        if self._unsettled:
            self._unsettled = False
            await self._workspace.index.settle()
        with self._workspace.index.reading() as catalog:
            return catalog.any_unread(self._workspace.clock())

    def preview(self, view: View, session: str | None, budget: Budget) -> tuple[list[str], Receipt]:
        """For a session's start. Nothing is used up: a session may open and close with no model request."""
        messages = self._due(view, session)
        lines, count = _render(messages, self._workspace.clock(), budget)
        return lines, lambda: self._remember(session or "", set(map(_key, messages[:count])))

    def deliver(self, view: View, session: str, actor: str, budget: Budget) -> tuple[str, Receipt]:
        """For a prompt or a tool call, which a model request follows."""
        before, due = self._shown.get(session, set()), self._due(view, session)
        new = [message for message in due if _key(message) not in before]
        lines, count = _render(new, self._workspace.clock(), budget.less([QUOTING_RULE]))
        shown = before | set(map(_key, new[:count]))

        def receipt() -> None:
            self._remember(session, shown)
            for message in due:
                if message.actionable and _key(message) in shown and not message.claim_until:
                    self._read[_key(message)] = (message, session, actor)
                    self._bell.ring_here()

        return "\n".join([QUOTING_RULE, *lines]) if lines else "", receipt

    async def run(self) -> None:
        """Stores who read what. A hook does not wait for that, as the store may be locked."""
        while True:
            await self._bell.wait(RETRY_SECONDS if self._read else None)
            read = dict(self._read)
            try:
                await trio.to_thread.run_sync(self._mark_read, list(read.values()), abandon_on_cancel=True)
            except Refusal as refusal:
                log.warning("messages not marked read", **fault(refusal))
                continue
            await self._workspace.index.settle()
            for key in read:
                del self._read[key]
            self._pulse.beat()

    async def settle(self) -> None:
        await self._pulse.until(lambda: not self._read)

    def _due(self, view: View, session: str | None) -> list[Message]:
        with self._workspace.index.reading() as catalog:
            lineage = {scope: catalog.lineage(scope, session) if session else set() for scope in view.scopes}
            unread = catalog.unread(view.scopes, self._workspace.clock())
            return [m for m in unread if _key(m) not in self._read and m.conversation in (None, *lineage[m.scope])]

    def _remember(self, session: str, shown: set[tuple[str, int]]) -> None:
        self._shown.pop(session, None)
        self._shown[session] = shown
        if len(self._shown) > REMEMBERED_SESSIONS:
            self._shown.popitem(last=False)

    def _mark_read(self, read: Sequence[tuple[Message, str, str]]) -> None:
        with self._workspace.store.transaction() as transaction:
            for seen, session, actor in read:
                document = transaction.read(seen.scope, seen.path)
                if document and not document.redacted and _key(message := Message.parse(document)) == _key(seen):
                    message.read_by, message.read_at = session, self._workspace.clock()
                    transaction.write(message.scope, message.path, message.content(), actor)

    def _note(self, events: Sequence[Event]) -> None:
        if any(event.unit.path.startswith("messages/") for event in events):
            self._unsettled = True


def show(message: Message, now: datetime) -> str:
    """A message as a model reads it: who sent it, when, and its quoted body."""
    kind = "Reminder" if message.actionable else "Message"
    late = f" (late: due {age(message.due_at, now)})" if message.actionable and now - message.due_at > LATE else ""
    when = f"{'due' if message.actionable else 'sent'} {iso(message.due_at.replace(microsecond=0))}{late}"
    lines = [f"{kind} {label(message.id)} from {label(message.actor)}, {when}:", quote(message.body, LONGEST_SHOWN)]
    if message.outcome:
        lines += ["Its latest outcome:", quote(message.outcome, 400)]
    return "\n".join(lines)


def _render(messages: Sequence[Message], now: datetime, budget: Budget) -> tuple[list[str], int]:
    """The lines, and how many of the messages they hold."""
    heading, more = "## Inbox", f"{counted(len(messages), 'message')} in all; the rest follow after the next step."
    blocks = budget.less([heading, more]).take(show(message, now) for message in messages)
    return ([heading, *blocks, *[more] * (len(blocks) < len(messages))] if blocks else []), len(blocks)


def _key(message: Message) -> tuple[str, int]:
    return message.id, message.occurrence
