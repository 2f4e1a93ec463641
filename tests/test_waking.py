"""Reminders and wakes, on a clock that the test moves."""

import json
import os
import queue
import random
import re
import threading
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from neosiand.live import waking
from neosiand.mailbox.repeats import Repeat, parse_rule
from neosiand.protocol.errors import Refusal
from tests.support.adapter import AdaptedSession
from tests.support.machine import until


def idle(machine, cwd=None):
    session = AdaptedSession(machine, cwd)
    session.start()
    return session.attach()


def remind(daemon, text, after="1h", **more):
    return daemon.call("remind", text=text, after=after, **more)


def states(daemon):
    return {row.text: row.state for row in daemon.call("reminders").reminders}


def nothing_else_was_pushed(daemon, *sessions):
    """A later wake to each arrives, and is the next thing that it gets."""
    for session in sessions:
        daemon.call("messages", command="send", conversation=session.id, delivery="wake", body="probe")
        text = session.be_woken()
        assert [line for line in text.splitlines() if line.startswith("> ")] == ["> probe"]


def test_a_reminder_wakes_one_idle_session_of_its_project_once(machine, daemon):
    elsewhere, older, newer = idle(machine, machine.repository("cellar")), idle(machine), idle(machine)
    remind(daemon, "check the CI run", "1s")
    assert "> check the CI run" in newer.be_woken()
    until(lambda: states(daemon) == {"check the CI run": "delivered"})
    daemon.skip(minutes=5)
    nothing_else_was_pushed(daemon, older, newer)
    assert elsewhere.wakes.empty()
    assert newer.turns()[0]["messages"][0]["extra"]["neosiand"]["kind"] == "notification"
    assert {(row["state"], row["wakeable"]) for row in machine.json("status")["live"]} == {("idle", True)}


def test_after_a_sleep_it_comes_once_and_late_and_a_clock_set_back_does_not_repeat_it(machine, daemon):
    session = idle(machine)
    remind(daemon, "water")
    daemon.skip(hours=9)
    assert "late: that was 8 hours ago" in session.be_woken()
    until(lambda: states(daemon) == {"water": "delivered"})
    daemon.skip(hours=-9)
    daemon.skip(hours=2)
    nothing_else_was_pushed(daemon, session)


def test_a_busy_session_finishes_first(machine, daemon):
    session = idle(machine)
    session.prompt("long job")
    remind(daemon, "later", "1m")
    remind(daemon, "quietly", "1m", wake=False)
    daemon.skip(minutes=2)
    told = session.tool()
    assert "> quietly" in told and "later" not in told and session.wakes.empty()
    assert machine.json("sessions")["live"][0]["state"] == "busy"
    session.stop()
    assert "> later" in session.be_woken()


def test_a_session_that_cannot_be_woken_leaves_the_reminder_to_one_that_will_be(machine, daemon):
    busy, one_shot = idle(machine), AdaptedSession(machine)
    busy.prompt("long job")
    remind(daemon, "check my deploy", "1m")
    daemon.skip(minutes=2)
    assert "deploy" not in one_shot.start() + one_shot.prompt("hello") + one_shot.tool()
    busy.stop()
    assert "check my deploy" in busy.be_woken()


def test_a_woken_turn_that_fails_at_once_brings_the_reminder_back(machine, daemon):
    session = idle(machine)
    remind(daemon, "water", "1m")
    daemon.skip(minutes=2)
    session.prompt(session.wake())
    session.send("StopFailure", error="network down")
    until(lambda: states(daemon) == {"water": "scheduled"})
    daemon.skip(minutes=2)
    assert "> water" in session.be_woken()


def test_through_restarts_and_clock_jumps_each_reminder_wakes(machine, daemon):
    rng, session, waiting = random.Random(7), idle(machine), set()
    for step in range(40):
        waiting.add(remind(daemon, f"step {step}", f"{rng.randint(1, 120)}m").id)
        daemon.skip(minutes=rng.choice([-90, 1, 45, 600]))
        if rng.random() < 0.25:
            daemon.restart()
            session.wakes = queue.Queue()  # what was on its way is lost with the connection
            session.attach()

    def take_wakes():
        session.stop()  # having let so many wakes pass, it must be heard from again
        daemon.skip(hours=3)
        with suppress(queue.Empty):
            text = session.wakes.get(timeout=0.2)
            waiting.difference_update(re.findall(r"[0-9a-f-]{36}", text + session.prompt(text)))
        return not waiting

    until(take_wakes)


def test_a_lost_wake_is_offered_again_to_another_session_and_then_to_the_same(machine, daemon):
    other, deaf = idle(machine), idle(machine)
    remind(daemon, "anyone", "1m")
    daemon.skip(minutes=2)
    assert "anyone" in deaf.wake()
    daemon.skip(seconds=31)
    assert "anyone" in other.wake()
    deaf.detach()
    daemon.skip(seconds=31)
    assert "anyone" in other.be_woken()


def test_with_nobody_attached_it_waits_across_a_restart_and_the_desktop_is_told_once(machine, daemon, monkeypatch):
    notifier = machine.folder / "notify-send"
    notifier.write_text(f'#!/bin/sh\nprintf "%s\\n" "$*" >> {machine.folder}/notified\n')
    notifier.chmod(0o755)
    monkeypatch.setenv("PATH", f"{machine.folder}:{os.environ['PATH']}")
    remind(daemon, "--help <b>$(now)")
    daemon.skip(hours=2)
    notified = until(lambda: (machine.folder / "notified").exists() and (machine.folder / "notified").read_text())
    assert notified == "--app-name=neosiand -- Reminder --help &lt;b&gt;$(now)\n"
    daemon.restart()
    assert "> --help <b>$(now)" in AdaptedSession(machine).prompt("hello")
    assert (machine.folder / "notified").read_text() == notified


def test_a_session_that_saw_a_reminder_at_its_start_is_told_when_another_took_it(machine, daemon):
    remind(daemon, "deploy", wake=False)
    daemon.skip(hours=2)
    one, two = AdaptedSession(machine), AdaptedSession(machine)
    assert "deploy" in one.start() and "deploy" in two.start()
    assert one.prompt("go") == ""
    assert "dealt with elsewhere" in two.prompt("go")


def test_messages_wake_only_when_asked_and_agents_cannot_wake_each_other_for_ever(machine, daemon):
    def send(source, target, **more):
        daemon.tool("messages", command="send", session=source.id, conversation=target.id, **more)

    one, two = idle(machine), idle(machine)
    send(one, two, body="no hurry")
    assert "no hurry" in two.prompt("typed")
    two.stop()
    for _ in range(waking.LONGEST_CHAIN):
        for source, target in ((one, two), (two, one)):
            send(source, target, body="your turn", delivery="wake")
            target.be_woken()
    send(one, two, body="once more", delivery="wake")
    nothing_else_was_pushed(daemon, one)
    assert two.wakes.empty() and "once more" in two.prompt("the user is back")


def test_an_agents_reminder_returns_to_it(machine, daemon):
    setter, _newer = idle(machine), idle(machine)
    daemon.tool(
        "messages", daemon.caller(session=setter.id), command="send", body="mine", delay_seconds=1, delivery="wake"
    )
    assert "> mine" in setter.be_woken()


def test_missed_repeats_collapse_and_reminders_are_handled_by_a_short_id(machine, daemon):
    session = idle(machine)
    first = machine.json("remind", "stretch", "--every", "1h")
    daemon.skip(hours=5, minutes=30)
    assert session.be_woken().count("stretch") == 1
    (row,) = until(lambda: [row for row in machine.json("remind")["reminders"] if row["state"] == "scheduled"])
    assert (datetime.fromisoformat(row["due_at"]) - datetime.fromisoformat(first["due_at"])).seconds == 5 * 3600
    machine.ctl("remind", "--snooze", first["id"][:8], "--in", "2h")
    daemon.skip(hours=1)
    nothing_else_was_pushed(daemon, session)
    daemon.skip(hours=1, minutes=1)
    assert "occurrence 3" in session.be_woken()
    until(lambda: states(daemon) == {"stretch": "scheduled"})
    assert machine.json("remind", "--done", first["id"][:8])["state"] == "done"
    assert "is done" in machine.json("remind", "--cancel", first["id"][:8], code=1)["error"]
    assert machine.json("remind")["reminders"] == []


@pytest.mark.parametrize(
    ("rule", "start", "now", "expected"),
    [
        ("daily", "03-27 09:00", "03-27 09:00", "03-28 09:00+0200"),
        ("daily", "03-27 02:30", "03-27 12:00", "03-28 03:30+0200"),
        ("1d", "03-27 02:30", "03-28 12:00", "03-29 02:30+0200"),
        ("daily", "10-30 02:30", "10-31 02:45", "11-01 02:30+0100"),
        ("12h", "03-27 21:00", "03-27 21:00", "03-28 10:00+0200"),
        ("Weekdays", "03-26 09:00", "03-26 09:01", "03-29 09:00+0200"),
        ("every mon, Thursday", "01-02 09:00", "01-01 09:00", "01-04 09:00+0100"),
        ("weekly", "01-04 09:00", "07-01 00:00", "07-05 09:00+0200"),
    ],
)
def test_repeats_follow_the_local_clock(rule, start, now, expected):
    paris = ZoneInfo("Europe/Paris")
    first, at = (
        datetime.fromisoformat(f"2027-{text}").replace(tzinfo=paris).astimezone(ZoneInfo("UTC"))
        for text in (start, now)
    )
    assert f"{Repeat(rule, 'Europe/Paris', first).next_after(at).astimezone(paris):%m-%d %H:%M%z}" == expected


@pytest.mark.parametrize("rule", ["", "0s", "monthly", "5", "mo", "mon 9:00"])
def test_unclear_rules_are_refused(rule):
    with pytest.raises(Refusal, match="not a rule"):
        parse_rule(rule)


def test_under_sigkill_no_reminder_is_lost_and_no_claim_is_held_twice(machine):
    rng, stop, acknowledged, received, claims = random.Random(4), threading.Event(), [], [], {}

    def keep_going(step):
        def loop():
            while not stop.is_set():
                with suppress(Refusal):
                    step()
                stop.wait(0.01)

        (thread := threading.Thread(target=loop)).start()
        return thread

    def set_one():
        with AdaptedSession(machine).connect() as client:
            acknowledged.append(client.call("remind", text="due soon", after="1s", wake=False)["id"])
            client.call("messages", command="send", body="work", actionable=True)
        stop.wait(0.05)

    def claimer(name):
        def claim():
            with AdaptedSession(machine).connect() as client:
                items = json.loads(client.call("messages", command="list", session=name)["text"])["items"]
                for item in (item for item in items if item["body"] == "work"):
                    client.call("messages", command="claim", session=name, message_id=item["id"])
                    claims.setdefault(item["id"], set()).add(name)

        return claim

    session = AdaptedSession(machine)
    threads = [
        keep_going(step) for step in (set_one, claimer("a"), claimer("b"), lambda: received.append(session.tool()))
    ]
    try:
        for _ in range(15):
            machine.ctl("daemon", "start")
            goal = len(acknowledged) + rng.randint(1, 4)
            until(lambda goal=goal: len(acknowledged) >= goal)
            stop.wait(rng.random() / 20)
            machine.kill()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    machine.ctl("daemon", "start")
    until(lambda: received.append(session.tool()) or all(each in "".join(received) for each in acknowledged))
    assert claims and all(len(holders) == 1 for holders in claims.values())
