"""The rows for reminders: how soon a woken model is asked, and what 10,000 pending ones cost."""

import json
import time
import uuid
from dataclasses import replace
from datetime import datetime
from statistics import median

from tests.bench import rows
from tests.bench.report import MOST_GROWTH, Figure
from tests.support.claude import Claude
from tests.support.codex import Codex
from tests.support.machine import until
from tests.support.mock_model import MockModel
from tests.support.opencode import OpenCode
from tests.support.pi import Pi

# The name in `setup --client`, and what makes the client of a machine and a model. It has `idle_session()`.
CLIENTS = {
    "Pi": ("pi", Pi),
    "OpenCode 1": ("opencode", lambda machine, model: OpenCode(machine, model, 1)),
    "OpenCode 2": ("opencode", lambda machine, model: OpenCode(machine, model, 2)),
    "Claude Code": ("claude-code", Claude),
    "Codex": ("codex", Codex),
}
COMPARED = "Pi"
TIMES_SOONER = 50
MOST_RUNS = 25  # a session is woken at most 30 times in five minutes
PEER_RUNS = 5
PENDING = 10_000


@rows.row
def wake(bench):
    for label, (name, make) in CLIENTS.items():
        for ours in bench.ours:
            value = _median_delay(ours, name, make, min(MOST_RUNS, bench.runs))
            figure = Figure(f"Due time to the woken model's request: {label}", ours.size, value, "ms")
            if label == COMPARED and (peer := bench.peers.get(ours.size)):
                figure.peer = _median_delay(peer, name, make, min(PEER_RUNS, bench.runs))
                most = figure.peer / TIMES_SOONER
                figure.target, figure.met = f"neosian ÷ {TIMES_SOONER}: {most:,.0f} ms", value < most
            yield figure


def _median_delay(subject, name, make, runs):
    with MockModel() as model:
        client = make(subject, model)
        subject.verb("setup", "--client", name, "--write", *([] if subject.is_peer else ["--no-service"]))
        subject.settle()
        with client.idle_session():
            # neosian looks every 5 s, so its due times are spread over that period.
            waits = [2 + run % 5 if subject.is_peer else 1 for run in range(1 + runs)]
            return median([_delay(subject, model, seconds) for seconds in waits][1:])  # the first warms the client


def _delay(subject, model, seconds):
    text, seen = f"Check build {uuid.uuid4().hex[:8]}", len(model.requests)
    theirs = ["messages", "send", "--body", text, "--delivery", "wake", "--delay-seconds", str(seconds)]
    _, report = subject.verb(*theirs if subject.is_peer else ["remind", text, "--in", f"{seconds}s"])
    due = datetime.fromisoformat((json.loads(report["data"]) if subject.is_peer else report)["due_at"]).timestamp()
    time.sleep(max(due - time.time(), 0) + 0.3)  # looking sooner would take the processor from what is timed
    request = until(lambda: next((request for request in model.requests[seen:] if text in request.text), None))
    assert request.at >= due, "the model was told before the time"
    return (request.at - due) * 1000


@rows.row
def pending_reminders(bench):
    """On the smallest store, where a cost would show most."""
    ours = bench.ours[0]
    hooks = {"session start": _session_start, "prompt hook": rows.prompt_hook, "tool hook": rows.tool_hook}

    def costs():
        """In multiples of bare, as the machine's speed may change between the two measurements."""
        return {
            name: median(once(ours) / ours.clock(*bench.bare)[0] for _ in range(bench.runs))
            for name, once in hooks.items()
        }

    ours.settle()
    before = costs()
    with ours.client() as client:
        for number in range(PENDING):
            client.call("remind", text=f"Check tree {number}", after=f"{1440 + number}m")
        ours.settle()
        assert len(client.call("reminders", limit=PENDING)["reminders"]) == PENDING
    for name, cost in costs().items():
        ratio, target = 100 * cost / before[name], f"{MOST_GROWTH:.0%}"
        yield Figure(
            f"{PENDING:,} reminders. Against none: {name}", ours.size, ratio, "%", target, ratio <= 100 * MOST_GROWTH
        )
    for figure in rows.at_rest(replace(bench, ours=[ours])):
        yield replace(figure, work=f"{PENDING:,} reminders. {figure.work}")


def _session_start(ours):
    """The row of that name expects the store's own last turn, which earlier rows have buried by now."""
    milliseconds, printed = ours.event(ours.session().payload("SessionStart", source="startup"))
    assert "topic-" in printed, printed
    return milliseconds
