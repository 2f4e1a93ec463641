import json
import os
import sys

import pytest

from neosianctl.commands import doctor, status
from neosianctl.main import run
from neosianctl.setup import probe
from neosianctl.setup.commands import hook_command
from neosiand.hooks.hook import this_arrival
from neosiand.hooks.spool import spool
from tests.support.machine import is_gone


@pytest.fixture
def settings(machine):
    (machine.folder / ".claude").mkdir()
    machine.ctl("setup", "--write", "--yes")
    return machine.folder / ".claude/settings.json"


def test_a_sound_installation_passes_and_the_trial_leaves_nothing(machine, settings):
    assert "no hook has fired yet" in machine.ctl("status").stdout
    session = machine.session().turn("prune the quince")
    (scratch := machine.folder / "tmp").mkdir()
    report = machine.json("setup", "--check", env={"TMPDIR": str(scratch)})
    assert (report["issues"], report["probe"]["success"], report["storage"]["conversations"]) == ([], True, 1)
    assert (os.listdir(scratch), os.listdir(machine.path / "conversations")) == ([], [session.id])
    machine.kill()
    down = machine.json("status")
    assert down["daemon"] is None
    assert down["hooks_fired"]["claude-code"][:16] == report["hooks_fired"]["claude-code"][:16]


def test_faults_are_named_and_the_safe_ones_fixed(machine, settings):
    (machine.folder / ".codex").mkdir()
    planted = machine.folder / "python"
    planted.write_text(f"#!/bin/sh\ntouch {machine.folder}/ran")
    planted.chmod(0o755)
    connected = settings.read_text()
    settings.write_text(
        connected.replace(json.loads(connected)["hooks"]["Stop"][0]["hooks"][0]["command"], str(planted))
    )
    machine.path.chmod(0o755)
    issues = machine.json("doctor", code=1)["issues"]
    assert len(issues) == 2 and all("run `neosianctl " in issue for issue in issues)
    assert not (machine.folder / "ran").exists()
    assert len(machine.json("doctor", "--fix")["fixed"]) == 2
    assert (settings.read_text(), machine.path.stat().st_mode & 0o077) == (connected, 0)
    assert os.listdir(machine.folder / ".codex") == []


def test_a_daemon_of_another_version_is_restarted(machine, settings, monkeypatch, capsys):
    old = machine.json("daemon", "start")["daemon"]["pid"]
    for module in (doctor, status):
        monkeypatch.setattr(module, "__version__", "99.0")
    monkeypatch.setattr(probe, "run", lambda: {"success": True, "error": None})
    monkeypatch.chdir(machine.project)
    assert run(["doctor"]) == 1
    assert "daemon restart" in capsys.readouterr().out and not is_gone(old)
    run(["doctor", "--fix"])
    assert is_gone(old) and machine.pid()


def test_the_trial_notices_a_hook_that_records_nothing(monkeypatch):
    monkeypatch.setattr(probe, "hook_command", lambda home, agent: [sys.executable, "-c", "pass"])
    assert "was not stored" in probe.run()["error"]


def test_set_aside_files_show_with_the_daemon_down(machine):
    os.makedirs(machine.home.set_aside)
    open(f"{machine.home.set_aside}/torn.json", "w").close()
    assert "torn.json" in machine.json("status")["findings"][0]


def test_a_daemon_that_cannot_start_is_told_of_once_for_each_outage(machine):
    def break_daemon():
        machine.kill()
        os.unlink(machine.home.log)
        os.mkdir(machine.home.log)

    machine.ctl("daemon", "start")
    break_daemon()
    session = machine.session()
    assert session.prompt("prune the quince") == ""
    assert "neosianctl doctor" in machine.session().start()
    assert machine.session().start() == ""
    session.stop()
    os.rmdir(machine.home.log)
    assert len(session.turns()) == 1
    break_daemon()
    start = json.dumps(machine.session().payload("SessionStart"))
    told = machine.run(*hook_command(machine.home, "pi"), stdin=start).stdout
    os.rmdir(machine.home.log)
    assert told.startswith("Tell the user")


def test_a_slow_daemon_is_an_outage_only_once_an_event_is_overdue(machine):
    def spool_a_start(seconds_ago):
        arrival = this_arrival("claude-code", json.dumps(machine.session().payload("SessionStart")).encode())
        arrival["id"] = f"{arrival['at'] - seconds_ago * 10**6:016x}-0"
        return spool(machine.home, arrival, {"directory": str(machine.project)})

    assert spool_a_start(5) == b""
    assert b"neosianctl doctor" in spool_a_start(90)
