"""Muse Code, on payloads and files built from its documents. The real client is not run."""

import json
import time
import uuid

import pytest

from neosianctl.setup import jsonc
from tests.test_cursor import NEOSIAN, OLD_SERVER, connect, disconnect, exclude, linked, said, status_row

SETTINGS = ".config/muse/settings.json"
PRINTED = json.dumps({"exit_code": 2, "output": 'no\nAPI_KEY="hunter2x9"'})


class Run:
    """A session, which runs the lines of `settings.json` through a shell and leaves a transcript."""

    def __init__(self, machine, workspace=None):
        self.machine, self.workspace, self.id = machine, workspace or machine.project, str(uuid.uuid4())
        if not (machine.folder / SETTINGS).exists():
            (machine.folder / SETTINGS).parent.mkdir(parents=True)
            connect(machine, "muse-code")
        self.file = machine.folder / ".local/share/muse/sessions/2026/09/03" / self.id / "session.jsonl"
        self.file.parent.mkdir(parents=True)
        self.row("runtime.session.metadata", record={"workspace_root": str(self.workspace)})

    def send(self, event, cwd=None, **fields):
        (group,) = json.loads((self.machine.folder / SETTINGS).read_text())["hooks"][event]
        cwd = cwd or self.workspace
        payload = {"session_id": self.id, "cwd": str(cwd), "hook_event_name": event, "transcript_path": None}
        done = self.machine.run("sh", "-c", group["hooks"][0]["command"], cwd=cwd, stdin=json.dumps(payload | fields))
        assert done.returncode == 0
        return done.stdout

    def row(self, payload_type, **payload):
        row = {"recorded_at": time.time_ns() // 1000, "payload_type": payload_type, "payload": payload}
        with self.file.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def turn(self, prompt, hooked=True):
        turn, arguments = str(uuid.uuid4()), {"command": "make"}
        events = [
            {"kind": "started", "prompt": prompt},
            {
                "kind": "assistant_tool_calls_committed",
                "tool_calls": [{"call_id": turn, "name": "bash", "args": json.dumps(arguments)}],
            },
            {"kind": "tool_result_batch_committed", "results": [{"tool_call_id": turn, "text": PRINTED}]},
            {"kind": "assistant_message_committed", "text": "Done."},
            {"kind": "terminal", "terminal": "completed"},
        ]
        for event in events:
            self.row("runtime.session", kind="run", event=event)
        if hooked:
            self.send("UserPromptSubmit", prompt=prompt, turn_id=turn)
            call = {"tool_name": "bash", "tool_input": arguments, "tool_use_id": turn, "tool_response": PRINTED}
            self.send("PostToolUse", cwd=self.machine.folder, turn_id=turn, **call)
            self.send("Stop", last_assistant_message="Done.", turn_id=turn)
            self.send("SessionEnd")
        return self


def test_hooks_and_backfill_give_the_same_turn_and_one_copy(daemon, machine):
    live, past = Run(machine).turn("build it"), Run(machine).turn("build it", hooked=False)
    with past.file.open("a") as file:
        file.write('{"torn":')
    report = machine.json("backfill")
    assert (report["turns"], report["already_stored"], report["unknown_rows"]) == (1, 1, 1)
    ((prompt, printed, answer),) = said(daemon, live.id)
    assert (prompt, printed[:11], answer) == ("build it", "no\nAPI_KEY=", "Done.")
    assert said(daemon, past.id) == said(daemon, live.id) and machine.files_holding("hunter2x9") == []
    assert {row["scope"] for row in machine.json("sessions", "--all-projects")["sessions"]} == {"user:ada/proj:orchard"}


def test_an_excluded_projects_tool_is_not_recorded_where_it_ran(daemon, machine):
    exclude(machine, payroll := machine.repository("payroll"))
    run = Run(machine, payroll)
    run.send("UserPromptSubmit", prompt="zugzwang")
    run.send("PostToolUse", cwd=machine.project, tool_name="bash", tool_response="zugzwang")
    assert said(daemon, run.id) == [] and machine.files_holding("zugzwang") == []


def test_output_fits_in_bytes(daemon, machine):
    run = Run(machine)
    for number in range(30):
        daemon.tool("memory", command="create", path=f"/project/note-{number}", content="梨" * 400)
    Run(machine).turn("梨" * 9000)
    context = run.send("SessionStart", source="startup")
    assert "note-" in context and "梨" in context and len(context.encode()) < 16 << 10
    for _ in range(12):
        daemon.tool("messages", command="send", conversation=run.id, body='梨"\\' * 600)
    printed = run.send("PostToolUse", tool_name="bash", tool_response="ok")
    assert list(json.loads(printed)) == ["hookSpecificOutput"] and "梨" in printed and len(printed.encode()) < 16 << 10


@pytest.mark.parametrize(
    ("before", "key"),
    [
        (b'{ // mine\r\n\t"schema_version": 1,\r\n\t"mcp_servers": {"db": {"command": "db"}},\r\n}', "mcp_servers"),
        (b'{\n     "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "chime"}]}]}\n}\n', "mcpServers"),
        (b"// nothing yet\n", "mcpServers"),
    ],
)
def test_setup_then_uninstall_leaves_the_file_as_it_was(machine, before, key):
    file = linked(machine, SETTINGS, before)
    report = connect(machine, "muse-code")
    assert report["mcp"]["servers_key"] == key and file.read_bytes().count(b'"mcp') == 1
    assert jsonc.loads(file.read_bytes())["schema_version"] == 1
    assert set(report["hooks"]["hooks"]["Stop"][0]["hooks"][0]) == {"type", "command", "timeout"}
    row = status_row(machine, "muse-code")
    assert (row["hooks_present"], row["mcp_registered"], row["problem"]) == (True, True, None)
    disconnect(machine)
    assert file.read_bytes() == before and file.is_symlink()


def test_neosian_is_replaced_under_either_key_and_a_newer_schema_is_left_alone(machine):
    hooks, servers = {"Stop": [{"hooks": [{"type": "command", "command": NEOSIAN}]}]}, {"neosian-memory": OLD_SERVER}
    settings = {"schema_version": 1, "hooks": hooks, "mcp_servers": servers, "mcpServers": {}}
    file = linked(machine, SETTINGS, json.dumps(settings).encode())
    connect(machine, "muse-code")
    assert "/opt/bin" not in file.read_text() and file.read_text().count("neosian-memory") == 1
    assert not connect(machine, "muse-code")["mcp"]["changed"]
    file.write_text('{"schema_version": 2}')
    assert "schema_version" in machine.ctl("setup", "--write", "--no-service", "--client", "muse-code", code=1).stderr
    assert file.read_text() == '{"schema_version": 2}'


def test_a_projects_server_entry_is_shared_with_claude_code(machine):
    for folder in (".claude", ".config/muse"):
        (machine.folder / folder).mkdir(parents=True)
    connect(machine, "claude-code", "--level", "project")
    report = connect(machine, "muse-code", "--level", "project")
    assert not report["mcp"]["changed"] and "Stop" in (machine.project / ".muse/hooks.json").read_text()
    disconnect(machine)
    assert list(machine.project.rglob("*.json")) == []
