"""`remind`: a message to oneself, due later. These are the user's own commands, so they need no claim."""

import itertools
import uuid
from datetime import datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.mailbox import records, transitions
from neosiand.mailbox.commands import find
from neosiand.mailbox.repeats import DAY, Repeat, parse_rule, time_zone
from neosiand.mailbox.times import parse_duration, parse_time
from neosiand.model.messages import Message
from neosiand.privacy.scrub import scrub, secrets_in
from neosiand.protocol.errors import Refusal

LISTED_AFTER_DELIVERY = timedelta(days=2)


class _Timed(Request):
    after: str | None = None
    at: str | None = None
    zone: str = "UTC"  # the name of a time zone, or the path of its file

    def due(self, now: datetime) -> datetime:
        if self.after is not None and self.at is None:
            return now + parse_duration(self.after)
        if self.at is not None and self.after is None:
            return parse_time(self.at, now, time_zone(self.zone))
        raise Refusal("value_error", "give either a delay or a time")


class RemindRequest(_Timed, kw_only=True):
    text: str
    every: str | None = None
    wake: bool = True


class ChangeRequest(_Timed, kw_only=True):
    id: str
    action: Literal["snooze", "done", "cancel"]


class ListRequest(Request):
    limit: Annotated[int, Meta(ge=1)] = 100


class Reminder(Struct):
    id: str
    scope: str
    text: str
    due_at: datetime
    state: str
    every: str | None
    wake: bool
    scrubbed: list[str] = []


class ReminderList(Struct):
    reminders: list[Reminder]


class Reminders:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("remind", Access.WRITE)
    def remind(self, caller: Caller, request: RemindRequest) -> Reminder:
        now, body = self._workspace.clock(), records.checked_text("a reminder", request.text)
        repeat = _repeat(request, request.every, now) if request.every is not None else None
        message = Message(
            id=str(uuid.uuid4()),
            scope=self._workspace.projects.view(caller, claim=True).writable_scope,
            source=caller.session,
            actor=caller.actor,
            body=body,
            created_at=now,
            due_at=repeat.next_after(now) if repeat else request.due(now),
            delivery="wake" if request.wake else "next_activity",
            actionable=True,
        )
        with self._workspace.store.transaction() as transaction:
            transaction.write(message.scope, message.path, message.content(), caller.actor)
            if repeat:
                records.keep(transaction, message, "repeats", repeat)
        return self._row(message, now, secrets_in(request.text))

    @operation("reminders", Access.READ)
    def reminders(self, caller: Caller, request: ListRequest) -> ReminderList:
        """Those that wait, and those delivered lately, which can still be snoozed."""
        now, scopes = self._workspace.clock(), self._workspace.projects.view(caller).scopes
        with self._workspace.index.reading() as catalog:
            found = itertools.chain(catalog.messages(scopes, "open", now), catalog.messages(scopes, "scheduled", now))
            listed = (
                m
                for m in found
                if m.is_reminder and (m.claim_until or now - (m.read_at or now) < LISTED_AFTER_DELIVERY)
            )
            return ReminderList([self._row(message, now) for message in itertools.islice(listed, request.limit)])

    @operation("reminder.change", Access.WRITE, fresh=True)
    def change(self, caller: Caller, request: ChangeRequest) -> Reminder:
        now, view = self._workspace.clock(), self._workspace.projects.view(caller)
        with self._workspace.index.reading() as catalog:
            seen = find(catalog, [mount.scope for mount in view.mounts if mount.access != "ro"], request.id)

        def change(message: Message) -> None:
            transitions.check_open(message)
            if request.action == "snooze":
                transitions.again(message, request.due(now))
                message.actionable = True
            else:
                message.status = "done" if request.action == "done" else "cancelled"

        with self._workspace.store.transaction() as transaction:
            changed = records.amend(transaction, seen, caller.actor, change)
        if changed is None:
            raise transitions.refuse("the reminder has just changed", "list the reminders, and try again")
        return self._row(changed, now)

    def _row(self, message: Message, now: datetime, scrubbed: list[str] | None = None) -> Reminder:
        if message.status != "open":
            state: str = message.status
        elif message.is_claimed(now):
            state = "claimed"
        else:
            state = "scheduled" if message.due_at > now else "delivered" if message.read_at else "due"
        repeat = records.kept(self._workspace.store, message, "repeats", Repeat)
        facts = message.due_at, state, repeat.rule if repeat else None, message.delivery == "wake"
        return Reminder(message.id, message.scope, scrub(message.body), *facts, scrubbed or [])


def _repeat(request: RemindRequest, rule: str, now: datetime) -> Repeat:
    """Without a first time, an interval starts from now. Named days need a time of day."""
    step, days = parse_rule(rule)
    time_zone(request.zone)
    if request.after is not None or request.at is not None:
        return Repeat(rule.strip().lower(), request.zone, request.due(now))
    if step == DAY and len(days) < 7:
        raise Refusal("value_error", f"{rule!r} needs a time of day", "add --at 9:00")
    return Repeat(rule.strip().lower(), request.zone, now)
