"""The sessions that are running now, as features below `live` see them."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from msgspec import Struct


class LiveSession(Struct, frozen=True):
    conversation_id: str
    agent: str
    scope: str
    scopes: list[str]
    branch: str | None
    worktree: str
    state: Literal["idle", "busy"]
    wakeable: bool
    heard_at: datetime


Roster = Callable[[], list[LiveSession]]  # most recently heard first; it may block
