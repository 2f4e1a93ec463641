"""Durations and due times."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neosiand.mailbox.times import parse_duration, parse_time
from neosiand.protocol.errors import Refusal

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)
ZONE = ZoneInfo("America/New_York")
NOW = datetime(2027, 1, 6, 14, 0, tzinfo=ZONE)  # A Wednesday.


def refusal(parse, *arguments):
    with pytest.raises(Refusal) as caught:
        parse(*arguments)
    assert caught.value.code == "value_error"
    assert caught.value.hint
    return caught.value


@pytest.mark.parametrize(
    ("seconds", "texts"),
    [
        (45, ["45s", " 45 Seconds\r\n"]),
        (1800, ["30M", "half an hour", ".5h", "+30m"]),
        (3600, ["an hour", "IN 1H", "1 hr from now"]),
        (5400, ["1h30m", "1h 30m", "90 minutes", "1.5h", "1 hour and 30 minutes"]),
        (604800, ["1w", "7 days", "in a week"]),
    ],
)
def test_durations(seconds, texts):
    assert {parse_duration(text) for text in texts} == {timedelta(seconds=seconds)}


@pytest.mark.parametrize(
    ("cause", "texts"),
    [
        ("no unit", ["20", "in 5", "0"]),
        ("zero or negative", ["0m", "-5m", "0.0000000001s"]),
        ("over 10 years", ["600w", "9" * 90 + "d"]),
        ("unknown", ["1 month", "5ms", "2y"]),
        ("repeats a unit", ["1h1h", "30m1h"]),
        ("not a duration", ["", "1h30", "1,5h", "soon", "2h ago", "1h-5m"]),
        ("characters long", ["1s" * 1000]),
    ],
)
def test_refused_durations(cause, texts):
    for text in texts:
        assert cause in refusal(parse_duration, text).message


@pytest.mark.parametrize(
    ("local", "texts"),
    [
        ("2027-01-06 15:00", ["3pm", "15:00", "at 3 P.M.", "in 1h", "60m", "wed 15:00", "20:00 UTC"]),
        ("2027-01-06 17:30", ["today 17:30", "5:30pm today"]),
        ("2027-01-07 00:00", ["midnight", "12am"]),
        ("2027-01-07 09:00", ["tomorrow 9:00", "Tomorrow at 9am", "9am tomorrow", "9:00"]),
        ("2027-01-07 12:00", ["noon", "12pm", "tomorrow at noon"]),
        ("2027-01-07 14:00", ["14:00"]),
        ("2027-01-08 17:30", ["fri 17:30", "Friday 5:30\u202fPM", "17:30 on friday", "Fri, 8 Jan 17:30"]),
        ("2027-01-13 09:00", ["wed 9:00"]),
        ("2027-03-01 09:00", ["2027-03-01 09:00", "2027/03/01 9:00", "1 March 9:00", "Mar 1, 2027 9am"]),
        ("2027-03-01 09:00", ["2027-03-01T14:00:00Z", "2027-03-01T19:30+05:30", "2027-03-01 06:00:00.000 -0800"]),
        ("2027-11-07 01:30", ["2027-11-07T01:30-04:00"]),
    ],
)
def test_times(local, texts):
    for text in texts:
        due = parse_time(text, NOW, ZONE)
        assert due.tzinfo is UTC
        assert due == datetime.fromisoformat(local).replace(tzinfo=ZONE).astimezone(UTC), text


@pytest.mark.parametrize(
    ("cause", "texts"),
    [
        ("in the past", ["today 9:00", "today 14:00", "yesterday 3pm", "2020-01-01T00:00Z", "2h ago", "5 Jan 9:00"]),
        ("ambiguous", ["01/02/2027", "1.2.2027 9:00", "at 9", "tomorrow at 9", "next friday", "next fri 9:00"]),
        ("ambiguous", ["fri midnight", "tomorrow 9:00-10:00"]),
        ("no time of day", ["tomorrow", "friday", "2027-03-01", "1 March", "March 1", "Mar 1, 2027"]),
        ("not on the clock", ["24:00", "9:60", "13pm", "0am"]),
        ("not on the calendar", ["2027-02-30 9:00", "2027-13-01 9:00", "9999-12-31 23:59"]),
        ("daylight saving skips", ["2027-03-14 02:30"]),
        ("daylight saving repeats", ["2027-11-07 01:30"]),
        ("wrong weekday", ["Tue 1 March 9:00"]),
        ("time zone", ["3pm PST", "tomorrow 9:00 Europe/Paris"]),
        ("can be read", ["", "soon", "tomorrow morning", "9.30"]),
    ],
)
def test_refused_times(cause, texts):
    for text in texts:
        assert cause in refusal(parse_time, text, NOW, ZONE).message, text


def test_a_date_without_a_year_is_the_coming_one():
    assert parse_time("2 Jan 9:00", NOW.replace(month=12), ZONE) == datetime(2028, 1, 2, 9, tzinfo=ZONE)


def test_across_a_clock_change_durations_are_elapsed_time_and_days_are_local():
    eve = datetime(2027, 3, 13, 9, tzinfo=ZONE)
    assert parse_time("in 1d", eve, ZONE).astimezone(ZONE).hour == 10
    assert parse_time("tomorrow 9:00", eve, ZONE).astimezone(ZONE).hour == 9
    assert "skips" in refusal(parse_time, "2:30", eve, ZONE).message


def test_the_hint_for_a_repeated_time_offers_both_readings():
    choices = refusal(parse_time, "2027-11-07 01:30", NOW, ZONE).hint.split("`")[1::2]
    assert [f"{parse_time(choice, NOW, ZONE):%H:%M}" for choice in choices] == ["05:30", "06:30"]


@quick
@given(
    st.datetimes(datetime(2027, 1, 8), datetime(2040, 1, 1)),
    st.sampled_from(["America/New_York", "Asia/Kolkata", "Australia/Lord_Howe", "UTC"]).map(ZoneInfo),
    st.sampled_from(["%Y-%m-%d %H:%M", "%Y/%m/%d %I:%M%p", "%a %d %B %Y at %H:%M", "%I:%M %p on %b %d, %Y"]),
)
def test_a_written_time_reads_back(wall, zone, form):
    wall = wall.replace(second=0, microsecond=0, tzinfo=zone)
    if wall.replace(fold=0).utcoffset() == wall.replace(fold=1).utcoffset():
        assert parse_time(wall.strftime(form), NOW, zone) == wall
    else:
        assert "daylight saving" in refusal(parse_time, wall.strftime(form), NOW, zone).message


WORDS = ["in ", "at ", "fri ", "mar ", "tomorrow ", "0000-01-01", "2027-03-14", "9:00", "12", "pm", "z", *" 09hT:-+./٣"]


@quick
@given(st.lists(st.sampled_from(WORDS), max_size=6).map("".join) | st.text())
def test_any_text_gives_a_future_time_or_a_refusal(text):
    try:
        assert parse_time(text, NOW, ZONE) > NOW
    except Refusal as error:
        assert error.hint
