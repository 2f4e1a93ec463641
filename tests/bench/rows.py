"""The rows, in the order that they run: those that only read come before those that add to the store.

A `@timed` function runs its command once, checks that it did its job, and returns the milliseconds.
A `@row` function yields figures of any other kind.
"""

import os
import time
import uuid
from contextlib import suppress
from statistics import median

import psutil

from tests.bench import load, mcp
from tests.bench.report import Figure

ROWS = {}
PEER_RUNS = 3
LOAD_RUNS = 3
IDLE_SECONDS = 10
# What the targets for 50 sessions are multiples of, when neosian is not measured in the same run.
ASSUMED_PEER_EVENTS_A_SECOND = 4


def row(function):
    ROWS[function.__name__] = function
    return function


def timed(work, most, flat=True):
    """A whole process that may take `most` times as long as a bare interpreter."""

    def register(once):
        def figures(bench):
            samples = {ours: [] for ours in bench.ours}
            for _ in range(1 + bench.runs):  # the first run warms the caches
                for ours in bench.ours:
                    ours.settle()
                    samples[ours].append((ours.clock(*bench.bare)[0], once(ours)))
            for ours in bench.ours:
                bare, value = map(median, zip(*samples[ours][1:], strict=True))
                peer = bench.peers.get(ours.size)
                theirs = peer and median(once(peer) for _ in range(min(PEER_RUNS, bench.runs)))
                yield Figure(work, ours.size, value, "ms", f"{most} × bare", value <= most * bare, theirs, bare, flat)

        ROWS[once.__name__] = figures
        return once

    return register


def first_index(ours):
    """Not a row to choose: every other one needs the index."""
    started, peak = time.perf_counter(), 0
    pid = ours.spawn([ours.program, "index", "wait"])
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        peak = max(peak, resident_megabytes(ours))
        time.sleep(0.02)
    seconds = time.perf_counter() - started
    assert ended[1] == 0, "`index wait` failed"
    size = sum(os.path.getsize(file) for file in (ours.path / ".neosiand").rglob("*") if file.is_file())
    yield Figure("First index: start to searchable", ours.size, seconds, "s")
    yield Figure("First index: peak memory, sampled", ours.size, peak, "MB")
    yield Figure("First index: size on disk", ours.size, size / 1e6, "MB")


@timed("Session start with context", 3)
def session_start(subject):
    milliseconds, printed = subject.event(subject.session().payload("SessionStart", source="startup"))
    latest = subject.facts["latest"]
    # neosian names the session, but leaves its words out when the last turn is long.
    expected = [latest["conversation"]] if subject.is_peer else ["topic-", latest["prompt"][:20]]
    assert all(text in printed for text in expected), printed
    return milliseconds


@timed("`status`", 5)
def status(subject):
    milliseconds, report = subject.verb("status")
    assert report["home_exists"] and (subject.is_peer or report["daemon"]["pid"] == subject.pid()), report
    return milliseconds


@timed("`audit --limit 20`", 5)
def audit(subject):
    milliseconds, report = subject.verb("audit", "--limit", "20")
    assert len(report["entries"]) == 20, report
    return milliseconds


@timed("`memory view`", 5)
def memory_view(subject):
    milliseconds, report = subject.verb("memory", "view", "/")
    assert "topic-" in str(report), report
    return milliseconds


@timed("MCP, spawn to tool list", 8)
def mcp_start(subject):
    milliseconds, tools, client = mcp.opened(subject)
    with client:
        assert "memory" in tools, tools
    return milliseconds


@row
def mcp_memory(bench):
    def megabytes(subject):
        with mcp.opened(subject)[2] as client:
            client.call("memory", command="view", path="/")
            return psutil.Process(client.process.pid).memory_info().rss / 1e6

    for ours in bench.ours:
        peer, value = bench.peers.get(ours.size), megabytes(ours)
        theirs = peer and megabytes(peer)
        yield Figure("MCP, memory for each client", ours.size, value, "MB", "15 MB", value <= 15, theirs, flat=True)


def _search(subject, words, *flags):
    """Over every project, as neosian's search always is."""
    milliseconds, report = subject.verb(
        "search", *words.split(), *([] if subject.is_peer else ["--all-projects", *flags])
    )
    return milliseconds, report["hits"]


@timed("Search, one rare word", 6, flat=False)
def search_rare(subject, *flags):
    rare = subject.facts["rare"]
    milliseconds, hits = _search(subject, rare["word"], *flags)
    assert (hits[0]["conversation_id"], hits[0]["turn"]) == (rare["conversation"], rare["turn"]), hits
    return milliseconds


@timed("`search --exact`, one rare word", 6, flat=False)
def search_exact(subject):
    return search_rare(subject, "--exact")


@timed("Search, common words", 10, flat=False)
def search_common(subject):
    milliseconds, hits = _search(subject, "return self value file name")
    assert len(hits) >= 10, hits
    return milliseconds


@timed("Search, a question", 10, flat=False)
def search_question(subject):
    milliseconds, hits = _search(subject, "why does the socket raise an error when the connection is closed?")
    assert subject.is_peer or any("socket" in hit["snippet"].lower() for hit in hits), hits
    return milliseconds


@row
def mcp_tools(bench):
    for ours in bench.ours:
        yield from mcp.tool_figures(bench, ours, min(PEER_RUNS, bench.runs))


def _hook(subject, name):
    """Record a whole turn, and return the time of one of its events."""
    session = subject.session()
    events = load.turn_events(subject, session, tools=1 if subject.is_peer else 8)
    times = {event["hook_event_name"]: subject.event(event)[0] for event in events}
    subject.settle()
    load.check_stored(subject.turns(session.id), events)
    return times[name]


@timed("Prompt hook", 5)
def prompt_hook(subject):
    return _hook(subject, "UserPromptSubmit")


@timed("Tool hook", 2)
def tool_hook(subject):
    return _hook(subject, "PostToolUse")


@timed("Stop hook", 2)
def stop_hook(subject):
    return _hook(subject, "Stop")


@timed("`remind`", 5)
def remind(subject):
    text = f"Check build {uuid.uuid4().hex[:8]}"
    theirs = ["messages", "send", "--body", text, "--delay-seconds", "86400"]
    milliseconds, _ = subject.verb(*theirs if subject.is_peer else ["remind", text, "--in", "24h"])
    assert any(text in file.read_text() for file in subject.path.glob("user*/proj*/documents/messages/*.md"))
    return milliseconds


@row
def fifty_sessions(bench):
    ways = [("through hooks", load.through_hooks, 2, 25), ("over the socket", load.over_the_socket, 6, 400)]
    for ours in bench.ours:
        peer = bench.peers.get(ours.size)
        theirs = peer and load.events_a_second(peer, load.through_hooks, turns=1, tools=1)
        for way, prepare, turns, times in ways:
            rate = median(load.events_a_second(ours, prepare, turns, 8) for _ in range(min(LOAD_RUNS, bench.runs)))
            least = times * (theirs or ASSUMED_PEER_EVENTS_A_SECOND)
            target = f"{times} × neosian{'' if peer else ' (assumed)'}: {least:,.0f}"
            yield Figure(f"50 sessions {way}", ours.size, rate, "events/s", target, rate >= least, theirs, flat=True)


@row
def at_rest(bench):
    for ours in bench.ours:
        with mcp.opened(ours)[2]:  # so that the SDK is loaded
            ours.settle()
    time.sleep(IDLE_SECONDS + 2)  # trio's worker threads leave after ten seconds without work
    before = [_activity(ours) for ours in bench.ours]
    time.sleep(IDLE_SECONDS)
    for ours, (seconds_before, switches_before) in zip(bench.ours, before, strict=True):
        seconds, switches = _activity(ours)
        woken = sum(count - switches_before.get(thread, 0) for thread, count in switches.items()) / IDLE_SECONDS
        memory = resident_megabytes(ours)
        yield Figure("At rest: memory", ours.size, memory, "MB", "100 MB", memory <= 100, flat=True)
        yield Figure("At rest: context switches", ours.size, woken, "a second", "under 1", woken < 1)
        yield Figure(f"At rest: CPU time in {IDLE_SECONDS} s", ours.size, (seconds - seconds_before) * 1000, "ms")


def resident_megabytes(ours):
    with suppress(psutil.NoSuchProcess):
        return sum(process.memory_info().rss for process in ours.processes()) / 1e6
    return 0


def _activity(ours):
    """CPU seconds so far, and context switches by thread: Linux counts them for each thread apart."""
    processes = ours.processes()
    assert processes, "the daemon is not running"
    switches = {}
    for process in processes:
        for thread in [thread.id for thread in process.threads()] if psutil.LINUX else [process.pid]:
            with suppress(psutil.NoSuchProcess):
                switches[thread] = sum(psutil.Process(thread).num_ctx_switches())
    return sum(sum(process.cpu_times()[:2]) for process in processes), switches
