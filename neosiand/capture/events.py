"""What happens in a session, in no client's dialect."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class _Event(Struct, frozen=True, kw_only=True, tag=True, omit_defaults=True):
    at: datetime
    turn_id: str | None = None  # the client's own id for the running turn
    subagent: str | None = None


class Started(_Event, frozen=True):
    compacted: bool = False
    awaited: bool = True  # False if the session's first prompt may overtake it


class Prompt(_Event, frozen=True):
    text: str
    typed: bool = True  # False for what the client itself puts in the user's place


class ToolUse(_Event, frozen=True):
    call_id: str | None
    name: str
    arguments: dict[str, Any]
    result: str
    failed: bool = False
    provisional: bool = False  # reported as the call begins, and dropped if its outcome follows
    part_of: str | None = None  # the id of a call that this one settles, as a patch does the command that held it
    roaming: bool = False  # its hook ran where the tool did, which says nothing of the project


class Said(_Event, frozen=True):
    """Text that does not end the turn: a subagent's report, or an answer that its stop follows."""

    text: str
    races_stop: bool = False  # an answer that may come before or after its stop


class Compacted(_Event, frozen=True):
    summary: str


class Stopped(_Event, frozen=True):
    answer: str = ""
    status: str | None = None  # `failed` or `interrupted`
    races_answer: bool = False  # the answer is an event of its own, which may follow or never come


class Ended(_Event, frozen=True):
    """The session is over, or its client is gone."""


Event = Started | Prompt | ToolUse | Said | Compacted | Stopped | Ended
