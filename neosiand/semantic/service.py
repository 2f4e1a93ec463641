"""Search by meaning as a service: the switch, embedding what the index gains, and comparing a query with it."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

import structlog
import trio
from msgspec import Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Request, operation, push
from neosiand.core.workspace import Workspace
from neosiand.host import embedding
from neosiand.host.settings import read_settings, write_setting
from neosiand.index import vectors
from neosiand.index.catalog import Entry
from neosiand.index.service import IndexLost
from neosiand.index.terms import query_words
from neosiand.index.writer import turn_texts
from neosiand.model import frontmatter
from neosiand.model.messages import Message
from neosiand.privacy.scrub import scrub
from neosiand.protocol.errors import Refusal
from neosiand.runtime.bell import Bell, Pulse
from neosiand.runtime.faults import fault
from neosiand.semantic.process import Worker, WorkerFault
from neosiand.semantic.questions import Embed, Likeness, Prepare, Query
from neosiand.store.interface import turn_at

BATCH = 32
LONGEST_TEXT = 1200  # characters, about what the model reads
MOST_QUERY_WORDS = 32
EMBEDDER_NICENESS = 19
EMBEDDER_IDLE_SECONDS, COMPARER_IDLE_SECONDS = 30.0, 300.0
COLD_SECONDS = 1.5  # that a search waits for the model, before it goes by words
GATHER_SECONDS = 1.0  # so that embedding does not start while a turn's hooks still run
RETRY_SECONDS = 300.0

log = structlog.get_logger()


class Switch(Request):
    on: bool
    model: str = ""  # a folder; empty for the fetched one


class SemanticStatus(Struct):
    on: bool
    model: str | None
    pending: int
    trouble: str | None


class Semantic:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._index = workspace, workspace.index
        self._folder: str | None = None  # of the model in use
        self._comparer: Worker | None = None
        self._trouble: str | None = None
        self._looks_wanted = self._looks_done = self._switches = 0
        self._bell, self._hurry, self._pulse = Bell(), Bell(), Pulse()

    @operation("semantic", Access.OPERATE)
    async def switch(self, caller: Caller, request: Switch) -> SemanticStatus:
        if request.on:
            self._check(request.model or embedding.own_folder(self._workspace.home))
            await trio.to_thread.run_sync(self._write, "model", request.model)
        await trio.to_thread.run_sync(self._write, "on", request.on)
        self._switches += 1
        look = self._look_again()
        if not request.on:
            await self._pulse.until(lambda: self._looks_done >= look)
            if self._trouble:
                raise Refusal("store_unavailable", self._trouble, "`neosianctl index rebuild` drops the vectors")
        return await trio.to_thread.run_sync(self.status)

    @operation("semantic.wait", Access.OPERATE)
    async def wait(self, caller: Caller, request: Request) -> SemanticStatus:
        if self._chosen() is None:
            raise Refusal("agent_configuration_error", "search by meaning is off", "run `neosianctl semantic on`")
        look = self._look_again()
        while self._looks_done < look:
            await self._pulse.next()
            await push({"pending": (await trio.to_thread.run_sync(self.status)).pending})
        if self._trouble:
            raise Refusal("agent_configuration_error", self._trouble)
        return await trio.to_thread.run_sync(self.status)

    def status(self) -> SemanticStatus:
        if (folder := self._chosen()) is None:
            return SemanticStatus(False, None, 0, None)
        with self._index.reading() as catalog:
            return SemanticStatus(True, folder, catalog.unembedded(), self._trouble)

    def compare(self, query: str, groups: Collection[int] | None, candidates: list[int]) -> dict[int, Likeness]:
        """From a thread of trio's. Empty when the model cannot answer now."""
        if self._chosen() != self._folder:
            self._bell.ring()
        elif comparer := self._comparer:
            words = list(query_words(query))[:MOST_QUERY_WORDS]
            question = Query(_ends(query), words, None if groups is None else list(groups), candidates)
            return trio.from_thread.run(self._ask, comparer, question)
        return {}

    async def run(self) -> None:
        while True:
            look, self._folder = self._looks_wanted, self._chosen()
            try:
                if self._folder:
                    await self._use(self._folder)
                    continue
                self._trouble = None
                read_settings(self._workspace.home.settings)  # a slip in them must not cost the vectors
                if await self._index.change(vectors.model):
                    await self._index.change(partial(vectors.use_model, name=""), forgetting=True)
            except Exception as error:
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                if isinstance(cause, IndexLost):
                    await self._index.settle()
                    continue
                self._failed(cause)
            self._looked(look)
            await (self._hurry.wait(RETRY_SECONDS) if self._trouble else self._bell.wait())

    async def _use(self, folder: str) -> None:
        """Until the setting changes or is made again, as the model's files may then be new."""
        switches = self._switches
        self._check(folder)
        paths = [folder, embedding.own_folder(self._workspace.home), self._workspace.home.index]
        embedder, comparer = (
            Worker(paths, EMBEDDER_NICENESS, EMBEDDER_IDLE_SECONDS),
            Worker(paths, 0, COMPARER_IDLE_SECONDS),
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(embedder.run)
            nursery.start_soon(comparer.run)
            nursery.start_soon(self._follow_index)
            model = await embedder.ask(Prepare(), str)
            self._comparer, self._trouble = comparer, None
            try:
                while (self._chosen(), self._switches) == (folder, switches):
                    look = self._looks_wanted
                    if not await self._embed_some(embedder, model):
                        self._looked(look)
                        await self._bell.wait()
                        await self._hurry.wait(GATHER_SECONDS)
            finally:
                self._comparer = None
            nursery.cancel_scope.cancel()

    async def _follow_index(self) -> None:
        while True:
            await self._index.moved_on(self._index.progress)
            self._bell.ring_here()

    async def _embed_some(self, embedder: Worker, model: str) -> bool:
        await self._index.caught_up()  # words come first, and only then is it known what is newest
        await self._index.change(partial(vectors.use_model, name=model))
        if entries := await self._index.change(partial(vectors.newest_waiting, limit=BATCH)):
            texts = await trio.to_thread.run_sync(self._texts, entries)
            made = dict(
                zip(texts, await embedder.ask(Embed(list(texts.values())), list[vectors.Embedded]), strict=True)
            )
            await self._index.change(partial(vectors.settle, entries=entries, made=made))
            self._pulse.beat()
        return bool(entries)

    async def _ask(self, comparer: Worker, question: Query) -> dict[int, Likeness]:
        try:
            with trio.move_on_after(COLD_SECONDS):
                found = await comparer.ask(question, dict[int, Likeness])
                self._trouble = None
                return found
        except WorkerFault as error:
            self._failed(error)
        return {}

    def _texts(self, ids: list[int]) -> dict[int, str]:
        with self._index.reading() as catalog:
            entries = catalog.entries(ids)
        return {entry.id: _ends(scrub(text)) for entry in entries if (text := self._prose(entry).strip())}

    def _prose(self, entry: Entry) -> str:
        store = self._workspace.store
        with suppress(Refusal, ValueError):
            if entry.type == "turn":
                if (turn := turn_at(store, entry.name, entry.turn)) and not turn.redacted:
                    return turn_texts(turn)[0]
            elif (document := store.read(entry.name, entry.path)) and not document.redacted:
                if entry.type == "message":
                    return Message.parse(document).search_text()
                fields, body = frontmatter.of_note(document.content)
                return f"{fields.get('description') or ''}\n{body}"
        return ""

    def _chosen(self) -> str | None:
        """The model's folder, or None when off. Settings that cannot be read change nothing."""
        try:
            chosen = read_settings(self._workspace.home.settings)["semantic"]
        except (Refusal, OSError):
            return self._folder
        return (chosen["model"] or embedding.own_folder(self._workspace.home)) if chosen["on"] else None

    def _check(self, folder: str) -> None:
        embedding.check_libraries()
        if missing := embedding.missing_files(folder):
            hint = f"`neosianctl semantic on` fetches {embedding.REPOSITORY}, and --model names a copy of it"
            raise Refusal("agent_configuration_error", f"{folder} lacks {' and '.join(missing)}", hint)

    def _write(self, key: str, value: object) -> None:
        write_setting(self._workspace.home.settings, "semantic", key, value)

    def _look_again(self) -> int:
        self._looks_wanted += 1
        self._trouble = None
        self._bell.ring_here()
        self._hurry.ring_here()
        return self._looks_wanted

    def _looked(self, look: int) -> None:
        self._looks_done = look
        self._pulse.beat()

    def _failed(self, error: BaseException) -> None:
        log.error("embeddings failed", **fault(error))
        what = "the model failed" if isinstance(error, WorkerFault) else "vectors cannot be written"
        again = f"{what} ({error}); mend that, then run `neosianctl semantic on`"
        cause = f"{error.message}; {error.hint}" if isinstance(error, Refusal) else again
        self._trouble = f"search goes by words alone: {cause}"


def _ends(text: str) -> str:
    """Of a long text, the start and the end: a turn's request and its outcome."""
    half = LONGEST_TEXT // 2
    return (text if len(text) <= LONGEST_TEXT else f"{text[:half]}\n{text[-half:]}").encode(errors="replace").decode()
