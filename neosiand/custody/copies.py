"""Where erased text still stands, because someone else said it too."""

import re
from collections.abc import Iterable, Iterator

import msgspec
import re2
from msgspec import Struct

from neosiand.capture.intake import Intake
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog, Entry
from neosiand.index.writer import turn_texts
from neosiand.model.documents import strings_in
from neosiand.model.notes import without_bookkeeping
from neosiand.privacy.scrub import scrub
from neosiand.store.interface import readable, turn_at

MOST_LINES = MOST_ODD_WORDS = 60
MOST_WORDS_A_LINE = 60
TURNS_A_LOOKUP = 20
MOST_COPIES = 50
RUN, RUN_OF_LONG_WORDS, LONG_WORD, SHORTEST_LINE = 5, 3, 5, 8
# A word with both letters and digits, as keys, ids and passwords have.
_ODD_WORD = re.compile(r"\b(?=[\w-]{0,60}\d)(?=[\w-]{0,60}[^\W\d_])[\w-]{7,60}\b")
_SPACED = bytes(byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256))


class Copy(Struct, omit_defaults=True):
    type: str  # `turn`, `open turn`, `document` or `file`
    conversation_id: str | None = None
    turn: int | None = None
    scope: str | None = None
    path: str | None = None


class Passages:
    """The telling parts of what is about to be erased: its lines and its odd words, up to a bound."""

    def __init__(self) -> None:
        self.lines: dict[str, None] = {}
        self.odd_words: dict[str, None] = {}
        self.complete = True

    def add(self, text: str) -> None:
        text = without_bookkeeping(text)
        self._keep(self.lines, MOST_LINES, (line for line in text.splitlines() if len(line.strip()) >= SHORTEST_LINE))
        self._keep(self.odd_words, MOST_ODD_WORDS, (match[0] for match in _ODD_WORD.finditer(text)))

    def runs(self) -> Iterator[bytes]:
        """A short line counts whole. Of a longer one, any five words in a row do, or three long ones."""
        for words in map(_words, (*self.odd_words, *self.lines)):
            self.complete &= len(words) <= MOST_WORDS_A_LINE
            for start in range(min(len(words), MOST_WORDS_A_LINE)):
                few, more = words[start : start + RUN_OF_LONG_WORDS], words[start : start + RUN]
                if len(few) == RUN_OF_LONG_WORDS and min(map(len, few)) >= LONG_WORD:
                    yield b" ".join(few)
                elif (len(more) == RUN or start == 0) and len(run := b" ".join(more)) >= SHORTEST_LINE - 1:
                    yield run

    def _keep(self, kept: dict[str, None], most: int, found: Iterable[str]) -> None:
        for passage in found:
            if passage not in kept and len(kept) >= most:
                self.complete = False
                return
            kept[passage] = None


def find_copies(workspace: Workspace, intake: Intake, passages: Passages) -> list[Copy]:
    """Clears `passages.complete` when it stops short."""
    copies: list[Copy] = []
    for copy in _copies(workspace, intake, passages):
        if len(copies) == MOST_COPIES:
            passages.complete = False
            break
        copies.append(copy)
    return copies


def _copies(workspace: Workspace, intake: Intake, passages: Passages) -> Iterator[Copy]:
    if not (runs := set(passages.runs())):
        return
    options, store = re2.Options(), workspace.store
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, 64 << 20
    pattern = re2.compile(b"|".join(sorted(runs)), options)  # words and spaces need no escaping

    def holds(texts: Iterable[str]) -> bool:
        return any(pattern.search(b" ".join(_words(text))) for text in texts)

    for scope in store.scopes():  # old versions are in no index
        for path in store.paths(scope):
            live = readable(store, scope, path)
            if holds(row.content for row in store.versions(scope, path)) or (
                live and holds([live.content, *strings_in(live.extra)])
            ):
                yield Copy("document", scope=scope, path=path)
    yield from (Copy("file", path=place) for place, text in store.foreign_texts() if holds([text]))
    for session in list(intake.sessions.values()):
        if holds(strings_in(msgspec.to_builtins(session.assembler.events))):
            yield Copy("open turn", conversation_id=session.id)
    with workspace.index.reading() as catalog:
        for entry in dict.fromkeys(_candidates(catalog, passages)):
            if entry.type == "turn" and (turn := turn_at(store, entry.name, entry.turn)) and holds(turn_texts(turn)):
                yield Copy("turn", conversation_id=entry.name, turn=entry.turn)


def _candidates(catalog: Catalog, passages: Passages) -> Iterator[Entry]:
    """The index holds scrubbed text, so a secret is looked for by what stands beside it."""
    for passage in (*passages.odd_words, *passages.lines):
        yield from catalog.matches(scrub(passage)[:1000], None, TURNS_A_LOOKUP)


def _words(text: str) -> list[bytes]:
    return text.lower().encode(errors="replace").translate(_SPACED).split()
