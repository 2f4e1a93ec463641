"""`demo`: the main job, through the real hook and a real daemon, in a home that is thrown away."""

import json
import os
import subprocess
import sys
import time
import uuid
from datetime import datetime
from typing import Any

from neosianctl.client import Client
from neosianctl.command import Command
from neosianctl.output import emit, say
from neosianctl.setup import lifecycle
from neosianctl.setup.commands import hook_command
from neosiand.protocol.errors import Refusal

REQUEST = "The frost alert fires twice on row 2. Can you fix it?"
ANSWER = "The alert had no hysteresis, so a reading near 1 °C tripped it again. I added a 0.5 °C band; all tests pass."
QUESTION = "why did alerts fire twice"
REMINDER = "Check the row 4 sensor"


def do_demo(command: Command) -> None:
    """Record a scripted session, resume it, search it and be reminded. It needs no client and no key.

    example: neosianctl demo
    """
    options = command.parse()
    with lifecycle.throwaway_home() as home:
        os.mkdir(project := f"{os.path.dirname(home.path)}/orchard")
        with Client(home, directory=project, login="demo", scope=None) as client:
            shown = _play(client, project)
    if REQUEST not in shown["context"] or not shown["hits"] or REMINDER not in shown["reminder"]:
        raise Refusal("internal_error", "the demo did not get back what it recorded", "run `make test` in the checkout")
    return emit(shown) if options.json else _tell(shown)


def _play(client: Client, project: str) -> dict[str, Any]:
    def hook(session: str, event: str, **fields: object) -> str:
        payload = json.dumps({"session_id": session, "cwd": project, "hook_event_name": event, **fields})
        line = hook_command(client.home, "claude-code")
        done = subprocess.run(line, input=payload, capture_output=True, text=True, env={"USER": "demo"}, check=True)
        return str(json.loads(done.stdout)["hookSpecificOutput"].get("additionalContext", "")) if done.stdout else ""

    first, second, tests = str(uuid.uuid4()), str(uuid.uuid4()), {"command": "pytest -q"}
    due = datetime.fromisoformat(client.call("remind", text=REMINDER, after="1s")["due_at"]).timestamp()
    hook(first, "UserPromptSubmit", prompt=REQUEST)
    hook(first, "PostToolUseFailure", tool_name="Bash", tool_input=tests, error="1 failed: test_alert_fires_once")
    hook(first, "PostToolUse", tool_name="Edit", tool_input={"file_path": f"{project}/alerts/frost.py"})
    hook(first, "PostToolUse", tool_name="Bash", tool_input=tests, tool_response="12 passed")
    hook(first, "Stop", last_assistant_message=ANSWER)
    hook(first, "SessionEnd")
    context, hits = hook(second, "SessionStart", source="startup"), client.call("search", query=QUESTION)["hits"]
    time.sleep(max(due - time.time(), 0))
    reminder = hook(second, "UserPromptSubmit", prompt="What is next?")
    return {"context": context, "hits": hits, "reminder": reminder or context}


def _tell(shown: dict[str, Any]) -> None:
    hits = "\n".join(f"[{hit['conversation_id']} #{hit['turn']}] {hit['snippet']}" for hit in shown["hits"])
    steps = {
        "1. A session is recorded through the hook": f"You: {REQUEST}\nAgent: {ANSWER}",
        "2. The next session opens on this": shown["context"],
        f"3. neosianctl search {QUESTION}": hits,
        f'4. neosianctl remind "{REMINDER}" --in 1s, and the model reads': shown["reminder"],
    }
    for title, body in steps.items():
        print(f"\x1b[1m{title}\x1b[0m" if sys.stdout.isatty() else title)
        say("".join(f"   {line}\n" for line in body.splitlines()))
    say("The demo's home is gone again. `neosianctl setup --write` connects your own clients.")
