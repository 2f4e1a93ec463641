"""One home shared with neosian 1.12.2, which is run as a black box."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import tools
from tests.support.machine import until

PROJECT = "user%3Aada/proj%3Aorchard"


class Peer:
    def __init__(self, machine):
        self.machine, self.executable = machine, tools.require("neosian")

    def json(self, *arguments, **options):
        done = self.machine.run(self.executable, *arguments, "--json", **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def send(self, session, event, **fields):
        return self.json("record", stdin=json.dumps(session.payload(event, **fields)))

    def turn(self, session, prompt):
        self.send(session, "UserPromptSubmit", prompt=prompt)
        assert self.send(session, "Stop", last_assistant_message="Done.")["disposition"] == "recorded"

    def note(self, name, text):
        assert self.json("memory", "create", f"/project/{name}", "--content", text)["success"]

    def versions(self, name):
        """Oldest first."""
        rows = self.json("memory", "versions", f"/project/{name}", "--limit", "500")["versions"]
        return [(row["version"], row["content"]) for row in reversed(rows)]

    def view(self, name):
        return self.json("memory", "view", f"/project/{name}")["data"]


@pytest.fixture
def peer(machine):
    return Peer(machine)


def found(machine, word):
    hits = machine.json("search", word)["hits"]
    return [hit["path"].rpartition("/")[2] if hit["type"] == "document" else hit["conversation_id"] for hit in hits]


def prompts(session):
    turns = session.turns()
    assert [turn["turn"] for turn in turns] == list(range(1, len(turns) + 1))
    return [turn["messages"][0]["content"] for turn in turns]


def test_neosian_reads_what_we_record(machine, peer):
    session = machine.session()
    session.start()
    session.prompt("Why is the café's quince dry?")
    session.tool("Bash", {"command": "cat valves.txt"}, {"stdout": "north valve", "stderr": ""})
    session.tool("Bash", {"command": "cat schedule.txt"}, error="No such file")
    session.tool("Read", {"file_path": "pump.txt"}, "diaphragm", agent_id="a1", agent_type="general-purpose")
    session.stop("The south valve has no schedule.")
    session.turn("Write one.").end()
    reminder = machine.json("remind", "Order a spare solenoid", "--in", "2h")
    machine.ctl("index", "wait")

    [hit] = peer.json("search", "café", "north", "such", "diaphragm")["hits"]
    assert (hit["conversation_id"], hit["turn"], hit["actor"]) == (session.id, 1, f"claude-code:{session.id}")

    continued = peer.json("continue")
    assert continued["conversation"] == session.id
    for said in ("Why is the café's quince dry?", "The south valve has no schedule.", "Write one."):
        assert said in continued["text"]

    entries = peer.json("audit", "--conversation", session.id)["entries"]
    assert [entry["turn"] for entry in entries if entry["event"] == "turn"] == [2, 1]
    assert f"sessions/{session.id}" in [entry["path"] for entry in entries]

    assert "Write one." in peer.send(machine.session(), "SessionStart", source="startup")["context"]

    [message] = json.loads(peer.json("messages", "list", "--status", "scheduled")["data"])["items"]
    assert (message["id"], message["body"]) == (reminder["id"], "Order a spare solenoid")


@pytest.mark.parametrize("daemon", ["running", "down"])
def test_we_find_what_neosian_writes(machine, peer, daemon):
    machine.session().turn("Plant the pears.").turns()
    if daemon == "down":
        machine.ctl("daemon", "stop")
    theirs = machine.session()
    peer.turn(theirs, "Graft the medlar.")
    peer.note("soil", "The soil is chalky.")
    peer.json("messages", "send", "--body", "The ladder is broken.")

    # No `index wait`: the watcher, or the catching up at the start, must bring these in unasked.
    until(lambda: found(machine, "medlar") == [theirs.id])
    until(lambda: found(machine, "chalky") == ["soil"])
    until(lambda: [hit["type"] for hit in machine.json("search", "ladder")["hits"]] == ["message"])
    context = machine.session().start()
    assert "Graft the medlar." in context and "The ladder is broken." in context


def test_both_record_at_once_and_nothing_is_lost(machine, peer):
    shared, ours, theirs = machine.session(), machine.session(), machine.session()
    their_prompts = [f"theirs {number}" for number in range(4)]
    our_prompts = []
    machine.ctl("daemon", "start")

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(lambda s: [peer.turn(s, text) for text in their_prompts], s) for s in (shared, theirs)]
        while not all(writer.done() for writer in writers):
            our_prompts.append(f"ours {len(our_prompts)}")
            shared.turn(our_prompts[-1])
            ours.turn(our_prompts[-1])
        for writer in writers:
            writer.result()

    assert (prompts(ours), prompts(theirs)) == (our_prompts, their_prompts)
    together = prompts(shared)
    assert [text for text in together if text not in their_prompts] == our_prompts
    assert [text for text in together if text in their_prompts] == their_prompts
    assert together.index(their_prompts[0]) < together.index(our_prompts[-1]), "the writers did not overlap"

    versions = peer.versions(f"sessions/{shared.id}")
    assert [number for number, _ in versions] == list(range(1, len(together) + 1))
    assert sorted(re.search("last prompt: (.*)", body)[1] for _, body in versions) == sorted(together)
    assert f"(v{len(together)})" in peer.view(f"sessions/{shared.id}")
    until(lambda: len(machine.json("search", "theirs", "--exact")["hits"]) == 2 * len(their_prompts))


def test_a_turn_that_neosian_adds_between_our_crash_and_restart_survives(machine, peer):
    session = machine.session().turn("before the crash")
    session.prompt("open during the crash")
    machine.ctl("index", "wait")
    machine.kill()

    peer.turn(session, "written by neosian")
    session.stop()

    assert prompts(session) == ["before the crash", "written by neosian", "open during the crash"]
    assert "turns: 3" in peer.view(f"sessions/{session.id}")
    assert found(machine, "neosian") == [session.id]


def leave_plan(machine, name, text, writes_done):
    """What a crash leaves of a commit that gives a document its second version."""
    at = "2030-01-01T00:00:00Z"
    row = {"neosian_format": 1, "path": name, "version": 2, "action": "modified", "content": text}
    row |= {"actor": "cli:local", "created_at": at, "redacted": False}
    versions = f"{PROJECT}/versions/{name}.jsonl"
    history = (machine.path / versions).read_bytes()
    append = {"path": versions, "operation": "append", "text": json.dumps(row, separators=(",", ":")) + "\n"}
    append |= {"offset": len(history), "prefix_sha256": hashlib.sha256(history).hexdigest()}
    header = f"neosian_format: 1\nversion: 2\ncreated_at: '{at}'\nupdated_at: '{at}'\nactor: cli:local"
    put = {"path": f"{PROJECT}/documents/{name}.md", "operation": "put", "text": f"---\n{header}\n---\n{text}"}

    plan = machine.path / ".transactions/pending.json"
    plan.parent.mkdir(exist_ok=True)
    plan.write_text(json.dumps({"format": 1, "writes": [append, put]}))
    for write, kept in [(append, history), (put, b"")][:writes_done]:
        (machine.path / write["path"]).write_bytes(kept + write["text"].encode())
    return plan


@pytest.mark.parametrize("writes_done", [0, 1, 2])
def test_a_leftover_plan_does_not_undo_what_neosian_wrote_since(machine, peer, writes_done):
    peer.note("soil", "sandy")
    plan = leave_plan(machine, "soil", "loamy", writes_done)
    peer.note("soil", "chalky")
    before = peer.versions("soil")

    machine.ctl("index", "wait")

    assert not plan.exists()
    assert before[-1][1] == "chalky" and peer.versions("soil") == before
    assert "chalky" in peer.view("soil")
    assert found(machine, "chalky") == ["soil"]


def test_a_leftover_plan_is_finished_when_neosian_wrote_elsewhere(machine, peer):
    peer.note("soil", "sandy")
    plan = leave_plan(machine, "soil", "loamy", writes_done=1)
    peer.note("wind", "westerly")

    machine.ctl("index", "wait")

    assert not plan.exists()
    assert peer.versions("soil") == [(1, "sandy"), (2, "loamy")]
    assert "loamy" in peer.view("soil")
    assert found(machine, "westerly") == ["wind"]
