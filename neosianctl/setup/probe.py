"""Running this installation's hook and relay against a home that is thrown away."""

import json
import os
import subprocess
import uuid
from typing import Any

from neosianctl.client import Client
from neosianctl.setup import lifecycle
from neosianctl.setup.commands import hook_command, relay_command
from neosiand.protocol.address import Home
from neosiand.protocol.errors import Refusal

SECONDS = 30
PROMPT = "Is the quince ripe?"
REINSTALL = "install again with `make install`"


def run() -> dict[str, Any]:
    """`error` names the step that failed."""
    with lifecycle.throwaway_home() as home:
        folder = os.path.dirname(home.path)
        try:
            with Client(home, timeout=SECONDS, directory=folder, login="doctor", scope=None) as client:
                error = _hook_fault(client, folder) or _relay_fault(home, folder)
        except (Refusal, OSError, subprocess.SubprocessError) as failure:
            error = f"a trial in an empty home failed: {failure}"
    return {"success": not error, "error": error and f"{error}; {REINSTALL}"}


def _hook_fault(client: Client, folder: str) -> str | None:
    session = {"session_id": str(uuid.uuid4()), "cwd": folder}
    for event in ({"hook_event_name": "UserPromptSubmit", "prompt": PROMPT}, {"hook_event_name": "Stop"}):
        _feed(hook_command(client.home, "claude-code"), folder, session | event)
    return None if client.call("search", query=PROMPT)["hits"] else "a turn sent through the hook was not stored"


def _relay_fault(home: Home, folder: str) -> str | None:
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "doctor", "version": "1"}}
    messages: list[dict[str, object]] = [
        {"id": 1, "method": "initialize", "params": greeting},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "search_history", "arguments": {"query": "quince"}}},
    ]
    answers = _feed(relay_command(home), folder, *({"jsonrpc": "2.0"} | message for message in messages))
    return None if PROMPT in answers else "the MCP server did not find a stored turn"


def _feed(line: list[str], folder: str, *messages: object) -> str:
    text = "".join(f"{json.dumps(message)}\n" for message in messages)
    environment = {"USER": "doctor", "HOME": folder, "PATH": os.defpath}
    return subprocess.run(
        line,
        input=text,
        capture_output=True,
        encoding="utf-8",
        cwd=folder,
        env=environment,
        timeout=SECONDS,
        check=True,
    ).stdout
