"""Working out which session makes a call, from what its client says and what its hooks have told us."""

import os
from collections.abc import Mapping
from contextlib import suppress

import psutil

from neosiand.capture.intake import Intake, Live
from neosiand.protocol import names
from neosiand.runtime import processes

NEAR_ANCESTORS = 4  # a client may start its server through a shell and a launcher
SESSION_KEYS = {"codex": "sessionId", "opencode": "ai.opencode/sessionID"}  # in a call's metadata


class Identifier:
    """For one client process. `hints` holds, by agent, the session that its environment named when it started."""

    def __init__(self, intake: Intake, directory: str, parent: int | None, hints: Mapping[str, str]) -> None:
        self._intake, self._directory, self._hints = intake, os.path.realpath(directory), dict(hints)
        self._ancestors = [parent] if parent else []
        with suppress(psutil.Error):
            while 0 < len(self._ancestors) < NEAR_ANCESTORS and self._ancestors[-1] > 1:
                self._ancestors.append(psutil.Process(self._ancestors[-1]).ppid())

    def session(self, agent: str, metadata: Mapping[str, object]) -> str | None:
        """None when nothing tells, or when it could be either of two."""
        if agent in SESSION_KEYS and (named := _valid(metadata.get(SESSION_KEYS[agent]))):
            return named
        live = [each for each in list(self._intake.sessions.values()) if each.origin.agent == agent]
        if found := self._by_process(live):
            if found != self._hints.get(agent):
                self._hints.pop(agent, None)  # the client has moved on to another session
            return found
        here = [each for each in live if self._is_here(each) and _runs(each)]
        hint = _valid(self._hints.get(agent))
        if hinted := next((each for each in live if each.id == hint), None):
            if hinted.origin.process is None:  # any other has been resumed by another process
                return hint
        elif hint and all(each.origin.process for each in here):  # one with no known process may be its successor
            return hint
        return here[0].id if len(here) == 1 and here[0] is not hinted else None

    def _by_process(self, live: list[Live]) -> str | None:
        for pid in self._ancestors:
            # Further up than the parent there may be another client, which merely started ours.
            near = live if pid == self._ancestors[0] else filter(self._is_here, live)
            if ours := [each for each in near if each.origin.process and each.origin.process[0] == pid and _runs(each)]:
                return max(ours, key=lambda each: each.heard_at).id
        return None

    def _is_here(self, live: Live) -> bool:
        return os.path.realpath(live.origin.caller.directory) == self._directory


def _runs(live: Live) -> bool:
    return live.origin.process is None or processes.is_alive(live.origin.process)


def _valid(session: object) -> str | None:
    return session if isinstance(session, str) and names.is_valid("conversation id", session) else None
