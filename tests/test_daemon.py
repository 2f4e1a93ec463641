"""One daemon a home, whatever happens to it."""

import json
import os
import shutil
import socket
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgpack
import psutil
import pytest

from neosianctl.client import Client
from neosianctl.main import VERBS
from neosiand.protocol import frames, launch
from neosiand.protocol.errors import Refusal
from tests.support.machine import Machine, is_gone, until


def exchange(machine, *requests):
    """Every frame that the daemon sends until it has answered each request or hangs up."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(machine.home.socket)
        connection.sendall(b"".join(r if isinstance(r, bytes) else frames.framed(msgpack.packb(r)) for r in requests))
        reader, answers = frames.FrameReader(), []
        while len(answers) < len(requests) and (data := connection.recv(1 << 16)):
            answers += [frame for frame in map(msgpack.unpackb, reader.feed(data)) if frame[1] != "push"]
        return answers


def hello(version, protocol=frames.PROTOCOL):
    return [0, "hello", {"protocol": protocol, "version": version}, {}]


def test_twenty_clients_start_one_daemon(machine):
    with ThreadPoolExecutor(20) as pool:
        sessions = list(pool.map(lambda number: machine.session().turn(f"prompt {number}"), range(20)))
    machine.ctl("index", "wait")
    assert [len(machine.turns(session.id)) for session in sessions] == [1] * 20
    assert machine.log().count('"starting"') == 1
    assert psutil.Process(machine.pid()).children() == []


def test_service_resumes_after_sigkill(machine):
    session = machine.session()
    session.prompt("before the kill")
    machine.kill()
    assert machine.json("status")["daemon"] is None
    assert machine.pid() is None
    session.stop("after it")
    assert [message["content"] for message in session.turns()[0]["messages"]] == ["before the kill", "after it"]


@pytest.mark.parametrize("lost", ["socket", "spool", "pid"])
def test_a_live_daemon_outlives_the_loss_of_a_working_file(machine, lost):
    machine.ctl("daemon", "start")
    pid = machine.pid()
    (os.rmdir if lost == "spool" else os.unlink)(getattr(machine.home, lost))
    assert len(machine.session().turn("still here").turns()) == 1
    assert machine.json("status")["daemon"]["pid"] == pid
    until(lambda: machine.pid() == pid)


def test_a_displaced_daemon_exits(machine):
    machine.session().turn("kept").turns()
    old = machine.pid()
    shutil.rmtree(machine.home.work)
    until(lambda: is_gone(old))
    assert machine.json("search", "kept")["hits"]
    assert machine.json("status")["daemon"]["pid"] != old


def test_the_daemon_exits_when_its_home_is_removed(machine):
    machine.session().turn("hello").turns()
    pid = machine.pid()
    shutil.rmtree(machine.path)
    until(lambda: is_gone(pid))
    assert not machine.path.exists()


def test_the_address_follows_from_a_long_home_alone(tmp_path):
    with Machine(tmp_path, home=tmp_path / ("long" * 40)) as machine:
        machine.ctl("daemon", "start", env={"XDG_RUNTIME_DIR": str(tmp_path), "TMPDIR": str(tmp_path)})
        (tmp_path / "link").symlink_to(machine.path)
        assert machine.json("status", env={"NEOSIAN_HOME": str(tmp_path / "link")})["daemon"]["pid"] == machine.pid()
        assert len(machine.session().turn("hello").turns()) == 1
        assert len(machine.home.socket) < 100
        assert stat.S_IMODE(os.stat(os.path.dirname(machine.home.socket)).st_mode) == 0o700
        machine.ctl("daemon", "stop")


def test_everything_is_owner_only_and_nothing_listens_on_tcp(machine):
    machine.session().turn("hello").turns()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (machine.path, *machine.path.rglob("*"))} == {0o600, 0o700}
    assert psutil.Process(machine.pid()).net_connections("inet") == []


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to connect as another user")
def test_another_users_connection_is_closed(machine):
    machine.ctl("daemon", "start")
    reachable = tempfile.mkdtemp(dir="/tmp")
    os.chmod(reachable, 0o711)
    os.link(machine.home.socket, f"{reachable}/socket")
    os.chmod(machine.home.socket, 0o666)
    program = f"""import os, socket
os.setuid(65534)
connection = socket.socket(socket.AF_UNIX)
connection.connect("{reachable}/socket")
print(connection.recv(1))"""
    printed = machine.run("python", "-c", program).stdout
    shutil.rmtree(reachable)
    assert printed == "b''\n"


def test_a_newer_client_retires_the_daemon_once_and_an_older_one_never(machine):
    session = machine.session()
    session.prompt("across the upgrade")
    old = machine.pid()
    assert exchange(machine, hello("0.0.1"))[0][2]["pid"] == old
    assert exchange(machine, hello("99.0.0"))[0][2]["code"] == "daemon_outdated"
    session.stop()
    until(lambda: is_gone(old))
    assert len(session.turns()) == 1
    assert exchange(machine, hello("99.0.0"))[0][2]["pid"] == machine.pid()  # the same old install came back


@pytest.mark.parametrize(
    "first", [hello("0.1.0", protocol=99), [1, "status", {}, {}], frames.framed(b"\xc1"), b"\xff\xff\xff\xff", "text"]
)
def test_a_bad_first_frame_gets_an_error_and_harms_nobody(machine, first):
    machine.ctl("daemon", "start")
    assert exchange(machine, first)[0][2]["code"] == "protocol_error"
    assert machine.json("status")["findings"] == []


def test_requests_are_answered_by_id_and_checked(machine):
    machine.ctl("daemon", "start")
    requests = [[1, "index.wait", {}, {}], [2, "nope", {}, {}], [3, "search", {"query": 5}, {}]]
    answers = {number: body for number, _, body in exchange(machine, frames.HELLO, *requests)}
    assert answers[1] == {"success": True}
    assert "unknown operation" in answers[2]["message"]
    assert "$.query" in answers[3]["message"]


def test_a_sandbox_is_named_and_nothing_is_spawned(machine, monkeypatch):
    def forbid(home, timeout):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(launch, "connect", forbid)
    with pytest.raises(Refusal) as refusal:
        Client(machine.home)
    assert "sandbox" in refusal.value.hint and "MCP" in refusal.value.hint
    assert not machine.path.exists()


def test_the_first_callers_context_is_not_kept(machine):
    other = machine.repository("cellar")
    machine.ctl("remind", "first", "--in", "1h", env={"NEOSIAN_SCOPE": "team:first", "SOME_TOKEN": "x"})
    assert machine.json("status", cwd=other, env={"USER": "bo"})["scopes"]["/project"] == "user:bo/proj:cellar"
    daemon = psutil.Process(machine.pid())
    assert daemon.cwd() == "/"
    assert not daemon.environ().keys() & {"NEOSIAN_SCOPE", "SOME_TOKEN", "USER"}


def test_working_state_levels_off(machine):
    def record(sessions):
        with machine.client() as client:
            for number in sessions:
                for name in ("UserPromptSubmit", "Stop", "SessionEnd"):
                    payload = json.dumps({"session_id": f"s{number}", "hook_event_name": name, "prompt": "hello"})
                    client.call("hook", id=f"{name}{number}", at=number, agent="claude-code", payload=payload.encode())
            client.call("index.wait")
            return client.call("status"), len(machine.log())

    (before, logged), (after, logged_after) = record(range(50)), record(range(50, 300))
    assert after["daemon"]["descriptors"] <= before["daemon"]["descriptors"] + 4
    assert (after["open_turns"], after["backlog"], logged_after) == (0, 0, logged)
    assert list(Path(machine.path, ".transactions").iterdir()) == []


def test_a_session_that_cannot_be_stored_is_reported_and_holds_up_no_other(machine):
    stuck = machine.session()
    obstacle = machine.path / "conversations" / stuck.id / "turns.jsonl"
    obstacle.mkdir(parents=True)
    stuck.turn("first").turn("second")
    later = machine.session().turn("unaffected")
    found = machine.ctl("search", "unaffected")
    assert later.id in found.stdout and "may be missing" in found.stderr
    status = machine.json("status")
    assert status["backlog"] == 2 and status["last_write"] and stuck.id in status["findings"][0]
    assert "waiting to be stored" in machine.session().start()
    obstacle.rmdir()
    assert [turn["messages"][0]["content"] for turn in stuck.turns()] == ["first", "second"]
    assert machine.json("status")["findings"] == []


def test_usage_errors_exit_2_with_json(machine):
    for arguments in (["nope"], ["search"], ["search", "a", "--limit", "0"], ["audit", "--scope", "no scope"]):
        assert machine.json(*arguments, code=2)["error"] == "usage"
    assert not machine.path.exists()


def test_every_verb_has_help_with_an_example(machine):
    for verb in VERBS:
        assert f"example: neosianctl {verb}" in machine.ctl(verb, "--help").stdout
