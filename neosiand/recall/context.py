"""What a session is told as it starts: its notes, where the last sessions left off, and its inbox."""

from collections.abc import Callable, Iterator
from datetime import datetime

from msgspec import Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, counted, label, quote_line
from neosiand.core.workspace import Workspace
from neosiand.index.catalog import Catalog, Session
from neosiand.mailbox.inbox import Inbox, Receipt
from neosiand.model.time import age
from neosiand.recall import digest
from neosiand.store.interface import turn_at

SESSIONS = 3
TURNS_LOOKED_AT = 12
MOST_NOTES = 50
PREVIEW = Budget(10_000)
HINT = "`neosianctl search WORDS` finds past work, and `neosianctl continue ID` prints a session."


class ContextResult(Struct):
    scope: str
    text: str


class StartContext:
    def __init__(self, workspace: Workspace, inbox: Inbox) -> None:
        self._workspace, self._inbox = workspace, inbox

    @operation("context", Access.READ)
    def context(self, caller: Caller, request: Request) -> ContextResult:
        view = self._workspace.projects.view(caller)
        return ContextResult(view.main.scope, self.render(view, PREVIEW)[0])

    def render(
        self, view: View, budget: Budget, session: str | None = None, *, compacted: bool = False, warning: str = ""
    ) -> tuple[str, Receipt]:
        """After a compaction a session is told of its own work only."""
        head = [f"# Shared memory for {view.main.scope}", QUOTING_RULE, HINT]
        if warning:
            head += ["## Warning: tell the user", quote_line(warning, 400)]
        budget = budget.less(head)
        inbox, receipt = self._inbox.preview(view, session, budget.share(0.4))
        budget = budget.less(inbox)
        with self._workspace.index.reading() as catalog:
            notes = _notes(catalog, view, budget.share(0.5))
            own = catalog.session(session) if session and compacted else None
            recent = [own] if own else [] if compacted else catalog.sessions(view.main.scope, SESSIONS)
            work = budget.less(notes).take(self._left_off(catalog, recent))
        return "\n".join([*head, *notes, *work, *inbox]), receipt

    def _left_off(self, catalog: Catalog, sessions: list[Session]) -> Iterator[str]:
        title = ["## Where we left off"]
        for session in sessions:
            record = session.record
            last = catalog.last_turn(record.conversation)
            store, scale = self._workspace.store, 1.0 if title else 0.4
            skipped = max(last - int(TURNS_LOOKED_AT * scale), 0)
            opening = turn_at(store, record.conversation, 1) if skipped else None
            blocks = digest.left_off(opening, list(store.turns(record.conversation, skipped)), record.worktree, scale)
            if first := next(blocks, None):
                yield "\n".join([*title, heading(session, last, self._workspace.clock), first])
                yield from blocks
                title = []


def heading(session: Session, turns: int, clock: Callable[[], datetime]) -> str:
    record = session.record
    facts = [age(session.updated_at, clock()), counted(turns, "turn")]
    facts += [f"branch {label(record.branch)}"] if record.branch else []
    return f"### {label(record.agent)} session {record.conversation} ({', '.join(facts)})"


def _notes(catalog: Catalog, view: View, budget: Budget) -> list[str]:
    """Each mount's newest notes. A mount leaves what it does not use of its share to the next."""
    lines: list[str] = []
    for number, mount in enumerate(view.mounts):
        if not (listed := catalog.notes(mount.scope, MOST_NOTES)):
            continue
        total = len(listed) if len(listed) < MOST_NOTES else catalog.count(mount.scope, "note")
        title, more = f"## Notes in /{mount.name}", f"These are the newest of {total:,}; search finds the others."
        room = budget.less(lines).share(1 / (len(view.mounts) - number)).less([title, more])
        described = (
            f"/{mount.name}/{note.path}: {'(redacted)' if note.redacted else note.description}" for note in listed
        )
        if kept := room.take(quote_line(line, 700) for line in described):
            lines += [title, *sorted(kept), *[more] * (len(kept) < total)]
    return lines
