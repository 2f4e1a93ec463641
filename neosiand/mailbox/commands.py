"""The ten commands of the `messages` tool."""

import itertools
import uuid
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from neosiand.core.caller import Caller, Mount
from neosiand.core.operations import Access, Answer, Request, as_json, operation
from neosiand.core.projects import View
from neosiand.core.render import verbatim
from neosiand.core.roster import Roster
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog
from neosiand.mailbox import records, transitions
from neosiand.memory.places import locate, missing
from neosiand.model.messages import Message
from neosiand.model.time import Time
from neosiand.privacy.scrub import secrets_note
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.store.interface import Transaction, conflict

SHORTEST_ID = 4
MOST_HISTORY = 50
MOST_LIVE = 20
TEN_YEARS = 315_400_000
Positive = Annotated[int, Meta(ge=1, lt=1 << 62)]


class MessagesRequest(Request):
    command: Literal["send", "list", "view", "ack", "claim", "renew", "release", "complete", "snooze", "cancel"]
    scope: str | None = None
    session: str | None = None
    message_id: str | None = None
    body: str | None = None
    conversation: str | None = None
    turn: Positive | None = None
    delivery: Literal["next_activity", "wake"] = "next_activity"
    actionable: bool = False
    due_at: Time | None = None
    delay_seconds: Annotated[int, Meta(ge=1, lt=TEN_YEARS)] | None = None
    about: str | None = None
    about_turn: Positive | None = None
    occurrence: Positive | None = None
    token: str | None = None
    outcome: str | None = None
    status: Literal["unread", "open", "scheduled", "closed", "all"] = "unread"
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    context: str | None = None
    context_version: Positive | None = None
    change_id: Annotated[str, Meta(max_length=200)] | None = None

    def due(self, now: datetime) -> datetime | None:
        if self.due_at and self.delay_seconds:
            raise Refusal("value_error", "due_at and delay_seconds exclude each other")
        return now + timedelta(seconds=self.delay_seconds) if self.delay_seconds else self.due_at


class Messages:
    def __init__(self, workspace: Workspace, roster: Roster) -> None:
        self._workspace, self._roster = workspace, roster

    @operation("messages", Access.WRITE, fresh=True)
    def messages(self, caller: Caller, request: MessagesRequest) -> Answer:
        for name in filter(None, (request.session, request.conversation, request.about)):
            names.check("conversation id", name)
        view, session = (
            self._workspace.projects.view(caller, claim=request.command == "send"),
            request.session or caller.session,
        )
        mounts = [_mount(view, request.scope)] if request.scope else list(view.mounts)
        if request.command == "send":
            return self._send(view, mounts[0] if request.scope else view.main, request, session, caller.actor)
        scopes = [mount.scope for mount in mounts]
        with self._workspace.index.reading() as catalog:
            if request.command == "list":
                return self._list(catalog, scopes, request, session)
            seen = find(catalog, scopes, request.message_id)
            lineage = catalog.lineage(seen.scope, session) if session else set()
        if request.command == "view":
            rows = list(self._workspace.store.versions(seen.scope, seen.path))[::-1][:MOST_HISTORY]
            history = [
                _safe(msgspec.json.decode(row.content)) | {"version": row.version} for row in rows if row.content
            ]
            return as_json(self._record(seen) | {"history": history})
        if all(mount.access == "ro" for mount in mounts if mount.scope == seen.scope):
            raise Refusal("memory_read_only_mount", "the message's mount is read-only")
        if session is None:
            raise Refusal("value_error", f"{request.command} needs the caller's session", "pass its id as `session`")
        if seen.conversation not in (None, *lineage) and (request.command, seen.source) != ("cancel", session):
            raise Refusal("forbidden", f"the message is for session {seen.conversation}", "continue that session first")
        with self._workspace.store.transaction() as transaction:
            self._change(transaction, seen, request, session, caller.actor)
        return as_json(self._record(seen))

    def _send(self, view: View, mount: Mount, request: MessagesRequest, session: str | None, actor: str) -> Answer:
        now, scope = self._workspace.clock(), View((mount,)).writable_scope
        about, due = request.about or request.conversation, request.due(now)
        if (request.turn and not request.conversation) or (request.about_turn and not about):
            raise Refusal("value_error", "a turn number needs its conversation")
        message = Message(
            id=str(uuid.uuid4()),
            scope=scope,
            conversation=request.conversation,
            turn=request.turn,
            source=session,
            about=about,
            about_turn=request.about_turn or (None if request.about else request.turn),
            actor=actor,
            body=records.checked_text("body", request.body),
            created_at=now,
            due_at=due or now,
            delivery=request.delivery,
            actionable=request.actionable or due is not None,
        )
        with self._workspace.store.transaction() as transaction:
            transaction.write(scope, message.path, message.content(), actor)
            if pin := _pin(transaction, view, request):
                records.keep(transaction, message, "pins", pin)
        past = "Its due time is in the past, so it is due now." if due and due <= now else None
        hints = [secrets_note(request.body or ""), past, self._recipient_warning(message)]
        return Answer(as_json(self._record(message)).text, " ".join(filter(None, hints)) or None)

    def _recipient_warning(self, message: Message) -> str | None:
        if message.conversation is None:
            return None
        live = [row for row in self._roster() if message.scope in row.scopes]
        with self._workspace.index.reading() as catalog:
            if any(message.conversation in catalog.lineage(message.scope, row.conversation_id) for row in live):
                return None
            recorded = catalog.session(message.conversation)
        state = (
            "is not live, so this waits until it is resumed or continued" if recorded else "is unknown, so check the id"
        )
        if recorded and recorded.scope != message.scope and "/" in message.scope:
            state = f"belongs to {recorded.scope}, and does not read this scope; send it to /user"
        others = ", ".join(f"{row.conversation_id} ({row.agent}, {row.state})" for row in live[:MOST_LIVE])
        return f"Warning: session {message.conversation} {state}. Live sessions: {others or 'none'}."

    def _list(self, catalog: Catalog, scopes: list[str], request: MessagesRequest, session: str | None) -> Answer:
        now = self._workspace.clock()

        def is_listed(message: Message) -> bool:
            if message.conversation and not (
                session and message.conversation in catalog.lineage(message.scope, session)
            ):
                return False
            if request.status != "unread":
                return True
            unread = not message.read_at or bool(message.claim_until)
            if session and message.is_broadcast:
                acked = catalog.has(*records.receipt_place("acked", message, session))
                return not acked and (unread or message.read_by != session)
            return unread

        found = (
            catalog.unread(scopes, now) if request.status == "unread" else catalog.messages(scopes, request.status, now)
        )
        items = [self._record(message) for message in itertools.islice(filter(is_listed, found), request.limit)]
        live = [row for row in self._roster() if set(scopes) & set(row.scopes)][:MOST_LIVE]
        fields = ("conversation_id", "agent", "scope", "branch", "state", "wakeable")
        return as_json({"items": items, "live": [{name: getattr(row, name) for name in fields} for row in live]})

    def _change(
        self, transaction: Transaction, seen: Message, request: MessagesRequest, session: str, actor: str
    ) -> None:
        now, token = self._workspace.clock(), request.token

        def change(message: Message) -> None:
            match request.command:
                case "ack":
                    transitions.ack(message, session, now)
                    if message.is_broadcast:
                        records.write_receipt(transaction, "acked", message, session, actor)
                case "claim":
                    transitions.claim(message, session, now)
                case "renew":
                    transitions.renew(message, session, token, now)
                case "release":
                    transitions.release(message, session, token, now)
                case "complete":
                    transitions.complete(message, session, token, now, records.checked_text("outcome", request.outcome))
                case "snooze":
                    if (until := request.due(now)) is None or until <= now:
                        raise Refusal("value_error", "snooze needs delay_seconds, or a due_at in the future")
                    transitions.snooze(
                        message, session, token, now, records.checked_text("outcome", request.outcome), until
                    )
                case _:
                    transitions.cancel(
                        message, records.checked_text("outcome", request.outcome) if request.outcome else None
                    )
            records.repeat_if_over(transaction, message, now)

        if (found := records.load(transaction, seen.scope, seen.path)) is None:
            raise Refusal("not_found", "the message has just been erased")
        # Without the number, only a first occurrence can be meant for certain.
        expected = request.occurrence or (found[0].occurrence if request.command == "cancel" or token else 1)
        if expected != found[0].occurrence:
            raise transitions.refuse(
                f"the message is at occurrence {found[0].occurrence}", "view it, and pass `occurrence`"
            )
        records.amend(transaction, found[0], actor, change)

    def _record(self, seen: Message) -> dict[str, Any]:
        message, version = records.load(self._workspace.store, seen.scope, seen.path) or (seen, None)
        pin = records.kept(self._workspace.store, message, "pins", records.Pin)
        return _safe(msgspec.to_builtins(message)) | ({"context": pin} if pin else {}) | {"version": version}


def find(catalog: Catalog, scopes: list[str], given: str | None) -> Message:
    """A message by its id, or by a start of it that no other has."""
    if len(prefix := (given or "").strip().lower()) < SHORTEST_ID:
        raise Refusal("value_error", f"a message's id is needed, or at least its first {SHORTEST_ID} characters")
    found = list(itertools.islice(catalog.messages_like(scopes, prefix), 2))
    if len(found) != 1:
        raise Refusal(
            "not_found", f"{'several messages start with' if found else 'no message'} {prefix[:40]!r}", "list them"
        )
    return found[0]


def _mount(view: View, given: str) -> Mount:
    return next((mount for mount in view.mounts if mount.scope == given), None) or locate(view, given).mount


def _pin(transaction: Transaction, view: View, request: MessagesRequest) -> records.Pin | None:
    if request.context is None:
        if request.context_version or request.change_id:
            raise Refusal("value_error", "context_version and change_id need `context`, the path of a note")
        return None
    place = locate(view, request.context).found_by(transaction.read).document()
    if (note := transaction.read(*place.key)) is None or note.redacted:
        raise missing(place)
    if request.context_version not in (None, note.version):
        raise conflict(*place.key, "version_mismatch", request.context_version, note.version)
    return records.Pin(*place.key, note.version, request.change_id)


def _safe(record: dict[str, Any]) -> dict[str, Any]:
    return record | {key: verbatim(record[key]) for key in ("body", "outcome") if isinstance(record.get(key), str)}
