"""Where erased text still stands, because someone else said it too."""

import re
from collections.abc import Iterable, Iterator

import msgspec
import re2
from msgspec import Struct

from neosiand.capture.intake import Intake
from neosiand.core.workspace import Workspace
from neosiand.index.writer import turn_texts
from neosiand.model.documents import strings_in
from neosiand.privacy.scrub import scrub
from neosiand.store.interface import readable, turn_at

MOST_PASSAGES = 60  # of each kind
MOST_TURNS_READ = 3000
MOST_COPIES = 50
SHORTEST_LINE, LONGEST_LINE = 12, 120
# A word with both letters and digits, as keys, ids and passwords have.
_ODD_WORD = re.compile(r"\b(?=[\w-]{0,60}\d)(?=[\w-]{0,60}[^\W\d_])[\w-]{7,60}\b")


class Copy(Struct, omit_defaults=True):
    type: str  # `turn`, `open turn` or `document`
    conversation_id: str | None = None
    turn: int | None = None
    scope: str | None = None
    path: str | None = None


class Passages:
    """The telling parts of what is about to be erased: its lines and its odd words, up to a bound."""

    def __init__(self) -> None:
        self._lines: dict[str, None] = {}
        self._words: dict[str, None] = {}
        self.complete = True

    def add(self, text: str) -> None:
        lines = (line.strip()[:LONGEST_LINE].lower() for line in text.splitlines())
        self._keep(self._lines, (line for line in lines if len(line) >= SHORTEST_LINE))
        self._keep(self._words, (match[0].lower() for match in _ODD_WORD.finditer(text)))

    def all(self) -> list[str]:
        return [passage for passage in self._words | self._lines if passage.isprintable()]

    def _keep(self, kept: dict[str, None], found: Iterable[str]) -> None:
        for passage in found:
            if passage not in kept and len(kept) >= MOST_PASSAGES:
                self.complete = False
                return
            kept[passage] = None


def find_copies(workspace: Workspace, intake: Intake, passages: Passages) -> list[Copy]:
    """Clears `passages.complete` when it stops short."""
    copies: list[Copy] = []
    for copy in _copies(workspace, intake, passages) if passages.all() else ():
        if len(copies) == MOST_COPIES:
            passages.complete = False
            break
        copies.append(copy)
    return copies


def _copies(workspace: Workspace, intake: Intake, passages: Passages) -> Iterator[Copy]:
    pattern, store = re2.compile("|".join(map(re2.escape, passages.all())).encode()), workspace.store

    def holds(text: str) -> bool:
        return pattern.search(text.lower().encode(errors="replace")) is not None

    for scope in store.scopes():  # old versions are in no index
        for path in store.paths(scope):
            live = readable(store, scope, path)
            if any(holds(row.content) for row in store.versions(scope, path)) or (live and holds(live.content)):
                yield Copy("document", scope=scope, path=path)
    for session in list(intake.sessions.values()):
        if any(holds(text) for event in session.assembler.events for text in strings_in(msgspec.to_builtins(event))):
            yield Copy("open turn", conversation_id=session.id)
    read: set[int] = set()
    with workspace.index.reading() as catalog:
        for passage in passages.all():
            # The index holds scrubbed text, so a secret is looked for by what stands beside it.
            for entry in catalog.containing(scrub(passage).split(), None):
                if len(read) == MOST_TURNS_READ:
                    passages.complete = False
                    return
                if entry.type == "turn" and entry.id not in read:
                    read.add(entry.id)
                    if (turn := turn_at(store, entry.name, entry.turn)) and any(map(holds, turn_texts(turn))):
                        yield Copy("turn", conversation_id=entry.name, turn=entry.turn)
