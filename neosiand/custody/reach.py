"""How far an erasure reaches in the store: from a turn or a note to each document that was made from it."""

import itertools
import os
from collections.abc import Callable, Container, Iterator
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from neosiand.core.workspace import Workspace
from neosiand.custody.copies import Passages
from neosiand.host import disk
from neosiand.index.writer import turn_texts
from neosiand.model import handoffs
from neosiand.model.documents import EDITOR, Version, companion, kind_of, parent_of, strings_in
from neosiand.model.handoffs import Handoff
from neosiand.model.sessions import SessionRecord, session_path
from neosiand.model.tools import own_tool
from neosiand.store.interface import Transaction, readable, turn_at

MOVE = timedelta(seconds=2)  # neosian moves between mounts in two steps, and so may an editor


class Job:
    """One erasure: what it has blanked on the way, and the passages to look for afterwards."""

    def __init__(self, workspace: Workspace, actor: str) -> None:
        self._workspace, self._store, self._actor = workspace, workspace.store, actor
        self.passages = Passages()
        self._followed: set[tuple[str, str, int]] = set()
        self.blanked: dict[tuple[str, str], None] = {}

    def conversation(self, transaction: Transaction, conversation: str, chosen: Container[int] | None) -> int:
        keys, spans, previous = {conversation}, [], datetime.min.replace(tzinfo=UTC)
        for turn in self._store.turns(conversation):
            if chosen is None or turn.turn in chosen:
                for done in turn.rounds():
                    if done.result and own_tool(done.call) and (match := handoffs.RECORDED_AS.search(done.result.text)):
                        keys.add(match[1] or conversation)
                        spans.append((previous, turn.created_at))
                for text in turn_texts(turn):
                    self.passages.add(text)
            previous = turn.created_at

        def is_ours(note: Handoff) -> bool:
            return note.key in keys and (chosen is None or any(start < note.written <= end for start, end in spans))

        matched = transaction.redact_turns(conversation, chosen, self._actor)
        path = session_path(conversation)
        with self._workspace.index.reading() as catalog:
            scopes = catalog.scopes_with(path), catalog.scopes_with(handoffs.FOLDER + conversation)
        for scope in scopes[0] if matched or chosen is None else ():
            self._session_document(transaction, scope, conversation, chosen)
        for scope in {*scopes[0], *filter(None, map(parent_of, scopes[1]))} if spans or chosen is None else ():
            self._handoffs(transaction, scope, keys, is_ours)
        self._spooled(conversation, everything=chosen is None)
        return len(matched)

    def note(self, transaction: Transaction, scope: str, path: str | None, mounted: list[str]) -> int:
        paths = self._store.paths(scope) if path is None else [path]
        for each in paths:
            rows, live = list(self._store.versions(scope, each)), readable(transaction, scope, each)
            if kind_of(scope, each) == "note":
                for text in dict.fromkeys(found.content for found in (live, *rows) if found):
                    self.passages.add(text)
                for text in strings_in(live.extra) if live else ():
                    self.passages.add(text)
            for where, earlier, versions in self._earlier_names(scope, rows, mounted):
                self._blank(transaction, where, earlier, versions)
        if path is None:
            transaction.redact(companion(scope), None, self._actor)
        elif path == handoffs.SLOT:
            for kept in self._store.paths(companion(scope)):
                if kept.startswith(handoffs.FOLDER):
                    self._blank(transaction, companion(scope), kept)
        return transaction.redact(scope, path, self._actor)

    def _earlier_names(
        self, scope: str, rows: list[Version], mounted: list[str]
    ) -> Iterator[tuple[str, str, set[int]]]:
        """A rename leaves the text in the old path's history. Only that life of the old path goes."""
        for row in (row for row in rows if row.action == "created" and row.content):
            with self._workspace.index.reading() as catalog:
                deletions = catalog.deletions(row.created_at - MOVE, row.created_at + MOVE)
            for where, path, number in deletions:
                earlier = [old for old in self._store.versions(where, path) if old.version <= number]
                if not earlier or (where, path) == (scope, row.path) or (where, path, number) in self._followed:
                    continue
                gone = earlier[-1]
                in_two_steps = where in mounted and gone.actor == row.actor and (where != scope or row.actor == EDITOR)
                if gone.content == row.content and (gone.created_at == row.created_at or in_two_steps):
                    self._followed.add((where, path, number))
                    life = _last_life(earlier)
                    yield where, path, {old.version for old in life}
                    yield from self._earlier_names(where, life, mounted)

    def _session_document(
        self, transaction: Transaction, scope: str, conversation: str, chosen: Container[int] | None
    ) -> None:
        """Each version has the first line of a prompt. After a partial erasure the session stays listed."""
        path = session_path(conversation)
        live = readable(transaction, scope, path)
        self._blank(transaction, scope, path)
        if chosen is not None and live and not live.redacted:
            record = SessionRecord.parse(conversation, live.content)
            last = turn_at(self._store, conversation, record.turns)
            kept = record.turns not in chosen and last and last.said("user")  # else its prompt is an earlier turn's
            transaction.write(
                scope, path, replace(record, last_prompt=record.last_prompt if kept else None).content(), self._actor
            )

    def _handoffs(
        self, transaction: Transaction, scope: str, keys: set[str], is_ours: Callable[[Handoff], bool]
    ) -> None:
        """A note is known by its time, which its versions share from before it was linked."""

        def history(*place: str) -> list[tuple[int, Handoff]]:
            return [
                (row.version, note)
                for row in self._store.versions(place[0], place[1])
                if (note := Handoff.parse(row.content))
            ]

        places = {(scope, handoffs.SLOT), *((companion(scope), handoffs.FOLDER + key) for key in keys)}
        own = {note.written: note for place in places for _, note in history(*place) if is_ours(note)}
        for note in own.values():
            self.passages.add(note.note)
            places.add((companion(scope), replace(note, conversation=None).path))
        for place in sorted(places):
            if versions := {version for version, note in history(*place) if note.written in own}:
                self._blank(transaction, *place, versions)

    def _spooled(self, conversation: str, *, everything: bool) -> None:
        """Events that never became turns: those set aside or half written, and any in neosian's own spool."""
        home = self._workspace.home
        if everything:
            disk.remove(f"{home.path}/spool/{conversation}.jsonl")
        for folder in filter(os.path.isdir, (home.spool, home.set_aside)):
            for entry in os.scandir(folder):
                dead = entry.is_file() and (folder == home.set_aside or entry.name.startswith("."))
                if dead and conversation.encode() in (disk.read(entry.path) or b""):
                    disk.remove(entry.path)

    def _blank(self, transaction: Transaction, scope: str, path: str, versions: set[int] | None = None) -> None:
        if transaction.redact(scope, path, self._actor, versions):
            self.blanked[scope, path] = None


def _last_life(rows: list[Version]) -> list[Version]:
    """Since the path was last created anew. Bringing back what had been deleted does not count as that."""
    pairs = enumerate(itertools.pairwise(rows), 1)
    births = [index for index, (old, new) in pairs if new.action == "created" and new.content != old.content]
    return rows[max(births, default=0) :]
