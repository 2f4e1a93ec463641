"""The adapter relay as a process, and relay.js in Node."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import psutil

from neosianctl.setup.adapter_file import SOURCES
from neosianctl.setup.commands import adapter_command
from tests.support import tools
from tests.support.machine import until


def event(name, **fields):
    return {"session_id": "s1", "hook_event_name": name} | fields


def turn(prompt):
    return [event("UserPromptSubmit", prompt=prompt), event("Stop", last_assistant_message="Done.")]


def lines(machine, *payloads):
    messages = ({"id": n, "directory": str(machine.project), "payload": p} for n, p in enumerate(payloads))
    return "".join(f"{json.dumps(message)}\n" for message in messages)


def prompts(machine):
    machine.ctl("index", "wait")
    return [row["messages"][0]["content"] for row in machine.turns("s1")]


def is_wakeable(machine):
    return any(row["wakeable"] for row in machine.json("status")["live"])


@contextmanager
def attached(machine):
    machine.ctl("daemon", "start")
    command, pipes = adapter_command(machine.home, "pi"), dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, env=machine.env, text=True, bufsize=1, **pipes) as relay:
        print(json.dumps({"attach": "s1", "directory": str(machine.project)}), file=relay.stdin)
        relay.stdin.write(lines(machine, event("SessionStart")))
        assert "orchard" in json.loads(relay.stdout.readline())["context"]
        until(lambda: is_wakeable(machine))
        yield relay


def node(machine, program):
    """Run a program that has `relay`, `directory` and the list `wakes`. Returns what it printed."""
    with open(f"{SOURCES}/relay.js") as file:
        source = file.read()
    source += f"""
        const directory = process.cwd(), wakes = [];
        const relay = openRelay({json.dumps(adapter_command(machine.home, "pi"))}, (...wake) => wakes.push(wake));
        {program}"""
    done = machine.run(tools.require("node"), "--input-type=module", stdin=source)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_events_are_answered_in_order_and_bad_lines_are_passed_over(machine):
    given = 'not JSON\n[]\n{"id": 9}\n' + lines(machine, *turn("one \ud83c"), *turn("two")) + '{"id": 4, "direc'
    done = machine.run(*adapter_command(machine.home, "pi"), stdin=given)
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == [0, 1, 2, 3]
    assert [prompt[:3] for prompt in prompts(machine)] == ["one", "two"]


def test_a_stopped_daemon_stays_stopped_until_the_next_event(machine):
    with attached(machine) as relay:
        machine.ctl("daemon", "stop")
        process = psutil.Process(relay.pid)
        looked = switches(process)
        until(lambda: switches(process) >= looked + 4)
        assert machine.pid() is None and process.children() == []
        relay.stdin.write(lines(machine, *turn("again")))
        until(lambda: is_wakeable(machine))
        print(json.dumps({"detach": "s1"}), file=relay.stdin)
        until(lambda: not is_wakeable(machine))
    assert prompts(machine) == ["again"]


def switches(process):
    """Grows each time that the relay wakes to look for a daemon. macOS counts by process, Linux by thread."""
    threads = [psutil.Process(thread.id) for thread in process.threads()] if psutil.LINUX else [process]
    return sum(thread.num_ctx_switches().voluntary for thread in threads)


def test_a_daemon_that_dies_is_replaced_each_time_and_leaves_no_zombie(machine):
    with attached(machine):
        for _ in range(2):
            os.kill(pid := machine.pid(), signal.SIGKILL)
            until(lambda pid=pid: machine.pid() not in (None, pid) and is_wakeable(machine))
        assert not psutil.pid_exists(pid)


def test_a_client_that_exits_at_once_loses_no_event(machine):
    node(machine, f"for (const each of {json.dumps(turn('last'))}) relay.send(directory, each); process.exit(0);")
    until(lambda: machine.turns("s1"))
    assert prompts(machine) == ["last"]


def test_a_dead_relay_is_replaced_and_an_open_one_does_not_hold_the_client(machine):
    machine.ctl("daemon", "start")
    printed = node(
        machine,
        f"""
        const {{ execSync }} = await import("node:child_process");
        let spawned;
        (await import("node:diagnostics_channel")).subscribe("child_process", (news) => (spawned = news.process));
        const circular = {{}};
        circular.self = circular;
        relay.attach(directory, "s1");
        await relay.send(directory, {json.dumps(event("SessionStart"))});
        process.kill(spawned.pid, "SIGKILL");
        execSync("neosianctl remind Plums --in 1s");
        while (!wakes.length) await new Promise((resolve) => setTimeout(resolve, 10));
        console.log(JSON.stringify([...wakes[0], await relay.send(directory, circular)]));""",
    )
    session, text, refused = json.loads(printed)
    assert (session, refused) == ("s1", "") and "Plums" in text
