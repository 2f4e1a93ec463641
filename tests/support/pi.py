"""The real Pi, run as a scratch user against the mock model."""

import json
import os
import pty
import subprocess
import threading
import uuid
from contextlib import contextmanager, suppress

from tests.support import tools
from tests.support.machine import PATIENCE, until


class Pi:
    def __init__(self, machine, model):
        self.machine = machine
        self.command = [tools.require("node"), tools.require("pi")]
        self.folder = machine.folder / ".pi/agent"
        self.extension = self.folder / "extensions/neosian-record.ts"
        scratch = machine.folder / "tmp"
        for folder in (self.folder, scratch):
            folder.mkdir(parents=True, exist_ok=True)
        provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "dummy"}
        models = {"providers": {"mock": provider | {"models": [{"id": "m"}]}}}
        settings = {"defaultProvider": "mock", "defaultModel": "m", "compaction": {"keepRecentTokens": 1}}
        (self.folder / "models.json").write_text(json.dumps(models))
        (self.folder / "settings.json").write_text(json.dumps(settings))
        self.env = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0", "TMPDIR": str(scratch)}

    def ask(self, prompt):
        """Run `pi -p` to its end, and return the answer."""
        done = self.machine.run(*self.command, "-p", prompt, env=self.env)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        return done.stdout.strip()

    @contextmanager
    def idle_session(self):
        with Rpc(self) as rpc:
            rpc.call("get_state")
            yield rpc

    @contextmanager
    def terminal(self):
        """Pi on a pseudo-terminal, whose screen is read and thrown away."""
        screen, keys = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), keys)
        env = self.machine.env | self.env | {"TERM": "xterm-256color"}

        def drain():
            with suppress(OSError), open(screen, "rb", buffering=0) as output:
                while output.read(1 << 16):
                    pass

        with subprocess.Popen(self.command, cwd=self.machine.project, env=env, **streams) as process:
            os.close(keys)
            threading.Thread(target=drain, daemon=True).start()
            try:
                yield process
            finally:
                process.kill()


class Rpc:
    """`pi --mode rpc`, which stays idle until it is left."""

    def __init__(self, pi):
        self.events = []
        self.process = subprocess.Popen(
            [*pi.command, "--mode", "rpc"],
            cwd=pi.machine.project,
            env=pi.machine.env | pi.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.events.append(json.loads(line))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process:
            self.process.stdin.close()
            try:
                self.process.wait(PATIENCE)
            finally:
                self.process.kill()
            self._reader.join()

    @property
    def id(self):
        return self.call("get_state")["sessionId"]

    def call(self, kind, **fields):
        key = uuid.uuid4().hex
        self.process.stdin.write(json.dumps({"id": key, "type": kind} | fields).encode() + b"\n")
        self.process.stdin.flush()
        response = until(lambda: next((e for e in self.seen("response") if e.get("id") == key), None))
        assert response["success"], response
        return response.get("data")

    def seen(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def settled(self, runs):
        until(lambda: len(self.seen("agent_settled")) >= runs)

    def ask(self, prompt):
        runs = len(self.seen("agent_settled"))
        self.call("prompt", message=prompt)
        self.settled(runs + 1)
