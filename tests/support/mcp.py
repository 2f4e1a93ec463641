"""A plain MCP client on a server's pipes, and a loopback HTTP front for tools that speak nothing else."""

import itertools
import json
import subprocess
import threading
import uuid
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from neosianctl.setup.commands import relay_command
from tests.support.machine import PATIENCE


class Stdio:
    """Runs the relay as setup registers it, unless it is given another command."""

    def __init__(self, machine, *command, agent=None, env=None, cwd=None):
        self.process = subprocess.Popen(
            command or relay_command(machine.home, agent),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cwd or machine.project,
            env=machine.env | (env or {}),
        )
        self._ids = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def read(self):
        line = self.process.stdout.readline()
        assert line, "the server has closed its output"
        return json.loads(line)

    def notify(self, method, /, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def send(self, method, /, **params):
        """The request's id."""
        number = next(self._ids)
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode())
        return number

    def ask(self, method, /, **params):
        number, answer = self.send(method, **params), self.read()
        assert answer["id"] == number and "result" in answer, answer
        return answer["result"]

    def initialize(self, name="pruner", revision="2025-11-25"):
        client = {"name": name, "version": "1"}
        result = self.ask("initialize", protocolVersion=revision, capabilities={}, clientInfo=client)
        self.notify("notifications/initialized")
        return result

    def call(self, tool, /, meta=None, failing=False, **arguments):
        """The result's texts."""
        result = self.ask("tools/call", name=tool, arguments=arguments, _meta=meta or {})
        assert result.get("isError", False) == failing, result
        return [block["text"] for block in result["content"]]


class HttpBridge(ThreadingHTTPServer):
    """Each HTTP session gets a relay of its own. Messages pass unchanged."""

    def __init__(self, machine):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.machine, self.relays, self.stack, self.lock = machine, {}, ExitStack(), threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        self.stack.close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, bridge = self.rfile.read(int(self.headers["Content-Length"])), self.server
        session = self.headers["Mcp-Session-Id"] or uuid.uuid4().hex
        with bridge.lock:
            if session not in bridge.relays:
                bridge.relays[session] = bridge.stack.enter_context(Stdio(bridge.machine))
            bridge.relays[session].write(body)
            answer = bridge.relays[session].process.stdout.readline() if "id" in json.loads(body) else b""
        self.send_response(200 if answer else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(answer)

    def do_GET(self):
        self.send_error(405)

    def log_message(self, *arguments):
        """Nothing is printed."""
