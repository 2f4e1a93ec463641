"""Codex's hooks, and what its processes tell of a session."""

import json
import os
import re
from contextlib import suppress
from datetime import datetime
from typing import Literal

import psutil
from msgspec.structs import replace

from neosiand.capture.dialects.base import Heard, Payload, text
from neosiand.capture.dialects.hook_events import hear, hook_output
from neosiand.capture.events import Prompt, ToolUse
from neosiand.core.render import Budget, utf8_bytes
from neosiand.model.messages import WAKE_MARK
from neosiand.protocol.address import Home
from neosiand.runtime import processes

NO_RESULT = "Codex reported no result: the call failed, was interrupted or was still running."
ONE_SHOT = {"exec", "e", "review", "queue", "sandbox"}
_PROGRAM = re.compile(r"codex(-(x86_64|aarch64)\S*)?")
_FAILED_PATCH = re.compile(r"Exit code: [1-9]")


class Codex:
    budget = Budget(10_000, utf8_bytes)

    def hear(self, payload: Payload, at: datetime) -> Heard:
        payload = payload | {"prompt_id": payload.get("turn_id")}
        if payload.get("hook_event_name") == "PreToolUse":  # all that we hear of most calls that fail
            heard = hear(payload | {"hook_event_name": "PostToolUseFailure", "error": NO_RESULT}, at)
            assert isinstance(heard.event, ToolUse)
            return Heard("PreToolUse", heard.session, replace(heard.event, provisional=True))
        heard = hear(payload, at)
        match event := heard.event:
            case ToolUse():
                failed, parent = _has_failed(event, payload.get("tool_response")), text(payload, "parent_tool_use_id")
                return heard._replace(event=replace(event, failed=failed, part_of=parent or None))
            case Prompt() if event.subagent:
                return heard._replace(event=replace(event, typed=False))
        return heard

    def client(
        self, payload: Payload, pid: int | None, given: dict[str, str], known: dict[str, str]
    ) -> tuple[int | None, dict[str, str]]:
        """The hook's parent holds the thread: a terminal, a one-shot run, or a server that many clients share."""
        name, parent, facts = text(payload, "hook_event_name"), given.get("parent", ""), dict(known)
        if parent.isdecimal() and (role := _role(int(parent))):
            pid, facts["role"] = int(parent), role
        if payload.get("agent_id"):
            return pid, facts
        if transcript := text(payload, "transcript_path"):
            facts["transcript"] = transcript
        if name == "Interrupt":
            facts["paused"] = "yes"
        elif name == "Stop":
            facts.pop("paused", None)
        typed = name == "UserPromptSubmit" and not text(payload, "prompt").startswith(WAKE_MARK)
        if typed and facts.get("role") == "server" and ("terminals" not in facts or has_lost_a_terminal(facts)):
            facts["terminals"] = json.dumps(_terminals(text(payload, "cwd")))
        return pid, facts

    def answer(self, heard: Heard, context: str, home: Home) -> str:
        return hook_output(heard, context)


def has_lost_a_terminal(facts: dict[str, str]) -> bool:
    return not all(map(processes.is_alive, json.loads(facts.get("terminals", "[]"))))


def _has_failed(use: ToolUse, response: object) -> bool:
    if isinstance(response, dict):
        return response.get("isError") is True
    return use.name == "apply_patch" and bool(_FAILED_PATCH.match(use.result))


def _role(pid: int) -> Literal["terminal", "server", "one-shot"] | None:
    """None for a process that is not Codex."""
    with suppress(psutil.Error, OverflowError):
        process = psutil.Process(pid)
        if _PROGRAM.fullmatch(process.name()):
            words = set(process.cmdline()[1:])
            return "one-shot" if words & ONE_SHOT else "server" if "app-server" in words else "terminal"
    return None


def _terminals(directory: str) -> list[processes.Process]:
    """Those that may show the session. A server does not say which does, but it is usually in the session's folder."""
    folders = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if _role(pid) == "terminal" and (process := processes.identify(pid)):
                folders[process] = psutil.Process(pid).cwd()
    here = os.path.realpath(directory)
    return [process for process, folder in folders.items() if folder == here] or list(folders)
