"""When recording was off, and where: the client's transcript has those turns too, and they stay out for good."""

from datetime import UTC, datetime

import msgspec

from neosiand.host import disk
from neosiand.privacy import gate
from neosiand.protocol.address import Home
from neosiand.protocol.errors import Refusal


class Pause(msgspec.Struct):
    entries: list[str]
    start: datetime
    end: datetime | None = None


def note(home: Home, entries: list[str], now: datetime, *, off: bool) -> None:
    pauses = _read(home)
    running = [pause for pause in pauses if pause.end is None and set(pause.entries) & set(entries)]
    if off and not running:
        pauses.append(Pause(entries, now))
    elif not off:
        if not running:  # it was excluded by hand, we do not know since when
            pauses.append(Pause(entries, datetime.fromtimestamp(0, UTC), now))
        for pause in running:
            pause.end = now
    disk.replace(home.pauses, msgspec.json.encode(pauses))


def covering(home: Home, directory: str | None) -> list[tuple[datetime, datetime]]:
    """For no directory, all of them."""
    pauses = (pause for pause in _read(home) if directory is None or gate.exclusions(pause.entries, directory))
    return [(pause.start, pause.end or datetime.now(UTC)) for pause in pauses]


def _read(home: Home) -> list[Pause]:
    try:
        return msgspec.json.decode((disk.read(home.pauses) or b"[]").decode("utf-8-sig"), type=list[Pause])
    except ValueError as error:
        raise Refusal("agent_configuration_error", f"{home.pauses}: {error}", "correct or remove it") from None
