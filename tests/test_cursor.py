"""Cursor, on payloads and files built from its documents. The real client is not run."""

import json
import uuid
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neosiand.capture.assembler import Assembler
from neosiand.capture.dialects.cursor import OUR_TOOLS
from neosiand.capture.events import Ended, Prompt, Said, Stopped
from neosiand.doors.tools import TOOLS
from neosiand.hooks.hook import this_arrival
from neosiand.hooks.spool import spool

NEOSIAN = "/opt/bin/python -m neosian.record --root /h --agent cursor"
OLD_SERVER = {"command": "/opt/bin/python", "args": ["-m", "neosian.mcp", "--root", "/h"]}


def connect(machine, client, *more):
    return machine.json("setup", "--write", "--no-service", "--client", client, *more)["clients"][0]


def disconnect(machine):
    machine.ctl("uninstall", "--write")


def status_row(machine, client):
    return next(row for row in machine.json("status")["clients"] if row["client"] == client)


def linked(machine, name, data):
    """A file that is a symlink into the user's dotfiles."""
    file, target = machine.folder / name, machine.folder / "dotfiles" / name
    for path in (file, target):
        path.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    file.symlink_to(target)
    return file


def said(daemon, session):
    """The texts of each stored turn."""
    daemon.call("sessions")
    return [[m["content"] for m in turn["messages"] if m.get("content")] for turn in daemon.machine.turns(session)]


def exclude(machine, folder):
    machine.ctl("capture", "off", cwd=folder)


class Chat:
    """A conversation, which runs the lines of `hooks.json` as Cursor does: through a shell, in its own folder."""

    def __init__(self, machine, *roots):
        self.machine, self.id, self.folder = machine, str(uuid.uuid4()), machine.folder / ".cursor"
        self.roots, self.generation = [str(root) for root in roots or [machine.project]], "none"
        self.folder.mkdir(exist_ok=True)
        if not (self.folder / "hooks.json").exists():
            connect(machine, "cursor")

    def payload(self, event, **fields):
        common = {"conversation_id": self.id, "generation_id": self.generation, "hook_event_name": event}
        about = {"workspace_roots": self.roots, "cursor_version": "3.20", "user_email": "ada@mail.example"}
        return common | about | fields

    def send(self, event, **fields):
        (hook,) = json.loads((self.folder / "hooks.json").read_text())["hooks"][event]
        stdin = json.dumps(self.payload(event, **fields))
        done = self.machine.run("sh", "-c", hook["command"], cwd=self.folder, stdin=stdin)
        assert done.returncode == 0
        return json.loads(done.stdout or "{}")

    def spool(self, event, **fields):
        arrival = this_arrival("cursor", json.dumps(self.payload(event, **fields)).encode())
        spool(self.machine.home, arrival, {"directory": str(self.folder), "login": "ada"})

    def prompt(self, text):
        self.generation = str(uuid.uuid4())
        assert self.send("beforeSubmitPrompt", prompt=text).get("continue", True) is True

    def turn(self, prompt):
        self.prompt(prompt)
        self.send("afterAgentResponse", text="Done.")
        self.send("stop", status="completed")

    def transcribe(self, prompt, *calls):
        flat = "".join(letter if letter.isalnum() else "-" for letter in self.roots[0]).strip("-")
        file = self.folder / "projects" / flat / "agent-transcripts" / self.id / f"{self.id}.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        turn = [("user", {"type": "text", "text": f"<user_query>\n{prompt}\n</user_query>"})]
        turn += [("assistant", block) for block in (*calls, {"type": "text", "text": "Done."})]
        rows = [{"role": role, "message": {"content": [block]}} for role, block in turn]
        with file.open("a") as opened:
            opened.writelines(json.dumps(row) + "\n" for row in [*rows, {"type": "turn_ended", "status": "success"}])


def test_a_session_is_recorded_in_its_workspace_once_and_without_secrets(daemon, machine):
    daemon.tool("memory", command="create", path="/project/pruning", content="Prune in March.")
    chat = Chat(machine)
    chat.prompt("fix the gate")
    assert "pruning" in chat.send("sessionStart")["additional_context"]  # Cursor does not wait for it
    assert machine.hook(chat.payload("UserPromptSubmit", session_id=chat.id, prompt="via Claude Code's hook")) == ""
    shell = {"tool_name": "Shell", "tool_input": {"command": "env"}, "tool_use_id": "t1"}
    chat.send("postToolUse", **shell, tool_output=json.dumps({"output": 'a\nAPI_KEY="hunter2x9"', "exitCode": 0}))
    arguments, result = {"password": "tr0ub4dor"}, json.dumps({"content": [{"type": "text", "text": "3 rows"}]})
    call = {"tool_name": "query", "mcp_server_name": "db", "tool_input": json.dumps(arguments), "result_json": result}
    chat.send("afterMCPExecution", **call)
    chat.send("postToolUse", tool_name="MCP:query", tool_input=arguments, tool_output=result, tool_use_id="t2")
    chat.send("afterMCPExecution", tool_name="search_history", tool_input="{}", result_json=result)
    chat.send("postToolUseFailure", tool_name="Read", tool_input={"path": "x"}, error_message="no such file")
    chat.send("stop", status="completed")
    assert chat.send("afterAgentResponse", text="Fixed.") == {}
    ((prompt, printed, *rest),) = said(daemon, chat.id)
    assert prompt == "fix the gate" and printed.startswith("a\nAPI_KEY=")
    assert rest == ["3 rows", "[6 characters from the store, not copied]", "no such file", "Fixed."]
    (row,) = machine.json("sessions", "--all-projects")["sessions"]
    assert (row["scope"], row["agent"]) == ("user:ada/proj:orchard", "cursor")
    assert [machine.files_holding(secret) for secret in ("hunter2x9", "tr0ub4dor", "ada@mail")] == [[], [], []]
    assert set(TOOLS) <= OUR_TOOLS


def test_a_turn_whose_answer_never_comes_is_stored_after_a_restart_too(daemon, machine):
    chat = Chat(machine)
    chat.prompt("stop that")
    chat.send("stop", status="aborted")
    daemon.restart()
    daemon.skip(seconds=6)
    assert said(daemon, chat.id) == [["stop that"]] and "interrupted" in json.dumps(machine.turns(chat.id))
    late = chat.payload("afterAgentResponse", text="Stopping.")
    chat.prompt("go on")
    chat.send("afterAgentResponse", **late)
    chat.send("sessionEnd")
    assert said(daemon, chat.id) == [["stop that"], ["Stopping."], ["go on"]]


@given(st.lists(st.sampled_from(["as", "sa", "s", "aass", "ssaa", "asas", "sasa", "assa", "saas", "ss"]), max_size=6))
def test_stops_and_answers_pair_up_in_any_order_and_when_doubled(orders):
    at, state, turns, wanted = datetime.now(UTC), Assembler(), [], []
    for number, order in enumerate(orders):
        common = {"at": at, "turn_id": str(number)}
        halves = {"a": Said("answer", races_stop=True, **common), "s": Stopped(races_answer=True, **common)}
        for event in [Prompt("prompt", **common), *map(halves.get, order)]:
            state = Assembler(list(state.events), state.last_stop)
            turns.append(state.add(event))
        wanted.append(["prompt", "answer"] if "a" in order else ["prompt"])
    turns = list(filter(None, [*turns, state.add(Ended(at=at))]))
    assert [[message.text for message in turn.messages] for turn in turns] == wanted
    assert not any(turn.messages[0].marks.get("status") for turn in turns)


def test_an_excluded_workspace_reaches_neither_the_daemon_nor_the_spool(daemon, machine):
    payroll = machine.repository("payroll")
    exclude(machine, payroll)
    for chat in (Chat(machine, payroll), Chat(machine, machine.project, payroll)):
        chat.prompt("zugzwang")
        chat.spool("beforeSubmitPrompt", prompt="zugzwang")
    chat = Chat(machine)
    chat.spool("afterMCPExecution", tool_input=json.dumps({"path": "../payroll/a"}), result_json="zugzwang")
    assert machine.home.backlog() == []
    chat.spool("beforeSubmitPrompt", prompt="allowed")
    chat.spool("afterMCPExecution", tool_input=json.dumps({"password": "tr0ub4dor"}), result_json="ok")
    assert [machine.files_holding(word) for word in ("zugzwang", "tr0ub4dor", "ada@mail")] == [[], [], []]
    chat.send("sessionEnd")
    assert said(daemon, chat.id) == [["allowed", "ok"]]
    assert [row["scope"] for row in machine.json("sessions", "--all-projects")["sessions"]] == ["user:ada/proj:orchard"]


def test_backfill_without_times_doubles_nothing_and_brings_back_nothing(daemon, machine):
    chat, gone = Chat(machine, machine.repository("wine-cellar.v2")), Chat(machine, machine.folder / "deleted")
    own = {"server": "user-neosian-memory", "toolName": "memory", "arguments": {"content": "copied note"}}
    chat.transcribe("before the hooks", {"type": "tool_use", "name": "CallMcpTool", "input": own})
    chat.turn("zugzwang")
    chat.transcribe("zugzwang")
    chat.send("sessionEnd")
    directories = {"cursor": str(chat.folder / "projects")}
    report = machine.json("backfill")
    assert (report["turns"], report["already_stored"], report["unknown_rows"]) == (1, 1, 0)
    assert [turn[0] for turn in said(daemon, chat.id)] == ["zugzwang", "before the hooks"]
    chat.transcribe("later")
    assert daemon.call("backfill", directories=directories).turns == 1
    machine.ctl("redact", chat.id, "--turns", "1")
    chat.transcribe("after the erasure")
    gone.transcribe("its project is unknown")
    report = daemon.call("backfill", directories=directories)
    assert report.turns == 0 and "names no directory" in report.failures[0]
    assert machine.files_holding("zugzwang") == machine.files_holding("copied note") == []
    (row,) = machine.json("sessions", "--all-projects")["sessions"]
    assert "wine-cellar" in row["scope"]


@pytest.mark.parametrize("version", [b'\t"version":1,\r\n', b""])
def test_setup_then_uninstall_leaves_the_files_as_they_were(machine, version):
    hooks = b'\xef\xbb\xbf{ // mine\r\n%b\t"hooks": {"stop": [{"command": "/bin/chime"}], "preCompact": []}\r\n}'
    before = {".cursor/hooks.json": hooks % version, ".cursor/mcp.json": b'{\n     "mcpServers": { } /* none */\n}\n'}
    files = [linked(machine, name, data) for name, data in before.items()]
    connect(machine, "cursor")
    assert files[0].read_bytes().count(b"/") > 9 and b'"/bin/chime"' in files[0].read_bytes()
    assert b"/" not in files[0].read_bytes().replace(b"\\/", b"").replace(b"// mine", b"").replace(b"/bin/", b"")
    again = connect(machine, "cursor")
    assert not again["hooks"]["changed"] and not again["mcp"]["changed"]
    row = status_row(machine, "cursor")
    assert (row["hooks_present"], row["mcp_registered"], row["problem"]) == (True, True, None)
    disconnect(machine)
    assert [file.read_bytes() for file in files] == list(before.values()) and all(file.is_symlink() for file in files)


def test_neosians_registration_is_replaced(machine):
    table = {"version": 1, "hooks": {"stop": [{"command": NEOSIAN}]}}
    hooks = linked(machine, ".cursor/hooks.json", json.dumps(table).replace("/", "\\/").encode())
    servers = linked(machine, ".cursor/mcp.json", json.dumps({"mcpServers": {"neosian-memory": OLD_SERVER}}).encode())
    assert connect(machine, "cursor")["hooks"]["displaced"] == [NEOSIAN.split()]
    assert "neosian.record" not in hooks.read_text() and "neosian.mcp" not in servers.read_text()


def test_a_project_has_its_own_files(machine):
    (machine.folder / ".cursor").mkdir()
    connect(machine, "cursor", "--level", "project")
    assert json.loads((machine.project / ".cursor/hooks.json").read_text())["version"] == 1
    disconnect(machine)
    assert list(machine.project.rglob("*.json")) == []
