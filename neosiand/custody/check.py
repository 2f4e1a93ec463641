"""`doctor`'s look at the store: whether each thing agrees with its history, and the repairs that lose nothing."""

import itertools
import os
import stat
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.workspace import Workspace
from neosiand.model.documents import Document, kind_of
from neosiand.model.sessions import SessionRecord
from neosiand.store.feed import Unit
from neosiand.store.interface import readable

MOST_ISSUES = 200
FIX = "run `neosianctl doctor --fix`"


class CheckRequest(Request):
    fix: bool = False


class Checked(Struct):
    documents: int = 0
    conversations: int = 0
    issues: list[str] = []
    fixed: list[str] = []


class Check:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._store = workspace, workspace.store

    @operation("check", Access.OPERATE, fresh=True)
    def check(self, caller: Caller, request: CheckRequest) -> Checked:
        report = Checked()
        for issue, fixable in self._issues(report, request.fix, caller.actor):
            listed = report.fixed if fixable and request.fix else report.issues
            if len(listed) < MOST_ISSUES:
                listed.append(f"{issue}; {FIX}" if fixable and not request.fix else issue)
        return report

    def _issues(self, report: Checked, fix: bool, actor: str) -> Iterator[tuple[str, bool]]:
        home, last_turns = self._workspace.home.path, {}
        if (mode := stat.S_IMODE(os.stat(home).st_mode)) & 0o077:
            if fix:
                os.chmod(home, mode & 0o700)
            yield f"other users can enter {home}", True
        for name in self._store.conversations():
            numbers = [turn.turn for turn in self._store.turns(name)]
            report.conversations, last_turns[name] = report.conversations + 1, max(numbers, default=0)
            if gap := _first_gap([0, *numbers]):
                yield (
                    f"conversation {name}: turn {gap[1]} follows turn {gap[0]}; restore turns.jsonl from a backup",
                    False,
                )
        for scope in self._store.scopes():
            for path in self._store.paths(scope):
                report.documents += 1
                self._store.absorb([Unit("document", scope, path)])  # a hand edit is no fault
                yield from self._history_issues(scope, path, document := readable(self._store, scope, path))
                if document and not document.redacted and kind_of(scope, path) == "session":
                    yield from self._session_issues(document, last_turns, fix, actor)

    def _history_issues(self, scope: str, path: str, document: Document | None) -> Iterator[tuple[str, bool]]:
        rows = list(self._store.versions(scope, path))
        if any(new.version <= old.version for old, new in itertools.pairwise(rows)):
            yield (
                f"{scope} {path}: its versions are out of order, as after a merge; correct its file in versions/",
                False,
            )
        # A writer may have come between the two reads.
        if document and rows and rows[-1].version == document.version and rows[-1].content != document.content:
            yield f"{scope} {path}: it differs from its newest version, and the store cannot be written", False

    def _session_issues(
        self, document: Document, last_turns: dict[str, int], fix: bool, actor: str
    ) -> Iterator[tuple[str, bool]]:
        record = SessionRecord.parse(document.path.removeprefix("sessions/"), document.content)
        if record.turns < (last := last_turns.get(record.conversation, 0)):
            if fix:
                with self._store.transaction() as transaction:
                    if transaction.read(document.scope, document.path) == document:
                        content = replace(record, turns=last).content()
                        transaction.write(document.scope, document.path, content, actor, at=document.updated_at)
            yield f"{document.scope} {document.path}: it counts {record.turns} turns of {last}", True
        elif record.turns and not self._store.stamp(Unit("conversation", record.conversation)):
            yield (
                f"{document.scope} {document.path}: its conversation is gone; `neosianctl backfill` may bring it back",
                False,
            )


def _first_gap(numbers: list[int]) -> tuple[int, int] | None:
    return next(((old, new) for old, new in itertools.pairwise(numbers) if new != old + 1), None)
