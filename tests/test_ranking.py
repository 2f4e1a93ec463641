"""What ranking adds to the words: neighbours, the session, time and filters."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neosiand.recall.periods import period_in
from tests.support.adapter import AdaptedSession
from tests.test_backfill import Transcript

NOW = datetime(2027, 5, 12, 15, tzinfo=UTC)  # a Wednesday


def places(machine, *arguments):
    return [(hit.get("conversation_id"), hit.get("turn")) for hit in machine.json("search", *arguments)["hits"]]


@pytest.mark.parametrize(
    ("query", "start", "end"),
    [
        ("what broke yesterday", "2027-05-11", "2027-05-12"),
        ("last week's deploy", "2027-05-03", "2027-05-12"),
        ("in March", "2027-03-01", "2027-04-01"),
        ("in december", "2026-12-01", "2027-01-01"),
        ("on 3rd Feb, 2026", "2026-02-03", "2026-02-04"),
        ("May 4", "2027-05-04", "2027-05-05"),
        ("on Monday", "2027-05-10", "2027-05-11"),
        ("the 2026-11 outage", "2026-11-01", "2026-12-01"),
    ],
)
def test_a_query_names_a_period(query, start, end):
    period = period_in(query, NOW)
    assert (f"{period.start:%F}", f"{period.end:%F}") == (start, end)


@pytest.mark.parametrize("query", ["may I deploy", "march of the tests", "port 2027", "2027-13-45", "dec counter"])
def test_other_queries_name_none(query):
    assert period_in(query, NOW) is None


@given(st.lists(st.sampled_from(["in", "last", "999", "0", "31", "feb", "years", "ago", "0000", "9999-12", "day"])))
def test_a_period_never_ends_before_it_starts(words):
    period = period_in(" ".join(words), NOW)
    assert period is None or period.start <= period.end


def test_a_question_finds_the_turn_after_its_words_and_one_word_does_not(machine, daemon):
    session = AdaptedSession(machine).turn("the nightly export job hangs", "").turn("it was a stale lock", "")
    assert places(machine, "why does the nightly export hang") == [(session.id, 1), (session.id, 2)]
    assert places(machine, "nightly") == [(session.id, 1)]


def test_a_named_time_and_the_filters_pick_among_equals(machine):
    march, april = (
        Transcript(machine).said("the pump failed", datetime(2026, month, 9, tzinfo=UTC)) for month in (3, 4)
    )
    machine.ctl("backfill")
    live = AdaptedSession(machine, machine.repository("orchard")).turn("the pump failed")
    machine.ctl("remember", "the pump failed")
    assert places(machine, "pump failure in March 2026")[0] == (march.id, 1)
    assert places(machine, "pump", "--since", "2026-04-01", "--branch", "old") == [(april.id, 1)]
    assert places(machine, "pump", "--client", "pi") == places(machine, "pump", "--branch", "main") == [(live.id, 1)]
    (note,) = machine.json("search", "pump", "--type", "document", "--since", "1h")["hits"]
    assert (note["age"], note["actor"]) == ("just now", "cli:local")
    assert "2027-03-01" in machine.json("search", "pump", "--since", "whenever", code=1)["hint"]
