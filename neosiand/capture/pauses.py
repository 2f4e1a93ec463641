"""When recording was off, and where: the client's transcript has those turns too, and they stay out for good."""

from datetime import UTC, datetime

import msgspec

from neosiand.host import disk
from neosiand.privacy import gate
from neosiand.protocol.address import Home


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


def covering(home: Home, directory: str) -> list[tuple[datetime, datetime]]:
    return [(p.start, p.end or datetime.now(UTC)) for p in _read(home) if gate.exclusions(p.entries, directory)]


def _read(home: Home) -> list[Pause]:
    return msgspec.json.decode(disk.read(home.pauses) or b"[]", type=list[Pause])
