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
TELLING = 20  # characters, from which a prompt or a call's id is itself at any later time
SAID = "\n"  # begins the sign of what is no prompt


class Stored:
    """What one conversation holds."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self._signs: dict[str, list[datetime]] = {}
        self._erased: list[tuple[datetime | None, datetime]] = []  # each with the time of the whole turn before it
        previous = None
        for at, redacted, signs in sorted((t.created_at, t.redacted, _all_signs(t.messages)) for t in turns):
            if redacted:
                self._erased.append((previous, at))
            else:
                previous = at
            for sign in signs:
                self._signs.setdefault(sign, []).append(at)

    def has(self, turn: PastTurn) -> bool:
        """A stored turn answers for one turn of the transcript, as a prompt such as "yes" comes again and again."""
        found = False
        for sign in _signs(turn.messages) if self._signs else ():
            times = self._signs.get(sign, [])
            telling = len(sign) > TELLING and not sign.startswith(SAID)
            latest = datetime.max.replace(tzinfo=turn.ended.tzinfo) if telling else turn.ended + HOOKS_TAKE
            if (at := next((at for at in times if turn.started - SKEW <= at <= latest), None)) is not None:
                times.remove(at)
                found = True
        return found or any(
            (after is None or after < turn.ended) and turn.started - SKEW <= at for after, at in self._erased
        )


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
