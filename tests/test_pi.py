"""The real Pi against the mock model, and its setup."""

import json
import os
import signal

import pytest

from neosiand.protocol import launch
from tests.support.machine import BIN, until
from tests.support.mock_model import Call
from tests.support.pi import Pi

SETUP = ("setup", "--client", "pi", "--write", "--no-service")
WAIT_FOR_GO = Call("bash", {"command": "touch waiting; until [ -e go ]; do sleep 0.02; done"})


@pytest.fixture
def pi(machine, model):
    client = Pi(machine, model)
    machine.ctl(*SETUP)
    machine.ctl("daemon", "start")
    return client


def live(machine):
    with machine.client() as client:
        return [row for row in client.call("status")["live"] if row["agent"] == "pi"]


def stored(machine, session, count):
    until(lambda: len(machine.turns(session)) >= count)
    return machine.turns(session)


def said(turn):
    return [(message["role"], message["content"]) for message in turn["messages"] if message.get("content")]


def system_prompt(request):
    return request.body["messages"][0]["content"]


def test_a_one_shot_run_knows_other_work_is_recorded_and_cannot_be_woken(machine, model, pi):
    machine.session().turn("Why do the pears rot?", "The cellar is too damp.")
    steps = [
        Call("bash", {"command": f"{BIN}/neosianctl status --json > status.json; echo ripe"}),
        Call("read", {"path": "missing.txt"}),
        Call("nosuch", {}),
        Call("mcp__neosian_memory__search_history", {"query": "pears"}),
    ]
    model.script("Check the crop", *steps, "All ripe.")
    assert pi.ask("Check the crop") == "All ripe."

    requests = model.requests_for("Check the crop")
    assert "The cellar is too damp." in system_prompt(requests[0])
    assert "pears" in requests[-1].body["messages"][-1]["content"]
    rows = json.loads((machine.project / "status.json").read_text())["live"]
    (row,) = (row for row in rows if row["agent"] == "pi")
    assert (row["state"], row["wakeable"]) == ("busy", False)
    (turn,) = stored(machine, row["conversation_id"], 1)
    prompt, ripe, missing, unknown, own, answer = said(turn)
    assert (prompt, ripe, answer) == (("user", "Check the crop"), ("tool", "ripe\n"), ("assistant", "All ripe."))
    assert "ENOENT" in missing[1] and "not found" in unknown[1] and "not copied" in own[1]
    assert json.dumps(turn).count('"failed": true') == 2
    assert live(machine) == []


def test_an_idle_session_is_woken_once_whatever_becomes_of_the_daemon(machine, model, pi):
    upsets = {
        "Water the quince": lambda: None,
        "Prune the medlar": lambda: machine.ctl("daemon", "restart"),
        "Net the cherries": lambda: os.kill(machine.pid(), signal.SIGKILL),
    }
    with pi.idle_session() as rpc:
        session = rpc.id
        for runs, (text, upset) in enumerate(upsets.items(), 1):
            machine.ctl("remind", text, "--in", "1s")
            upset()
            rpc.settled(runs)
            stored(machine, session, runs)
        rpc.ask("Anything else?")
    assert len(model.requests) == 4
    assert [model.requests[-1].text.count(text) for text in upsets] == [1, 1, 1]
    assert all(text in said(turn)[0][1] for text, turn in zip(upsets, machine.turns(session), strict=False))
    assert [row["state"] for row in machine.json("remind")["reminders"]] == ["delivered"] * 3


def test_a_terminal_is_woken_by_what_fell_due_before_it_opened(machine, model, pi):
    machine.ctl("remind", "Water the quince", "--in", "1s")
    until(lambda: machine.json("remind")["reminders"][0]["state"] != "scheduled")
    with pi.terminal():
        (row,) = until(lambda: live(machine))
        stored(machine, row["conversation_id"], 1)
    assert [request.text.count("Water the quince") for request in model.requests] == [1]
    assert live(machine) == []


def test_a_long_session_with_mail_steering_an_abort_and_a_compaction(machine, model, pi):
    model.script("Sort the apples", WAIT_FOR_GO)
    model.script("Bruised ones too", "Sorted.")
    model.script("Press the cider", Call("bash", {"command": "touch pressing; sleep 60"}))
    with pi.idle_session() as rpc:
        session = rpc.id
        rpc.ask("Good morning")
        machine.ctl("messages", "send", "--body", "The ladder is broken")
        machine.ctl("memory", "create", "/project/quinces", "--content", "They keep until March")
        rpc.call("prompt", message="Sort the apples")
        until((machine.project / "waiting").exists)
        machine.ctl("messages", "send", "--body", "The van is late")
        rpc.call("prompt", message="Bruised ones too", streamingBehavior="steer")
        (machine.project / "go").touch()
        rpc.settled(2)
        first, second, third = model.requests
        assert system_prompt(first) == system_prompt(second) == system_prompt(third)
        assert "The ladder is broken" in second.text
        assert [third.text.count(text) for text in ("The ladder is broken", "The van is late")] == [1, 1]

        rpc.call("prompt", message="Press the cider")
        until((machine.project / "pressing").exists)
        rpc.call("abort")
        rpc.settled(3)
        rpc.call("compact")
        rpc.ask("Carry on")
        assert "quinces" in system_prompt(model.requests[-1]).lower()
        assert "quinces" not in system_prompt(first).lower()

        rpc.call("new_session")
        successor = rpc.id
        until(lambda: [(row["conversation_id"], row["wakeable"]) for row in live(machine)] == [(successor, True)])
        assert rpc.seen("extension_error") == []

    _, steered, aborted, compacted = stored(machine, session, 4)
    assert [text for role, text in said(steered) if role != "tool"] == [
        "Sort the apples",
        "Bruised ones too",
        "Sorted.",
    ]
    assert '"interrupted"' in json.dumps(aborted)
    assert [role for role, _ in said(compacted)] == ["system", "user", "assistant"]


def test_a_refused_request_is_recorded_as_a_failed_turn(machine, pi):
    models = pi.folder / "models.json"
    models.write_text(models.read_text().replace("/v1", "/nowhere"))
    with pi.idle_session() as rpc:
        rpc.ask("Count the trees")
        (turn,) = stored(machine, rpc.id, 1)
    assert '"failed"' in json.dumps(turn) and "404" in said(turn)[-1][1]


def test_without_a_daemon_pi_works_and_its_turn_lands_later(machine, model, pi):
    model.script("Count the trees", "Twelve.")
    (pi.folder / "mcp.json").unlink()
    machine.ctl("daemon", "stop")
    lock = launch.take_lock(machine.home)  # so that none can start
    try:
        assert pi.ask("Count the trees") == "Twelve."
    finally:
        os.close(lock)
    (hit,) = machine.json("search", "trees")["hits"]
    assert said(machine.turns(hit["conversation_id"])[0]) == [("user", "Count the trees"), ("assistant", "Twelve.")]


def test_without_the_interpreter_pi_works_and_status_says_why_nothing_is_recorded(machine, model, pi):
    model.script("Count the trees", Call("bash", {"command": "true"}), "Twelve.")
    pi.extension.write_text(
        pi.extension.read_text().replace(status_row(machine)["interpreter"], str(machine.folder / "gone"))
    )
    assert pi.ask("Count the trees") == "Twelve."
    assert "which is gone" in status_row(machine)["problem"]


def status_row(machine):
    report = json.loads(machine.run(BIN / "neosianctl", "status", "--json").stdout)
    return next(row for row in report["clients"] if row["client"] == "pi")


def test_setup_replaces_neosians_extension_and_no_other(machine):
    extension = machine.folder / ".pi/agent/extensions/neosian-record.ts"
    extension.parent.mkdir(parents=True)
    extension.write_text("// mine\n")
    assert "another name" in machine.ctl(*SETUP, code=1).stderr
    assert extension.read_text() == "// mine\n"

    extension.write_text("// neosian record\n")
    assert "records through neosian" in status_row(machine)["problem"]
    assert machine.json(*SETUP)["clients"][0]["hooks"]["displaced"]
    extension.write_bytes(b"\xef\xbb\xbf" + extension.read_bytes().replace(b"\n", b"\r\n"))
    assert not machine.json(*SETUP)["clients"][0]["hooks"]["changed"]
    row = status_row(machine)
    assert (row["hooks_present"], row["mcp_registered"], row["problem"]) == (True, True, None)

    extension.write_text(extension.read_text() + "// edited\n")
    assert "edited" in status_row(machine)["problem"]
