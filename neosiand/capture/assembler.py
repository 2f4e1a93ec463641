"""From a session's events to its turns. No I/O.

A turn opens with whatever comes first and closes with a stop. Clients report no interruption, so a turn also closes
when a new one is prompted or the session ends. A client may fire an event twice, as when hooks are registered at
two levels, and the repeat is dropped. Where the stop and the answer race, the later of the two closes the turn.
"""

import hashlib
import json
import re
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from neosiand.capture.events import Compacted, Ended, Event, Prompt, Said, Started, Stopped, ToolUse
from neosiand.model.handoffs import CONTINUING, RECORDED_AS
from neosiand.model.tools import own_tool
from neosiand.model.turns import ChatMessage, ToolCall
from neosiand.privacy.gate import LONGEST_TEXT
from neosiand.privacy.scrub import clean

# Past either, a turn is stored in parts.
MOST_EVENTS = 1000
MOST_CHARACTERS = 8_000_000
_MARKERS = re.compile(rf"{RECORDED_AS.pattern}|{re.escape(CONTINUING)} [\w.-]+")
_STORED_ARGUMENTS = {"content", "file_text", "old_str", "new_str", "insert_text", "note", "body", "outcome"}


class Assembled(NamedTuple):
    at: datetime
    messages: list[ChatMessage]


class Assembler:
    """The state of one session. `events` and `last_stop` are all of it."""

    def __init__(self, events: list[Event] | None = None, last_stop: str | None = None) -> None:
        self.events = events or []
        self.last_stop = last_stop
        self.size = sum(map(_size, self.events))

    def add(self, event: Event) -> Assembled | None:
        """The turn that the event closes. If the event stays open, it is then the last of `events`."""
        match event:
            case Started(compacted=True) | Started(awaited=False):
                return None
            case Started() | Ended():
                return self._close("interrupted")
            case Stopped(races_answer=True) | Said(races_stop=True):
                return self._join(event)
            case Stopped():
                stop = _stop_key(event.turn_id, event.answer)
                if stop == self.last_stop and not self.is_working():
                    return None
                self.last_stop = stop
                self._keep(event)
                return self._close(event.status)
        if self._is_repeat(event):
            return None
        closed = None
        if isinstance(event, Prompt) and not event.subagent and self.is_working() and not self._is_part(event):
            closed = self._close("interrupted")
        elif (early := self.early_stop()) and (isinstance(event, Prompt) or event.turn_id != early.turn_id):
            closed = self._close(early.status)
        elif len(self.events) >= MOST_EVENTS or self.size > MOST_CHARACTERS:
            closed = self._close("continued")
        self._keep(_as_stored(event) if isinstance(event, ToolUse) else event)
        return closed

    def early_stop(self) -> Stopped | None:
        """The stop of the open turn, if it came before the answer."""
        return next((event for event in self.events if isinstance(event, Stopped)), None)

    def _join(self, half: Stopped | Said) -> Assembled | None:
        stop, last = self.early_stop(), self.events[-1] if self.events else None
        if isinstance(half, Said) and self._has_stopped(half) and not self._is_part(half):
            return self._late_answer(half)
        if isinstance(half, Stopped) and (stop or (self._has_stopped(half) and not self._is_part(half))):
            return None
        if not self._is_repeat(half):
            self._keep(half)
        answer, stop = (half, stop) if isinstance(half, Said) else (last, half)
        if not (stop and isinstance(answer, Said)):
            return None
        closed = self._close(stop.status)
        self.last_stop = _stop_key(stop.turn_id, answer.text)
        return closed

    def _has_stopped(self, event: Event) -> bool:
        return event.turn_id is not None and (self.last_stop or "").startswith(_digest(event.turn_id))

    def _late_answer(self, answer: Said) -> Assembled | None:
        """Its turn is stored, so it becomes one of its own and stays out of the next."""
        before, self.last_stop = self.last_stop, _stop_key(answer.turn_id, answer.text)
        messages = _messages(answer, 0)
        return Assembled(answer.at, messages) if messages and before != self.last_stop else None

    def _keep(self, event: Event) -> None:
        self.events.append(event)
        self.size += _size(event)

    def is_working(self) -> bool:
        """Background subagents and a manual compaction leave events between turns, which join the next one."""
        return any(not event.subagent and not isinstance(event, Compacted) for event in self.events)

    def _is_part(self, event: Event) -> bool:
        return event.turn_id is not None and any(e.turn_id == event.turn_id and not e.subagent for e in self.events)

    def _is_repeat(self, event: Event) -> bool:
        if isinstance(event, ToolUse):
            same_id = (e for e in self.events if isinstance(e, ToolUse) and e.call_id == event.call_id)
            return event.call_id is not None and any(_same(e, _as_stored(event)) for e in same_id)
        return bool(self.events) and _same(self.events[-1], event)

    def _close(self, status: str | None) -> Assembled | None:
        if (stop := self.early_stop()) and stop.races_answer:
            status, self.last_stop = stop.status, _stop_key(stop.turn_id, "")
        status = status if self.is_working() else None
        events, self.events, self.size = self.events, [], 0
        settled = {
            key for e in events if isinstance(e, ToolUse) and not e.provisional for key in (e.call_id, e.part_of)
        }
        events = [e for e in events if not (isinstance(e, ToolUse) and e.provisional and e.call_id in settled)]
        messages = [message for number, event in enumerate(events) for message in _messages(event, number)]
        if not messages:
            return None
        messages[0].mark(status=status)
        return Assembled(max(event.at for event in events), messages)


def _digest(text: str | None) -> str:
    return hashlib.sha256((text or "").encode()).hexdigest()[:16]


def _stop_key(turn_id: str | None, answer: str) -> str:
    return _digest(turn_id) + _digest(answer)


def _same(one: Event, other: Event) -> bool:
    return replace(one, at=other.at) == other


def _size(event: Event) -> int:
    return (
        len(event.result) + len(str(event.arguments)) if isinstance(event, ToolUse) else len(getattr(event, "text", ""))
    )


def _as_stored(use: ToolUse) -> ToolUse:
    """Bounded in size, and with references in place of what our own tools took from or gave to the store."""
    arguments, result = use.arguments, use.result
    if own_tool(ToolCall("", use.name, arguments)):
        arguments = {key: "[in the store]" if key in _STORED_ARGUMENTS else value for key, value in arguments.items()}
        if marker := _MARKERS.search(result, 0, 200):
            result = f"{marker[0]}]"
        elif not use.failed:
            result = f"[{len(result):,} characters from the store, not copied]"
    if len(text := json.dumps(arguments, ensure_ascii=False)) > 4 * LONGEST_TEXT:
        arguments = {"input": clean(text, LONGEST_TEXT)}
    if len(result) > LONGEST_TEXT:
        result = clean(result, LONGEST_TEXT)
    return replace(use, arguments=arguments, result=result)


def _messages(event: Event, number: int) -> list[ChatMessage]:
    match event:
        case Prompt(text=text) if text.strip():
            made = [ChatMessage("user", text).mark(kind=None if event.typed else "notification")]
        case Said(text=text) | Stopped(answer=text) if text.strip():
            made = [ChatMessage("assistant", text)]
        case Compacted(summary=summary):
            made = [ChatMessage("system", summary or "The context was compacted.").mark(kind="compaction")]
        case ToolUse():
            call = ToolCall(event.call_id or f"round-{number}", event.name, event.arguments)
            result = ChatMessage("tool", event.result, tool_call_id=call.id).mark(failed=event.failed)
            made = [ChatMessage("assistant", tool_calls=[call]), result]
        case _:
            made = []
    return [message.mark(subagent=event.subagent) for message in made] if event.subagent else made
