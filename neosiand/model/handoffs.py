"""A departing session's note to whoever comes next.

Each waiting note is the document `handoffs/<key>` of the companion scope, until it is picked up. The newest is also
the scope's `handoff`, which is all that neosian knows of.
"""

import re
from datetime import datetime

from msgspec import Struct

from neosiand.model.sessions import field_lines, fields
from neosiand.model.time import iso

SLOT = "handoff"
FOLDER = "handoffs/"
PENDING = "pending"
# Both are protocol: a hook that records the tool's result finds them there.
RECORDED = "[handoff note recorded"
CONTINUING = "[continuing conversation"
RECORDED_AS = re.compile(re.escape(RECORDED) + r"(?: as ([A-Za-z0-9_-][A-Za-z0-9_.-]{0,127}))?")


class Handoff(Struct, frozen=True):
    author: str
    written: datetime
    note: str
    conversation: str | None = None
    status: str = PENDING

    @classmethod
    def parse(cls, content: str) -> "Handoff | None":
        _, head, note = [*re.split(r"\r?\n\r?\n", content, maxsplit=2), "", ""][:3]
        found = dict(fields(head))
        try:
            written = datetime.fromisoformat(found["written"])
            handoff = cls(found["from"], written, note.strip(), found.get("conversation"), found["status"])
        except (KeyError, ValueError):
            return None
        return handoff if written.tzinfo else None

    @property
    def key(self) -> str:
        """The time stands in while the session is not known."""
        return self.conversation or f"at-{self.written:%Y%m%d%H%M%S%f}"

    @property
    def path(self) -> str:
        return FOLDER + self.key

    def content(self) -> str:
        lines = [("from", self.author), ("written", iso(self.written)), ("status", self.status)]
        head = field_lines([*lines, ("conversation", self.conversation)])
        return f"# handoff from {self.author}\n\n{head}\n{self.note}\n"
