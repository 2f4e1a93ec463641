"""The real Codex, run as a scratch user against the mock model: headless, or in a terminal."""

import json
import os
import pty
import re
import subprocess
import termios
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import tools
from tests.support.machine import until
from tests.support.mcp import Stdio

CONFIG = """\
model = "mock-model"
model_provider = "mock"
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "{sandbox}"

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[analytics]
enabled = false

[features]
plugins = false
daemon_updates = false

[projects.{project}]
trust_level = "trusted"
"""
EXEC = "exec", "--json", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"
GREETING = "Good morning."


class Codex:
    """Make it before running setup, which adds to the settings that this writes."""

    def __init__(self, machine, model, sandbox="danger-full-access"):
        self.machine, self.model = machine, model
        self.executable = tools.require("codex")
        self.folder = machine.folder / ".codex"
        for folder in (self.folder, machine.folder / "tmp"):
            folder.mkdir(mode=0o700, exist_ok=True)
        config = CONFIG.format(url=model.url, sandbox=sandbox, project=json.dumps(str(machine.project)))
        (self.folder / "config.toml").write_text(config)
        self.env = {"MOCK_API_KEY": "dummy", "TMPDIR": str(machine.folder / "tmp"), "TERM": "xterm-256color"}

    def ask(self, prompt):
        """Run `codex exec` to its end, and return the session's id."""
        with Stdio(self.machine) as server:  # on a busy machine, Codex's first turn would not wait for a cold daemon
            server.initialize()
        done = self.machine.run(self.executable, *EXEC, prompt, env=self.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[0])["thread_id"]

    @contextmanager
    def running(self, *arguments, **options):
        """A process that is ended afterwards, with all that it started but our daemon."""
        options = {"cwd": self.machine.project, "stdin": subprocess.DEVNULL, "start_new_session": True} | options
        process = subprocess.Popen([self.executable, *arguments], env=self.machine.env | self.env, **options)
        try:
            yield process
        finally:
            if process.poll() is None:
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                for member in family:
                    with suppress(psutil.Error):
                        if member.pid != self.machine.pid():
                            member.kill()
            process.wait()

    @contextmanager
    def server(self):
        """The server that terminals share. Left to start it, they would copy 400 MB and add an updater."""
        link = self.folder / "app-server-control/app-server-control.sock"
        with self.running("app-server", "--listen", "unix://", stderr=subprocess.DEVNULL) as process:
            until(link.exists)
            try:
                yield process
            finally:
                for leftover in (link.resolve(), Path(f"{link.resolve()}.lock")):  # they are outside the home
                    leftover.unlink(missing_ok=True)

    @contextmanager
    def terminal(self, *arguments):
        """A terminal whose first turn is over. The first one trusts the hooks, as a user does."""
        trusted = "trusted_hash" in (self.folder / "config.toml").read_text()
        known = {row["conversation_id"] for row in self.live()}
        screen, line = pty.openpty()
        termios.tcsetwinsize(line, (40, 160))
        with self.running(*arguments, GREETING, stdin=line, stdout=line, stderr=line) as process:
            os.close(line)
            terminal = Terminal(process, screen)
            try:
                if not trusted:
                    terminal.trust_hooks()
                rows = until(lambda: [row for row in self.live() if row["conversation_id"] not in known])
                terminal.session = rows[0]["conversation_id"]
                until(lambda: self.machine.turns(terminal.session))
                yield terminal
            except AssertionError:
                print(terminal.text[-3000:])
                raise

    @contextmanager
    def idle_session(self):
        """A terminal on the shared server, as Codex runs by default, that is idle and can be woken."""
        with self.server(), self.terminal() as terminal:
            until(lambda: self.state(terminal.session) == ("idle", True))
            yield terminal

    def live(self):
        return [row for row in self.machine.json("status")["live"] if row["agent"] == "codex"]

    def state(self, session):
        """Whether it is idle or busy, and whether it can be woken. None when it is not live."""
        return next(((r["state"], r["wakeable"]) for r in self.live() if r["conversation_id"] == session), None)


class Terminal:
    def __init__(self, process, screen):
        self.process, self._screen, self._drawn = process, screen, b""
        self.session = None
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        with suppress(OSError):
            while data := os.read(self._screen, 1 << 16):
                self._drawn += data
                if b"\x1b[6n" in data:  # it asks where the cursor is
                    self.press("\x1b[1;1R")
                if b"\x1b[c" in data:  # and what the terminal can do
                    self.press("\x1b[?62c")
        os.close(self._screen)

    @property
    def text(self):
        return re.sub(r"\x1b(\[[0-?]*[ -/]*[@-~]|\].*?(\x07|\x1b\\))", " ", self._drawn.decode(errors="replace"))

    def press(self, keys):
        os.write(self._screen, keys.encode())

    def type(self, text):
        self.press(f"\x1b[200~{text}\x1b[201~\r")

    def trust_hooks(self):
        """The dialog drops keys that come as it opens, so the choice is repeated until it is marked."""
        until(lambda: "Trust all" in self.text)

        def marked():
            self.press("\x1b[B")
            return until_or_not(lambda: re.search(r"›\s*2\.", self.text))

        until(marked)
        self.press("\r")


def until_or_not(condition):
    with suppress(AssertionError):
        return until(condition, seconds=1)
    return None
