"""Single turns: one in full, and those that touched a file."""

import itertools
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, operation
from neosiand.core.render import QUOTING_RULE, brief, label, quote
from neosiand.core.workspace import Workspace
from neosiand.host.checkout import find_checkout
from neosiand.index.catalog import Catalog, Entry
from neosiand.mailbox.inbox import show
from neosiand.model.time import from_micros
from neosiand.model.turns import ChatMessage, Turn
from neosiand.protocol.errors import Refusal
from neosiand.recall.digest import SHORTEST_REQUEST
from neosiand.recall.sessions import resolve
from neosiand.store.interface import turn_at

LONGEST_RESULT = 4096
LOOK_BACK = 5  # turns, for the request behind one that has none or only a "yes"
SPEAKERS = {"user": "USER", "assistant": "AGENT", "system": "SYSTEM"}


class TurnRequest(Request):
    turn: Annotated[int, Meta(ge=1, lt=1 << 62)]
    conversation: str
    call: str | None = None


class WhyRequest(Request):
    file: Annotated[str, Meta(min_length=1, max_length=4096)]
    limit: Annotated[int, Meta(ge=1, le=500)] = 20


class Touch(Struct):
    conversation_id: str
    turn: int
    created_at: datetime
    actor: str | None
    action: str
    request: str | None


class Touches(Struct):
    file: str
    turns: list[Touch]


class Turns:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("turn", Access.READ)
    def turn(self, caller: Caller, request: TurnRequest) -> Answer:
        scopes = self._workspace.projects.view(caller).scopes
        with self._workspace.index.reading() as catalog:
            conversation = resolve(catalog, request.conversation)
            last, annotations = catalog.last_turn(conversation), catalog.annotations(scopes, conversation, request.turn)
        if (turn := turn_at(self._workspace.store, conversation, request.turn)) is None:
            raise Refusal("not_found", f"{conversation} has no turn {request.turn}", f"its last turn is {last}")
        blocks = ["[redacted]"] if turn.redacted else list(_in_full(turn, request.call))
        if not blocks and request.call:
            raise Refusal(
                "not_found", f"turn {turn.turn} has no call {request.call[:80]!r}", "recall it without `call`"
            )
        notes = [show(message, self._workspace.clock()) for message in annotations]
        return Answer("\n".join([f"Turn {turn.turn} (verbatim):", QUOTING_RULE, *blocks, *notes]))

    @operation("why", Access.READ)
    def why(self, caller: Caller, request: WhyRequest) -> Touches:
        scopes = self._workspace.projects.view(caller).scopes
        with self._workspace.index.reading() as catalog:
            found = list(itertools.islice(touching(catalog, scopes, caller.directory, request.file), request.limit))
        turns = [
            Touch(e.name, e.turn, from_micros(e.at), e.actor, "changed" if changed else "read", self._request_behind(e))
            for e, changed in found
        ]
        return Touches(request.file, turns)

    def _request_behind(self, entry: Entry) -> str | None:
        asked: list[str] = []
        for number in range(entry.turn, max(entry.turn - LOOK_BACK, 0), -1):
            turn = turn_at(self._workspace.store, entry.name, number)
            asked[:0] = turn.said("user")[:1] if turn else []
            if asked and len(asked[0]) > SHORTEST_REQUEST:
                break
        return brief(" → ".join(asked), 300) or None


def touching(catalog: Catalog, scopes: list[str], directory: str, file: str) -> Iterator[tuple[Entry, bool]]:
    """Newest first, this project's turns that named a file in any worktree, and whether each changed it."""
    path = os.path.realpath(os.path.join(directory, file.replace("\0", "")))
    inside = path.removeprefix(f"{find_checkout(directory).worktree}/")
    rows = catalog.touches(os.path.basename(path), scopes)
    for entry, group in itertools.groupby(rows, key=lambda row: row[0]):
        changes = [changed for _, named, changed, worktree in group if _is_same(named, worktree, path, inside)]
        if changes:
            yield entry, any(changes)


def _is_same(named: str, worktree: str | None, path: str, inside: str) -> bool:
    """A session that neosian recorded has no worktree, so the end of the path has to do."""
    if worktree and os.path.isabs(named):
        return os.path.realpath(named) in (path, os.path.join(worktree, inside))
    return named == path or f"/{os.path.normpath(named)}".endswith(f"/{inside}")


def _in_full(turn: Turn, only: str | None) -> Iterator[str]:
    tools: dict[str | None, str] = {}
    for message in turn.messages:
        if message.role == "tool" and only in (None, message.tool_call_id):
            failed = " (failed)" if message.marks.get("failed") else ""
            yield _bounded(
                f"TOOL {label(tools.get(message.tool_call_id))}{failed} →", message.text, message.tool_call_id, only
            )
        elif message.role != "tool" and message.text and only is None:
            yield f"{_speaker(message)}:\n{quote(message.text)}"
        for call in message.tool_calls:
            tools[call.id] = call.name
            if only in (None, call.id):
                yield _bounded(f"{_speaker(message)} calls {label(call.name)}", call.arguments_text, call.id, only)


def _speaker(message: ChatMessage) -> str:
    subagent = message.marks.get("subagent")
    return SPEAKERS[message.role] + (f" (subagent {label(str(subagent))})" if subagent else "")


def _bounded(heading: str, text: str, call: str | None, only: str | None) -> str:
    if only or len(text) <= LONGEST_RESULT:
        return f"{heading}\n{quote(text)}"
    return f"{heading} (cut; call={label(call)} gives it whole)\n{quote(text, LONGEST_RESULT)}"
