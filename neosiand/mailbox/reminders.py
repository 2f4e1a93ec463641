"""`remind`: a message to oneself, due later."""

import uuid
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.mailbox.times import parse_duration, parse_time
from neosiand.model.messages import Message
from neosiand.privacy.scrub import scrub, secrets_in
from neosiand.protocol.errors import Refusal

LONGEST_BODY = 16_000


class RemindRequest(Request):
    text: str
    after: str | None = None
    at: str | None = None
    zone: str = "UTC"  # the name of a time zone, or the path of its file
    wake: bool = True


class Reminder(Struct):
    id: str
    scope: str
    text: str
    due_at: datetime
    state: str
    scrubbed: list[str] = []


class ReminderList(Struct):
    reminders: list[Reminder]


class Reminders:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("remind", Access.WRITE)
    def remind(self, caller: Caller, request: RemindRequest) -> Reminder:
        now = self._workspace.clock()
        if not 0 < len(request.text.strip()) <= LONGEST_BODY:
            raise Refusal("value_error", f"a reminder needs a text of 1 to {LONGEST_BODY:,} characters")
        if request.after is not None and request.at is None:
            due = now + parse_duration(request.after)
        elif request.at is not None and request.after is None:
            due = parse_time(request.at, now, time_zone(request.zone))
        else:
            raise Refusal("value_error", "a reminder needs either a delay or a time")
        message = Message(
            id=str(uuid.uuid4()),
            scope=self._workspace.projects.view(caller, claim=True).writable_scope,
            actor=caller.actor,
            body=scrub(request.text.strip()),
            created_at=now,
            due_at=due,
            delivery="wake" if request.wake else "next_activity",
            actionable=True,
        )
        with self._workspace.store.transaction() as transaction:
            transaction.write(message.scope, message.path, message.content(), caller.actor)
        return Reminder(message.id, message.scope, message.body, due, "scheduled", secrets_in(request.text))

    @operation("reminders", Access.READ)
    def reminders(self, caller: Caller, request: Request) -> ReminderList:
        now, scopes = self._workspace.clock(), self._workspace.projects.view(caller).scopes
        with self._workspace.index.reading() as catalog:
            pending = [m for m in catalog.open_messages(scopes) if m.actionable and m.unread_from()]
        state = {True: "due", False: "scheduled"}
        return ReminderList([Reminder(m.id, m.scope, m.body, m.due_at, state[m.due_at <= now]) for m in pending])


def time_zone(name: str) -> tzinfo:
    try:
        if name.startswith("/"):
            with open(name, "rb") as file:
                return ZoneInfo.from_file(file)
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = "set TZ to a name such as Europe/Paris"
        raise Refusal("value_error", f"the time zone {name[:80]!r} is unknown", hint) from None
