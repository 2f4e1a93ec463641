"""Leaving a handoff, and handing a session to whoever carries its work on."""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, operation
from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, label
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog
from neosiand.mailbox.inbox import show
from neosiand.model.handoffs import CONTINUING, RECORDED, Handoff
from neosiand.model.turns import Turn
from neosiand.privacy.scrub import scrub, secrets_note
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.protocol.text import counted
from neosiand.recall import digest, handoffs
from neosiand.recall.sessions import resolve
from neosiand.store.interface import readable, turn_at

CONTINUATION = Budget(28_000)
LONGEST_SAYING = 3500


class HandoffRequest(Request):
    note: str


class ContinueRequest(Request):
    conversation: str | None = None


class TakeOverRequest(ContinueRequest):
    session: str | None = None


class Continuation(Struct):
    conversation: str | None
    scope: str
    note: bool
    text: str
    client: str | None = None


class Continuing:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("handoff", Access.WRITE)
    def handoff(self, caller: Caller, request: HandoffRequest) -> Answer:
        if not 0 < len(text := request.note.strip()) <= handoffs.LONGEST_NOTE:
            message = f"a note takes 1 to {handoffs.LONGEST_NOTE:,} characters, and this has {len(text):,}"
            raise Refusal("value_error", message, "keep the goal and the next step; put details in memory")
        scope = self._workspace.projects.view(caller, claim=True).writable_scope
        note = Handoff(caller.actor, self._workspace.clock(), scrub(text), caller.session)
        with self._workspace.store.transaction() as transaction:
            handoffs.leave(transaction, scope, note)
        return Answer(
            f"{RECORDED} as {note.key} — the next session in this project starts with it]", secrets_note(text)
        )

    @operation("continue", Access.READ)
    def read(self, caller: Caller, request: ContinueRequest) -> Continuation:
        """Only reads: the note stays pending, and no lineage is recorded."""
        return self._continuation(self._workspace.projects.view(caller), request.conversation, caller.session)[0]

    @operation("continue.take", Access.WRITE, fresh=True)
    def take_over(self, caller: Caller, request: TakeOverRequest) -> Answer:
        session = names.check("conversation id", request.session) if request.session else caller.session
        view = self._workspace.projects.view(caller, claim=True)
        found, note = self._continuation(view, request.conversation, session)
        if view.main.access == "rw":
            link = f"message-links/{session}/{found.conversation}"
            with self._workspace.store.transaction() as transaction:
                if note:
                    handoffs.pick_up(transaction, found.scope, note, caller.actor, self._workspace.clock())
                if (
                    session
                    and found.conversation not in (None, session)
                    and not readable(transaction, found.scope, link)
                ):
                    transaction.write(found.scope, link, found.conversation or "", caller.actor)
        return Answer(found.text)

    def _continuation(self, view: View, given: str | None, own: str | None) -> tuple[Continuation, Handoff | None]:
        scope, now = view.main.scope, self._workspace.clock()
        with self._workspace.index.reading() as catalog:
            notes = handoffs.pending(self._workspace.store, catalog, scope)
            conversation, note = _choose(catalog, scope, notes, given, own)
            last = catalog.last_turn(conversation) if conversation else 0
            numbers = catalog.latest_turns(conversation) if conversation else []
            annotations = catalog.annotations(view.scopes, conversation, None) if conversation else []
        final = turn_at(self._workspace.store, conversation, last) if conversation and last else None
        if conversation and final:
            head = [f"{CONTINUING} {conversation} — written by {label(final.actor)}, {counted(last, 'turn')}]"]
        elif note:  # its session is still in the turn that left it, or was never recorded
            head = [
                f"{CONTINUING} {conversation} — no turn of it is stored yet]" if conversation else "[a handoff note]"
            ]
        else:
            raise Refusal("not_found", f"conversation {conversation} has no turns", "name another")
        head += [QUOTING_RULE, *([handoffs.show(note, now, whole=True)] if note else [])]
        tail = CONTINUATION.share(0.1).take(show(message, now) for message in annotations)
        if others := [other.conversation for other in notes if other != note and other.conversation]:
            tail.append(f"Handoffs also wait from: {', '.join(others[:5])}")
        body = self._history(conversation or "", numbers, CONTINUATION.less([*head, *tail]))
        return Continuation(conversation, scope, note is not None, "\n".join([*head, *body, *tail])), note

    def _history(self, conversation: str, numbers: list[int], budget: Budget) -> list[str]:
        """The newest turns in detail, those before them in a line each, and a count of the rest."""
        left = deque(numbers)

        def backwards() -> Iterator[Turn]:
            while left:
                if turn := turn_at(self._workspace.store, conversation, left[0]):
                    yield turn
                left.popleft()  # only once the block made of it has been kept

        def left_out() -> list[str]:
            return [f"({len(left):,} earlier turns are left out; search finds them.)"] if left else []

        budget = budget.less(left_out())
        detailed = budget.share(0.8).take(digest.in_detail(turn, LONGEST_SAYING) for turn in backwards())
        lines = budget.less(detailed).take(map(digest.in_a_line, backwards()))
        return [*left_out(), *reversed(lines), *reversed(detailed)]


def _choose(
    catalog: Catalog, scope: str, notes: list[Handoff], given: str | None, own: str | None
) -> tuple[str | None, Handoff | None]:
    """The named session; else that of the newest note; else the newest session but the caller's."""
    if given:
        conversation = given if any(note.conversation == given for note in notes) else resolve(catalog, given)
        return conversation, next((note for note in notes if note.conversation == conversation), None)
    note = next((note for note in notes if own is None or note.conversation != own), None)
    if note and note.conversation:
        return note.conversation, note
    newest = next((session for session in catalog.sessions(scope, 2) if session.record.conversation != own), None)
    if note:
        return (newest.record.conversation if newest and newest.updated_at > note.written else None), note
    if newest is None:
        raise Refusal(
            "not_found", f"there is no session to continue in {scope}", "name one of another project by its id"
        )
    return newest.record.conversation, None
