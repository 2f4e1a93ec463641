"""Moving closed turns from the outbox into the store, each exactly once.

A crash may fall between the store's commit and the outbox's. A turn's time is its own to the microsecond, and
survives even redaction, so a session that is in doubt is checked for a turn with that time before it gets another.
"""

import re
from collections.abc import Collection, Sequence
from datetime import datetime

import structlog
import trio
from msgspec.structs import replace

from neosiand.capture.intake import Intake, Origin, Outgoing
from neosiand.core.workspace import Workspace
from neosiand.model.handoffs import CONTINUING, RECORDED_AS
from neosiand.model.sessions import SessionRecord, first_line, session_path
from neosiand.model.time import iso
from neosiand.model.tools import own_tool
from neosiand.model.turns import Turn
from neosiand.protocol.errors import Refusal
from neosiand.recall import handoffs
from neosiand.runtime.bell import Bell, Pulse
from neosiand.runtime.faults import fault
from neosiand.store.interface import StoreLocked, Transaction, readable

TURNS_A_COMMIT = 100
BYTES_A_COMMIT = 16 << 20
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 60.0
_CONTINUING = re.compile(re.escape(CONTINUING) + r" ([A-Za-z0-9_.-]+)")

log = structlog.get_logger()


class Lander:
    def __init__(self, workspace: Workspace, intake: Intake) -> None:
        self._workspace, self._intake = workspace, intake
        self._in_doubt = intake.waiting_sessions()
        self._passes_wanted = self._passes_done = 0
        self._bell, self._pulse = Bell(), Pulse()
        self.stuck: dict[str, str] = {}  # sessions whose turns wait in the outbox, and why
        self.last_write: datetime | None = None

    def wake(self) -> None:
        self._passes_wanted += 1
        self._bell.ring_here()

    async def settle(self) -> None:
        """Wait until each turn now in the outbox has landed, or has been tried and failed."""
        if self._intake.waiting:
            self.wake()
            goal = self._passes_wanted
            await self._pulse.until(lambda: self._passes_done >= goal)

    async def run(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while True:
            wanted = self._passes_wanted
            if self._intake.waiting:
                await trio.to_thread.run_sync(self._land_waiting, self._intake.waiting, abandon_on_cancel=True)
            self._passes_done = wanted
            self._pulse.beat()
            delay = min(delay * 2, LAST_RETRY_SECONDS) if self.stuck else FIRST_RETRY_SECONDS
            await self._bell.wait(delay if self.stuck else None)

    def _land_waiting(self, count: int) -> None:
        """A session that fails keeps its turns, in order, for the next pass; the others go on."""
        stuck: dict[str, str] = {}
        while count > 0 and (batch := self._intake.outbox(stuck, BYTES_A_COMMIT, TURNS_A_COMMIT)):
            count -= len(batch)
            if (error := self._try(batch)) is None:
                continue
            for session in dict.fromkeys(turn.session for turn in batch.values()):
                own = {number: turn for number, turn in batch.items() if turn.session == session}
                if failure := error if isinstance(error, StoreLocked) or own == batch else self._try(own):
                    stuck[session] = failure.message if isinstance(failure, Refusal) else type(failure).__name__
                    if session not in self.stuck:
                        log.error("turns not stored", session=session, **fault(failure))
        self.stuck = stuck

    def _try(self, batch: dict[int, Outgoing]) -> Exception | None:
        sessions = {turn.session for turn in batch.values()}
        try:
            self._land(batch.values())
            self._intake.landed(batch)
        except Exception as error:
            self._in_doubt |= sessions
            return error
        self.last_write = self._workspace.clock()
        return None

    def _land(self, batch: Collection[Outgoing]) -> None:
        projects, store = self._workspace.projects, self._workspace.store
        places = {(turn.origin.caller, turn.origin.checkout) for turn in batch}
        scopes = {place: projects.view(*place, claim=True).writable_scope for place in places}
        doubtful = self._in_doubt & {turn.session for turn in batch}
        with store.transaction() as transaction:
            times = {outgoing.at for outgoing in batch}
            landed = {(s, t.created_at): t for s in doubtful for t in store.turns(s) if t.created_at in times}
            for outgoing in batch:
                session, origin = outgoing.session, outgoing.origin
                actor = f"{origin.agent}:{session}"
                turn = landed.get((session, outgoing.at))
                turn = turn or transaction.append_turn(session, outgoing.messages, actor, outgoing.at)
                list_session(transaction, scopes[origin.caller, origin.checkout], session, origin, [turn])
        # A commit holds a session's oldest waiting turns, but a larger, earlier one may have held more.
        self._in_doubt -= {s for s in doubtful if (s, max(t.at for t in batch if t.session == s)) not in landed}


def list_session(
    transaction: Transaction, scope: str, session: str, origin: Origin, turns: Sequence[Turn], *, past: bool = False
) -> None:
    """Write the session's document after it has gained these turns. One from the past keeps their time."""
    document = readable(transaction, scope, session_path(session))  # the write sets an unreadable one aside
    old, last = SessionRecord.parse(session, document.content if document else ""), turns[-1]
    actor, parents = f"{last.actor}#{last.turn}", list(old.continues)
    for result in (done.result.text for turn in turns for done in turn.rounds() if done.result and own_tool(done.call)):
        parents += _CONTINUING.findall(result)[:1]
        if not past and (match := RECORDED_AS.match(result)):
            handoffs.link(transaction, scope, match[1], session, actor)
    record = replace(
        old,
        agent=origin.agent,
        started=min(filter(None, (old.started, iso(turns[0].created_at)))),
        turns=last.turn,
        continues=[parent for parent in dict.fromkeys(parents) if parent != session],
    )
    at = max(last.created_at, document.updated_at if document else last.created_at) if past else None
    if at in (None, last.created_at):
        prompts = [first_line(said[0]) for turn in turns if (said := turn.said("user"))]
        record.last_prompt = prompts[-1] if prompts else old.last_prompt
        record.branch, record.worktree = origin.checkout.branch, origin.checkout.worktree
    if record != old:
        transaction.write(scope, session_path(session), record.content(), actor, at=at)
