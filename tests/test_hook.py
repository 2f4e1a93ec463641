"""The hook never blocks its agent and never loses an event."""

import fcntl
import json
import os
import signal
from pathlib import Path

import msgpack
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neosianctl.setup.commands import hook_command
from neosiand.hooks.hook import pack
from neosiand.protocol import frames, launch
from neosiand.protocol.errors import Refusal
from tests.support.machine import BIN, until

values = st.recursive(
    st.none() | st.integers(0, 2**64 - 1) | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)


def texts(turn):
    return [message["content"] for message in turn["messages"] if message["content"]]


@given(values)
def test_the_hooks_packer_writes_msgpack(value):
    assert msgpack.unpackb(pack(value)) == value


@given(st.lists(st.binary(max_size=40), max_size=5), st.integers(1, 9))
def test_frames_survive_any_split(bodies, size):
    stream, reader = b"".join(map(frames.framed, bodies)), frames.FrameReader()
    assert [body for at in range(0, len(stream), size) for body in reader.feed(stream[at : at + size])] == bodies


def test_an_oversized_frame_is_refused_from_its_length():
    with pytest.raises(Refusal, match="64 MiB"):
        frames.FrameReader().feed((frames.LARGEST_FRAME + 1).to_bytes(4, "big"))


def test_a_suspended_daemon_gets_each_event_once_and_in_order(machine):
    session = machine.session()
    session.prompt("first")
    os.kill(machine.pid(), signal.SIGSTOP)
    session.tool(result="while suspended")
    session.stop("second")
    assert len(machine.home.backlog()) == 2
    os.kill(machine.pid(), signal.SIGCONT)
    assert [texts(turn) for turn in session.turns()] == [["first", "while suspended", "second"]]
    assert machine.home.backlog() == []


def test_a_held_store_lock_delays_turns_and_no_hook(machine):
    session = machine.session().turn("before")
    session.turns()
    with open(machine.path / ".store.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        session.turn("during")
        assert "before" in machine.session().start()
        assert machine.home.backlog() == []
        assert machine.json("status")["backlog"] == 1
        assert len(machine.turns(session.id)) == 1
    assert [texts(turn)[0] for turn in session.turns()] == ["before", "during"]


def test_a_full_disk_fails_no_hook_and_what_was_acknowledged_lands(machine):
    session = machine.session().turn("before")
    session.turns()
    daemon = psutil.Process(machine.pid())
    if not hasattr(daemon, "rlimit"):
        pytest.skip("needs prlimit, which only Linux has")
    daemon.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    session.turn("while full")
    assert machine.home.backlog()
    assert any("cannot be written" in finding for finding in machine.json("status")["findings"])
    daemon.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert [texts(turn)[0] for turn in session.turns()] == ["before", "while full"]


@pytest.mark.parametrize("raw", [b"", b'{"a":', b"[]", b"{}", b"[" * 100_000])
def test_bad_input_exits_0_and_is_logged(machine, raw):
    assert machine.hook(raw, "--unknown", "--flags", "here") == ""
    assert "event refused" in machine.log()
    assert machine.home.backlog() == []


def test_an_unusable_home_exits_0(machine):
    machine.path.write_text("a file")
    done = machine.run(*hook_command(machine.home, "claude-code"), stdin="{}")
    assert (done.returncode, done.stdout) == (0, "")
    assert "not recorded" in done.stderr


def test_record_never_exits_2(machine):
    assert "--nope" in machine.ctl("record", "--nope", code=1).stderr


def test_the_project_cannot_shadow_imports(machine):
    for name in ("json", "os", "neosiand", "trio", "re2", "sitecustomize"):
        (machine.project / f"{name}.py").write_text("open('ran', 'w')")
    session = machine.session()
    session.env = {"PYTHONPATH": str(machine.project)}
    session.prompt("through the daemon")
    os.kill(machine.pid(), signal.SIGSTOP)
    session.stop("through the spool")
    os.kill(machine.pid(), signal.SIGCONT)
    assert len(session.turns()) == 1
    assert not (machine.project / "ran").exists()


def imported_by(machine, *command, stdin=""):
    report = machine.run(command[0], "-X", "importtime", *command[1:], stdin=stdin).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


def test_hooks_and_commands_load_little(machine):
    machine.ctl("daemon", "start")
    line = hook_command(machine.home, "claude-code")
    hook = imported_by(machine, *line, stdin=json.dumps(machine.session().payload("Stop")))
    assert "neosiand.protocol.launch" in hook
    assert not hook & {"json", "re", "socket", "msgpack", "typing", "collections"}
    command = imported_by(machine, line[0], BIN / "neosianctl", "search", "word")
    assert "neosianctl.client" in command
    assert not command & {"trio", "structlog", "psutil", "rich", "msgspec", "apsw", "shutil"}


def test_a_torn_spool_file_is_set_aside_and_later_events_land(machine):
    machine.home.create()
    Path(machine.home.spool, "0-torn.json").write_text('{"arrival": {"id"')
    assert len(machine.session().turn("later").turns()) == 1
    assert any("0-torn.json" in finding for finding in machine.json("status")["findings"])


def test_a_client_that_died_while_its_events_were_spooled_is_interrupted(machine):
    machine.home.create()
    lock = launch.take_lock(machine.home)  # as a daemon that never gets to listen
    session = machine.session()
    session.env = {"CLAUDE_PID": machine.run("sh", "-c", "echo $$").stdout.strip()}
    session.prompt("never answered")
    os.close(lock)
    machine.ctl("daemon", "start")
    (turn,) = until(lambda: machine.turns(session.id))
    assert turn["messages"][0]["extra"]["neosiand"]["status"] == "interrupted"
