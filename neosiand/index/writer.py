"""Bringing the catalog and the text index up to date with one unit of the store."""

import json
import zlib
from collections.abc import Iterable
from functools import cache

import apsw
import msgspec

from neosiand.index import notes, text
from neosiand.index.feeder import Feeder
from neosiand.model.documents import Document, Version, kind_of, strings_in
from neosiand.model.messages import Message
from neosiand.model.notes import facts_of, handle
from neosiand.model.sessions import SessionRecord
from neosiand.model.time import to_micros
from neosiand.model.tools import files_touched, own_tool
from neosiand.model.turns import Turn
from neosiand.privacy.scrub import scrub
from neosiand.protocol.errors import Refusal
from neosiand.runtime import database
from neosiand.store.feed import Event, Unit
from neosiand.store.interface import Store

MOST_PROBLEMS = 3
KEPT_NEWS = 50_000
_NEWS = {"note": "document", "handoff": "document", "message": "message"}


class Writer:
    """The caller owns the transaction. An inherited store never passed the gate, so all text is scrubbed here."""

    def __init__(self, db: apsw.Connection, store: Store, feeder: Feeder) -> None:
        self._db, self._store, self._feeder = db, store, feeder
        self._groups: dict[str, int] = {}
        self._announcing = db.execute("SELECT open FROM news_stream").get  # a first reading of the store is no news
        self._told: set[tuple[int, str, int | None]] = set()  # rows of the unit in hand that were known before
        self._scrub_name = cache(scrub)  # actors and paths repeat
        self._ledger: list[tuple[object, ...]] = []  # these three wait for `_write_rows`
        self._news: list[tuple[object, ...]] = []
        self._touches: list[tuple[object, ...]] = []

    def apply(self, event: Event) -> None:
        unit, key = event.unit, _key(event.unit)
        known = self._db.execute("SELECT stamp, problem FROM units WHERE (kind, name, path) = (?, ?, ?)", key).get
        stamp, problem = known or ("", None)
        problems: list[str] = []
        self._told.clear()
        if event.before == stamp and problem is None:
            stamp = event.stamp
            try:
                self._extend(event, problems)
            finally:
                self._write_rows()
        elif stamp != (stamp := self._store.stamp(unit)) or problem:
            blanked = self._blanked(unit) if known else 0
            try:
                self._read_again(unit, problems)
            except BrokenPipeError:  # the analyst's, not the store's
                raise
            except (Refusal, OSError) as error:
                problems.append(f"{error.message}; {error.hint}" if isinstance(error, Refusal) else str(error))
            finally:
                self._write_rows()
            if known and self._blanked(unit) > blanked:
                self._db.execute("REPLACE INTO unpurged VALUES (1)")
            if self._store.stamp(unit) != stamp:  # it changed as we read, so its next event cannot be added on
                stamp = "unsettled"
        else:
            return
        if stamp:
            problem = scrub("; ".join(problems[:MOST_PROBLEMS])) or None
            self._db.execute("REPLACE INTO units VALUES (?, ?, ?, ?, ?)", (*key, stamp, problem))
        else:
            self._db.execute("DELETE FROM units WHERE (kind, name, path) = (?, ?, ?)", key)

    def _write_rows(self) -> None:
        database.insert_new(self._db, "ledger", self._ledger)
        database.insert_new(self._db, "touches", self._touches)
        if self._news:
            database.insert_new(self._db, "news(type, at, event, actor, path, number, name)", self._news)
            self._db.execute("DELETE FROM news WHERE sequence <= ?", (self._db.last_insert_rowid() - KEPT_NEWS,))
        self._ledger, self._news, self._touches = [], [], []

    def _blanked(self, unit: Unit) -> int:
        query = "SELECT count(*) FROM ledger WHERE (name, unit) = (?, ?) AND redacted"
        return 0 if unit.kind == "stray" else int(self._db.execute(query, (unit.name, unit.path)).get)

    def _extend(self, event: Event, problems: list[str]) -> None:
        unit = event.unit
        self._add_versions(unit, (row for row in event.rows if isinstance(row, Version)))
        self._add_turns(unit.name, (row for row in event.rows if isinstance(row, Turn)), {})
        if unit.kind == "document":
            self._set_document(unit, event.document, problems)

    def _read_again(self, unit: Unit, problems: list[str]) -> None:
        name = unit.name
        if unit.kind == "stray":
            problems.append("it could not become a note, which takes Markdown in UTF-8 in a writable folder")
            return
        if told := set(self._db.execute("SELECT at, event, number FROM ledger WHERE (name, unit) = (?, ?)", unit[1:])):
            self._told = told
            self._db.execute("DELETE FROM ledger WHERE (name, unit) = (?, ?)", unit[1:])
            self._db.execute("DELETE FROM comings WHERE (scope, path) = (?, ?)", unit[1:])
        if unit.kind == "trail":
            for row in self._store.redactions(name, problems.append):
                self._log(unit, to_micros(row.created_at), "redacted", row.actor, row.path, detail=row.count)
        elif unit.kind == "document":
            document = None
            try:
                self._add_versions(unit, self._store.versions(name, unit.path, problems.append))
                document = self._store.read(name, unit.path)
            finally:
                self._set_document(unit, document, problems)
        else:
            old = self._entries(name, "")
            self._add_turns(name, self._store.turns(name, 0, problems.append), old)
            self._remove(entry for entry, _ in old.values())
            for act in self._store.turn_redactions(name, problems.append):
                self._log(unit, to_micros(act.created_at), "redacted", act.actor, detail=json.dumps(act.turns))

    def _add_versions(self, unit: Unit, versions: Iterable[Version]) -> None:
        for row in versions:
            self._log(unit, to_micros(row.created_at), row.action, row.actor, unit.path, row.version, row.redacted)
            if row.action != "modified" and not row.redacted and kind_of(unit.name, unit.path) == "note":
                change = (
                    row.action == "created",
                    to_micros(row.created_at),
                    zlib.crc32(row.content.encode(errors="replace")),
                )
                self._db.execute(
                    "REPLACE INTO comings VALUES (?, ?, ?, ?, ?, ?)", (*unit[1:], *change, handle(unit.path))
                )

    def _add_turns(self, conversation: str, turns: Iterable[Turn], old: dict[int, tuple[int, int]]) -> None:
        """Entries of `old` that are still right are taken out of it."""
        unit = Unit("conversation", conversation)
        for turn in turns:
            at = to_micros(turn.created_at)
            self._log(unit, at, "turn", turn.actor, None, turn.turn, turn.redacted)
            if not turn.redacted and (
                entry := self._set_entry("turn", unit, turn.turn, at, turn.actor, *turn_texts(turn), old)
            ):
                files = {self._scrub_name(path): changed for path, changed in files_touched(turn.rounds()).items()}
                self._touches += [(entry, path, path.rpartition("/")[2], files[path]) for path in files]

    def _set_document(self, unit: Unit, document: Document | None, problems: list[str]) -> None:
        place = scope, path = unit.name, unit.path
        kind = kind_of(scope, path)
        if kind in ("session", "link"):
            self._set_session(unit, None if document is None or document.redacted else document)
        old = self._entries(scope, path) if kind in ("note", "message") else {}
        if kind == "note":
            self._count_note(unit, document is not None and not document.redacted)
            notes.forget(self._db, place)
        if kind == "message":
            self._db.execute("DELETE FROM messages WHERE (scope, path) = (?, ?)", place)
        if document is None:
            self._db.execute("DELETE FROM documents WHERE (scope, path) = (?, ?)", place)
        else:
            at = to_micros(document.updated_at)
            if kind == "note" and not document.redacted:
                content, metadata = scrub(document.content), " ".join(strings_in(document.extra))
                notes.remember(self._db, document, facts := facts_of(content))
                problems += facts.problems
                self._set_entry("document", unit, 0, at, document.actor, f"{path} {metadata}\n{content}", "", old)
            elif kind == "message" and not document.redacted:
                self._set_message(unit, document, old, problems)
            row = (*place, kind, at, document.redacted)
            self._db.execute("REPLACE INTO documents VALUES (?, ?, ?, ?, ?)", row)
        self._remove(entry for entry, _ in old.values())

    def _count_note(self, unit: Unit, exists: bool) -> None:
        existed = self._db.execute("SELECT count(*) FROM notes WHERE (scope, path) = (?, ?)", unit[1:]).get
        folder = unit.path.partition("/")[0] if "/" in unit.path else ""
        query = "INSERT INTO folders VALUES (?, ?, ?3) ON CONFLICT DO UPDATE SET notes = notes + ?3"
        self._db.execute(query, (unit.name, folder, exists - existed))

    def _set_session(self, unit: Unit, document: Document | None) -> None:
        scope, (folder, child, *rest) = unit.name, unit.path.split("/")
        self._db.execute("DELETE FROM lineage WHERE (scope, path) = (?, ?)", (scope, unit.path))
        parents = rest[:1] if document and folder != "sessions" else []
        if folder == "sessions" and not rest:
            self._db.execute("DELETE FROM sessions WHERE (scope, conversation) = (?, ?)", (scope, child))
            if document and "- conversation: " in document.content:
                record = SessionRecord.parse(child, scrub(document.content))
                parents = record.continues
                row = (scope, child, self._group(child), to_micros(document.updated_at), msgspec.json.encode(record))
                self._db.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", row)
        for parent in parents:
            self._db.execute("REPLACE INTO lineage VALUES (?, ?, ?, ?)", (scope, child, parent, unit.path))

    def _set_message(
        self, unit: Unit, document: Document, old: dict[int, tuple[int, int]], problems: list[str]
    ) -> None:
        try:
            message = Message.parse(document)
        except ValueError as error:
            problems.append(f"it is not a message, as {error}; only messages belong under messages/")
            return
        message.body, message.outcome = scrub(message.body), message.outcome and scrub(message.outcome)
        times = (message.due_at, *(message.unread_span() or (None, None)), message.wake_from())
        row = (unit.name, unit.path, message.status, *(time and to_micros(time) for time in times), message.about)
        self._db.execute(
            "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, msgspec.json.encode(message))
        )
        at = to_micros(message.created_at)
        self._set_entry("message", unit, 0, at, message.actor, message.search_text(), "", old)

    def _set_entry(
        self,
        kind: str,
        unit: Unit,
        turn: int,
        at: int,
        actor: str | None,
        prose: str,
        bulk: str,
        old: dict[int, tuple[int, int]],
    ) -> int | None:
        """The new entry's id. None when the old one is still right."""
        checksum = zlib.crc32(f"{at}{actor}{prose}{bulk}".encode(errors="replace"))
        if turn in old and old[turn][1] == checksum:
            del old[turn]
            return None
        row = (kind, unit.name, unit.path, turn, at, actor and self._scrub_name(actor), checksum)
        self._db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
        entry = self._db.last_insert_rowid()
        self._feeder.add(self._db, entry, self._group(unit.name), prose, bulk)
        return entry

    def _entries(self, name: str, path: str) -> dict[int, tuple[int, int]]:
        """By turn, each entry's id and checksum. Where a damaged log repeats a number, the others go."""
        found: dict[int, tuple[int, int]] = {}
        query = "SELECT turn, id, checksum FROM entries WHERE (name, path) = (?, ?)"
        for turn, entry, checksum in list(self._db.execute(query, (name, path))):
            if found.setdefault(turn, (entry, checksum))[0] != entry:
                self._remove([entry])
        return found

    def _remove(self, entries: Iterable[int]) -> None:
        if ids := list(entries):
            self._feeder.flush(self._db)
            text.remove(self._db, ids)
            for table, key in (("entries", "id"), ("touches", "entry"), ("vectors", "entry"), ("unembedded", "entry")):
                self._db.executemany(f"DELETE FROM {table} WHERE {key} = ?", zip(ids, strict=True))

    def _group(self, name: str) -> int:
        if name not in self._groups:
            query = "INSERT OR IGNORE INTO groups VALUES (NULL, ?); SELECT id FROM groups WHERE name = ?"
            self._groups[name] = self._db.execute(query, (name, name)).get
        return self._groups[name]

    def _log(
        self,
        unit: Unit,
        at: int,
        event: str,
        actor: str | None,
        path: str | None = None,
        number: int | None = None,
        redacted: bool = False,
        detail: int | str | None = None,
    ) -> None:
        row = (unit.name, unit.path, at, event, actor and self._scrub_name(actor), path, number, redacted, detail)
        self._ledger.append(row)
        kind = "turn" if unit.kind == "conversation" else _NEWS.get(kind_of(unit.name, path or ""))
        if self._announcing and kind and (at, event, number) not in self._told:
            self._news.append((kind, *row[2:7], unit.name))
        if len(self._ledger) >= database.ROWS_A_STATEMENT:
            self._write_rows()


def turn_texts(turn: Turn) -> tuple[str, str]:
    """What was said, and what the tools were given and gave. Results of our own tools are no new evidence."""
    prose, bulk, recalled = [], [], set()
    for message in turn.messages:
        if message.role != "tool":
            prose.append(message.text)
        elif message.tool_call_id not in recalled:
            bulk.append(message.text)
        for call in message.tool_calls:
            if own_tool(call):
                recalled.add(call.id)
            else:
                bulk.append(arguments := f"{call.name} {call.arguments_text}")
                if "\\" in arguments:  # again, where JSON's escapes run words together
                    bulk.append(arguments.replace("\\n", " ").replace("\\t", " "))
    return "\n".join(filter(None, prose)), "\n".join(filter(None, bulk))


def _key(unit: Unit) -> tuple[str, str, str | bytes]:
    """A stray's name may be any bytes."""
    return unit.kind, unit.name, unit.path.encode(errors="surrogateescape") if unit.kind == "stray" else unit.path
