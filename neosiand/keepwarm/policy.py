"""When a prompt cache is refreshed, and whether a refresh did what it should. No I/O, and the time is an argument.

A refresh spends the user's quota, so every doubt ends in not sending one.
"""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from neosiand.model.time import from_micros

LIFE = timedelta(hours=1)
DUE_AFTER = timedelta(minutes=55)
MARGIN = timedelta(seconds=30)  # a request must reach the cache before it lapses
CLOCK_SLACK = timedelta(seconds=2)
CAP_WINDOW = timedelta(hours=24)
REMEMBERED_SESSION = timedelta(days=30)
# Refreshes leave the ledger by number and not by age, so that no jump of the clock empties it.
REMEMBERED_REFRESHES = 1000
ANSWER = "WARM"
MOST_OUTPUT, MOST_UNCACHED, MOST_WRITTEN, MOST_UNREAD = 256, 1024, 2048, 2048  # tokens


class Rules(Struct, frozen=True):
    on: bool
    api: bool  # also where tokens are billed to an API key
    session_cap: int
    total_cap: int


class Usage(Struct, frozen=True):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int


class Observation(Struct, frozen=True):
    """The last request of a turn that ended with an answer, and the cache as the client saw it then."""

    started_ms: int
    usage: Usage | None = None
    warm: bool = False
    ttl: str | None = None
    expires_ms: int | None = None
    subscription: bool = False


class Receipt(Struct, frozen=True):
    skipped: bool = False  # the session had moved on, so nothing was sent or the reply was cut off
    expected_answer: bool = False
    usage: Usage | None = None


class Warm(Struct):
    read_at: datetime
    expires: datetime
    tokens: int
    subscription: bool
    refreshing: bool = False

    @property
    def due(self) -> datetime:
        return self.read_at + DUE_AFTER


class Session(Struct):
    seen: datetime
    warm: Warm | None = None
    why: str = "no turn has ended yet"  # there is no cache to keep
    stopped: str | None = None  # by a receipt or by the user, until the user says otherwise
    until: datetime | None = None
    api: bool = False

    def drop(self, why: str) -> None:
        self.warm, self.why = None, why


class Refresh(Struct):
    session: str
    at: datetime
    expected_tokens: int
    outcome: Literal["sent", "reused", "stopped", "superseded"] = "sent"
    usage: Usage | None = None


class Ledger(Struct):
    sessions: dict[str, Session] = {}
    refreshes: list[Refresh] = []

    def session(self, name: str, now: datetime) -> Session:
        """The session as it stands at this time."""
        session = self.sessions.setdefault(name, Session(now))
        if now < session.seen - CLOCK_SLACK:
            session.drop("the clock was set back")
        elif session.warm and now >= session.warm.expires - MARGIN:
            if session.warm.refreshing:
                session.stopped = "a refresh had no receipt"
            session.drop("the cache has lapsed")
        session.seen = now
        return session

    def observe(self, name: str, seen: Observation, now: datetime) -> None:
        self.sessions = {key: kept for key, kept in self.sessions.items() if now - kept.seen < REMEMBERED_SESSION}
        session, now_ms = self.session(name, now), (now + CLOCK_SLACK).timestamp() * 1000
        tokens = seen.usage.cache_read_input_tokens + seen.usage.cache_creation_input_tokens if seen.usage else 0
        if not seen.warm:
            session.drop("the cache is cold")
        elif seen.ttl == "5m":
            session.drop("a five-minute cache is never refreshed")
        elif seen.ttl != "1h" or tokens <= 0 or not 0 < seen.started_ms <= min(now_ms, seen.expires_ms or 0):
            session.drop("the cache's state is uncertain")
        else:
            started = from_micros(seen.started_ms * 1000)
            left = min(LIFE.total_seconds() * 1000, (seen.expires_ms or 0) - seen.started_ms)
            session.warm = Warm(started, started + timedelta(milliseconds=left), tokens, seen.subscription)

    def spent(self, now: datetime, name: str | None = None) -> int:
        """Refreshes in the caps' window. Those that a clock set back has put in the future count too."""
        return sum(each.at > now - CAP_WINDOW and name in (None, each.session) for each in self.refreshes)

    def obstacle(self, name: str, rules: Rules, now: datetime) -> str | None:
        """Why the session's cache will not be refreshed when it is due."""
        session = self.session(name, now)
        if not rules.on:
            return "keep-warm is off"
        if session.stopped:
            return f"{session.stopped}; /neosian-cache on resumes"
        if not (warm := session.warm):
            return session.why
        when = max(now, warm.due)
        if not (warm.subscription or rules.api or session.api):
            return "tokens are billed to an API key; /neosian-cache on accepts that"
        if session.until and when >= session.until:
            return "the time that you set ends before the next refresh"
        if warm.refreshing:
            return None
        if self.spent(when, name) >= rules.session_cap:
            return f"this session's cap of {rules.session_cap} in 24 hours is used up"
        if self.spent(when) >= (most := min(rules.total_cap, REMEMBERED_REFRESHES)):
            return f"the cap of {most} in 24 hours for all sessions is used up"
        return None

    def order(self, name: str, rules: Rules, now: datetime) -> bool:
        """Whether to send a refresh now. It counts against the caps from here, whatever becomes of it."""
        if self.obstacle(name, rules, now) or not (warm := self.sessions[name].warm):
            return False
        if warm.refreshing or now < warm.due:
            return False
        warm.refreshing = True
        self.refreshes = [*self.refreshes, Refresh(name, now, warm.tokens)][-REMEMBERED_REFRESHES:]
        return True

    def settle(self, name: str, receipt: Receipt, now: datetime) -> None:
        session = self.session(name, now)
        refresh = next((each for each in reversed(self.refreshes) if each.session == name), None)
        if refresh is None or refresh.outcome != "sent":
            return
        refresh.usage = receipt.usage
        warm = session.warm if session.warm and session.warm.refreshing else None
        if receipt.skipped:
            refresh.outcome = "superseded"
            if warm:
                session.drop("the session changed before the refresh")
        elif fault := _fault(receipt, refresh.expected_tokens):
            refresh.outcome, session.stopped = "stopped", fault
            session.drop(fault)
        else:
            refresh.outcome = "reused"
            if warm and receipt.usage:
                tokens = receipt.usage.cache_read_input_tokens
                session.warm = Warm(refresh.at, refresh.at + LIFE, tokens, warm.subscription)


def _fault(receipt: Receipt, expected: int) -> str | None:
    if (usage := receipt.usage) is None:
        return "a refresh failed"
    if usage.cache_read_input_tokens < max(0.9 * expected, expected - MOST_UNREAD):
        return f"a refresh read {usage.cache_read_input_tokens:,} of {expected:,} cached tokens"
    if usage.cache_creation_input_tokens > MOST_WRITTEN or usage.input_tokens > MOST_UNCACHED:
        return f"a refresh sent {usage.cache_creation_input_tokens + usage.input_tokens:,} tokens that were not cached"
    if usage.output_tokens > MOST_OUTPUT or not receipt.expected_answer:
        return f"a refresh was not answered with just {ANSWER}"
    return None
