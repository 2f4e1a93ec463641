"""Keep-warm: the rules on a virtual clock, the daemon's timers and ledger, and one refresh through Claude Code."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from neosiand.keepwarm.policy import Ledger, Observation, Receipt, Rules, Usage
from neosiand.keepwarm.service import PROMPT
from neosiand.protocol.errors import Refusal
from tests.support.claude import Claude
from tests.support.machine import until
from tests.support.mock_model import Cached, MockModel

RULES = Rules(on=True, api=False, session_cap=3, total_cap=4)
USAGE = Usage(12, 5, 50_000, 300)
GOOD = Receipt(expected_answer=True, usage=USAGE)


def observation(now, **changes):
    started = int(now.timestamp() * 1000)
    return replace(Observation(started, USAGE, True, "1h", started + 3_600_000, True), **changes)


class World:
    def __init__(self, rules=RULES):
        self.ledger, self.rules, self.now = Ledger(), rules, datetime(2027, 3, 1, tzinfo=UTC)

    def turn(self, name="a", **changes):
        self.ledger.observe(name, observation(self.now, **changes), self.now)
        return self

    def orders(self, minutes, name="a"):
        self.now += timedelta(minutes=minutes)
        return self.ledger.order(name, self.rules, self.now)

    def settle(self, receipt=GOOD, name="a"):
        self.ledger.settle(name, receipt, self.now)

    def why(self, name="a"):
        return self.ledger.obstacle(name, self.rules, self.now)


def test_a_refresh_comes_once_55_minutes_after_each_read_up_to_the_sessions_cap():
    world = World().turn()
    for _ in range(3):
        assert [world.orders(54.9), world.orders(0.1), world.orders(0)] == [False, True, False]
        world.settle()
    assert not world.orders(55) and "session's cap of 3" in world.why()
    assert not world.turn().orders(55)
    world.orders(24 * 60)
    assert world.turn().orders(55)


def test_the_cap_across_sessions_holds_also_when_the_clock_is_set_back():
    world = World()
    for name in "abcde":
        world.turn(name)
    world.orders(55, "nobody")
    assert [world.orders(0, name) for name in "abcde"] == [True] * 4 + [False]
    world.orders(-48 * 60)
    assert not world.turn("f").orders(55, "f") and "all sessions" in world.why("f")


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"warm": False}, "cold"),
        ({"ttl": "5m"}, "five-minute"),
        ({"ttl": None}, "uncertain"),
        ({"expires_ms": None}, "uncertain"),
        ({"usage": None}, "uncertain"),
        ({"usage": Usage(900, 5, 0, 0)}, "uncertain"),
        ({"started_ms": 1 << 62, "expires_ms": 1 << 63}, "uncertain"),
        ({"subscription": False}, "API key"),
        ({"expires_ms": int(World().now.timestamp() + 1800) * 1000}, "lapsed"),
    ],
)
def test_such_a_cache_is_never_refreshed(changes, why):
    world = World().turn().turn(**changes)
    assert not world.orders(55) and why in world.why()


@pytest.mark.parametrize(("minutes", "sent"), [(59.4, True), (59.5, False), (9 * 60, False)])
def test_after_a_sleep_only_a_cache_with_time_left_is_refreshed(minutes, sent):
    assert World().turn().orders(minutes) == sent


def test_a_clock_set_back_makes_the_cache_uncertain_until_the_next_turn():
    world = World().turn()
    assert not any([world.orders(30), world.orders(-10), world.orders(35)]) and "set back" in world.why()
    assert world.turn().orders(55)


@pytest.mark.parametrize(
    "receipt",
    [
        Receipt(),
        Receipt(usage=USAGE),
        *(
            replace(GOOD, usage=replace(USAGE, **{field: tokens}))
            for field, tokens in [
                ("cache_read_input_tokens", 50_300 - 2049),
                ("cache_creation_input_tokens", 2049),
                ("input_tokens", 1025),
                ("output_tokens", 257),
            ]
        ),
        None,
    ],
)
def test_the_first_unexpected_or_missing_receipt_stops_the_session_beyond_its_next_turn(receipt):
    world = World().turn()
    assert world.orders(55)
    if receipt:
        world.settle(receipt)
        world.settle(GOOD)
    assert not world.orders(55) and not world.turn().orders(55)
    assert "a refresh" in world.why()


def test_a_small_cache_must_be_read_to_nine_tenths():
    world = World().turn(usage=Usage(12, 5, 5000, 0))
    assert world.orders(55)
    world.settle(replace(GOOD, usage=Usage(12, 5, 4499, 0)))
    assert "read 4,499 of 5,000" in world.why()


@pytest.mark.parametrize("receipt", [GOOD, Receipt(skipped=True)])
def test_a_turn_during_a_refresh_keeps_its_own_timer(receipt):
    world = World().turn()
    assert world.orders(55) and not world.orders(2)
    world.turn().settle(receipt)
    assert [world.orders(54), world.orders(1)] == [False, True]


STEPS = st.tuples(st.sampled_from("ab"), st.sampled_from(["turn", "receipt", 55, 55, 55, 1, 20, -20, 600]))


@given(st.lists(STEPS, min_size=20, max_size=80))
def test_no_order_of_events_passes_a_cap_or_refreshes_a_lapsed_cache(steps):
    world, read_at, sent = World(replace(RULES, session_cap=2, total_cap=3)), {}, []
    for name, step in steps:
        if step == "turn":
            read_at[name] = world.turn(name).now
        elif step == "receipt":
            world.settle(name=name)
        elif world.orders(step, name):
            assert timedelta(minutes=55) <= world.now - read_at[name] < timedelta(hours=1)
            read_at[name] = world.now
            sent.append((name, world.now))
            recent = [who for who, at in sent if at > world.now - timedelta(hours=24)]
            assert len(recent) <= 3 and recent.count(name) <= 2


def report(daemon, session="a", **changes):
    seen = msgspec.to_builtins(observation(daemon.clock(), **changes))
    return daemon.call("cache_report", session=session, observation=seen)


def told(daemon, session="a"):
    daemon.skip(minutes=55)
    return daemon.call("cache_wait", session=session).do


def command(machine, words, **options):
    return machine.json("cache", "link", "command", stdin=json.dumps({"session": "a", "words": words}), **options)


@pytest.fixture
def switched_on(machine, daemon):
    (machine.folder / ".claude").mkdir()
    machine.ctl("cache", "on")


def test_it_is_off_until_turned_on_and_off_again_at_once(machine, daemon):
    assert report(daemon).why_not == "keep-warm is off" and told(daemon) == "rest"
    assert "keep-warm is off" in command(machine, "on")["text"]
    assert "not set up here" in machine.ctl("cache", "on", code=1).stderr
    assert not machine.json("cache", "status")["on"]
    (machine.folder / ".claude").mkdir()
    assert "spends your quota" in machine.ctl("cache", "on").stdout
    assert report(daemon).kept_warm and machine.json("cache", "status")["mod_installed"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(daemon.call, "cache_wait", session="a")
        machine.ctl("cache", "off")
        assert waiting.result(5).do == "rest"
    assert not list(machine.folder.glob(".claude/skills/*"))


def test_a_restart_keeps_the_timer_and_the_caps(machine, daemon, switched_on):
    with open(machine.home.settings, "a") as file:
        file.write("total_cap = 1\n")
    report(daemon)
    daemon.restart()
    assert told(daemon) == "refresh"
    daemon.restart()
    assert "all sessions" in report(daemon, "b").why_not and told(daemon, "b") == "rest"


def test_a_change_in_the_session_ends_the_wait(daemon, switched_on):
    report(daemon)
    daemon.call("cache_report", session="a", changed="the context was compacted")
    assert told(daemon) == "rest"


def test_a_damaged_ledger_refreshes_nothing(machine, daemon, switched_on):
    report(daemon)
    daemon.restart()
    Path(machine.home.work, "keepwarm.json").write_text("{")
    with pytest.raises(Refusal, match="cannot be read"):
        told(daemon)
    assert "keepwarm.json" in machine.ctl("cache", "status", code=1).stderr


def test_one_session_is_controlled_by_itself(machine, daemon, switched_on):
    assert not report(daemon, subscription=False).kept_warm
    assert not command(machine, "30m")["kept_warm"]
    assert command(machine, " 1H ")["kept_warm"] and told(daemon) == "refresh"
    assert "time that you set" in daemon.call("cache_report", session="a", receipt=msgspec.to_builtins(GOOD)).why_not
    assert command(machine, "on")["kept_warm"]
    assert "turned it off" in command(machine, "off")["text"] and told(daemon) == "rest"
    assert "1m to 7d" in command(machine, "8d", code=1)["hint"]


def badge(machine, **cache):
    payload = {"session_id": "a", "prompt_cache": {"warm": True, "expires_at": time.time() + 630} | cache}
    return machine.ctl("statusline", "--client", "claude-code", stdin=json.dumps(payload)).stdout.strip()


def test_the_badge_and_the_mods_link_start_no_daemon(machine):
    assert badge(machine) == "cache warm 10m"
    assert badge(machine, warm=False) == badge(machine, expires_at=5) == "cache cold"
    assert badge(machine, caching_observed=False) == badge(machine, expires_at="soon") == "cache unknown"
    assert "hunter2" not in machine.ctl("statusline", stdin="hunter2", code=1).stderr
    machine.ctl("statusline", stdin=json.dumps({"padding": " " * (1 << 20)}), code=1)
    assert "not running" in command(machine, "status", code=1)["error"]
    assert not machine.path.exists()


def test_the_badge_shows_a_cache_that_is_kept_warm(machine, daemon, switched_on):
    report(daemon)
    assert badge(machine) == "cache warm 10m, kept warm"


def test_one_refresh_goes_through_claude_code(machine, daemon):
    def state():
        return daemon.call("cache")

    with MockModel() as model:
        claude = Claude(machine, model)
        claude.env["CLAUDE_CODE_PROMPT_CACHE_TTL"] = "1h"
        machine.ctl("setup", "--write", "--yes", "--no-service")
        machine.ctl("cache", "on")
        model.script("What grows here?", Cached("Quinces."))
        model.script(PROMPT, Cached("WARM"))
        claude.ask("What grows here?")
        assert not state().sessions
        with claude.idle_session() as terminal:
            terminal.enter("What grows here?")
            [row] = until(lambda: state().sessions)
            assert row.cached_tokens == 20_300 and "API key" in row.why_not
            terminal.enter("/neosian-cache on")
            until(lambda: terminal.shows("kept warm, next refresh at"))
            assert not model.requests_for(PROMPT)

            daemon.skip(minutes=55)
            until(lambda: [receipt.outcome for receipt in state().receipts] == ["reused"])
            [request] = model.requests_for(PROMPT)
            assert "Quinces." in request.text
            assert "reused, 20,000 tokens read" in machine.ctl("cache", "status").stdout
            assert state().sessions[0].next_refresh > daemon.clock() + timedelta(minutes=54)

            terminal.enter("/clear")
            until(lambda: state().sessions[0].why_not == "the session has ended")
    machine.ctl("index", "wait")
    assert len(machine.turns(row.session)) == 1
