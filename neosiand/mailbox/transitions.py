"""How a message may change. Each function changes the message that it is given, or refuses. No I/O."""

import uuid
from datetime import datetime, timedelta

from neosiand.model.messages import Message
from neosiand.protocol.errors import Refusal

CLAIM = timedelta(minutes=30)
WAKE_LEASE = timedelta(seconds=30)


def refuse(cause: str, hint: str | None = "view the message again") -> Refusal:
    return Refusal("memory_conflict", cause, hint)


def ack(message: Message, session: str, now: datetime) -> None:
    _check_unclaimed(message, session, now)
    if message.claim_until and not message.is_claimed(now):
        _unclaim(message)
    if message.read_at is None:
        message.read_by, message.read_at = session, now


def claim(message: Message, session: str, now: datetime) -> None:
    _check_unclaimed(message, session, now)
    if not message.actionable:
        raise refuse("the message asks for no work, so it cannot be claimed", "ack it instead")
    if not message.is_claimed(now):
        message.owner, message.claim_token, message.claim_until = session, str(uuid.uuid4()), now + CLAIM
        message.read_by, message.read_at = session, now


def renew(message: Message, session: str, token: str | None, now: datetime) -> None:
    _check_holder(message, session, token, now)
    message.claim_until = now + CLAIM


def release(message: Message, session: str, token: str | None, now: datetime) -> None:
    _check_holder(message, session, token, now)
    _unclaim(message)
    _forget_wake(message)


def complete(message: Message, session: str, token: str | None, now: datetime, outcome: str) -> None:
    if (message.status, message.owner, message.claim_token) != ("done", session, token):
        _check_holder(message, session, token, now)
        message.status, message.outcome = "done", outcome


def snooze(message: Message, session: str, token: str | None, now: datetime, outcome: str, until: datetime) -> None:
    _check_holder(message, session, token, now)
    message.outcome = outcome
    again(message, until)


def cancel(message: Message, outcome: str | None) -> None:
    if message.status != "cancelled":
        check_open(message)
        message.status, message.outcome = "cancelled", outcome


def again(message: Message, due: datetime) -> None:
    """The next occurrence, which nobody has seen."""
    _unclaim(message)
    _forget_wake(message)
    message.status, message.due_at, message.occurrence = "open", due, message.occurrence + 1


def retry(message: Message, due: datetime) -> None:
    if message.status == "open" and not message.claim_until:
        again(message, due)


def reserve(message: Message, session: str, now: datetime) -> None:
    if (start := message.wake_from()) is not None and start <= now:
        message.wake_owner, message.wake_token, message.wake_until = session, str(uuid.uuid4()), now + WAKE_LEASE


def unreserve(message: Message, session: str, retry_at: datetime) -> None:
    """The owner stays, so that the next offer goes to another session if there is one."""
    if message.wake_owner == session and message.wake_until:
        message.wake_until = retry_at


def delivered(message: Message, session: str, now: datetime) -> None:
    """A model has been given it. That uses up a reminder, and any message's wake."""
    if message.status == "open" and not message.is_claimed(now):
        if message.is_reminder:
            ack(message, session, max(now, message.due_at))
        elif message.claim_until and message.delivery == "wake":  # a lapsed claim wakes one session, once
            _unclaim(message)
        if message.delivery == "wake":
            _forget_wake(message)
            message.wake_accepted = True


def check_open(message: Message) -> None:
    if message.status != "open":
        raise refuse(f"the message is {message.status}", None)


def _check_unclaimed(message: Message, session: str, now: datetime) -> None:
    check_open(message)
    if message.due_at > now:
        raise refuse("the message is not due yet", "wait for it; a reminder that you were given needs no ack or claim")
    if message.is_claimed(now) and message.owner != session:
        raise refuse(f"session {message.owner} has claimed the message", "leave the work to it")


def _check_holder(message: Message, session: str, token: str | None, now: datetime) -> None:
    _check_unclaimed(message, session, now)
    if not message.is_claimed(now) or token != message.claim_token:
        raise refuse("this session holds no live claim with that token", "claim the message, and pass its claim_token")


def _unclaim(message: Message) -> None:
    message.owner = message.claim_token = message.claim_until = message.read_by = message.read_at = None


def _forget_wake(message: Message) -> None:
    message.wake_owner = message.wake_token = message.wake_until = None
    message.wake_accepted = False
