"""Reads durations and due times by a strict grammar: what could mean two times is refused."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from neosiand.protocol.errors import Refusal

MAX_DURATION = timedelta(days=3653)
MAX_LENGTH = 100
# A date without a year that passed this recently is more likely a slip than next year's.
_RECENT = timedelta(days=31)

_DURATION_HINT = "Write a number and a unit (s, m, h, d or w), such as `20m`, `1h30m` or `2 days`."
_TIME_HINT = "Write it like `in 2h`, `15:00`, `tomorrow 9am`, `fri 17:30` or `2027-03-01 09:00`."

_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w wk wks week weeks",
    }.items()
    for name in names.split()
}
_DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_NAMES = "january february march april may june july august september october november december"


def _spellings(names: str) -> dict[str, int]:
    return {name[:size]: number for number, name in enumerate(names.split()) for size in range(3, len(name) + 1)}


_WEEKDAYS = _spellings(_DAY_NAMES)
_MONTHS = _spellings(_MONTH_NAMES)

_AMOUNT = r"([0-9]++(?:\.[0-9]++)?|\.[0-9]++|half an? |an? ) ?([a-z]++)"
_DURATION = rf"(?:in |\+)?-?{_AMOUNT}(?:,? ?(?:and )?{_AMOUNT})*(?: from now)?"
_CLOCK = (
    r"(?:at )?(?:(?P<word>noon|midnight)|(?P<hour>[0-9]{1,2})"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?)?(?: ?(?P<half>[ap])\.?m\.?)?)"
    r"(?: ?(?P<offset>z|utc|gmt|[+-][0-9]{2}(?::?[0-5][0-9])?))?"
)
_ISO_DATE = r"(?P<year>[0-9]{4})[-/](?P<month>[0-9]{1,2})[-/](?P<day>[0-9]{1,2})"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_MONTH_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>[0-9]{4}))?"
_WEEKDAY = rf"(?P<weekday>{'|'.join(_WEEKDAYS)})\.?"
_DAYS = (
    "(?P<relative>yesterday|today|tomorrow)",
    _WEEKDAY,
    *(
        f"(?:{_WEEKDAY},? )?{form}"
        for form in (_ISO_DATE, f"{_MONTH_DAY} (?:of )?{_MONTH}{_YEAR}", f"{_MONTH} {_MONTH_DAY}{_YEAR}")
    ),
)

_Fields = dict[str, str]


def parse_duration(text: str) -> timedelta:
    """Read `20m`, `1h30m`, `in 2h`, `1.5 hours` and the like. A day is 24 hours."""
    words = _normalise(text)
    if re.fullmatch(r"(?:in )?[-+]?[0-9.]+", words):
        raise _refuse(text, "has no unit", _DURATION_HINT)
    if not re.fullmatch(_DURATION, words):
        raise _refuse(text, "is not a duration", _DURATION_HINT)
    seconds, previous = 0.0, float("inf")
    for amount, name in re.findall(_AMOUNT, words):
        if name not in _UNITS:
            raise _refuse(text, f"has the unit {name!r}, which is unknown or of no fixed length", _DURATION_HINT)
        if _UNITS[name] >= previous:
            raise _refuse(text, "repeats a unit or has its units out of order", "Put the largest first, as in `1h30m`.")
        previous = _UNITS[name]
        seconds += previous * (0.5 if amount.startswith("half") else 1 if amount.startswith("a") else float(amount))
    if seconds > MAX_DURATION.total_seconds():
        raise _refuse(text, "is over 10 years", "Give a shorter duration.")
    if "-" in words or not timedelta(seconds=seconds):
        raise _refuse(text, "is zero or negative", "Give a duration above zero, such as `20m`.")
    return timedelta(seconds=seconds)


def parse_time(text: str, now: datetime, zone: tzinfo) -> datetime:
    """The moment after `now` that the text names, in UTC. Without am or pm, `5:30` is on the 24-hour clock."""
    words = _normalise(text)
    now = now.astimezone(UTC)
    if not (parts := _split(words)):
        _explain(text, words)
        return now + parse_duration(text)
    day, clock = parts
    wall_time = _wall_time(text, clock, bool(day))
    try:
        zone = _zone(text, clock, day) or zone
        wall = datetime.combine(_date(text, day, wall_time, now, zone), wall_time, zone)
        due, other = _readings(wall)
    except (ValueError, OverflowError) as error:
        raise _refuse(text, f"is not on the calendar ({error})", _TIME_HINT) from None
    if max(due, other) <= now:
        hint = f"It is now {now.astimezone(zone):%Y-%m-%d %H:%M %Z}. Give a later time; a date may need its year."
        raise _refuse(text, "is in the past", hint)
    if due != other:
        cause = "repeats" if due < other else "skips"
        choices = " or ".join(f"`{wall.replace(fold=fold).isoformat(timespec='minutes')}`" for fold in (0, 1))
        raise _refuse(text, f"is a time that daylight saving {cause}", f"Pick another, or give the offset: {choices}.")
    return due


def _refuse(text: str, cause: str, hint: str) -> Refusal:
    return Refusal("value_error", f"{text[:MAX_LENGTH]!r} {cause}.", hint=hint)


def _normalise(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise _refuse(text, f"is over {MAX_LENGTH} characters long", _TIME_HINT)
    return " ".join(text.lower().split())


def _fields(pattern: str, words: str) -> _Fields:
    match = re.fullmatch(pattern, words)
    return {name: value for name, value in match.groupdict().items() if value} if match else {}


def _day(words: str) -> _Fields:
    return next(filter(None, (_fields(f"(?:on )?{form}", words) for form in _DAYS)), {})


def _split(words: str) -> tuple[_Fields, _Fields] | None:
    """The day and the time of day, in either order."""
    if clock := _fields(_CLOCK, words):
        return {}, clock
    for gap in re.finditer(r",? |(?<=[0-9])t(?=[0-9])", words):
        left, right = words[: gap.start()], words[gap.end() :]
        for day_words, clock_words in (left, right), (right, left):
            if (clock := _fields(_CLOCK, clock_words)) and (day := _day(day_words)):
                return day, clock
    return None


def _explain(text: str, words: str) -> None:
    """Refuse, by its cause, whatever is neither a day and time nor meant as a duration."""
    if _day(words):
        raise _refuse(text, "has no time of day", f"Add one, as in `{words} 9:00`.")
    if re.search(r"(?<![0-9/.-])[0-9]{1,2}(?:/[0-9]|[.-][0-9]{1,2}[.-][0-9])", words):
        raise _refuse(text, "is ambiguous: day or month could come first", "Write `2027-02-01 9:00` or `1 Feb 9:00`.")
    if re.search(r"\b(?:next|this|last)\b", words):
        hint = "Give the weekday alone for the coming one, as in `fri 9:00`, or give the date."
        raise _refuse(text, "is ambiguous: people count `next` and `this` differently", hint)
    if words.endswith(" ago"):
        raise _refuse(text, "is in the past", _TIME_HINT)
    if re.search(r"(?::[0-9]{2}|[ap]m) (?:[a-z]{1,3}t|[a-z]+/[a-z_]+)$", words):
        raise _refuse(text, "names a time zone", "Use local time, `UTC`, or an offset as in `2027-03-01T09:00-05:00`.")
    if not words.startswith("in ") and not re.fullmatch(_DURATION, words):
        raise _refuse(text, "is not a time that can be read", _TIME_HINT)


def _wall_time(text: str, clock: _Fields, has_day: bool) -> time:
    if clock.get("word") == "midnight" and has_day:
        raise _refuse(text, "is ambiguous: midnight both starts and ends a day", "Write `00:00` or `23:59`.")
    if "word" in clock:
        return time(12 if clock["word"] == "noon" else 0)
    if "minute" not in clock and "half" not in clock:
        raise _refuse(
            text, "is ambiguous: a bare number is not a time of day", "Write it like `9am`, `9pm` or `21:00`."
        )
    hour, minute, second = (int(clock.get(name, 0)) for name in ("hour", "minute", "second"))
    if hour not in (range(1, 13) if "half" in clock else range(24)) or minute > 59 or second > 59:
        raise _refuse(text, "is not on the clock", "Use 00:00 to 23:59, or 1 to 12 with am or pm.")
    if "half" in clock:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    return time(hour, minute, second, int(clock.get("fraction", "").ljust(6, "0")[:6]))


def _zone(text: str, clock: _Fields, day: _Fields) -> tzinfo | None:
    if "offset" not in clock:
        return None
    if clock["offset"].isalpha():
        return UTC
    digits = clock["offset"][1:].replace(":", "")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    if not day.get("month", "").isdigit() or offset > timedelta(hours=14):
        hint = "Give one time. An offset goes with a full date, as in `2027-03-01T09:00-05:00`."
        raise _refuse(text, "is ambiguous: it could be a range or have an offset", hint)
    return timezone(-offset if clock["offset"][0] == "-" else offset)


def _readings(wall: datetime) -> tuple[datetime, datetime]:
    """A wall-clock time in UTC, by the offsets before and after a clock change; they differ only within one."""
    return wall.replace(fold=0).astimezone(UTC), wall.replace(fold=1).astimezone(UTC)


def _date(text: str, day: _Fields, wall_time: time, now: datetime, zone: tzinfo) -> date:
    today = now.astimezone(zone).date()

    def is_ahead(candidate: date) -> bool:
        return max(_readings(datetime.combine(candidate, wall_time, zone))) > now

    if "relative" in day:
        return today + timedelta(days=("yesterday", "today", "tomorrow").index(day["relative"]) - 1)
    weekday = _WEEKDAYS.get(day.get("weekday", ""))
    if "month" not in day:
        coming = (today + timedelta(days=ahead) for ahead in range(8))
        return next(found for found in coming if weekday in (None, found.weekday()) and is_ahead(found))
    month = int(day["month"]) if day["month"].isdigit() else _MONTHS[day["month"]] + 1
    earliest = today - _RECENT
    year = earliest.year + ((month, int(day["day"])) < (earliest.month, earliest.day))
    found = date(int(day.get("year", year)), month, int(day["day"]))
    if weekday not in (None, found.weekday()):
        raise _refuse(text, f"names the wrong weekday: {found} is a {found:%A}", "Correct one, or drop the weekday.")
    return found
