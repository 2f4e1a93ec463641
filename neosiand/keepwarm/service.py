"""The keep-warm operations: what the mod reports and waits for, and what the user sees and sets."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

import msgspec
import trio
from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.host import disk
from neosiand.host.settings import read_settings, write_setting
from neosiand.keepwarm.policy import ANSWER, Ledger, Observation, Receipt, Refresh, Rules
from neosiand.protocol.errors import Refusal
from neosiand.runtime.bell import Pulse

# The event loop's clock stops while the machine sleeps, so the wall clock is read again this often.
NAP_SECONDS = 10.0
LONGEST_WAIT_SECONDS = 540.0  # Claude Code gives a mod's process ten minutes
LISTED_SESSION, LISTED_REFRESHES = timedelta(hours=24), 10
PROMPT = (
    "This is an automatic request that keeps the prompt cache alive. It is not from the user. Do not think about "
    f"the conversation, continue any work or call a tool. Reply with the one word {ANSWER}."
)


class SwitchRequest(Request):
    on: bool | None = None
    api: bool | None = None


class SessionRequest(Request):
    session: Annotated[str, Meta(min_length=1, max_length=128)]


class ReportRequest(SessionRequest):
    """One of: the cache after a turn, why it is no longer worth keeping, and what became of a refresh."""

    observation: Observation | None = None
    changed: Annotated[str, Meta(max_length=100)] | None = None
    receipt: Receipt | None = None


class ControlRequest(SessionRequest):
    on: bool | None = None
    minutes: Annotated[int, Meta(ge=1, le=7 * 24 * 60)] | None = None


class SessionState(Struct):
    session: str
    kept_warm: bool
    why_not: str | None
    next_refresh: datetime | None
    cached_tokens: int | None
    refreshes: int


class CacheState(Struct):
    on: bool
    api: bool
    session_cap: int
    total_cap: int
    refreshes: int
    sessions: list[SessionState]
    receipts: list[Refresh]


class Order(Struct):
    do: Literal["refresh", "wait", "rest"]
    prompt: str = PROMPT
    answer: str = ANSWER


class KeepWarm:
    def __init__(self, workspace: Workspace) -> None:
        self._clock, self._settings = workspace.clock, workspace.home.settings
        self._path = f"{workspace.home.work}/keepwarm.json"
        self._pulse, self._saving = Pulse(), trio.Lock()
        self._waiters: dict[str, object] = {}
        self._loaded: Ledger | None = None

    @operation("cache", Access.OPERATE)
    async def switch(self, caller: Caller, request: SwitchRequest) -> CacheState:
        for key, value in (("api", request.api), ("on", request.on)):
            if value is not None:
                await trio.to_thread.run_sync(write_setting, self._settings, "cache", key, value)
        self._pulse.beat()
        ledger, rules, now = self._ledger(), self._rules(), self._clock()
        if request.on is False:  # a mod that has stopped waiting does not start again before its next turn
            for session in ledger.sessions.values():
                session.drop("no turn has ended since keep-warm was turned on")
            await self._save()
        states = [
            self._state(name) for name, kept in ledger.sessions.items() if kept.warm or now - kept.seen < LISTED_SESSION
        ]
        receipts = ledger.refreshes[-LISTED_REFRESHES:]
        return CacheState(rules.on, rules.api, rules.session_cap, rules.total_cap, ledger.spent(now), states, receipts)

    @operation("cache_session", Access.OPERATE)
    async def control(self, caller: Caller, request: ControlRequest) -> SessionState:
        """Turning a session on also accepts API billing for it. It lifts no cap, and not `cache off`."""
        if request.on is not None:
            session = self._ledger().session(request.session, now := self._clock())
            session.stopped, session.api = None if request.on else "you turned it off here", request.on
            session.until = now + timedelta(minutes=request.minutes) if request.minutes else None
            await self._save()
        return self._state(request.session)

    @operation("cache_report", Access.OPERATE)
    async def report(self, caller: Caller, request: ReportRequest) -> SessionState:
        ledger, now = self._ledger(), self._clock()
        if request.receipt:
            ledger.settle(request.session, request.receipt, now)
        if request.changed:
            ledger.session(request.session, now).drop(request.changed)
        if request.observation and self._rules().on:
            ledger.observe(request.session, request.observation, now)
        await self._save()
        return self._state(request.session)

    @operation("cache_wait", Access.OPERATE)
    async def wait(self, caller: Caller, request: SessionRequest) -> Order:
        """Returns when the mod should refresh, ask again, or rest until its next turn. The newest waiter counts."""
        name, ledger = request.session, self._ledger()
        self._waiters[name] = this = object()
        self._pulse.beat()
        give_up = trio.current_time() + LONGEST_WAIT_SECONDS
        try:
            while trio.current_time() < give_up:
                rules, now = self._rules(), self._clock()
                if self._waiters.get(name) is not this or ledger.obstacle(name, rules, now):
                    return Order("rest")
                if ledger.order(name, rules, now):
                    await self._save()  # first, so that no crash forgets what was spent
                    return Order("refresh")
                with trio.move_on_after(NAP_SECONDS):
                    await self._pulse.next()
            return Order("wait")
        finally:
            if self._waiters.get(name) is this:
                del self._waiters[name]

    def _state(self, name: str) -> SessionState:
        """Worked out on a copy: being looked at does not keep a session listed."""
        ledger, now = self._ledger(), self._clock()
        copy = {name: msgspec.structs.replace(ledger.sessions[name])} if name in ledger.sessions else {}
        why_not = Ledger(copy, ledger.refreshes).obstacle(name, self._rules(), now)
        warm = copy[name].warm
        due = warm.due if warm and not why_not else None
        return SessionState(name, not why_not, why_not, due, warm.tokens if warm else None, ledger.spent(now, name))

    def _rules(self) -> Rules:
        return Rules(**read_settings(self._settings)["cache"])

    def _ledger(self) -> Ledger:
        if self._loaded is None:
            data = disk.read(self._path)
            try:
                self._loaded = Ledger() if data is None else msgspec.json.decode(data, type=Ledger)
            except ValueError as error:
                message = f"nothing is refreshed while the count of refreshes cannot be read: {error}"
                raise Refusal("store_unavailable", message, f"remove {self._path} to count from zero") from None
        return self._loaded

    async def _save(self) -> None:
        self._pulse.beat()
        async with self._saving:
            await trio.to_thread.run_sync(disk.replace, self._path, msgspec.json.encode(self._ledger()))
