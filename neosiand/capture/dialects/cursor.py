"""Cursor's hooks, as documented. Untested against the real client.

The gate has already opened the JSON that Cursor sends inside strings.
"""

import json
from datetime import datetime
from typing import Any

from neosiand.capture.dialects.base import Heard, Payload, arguments_of, result_text, text
from neosiand.capture.events import Compacted, Ended, Event, Prompt, Said, Started, Stopped, ToolUse
from neosiand.core.render import Budget, utf16_units
from neosiand.protocol.address import Home

# The prompt hook's context is undocumented, and a message that is handed out counts as read.
TAKE_CONTEXT = {"sessionStart", "postToolUse"}
STATUSES = {"aborted": "interrupted", "error": "failed"}
OUR_TOOLS = {
    "memory",
    "list_skills",
    "load_skill",
    "messages",
    "propose_identity",
    "recall_turn",
    "search_history",
    "search_memory",
    "memory_history",
    "continue_session",
    "handoff",
    "changes",
    "docs",
}


class Cursor:
    budget = Budget(10_000, utf16_units)

    def hear(self, payload: Payload, at: datetime) -> Heard:
        name, session = text(payload, "hook_event_name"), text(payload, "conversation_id")
        return Heard(name, session or text(payload, "session_id"), _event(name, payload, at), name in TAKE_CONTEXT)

    def client(
        self, payload: Payload, pid: int | None, given: dict[str, str], known: dict[str, str]
    ) -> tuple[int | None, dict[str, str]]:
        return pid, known

    def answer(self, heard: Heard, context: str, home: Home) -> str:
        if heard.name == "beforeSubmitPrompt":
            return json.dumps({"continue": True})
        return json.dumps({"additional_context": context} if context else {})


def mcp_name(server: str, tool: str) -> str:
    """Not every event names the server. A tool named like ours then counts as ours, so the store is not copied."""
    tool = tool.removeprefix("MCP:")
    server = server or ("neosian-memory" if tool in OUR_TOOLS else "")
    return f"mcp__{server}__{tool}" if server else tool


def _event(name: str, payload: Payload, at: datetime) -> Event | None:
    common: dict[str, Any] = {"at": at, "turn_id": text(payload, "generation_id") or None}
    tool = text(payload, "tool_name") or "unknown"

    def use(result: object, failed: bool) -> ToolUse:
        is_mcp = name == "afterMCPExecution" or tool.startswith("MCP:")
        called = mcp_name(text(payload, "mcp_server_name"), tool) if is_mcp else tool
        call_id, arguments = text(payload, "tool_use_id") or None, arguments_of(payload.get("tool_input"))
        return ToolUse(call_id, called, arguments, result_text(result), failed, **common)

    match name:
        case "sessionStart":
            return Started(awaited=False, **common)
        case "beforeSubmitPrompt":
            return Prompt(text(payload, "prompt"), **common)
        case "postToolUse" if not tool.startswith("MCP:"):  # some versions report an MCP call both ways
            return use(*_outcome(payload.get("tool_output")))
        case "afterMCPExecution":
            return use(*_outcome(payload.get("result_json")))
        case "postToolUseFailure":
            return use(payload.get("error_message"), True)
        case "afterAgentResponse":
            return Said(text(payload, "text"), races_stop=True, **common)
        case "stop":
            return Stopped(status=STATUSES.get(text(payload, "status")), races_answer=True, **common)
        case "preCompact":
            return Compacted("", **common)
        case "sessionEnd":
            return Ended(**common)
    return None


def _outcome(result: object) -> tuple[object, bool]:
    """What a tool said, without a command's envelope, and whether it failed."""
    if not isinstance(result, dict):
        return result, False
    failed = bool(result.get("isError") or result.get("exitCode"))
    printed = [result[key] for key in ("output", "stdout", "stderr") if isinstance(result.get(key), str)]
    return "\n".join(filter(None, printed)) if printed else result, failed
