"""Putting due messages in front of a session's model, once.

A reminder goes to one session, and is then read. Anything else is shown to each session that it is for, until it is
acknowledged, claimed or old. Hooks do not wait for receipts to be stored, as the store may be locked.
"""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import structlog
import trio
from msgspec import Struct

from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, label, quote
from neosiand.core.roster import LiveSession
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog
from neosiand.mailbox import records, transitions
from neosiand.model.messages import Message
from neosiand.model.time import age, iso
from neosiand.runtime.bell import Bell, Pulse
from neosiand.runtime.faults import fault
from neosiand.store.feed import Event

LONGEST_SHOWN = 1500
MOST_AT_ONCE = 30
LATE = timedelta(minutes=5)
REMEMBERED_SESSIONS = 1000
RETRY_SECONDS = 5.0
_MORE = "More messages wait, and follow after the next step."

Receipt = Callable[[], None]  # called on the event loop, once the text is on its way to the model
Held = Callable[[Message], bool]  # whether a message is left to a wake

log = structlog.get_logger()


class _Reader(Struct):
    previewed: list[Message] = []  # at its start, and not yet followed by a model request
    # No mail for it while the count of changes and the time are these:
    quiet: tuple[int, datetime, datetime | None] | None = None


class _Delivery(NamedTuple):
    message_id: str
    occurrence: int
    session: str
    actor: str


class Inbox:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._readers: OrderedDict[str, _Reader] = OrderedDict()
        self._unstored: list[_Delivery] = []
        self._changes = self._indexed = 0
        self._listeners: list[Callable[[], None]] = []
        self._bell, self._pulse = Bell(), Pulse()
        self.handing_out = trio.Lock()  # held from choosing messages to noting who got them, so that none goes twice
        workspace.store.feed.subscribe(self._note)

    def on_change(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    async def up_to_date(self) -> None:
        """Wait for the index only when a message has changed: most hooks then wait for nothing."""
        if (changes := self._changes) != self._indexed:
            await self._workspace.index.settle()
            self._indexed = changes

    def may_have_mail(self, session: str) -> bool:
        """Asked on every hook. Its cost does not depend on how many messages there are."""
        if (quiet := self._readers.get(session, _Reader()).quiet) is None:
            return True
        changes, since, until = quiet
        now = self._workspace.clock()
        return changes != self._changes or now < since or (until is not None and now >= until)

    def preview(self, view: View, session: str | None, budget: Budget, held: Held) -> tuple[list[str], Receipt]:
        """For a session's start. Nothing is used up: a session may open and close with no model request."""
        with self._workspace.index.reading() as catalog:
            due = list(
                itertools.islice(
                    itertools.filterfalse(held, self._due(catalog, view.scopes, session, "acked")), MOST_AT_ONCE
                )
            )
        lines, shown = self._render(due, budget)
        return lines, lambda: self._remember(session or "", _Reader(shown))

    def deliver(self, view: View, session: str, actor: str, budget: Budget, held: Held) -> tuple[str, Receipt]:
        """For a prompt or a tool call, which a model request follows."""
        changes, now = self._indexed, self._workspace.clock()
        previewed = self._readers.get(session, _Reader()).previewed
        with self._workspace.index.reading() as catalog:
            due = list(itertools.islice(self._due(catalog, view.scopes, session, "shown"), 2 * MOST_AT_ONCE))
            quiet = (changes, now, catalog.next_due(now)) if not due and self._workspace.index.is_whole else None
        seen, still_due = {m.key for m in previewed}, {m.key for m in due}
        taken = [
            f"Reminder {m.id} has since been dealt with elsewhere; do not act on it."
            for m in previewed
            if m.is_reminder and m.key not in still_due and not self._is_own(m, session)
        ]
        new = [m for m in due if m.key not in seen and not held(m)]
        lines, shown = self._render(new, budget.less([QUOTING_RULE, *taken]))

        def receipt() -> None:
            self._remember(session, _Reader(quiet=quiet))
            self.woke(
                session, actor, [message.key for message in (*shown, *due) if message in shown or message.key in seen]
            )

        return "\n".join([*([QUOTING_RULE, *lines] if lines else []), *taken]), receipt

    def wakes_for(self, row: LiveSession, limit: int) -> list[Message]:
        with self._workspace.index.reading() as catalog:
            due = catalog.wakes(row.scopes, self._workspace.clock())
            return list(itertools.islice(self._for(catalog, due, row.conversation_id), limit))

    def woke(self, session: str, actor: str, keys: Sequence[tuple[str, int]]) -> None:
        """These messages have reached the session's model."""
        self._unstored += [_Delivery(*key, session, actor) for key in dict.fromkeys(keys)]
        if keys:
            self._bell.ring_here()

    async def run(self) -> None:
        while True:
            await self._bell.wait(RETRY_SECONDS if self._unstored else None)
            batch = list(self._unstored)
            try:
                await self._workspace.index.documents_read()
                await trio.to_thread.run_sync(self._store_receipts, batch, abandon_on_cancel=True)
            except Exception as error:
                log.warning("receipts not stored", **fault(error))
                continue
            await self.up_to_date()
            del self._unstored[: len(batch)]
            self._pulse.beat()

    async def settle(self) -> None:
        await self._pulse.until(lambda: not self._unstored)

    def _due(
        self, catalog: Catalog, scopes: list[str], session: str | None, receipt: records.Kind
    ) -> Iterator[Message]:
        now = self._workspace.clock()
        for message in self._for(catalog, catalog.unread(scopes, now), session):
            if message.wake_until and message.wake_until > now:
                continue  # it is on its way to a session
            if session and not message.is_reminder:
                places = (records.receipt_place(kind, message, session) for kind in {receipt, "acked"})
                if any(catalog.has(*place) for place in places) or (message.is_broadcast and message.source == session):
                    continue
            yield message

    def _for(self, catalog: Catalog, messages: Iterator[Message], session: str | None) -> Iterator[Message]:
        """Those addressed to the session or one that it continues, or to all, and not just now given out."""
        unstored = list(self._unstored)
        for message in messages:
            given = any(
                each[:2] == message.key and (message.is_reminder or each.session == session) for each in unstored
            )
            if not given and (
                message.conversation is None
                or (session and message.conversation in catalog.lineage(message.scope, session))
            ):
                yield message

    def _is_own(self, message: Message, session: str) -> bool:
        """Whether a reminder that left the inbox went to this very session, by a wake or by its own doing."""
        found = records.load(self._workspace.store, message.scope, message.path)
        ours = any(each[:3] == (*message.key, session) for each in list(self._unstored))
        return ours or (found is not None and session in (found[0].read_by, found[0].wake_owner))

    def _render(self, messages: list[Message], budget: Budget) -> tuple[list[str], list[Message]]:
        now, store = self._workspace.clock(), self._workspace.store
        texts = (show(message, now, records.kept(store, message, "pins", records.Pin)) for message in messages)
        blocks = budget.less(["## Inbox", _MORE]).take(texts)
        lines = ["## Inbox", *blocks, *[_MORE] * (len(blocks) < len(messages))]
        return lines if blocks else [], messages[: len(blocks)]

    def _remember(self, session: str, reader: _Reader) -> None:
        self._readers.pop(session, None)
        self._readers[session] = reader
        if len(self._readers) > REMEMBERED_SESSIONS:
            self._readers.popitem(last=False)

    def _store_receipts(self, batch: list[_Delivery]) -> None:
        now = self._workspace.clock()
        with self._workspace.index.reading() as catalog:
            found = [
                (each, message)
                for each in batch
                for message in catalog.message(each.message_id)
                if message.key == each[:2]
            ]
        with self._workspace.store.transaction() as transaction:
            for each, seen in found:

                def deliver(message: Message, session: str = each.session) -> None:
                    transitions.delivered(message, session, now)
                    records.repeat_if_over(transaction, message, now)

                records.amend(transaction, seen, each.actor, deliver)
                if not seen.is_reminder:
                    records.write_receipt(transaction, "shown", seen, each.session, each.actor)

    def _note(self, events: Sequence[Event]) -> None:
        if any(event.unit.path.startswith(("messages/", "message-links/", "shown/", "acked/")) for event in events):
            self._changes += 1
            for listener in self._listeners:
                listener()


def show(message: Message, now: datetime, pin: records.Pin | None = None) -> str:
    """A message as a model reads it: who sent it, when, and its quoted body."""
    kind = "Reminder" if message.is_reminder else "Task" if message.actionable else "Message"
    when = f"{'due' if message.is_reminder else 'sent'} {iso(message.due_at.replace(microsecond=0))}"
    facts = [f"from {label(message.actor)}", when]
    if message.is_reminder and message.status == "open" and now - message.due_at > LATE:
        facts.append(f"late: that was {age(message.due_at, now)}")
    if message.source and message.source not in message.actor:
        facts.append(f"session {label(message.source)}")
    if message.occurrence > 1:
        facts.append(f"occurrence {message.occurrence}")
    if message.status != "open":
        facts.append(message.status)
    elif kind == "Task":
        facts.append("claim it with the messages tool before you work on it")
    if pin:
        facts.append(f"about {label(pin.path)} v{pin.version} in {label(pin.scope)}")
    lines = [f"{kind} {label(message.id)} ({', '.join(facts)}):", quote(message.body, LONGEST_SHOWN)]
    if message.outcome:
        lines += ["Its latest outcome:", quote(message.outcome, 400)]
    return "\n".join(lines)
