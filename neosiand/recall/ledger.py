"""`audit`: who wrote, deleted and erased what, newest first."""

import json
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog, LedgerRow
from neosiand.model.time import Time, from_micros
from neosiand.protocol import names


class AuditRequest(Request):
    conversation: str | None = None
    by: str | None = None
    since: Time | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None


class AuditEntry(Struct):
    created_at: datetime
    actor: str | None
    event: str
    path: str | None = None
    version: int | None = None
    redacted: bool = False
    count: int | None = None
    conversation_id: str | None = None
    turn: int | None = None
    continues: list[str] = []
    turns: list[int] = []


class Audit(Struct):
    scope: str
    conversation_id: str | None
    entries: list[AuditEntry]
    client: str | None = None


class Ledger:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("audit", Access.READ)
    def audit(self, caller: Caller, request: AuditRequest) -> Audit:
        scope = self._workspace.projects.view(caller).main.scope
        sources = [scope, *([names.check("conversation id", request.conversation)] if request.conversation else [])]
        with self._workspace.index.reading() as catalog:
            rows = [row for name in sources for row in catalog.ledger(name, request.by, request.since, request.limit)]
            rows.sort(key=lambda row: -row.at)
            entries = [_entry(catalog, row, in_scope=row.name == scope) for row in rows[: request.limit]]
        return Audit(scope, request.conversation, entries)


def _entry(catalog: Catalog, row: LedgerRow, *, in_scope: bool) -> AuditEntry:
    entry = AuditEntry(from_micros(row.at), row.actor, row.event, row.path, redacted=bool(row.redacted))
    if in_scope:
        entry.version, entry.count = row.number, row.detail if isinstance(row.detail, int) else None
        if row.path and row.path.startswith("sessions/"):
            entry.continues = catalog.parents(row.path.removeprefix("sessions/"))
        elif row.path and row.path.startswith("message-links/"):
            entry.continues = row.path.split("/")[2:]
    else:
        entry.conversation_id, entry.turn = row.name, row.number
        if isinstance(row.detail, str):
            entry.turns = json.loads(row.detail)
            entry.count = len(entry.turns)
    return entry
