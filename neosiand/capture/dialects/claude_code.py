"""Claude Code's hooks."""

import json
from datetime import datetime
from typing import Any

from neosiand.capture.dialects.base import Heard, Payload, arguments_of, result_text, text
from neosiand.capture.events import Compacted, Ended, Event, Prompt, Said, Started, Stopped, ToolUse
from neosiand.core.render import Budget, utf16_units

TAKE_CONTEXT = {"SessionStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure"}
# An edit's result repeats its arguments and the whole file.
ECHOES = {"originalFile", "structuredPatch", "oldString", "newString", "content"}


class ClaudeCode:
    budget = Budget(10_000, utf16_units)

    def hear(self, payload: Payload, at: datetime) -> Heard:
        name, session = text(payload, "hook_event_name"), text(payload, "session_id")
        if "cursor_version" in payload:  # Cursor also runs Claude Code's hooks
            return Heard(name, session or text(payload, "conversation_id"), None)
        return Heard(name, session, _event(name, payload, at), name in TAKE_CONTEXT and not payload.get("agent_id"))

    def answer(self, heard: Heard, context: str) -> str:
        output = {"hookEventName": heard.name, "additionalContext": context}
        return json.dumps({"hookSpecificOutput": output}) if context else ""


def _event(name: str, payload: Payload, at: datetime) -> Event | None:
    agent = text(payload, "agent_id")
    subagent = f"{text(payload, 'agent_type') or 'agent'}:{agent}" if agent else None
    common: dict[str, Any] = {"at": at, "turn_id": text(payload, "prompt_id") or None, "subagent": subagent}
    answer = text(payload, "last_assistant_message")
    match name:
        case "SessionStart":
            return Started(compacted=payload.get("source") == "compact", **common)
        case "UserPromptSubmit":
            prompt = text(payload, "prompt") or text(payload, "user_prompt")
            return Prompt(prompt, typed=not prompt.startswith("<task-notification>"), **common)
        case "PostToolUse" | "PostToolUseFailure":
            failed = name == "PostToolUseFailure"
            result = _result(payload.get("error" if failed else "tool_response"))
            call_id, tool = text(payload, "tool_use_id") or None, text(payload, "tool_name") or "unknown"
            return ToolUse(call_id, tool, arguments_of(payload.get("tool_input")), result, failed, **common)
        case "SubagentStop" if payload.get("agent_type"):  # compactions and cache refreshes have no type
            return Said(answer, **common)
        case "PostCompact":
            return Compacted(text(payload, "compact_summary"), **common)
        case "Stop":
            return Stopped(answer, **common)
        case "StopFailure":
            return Stopped(answer or text(payload, "error"), "failed", **common)
        case "SessionEnd":
            return Ended(**common)
    return None


def _result(response: object) -> str:
    if isinstance(response, dict):
        if "stdout" in response and not response.get("isImage"):
            return "\n".join(filter(None, (text(response, "stdout"), text(response, "stderr"))))
        if isinstance(file := response.get("file"), dict) and isinstance(file.get("content"), str):
            return text(file, "content")
        if "structuredPatch" in response:
            response = {key: value for key, value in response.items() if key not in ECHOES}
    return result_text(response)
