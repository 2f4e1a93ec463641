"""The six commands of the `memory` tool.

Each change reads and writes in one transaction, so edits by two writers both land. Replacing, deleting or inserting
into a document that has changed since the caller viewed it is refused, so neither undoes the other unseen.
"""

import threading
from collections import OrderedDict
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, TypeVar

from msgspec import Meta

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, operation
from neosiand.core.projects import View
from neosiand.core.render import QUOTING_RULE, Budget, label
from neosiand.core.workspace import Workspace
from neosiand.memory import conflicts, editing
from neosiand.memory.graph import Graph
from neosiand.memory.heat import Heat
from neosiand.memory.listing import index_lines
from neosiand.memory.places import Place, locate, missing
from neosiand.model.documents import EDITOR, Document, kind_of
from neosiand.model.notes import RETIRING, facts_of
from neosiand.privacy.scrub import scrub, secrets_note
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Unit
from neosiand.store.interface import Transaction, conflict

INDEX = Budget(8192)
MOST_BACKLINKS = 10
REMEMBERED_VIEWS = 10_000
Given = TypeVar("Given")


class MemoryRequest(Request):
    command: Literal["view", "create", "str_replace", "insert", "delete", "rename"]
    path: str | None = None
    view_range: Annotated[list[int], Meta(min_length=2, max_length=2)] | None = None
    content: str | None = None
    file_text: str | None = None
    old_str: str | None = None
    new_str: str | None = None
    insert_line: int | None = None
    insert_text: str | None = None
    old_path: str | None = None
    new_path: str | None = None
    expected_version: Annotated[int, Meta(ge=0)] | None = None

    def needs(self, name: str, value: Given | None) -> Given:
        if value is None:
            raise Refusal("value_error", f"{self.command} needs {name}")
        return value


class _Known(NamedTuple):
    version: int
    viewed: bool


class Memory:
    def __init__(self, workspace: Workspace, heat: Heat) -> None:
        self._workspace, self._heat = workspace, heat
        self._viewed: OrderedDict[tuple[str | None, ...], _Known] = OrderedDict()
        self._lock = threading.Lock()

    @operation("memory", Access.WRITE, fresh=True)
    def memory(self, caller: Caller, request: MemoryRequest) -> Answer:
        view = self._workspace.projects.view(caller, claim=request.command != "view")
        if request.command == "view":
            return self._view(caller, view, request)
        given = request.old_path or request.path if request.command == "rename" else request.path
        place = locate(view, request.needs("old_path" if request.command == "rename" else "path", given))
        place.check_edit()
        with self._workspace.store.transaction() as transaction:
            place = place.found_by(transaction.read).document()
            old = transaction.read(*place.key)
            self._check_version(caller, place, old, request)
            if request.command == "create":
                content = request.needs("content", request.file_text if request.content is None else request.content)
                answer, new = _create(transaction, place, old, content, caller.actor)
            elif old is None:
                raise missing(place)
            elif request.command == "delete":
                place.check_removal()
                transaction.delete(*place.key, caller.actor)
                answer, new = Answer(f"Deleted {place}"), None
            elif request.command == "rename":
                target = locate(view, request.needs("new_path", request.new_path)).document()
                answer, new = _rename(transaction, place, target, caller.actor), None
            else:
                answer, new = _edit(transaction, place, old, request, caller.actor)
        known = self._viewed.get(_key(caller, place))
        if request.command in ("create", "delete", "rename") or (known and old and known.version == old.version):
            self._note_view(caller, place, new, viewed=bool(known and known.viewed))
        if new:
            advice = *self._unheeded(view, new), conflicts.advice(self._workspace, view, old, new)
            answer.hint = "\n".join(filter(None, [answer.hint, *advice])) or None
        return answer

    def _unheeded(self, view: View, note: Document) -> list[str]:
        """What of a note's frontmatter has no effect."""
        facts = facts_of(note.content)
        problems = [f"Not used: {problem}." for problem in facts.problems]
        if links := [link for link in facts.links if link.relation in RETIRING]:
            with self._workspace.index.reading() as catalog:
                graph = Graph(catalog, view)
                lost = [link for link in links if not graph.resolve((note.scope, note.path), link)]
            problems += [f"Not used: {link.relation} {label(link.target)} names no note in reach." for link in lost[:3]]
        return problems

    def _view(self, caller: Caller, view: View, request: MemoryRequest) -> Answer:
        now = self._workspace.clock()
        if not (request.path or "").strip().strip("/"):
            with self._workspace.index.reading() as catalog:
                return Answer(
                    "\n".join([QUOTING_RULE, *index_lines(catalog, self._heat, view, INDEX.less([QUOTING_RULE]), now)])
                )
        place = locate(view, request.path or "").found_by(self._read)
        document = self._read(*place.key) if names.is_valid("path", place.path) else None
        self._note_view(caller, place, document, viewed=True)
        if document and document.redacted:
            return Answer(f"{place} (v{document.version}) was redacted, and its text is gone.")
        if document:
            self._heat.note(*place.key, caller.session or caller.reader, now)
            text = f"{place} (v{document.version}):\n{editing.numbered(document.content, request.view_range)}"
            return Answer(text, self._standing(view, place, now))
        with self._workspace.index.reading() as catalog:
            below = catalog.below(place.mount.scope, f"{place.path}/".lstrip("/"))
        if place.path and not below:
            raise missing(place.document())
        lines = [f"- /{place.mount.name}/{path}" + " (redacted)" * redacted for path, redacted in below]
        return Answer(scrub("\n".join([f"{place}/", *(lines or ["(empty)"])])))

    def _standing(self, view: View, place: Place, now: datetime) -> str | None:
        """What the note's own text cannot say."""
        with self._workspace.index.reading() as catalog:
            graph = Graph(catalog, view)
            retired = graph.retired(now).get(place.key)
            sources = dict.fromkeys(edge.source for edge, _ in graph.edges(place.key) if edge.source != str(place))
        linked = f"Linked from: {', '.join(list(sources)[:MOST_BACKLINKS])}" if sources else None
        return " ".join(filter(None, [retired and f"This note is {retired}; do not rely on it.", linked])) or None

    def _read(self, scope: str, path: str) -> Document | None:
        """An edit saved a moment ago has its version before anyone is told a number."""
        self._workspace.store.absorb([Unit("document", scope, path)])
        return self._workspace.store.read(scope, path)

    def _check_version(self, caller: Caller, place: Place, old: Document | None, request: MemoryRequest) -> None:
        expected = request.expected_version
        known = self._viewed.get(_key(caller, place))
        # An agent that only wrote the note may replace the user's hand edit, of which it is then told.
        fenced = known and old and (known.viewed or old.actor != EDITOR)
        if expected is None and known and fenced and request.command in ("create", "insert", "delete"):
            expected = known.version
        if expected is not None and expected != (old.version if old else 0):
            reason = "version_mismatch" if old else "document_absent"
            raise conflict(*place.key, reason, expected, old.version if old else None)

    def _note_view(self, caller: Caller, place: Place, document: Document | None, *, viewed: bool) -> None:
        with self._lock:
            self._viewed.pop(_key(caller, place), None)
            if caller.reader:
                self._viewed[_key(caller, place)] = _Known(document.version if document else 0, viewed)
            if len(self._viewed) > REMEMBERED_VIEWS:
                self._viewed.popitem(last=False)


def _key(caller: Caller, place: Place) -> tuple[str | None, ...]:
    return caller.reader, caller.session, *place.key


def _create(
    transaction: Transaction, place: Place, old: Document | None, content: str, actor: str
) -> tuple[Answer, Document]:
    if old is None:
        place.check_creation()
    new = transaction.write(*place.key, scrub(content), actor)
    reserved = None if kind_of(*place.key) == "note" else "This path is for sessions and handoffs; search skips it."
    replaced = f"It replaced v{old.version} by {label(old.actor)}, which stays in the history." if old else None
    return Answer(
        f"Created {place} (v{new.version})", " ".join(filter(None, [secrets_note(content), replaced, reserved])) or None
    ), new


def _edit(
    transaction: Transaction, place: Place, old: Document, request: MemoryRequest, actor: str
) -> tuple[Answer, Document]:
    if old.redacted:
        raise Refusal("value_error", f"{place} was redacted and has no text to edit", "use create to write it anew")
    if request.command == "insert":
        line, text = (
            request.needs("insert_line", request.insert_line),
            request.needs("insert_text", request.insert_text),
        )
        content = editing.insert(old.content, line, scrub(text))
    else:
        text = request.new_str or ""
        content = editing.replace_once(old.content, request.needs("old_str", request.old_str), scrub(text))
    # A secret may arise where the new text meets the old. But what a person typed into the file stays as it is.
    if scrub(old.content) == old.content:
        text, content = f"{text}\n{content}", scrub(content)
    new = transaction.write(*place.key, content, actor)
    return Answer(f"Edited {place} (v{new.version})", secrets_note(text)), new


def _rename(transaction: Transaction, source: Place, target: Place, actor: str) -> Answer:
    source.check_removal()
    target.check_creation()
    new = transaction.rename(*source.key, target.path, actor, into=target.mount.scope)
    verb = "Renamed" if source.mount == target.mount else "Moved"
    return Answer(f"{verb} {source} to {target} (v{new.version})")
