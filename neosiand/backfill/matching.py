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


class Stored:
    """What one conversation holds."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self._signs: dict[str, list[datetime]] = {}
        self._erased: list[tuple[datetime | None, datetime]] = []  # each with the time of the whole turn before it
        previous = None
        for at, redacted, signs in sorted((t.created_at, t.redacted, _signs(t.messages)) for t in turns):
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
            latest = datetime.max.replace(tzinfo=turn.ended.tzinfo) if len(sign) > TELLING else turn.ended + HOOKS_TAKE
            if (at := next((at for at in times if turn.started - SKEW <= at <= latest), None)) is not None:
                times.remove(at)
                found = True
        return found or any(
            (after is None or after < turn.ended) and turn.started - SKEW <= at for after, at in self._erased
        )


def _signs(messages: list[ChatMessage]) -> list[str]:
    """Prompts and calls; for a turn with neither, what else it says."""
    prompts = [message.text for message in messages if message.role == "user" and not message.marks.get("subagent")]
    calls = [call.id for message in messages for call in message.tool_calls if not call.id.startswith("round-")]
    texts = prompts or ([] if calls else [message.text for message in messages])
    return [*(" ".join(scrub(text[:4000])[:300].split()) for text in texts), *calls]
