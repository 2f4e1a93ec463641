"""The hook events that Claude Code named, which Codex and our adapters also use."""

import json
from datetime import datetime
from typing import Any

from neosiand.capture.dialects.base import Heard, Payload, arguments_of, result_text, text
from neosiand.capture.events import Compacted, Ended, Event, Prompt, Said, Started, Stopped, ToolUse

TAKE_CONTEXT = {"SessionStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure"}
# An edit's result repeats its arguments and the whole file.
ECHOES = {"originalFile", "structuredPatch", "oldString", "newString", "content"}


def hear(payload: Payload, at: datetime) -> Heard:
    name = text(payload, "hook_event_name")
    takes_context = name in TAKE_CONTEXT and not payload.get("agent_id") and not payload.get("no_context")
    return Heard(name, text(payload, "session_id"), _event(name, payload, at), takes_context)


def hook_output(heard: Heard, context: str, **more: object) -> str:
    output = ({"additionalContext": context} if context else {}) | more
    return json.dumps({"hookSpecificOutput": {"hookEventName": heard.name} | output}) if output else ""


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
        case "AssistantResponse":
            return Said(text(payload, "text"), **common)
        case "Interrupt":
            return Stopped(answer, "interrupted", **common)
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
