"""Listing sessions, and naming one by the start of its id."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.roster import LiveSession, Roster
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog, Session
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal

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
    state: str = "ended"
    wakeable: bool = False


class SessionList(Struct):
    scope: str | None
    sessions: list[SessionRow]
    live: list[LiveSession]


class Sessions:
    def __init__(self, workspace: Workspace, roster: Roster) -> None:
        self._workspace, self._roster = workspace, roster

    @operation("sessions", Access.READ)
    def sessions(self, caller: Caller, request: SessionsRequest) -> SessionList:
        scope = None if request.all_projects else self._workspace.projects.view(caller).main.scope
        with self._workspace.index.reading() as catalog:
            rows = [_row(session, catalog) for session in catalog.sessions(scope, request.limit)]
        live = {row.conversation_id: row for row in self._roster() if scope in (None, row.scope)}
        for row in rows:
            if found := live.get(row.conversation_id):
                row.state, row.wakeable = found.state, found.wakeable
        return SessionList(scope, rows, list(live.values()))


def _row(session: Session, catalog: Catalog) -> SessionRow:
    r = session.record
    facts = r.agent, r.started, session.updated_at, r.turns, r.branch, r.worktree, r.last_prompt
    return SessionRow(r.conversation, session.scope, *facts, catalog.parents(r.conversation))


def resolve(catalog: Catalog, given: str) -> str:
    """A conversation's id, from itself or from a start that no other has."""
    like = catalog.conversations_like(names.check("conversation id", given), 2)
    if given in like or (len(like) == 1 and len(given) >= SHORTEST_PREFIX):
        return like[0]
    cause = f"{given!r} is too short to name one conversation" if like else f"no conversation {given!r}"
    raise Refusal("not_found", cause, "`neosianctl sessions --all-projects` lists them")
