"""The real OpenCode 1 or 2, run as a scratch user against the mock model: once, as a server, or in a terminal."""

import base64
import json
import socket
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlencode

import psutil

from tests.support import tools
from tests.support.claude import Terminal
from tests.support.machine import PATIENCE, until

OFFLINE = ("AUTOUPDATE", "MODELS_FETCH", "FREE_MODELS", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
PASSWORD = "dummy"
GREETING = "Good morning"
# The plugin looks for a process with a controlling terminal, as a shell gives one.
ON_TERMINAL = "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); os.execv(sys.argv[1], sys.argv[1:])"


class OpenCode:
    """Make it before running setup, which needs the folder that this makes."""

    def __init__(self, machine, model, major):
        self.machine, self.model, self.major = machine, model, major
        self.executable = tools.require(f"opencode{major}")
        self.shell = {1: "bash", 2: "shell"}[major]
        self.folder = machine.folder / ".config/opencode"
        for folder in (self.folder / "node_modules", machine.folder / "tmp"):
            folder.mkdir(parents=True, exist_ok=True)
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model.url}/v1", "apiKey": "dummy"},
            "models": {"m": {"limit": {"context": 128000, "output": 4096}}},
        }
        settings = {"model": "mock/m", "small_model": "mock/m", "share": "disabled", "permission": "allow"}
        package = {"dependencies": {"@opencode-ai/plugin": "*"}}  # or 1.x installs it before it loads a plugin
        for name, content in {
            "opencode.json": settings | {"provider": {"mock": provider}},
            "package.json": package,
            "package-lock.json": {"packages": {"": package}},
        }.items():
            (self.folder / name).write_text(json.dumps(content, indent=2))
        self.env = {f"OPENCODE_DISABLE_{name}": "1" for name in OFFLINE}
        self.env |= {"OPENCODE_SERVER_PASSWORD": PASSWORD, "TMPDIR": str(machine.folder / "tmp")}

    def ask(self, prompt, *arguments):
        """Run `opencode run` to its end, and return the session's id. 2.x needs `service()`, or `--standalone`."""
        done = self.machine.run(self.executable, "run", "--format", "json", *arguments, *prompt.split(), env=self.env)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return json.loads(done.stdout.splitlines()[0])["sessionID"]

    @contextmanager
    def server(self, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        command = [self.executable, "serve", "--port", str(port), *arguments]
        options = {"cwd": self.machine.project, "env": self.machine.env | self.env, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
        try:
            if "--service" in arguments:
                until((self.machine.folder / ".local/state/opencode/service.json").exists)
            else:
                assert any("listening" in line for line in process.stdout)
            yield Server(self, f"http://127.0.0.1:{port}")
        finally:
            self.kill(process)
            process.stdout.close()

    @contextmanager
    def service(self):
        """The background service of 2.x, on a port of its own. 1.x has none."""
        with ExitStack() as stack:
            if self.major == 2:
                stack.enter_context(self.server("--service"))
            yield

    @contextmanager
    def terminal(self, *arguments):
        """A terminal whose first turn is over. Its `session` is the id."""
        known = self.live()
        command = [sys.executable, "-c", ON_TERMINAL, self.executable, *arguments, "--prompt", GREETING]
        terminal = Terminal(self.machine, command, self.env)
        try:
            terminal.session = until(lambda: self.live().keys() - known).pop()
            until(lambda: self.machine.turns(terminal.session))
            yield terminal
        except BaseException:
            print(terminal.screen[-3000:])
            raise
        finally:
            self.kill(terminal.process)
            terminal.close()

    @contextmanager
    def idle_session(self):
        """A terminal, as OpenCode runs by default, that is idle and can be woken."""
        with self.service(), self.terminal() as terminal:
            self.until_wakeable(terminal.session)
            yield terminal

    def kill(self, process):
        """End a process with all that it started, but our daemon."""
        if process.poll() is None:
            for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.Error):
                    if member.pid != self.machine.pid():
                        member.kill()
        process.wait()

    def live(self):
        """For each live session, whether it is idle or busy, and whether it can be woken."""
        rows = self.machine.json("status").get("live") or ()
        return {row["conversation_id"]: (row["state"], row["wakeable"]) for row in rows if row["agent"] == "opencode"}

    def until_wakeable(self, session):
        until(lambda: self.live().get(session) == ("idle", True))

    def requests(self, text):
        """The agent's requests that hold the text. One without tools asks for a title or a summary."""
        return [request for request in self.model.requests if request.body.get("tools") and text in request.text]


class Server:
    """The HTTP interface of `opencode serve`."""

    def __init__(self, opencode, url):
        self.machine, self.major, self.url = opencode.machine, opencode.major, url

    def _call(self, path, body=None):
        query = urlencode({"directory": self.machine.project})
        url = f"{self.url}/session{path}?{query}" if self.major == 1 else f"{self.url}/api/session{path}"
        login = base64.b64encode(f"opencode:{PASSWORD}".encode()).decode()
        headers = {"Content-Type": "application/json", "Authorization": f"Basic {login}"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        data = None if body is None else json.dumps(body).encode()
        with opener.open(urllib.request.Request(url, data, headers), timeout=PATIENCE) as reply:
            return json.loads(reply.read() or "null")

    def new_session(self, agent="build"):
        if self.major == 1:
            return self._call("", {"agent": agent})["id"]
        return self._call("", {"location": {"directory": str(self.machine.project)}, "agent": agent})["data"]["id"]

    def prompt(self, session, text, agent="build"):
        """1.x takes the agent with each prompt, and 2.x with the session."""
        if self.major == 1:
            self._call(f"/{session}/prompt_async", {"agent": agent, "parts": [{"type": "text", "text": text}]})
        else:
            self._call(f"/{session}/prompt", {"text": text})

    def turn(self, session, text, agent="build"):
        """The turn as it was stored."""
        before = len(self.machine.turns(session))
        self.prompt(session, text, agent)
        return until(lambda: self.machine.turns(session)[before:])[0]

    def agents(self, session):
        """The agent that wrote each reply."""
        messages = self._call(f"/{session}/message")
        rows = [message["info"] for message in messages] if self.major == 1 else messages["data"]
        return [row["agent"] for row in rows if row.get("role", row.get("type")) == "assistant"]

    def abort(self, session):
        self._call(f"/{session}/{'abort' if self.major == 1 else 'interrupt'}", {})

    def compact(self, session):
        if self.major == 1:
            self._call(f"/{session}/summarize", {"providerID": "mock", "modelID": "m"})
        else:
            self._call(f"/{session}/compact", {})
