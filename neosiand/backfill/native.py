"""`native-memory`: one-way copies of a client's own Markdown memory, kept current by a watcher."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import msgspec
import structlog
import trio
from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation
from neosiand.core.projects import View
from neosiand.core.workspace import Workspace
from neosiand.host import disk
from neosiand.memory.places import locate
from neosiand.model import filenames
from neosiand.privacy.scrub import scrub
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.runtime.faults import fault
from neosiand.runtime.watch import NAMES_AND_WRITES, Watch
from neosiand.store.interface import Transaction

MOST_SOURCES, MOST_FILES, MOST_ENTRIES, DEEPEST = 16, 256, 4096, 8
LARGEST_FILE = 1 << 20
QUIET_SECONDS, LONGEST_WAIT_SECONDS, RETRY_SECONDS = 0.1, 2.0, 60.0
ACTOR = "neosiand:native-memory"
MARK = "<!-- neosian-native-memory"
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]

log = structlog.get_logger()


class Registered(Struct):
    name: Name
    agent: str
    source: str
    recursive: bool
    project: str | None
    store: str
    scope: str
    destination: str


class Registry(Struct):
    format: Literal[1] = 1
    sources: list[Registered] = []


class NamedRequest(Request):
    name: Name
    write: bool = False


class AddRequest(NamedRequest, kw_only=True):
    agent: Literal["claude-code", "codex"]
    source: str
    to: str
    recursive: bool = False


class Copied(Struct):
    file: str
    path: str
    size: int
    action: str  # create, replace, unchanged or refused
    reason: str | None = None


class NativeReport(Struct):
    source: Registered
    written: bool
    files: list[Copied]


class NativeMemory:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._file = workspace, f"{workspace.home.path}/native-memory.json"
        self._watch = Watch()
        self._changed = True
        self.troubles: list[str] = []

    @operation("native.list", Access.OPERATE)
    def registry(self, caller: Caller | None, request: Request | None) -> Registry:
        try:
            return msgspec.json.decode((disk.read(self._file) or b"{}").decode("utf-8-sig"), type=Registry)
        except ValueError as error:
            raise Refusal("agent_configuration_error", f"{self._file}: {error}", "correct or remove it") from None

    @operation("native.add", Access.OPERATE)
    def add(self, caller: Caller, request: AddRequest) -> NativeReport:
        view, home = self._workspace.projects.view(caller, claim=request.write), self._workspace.home.path
        place, source = locate(view, request.to), os.path.realpath(os.path.join(caller.directory, request.source))
        sources = self.registry(None, None).sources
        if place.path or any(known.name == request.name for known in sources) or len(sources) >= MOST_SOURCES:
            cause = (
                "--to takes a whole mount" if place.path else f"the name is taken, or there are {MOST_SOURCES} sources"
            )
            raise Refusal("value_error", cause, "`native-memory list` shows them")
        if not os.path.exists(source) or os.path.commonpath([source, home]) in (source, home):
            raise Refusal(
                "value_error", f"{source} does not exist, or overlaps the store", "name the client's memory folder"
            )
        scope, folder = View((place.mount,)).writable_scope, f"native-memory/{request.name}"
        new = Registered(request.name, request.agent, source, request.recursive, caller.directory, home, scope, folder)
        report = self._sync(new, request.write)
        if request.write:
            self._save([*sources, new])
        return report

    @operation("native.sync", Access.OPERATE)
    def sync(self, caller: Caller, request: NamedRequest) -> NativeReport:
        return self._sync(self._named(request.name), request.write)

    @operation("native.remove", Access.OPERATE)
    def remove(self, caller: Caller, request: NamedRequest) -> NativeReport:
        """The copies stay."""
        source = self._named(request.name)
        if request.write:
            self._save([known for known in self.registry(None, None).sources if known != source])
        return NativeReport(source, request.write, [])

    async def run(self) -> None:
        ends: list[Callable[[], None]] = []
        with self._watch.running():
            while True:
                await trio.to_thread.run_sync(self._follow, ends, abandon_on_cancel=True)
                if await self._watch.bell.wait(RETRY_SECONDS if self.troubles else None):
                    with trio.move_on_after(LONGEST_WAIT_SECONDS):
                        await self._watch.bell.lull(QUIET_SECONDS)

    def _follow(self, ends: list[Callable[[], None]]) -> None:
        """Watch first and copy second, so that no change falls between."""
        troubles, renew = [], self._changed or bool(self.troubles) or any(e.is_directory for e in self._watch.take())
        self._changed = False
        while renew and ends:
            ends.pop()()
        try:
            sources = [
                source for source in self.registry(None, None).sources if source.store == self._workspace.home.path
            ]
        except Refusal as refusal:
            sources, troubles = [], [f"{refusal.message}; {refusal.hint}"]
        for source in sources:
            try:
                if renew:
                    folder = source.source if os.path.isdir(source.source) else os.path.dirname(source.source)
                    ends.append(self._watch.add(folder, NAMES_AND_WRITES, recursive=source.recursive))
                self._sync(source, write=True)
            except (Refusal, OSError) as error:
                log.warning("native memory not copied", name=source.name, **fault(error))
                cause = error.message if isinstance(error, Refusal) else f"{source.source}: {error.strerror}"
                troubles.append(f"native memory {source.name} is not copied ({cause}); see `neosianctl native-memory`")
        self.troubles = troubles

    def _sync(self, source: Registered, write: bool) -> NativeReport:
        files = {name: os.path.join(source.source, name).rstrip("/") for name in _files(source)}
        found = [(name or os.path.basename(file), file) for name, file in files.items()]
        with self._workspace.store.transaction() as transaction:
            taken: set[str] = set()
            paths = [_path(source, name, taken) for name, _ in found]
            orphans = (
                transaction.read(source.scope, path)
                for path in self._workspace.store.paths(source.scope)
                if path.startswith(f"{source.destination}/") and path not in taken
            )
            erased = max((note.updated_at.timestamp() for note in orphans if note and note.redacted), default=0)
            copies = [
                self._copy(transaction, source, name, file, path, erased, write)
                for (name, file), path in zip(found, paths, strict=True)
            ]
        return NativeReport(source, write, copies)

    def _copy(
        self, transaction: Transaction, source: Registered, name: str, file: str, path: str, erased: float, write: bool
    ) -> Copied:
        """`erased` is the time of the newest erased copy whose file is gone, and so may only have been renamed."""
        copied = Copied(name, path, os.lstat(file).st_size, "refused")
        if os.path.islink(file) or not os.path.isfile(file) or copied.size > LARGEST_FILE:
            return msgspec.structs.replace(copied, reason=f"it is not a plain file of at most {LARGEST_FILE >> 20} MiB")
        try:
            text = (disk.read(file) or b"").decode("utf-8-sig")
        except UnicodeDecodeError:
            return msgspec.structs.replace(copied, reason="it is not UTF-8")
        origin = {"format": 1, "source": source.name, "agent": source.agent, "file": name}
        content = (
            f"{MARK} {json.dumps(origin, separators=(',', ':')).replace('>', chr(92) + 'u003e')} -->\n{scrub(text)}"
        )
        old = transaction.read(source.scope, path)
        if old and old.content == content:
            copied.action = "unchanged"
        elif (old and (old.redacted or old.actor != ACTOR)) or (
            not old and any(self._workspace.store.versions(source.scope, path))
        ):
            copied.reason = "its copy has been edited, deleted or erased, and stays so"
        elif not old and os.path.getmtime(file) <= erased:
            copied.reason = "it may be an erased file under a new name; it is copied once it changes"
        else:
            copied.action = "replace" if old else "create"
            if write:
                transaction.write(source.scope, path, content, ACTOR)
        return copied

    def _named(self, name: str) -> Registered:
        if found := next((source for source in self.registry(None, None).sources if source.name == name), None):
            return found
        raise Refusal("not_found", f"no source is called {name}", "`native-memory list` shows them")

    def _save(self, sources: list[Registered]) -> None:
        disk.replace(self._file, msgspec.json.format(msgspec.json.encode(Registry(1, sources))) + b"\n")
        self._changed = True
        self._watch.bell.ring()


def _path(source: Registered, name: str, taken: set[str]) -> str:
    path = f"{source.destination}/{name}"
    if not names.is_valid("path", path):
        legal = (f"{source.destination}/{stem}.md" for stem in filenames.legal_paths(filenames.title_of(name)))
        path = next(path for path in legal if path not in taken)
    taken.add(path)
    return path


def _files(source: Registered) -> list[str]:
    """Relative names; for a source that is one file, the empty name."""

    def walk(folder: str) -> Iterator[str | None]:
        with os.scandir(os.path.join(source.source, folder)) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                name, shown = os.path.join(folder, entry.name), not entry.name.startswith(".")
                if shown and source.recursive and entry.is_dir(follow_symlinks=False) and name.count("/") < DEEPEST:
                    yield from walk(name)
                yield name if shown and filenames.is_markdown(name) and not entry.is_dir() else None

    if os.path.isfile(source.source):
        return [""]
    entries = list(itertools.islice(walk(""), MOST_ENTRIES + 1))
    if len(found := list(filter(None, entries))) > MOST_FILES or len(entries) > MOST_ENTRIES:
        raise Refusal(
            "value_error",
            f"{source.source} has over {MOST_FILES} notes or {MOST_ENTRIES} files",
            "name a smaller folder",
        )
    return found
