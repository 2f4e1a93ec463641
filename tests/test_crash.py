"""SIGKILL at 200 points while 20 sessions record through real hooks: every event lands exactly once.

A kill at a random time would mostly hit a daemon that is still importing. So each kill waits for a randomly
chosen sign of work, and then for a random delay.
"""

import fcntl
import os
import random
import re
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.machine import PATIENCE, is_gone, until

KILLS = 200
SESSIONS = 20
EVENTS_AT_EACH_START = 4
SECONDS_BETWEEN_EVENTS = 0.03
SECONDS_FOR_A_SIGN = 2
MARK = re.compile(r"mark\d+x\d+")


class Agent:
    """A session that sends one event for each ticket, and remembers the marks in each turn."""

    def __init__(self, machine, number):
        self.session, self.number = machine.session(), number
        self.random = random.Random(number)
        self.turns = []
        self.marks = 0

    def mark(self):
        self.marks += 1
        self.turns[-1].append(f"mark{self.number}x{self.marks}")
        return self.turns[-1][-1]

    def work(self, tickets, finished):
        while not finished.is_set():
            self.turns.append([])
            for step in [self.prompt, *[self.tool] * self.random.randint(0, 3), self.stop]:
                tickets.acquire()
                step()

    def prompt(self):
        self.session.prompt(f"Look at {self.mark()}")

    def tool(self):
        arguments = {"command": f"cat {self.mark()}"}
        output = f"{self.mark()}\n" + "a line of output\n" * self.random.choice([1, 50, 1000])
        self.session.tool("Bash", arguments, **{self.random.choice(["result", "result", "error"]): output})

    def stop(self):
        self.session.stop(f"Finished {self.mark()}")


def signs_of_work(machine):
    """Conditions on the home's files, each true from the moment that this daemon does that kind of work."""
    spooled = set(machine.home.backlog())

    def stored_bytes():
        return sum(file.stat().st_size for file in machine.path.glob("conversations/*/turns.jsonl"))

    def holds_the_store_lock():
        try:
            with open(machine.path / ".store.lock", "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def intake_written():
        """Between this write and the reply, an event is kept and its hook does not know it."""
        log = Path(f"{machine.home.intake}-wal")
        return log.stat().st_mtime_ns if log.exists() else 0

    stored, written = stored_bytes(), intake_written()
    signs = {
        "recovering": (lambda: True, 0.04),
        "taking events in": (lambda: intake_written() > written, 0.001),
        "committing": (holds_the_store_lock, 0.003),
        "appending a turn": (lambda: stored_bytes() > stored, 0.002),
        "serving": (lambda: not machine.home.backlog(), 0.08),
    }
    if spooled:
        signs["draining"] = (lambda: not spooled <= set(machine.home.backlog()), 0.001)
    return signs  # name: (condition, the longest delay after it)


def wait_for_imports(machine, pid):
    """The daemon logs its pid once its imports are done. `until` looks too seldom to catch what follows."""
    log, deadline = Path(machine.home.log), time.monotonic() + PATIENCE
    while not (log.exists() and f'"pid": {pid},' in log.read_text()):
        assert not is_gone(pid), "the daemon died as it started"
        assert time.monotonic() < deadline, "the daemon never logged its start"
        time.sleep(0.003)


def kill_once(machine, tickets, chance):
    """Let hooks start a daemon, and kill it. Returns what it was seen doing."""
    tickets.release(EVENTS_AT_EACH_START)
    pid = until(machine.pid)
    wait_for_imports(machine, pid)
    signs = signs_of_work(machine)
    name = chance.choice(sorted(signs))
    condition, longest_delay = signs[name]
    started = fed = time.monotonic()
    while not condition():
        if time.monotonic() > started + SECONDS_FOR_A_SIGN:
            name = "nothing"
            break
        if time.monotonic() > fed + SECONDS_BETWEEN_EVENTS:
            tickets.release()
            fed = time.monotonic()
        time.sleep(0.0005)
    if name == "serving":
        tickets.release(EVENTS_AT_EACH_START)
    time.sleep(longest_delay * chance.random() ** 2)  # the narrowest windows come right after the sign
    assert not is_gone(pid), "the daemon died by itself"
    os.kill(pid, signal.SIGKILL)
    until(lambda: is_gone(pid))
    return name


def marks(turn):
    parts = [
        (message["content"], [call["arguments"] for call in message["tool_calls"]]) for message in turn["messages"]
    ]
    return MARK.findall(str(parts))


def test_every_event_lands_once_through_200_kills(machine):
    agents = [Agent(machine, number) for number in range(SESSIONS)]
    tickets, finished, chance = threading.Semaphore(0), threading.Event(), random.Random(1)

    with ThreadPoolExecutor(SESSIONS) as pool:
        working = [pool.submit(agent.work, tickets, finished) for agent in agents]
        try:
            seen = Counter(kill_once(machine, tickets, chance) for _ in range(KILLS))
        finally:
            finished.set()
            tickets.release(SESSIONS * 5)  # enough for each to finish its turn
        for future in working:
            future.result()
    machine.ctl("index", "wait")

    print(f"killed while: {dict(seen)}; turns: {sum(len(agent.turns) for agent in agents)}")
    assert machine.home.backlog() == []
    for agent in agents:
        turns = machine.turns(agent.session.id)
        assert [marks(turn) for turn in turns] == agent.turns
        assert [turn["turn"] for turn in turns] == list(range(1, len(turns) + 1))
        [listing] = machine.path.glob(f"user*/proj*/documents/sessions/{agent.session.id}.md")
        assert f"- turns: {len(turns)}\n" in listing.read_text()
        hits = machine.json("search", f"mark{agent.number}x", "--exact", "--limit", "500")["hits"]
        assert sorted(hit["turn"] for hit in hits) == [turn["turn"] for turn in turns]
    work = ("recovering", "draining", "taking events in", "committing", "appending a turn", "serving")
    assert all(seen[name] >= 5 for name in work), seen
