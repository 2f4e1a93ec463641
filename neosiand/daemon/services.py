"""The daemon as a list of services in one nursery."""

import trio

from neosiand.backfill.native import NativeMemory
from neosiand.backfill.service import Backfill
from neosiand.backfill.takeover import Takeover
from neosiand.capture.recorder import Recorder
from neosiand.capture.switch import CaptureSwitch
from neosiand.core.operations import Table
from neosiand.core.projects import Projects
from neosiand.core.workspace import Workspace
from neosiand.custody.archive import Archives
from neosiand.custody.check import Check
from neosiand.custody.erasure import Erasure
from neosiand.daemon.health import Health
from neosiand.daemon.presence import Presence
from neosiand.daemon.reference import Reference
from neosiand.daemon.rest import shrink_when_idle
from neosiand.doors.mcp.door import McpDoor
from neosiand.doors.socket import SocketDoor
from neosiand.index.service import Index
from neosiand.keepwarm.service import KeepWarm
from neosiand.live.collisions import Collisions
from neosiand.live.hooks import Hooks
from neosiand.live.interruptions import Interruptions
from neosiand.live.sessions import LiveSessions
from neosiand.live.wakers.attached import Attached
from neosiand.live.wakers.claude_code import Bells
from neosiand.live.wakers.codex import CodexQueue
from neosiand.live.waking import Waking
from neosiand.mailbox.commands import Messages
from neosiand.mailbox.inbox import Inbox
from neosiand.mailbox.reminders import Reminders
from neosiand.memory.commands import Memory
from neosiand.memory.finding import Finder
from neosiand.memory.heat import Heat
from neosiand.memory.history import History
from neosiand.memory.identity import Identities
from neosiand.memory.notes import Notes
from neosiand.memory.skills import Skills
from neosiand.model.time import Clock
from neosiand.protocol.address import Home
from neosiand.recall.changes import Changes
from neosiand.recall.context import StartContext
from neosiand.recall.continuing import Continuing
from neosiand.recall.ledger import Ledger
from neosiand.recall.prompting import PromptRecall
from neosiand.recall.search import Search
from neosiand.recall.sessions import Sessions
from neosiand.recall.turns import Turns
from neosiand.recall.watch import Watch
from neosiand.runtime.bell import Bell
from neosiand.semantic.service import Semantic
from neosiand.store.files.store import FileStore

LAST_WRITES_SECONDS = 2.0


async def serve(
    home: Home, clock: Clock, presence: Presence, *, task_status: trio.TaskStatus[Table] = trio.TASK_STATUS_IGNORED
) -> None:
    """Run until `presence` says that it is time to leave."""
    store = FileStore(home.path, home.set_aside, clock)
    index = Index(home.index, store)
    workspace = Workspace(home, clock, store, index, Projects(store))
    recorder, inbox = Recorder(workspace), Inbox(workspace)
    live = LiveSessions(workspace, recorder.intake)
    waking = Waking(workspace, live, inbox)
    live.wakers["pi"] = live.wakers["opencode"] = attached = Attached(waking.look_again)
    live.wakers["claude-code"] = bells = Bells(home, recorder.intake)
    live.wakers["codex"] = codex = CodexQueue(recorder, clock, waking.look_again)
    interruptions = Interruptions(recorder, waking.look_again)
    recorder.listeners += [bells.heard, interruptions.heard, waking.heard]
    backfill, native = Backfill(workspace, recorder), NativeMemory(workspace)
    semantic = Semantic(workspace)
    health = Health(workspace, recorder, live.roster, backfill, native, semantic)
    heat = Heat(f"{home.work}/heat.db")
    recall = PromptRecall(workspace, heat)
    start, turns, memory = StartContext(workspace, inbox, heat), Turns(workspace), Memory(workspace, heat)

    features = [attached, bells, backfill, native, semantic, health, start, turns, Reference(lambda: table)]
    features += [
        recall,
        Hooks(workspace, recorder, start, recall, inbox, waking, Collisions(live)),
        Search(workspace, turns, semantic),
    ]
    features += [kind(workspace, recorder) for kind in (CaptureSwitch, Erasure, Takeover)]
    features += [kind(workspace, live.roster) for kind in (Sessions, Messages)]
    features += [kind(workspace) for kind in (Continuing, Ledger, Changes, Watch, Reminders, Archives, Check)]
    features += [kind(workspace) for kind in (History, Identities, KeepWarm)]
    features += [memory, Notes(workspace, memory, heat), Finder(workspace, heat), Skills(workspace, heat)]
    busy = Bell()
    store.feed.subscribe(lambda events: busy.ring())
    table: Table = Table(features, health.freshen, busy.ring_here)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(shrink_when_idle, busy, index.rest)
        for service in (recorder, inbox, index, waking, interruptions, codex, backfill, native, semantic):
            nursery.start_soon(service.run)
        task_status.started(table)
        door = SocketDoor(table, McpDoor(table, recorder.intake), presence.make_way)
        await presence.attend(door.serve, recorder.bell.ring)
        with trio.move_on_after(LAST_WRITES_SECONDS if presence.is_home() else 0):
            await recorder.lander.settle()
            waking.take_receipts()
            await inbox.settle()
        nursery.cancel_scope.cancel()
