"""The stretch of time that a query names, as in "last week" or "in March". No I/O."""

import calendar
import re
from datetime import datetime, timedelta
from typing import NamedTuple

_MONTHS = [name.lower() for name in calendar.month_name[1:]]  # English, as the daemon sets no locale
_WEEKDAYS = [name.lower() for name in calendar.day_name]
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS)
_ORDINAL = r"(?:st|nd|rd|th)?"
_PHRASE = re.compile(
    rf"""\b(?:
        (?P<iso>\d{{4}}-\d\d(?:-\d\d)?)
      | (?P<lead>(?:in|on|of|during|last|early|late|mid)[ -]+)? (?:(?P<before>\d\d?){_ORDINAL}\ +(?:of\ +)?)?
        (?P<month>{_MONTH})\b\.? (?:\ +(?P<after>\d\d?){_ORDINAL}\b)? (?:,?\ *(?P<year>\d{{4}}))?
      | (?:in|during)\ +(?P<whole_year>20\d\d)
      | (?P<named>today|yesterday|this\ morning|last\ night)
      | (?P<which>this|last|past|previous)\ +(?:(?P<span>\d{{1,3}})\ +)?(?P<unit>day|week|month|year)s?
      | (?:on|last)\ +(?P<weekday>{"|".join(_WEEKDAYS)})
      | (?P<count>\d{{1,3}}|{"|".join(_COUNTS)})\ +(?P<ago>day|week|month|year)s?\ +ago
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)


class Period(NamedTuple):
    start: datetime
    end: datetime
    phrase: str


def period_in(query: str, now: datetime) -> Period | None:
    """Days begin at midnight in the zone of `now`. A month with no year is the latest one."""
    for match in _PHRASE.finditer(query):
        try:
            if span := _span({key: text.lower() for key, text in match.groupdict().items() if text}, now):
                return Period(*span, match[0])
        except (ValueError, OverflowError):
            continue
    return None


def _span(said: dict[str, str], now: datetime) -> tuple[datetime, datetime] | None:
    today, day = now.replace(hour=0, minute=0, second=0, microsecond=0), timedelta(days=1)
    if "iso" in said:
        year, month, *rest = map(int, said["iso"].split("-"))
        return _in_month(today, year, month, next(iter(rest), None))
    if "month" in said:
        if said.keys() == {"month"}:  # "may", "march" and "dec" are also plain words
            return None
        month = next(number for number, name in enumerate(_MONTHS, 1) if name.startswith(said["month"]))
        year = int(said.get("year", today.year - (month > today.month)))
        return _in_month(today, year, month, int(said.get("before") or said.get("after") or 0) or None)
    if "whole_year" in said:
        return _in_month(today, int(said["whole_year"]), 1, None)[0], _in_month(
            today, int(said["whole_year"]), 12, None
        )[1]
    if "named" in said:
        start = today - day * (said["named"] in ("yesterday", "last night"))
        return start, start + day
    if "weekday" in said:
        start = today - day * ((today.weekday() - _WEEKDAYS.index(said["weekday"]) - 1) % 7 + 1)
        return start, start + day
    if "ago" in said:
        unit = day * _DAYS_IN[said["ago"]]
        middle = now - unit * (_COUNTS.get(said["count"]) or int(said["count"]))
        return middle - unit * 0.75, middle + unit * 0.75
    # "Last week" may mean the calendar's or the past seven days, so it covers both.
    into = {"day": 0, "week": today.weekday(), "month": today.day - 1, "year": today.timetuple().tm_yday - 1}[
        said["unit"]
    ]
    if said["which"] == "this":
        return today - day * into, now
    return today - day * (_DAYS_IN[said["unit"]] * int(said.get("span", 1)) + (0 if "span" in said else into)), now


def _in_month(today: datetime, year: int, month: int, day: int | None) -> tuple[datetime, datetime]:
    start = today.replace(year=year, month=month, day=day or 1)
    return start, start + timedelta(days=1 if day else calendar.monthrange(year, month)[1])
