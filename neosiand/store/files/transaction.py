"""The rules of format 1 for each kind of change, applied to a draft."""

import uuid
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from neosiand.model import filenames
from neosiand.model.documents import (
    EDITOR,
    LARGEST_DOCUMENT,
    Action,
    Change,
    ChangeHead,
    Document,
    Redaction,
    Version,
)
from neosiand.model.turns import ChatMessage, Projection, Turn, TurnRedaction
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Event, Unit
from neosiand.store.files import envelope, layout, rows
from neosiand.store.files.aside import SetAside
from neosiand.store.files.draft import Draft
from neosiand.store.interface import ABSENT, conflict, not_found, occupied


class FileTransaction:
    def __init__(self, root: layout.Root, aside: SetAside, now: datetime, log_changes: bool) -> None:
        self._root, self._aside, self._now, self._log_changes = root, aside, now, log_changes
        self._draft = Draft(root, aside)
        self._events: dict[Unit, Event] = {}
        self._erased: list[str] = []

    def commit(self) -> list[Event]:
        self._draft.commit()
        for place in self._erased:
            self._aside.erase(place)
        return [event._replace(stamp=self._root.stamp(unit)) for unit, event in self._events.items()]

    # Documents

    def read(self, scope: str, path: str) -> Document | None:
        """The document, after any hand edit of it has become a version."""
        found, last = self._file(scope, path), self._last_version(scope, path)
        if last and last.path != path and last.path.lower() == path.lower():
            raise conflict(scope, path, "case_collision")
        if not envelope.is_edited(found, last):
            return found if isinstance(found, Document) else None
        if found is None:
            assert last
            self._removed(Document(scope, path, last.content, last.version, self._now, self._now), EDITOR)
            return None
        if last is None and isinstance(found, Document):  # moved or copied here: it only lacks a history
            self._append_version(found, "created", replace(found, actor=EDITOR, updated_at=self._now))
            self._log_change(scope, "document_created", path=path, version=found.version)
            return found
        live = last is not None and last.action != "deleted"
        edited = found if isinstance(found, Document) else Document(scope, path, found, 0, self._now, self._now)
        return self._store(replace(edited, actor=EDITOR, redacted=False), "modified" if live else "created")

    def write(
        self,
        scope: str,
        path: str,
        content: str,
        actor: str | None,
        expected: int | None = None,
        at: datetime | None = None,
    ) -> Document:
        if len(content) > LARGEST_DOCUMENT:
            raise Refusal("value_error", f"a document holds at most {LARGEST_DOCUMENT:,} characters", "split it")
        try:
            old = self.read(scope, path)
        except envelope.Unreadable as error:
            if error.newer or expected is not None:
                raise
            place = layout.document(scope, path)
            envelope.check_file(scope, path, self._draft.file(place))
            self._aside.keep(place, self._draft.read(place) or b"")
            old = None
        if expected is not None and expected != (old.version if old else ABSENT):
            reason = "document_absent" if not old else "version_mismatch" if expected else "destination_exists"
            raise conflict(scope, path, reason, expected or None, old.version if old else None)
        if old is None:
            return self._store(Document(scope, path, content, 0, at or self._now, self._now, actor), "created", at)
        return self._store(replace(old, content=content, actor=actor, redacted=False), "modified", at)

    def delete(self, scope: str, path: str, actor: str | None) -> bool:
        if old := self.read(scope, path):
            self._removed(old, actor)
        return old is not None

    def rename(self, scope: str, source: str, target: str, actor: str | None, into: str | None = None) -> Document:
        if (old := self.read(scope, source)) is None:
            raise not_found(scope, source)
        if self.read(into := into or scope, target):
            raise conflict(into, target, "destination_exists")
        new = replace(old, scope=into, path=target, version=0, created_at=self._now, actor=actor)
        if into != scope:
            self._removed(old, actor)
            return self._store(new, "created")
        gone, new = self._add_version(replace(old, actor=actor), "deleted"), self._add_version(new, "created")
        moved = {"path": target, "version": new.version, "previous_path": source, "previous_version": gone.version}
        self._log_change(scope, "document_renamed", **moved)
        return new

    def redact(self, scope: str, path: str | None, actor: str | None, versions: Container[int] | None = None) -> int:
        staged = (unit for unit in self._events if unit.name == scope)
        units = {Unit("document", scope, path)} if path is not None else {*self._root.scope_units(scope), *staged}
        count = sum(self._blank(unit, versions) for unit in sorted(units) if unit.kind == "document")
        if count:
            row = Redaction(created_at=self._now, actor=actor, path=path, count=count)
            self._draft.append(layout.trail(scope), rows.encode(row))
            self._rewritten(Unit("trail", scope))
            self._log_change(scope, "document_erased" if path else "scope_erased", path=path)
        return count

    def restore_scope(
        self, scope: str, documents: Iterable[Document], versions: Iterable[Version], trail: Iterable[Redaction]
    ) -> None:
        if self._root.scope_units(scope) or self._root.stamp(Unit("trail", scope)):
            raise conflict(scope, None, "target_occupied")
        for document in documents:
            self._draft.put(layout.document(scope, document.path), envelope.encode(document))
            self._rewritten(Unit("document", scope, document.path))
        for version in versions:
            self._draft.append(layout.versions(scope, version.path), rows.encode(version))
            self._rewritten(Unit("document", scope, version.path))
        for redaction in trail:
            self._draft.append(layout.trail(scope), rows.encode(redaction))
            self._rewritten(Unit("trail", scope))
        self._start_changes(scope, "restored")

    def absorb(self, unit: Unit) -> None:
        """Mend a unit's logs, make a version of a hand edit, and give a stray Markdown file a legal path."""
        if unit.kind == "stray":
            self._adopt(unit)
            return
        for place in layout.places(unit):
            if place.endswith(".jsonl"):
                self._draft.mend(place)
        if unit.kind == "document":
            self.read(unit.name, unit.path)

    def _adopt(self, stray: Unit) -> None:
        (place,), scope = layout.places(stray), stray.name
        if (found := self._decode(scope, stray.path, place)) is None:
            return
        title = filenames.title_of(stray.path)
        content, extra = (found.content, found.extra) if isinstance(found, Document) else (found, {})
        for path in filenames.legal_paths(title):
            old = self.read(scope, path)
            if old is None or old.extra.get("title") == title:  # the same file, saved again under its old name
                base = old or Document(scope, path, "", 0, self._now, self._now)
                extra = base.extra | extra | {"title": title}
                new = replace(base, content=content, actor=EDITOR, redacted=False, extra=extra)
                self._store(new, "modified" if old else "created")
                self._draft.put(place, None)
                self._rewritten(stray)
                return

    def _file(self, scope: str, path: str) -> Document | str | None:
        return self._decode(scope, path, layout.document(scope, path))

    def _decode(self, scope: str, path: str, place: str) -> Document | str | None:
        envelope.check_file(scope, path, self._draft.file(place))
        data = self._draft.read(place)
        return None if data is None else envelope.decode(scope, path, data)

    def _last_version(self, scope: str, path: str) -> Version | None:
        return next(rows.decode_all(self._draft.backwards(layout.versions(scope, path)), Version), None)

    def _store(self, document: Document, action: Action, at: datetime | None = None) -> Document:
        document = self._add_version(document, action, at)
        self._log_change(document.scope, f"document_{action}", path=document.path, version=document.version)
        return document

    def _removed(self, document: Document, actor: str | None) -> None:
        self._store(replace(document, actor=actor), "deleted")

    def _add_version(self, document: Document, action: Action, at: datetime | None = None) -> Document:
        number = max(document.version, self._last_number(layout.versions(document.scope, document.path), "version"))
        document = replace(document, version=number + 1, updated_at=at or self._now)
        self._append_version(document, action, document)
        data = None if action == "deleted" else envelope.encode(document)
        self._draft.put(layout.document(document.scope, document.path), data)
        return document

    def _append_version(self, document: Document, action: Action, logged: Document) -> None:
        kept = {key: getattr(logged, key) for key in ("path", "version", "content", "actor", "redacted")}
        row = Version(action=action, created_at=logged.updated_at, **kept)
        self._draft.append(layout.versions(document.scope, document.path), rows.encode(row))
        self._gained(Unit("document", document.scope, document.path), row, None if action == "deleted" else document)

    def _blank(self, unit: Unit, versions: Container[int] | None) -> bool:
        place, history = layout.places(unit)
        try:
            document = self.read(unit.name, unit.path)
        except envelope.Unreadable:
            number = max(self._last_number(history, "version"), 1)
            document = Document(unit.name, unit.path, "", number, self._now, self._now)
        if document and versions is not None and document.version not in versions:
            document = None
        if document:
            self._draft.put(place, envelope.encode(replace(document, content="", redacted=True, extra={})))
        blanked = self._rewrite(history, "version", versions, lambda row: row | {"content": "", "redacted": True})
        self._erased.append(place)
        self._rewritten(unit)
        return bool(document or blanked)

    # The change log

    def prune_changes(self, scope: str, head: ChangeHead, through: int) -> None:
        self._draft.put(layout.change_head(scope), msgspec.json.encode(replace(head, floor=through)))
        for sequence in range(head.floor + 1, through + 1):
            self._draft.put(layout.change(scope, sequence), None)

    def _log_change(self, scope: str, kind: str, **fields: Any) -> None:
        try:
            head = msgspec.json.decode(self._draft.read(layout.change_head(scope)) or b"", type=ChangeHead)
        except msgspec.DecodeError:  # none yet, or damaged: readers learn of it from the new stream
            head = self._start_changes(scope, "tracking_started")
        self._put_change(scope, head, kind, **fields)

    def _start_changes(self, scope: str, reason: str) -> ChangeHead:
        head = ChangeHead(stream=str(uuid.uuid4()), sequence=0, floor=0)
        return self._put_change(scope, head, "scope_reset", reason=reason)

    def _put_change(self, scope: str, head: ChangeHead, kind: str, **fields: Any) -> ChangeHead:
        head = replace(head, sequence=head.sequence + 1)
        fields |= {"id": f"{head.stream}:{head.sequence}", "stream": head.stream, "sequence": head.sequence}
        change = Change(scope=scope, kind=f"state.{kind}", created_at=self._now, **fields)
        if self._log_changes:
            self._draft.put(layout.change(scope, head.sequence), msgspec.json.encode(change))
            self._draft.put(layout.change_head(scope), msgspec.json.encode(head))
        return head

    # Conversations

    def append_turn(
        self, conversation: str, messages: Sequence[ChatMessage], actor: str | None, at: datetime | None = None
    ) -> Turn:
        if not messages:
            raise Refusal("value_error", "a turn needs at least one message")
        place = layout.conversation(conversation)
        turn = Turn(self._last_number(place, "turn") + 1, at or self._now, list(messages), actor)
        self._draft.append(place, rows.encode(turn))
        self._gained(Unit("conversation", conversation), turn)
        return turn

    def append_projections(self, conversation: str, projections: Sequence[Projection]) -> None:
        if any(projection.span > projection.turn for projection in projections):
            raise Refusal("value_error", "a projection cannot cover turns before the first")
        for projection in projections:
            self._draft.append(layout.conversation(conversation, "projections"), rows.encode(projection))

    def redact_turns(self, conversation: str, turns: Container[int] | None, actor: str | None) -> list[int]:
        def blank_projection(row: dict[str, Any]) -> dict[str, Any]:
            covered = range(row["turn"] - row.get("span", 1) + 1, row["turn"] + 1)
            return row | {"text": ""} if any(number in covered for number in matched) else row

        place = layout.conversation(conversation)
        matched = sorted(set(self._rewrite(place, "turn", turns, lambda row: row | {"messages": [], "redacted": True})))
        if matched:
            self._rewrite(layout.conversation(conversation, "projections"), "turn", None, blank_projection)
            row = TurnRedaction(created_at=self._now, actor=actor, turns=matched)
            self._draft.append(layout.conversation(conversation, "redactions"), rows.encode(row))
        self._rewritten(Unit("conversation", conversation))
        return matched

    def restore_conversation(
        self,
        conversation: str,
        turns: Iterable[Turn],
        projections: Iterable[Projection],
        trail: Iterable[TurnRedaction],
    ) -> None:
        if any(self._last_number(layout.conversation(conversation, log), "turn") for log in ("turns", "projections")):
            raise occupied(conversation)
        for log, given in (("turns", turns), ("projections", projections), ("redactions", trail)):
            for row in given:
                self._draft.append(layout.conversation(conversation, log), rows.encode(row))
        self._rewritten(Unit("conversation", conversation))

    # Logs and events

    def _last_number(self, place: str, key: str) -> int:
        numbers = (rows.number_of(line, key) for line in self._draft.backwards(place))
        return next(filter(None, numbers), 0)

    def _rewrite(
        self, place: str, key: str, chosen: Container[int] | None, blank: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> list[int]:
        """Blank the chosen rows, keeping unknown keys. A damaged line goes too, unless it is clearly another's."""
        self._draft.mend(place)
        self._erased.append(place)
        old = self._draft.read(place) or b""
        lines, matched = [], []
        for line in old.splitlines(keepends=True):
            number = rows.number_of(line, key)
            if number is not None and chosen is not None and number not in chosen:
                lines.append(line)
            elif number is not None and (fields := rows.fields_of(line)):
                lines.append(rows.line_of(blank(fields)))
                matched.append(number)
        if (new := b"".join(lines)) != old:
            self._draft.put(place, new)
        return matched

    def _gained(self, unit: Unit, row: Version | Turn, document: Document | None = None) -> None:
        event = self._events.get(unit) or Event(unit, "", before=self._root.stamp(unit))
        self._events[unit] = event._replace(rows=[*event.rows, row], document=document)

    def _rewritten(self, unit: Unit) -> None:
        self._events[unit] = Event(unit, "")
