"""The real Claude Code, run headless or on a terminal, as a scratch user against the mock model."""

import json
import os
import pty
import re
import signal
import subprocess
import termios
import threading
from contextlib import contextmanager, suppress

from tests.support import tools
from tests.support.machine import until

OFFLINE = (
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
)


class Claude:
    def __init__(self, machine, model):
        self.machine = machine
        self.executable = tools.require("claude")
        scratch = machine.folder / "tmp"
        for folder in (scratch, machine.folder / ".claude"):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.env = {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "sk-ant-dummy-00000000000000000000",
            **dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"), str(scratch)),
            **dict.fromkeys(OFFLINE, "1"),
        }

    def ask(self, prompt, *arguments, cwd=None):
        """Run one session to its end, and return its id."""
        options = ["--output-format", "json", "--permission-mode", "default", "--allowedTools", "Bash,Write,Agent"]
        done = self.machine.run(self.executable, "-p", prompt, *options, *arguments, cwd=cwd, env=self.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["session_id"]

    @contextmanager
    def idle_session(self):
        """A session on a terminal, once the daemon can wake it. It has had no prompt."""
        file = self.machine.folder / ".claude.json"
        settled = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [self.env["ANTHROPIC_API_KEY"][-20:]]},
            "projects": {str(self.machine.project): {"hasTrustDialogAccepted": True}},
        }
        file.write_text(json.dumps(json.loads(file.read_text()) | settled))
        options = ["--permission-mode", "default", "--allowedTools", "Bash"]
        with self.machine.client():  # a session that starts while the daemon is slow to is not wakeable
            terminal = Terminal(self.machine, [self.executable, *options], self.env)
        try:
            until(terminal.wakeable)
            until(lambda: terminal.shows("❯"))
            yield terminal
        except BaseException:
            print(terminal.screen[-3000:])
            raise
        finally:
            terminal.close()


class Terminal:
    def __init__(self, machine, command, env):
        self.machine, self._output = machine, bytearray()
        self._keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 200))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
        env = machine.env | env | {"TERM": "xterm-256color"}
        self.process = subprocess.Popen(command, cwd=machine.project, env=env, start_new_session=True, **streams)
        os.close(device)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._keyboard, 1 << 16):
                self._output += data

    @property
    def screen(self):
        """All that was ever drawn, without escape sequences."""
        return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", bytes(self._output).decode(errors="replace"))

    def shows(self, text):
        """Spaces are drawn as cursor moves, so they are left out."""
        return "".join(text.split()) in "".join(self.screen.split())

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def enter(self, line):
        """Enter counts as a key only once the line has been taken."""
        self._output.clear()
        self.press(f"\x1b[200~{line}\x1b[201~")
        until(lambda: self.shows(line))
        self.press("\r")

    def wakeable(self):
        """The id of the idle Claude Code session that the daemon can wake, if there is one."""
        rows = self.machine.json("status")["live"]
        ready = [row for row in rows if row["wakeable"] and (row["agent"], row["state"]) == ("claude-code", "idle")]
        return ready[0]["conversation_id"] if ready else None

    def close(self):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._reader.join(5)
        os.close(self._keyboard)
