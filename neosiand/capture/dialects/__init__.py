"""Each client's hooks in our terms. Adding a client is one module and one line here."""

from neosiand.capture.dialects.adapter import Adapter
from neosiand.capture.dialects.base import Dialect
from neosiand.capture.dialects.claude_code import ClaudeCode
from neosiand.capture.dialects.codex import Codex
from neosiand.capture.dialects.cursor import Cursor
from neosiand.capture.dialects.muse_code import MuseCode
from neosiand.protocol.errors import Refusal

DIALECTS: dict[str, Dialect] = {
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "cursor": Cursor(),
    "muse-code": MuseCode(),
    "opencode": Adapter(),
    "pi": Adapter(),
}


def dialect_of(agent: str) -> Dialect:
    if agent not in DIALECTS:
        raise Refusal("value_error", f"unknown agent {agent[:40]!r}", f"use one of: {', '.join(DIALECTS)}")
    return DIALECTS[agent]
