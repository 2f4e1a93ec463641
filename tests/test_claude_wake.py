"""Waking Claude Code: the real one on a terminal, and the handler by itself."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from neosianctl.setup.commands import wake_command
from neosiand.live.wakers import claude_code
from tests.support.adapter import AdaptedSession
from tests.support.claude import Claude
from tests.support.machine import until
from tests.support.mock_model import Call


@pytest.fixture
def claude(machine, model):
    client = Claude(machine, model)
    machine.ctl("setup", "--write", "--yes", "--no-service")
    return client


def prompts(machine, session):
    machine.ctl("index", "wait")
    return [each["content"] for turn in machine.turns(session) for each in turn["messages"] if each["role"] == "user"]


def wake(machine, model, terminal, text):
    """Remind, and return the first request that the model got for it."""
    session = until(terminal.wakeable)
    machine.ctl("remind", text, "--in", "1s")
    until(lambda: text in "".join(prompts(machine, session)))
    return next(request for request in model.requests if text in request.text and request.body.get("tools"))


def bells(machine):
    return os.listdir(machine.home.bells)


def test_it_opens_on_another_clients_work_and_each_reminder_wakes_it_once(machine, model, claude):
    machine.ctl("daemon", "start")
    AdaptedSession(machine).turn("Why are the quince trees dry?", "The south valve has no schedule.")
    with claude.idle_session() as terminal:
        first = terminal.wakeable()
        request = wake(machine, model, terminal, "Order a solenoid")
        assert "The south valve has no schedule." in request.text
        assert "blocking error" not in request.text

        machine.kill()
        machine.ctl("daemon", "start")
        request = wake(machine, model, terminal, "Check the frost alarm")
        assert request.text.count("Order a solenoid") == request.text.count("Check the frost alarm") == 1

        terminal.enter("/clear")
        until(lambda: terminal.wakeable() not in (first, None))
        second = terminal.wakeable()
        assert bells(machine) == [second]
        wake(machine, model, terminal, "Prune the medlar")
    assert (len(prompts(machine, first)), len(prompts(machine, second))) == (2, 1)
    assert {row["state"] for row in machine.json("remind")["reminders"]} == {"delivered"}
    until(lambda: not bells(machine))


def test_it_is_woken_after_a_change_of_directory_and_after_esc(machine, model, claude):
    (machine.project / "shed").mkdir()
    model.script("Go to the shed.", Call("Bash", {"command": "cd shed"}), "I am there.")
    model.script("Wait for rain.", Call("Bash", {"command": "touch waiting; tail -f waiting"}), "It rains.")
    with claude.idle_session() as terminal:
        session = terminal.wakeable()
        terminal.enter("Go to the shed.")
        until(lambda: prompts(machine, session))
        terminal.enter("Wait for rain.")
        until((machine.project / "shed/waiting").exists)
        assert not terminal.wakeable()
        terminal.press("\x1b")
        wake(machine, model, terminal, "Close the shed")
    statuses = [
        turn["messages"][0].get("extra", {}).get("neosiand", {}).get("status") for turn in machine.turns(session)
    ]
    assert statuses == [None, "interrupted", None]


def test_a_one_shot_run_is_not_wakeable(machine, model, claude):
    model.script("Who is there?", Call("Bash", {"command": "neosianctl status --json > status.json"}), "Only me.")
    session = claude.ask("Who is there?")
    [row] = json.loads((machine.project / "status.json").read_text())["live"]
    assert (row["conversation_id"], row["wakeable"]) == (session, False)


def attended(machine, **env):
    session = machine.session()
    session.env = {"CLAUDE_CODE_SESSION_ATTENDED": "1"} | env
    printed = machine.hook(session.payload("SessionStart", source="startup"), env=session.env)
    [bell] = json.loads(printed)["hookSpecificOutput"]["watchPaths"]
    os.utime(bell, (0, 0))
    return session, Path(bell)


def handle(machine, session, file):
    event = json.dumps(session.payload("FileChanged", file_path=str(file)))
    done = machine.run(*wake_command(machine.home), stdin=event)
    return done.returncode, done.stderr


def test_the_handler_exits_2_only_for_its_own_sessions_wake_and_only_once(machine, daemon):
    (other, other_bell), (session, bell) = attended(machine), attended(machine)
    assert handle(machine, session, bell) == (0, "")
    daemon.call("messages", command="send", conversation=session.id, delivery="wake", body="Bottle the cider")
    until(lambda: bell.stat().st_mtime)
    assert not machine.files_holding("Bottle the cider", machine.home.bells)
    for who, file in ((session, machine.project / ".envrc"), (other, bell), (other, other_bell)):
        assert handle(machine, who, file) == (0, "")
    code, text = handle(machine, session, bell)
    assert code == 2 and "> Bottle the cider" in text
    assert handle(machine, session, bell) == (0, "")


def test_the_handler_is_silent_on_bad_input_and_starts_no_daemon(machine):
    for event in (b"", b"\xff", b"[]", b'{"session_id": 3}'):
        done = machine.run(*wake_command(machine.home), stdin=event)
        assert (done.returncode, done.stderr) == (0, "")
    session = machine.session()
    assert handle(machine, session, f"{machine.home.bells}/{session.id}") == (0, "")
    assert not machine.path.exists()


def test_a_bell_that_was_missed_rings_again(machine, daemon, monkeypatch):
    monkeypatch.setattr(claude_code, "RING_SECONDS", 0.3)
    session, bell = attended(machine)
    daemon.call("messages", command="send", conversation=session.id, delivery="wake", body="Bottle the cider")
    first = until(lambda: bell.stat().st_mtime)
    until(lambda: bell.stat().st_mtime > first)


def test_the_bell_of_a_killed_client_goes(machine, daemon):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as client:
        attended(machine, CLAUDE_PID=str(client.pid))
    session, _ = attended(machine)
    assert bells(machine) == [session.id]


def test_a_session_whose_start_was_spooled_is_not_watching(machine, daemon):
    session = machine.session()
    arrival = {"id": "late", "at": 1, "agent": "claude-code", "facts": {"attended": "1"}, "pid": os.getpid()}
    daemon.call("hook", **arrival, payload=json.dumps(session.payload("SessionStart")).encode())
    assert [row["wakeable"] for row in machine.json("status")["live"]] == [False]


def test_only_a_status_of_idle_since_the_prompt_ends_a_turn(machine, daemon):
    (machine.folder / "sessions").mkdir()
    sessions = []
    for pid, status, since in ((os.getppid(), "idle", 0), (1, "busy", 1 << 50), (os.getpid(), "idle", 1 << 50)):
        session, _ = attended(machine, CLAUDE_PID=str(pid))
        session.send("UserPromptSubmit", prompt="Dig.", transcript_path=f"{machine.folder}/projects/orchard/a.jsonl")
        told = {"sessionId": session.id, "status": status, "statusUpdatedAt": since}
        (machine.folder / f"sessions/{pid}.json").write_text(json.dumps(told))
        sessions.append(session)
    until(sessions[-1].turns)
    assert [len(session.turns()) for session in sessions] == [0, 0, 1]
