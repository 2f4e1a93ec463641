"""Each client's transcripts give what its hooks gave: real clients, captured transcripts and damaged ones."""

import json
import shutil
from contextlib import closing
from functools import partial
from random import Random
from types import SimpleNamespace

import apsw
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neosianctl.commands.backfill import transcript_directories
from neosiand.backfill.readers import READERS
from neosiand.backfill.worker import pieces
from tests.support.claude import Claude
from tests.support.codex import EXEC, Codex
from tests.support.machine import BIN, FIXTURES, Machine, until
from tests.support.mock_model import Call, MockModel
from tests.support.opencode import OpenCode
from tests.support.pi import Pi

FIRST, SECOND, FORKED, TASK, ANSWER = "Look around", "And the zugzwang?", "Only in the fork", "Count", "All seen."
RIPE, COUNT = ({"command": f"echo {word}", "description": "A command"} for word in ("ripe", "12"))


def connect(machine, client):
    machine.ctl("setup", "--write", "--client", client, "--no-service")
    machine.ctl("daemon", "start")


def play_claude_code(machine, model):
    claude = Claude(machine, model)
    connect(machine, "claude-code")
    write = Call("Write", {"file_path": str(machine.project / "todo.md"), "content": "prune\n"})
    task = Call("Agent", {"description": "Counting", "prompt": TASK, "subagent_type": "general-purpose"})
    model.script(FIRST, Call("Bash", RIPE), Call("Bash", {"command": "ls nope"}), write, task, ANSWER)
    model.script(TASK, Call("Bash", COUNT), "Twelve.")
    session = claude.ask(FIRST)
    claude.ask(SECOND, "--resume", session)
    return session, claude.ask(FORKED, "--resume", session, "--fork-session")


def play_codex(machine, model):
    codex = Codex(machine, model)
    connect(machine, "codex")
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: todo.md\n+prune\n*** End Patch\nEOF"
    commands = [Call("exec_command", {"cmd": command}) for command in (RIPE["command"], "ls nope", patch)]
    task = Call("multi_agent_v1.spawn_agent", {"message": TASK, "fork_context": True})
    wait = f"until grep -qr 'last_agent_message.:.Twelv[e]' {codex.folder}/sessions; do sleep 0.05; done"
    search = Call("mcp__neosian_memory.search_history", {"query": "pears"})
    model.script(FIRST, *commands, search, task, Call("exec_command", {"cmd": wait}), ANSWER)
    model.script(TASK, Call("exec_command", {"cmd": COUNT["command"]}), "Twelve.")
    session = codex.ask(FIRST)
    assert machine.run(codex.executable, *EXEC, "resume", session, SECOND, env=codex.env).returncode == 0
    return session, None


def play_pi(machine, model):
    pi = Pi(machine, model)
    connect(machine, "pi")
    model.script(FIRST, Call("bash", RIPE), Call("read", {"path": "nope"}), Call("nosuch", {}), ANSWER)
    with pi.idle_session() as rpc:
        session = rpc.id
        rpc.ask(FIRST)
        rpc.call("compact")
        rpc.ask(SECOND)
        rpc.call("clone")
        rpc.ask(FORKED)
        return session, rpc.id


def play_opencode(major, machine, model):
    opencode = OpenCode(machine, model, major)
    connect(machine, "opencode")

    def shell(command):
        return Call(opencode.shell, {"command": command})

    task = {"description": "Counting", "prompt": TASK, {1: "subagent_type", 2: "agent"}[major]: "general"}
    read = Call("read", {{1: "filePath", 2: "path"}[major]: "nope"})
    mail = shell(f"{BIN}/neosianctl messages send --body 'Hail at noon' | wc -l")  # 1.x gets it in a tool's result
    model.script(FIRST, shell("echo ripe"), read, mail, Call({1: "task", 2: "subagent"}[major], task), ANSWER)
    for prompt in (TASK, f"You are a subagent spawned by another session.\n{TASK}"):
        model.script(prompt, shell("echo 12"), "Twelve.")
    model.script("Hang", shell("touch hanging; sleep 60"))
    with opencode.server() as server:
        session = server.new_session()
        server.turn(session, FIRST)
        server.prompt(session, "Hang")
        until((machine.project / "hanging").exists)
        server.abort(session)
        until(lambda: machine.turns(session)[1:])
        server.turn(session, SECOND)
        fork = server._call(f"/{session}/fork", {})
        fork = fork.get("data", fork)["id"]
        server.turn(fork, FORKED)
    assert opencode.requests("Hail at noon")
    return session, fork


PLAYS = {
    "claude-code": play_claude_code,
    "codex": play_codex,
    "pi": play_pi,
    "opencode1": partial(play_opencode, 1),
    "opencode2": partial(play_opencode, 2),
}


@pytest.fixture(scope="module", params=PLAYS)
def played(request, tmp_path_factory):
    """A session, and a fork of it where the client can make one, with what was recorded live."""
    with Machine(tmp_path_factory.mktemp("user")) as machine, MockModel() as model:
        sessions = list(filter(None, PLAYS[request.param](machine, model)))
        until(lambda: not machine.json("status")["live"] or "opencode" in request.param)
        machine.ctl("index", "wait")
        live = [story(machine, session) for session in sessions]
        yield SimpleNamespace(client=request.param, machine=machine, model=model, sessions=sessions, live=live)


def story(machine, session):
    """The agent's turns, and its subagents' work, which runs beside them in no fixed order."""
    turns, delegated = [], []
    for turn in machine.turns(session):
        own = []
        for message in turn["messages"]:
            marks = message.get("extra", {}).get("neosiand", {})
            calls = [(call["name"], call["arguments"]) for call in message.get("tool_calls", ())]
            told = delegated if "subagent" in marks else own
            told.append((message["role"], message.get("content"), calls, marks))
        turns += [own] * bool(own)
    return turns, delegated


def test_a_session_is_the_same_live_and_backfilled(played, tmp_path):
    with Machine(played.machine.folder, home=tmp_path / "home") as other:
        assert other.json("backfill")["unknown_rows"] == 0
        assert [story(other, session) for session in played.sessions] == played.live
        assert {row["scope"] for row in other.json("sessions", "--all-projects")["sessions"]} == {
            "user:ada/proj:orchard"
        }
    turns, delegated = played.live[0]
    assert (turns[0][0][1], turns[0][-1][1]) == (FIRST, ANSWER)
    assert played.client == "pi" or delegated[-1][1] == "Twelve."
    assert all([turn[0][1] for turn in turns] == [FORKED] for turns, _ in played.live[1:])


def test_doing_both_gives_one_copy_and_an_erased_turn_does_not_return(played):
    machine, session = played.machine, played.sessions[0]
    machine.ctl("daemon", "stop")
    machine.ctl("redact", session, "--turns", str(len(machine.turns(session))))
    report = machine.json("backfill")
    assert (report["turns"], report["under_way"]) == (0, 0)
    assert report["already_stored"] == sum(len(turns) for turns, _ in played.live)
    assert machine.files_holding("zugzwang") == []


def test_a_forks_transcript_alone_shows_what_it_copied(played, tmp_path):
    agent = played.client.rstrip("12")
    folder = played.machine.json("backfill", "--dry-run")["directories"][agent]
    sources = {source.session: source for source in READERS[agent].find(folder)}
    assert sorted(sources) == sorted(played.sessions)
    for fork in played.sessions[1:]:
        turns, _ = read(agent, sources[fork], tmp_path)
        assert [turn[0].text for turn in turns] == [FORKED]


@pytest.mark.parametrize("played", ["opencode1"], indirect=True)
def test_opencodes_move_to_its_second_major_doubles_nothing(played, tmp_path):
    session, data = played.sessions[0], ".local/share/opencode"
    shutil.copytree(played.machine.folder / data, tmp_path / data)
    with Machine(tmp_path) as machine, OpenCode(machine, played.model, 2).server() as server:
        with closing(apsw.Connection(f"{tmp_path}/{data}/opencode.db", apsw.SQLITE_OPEN_READONLY)) as db:
            db.set_busy_timeout(5000)
            server.new_session()
            count = "SELECT count(*) FROM session_message WHERE session_id = ? AND time_created > ?"
            until(lambda: db.execute(count, (session, 0)).get)
            before = db.execute("SELECT max(time_created) FROM session_message").get
            server.prompt(session, "After the move")
            until(lambda: db.execute(f"{count} AND type = 'idle'", (session, before)).get)
        machine.ctl("backfill")
        turns, delegated = story(machine, session)
    assert (turns[:-1], delegated) == played.live[0] and turns[-1][0][1] == "After the move"


def captured(name):
    """A transcript's rows, or for OpenCode each row with its table."""
    if name.startswith("opencode"):
        tables = json.loads((FIXTURES / f"opencode/v{name[-1]}.db.rows.json").read_text())
        return [{"table": table} | row for table, rows in tables.items() for row in rows]
    if name == "pi":
        return json.loads((FIXTURES / "pi/session_file.rows.json").read_text())
    return [json.loads(line) for line in (FIXTURES / name / "transcript.jsonl").read_text().splitlines()]


def read(agent, source, folder):
    """The turns' messages, and the count of unknown rows."""
    found = list(pieces(0, agent, source, f"{folder}/none.toml"))
    msgspec.msgpack.encode(found)
    return [turn.messages for piece in found for turn in piece.turns], sum(piece.unknown_rows for piece in found)


def read_rows(name, rows, folder):
    if name.startswith("opencode"):
        with closing(apsw.Connection(f"{folder}/opencode.db")) as db, db:
            for row in rows:
                db.execute(f"CREATE TABLE IF NOT EXISTS {row['table']}({','.join(map(json.dumps, row))})")
                db.execute(f"INSERT INTO {row['table']} VALUES ({','.join('?' * len(row))})", list(row.values()))
    else:
        (folder / "any").mkdir()
        (folder / "any/rollout-1_one.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    agent = name.rstrip("12")
    return read(agent, next(iter(READERS[agent].find(str(folder)))), folder)


def outline(turn):
    """A tool's call is left out, and its result is `ok` or `failed`."""
    words = [m.marks.get("kind") or m.text for m in turn if m.role != "tool" and m.text]
    results = ["failed" if m.marks.get("failed") else "ok" for m in turn if m.role == "tool"]
    return " | ".join(filter(None, [*words, *results, turn[0].marks.get("status")]))


OUTLINES = {
    "claude-code": [
        "What does this project do? | It tracks apple harvests. | ok | failed | ok | ok | failed",
        "notification | Done.",
        "notification | Done.",
        "notification | Done.",
        "Run the slow job. | Use kilograms too. | The job finished. | ok",
        "Add a todo. | Added. | ok",
        "Run the slow job again. | interrupted",
        "compaction | Break now | API Error: 400 scripted failure | failed",
    ],
    "codex": [
        "What does this project do? | It tracks apple harvests. | ok | ok | ok | failed",
        "Reminder: order pear saplings. | Done.",
        "Think it over. | interrupted",
        "compaction | Carry on. | Done.",
    ],
    "pi": ["hello | ok 1", 'CALL bash {"command":"echo hi"} | tool done | ok', "compaction"],
    "opencode1": ["hello | ok 2"],
    "opencode2": [
        "hello | ok 2",
        'CALL shell {"command":"echo hi $OPENCODE_SESSION_ID"} | tool done | ok',
        "compaction",
    ],
}


@pytest.mark.parametrize("name", OUTLINES)
def test_captured_transcripts(name, tmp_path):
    turns, unknown = read_rows(name, captured(name), tmp_path)
    assert ([outline(turn) for turn in turns], unknown) == (OUTLINES[name], 0)


JUNK = [None, 0, True, 1e300, -(10**30), "", "x\ud800", "0001-01-01T00:00:00+09:00", [], [7], {}, [{}]]


def damaged(value, random):
    """One value, at any depth, is removed or replaced."""
    if not (isinstance(value, dict | list) and value and random.randrange(6)):
        return random.choice(JUNK)
    value = value.copy()
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.randrange(6):
        value[key] = damaged(value[key], random)
    else:
        del value[key]
    return value


@pytest.mark.parametrize("name", OUTLINES)
@given(random=st.integers().map(Random))
def test_damaged_rows_never_stop_the_rest(name, tmp_path_factory, random):
    rows = captured(name)
    last = OUTLINES[name][-1].split(" | ")[name in ("claude-code", "codex")]
    spared = max(number for number, row in enumerate(rows) if last in str(row))
    for number, row in enumerate(rows[:spared] if name != "opencode1" else rows):
        if "table" not in row:
            rows[number] = damaged(row, random)
        elif "data" in row and number != spared and '"role":"user"' not in row["data"] and last not in row["data"]:
            rows[number] = row | {"data": json.dumps(damaged(json.loads(row["data"]), random))}
    turns, _ = read_rows(name, rows, tmp_path_factory.mktemp("damaged"))
    assert last in " | ".join(map(outline, turns))


def test_the_clients_variables_say_where_transcripts_are(monkeypatch):
    for name in ("CODEX_HOME", "XDG_DATA_HOME", "PI_CODING_AGENT_SESSION_DIR"):
        monkeypatch.setenv(name, "/elsewhere")
    found = transcript_directories({}, installed_only=False)
    assert (found["codex"], found["opencode"], found["pi"]) == (
        "/elsewhere/sessions",
        "/elsewhere/opencode",
        "/elsewhere",
    )
