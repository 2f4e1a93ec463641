"""Whether a transcript's turn is in the store already, or was and has been erased. No I/O.

Hooks and transcripts share no turn id, and neosian's hooks kept none. So a turn is known by its prompt or its tool
calls at about its time, and an erased one, which has only its time left, by that.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from neosiand.backfill.worker import PastTurn
from neosiand.model.turns import ChatMessage, Turn
from neosiand.privacy.scrub import scrub

SKEW = timedelta(seconds=2)  # between a hook's time and that of the transcript's row for it
HOOKS_TAKE = timedelta(minutes=2)  # a stop hook may wait behind others
TELLING = 20  # characters, from which a call's id, or a prompt with its answer, is itself at any later time
SAID = "\n"  # begins the sign of what is no prompt


class Stored:
    """What one conversation holds."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self._signs: dict[str, list[tuple[datetime, str]]] = {}  # each with its turn's time and answer
        self._erased: list[tuple[datetime | None, datetime]] = []  # each with the time of the whole turn before it
        previous = None
        rows = sorted((t.created_at, t.redacted, _all_signs(t.messages), _answer(t.messages)) for t in turns)
        for at, redacted, signs, answer in rows:
            if redacted:
                self._erased.append((previous, at))
            else:
                previous = at
            for sign in signs:
                self._signs.setdefault(sign, []).append((at, answer))

    def has(self, turn: PastTurn) -> bool:
        """A stored turn answers for one turn of the transcript, as a prompt such as "yes" comes again and again."""
        found = False
        for sign in _signs(turn.messages) if self._signs else ():
            stored = self._signs.get(sign, [])
            if match := next((each for each in stored if _fits(turn, sign, *each)), None):
                stored.remove(match)
                found = True
        return found or self._was_erased(turn)

    def _was_erased(self, turn: PastTurn) -> bool:
        spans = [(after, at) for after, at in self._erased if after is None or after < turn.ended]
        if exact := next((span for span in spans if span[1] == turn.ended), None):
            self._erased.remove(exact)  # an imported turn has its transcript's very time, and stands for no other
        return any(turn.started - SKEW <= at for _, at in spans)


def _fits(turn: PastTurn, sign: str, at: datetime, answer: str) -> bool:
    if at <= turn.ended + HOOKS_TAKE:
        return turn.started - SKEW <= at
    if len(sign) <= TELLING or sign.startswith(SAID):
        return False
    is_call, own = any(call.id == sign for m in turn.messages for call in m.tool_calls), _answer(turn.messages)
    return is_call or not (own and answer) or own == answer


def _answer(messages: list[ChatMessage]) -> str:
    last = messages[-1] if messages else None
    return _gist(last.text) if last and last.role == "assistant" and not last.tool_calls and not last.marks else ""


def _signs(messages: list[ChatMessage]) -> list[str]:
    """Hooks and transcripts word a slash command or a notification differently, so what follows one counts too."""
    typed = any(m.role == "user" and not m.marks.get("subagent") and not m.marks.get("kind") for m in messages)
    return _asked(messages) if typed else _all_signs(messages)


def _all_signs(messages: list[ChatMessage]) -> list[str]:
    said = ("" if m.role == "system" else m.text for m in messages if m.role in ("assistant", "system") and m.text)
    return [*_asked(messages), *(SAID + _gist(text) for text in said)]


def _asked(messages: list[ChatMessage]) -> list[str]:
    prompts = (_gist(m.text) for m in messages if m.role == "user" and not m.marks.get("subagent"))
    return [*prompts, *(call.id for m in messages for call in m.tool_calls if not call.id.startswith("round-"))]


def _gist(text: str) -> str:
    return " ".join(scrub(text[:4000])[:300].split())
