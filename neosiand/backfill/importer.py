"""Storing the turns that the worker has read: those that are new, allowed and over."""

import os
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from neosiand.backfill.matching import SKEW, Stored
from neosiand.backfill.readers.base import Source
from neosiand.backfill.worker import PastTurn, Piece
from neosiand.capture import pauses
from neosiand.capture.intake import Intake, Origin
from neosiand.capture.lander import list_session
from neosiand.capture.recorder import conversation_id
from neosiand.core.caller import Caller
from neosiand.core.workspace import Workspace
from neosiand.host.checkout import find_checkout
from neosiand.host.settings import read_settings
from neosiand.privacy import gate
from neosiand.runtime import database

MAY_STILL_RUN = timedelta(hours=1)
MOST_FAILURES = 20
_TABLES = """
CREATE TABLE IF NOT EXISTS done(agent, session, fingerprint, PRIMARY KEY (agent, session)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS copyable(key PRIMARY KEY, session) WITHOUT ROWID;
"""


class Report(Struct):
    dry_run: bool
    transcripts: int = 0
    unchanged: int = 0  # of those, since the last run
    pending: int = 0
    sessions: int = 0  # that gained turns
    turns: int = 0
    already_stored: int = 0
    copied_by_forks: int = 0
    excluded: int = 0
    folder_gone: int = 0
    under_way: int = 0
    unknown_rows: int = 0
    failures: list[str] = []
    running: bool = True


class Importer:
    """Its database only saves work and knows forks. The store decides what is there already."""

    def __init__(self, workspace: Workspace, intake: Intake, login: str | None, missing: bool, report: Report) -> None:
        """`missing`: import from folders that are gone, too, though an exclusion may have covered them."""
        self._missing = missing
        self._workspace, self._intake, self._login, self._report = workspace, intake, login, report
        self._db = database.open_disposable(f"{workspace.home.work}/backfill.db", _TABLES)
        self._db.execute("BEGIN")
        self.sources: list[tuple[str, Source]] = []
        self._claiming = 0
        self._number, self._stored, self._whole, self._gained = -1, Stored([]), True, False

    def close(self) -> None:
        self._db.close()

    def choose(self, found: list[tuple[str, Source]]) -> None:
        done, here = set(self._db.execute("SELECT * FROM done")), set(self._workspace.store.conversations())
        for agent, source in sorted(found, key=lambda pair: pair[1].born):
            if (agent, source.session, source.fingerprint) not in done or conversation_id(source.session) not in here:
                self.sources.append((agent, source))
        self._report.transcripts, self._report.pending = len(found), len(self.sources)
        self._report.unchanged = len(found) - len(self.sources)
        # A file's age does not always tell a fork from its parent. So the sessions that the store has are first read
        # just to claim their turns.
        known = [pair for pair in self.sources if conversation_id(pair[1].session) in here]
        self.sources, self._claiming = [*known, *self.sources], len(known)

    def store(self, pieces: Sequence[Piece]) -> None:
        """One commit for them all."""
        wanted = [(piece, found) for piece in pieces if (found := self._sift(piece))]
        if not self._report.dry_run:
            projects = self._workspace.projects
            places = {(origin.caller, origin.checkout._replace(branch=None)) for _, (origin, _) in wanted}
            scopes = {place[0]: projects.view(*place, claim=True).writable_scope for place in places}
            with self._workspace.store.transaction() as transaction:
                for piece, (origin, turns) in wanted:
                    session = conversation_id(self.sources[piece.number][1].session)
                    actor = f"{origin.agent}:{session}"
                    stored = [transaction.append_turn(session, turn.messages, actor, turn.ended) for turn in turns]
                    list_session(transaction, scopes[origin.caller], session, origin, stored, past=True)
            self._db.execute("COMMIT; BEGIN")
        self._report.turns += sum(len(turns) for _, (_, turns) in wanted)

    def _sift(self, piece: Piece) -> tuple[Origin, list[PastTurn]] | None:
        (agent, source), report = self.sources[piece.number], self._report
        session = conversation_id(source.session)
        if piece.number != self._number:
            self._number, self._whole, self._gained = piece.number, True, False
            self._stored = Stored(self._workspace.store.turns(session))
        if piece.number < self._claiming:
            claims = [(turn.key, session) for turn in piece.turns if self._stored.has(turn) and turn.key]
            self._db.executemany("REPLACE INTO copyable VALUES (?, ?)", claims)
            return None
        report.unknown_rows += piece.unknown_rows
        placed = piece.place and piece.place.directory.startswith("/") and "\0" not in piece.place.directory
        if failure := piece.failure or (piece.turns and not placed and "it names no directory"):
            self._whole = False
            report.failures += [f"{source.path}: {failure}"] * (len(report.failures) < MOST_FAILURES)
        turns = self._new_turns(session, piece.place.directory, piece.turns) if piece.place and placed else []
        report.sessions += bool(turns) and not self._gained
        self._gained |= bool(turns)
        if piece.last:
            report.pending -= 1
            if self._whole:
                self._db.execute("REPLACE INTO done VALUES (?, ?, ?)", (agent, source.session, source.fingerprint))
        if not turns or piece.place is None:
            return None
        checkout = find_checkout(piece.place.directory)._replace(branch=piece.place.branch)
        return Origin(agent, Caller(piece.place.directory, self._login), checkout, turns[0].started), turns

    def _new_turns(self, session: str, directory: str, turns: list[PastTurn]) -> list[PastTurn]:
        home, report, now = self._workspace.home, self._report, self._workspace.clock()
        off = read_settings(home.settings)["capture"]["off"]
        excluded, paused = bool(off and gate.exclusions(off, directory)), pauses.covering(home, directory)
        # A folder that is gone no longer says which repository it was a clone or worktree of.
        unknown = not self._missing and not os.path.isdir(directory)
        doubtful = pauses.covering(home, None) if unknown else []
        live = self._intake.sessions.get(session)
        waiting = self._intake.waiting and session in self._intake.waiting_sessions()
        new = []
        for turn in turns:
            if turn.key:
                self._db.execute("INSERT OR IGNORE INTO copyable VALUES (?, ?)", (turn.key, session))
            if self._stored.has(turn):
                report.already_stored += 1
            elif (
                turn.key and self._db.execute("SELECT session FROM copyable WHERE key = ?", (turn.key,)).get != session
            ):
                report.copied_by_forks += 1
            elif excluded or _falls_in(turn, paused):
                report.excluded += 1
                self._whole = False
            elif (unknown and off) or _falls_in(turn, doubtful):
                report.folder_gone += 1
                self._whole = False
            elif (
                waiting
                or (live and turn.ended >= live.origin.since - SKEW)
                or (turn.unfinished and now - turn.ended < MAY_STILL_RUN)
            ):
                report.under_way += 1  # its hooks, or a later run, will store it
                self._whole = False
            else:
                new.append(turn)
        return new


def _falls_in(turn: PastTurn, spans: list[tuple[datetime, datetime]]) -> bool:
    return any(start <= turn.ended and turn.started <= end for start, end in spans)
