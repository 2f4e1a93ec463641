"""The MCP server: how soon it lists its tools, and each tool's time on a connection that is open."""

import time
import uuid
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from tests.bench.report import Figure
from tests.support.mcp import Stdio

NOTE, SKILL = "/project/notes/bench", "/project/skills/bench"
WORD = "quince_espalier"


class Call(NamedTuple):
    label: str
    tool: str
    arguments: dict
    expected: str  # in the result, which shows that the call did its job
    scans: bool = False  # whether neosian's time grows with the store


def calls(facts):
    rare, latest = facts["rare"], facts["latest"]["conversation"]
    write = {"command": "create", "path": f"/project/bench/{uuid.uuid4().hex}", "content": "A fact."}
    turn = {"conversation": rare["conversation"], "turn": rare["turn"]}
    return [
        Call(", the index", "memory", {"command": "view", "path": "/"}, "/project", scans=True),
        Call(", a note", "memory", {"command": "view", "path": NOTE}, WORD),
        Call(", create", "memory", write, "Created"),
        Call("", "list_skills", {}, SKILL, scans=True),
        Call("", "load_skill", {"name": "bench"}, "dead wood"),
        Call("", "recall_turn", turn, "USER"),
        Call("", "search_history", {"query": rare["word"]}, rare["conversation"], scans=True),
        Call("", "search_memory", {"query": WORD}, NOTE),
        Call("", "memory_history", {"path": NOTE}, "created"),
        Call("", "continue_session", {"conversation": latest}, f"[continuing conversation {latest}"),
        Call("", "handoff", {"note": "Next: the south valve."}, "[handoff note recorded"),
        Call("", "docs", {}, "mcp"),
    ]


def opened(subject):
    """The milliseconds from spawning the server to its tool list, the tools' names, and the client."""
    started = time.perf_counter()
    client = Stdio(subject, *subject.mcp_command)
    client.initialize("claude-code")
    tools = [tool["name"] for tool in client.ask("tools/list")["tools"]]
    return (time.perf_counter() - started) * 1000, tools, client


def tool_figures(bench, ours, peer_runs):
    with ExitStack() as stack:
        client, _ = _prepared(stack, ours)
        peer = bench.peers.get(ours.size)
        peer_client, peer_tools = _prepared(stack, peer) if peer else (None, ())
        for number, call in enumerate(calls(ours.facts)):
            ours.settle()
            samples = [(ours.clock(*bench.bare)[0], _clock(client, ours, number)) for _ in range(1 + bench.runs)]
            bare, value = map(median, zip(*samples[1:], strict=True))
            theirs = None
            if call.tool in peer_tools:
                theirs = median(_clock(peer_client, peer, number) for _ in range(peer_runs))
            target, met = "2 × bare", value <= 2 * bare
            if call.scans and ours.size >= 100_000:
                target, met = ("a tenth of neosian's", value <= theirs / 10) if theirs else ("", True)
            yield Figure(f"Tool `{call.tool}`{call.label}", ours.size, value, "ms", target, met, theirs, bare)


def _prepared(stack, subject):
    _, tools, client = opened(subject)
    stack.enter_context(client)
    client.call("memory", command="create", path=NOTE, content=f"Train the {WORD} in March.")
    client.call("memory", command="create", path=SKILL, content="---\ndescription: Prune\n---\nCut the dead wood.")
    return client, tools


def _clock(client, subject, number):
    call = calls(subject.facts)[number]
    started = time.perf_counter()
    text = client.call(call.tool, **call.arguments)[0]
    milliseconds = (time.perf_counter() - started) * 1000
    assert call.expected in text, text
    return milliseconds
