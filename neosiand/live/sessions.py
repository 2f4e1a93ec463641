"""Who is there: each live session with its project, whether it is busy, and whether it can be woken."""

from datetime import timedelta

from neosiand.capture.intake import Intake, Live
from neosiand.core.roster import LiveSession
from neosiand.core.workspace import Workspace
from neosiand.live.wakers.base import Waker
from neosiand.runtime import processes

PRESUMED_LIVE = timedelta(hours=1)  # after its last event, where we cannot see the client's process


class LiveSessions:
    def __init__(self, workspace: Workspace, intake: Intake) -> None:
        self._workspace, self._intake = workspace, intake
        self.wakers: dict[str, Waker] = {}  # by agent

    def get(self, session: str) -> Live | None:
        return self._intake.sessions.get(session)

    def roster(self) -> list[LiveSession]:
        rows = (self._row(live) for live in list(self._intake.sessions.values()))
        return sorted(filter(None, rows), key=lambda row: row.heard_at, reverse=True)

    def can_wake(self, live: Live) -> bool:
        waker, process = self.wakers.get(live.origin.agent), live.origin.process
        return waker is not None and (process is None or processes.is_alive(process)) and waker.can_wake(live)

    def is_live(self, live: Live) -> bool:
        if live.origin.process:
            return processes.is_alive(live.origin.process)
        return self._workspace.clock() - live.heard_at < PRESUMED_LIVE or self.can_wake(live)

    def _row(self, live: Live) -> LiveSession | None:
        if not self.is_live(live):
            return None
        origin = live.origin
        view = self._workspace.projects.view(origin.caller, origin.checkout)
        place = view.main.scope, view.scopes, origin.checkout.branch, origin.checkout.worktree
        busy = live.assembler.is_working()
        return LiveSession(
            live.id, origin.agent, *place, "busy" if busy else "idle", self.can_wake(live), live.heard_at
        )
