"""When a repeating reminder is next due. Days follow the local clock; shorter intervals are elapsed time."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from neosiand.mailbox.times import parse_duration
from neosiand.model.time import Time
from neosiand.protocol.errors import Refusal

DAY = timedelta(days=1)
_NAMES = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_INTERVALS = {"hourly": "1h", "hour": "1h", "minute": "1m", "daily": "1d", "day": "1d", "weekly": "1w", "week": "1w"}
_DAYS = {"weekday": range(5), "workday": range(5), "weekend": range(5, 7)}


class Repeat(Struct, frozen=True):
    rule: str
    zone: str
    start: Time  # the first occurrence, which fixes the time of day; a snooze does not move it

    def next_after(self, now: datetime) -> datetime:
        """However many occurrences were missed, only the next one to come."""
        step, weekdays = parse_rule(self.rule)
        if step % DAY:
            return self.start + step * max((now - self.start) // step + 1, 0)
        local = self.start.astimezone(time_zone(self.zone))
        count = max((now - self.start) // step - 1, 0)
        # Adding to an aware time keeps its wall clock. One that the change of clocks skips comes an hour later.
        while (due := local + step * count).astimezone(UTC) <= now or due.weekday() not in weekdays:
            count += 1
        return due.astimezone(UTC)


def parse_rule(rule: str) -> tuple[timedelta, set[int]]:
    """The step, and the days of the week that count."""
    text = rule.strip().lower().removeprefix("every ").strip()
    days: set[int] = set()
    for word in re.split(r"[,\s]+(?:and )?", text):
        named = [day for day, name in enumerate(_NAMES) if len(word) > 2 and f"{name}s".startswith(word)]
        if not (found := _DAYS.get(word.removesuffix("s"), named)):
            break
        days.update(found)
    else:
        return DAY, days
    try:
        step = parse_duration(_INTERVALS.get(text, text))
    except Refusal:
        step = timedelta()
    if step < timedelta(seconds=1):
        hint = (
            "write an interval such as 30m or 2d, or daily, weekly, weekdays or mon,thu; the time of day goes in --at"
        )
        raise Refusal("value_error", f"{rule[:60]!r} is not a rule for repeating", hint)
    return step, set(range(7))


def time_zone(name: str) -> tzinfo:
    """By its name, or from the path of its file."""
    try:
        if name.startswith("/"):
            with open(name, "rb") as file:
                return ZoneInfo.from_file(file)
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = "set TZ to a name such as Europe/Paris"
        raise Refusal("value_error", f"the time zone {name[:80]!r} is unknown", hint) from None
