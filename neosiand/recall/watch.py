"""`watch`: documents, turns and messages as they land.

A watcher reads the index's list of news at its own pace, so it holds no queue and cannot slow a writer.
"""

from datetime import datetime
from typing import Annotated

import trio
from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation, push
from neosiand.core.workspace import Workspace
from neosiand.model.sessions import session_path
from neosiand.model.time import from_micros
from neosiand.protocol.errors import Refusal

A_PAGE = 200


class WatchRequest(Request):
    cursor: Annotated[str, Meta(max_length=64)] | None = None
    all_projects: bool = False


class News(Struct, omit_defaults=True):
    type: str  # `document`, `message` or `turn`; `ready` once the past is told, `gap` where some of it is lost
    cursor: str
    event: str | None = None
    scope: str | None = None
    path: str | None = None
    version: int | None = None
    conversation_id: str | None = None
    turn: int | None = None
    actor: str | None = None
    created_at: datetime | None = None


class Watch:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("watch", Access.READ)
    async def watch(self, caller: Caller, request: WatchRequest) -> None:
        """Pushes until it is cancelled."""
        index, cursor, ready = self._workspace.index, request.cursor, False
        while True:
            indexed = index.progress
            news, cursor, more = await trio.to_thread.run_sync(self._after, caller, request, cursor)
            for each in news:
                await push(each)
            if not more and not ready:
                await push(News("ready", cursor))
                ready = True
            if not more:
                await index.moved_on(indexed)

    def _after(self, caller: Caller, request: WatchRequest, cursor: str | None) -> tuple[list[News], str, bool]:
        scopes, found = self._workspace.projects.view(caller).scopes, []
        with self._workspace.index.reading() as catalog:
            stream, floor, head = catalog.news_bounds()
            given, _, number = (cursor or f"{stream}:{head}").partition(":")
            if not number.isdecimal():
                raise Refusal("value_error", "the cursor is not one that `watch` gave", "watch without it")
            if given != stream or not floor <= int(number) <= head:
                return [News("gap", f"{stream}:{head}")], f"{stream}:{head}", False
            rows = catalog.news(int(number), A_PAGE)
            for sequence, kind, row in rows:
                news = News(kind, f"{stream}:{sequence}", row.event, actor=row.actor, created_at=from_micros(row.at))
                if kind == "turn":
                    listed = sorted(catalog.scopes_with(session_path(row.name)), key=lambda scope: scope not in scopes)
                    news.scope, news.conversation_id, news.turn = next(iter(listed), None), row.name, row.number
                else:
                    news.scope, news.path, news.version = row.name, row.path, row.number
                if request.all_projects or news.scope in scopes:
                    found.append(news)
        return found, f"{stream}:{rows[-1][0] if rows else number}", len(rows) == A_PAGE
