"""Narrowing a search: first to the conversations and scopes that can hold a hit, then entry by entry."""

import itertools
from collections.abc import Callable
from datetime import datetime
from typing import Literal

from neosiand.core.operations import Request
from neosiand.core.projects import View
from neosiand.index.catalog import Catalog, Entry
from neosiand.mailbox.times import parse_duration
from neosiand.model.time import to_micros
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.recall.periods import period_in
from neosiand.recall.turns import touching

MOST_TOUCHES = 200  # of a file, the newest that a search with `file` covers


class Filters(Request, kw_only=True):
    exact: bool = False
    all_projects: bool = False
    file: str | None = None
    client: str | None = None
    branch: str | None = None
    since: str | None = None
    type: Literal["turn", "document", "message"] | None = None
    links: bool = False


def narrow(
    catalog: Catalog, view: View, directory: str, filters: Filters, conversations: list[str] | None, now: datetime
) -> tuple[set[int] | None, Callable[[Entry], bool]]:
    """The groups to search, None for all; and the test of an entry."""
    scopes, since = None if filters.all_projects else view.scopes, _since(filters.since, now) if filters.since else None
    turns = (
        itertools.islice(touching(catalog, view.scopes, directory, filters.file), MOST_TOUCHES)
        if filters.file
        else None
    )
    only = None if turns is None else {entry.id: entry.name for entry, _ in turns}
    if conversations is not None or only is not None:
        named = conversations if conversations is not None else list((only or {}).values())
        groups: set[int] | None = catalog.groups((), [names.check("conversation id", name) for name in named])
    else:
        groups = None if scopes is None else catalog.groups(scopes)
    if filters.client or filters.branch or since or filters.type:
        sessions = (
            catalog.session_groups(filters.client, filters.branch, since) if filters.type in (None, "turn") else set()
        )
        kept = sessions | (set() if filters.branch or filters.type == "turn" else catalog.scope_groups())
        groups = kept if groups is None else groups & kept
    earliest = to_micros(since) if since else None

    def allowed(entry: Entry) -> bool:
        return (
            filters.type in (None, entry.type)
            and (only is None or entry.id in only)
            and (earliest is None or entry.at >= earliest)
            and (not filters.client or filters.client.lower() in (entry.actor or "").split(":")[:2])
        )

    return groups, allowed


def _since(text: str, now: datetime) -> datetime:
    try:
        at = datetime.fromisoformat(text.strip().upper())
        return at if at.tzinfo else at.replace(tzinfo=now.tzinfo)
    except ValueError:
        if period := period_in(text, now) or period_in(f"in {text}", now) or period_in(f"on {text}", now):
            return period.start
    try:
        return now - parse_duration(text)
    except Refusal:
        raise Refusal(
            "value_error", f"{text[:60]!r} is not a time", "write it like 2027-03-01, 3d or 'last week'"
        ) from None
