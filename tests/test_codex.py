"""Codex: its hooks' payloads, its setup, and the real program against the mock model."""

import json
import shutil
import signal
import subprocess
import threading
import tomllib
from contextlib import closing

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from neosianctl.setup import toml_table
from neosianctl.setup.codex import shell_line
from neosiand.capture.dialects.codex import NO_RESULT
from neosiand.model.messages import WAKE_MARK
from tests.support.codex import EXEC, Codex
from tests.support.machine import FIXTURES, Machine, until
from tests.support.mock_model import Call, MockModel, strings

SESSION = "01a2d6be-0e12-70b0-a16a-e43da4521775"
TURN = "01a2d6be-0e82-7482-91cf-dfb65c64b7e9"
SETUP = "setup", "--write", "--client", "codex", "--no-service"
MEMORY = "mcp__neosian_memory.memory"


class Moody(MockModel):
    """It fails on one prompt, and on another it thinks until it is released."""

    FAILS, HANGS = "Try the impossible.", "Think it over."

    def __init__(self):
        super().__init__()
        self.thinking, self.released = threading.Event(), threading.Event()

    def respond(self, api, body):
        last = list(strings(body["input"][-1]))
        if self.FAILS in last:
            error = {"code": "invalid_prompt", "message": "The model refused."}
            return [{"type": "response.failed", "response": {"id": "resp_0", "error": error}}]
        if self.HANGS in last:
            self.thinking.set()
            self.released.wait(60)
        return super().respond(api, body)


@pytest.fixture
def model():
    with Moody() as mock:
        yield mock
        mock.released.set()


@pytest.fixture
def codex(machine, model):
    client = Codex(machine, model)
    machine.ctl(*SETUP)
    return client


def send(machine, name, **fields):
    """Replay a captured payload through the line that Codex runs."""
    payload = json.loads((FIXTURES / f"codex/{name}.json").read_text())
    payload |= {"session_id": SESSION, "cwd": str(machine.project)} | fields
    return machine.run("sh", "-c", shell_line(machine.home), stdin=json.dumps(payload)).stdout


def messages(machine, session):
    machine.ctl("index", "wait")
    return [[(m["role"], m["content"], marks(m)) for m in turn["messages"]] for turn in machine.turns(session)]


def marks(message):
    return next(iter((message.get("extra") or {}).values()), {})


def results(turn):
    return [(content, bool(marked.get("failed"))) for role, content, marked in turn if role == "tool"]


def wakes(machine, session):
    return [turn[0][1] for turn in messages(machine, session) if turn[0][1].startswith(WAKE_MARK)]


def queued(codex):
    with closing(apsw.Connection(str(codex.folder / "queue_1.sqlite"), apsw.SQLITE_OPEN_READONLY)) as db:
        db.set_busy_timeout(5000)
        return db.execute("SELECT count(*) FROM queued_items").get


def test_a_turn_keeps_its_calls_failures_subagents_and_second_prompt(machine):
    refused = {"content": [{"type": "text", "text": "No such note."}], "isError": True}
    for name in ("session-start-startup", "user-prompt-submit", "pre-tool-use-bash", "post-tool-use-bash"):
        send(machine, name)
    send(machine, "pre-tool-use-bash", tool_use_id="call_lost")
    send(machine, "post-tool-use-mcp", tool_response=refused)
    send(machine, "post-tool-use-apply-patch", turn_id=TURN, tool_response="Exit code: 1\n")
    send(machine, "user-prompt-submit", prompt="And the pears?")
    for name in ("user-prompt-submit-in-subagent", "post-tool-use-bash-in-subagent", "subagent-stop", "post-compact"):
        assert send(machine, name) == ""
    send(machine, "session-start-compact")
    assert send(machine, "stop") == ""
    send(machine, "user-prompt-submit", prompt="Think.", turn_id="second")
    send(machine, "interrupt", turn_id="second")
    send(machine, "session-end-other")

    first, second = messages(machine, SESSION)
    assert results(first) == [
        ("# Orchard\nTracks apple harvests.\n", False),
        (NO_RESULT, True),
        ("No such note.", True),
        ("Exit code: 1\n", True),
        ("1\n", False),
    ]
    typed = [content for role, content, marked in first if role == "user" and not marked]
    assert typed == ["What does this project do?", "And the pears?"]
    assert [text for _, text, marked in first if text and "subagent" in marked][-1] == "One file."
    assert [marked.get("kind") for role, _, marked in first if role == "system"] == ["compaction"]
    assert first[-1][1] == "It tracks apple harvests."
    assert second == [("user", "Think.", {"status": "interrupted"})]
    assert machine.json("status")["live"] == []


def test_context_is_within_codexs_limit_in_bytes(machine):
    for number in range(6):
        machine.ctl("remind", f"{number}{'梨' * 1200}", "--in", "1s", "--no-wake")
    printed = until(lambda: "梨" in str(output := json.loads(send(machine, "session-start-startup"))) and output)
    context = printed["hookSpecificOutput"]["additionalContext"]
    assert printed == {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context}}
    assert len(context.encode()) <= 10_000


@pytest.mark.parametrize("shell", [name for name in ("sh", "bash", "zsh", "fish") if shutil.which(name)])
def test_the_hook_line_survives_the_shell(tmp_path, shell):
    with Machine(tmp_path, home=tmp_path / 'Zoë\'s \\\\ "$HOME" `id` (x) #; *\\') as machine:
        (tmp_path / ".codex").mkdir()
        machine.ctl(*SETUP)
        line = json.loads((tmp_path / ".codex/hooks.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
        machine.run(shutil.which(shell), "-c", line, stdin=(FIXTURES / "codex/stop.json").read_text())
        assert messages(machine, SESSION) == [[("assistant", "It tracks apple harvests.", {})]]
        assert [row["root"] for row in machine.json("status")["clients"] if row["installed"]] == [machine.home.path]


def test_setup_takes_neosians_places_and_moves_nothing_else(machine):
    folder = machine.folder / ".codex"
    folder.mkdir()
    theirs = {"hooks": [{"type": "command", "command": "notify done"}]}
    old = {"hooks": [{"type": "command", "command": "/opt/bin/python -m neosian.record --agent codex"}]}
    (folder / "hooks.json").write_text(json.dumps({"hooks": {"Stop": [old, theirs], "Interrupt": [theirs]}}))
    server = '[mcp_servers."neosian-memory"] # old\r\ncommand = "python"\r\n[mcp_servers.neosian-memory.env]\r\nA = "b"'
    before, after = '\ufeffmodel = "x"  # Zoë\r\n', "\r\n# My tools\r\n[mcp_servers.other]\r\ncommand = 'o'\r\n"
    (folder / "config.toml").write_bytes(f"{before}\r\n{server}\r\n{after}".encode())

    done = machine.ctl(*SETUP)

    assert "trust" in done.stderr and "neosian.record" in done.stdout
    hooks, config = json.loads((folder / "hooks.json").read_text())["hooks"], (folder / "config.toml").read_bytes()
    [ours] = hooks["SessionEnd"]
    assert (hooks["Stop"], hooks["Interrupt"]) == ([ours, theirs], [theirs, ours])
    assert toml_table.without_table(config, "mcp_servers", "neosian-memory") == (before + after).encode()
    assert "env" not in toml_table.member(config, "mcp_servers", "neosian-memory")
    [again] = machine.json(*SETUP)["clients"]
    assert not again["hooks"]["changed"] and not again["mcp"]["changed"]
    [row] = [row for row in machine.json("status")["clients"] if row["installed"]]
    assert row["mcp_registered"] and "trust" in row["problem"]


def test_setup_keeps_what_the_user_set_on_the_server(machine):
    config = machine.folder / ".codex/config.toml"
    config.parent.mkdir()
    own = 'default_tools_approval_mode = "prompt"\nenabled = false\n[mcp_servers.neosian-memory.tools]\n"A.B" = "c"\n'
    config.write_text(f'[mcp_servers.neosian-memory]\ncommand = "neosian"\nargs = ["mcp"]\n{own}')
    machine.ctl("setup", "--write", "--client", "codex")
    (server,) = tomllib.loads(config.read_text())["mcp_servers"].values()
    assert server["command"] != "neosian"
    assert (server["default_tools_approval_mode"], server["enabled"]) == ("prompt", False)
    assert server["tools"] == {"A.B": "c"}


@pytest.mark.parametrize("config", ["mcp_servers = {}", "model = ", "[mcp_servers]\nneosian-memory = {command = 'x'}"])
def test_a_config_that_cannot_take_the_table_is_left_alone(machine, config):
    (machine.folder / ".codex").mkdir()
    (file := machine.folder / ".codex/config.toml").write_text(config)
    assert "[mcp_servers.neosian-memory]" in machine.ctl(*SETUP, code=1).stderr
    assert file.read_text() == config


LINES = ["", "# [s.n]", "[s.other]", "a = [\n[1]\n]", "[t] # x", 'b = """\n[u]\n"""', "  c = 1"]


@given(st.lists(st.sampled_from(LINES), unique=True), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_removing_a_table_gives_back_the_same_bytes(lines, newline, bom):
    data, table = (bom + "\n".join(lines).replace("\n", newline)).encode(), {"args": ["it's", '"\\\n🍐']}
    added = toml_table.with_table(data, "s", "n", table)
    assert tomllib.loads(added.decode("utf-8-sig"))["s"]["n"] == table
    assert toml_table.without_table(added, "s", "n") == data


def test_codex_opens_on_another_clients_work_is_recorded_and_writes_a_note(machine, model):
    codex = Codex(machine, model)
    machine.ctl(*SETUP)
    machine.session().turn("Why are the quince trees dry?", "The south valve has no schedule.")
    prompt, note = "Write that down.", {"command": "create", "path": "/project/notes/valves", "content": "It sticks."}
    missing = {"command": "view", "path": "/project/notes/none"}
    model.script(
        prompt, Call("exec_command", {"cmd": "echo dawn"}), Call(MEMORY, note), Call(MEMORY, missing), "Noted."
    )

    session = codex.ask(prompt)

    assert "The south valve has no schedule." in model.requests_for(prompt)[0].text
    [turn] = messages(machine, session)
    assert (turn[0][1], turn[-1][1]) == (prompt, "Noted.")
    assert "dawn" in results(turn)[0][0] and [failed for _, failed in results(turn)] == [False, False, True]
    actors = {entry.get("path"): entry["actor"] for entry in machine.json("audit")["entries"]}
    assert actors["notes/valves"] == f"codex:{session}"
    assert codex.live() == []


def test_the_tools_need_no_approval_in_a_sandbox(machine, model):
    codex = Codex(machine, model, sandbox="read-only")
    machine.ctl(*SETUP)
    model.script("Note it.", Call(MEMORY, {"command": "create", "path": "/project/a", "content": "It sticks."}), "Ok.")
    codex.ask("Note it.")
    assert "It sticks." in machine.ctl("memory", "view", "/project/a").stdout


def test_an_idle_terminal_is_woken_once_also_after_a_restart(machine, model, codex):
    with codex.idle_session() as terminal:
        assert [row["problem"] for row in machine.json("status")["clients"] if row["installed"]] == [None]
        machine.ctl("remind", "Order pear saplings", "--in", "1s")
        until(lambda: wakes(machine, terminal.session))
        machine.ctl("remind", "Prune the medlar", "--in", "2s")
        machine.ctl("daemon", "restart")
        until(lambda: len(wakes(machine, terminal.session)) == 2)
        machine.ctl("daemon", "restart")
        terminal.type("Thank you.")
        until(lambda: len(messages(machine, terminal.session)) == 4)

        first, second = wakes(machine, terminal.session)
        assert "Order pear saplings" in first and "Prune the medlar" in second
        last = next(request.text for request in model.requests if "Thank you." in request.text)
        assert (last.count("Order pear saplings"), last.count("Prune the medlar"), queued(codex)) == (1, 1, 0)


def test_a_wake_waits_out_an_interruption_and_follows_a_failed_turn(machine, model, codex):
    with codex.idle_session() as terminal:
        terminal.type(model.HANGS)
        assert model.thinking.wait(30)
        terminal.press("\x1b")
        until(lambda: codex.state(terminal.session) == ("idle", False))
        terminal.type("Carry on.")
        until(lambda: codex.state(terminal.session) == ("idle", True))
        terminal.type(model.FAILS)
        machine.ctl("remind", "Order pear saplings", "--in", "2s")
        until(lambda: wakes(machine, terminal.session))

        turns = messages(machine, terminal.session)
        assert [turn[0][2].get("status") for turn in turns] == [None, "interrupted", None, "failed", None]
        assert turns[3][-1][1] == "The model refused."


def test_neither_a_terminal_that_quit_nor_a_one_shot_run_can_be_woken(machine, model, daemon, codex):
    with codex.idle_session() as first:
        with codex.terminal() as second:
            second.type("/quit")
            second.process.wait(30)
        assert (codex.state(first.session), codex.state(second.session)) == (("idle", True), ("idle", False))
        first.process.kill()
        daemon.skip(minutes=2)
        until(lambda: not any(row["wakeable"] for row in codex.live()))
        with codex.running(*EXEC, model.HANGS, stdout=subprocess.DEVNULL):
            assert model.thinking.wait(30)
            assert sorted((row["state"], row["wakeable"]) for row in codex.live()) == [
                ("busy", False),
                ("idle", False),
                ("idle", False),
            ]


def test_a_wake_that_is_still_queued_is_not_queued_again(machine, daemon, codex):
    with codex.terminal("--no-daemon") as terminal, capture_logs() as logged:
        terminal.process.send_signal(signal.SIGSTOP)
        machine.ctl("remind", "Order pear saplings", "--in", "1m")
        daemon.skip(minutes=1)
        until(lambda: queued(codex))
        daemon.restart()
        daemon.skip(minutes=1)
        until(lambda: "a wake is still queued" in [entry["event"] for entry in logged])
        assert queued(codex) == 1
        terminal.process.send_signal(signal.SIGCONT)
        until(lambda: wakes(machine, terminal.session))
        assert queued(codex) == 0
