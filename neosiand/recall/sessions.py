"""Listing sessions, and handing one to whoever carries its work on."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.render import QUOTING_RULE, Budget, counted, label
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog
from neosiand.mailbox.inbox import show
from neosiand.model.turns import Turn
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.recall import digest
from neosiand.store.interface import turn_at

CONTINUATION = Budget(32_000)
LONGEST_SAYING = 4000
SHORTEST_PREFIX = 4


class SessionsRequest(Request):
    all_projects: bool = False
    limit: Annotated[int, Meta(ge=1)] = 20


class SessionRow(Struct):
    conversation_id: str
    scope: str
    agent: str
    started: str | None
    updated_at: datetime
    turns: int
    branch: str | None
    worktree: str | None
    last_prompt: str | None
    continues: list[str]


class SessionList(Struct):
    scope: str | None
    sessions: list[SessionRow]


class ContinueRequest(Request):
    conversation: str | None = None


class Continuation(Struct):
    conversation: str
    scope: str
    note: bool
    text: str
    client: str | None = None


class Sessions:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("sessions", Access.READ)
    def sessions(self, caller: Caller, request: SessionsRequest) -> SessionList:
        scope = None if request.all_projects else self._workspace.projects.view(caller).main.scope
        with self._workspace.index.reading() as catalog:
            found = catalog.sessions(scope, request.limit)
        rows = [
            SessionRow(
                r.conversation, where, r.agent, r.started, at, r.turns, r.branch, r.worktree, r.last_prompt, r.continues
            )
            for where, at, r in found
        ]
        return SessionList(scope, rows)

    @operation("continue", Access.READ)
    def carry_on(self, caller: Caller, request: ContinueRequest) -> Continuation:
        view, now = self._workspace.projects.view(caller), self._workspace.clock()
        with self._workspace.index.reading() as catalog:
            if request.conversation:
                conversation = resolve(catalog, request.conversation)
            elif newest := catalog.sessions(view.main.scope, 1):
                conversation = newest[0].record.conversation
            else:
                hint = "`neosianctl sessions --all-projects` lists the others"
                raise Refusal("not_found", f"no session is recorded in {view.main.scope}", hint)
            last = catalog.last_turn(conversation)
            annotations = catalog.annotations(view.scopes, conversation, None)
        if not last or not (final := turn_at(self._workspace.store, conversation, last)):
            raise Refusal("not_found", f"conversation {conversation} has no turns", "name another")
        facts = f"written by {label(final.actor)}, {counted(last, 'turn')}"
        head = [f"[continuing conversation {conversation} — {facts}]", QUOTING_RULE]
        tail = CONTINUATION.share(0.1).take(show(message, now) for message in annotations)
        body = self._history(conversation, last, CONTINUATION.less([*head, *tail]))
        return Continuation(conversation, view.main.scope, False, "\n".join([*head, *body, *tail]))

    def _history(self, conversation: str, last: int, budget: Budget) -> list[str]:
        """The newest turns in detail, those before them in a line each, and a count of the rest."""
        numbers: list[int] = []

        def backwards(start: int) -> Iterator[Turn]:
            for number in range(start, 0, -1):
                if turn := turn_at(self._workspace.store, conversation, number):
                    yield turn
                numbers.append(number)  # only once the block made of it has been kept

        budget = budget.less([f"({last:,} earlier turns are left out; search finds them.)"])
        detailed = budget.share(0.8).take(digest.in_detail(turn, LONGEST_SAYING) for turn in backwards(last))
        lines = budget.less(detailed).take(map(digest.in_a_line, backwards(last - len(numbers))))
        left_out = [f"({last - len(numbers):,} earlier turns are left out; search finds them.)"]
        return [*left_out * (len(numbers) < last), *reversed(lines), *reversed(detailed)]


def resolve(catalog: Catalog, given: str) -> str:
    """A conversation's id, from itself or from a start that no other has."""
    like = catalog.conversations_like(names.check("conversation id", given), 2)
    if given in like or (len(like) == 1 and len(given) >= SHORTEST_PREFIX):
        return like[0]
    cause = f"{given!r} is too short to name one conversation" if like else f"no conversation {given!r}"
    raise Refusal("not_found", cause, "`neosianctl sessions --all-projects` lists them")
