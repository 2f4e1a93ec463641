"""`sessions/<id>`: the document that ties a conversation to a scope."""

import re

from msgspec import Struct

from neosiand.protocol.text import one_line

_FIELD = re.compile(r"^- ([a-z ]+): (.*?)\r?$", re.MULTILINE)


class SessionRecord(Struct, kw_only=True):
    conversation: str
    agent: str = "unknown"
    started: str | None = None
    last_prompt: str | None = None
    turns: int = 0
    continues: list[str] = []
    branch: str | None = None
    worktree: str | None = None

    @classmethod
    def parse(cls, conversation: str, content: str) -> "SessionRecord":
        lines = fields(content)
        last = dict(lines)
        return cls(
            conversation=conversation,
            agent=last.get("agent", "unknown"),
            started=last.get("started"),
            last_prompt=None if last.get("last prompt") == "-" else last.get("last prompt"),
            turns=int(last["turns"]) if re.fullmatch("[0-9]{1,18}", last.get("turns", "")) else 0,
            continues=[value for key, value in lines if key == "continues"],
            branch=last.get("branch"),
            worktree=last.get("worktree"),
        )

    def content(self) -> str:
        lines = [
            ("agent", self.agent),
            ("conversation", self.conversation),
            ("started", self.started),
            ("last prompt", self.last_prompt or "-"),
            ("turns", str(self.turns)),
            *(("continues", parent) for parent in self.continues),
            ("branch", self.branch),
            ("worktree", self.worktree),
        ]
        return f"# {self.agent} session {self.conversation}\n\n{field_lines(lines)}"


def session_path(conversation: str) -> str:
    return f"sessions/{conversation}"


def first_line(prompt: str) -> str:
    return one_line(prompt.strip().partition("\n")[0], 200)


def fields(content: str) -> list[tuple[str, str]]:
    """The `- key: value` lines of a document."""
    return _FIELD.findall(content)


def field_lines(lines: list[tuple[str, str | None]]) -> str:
    return "".join(f"- {key}: {' '.join(value.splitlines())}\n" for key, value in lines if value)
