"""The real OpenCode 1 and 2 against the mock model. They start slowly, so each test goes a long way with one."""

import json

import pytest

from neosianctl.setup import jsonc
from tests.support.machine import until
from tests.support.mock_model import Call, MockModel
from tests.support.opencode import OpenCode

SETUP = ("setup", "--write", "--client", "opencode", "--no-service")
PLUGIN = "plugins/neosian-record.js"
SECTIONS = "Objective,Goal,Requirements,Decisions,Important Details,Work State,Next Move,Relevant Files"
SUMMARY = "\n".join(f"## {section}\n- pruning" for section in SECTIONS.split(","))  # 2.x insists on its template


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def opencode(request, machine):
    with MockModel() as model:
        client = OpenCode(machine, model, request.param)
        machine.ctl(*SETUP)
        machine.ctl("daemon", "start")
        yield client


def marks(message):
    return message.get("extra", {}).get("neosiand", {})


def said(turn, role, subagent=False):
    messages = [message for message in turn["messages"] if ("subagent" in marks(message)) == subagent]
    return [message["content"] for message in messages if message["role"] == role and message["content"]]


def system_prompt(request):
    return json.dumps([message for message in request.body["messages"] if message["role"] == "system"])


def shell(opencode, command):
    return Call(opencode.shell, {"command": command, "description": "A command"})


def held(opencode, name):
    """A command that makes the file `name`, and runs until that is removed."""
    return shell(opencode, f"touch {name}; while test -e {name}; do sleep 0.02; done")


def wake(opencode, session, text):
    """Set a reminder, and return the turn that it starts."""
    before = len(opencode.machine.turns(session))
    opencode.machine.ctl("remind", text, "--in", "1s")
    return until(lambda: opencode.machine.turns(session)[before:])[0]


def test_a_server_records_and_informs_its_sessions(opencode, machine):
    machine.session().turn("Prune the quince").turns()
    with opencode.server() as server:
        session = server.new_session()
        check_tools_and_subagent(opencode, server, session)
        check_prompt_and_mail_in_mid_turn(opencode, server, session)
        check_abort(opencode, server, session)
        check_context_until_compaction(opencode, server, session)
        check_wake_keeps_plan_mode(opencode, server)


def check_tools_and_subagent(opencode, server, session):
    task = {"agent": "general", "subagent_type": "general", "description": "Counting", "prompt": "Count"}
    opencode.model.script(
        "Look around",
        shell(opencode, "echo ripe"),
        Call("read", {"path": "nope.txt", "filePath": "nope.txt"}),
        Call({1: "task", 2: "subagent"}[opencode.major], task),
        "All seen.",
    )
    for prompt in ("Count", "You are a subagent spawned by another session.\nCount"):
        opencode.model.script(prompt, shell(opencode, "echo 12"), "Twelve.")
    turn = server.turn(session, "Look around")

    assert turn["actor"] == f"opencode:{session}"
    assert (said(turn, "user"), said(turn, "assistant")) == (["Look around"], ["All seen."])
    assert said(turn, "tool")[0] == "ripe\n"
    assert ["nope.txt" in message["content"] for message in turn["messages"] if marks(message).get("failed")] == [True]
    assert (said(turn, "tool", subagent=True), said(turn, "assistant", subagent=True)) == (["12\n"], ["Twelve."])
    assert any(marks(message).get("subagent", "").startswith("general:ses_") for message in turn["messages"])
    assert opencode.live() == {session: ("idle", True)}
    assert "Prune the quince" in system_prompt(opencode.requests("Look around")[0])


def check_prompt_and_mail_in_mid_turn(opencode, server, session):
    machine, search = opencode.machine, Call("neosian-memory_search_history", {"query": "quince"})
    opencode.model.script("Wait", held(opencode, "waiting"))
    opencode.model.script("And search", search, "Found.")
    machine.ctl("messages", "send", "--body", "Frost tonight")
    server.prompt(session, "Wait")
    until((machine.project / "waiting").exists)
    server.prompt(session, "And search")
    machine.ctl("messages", "send", "--body", "Hail at noon")
    (machine.project / "waiting").unlink()

    (turn,) = until(lambda: machine.turns(session)[1:])
    assert (said(turn, "user"), said(turn, "assistant")) == (["Wait", "And search"], ["Found."])
    assert said(turn, "tool")[-1].endswith("characters from the store, not copied]")
    assert "Frost tonight" in opencode.model.requests_for("Wait")[0].text
    last = opencode.model.requests_for("And search")[-1].text
    assert (last.count("Frost tonight"), last.count("Hail at noon")) == (1, 1)


def check_abort(opencode, server, session):
    opencode.model.script("Hang", held(opencode, "hanging"))
    server.prompt(session, "Hang")
    until((opencode.machine.project / "hanging").exists)
    server.abort(session)
    opencode.until_wakeable(session)
    (turn,) = until(lambda: opencode.machine.turns(session)[2:])
    assert (said(turn, "user"), marks(turn["messages"][0])) == (["Hang"], {"status": "interrupted"})


def check_context_until_compaction(opencode, server, session):
    opencode.machine.ctl("memory", "create", "/project/medlar", "--content", "Blet it first")
    opencode.model.script("Rest", "Resting.", SUMMARY)
    assert said(server.turn(session, "Rest"), "user") == ["Rest"]
    assert "Prune the quince" in system_prompt(opencode.requests("Rest")[-1])
    assert "medlar" not in system_prompt(opencode.requests("Rest")[-1])

    server.compact(session)  # 1.x answers when it is done, and 2.x at once
    until(lambda: opencode.major == 1 or opencode.machine.files_holding("## Work State"))
    turn = server.turn(session, "Carry on")
    assert marks(turn["messages"][0]) == {"kind": "compaction"}
    assert (said(turn, "user"), len(said(turn, "assistant"))) == (["Carry on"], 1)
    assert "medlar" in system_prompt(opencode.requests("Carry on")[-1])


def check_wake_keeps_plan_mode(opencode, server):
    session = server.new_session("plan")
    server.turn(session, "Think it over", "plan")
    assert "Carry on" in system_prompt(opencode.requests("Think it over")[0])  # its context is fresh
    wake(opencode, session, "Pick the pears")
    assert server.agents(session) == ["plan", "plan"]


def test_an_idle_terminal_is_woken_once_also_after_a_daemon_restart(opencode, machine):
    machine.session().turn("Prune the quince").turns()
    with opencode.idle_session() as terminal:
        assert "Prune the quince" in system_prompt(opencode.requests("Good morning")[0])
        assert "Pick the pears" in said(wake(opencode, terminal.session, "Pick the pears"), "user")[0]
        machine.ctl("daemon", "restart")
        opencode.until_wakeable(terminal.session)
        assert "Pick the plums" in said(wake(opencode, terminal.session, "Pick the plums"), "user")[0]

        terminal.enter("Thank you")
        until(lambda: machine.turns(terminal.session)[3:])
        (last,) = opencode.requests("Thank you")
        assert (last.text.count("Pick the pears"), last.text.count("Pick the plums")) == (1, 1)
        assert len(opencode.requests("Good morning")) == len(machine.turns(terminal.session)) == 4

        opencode.kill(terminal.process)  # the service of 2.x lives on
        machine.ctl("remind", "Pick the figs", "--in", "1s")
        until(lambda: terminal.session not in opencode.live())
        assert not opencode.requests("Pick the figs")


def test_a_run_is_recorded_with_no_daemon_running_and_cannot_be_woken(opencode, machine):
    machine.ctl("daemon", "stop")
    status = "neosianctl index wait; neosianctl status --json > status.json"
    opencode.model.script("Who is here", shell(opencode, status), "Only us.")
    with opencode.service():
        session = opencode.ask("Who is here")
        (turn,) = until(lambda: machine.turns(session))
    assert (said(turn, "user"), said(turn, "assistant")) == (["Who is here"], ["Only us."])
    live = json.loads((machine.project / "status.json").read_text())["live"]
    assert [(row["conversation_id"], row["wakeable"]) for row in live] == [(session, False)]


def test_a_missing_interpreter_does_not_hurt_opencode(opencode, machine):
    interpreter = status_row(machine)["interpreter"]
    for file in (opencode.folder / PLUGIN, opencode.folder / "opencode.json"):
        file.write_text(file.read_text().replace(interpreter, "/gone/python"))
    opencode.model.script("Look around", shell(opencode, "touch seen"), "All seen.")
    with opencode.service():
        session = opencode.ask("Look around")
    assert (machine.project / "seen").exists()
    assert not machine.turns(session)
    assert "/gone/python, which is gone" in status_row(machine)["problem"]


def status_row(machine):
    return next(row for row in machine.json("status")["clients"] if row["client"] == "opencode")


@pytest.fixture
def folder(machine):
    (path := machine.folder / ".config/opencode").mkdir(parents=True)
    return path


def test_setup_keeps_the_bytes_of_a_commented_file(machine, folder):
    head = b'\xef\xbb\xbf{\r\n\t// mine\r\n\t"mcp": {\r\n\t\t"other": {"type": "remote", "url": "u"},'
    tail = b"\r\n\t},\r\n}\r\n"
    (file := folder / "opencode.jsonc").write_bytes(head + tail)
    machine.ctl(*SETUP)
    written = file.read_bytes()
    assert written.startswith(head)
    assert written.endswith(tail)
    assert jsonc.loads(written)["mcp"]["neosian-memory"]["codemode"] is False
    assert not (folder / "opencode.json").exists()
    (again,) = machine.json(*SETUP)["clients"]
    assert (again["mcp"]["changed"], again["hooks"]["changed"]) == (False, False)
    row = status_row(machine)
    assert (row["hooks_present"], row["mcp_registered"], row["problem"]) == (True, True, None)


@pytest.mark.parametrize("nested", [False, True])
def test_setup_replaces_neosian_where_it_stands(machine, folder, nested):
    servers = {"neosian-memory": {"type": "local", "command": ["python", "-m", "neosian.mcp"]}}
    (folder / "opencode.json").write_text(json.dumps({"mcp": {"servers": servers} if nested else servers}))
    (folder / "opencode.jsonc").write_text("{}")
    (folder / "plugins").mkdir()
    (folder / PLUGIN).write_text("// neosian record\n")
    (client,) = machine.json(*SETUP)["clients"]
    assert client["mcp"]["displaced"] == [["python", "-m", "neosian.mcp"]]
    assert client["hooks"]["displaced"]
    servers = {"neosian-memory": client["mcp"]["entry"]}
    assert json.loads((folder / "opencode.json").read_text()) == {"mcp": {"servers": servers} if nested else servers}
    assert (folder / "opencode.jsonc").read_text() == "{}"


def test_setup_leaves_a_broken_file_alone(machine, folder):
    (folder / "opencode.json").write_text('{"mcp": ["x"]}')
    assert '"mcp" is not an object' in machine.ctl(*SETUP, code=1).stderr
    assert (folder / "opencode.json").read_text() == '{"mcp": ["x"]}'
