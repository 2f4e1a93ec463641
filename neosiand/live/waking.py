"""Starting a turn in an idle session when a message is due.

A wake is leased in the store before it is handed over, so that no other session or daemon takes the message
meanwhile. The client's receipt is the text coming back as a prompt. Without one the lease lapses, and the message is
offered again.
"""

import re
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache

import structlog
import trio
from msgspec import Struct, field

from neosiand.capture.dialects import dialect_of
from neosiand.capture.events import Event, Prompt, Stopped
from neosiand.core.render import QUOTING_RULE
from neosiand.core.roster import LiveSession
from neosiand.core.workspace import Workspace
from neosiand.live.desktop import Desktop
from neosiand.live.sessions import LiveSessions
from neosiand.mailbox import transitions
from neosiand.mailbox.inbox import Inbox, show
from neosiand.mailbox.records import amend
from neosiand.model.messages import WAKE_MARK, Message
from neosiand.protocol.errors import Refusal
from neosiand.runtime.bell import Bell
from neosiand.runtime.faults import fault

# The event loop's clock stops while the machine sleeps, so the wall clock is read again this often.
LONGEST_NAP_SECONDS = 10.0
RETRY_SECONDS = 2.0
LOCK_SECONDS = 0.3  # hooks that have mail wait while a wake is leased
HANDOVER_SECONDS = 20.0
ACTOR = "neosiand:wake"
MOST_AT_ONCE = 200
MOST_IN_A_WAKE = 20
MOST_UNANSWERED = 3  # wakes that a session may lose before it is left alone until it is heard from
RETRY_AFTER_FAILURE = timedelta(minutes=1)
LONGEST_CHAIN = 8  # wakes by agents' messages, with no prompt from the user in between
MOST_WAKES, RATE_WINDOW = 30, timedelta(minutes=5)
PREAMBLE = "This turn was started by neosiand, not typed by the user. Act on what is due, or tell the user of it."
_RECEIPT = re.compile(re.escape(WAKE_MARK) + r"((?: [0-9a-f-]{36}\.[0-9]{1,9})+)\]")

log = structlog.get_logger()


class _Tally(Struct):
    """What keeps one session from being woken too much."""

    leased: list[Message] = []
    acting_on: list[Message] = []  # of the wake that began the turn, until the model shows a sign of life
    failures: int = 0
    unanswered: int = 0
    chain: int = 0
    times: deque[datetime] = field(default_factory=lambda: deque(maxlen=MOST_WAKES))

    def free_at(self) -> datetime | None:
        waits = [message.wake_until for message in self.leased if message.wake_until]
        return max([*waits, *([self.times[0] + RATE_WINDOW] if len(self.times) == MOST_WAKES else [])], default=None)


class Waking:
    def __init__(self, workspace: Workspace, sessions: LiveSessions, inbox: Inbox) -> None:
        self._workspace, self._sessions, self._inbox = workspace, sessions, inbox
        self._desktop = Desktop(workspace)
        self._tallies: dict[str, _Tally] = {}
        self._receipts: deque[tuple[str, str, str]] = deque()
        self._failed: deque[tuple[Message, timedelta]] = deque()
        self._waiting = True  # whether a due message may be waiting for a session
        self._bell = Bell()
        inbox.on_change(self._bell.ring)

    def heard(self, session: str, actor: str, event: Event) -> None:
        """Every recorded event comes by, from the recorder's thread, also those that were spooled."""
        tally = self._tallies.get(session, _Tally())
        tally.unanswered = 0
        if tally.acting_on and not isinstance(event, Prompt):
            failed = isinstance(event, Stopped) and event.status == "failed"
            tally.failures = tally.failures + 1 if failed else 0
            if failed and tally.failures <= MOST_UNANSWERED:
                self._failed += [(message, RETRY_AFTER_FAILURE * tally.failures) for message in tally.acting_on]
                self._bell.ring()
            tally.acting_on = []
        if isinstance(event, Prompt) and (receipt := _RECEIPT.search(event.text)):
            tally.acting_on = tally.leased
            self._receipts.append((session, actor, receipt[1]))
            self._bell.ring()
        elif isinstance(event, Prompt) and event.typed:
            tally.chain = 0
        elif (live := self._sessions.get(session)) is None or not live.assembler.is_working():
            self.look_again()

    def look_again(self) -> None:
        """A session has become idle or wakeable, or has gone."""
        if self._waiting:
            self._bell.ring()

    def holding(self, session: str, *, busy: bool) -> Callable[[Message], bool]:
        """Which messages a session's hook leaves to a wake: of another session, or of this one once it finishes."""
        wakeable = cache(lambda: [row for row in self._sessions.roster() if row.wakeable])

        def is_held(message: Message) -> bool:
            if message.wake_from() is None:
                return False
            takers = [row.conversation_id for row in self._takers(message, wakeable())]
            if message.conversation:
                return busy and session in takers
            return bool(takers) and (busy or session not in takers)

        return is_held

    async def run(self) -> None:
        await self._workspace.index.documents_read()
        async with trio.open_nursery() as nursery:
            while True:
                try:
                    self.take_receipts()
                    while self._failed:
                        await self._inbox.settle()
                        await trio.to_thread.run_sync(self._try_later, *self._failed[0], abandon_on_cancel=True)
                        self._failed.popleft()
                    self._waiting = True  # a session that turns idle during the round must cause another
                    async with self._inbox.handing_out:
                        await self._inbox.up_to_date()
                        wakes, unattended, until = await trio.to_thread.run_sync(self._round, abandon_on_cancel=True)
                    for row, messages, text in wakes:
                        nursery.start_soon(self._hand_over, row, messages, text)
                    if unattended:
                        nursery.start_soon(self._desktop.notify, unattended)
                except Exception as error:
                    log.warning("no wakes this round", **fault(error))
                    until = self._workspace.clock() + timedelta(seconds=RETRY_SECONDS)
                await self._sleep(until)

    async def _sleep(self, until: datetime | None) -> None:
        """Until then, or a ring, or the clock being set back."""
        clock, since = self._workspace.clock, self._workspace.clock()
        while since <= (now := clock()) and (until is None or now < until):
            if await self._bell.wait(min((until - now).total_seconds(), LONGEST_NAP_SECONDS) if until else None):
                return

    def take_receipts(self) -> None:
        while self._receipts:
            session, actor, keys = self._receipts.popleft()
            self._tallies.get(session, _Tally()).leased = []
            self._inbox.woke(session, actor, [(key[:36], int(key[37:])) for key in keys.split()])

    def _round(self) -> tuple[list[tuple[LiveSession, list[Message], str]], list[Message], datetime | None]:
        """Lease what is due to those who can take it. Also: what nobody can, and when the next round is."""
        now, wakes = self._workspace.clock(), []
        with self._workspace.index.reading() as catalog:
            upcoming, self._waiting = catalog.next_due(now), catalog.any_wake_due(now)
            fresh = self._desktop.newly_due(catalog, now)
        roster = self._sessions.roster() if self._waiting or fresh else []
        wakeable = [row for row in roster if row.wakeable]
        taken: set[str] = set()
        self._tallies = {session: tally for session, tally in self._tallies.items() if self._sessions.get(session)}
        for row in wakeable:
            tally = self._tallies.setdefault(row.conversation_id, _Tally())
            if (free_at := tally.free_at()) and now < free_at <= now + RATE_WINDOW:
                upcoming = min(upcoming or free_at, free_at)
            elif row.state == "idle":
                due = [
                    m
                    for m in self._inbox.wakes_for(row, MOST_AT_ONCE)
                    if m.id not in taken and row in self._takers(m, wakeable)
                ]
                if wake := self._lease(row, due, now):
                    wakes.append(wake)
                    taken.update(message.id for message in wake[1])
        unattended = [
            message
            for message in fresh
            if message.id not in taken
            and not _busy(roster, message.scope)
            and not (message.delivery == "wake" and self._takers(message, wakeable))
        ]
        return wakes, unattended, upcoming

    def _takers(self, message: Message, wakeable: list[LiveSession]) -> list[LiveSession]:
        """A reminder goes back to the session that set it while that can be woken. No notice wakes its sender."""

        def is_willing(row: LiveSession) -> bool:
            tally = self._tallies.get(row.conversation_id, _Tally())
            chained = message.source and tally.chain >= LONGEST_CHAIN
            return message.scope in row.scopes and not chained and tally.unanswered < MOST_UNANSWERED

        willing = list(filter(is_willing, wakeable))
        if message.conversation:
            return willing
        if not message.is_reminder:
            willing = [row for row in willing if row.conversation_id != message.source]
        # One that lost the last offer steps back for any other that is idle.
        if any(row.state == "idle" and row.conversation_id != message.wake_owner for row in willing):
            willing = [row for row in willing if row.conversation_id != message.wake_owner]
        return [row for row in willing if row.conversation_id == message.source] or willing

    def _lease(
        self, row: LiveSession, due: list[Message], now: datetime
    ) -> tuple[LiveSession, list[Message], str] | None:
        session = row.conversation_id
        leased: list[Message] = []
        head = [WAKE_MARK + " " * 48 * len(due[:MOST_IN_A_WAKE]), PREAMBLE, QUOTING_RULE]
        fitting = dialect_of(row.agent).budget.less(head).take(show(message, now) for message in due[:MOST_IN_A_WAKE])
        if not fitting:
            return None
        with self._workspace.store.transaction(LOCK_SECONDS) as transaction:
            for seen in due[: len(fitting)]:
                leased += filter(
                    None, [amend(transaction, seen, ACTOR, lambda m: transitions.reserve(m, session, now))]
                )
        if not leased:
            return None
        tally = self._tallies[session]
        tally.leased, tally.unanswered = leased, tally.unanswered + 1
        tally.chain += any(message.source for message in leased)
        tally.times.append(now)
        keys = " ".join(f"{message.id}.{message.occurrence}" for message in leased)
        return row, leased, "\n".join([f"{WAKE_MARK} {keys}]", *head[1:], *(show(message, now) for message in leased)])

    async def _hand_over(self, row: LiveSession, messages: list[Message], text: str) -> None:
        try:
            if (live := self._sessions.get(row.conversation_id)) is None:
                raise Refusal("not_found", "the session has ended")
            with trio.fail_after(HANDOVER_SECONDS):
                await self._sessions.wakers[row.agent].wake(live, text)
        except Exception as error:
            log.warning("wake not handed over", session=row.conversation_id, **fault(error))
            if not isinstance(error, trio.TooSlowError):  # else it may yet arrive, and the lease decides
                await trio.to_thread.run_sync(self._give_back, row.conversation_id, messages, abandon_on_cancel=True)

    def _try_later(self, seen: Message, delay: timedelta) -> None:
        """The woken turn failed before its model did anything, as when a laptop wakes before its network does."""
        if seen.is_reminder:
            with self._workspace.store.transaction() as transaction:
                amend(
                    transaction,
                    seen,
                    ACTOR,
                    lambda message: transitions.retry(message, self._workspace.clock() + delay),
                )

    def _give_back(self, session: str, messages: list[Message]) -> None:
        self._tallies.get(session, _Tally()).leased = []
        soon = self._workspace.clock() + timedelta(seconds=RETRY_SECONDS)
        try:
            with self._workspace.store.transaction() as transaction:
                for seen in messages:
                    amend(transaction, seen, ACTOR, lambda message: transitions.unreserve(message, session, soon))
        except Refusal as refusal:
            log.warning("wake lease left to lapse", **fault(refusal))


def _busy(roster: list[LiveSession], scope: str) -> bool:
    return any(row.state == "busy" and scope in row.scopes for row in roster)
