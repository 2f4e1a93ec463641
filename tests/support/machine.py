"""A scratch user: their home, their projects, and the product's real processes run as them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from neosianctl.client import Client
from neosianctl.setup.commands import hook_command
from neosiand.protocol import launch
from neosiand.protocol.address import Home

FIXTURES = Path(__file__).parent.parent / "fixtures"
BIN = Path(sys.executable).parent
PATIENCE = 30


def until(condition, seconds=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Machine:
    def __init__(self, folder, home=None):
        self.folder = Path(folder).resolve()
        self.path = Path(home or self.folder / ".neosian")
        self.home = Home(str(self.path))
        self.env = {"HOME": str(self.folder), "USER": "ada", "PATH": f"{BIN}:/usr/bin:/bin", "TZ": "UTC"}
        if home:
            self.env["NEOSIAN_HOME"] = str(home)
        self.project = self.folder / "orchard"
        self.project.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        with suppress(OSError):
            os.unlink(self.home.socket)  # that of a long home is outside it

    def copy_sample_home(self):
        shutil.copytree(FIXTURES / "sample-home", self.path)

    def run(self, *command, cwd=None, stdin=b"", env=None):
        """Output is text; input may be text or bytes."""
        done = subprocess.run(
            [str(part) for part in command],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            cwd=cwd or self.project,
            env=self.env | (env or {}),
            capture_output=True,
            timeout=120,
            check=False,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def ctl(self, *arguments, code=0, **options):
        done = self.run(BIN / "neosianctl", *arguments, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.ctl(*arguments, "--json", **options).stdout)

    def hook(self, payload, *arguments, **options):
        """Run the hook as setup registers it, and return what it printed."""
        raw = payload if isinstance(payload, bytes) else json.dumps(payload)
        done = self.run(*hook_command(self.home, "claude-code"), *arguments, stdin=raw, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def client(self, cwd=None, **caller):
        """A socket client. The daemon is started by a command, so that it gets the scratch environment."""
        if self.pid() is None:
            self.ctl("daemon", "start")
        return Client(self.home, start=False, directory=str(cwd or self.project), login="ada", **caller)

    def session(self, cwd=None, session_id=None):
        return Session(self, cwd or self.project, session_id or str(uuid.uuid4()))

    def git(self, cwd, *arguments):
        done = self.run("git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org", *arguments, cwd=cwd)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def repository(self, name, remote=None):
        folder = self.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        self.git(folder, "init", "-q", "-b", "main")
        self.git(folder, "commit", "-q", "--allow-empty", "-m", f"Start {name}")
        if remote:
            self.git(folder, "remote", "add", "origin", remote)
        return folder

    def turns(self, session_id):
        """The rows of a conversation, as they are on disk."""
        file = self.path / "conversations" / session_id / "turns.jsonl"
        return [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else []

    def files_holding(self, text, folder=None):
        """A byte search of the whole home."""
        found = []
        for file in Path(folder or self.path).rglob("*"):
            with suppress(FileNotFoundError):
                if file.is_file() and text.lower().encode() in file.read_bytes().lower():
                    found.append(str(file))
        return found

    def pid(self):
        """The daemon's pid as it wrote it, which also works while it is suspended."""
        with suppress(OSError, ValueError, psutil.NoSuchProcess):
            pid = int(Path(self.home.pid).read_text())
            if self.home.path in psutil.Process(pid).cmdline():
                return pid
        return None

    def kill(self):
        """SIGKILL this home's daemon, also one that is still starting."""

        def stopped():
            if pid := self.pid():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            if not os.path.isdir(self.home.work):
                return True
            if (lock := launch.take_lock(self.home)) is not None:
                os.close(lock)
            return lock is not None

        until(stopped)

    def log(self):
        return "".join(Path(file).read_text() for file in (self.home.log, self.home.crash_log) if os.path.exists(file))


class Session:
    """A Claude Code session, as its hooks see it."""

    def __init__(self, machine, cwd, session_id):
        self.machine, self.cwd, self.id = machine, cwd, session_id
        self.prompt_id = None
        self.env = {}

    def payload(self, event, **fields):
        common = {"session_id": self.id, "cwd": str(self.cwd), "hook_event_name": event}
        return common | ({"prompt_id": self.prompt_id} if self.prompt_id else {}) | fields

    def send(self, event, **fields):
        """The context that the hook gave the model."""
        printed = self.machine.hook(self.payload(event, **fields), cwd=self.cwd, env=self.env)
        return json.loads(printed)["hookSpecificOutput"].get("additionalContext", "") if printed else ""

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def prompt(self, text, mid_turn=False):
        if not mid_turn:
            self.prompt_id = str(uuid.uuid4())
        return self.send("UserPromptSubmit", prompt=text)

    def tool(self, name="Bash", arguments=None, result="ok", error=None, **fields):
        call = {"tool_name": name, "tool_input": arguments or {}, "tool_use_id": f"toolu_{uuid.uuid4().hex[:12]}"}
        if error is not None:
            return self.send("PostToolUseFailure", **call | fields, error=error)
        return self.send("PostToolUse", **call | fields, tool_response=result)

    def stop(self, answer="Done."):
        return self.send("Stop", last_assistant_message=answer)

    def end(self):
        return self.send("SessionEnd", reason="other")

    def turn(self, prompt, answer="Done."):
        self.prompt(prompt)
        self.stop(answer)
        return self

    def turns(self):
        self.machine.ctl("index", "wait")
        return self.machine.turns(self.id)
