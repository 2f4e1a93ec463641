import ast
import os
import plistlib
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from neosianctl.setup import lifecycle, service
from neosiand.protocol import launch
from neosiand.protocol.address import Home
from tests.support.machine import BIN, Machine, is_gone, until

AWKWARD = "a b%h$X${Y}\"'\\;&<é"
linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd runs on Linux only")

# A live user manager needs a host that systemd booted. This one runs the unit's command and notes each call.
SYSTEMCTL = """
import os, pathlib, shlex, subprocess, sys
folder, (action, *units) = pathlib.Path(sys.argv[0]).parent, sys.argv[2:]
with open(folder / "calls", "a") as calls:
    print(action, file=calls)
if action == os.environ.get("FAILING"):
    sys.exit("Unit is masked.")
if action == "show":
    print("ActiveState=" + ("active" if (folder / "active").exists() else "inactive"))
if action == "stop":
    (folder / "active").unlink(missing_ok=True)
if action == "restart":
    unit = pathlib.Path.home().joinpath(".config/systemd/user", units[-1]).read_text()
    command = shlex.split(unit.partition("ExecStart=:")[2].splitlines()[0])
    daemon = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    (folder / "active").write_text(str(daemon.pid))
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
def systemctl(machine, monkeypatch):
    """The folder of a stand-in that is the only program on PATH."""
    folder = machine.folder / "manager"
    folder.mkdir()
    (folder / "systemctl").write_text(f"#!{sys.executable} -IS{SYSTEMCTL}")
    (folder / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return folder


def test_start_restart_and_stop_return_when_it_is_so(machine):
    assert machine.json("daemon", "stop")["stopped"] is None
    assert not machine.path.exists()
    first = machine.json("daemon", "start")["daemon"]["pid"]
    assert machine.json("daemon", "start")["daemon"]["pid"] == first == machine.pid()
    second = machine.json("daemon", "restart")["daemon"]["pid"]
    assert (is_gone(first), is_gone(second)) == (True, False)
    assert machine.json("daemon", "stop")["stopped"] == second
    assert is_gone(second)


def test_stop_ends_a_suspended_daemon_whose_pid_file_is_lost(machine):
    pid = machine.json("daemon", "start")["daemon"]["pid"]
    os.kill(pid, signal.SIGSTOP)
    os.unlink(machine.home.pid)
    assert machine.json("daemon", "stop")["stopped"] == pid
    assert is_gone(pid)


def test_stop_kills_a_daemon_that_never_handles_sigterm(machine, monkeypatch):
    monkeypatch.setattr(lifecycle, "GRACE_SECONDS", 0.5)
    monkeypatch.setattr("psutil.Process.resume", lambda process: None)  # so that it stays stuck
    pid = machine.json("daemon", "start")["daemon"]["pid"]
    os.kill(pid, signal.SIGSTOP)
    assert lifecycle.stop(machine.home, None) == pid
    assert is_gone(pid)


def test_stop_spares_the_process_that_a_wrong_pid_file_names(machine):
    with Machine(machine.folder / "other") as other:
        theirs, ours = (each.json("daemon", "start")["daemon"]["pid"] for each in (other, machine))
        Path(machine.home.pid).write_text(str(theirs))
        assert machine.json("daemon", "stop")["stopped"] == ours
        assert machine.json("daemon", "stop")["stopped"] is None
        assert not is_gone(theirs)


def test_stop_finds_a_daemon_run_in_the_foreground(machine):
    with subprocess.Popen([BIN / "neosiand"], env=machine.env) as daemon:
        try:
            until(lambda: os.path.exists(machine.home.socket))
            assert machine.json("daemon", "stop")["stopped"] == daemon.pid
            assert daemon.wait(30) == 0
        finally:
            daemon.kill()


def test_stop_returns_while_hooks_start_new_daemons(machine):
    pid = machine.json("daemon", "start")["daemon"]["pid"]
    session, done = machine.session(), Event()

    def work():
        while not done.is_set():
            session.tool()

    with ThreadPoolExecutor() as pool:
        hooks = pool.submit(work)
        try:
            assert machine.json("daemon", "stop")["stopped"] == pid
        finally:
            done.set()
        hooks.result()
    assert is_gone(pid)


def test_logs_show_the_newest_entries_and_stderr(machine):
    machine.home.create()
    Path(machine.home.log).write_text('{"event": "old"}\n{"event": "new"}\n{"eve')
    Path(machine.home.crash_log).write_text("Traceback \x1b]0;x\n")
    logs = machine.json("daemon", "logs", "--limit", "2")
    assert [entry["event"] for entry in logs["entries"]] == ["new", "unreadable"]
    assert machine.ctl("daemon", "logs").stdout.endswith('{"eve\nTraceback \ufffd]0;x\n')
    assert machine.pid() is None


def test_a_scratch_home_keeps_away_from_the_manager(machine, systemctl):
    shown = machine.ctl("setup", "--write", "--service-only", env={"PATH": str(systemctl)}).stdout
    assert "starts on demand" in shown
    assert not (systemctl / "calls").exists()
    assert not (machine.folder / ".config").exists()


@linux
def test_the_service_takes_over_from_an_on_demand_daemon(machine, systemctl, monkeypatch):
    monkeypatch.setattr(service, "is_login_home", lambda: True)
    on_demand = machine.json("daemon", "start")["daemon"]["pid"]
    manager = service.Systemd(machine.home)
    assert lifecycle.install(manager, write=False)["changed"]
    assert service.installed(machine.home) is None

    assert lifecycle.install(manager, write=True)["manager"] == "systemd"
    assert is_gone(on_demand)
    managed = int((systemctl / "active").read_text())
    assert {"daemon-reload", "enable"} <= set((systemctl / "calls").read_text().split())
    assert not lifecycle.install(manager, write=True)["changed"]
    assert machine.pid() == managed
    assert lifecycle.stop(machine.home, service.installed(machine.home)) == managed
    assert not manager.is_running()


@linux
@pytest.mark.parametrize(("failing", "reason"), [("show-environment", "no systemd user"), ("restart", "is masked")])
def test_a_manager_that_fails_leaves_the_daemon_on_demand(machine, systemctl, monkeypatch, failing, reason):
    monkeypatch.setattr(service, "is_login_home", lambda: True)
    monkeypatch.setenv("FAILING", failing)
    manager = service.Systemd(machine.home)
    assert reason in lifecycle.install(manager, write=True)["reason"]
    assert not any(map(os.path.exists, manager.files()))


@needs("systemd-analyze")
@pytest.mark.parametrize("python", ["a b%h$X", AWKWARD])
def test_systemd_reads_the_units_as_they_were_meant(machine, monkeypatch, python):
    (machine.folder / python).symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(machine.folder / python))
    home = Home(f"/nowhere/{AWKWARD}")
    files = service.Systemd(home).files()
    for path, data in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)
    env = {"XDG_RUNTIME_DIR": str(machine.folder), "SYSTEMD_LOG_LEVEL": "debug"}
    done = machine.run("systemd-analyze", "--user", "verify", "--recursive-errors=yes", *files, env=env)
    assert done.returncode == 0, done.stderr
    dump = dict(line.lstrip().partition(": ")[::2] for line in done.stdout.splitlines())
    words = [word.replace("\\$", "$") for word in shlex.split(dump["Command Line"])]
    assert words[-6:] == launch.daemon_command(home)
    assert ast.literal_eval(f"b'{dump['ListenStream']}'").decode() == home.socket  # the dump escapes as C does
    assert dump["SocketMode"] == "0600"


@needs("systemd-socket-activate")
def test_the_daemon_adopts_an_activated_socket(machine):
    machine.home.create()
    command = ["systemd-socket-activate", "--listen", machine.home.socket, *launch.daemon_command(machine.home)]
    with subprocess.Popen(command, env=machine.env, stderr=subprocess.PIPE) as activator:
        try:
            assert b"Listening" in activator.stderr.readline()
            socket = os.stat(machine.home.socket)
            assert machine.json("daemon", "start")["daemon"]["pid"] == activator.pid
            assert os.stat(machine.home.socket).st_ino == socket.st_ino
            machine.ctl("daemon", "stop")
            assert activator.wait(30) == 0
        finally:
            activator.kill()


def test_the_launchd_agent_holds_the_command_verbatim(machine):
    home = Home(f"/nowhere/{AWKWARD}")
    ((path, data),) = service.Launchd(home).files().items()
    agent = plistlib.loads(data)
    assert path.endswith(f"/Library/LaunchAgents/{agent['Label']}.plist")
    assert agent["Label"] != service.Launchd(machine.home).name
    assert agent["ProgramArguments"] == launch.daemon_command(home)
    assert (agent["RunAtLoad"], agent["KeepAlive"]) == (True, {"SuccessfulExit": False})
