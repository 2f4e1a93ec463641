import json
import os
import pty
import subprocess
import sys
from unittest.mock import ANY

import pytest

from neosianctl.setup import jsonc
from neosianctl.setup.claude_code import EVENTS, edits
from neosianctl.setup.commands import hook_command, relay_command, wake_command
from neosianctl.setup.survey import client_rows
from tests.support.machine import BIN, until
from tests.support.mcp import Stdio

FOREIGN = {"type": "command", "command": "notify-send 'neosian record'"}
CONNECT = ("setup", "--write", "--yes")


@pytest.fixture
def settings(machine):
    (machine.folder / ".claude").mkdir()
    return machine.folder / ".claude/settings.json"


def ours(machine):
    program, *arguments = hook_command(machine.home, "claude-code")
    return {"type": "command", "command": program, "args": arguments, "timeout": 10}


def all_ours(machine):
    texts = {"rewakeMessage": ANY, "rewakeSummary": ANY}
    wake = ours(machine) | {"args": wake_command(machine.home)[1:], "asyncRewake": True} | texts
    return {event: [ours(machine)] for event in EVENTS} | {"FileChanged": [wake]}


def registered(file):
    """Each event's entries. The interpreter has several names, so it is given under the one that the tests use."""
    found = {event: [e for group in groups for e in group["hooks"]] for event, groups in hooks_in(file).items()}
    for entry in (entry for entries in found.values() for entry in entries):
        if os.path.dirname(entry["command"]) == str(BIN):
            entry["command"] = sys.executable
    return found


def hooks_in(file):
    return jsonc.loads(file.read_bytes())["hooks"]


def row(machine):
    return client_rows(machine.home, {"claude-code": str(machine.folder / ".claude")})[0]


def test_the_registered_hook_records_a_turn(machine, settings):
    report = machine.json(*CONNECT)["clients"][0]["hooks"]
    assert (report["written"], report["created"], report["config_path"]) == (True, True, str(settings))
    assert registered(settings) == all_ours(machine)
    session = machine.session()
    for event, fields in (("UserPromptSubmit", {"prompt": "prune the quince"}), ("Stop", {})):
        entry = hooks_in(settings)[event][0]["hooks"][0]
        machine.run(entry["command"], *entry["args"], stdin=json.dumps(session.payload(event, **fields)))
    assert "prune the quince" in json.dumps(session.turns())


def test_the_registered_server_answers_and_is_allowed(machine, settings):
    settings.write_text('{"permissions": {"allow": ["Bash(ls)"], "deny": ["WebFetch"]}}')
    machine.ctl(*CONNECT)
    permissions = {"allow": ["Bash(ls)", "mcp__neosian-memory"], "deny": ["WebFetch"]}
    assert json.loads(settings.read_text())["permissions"] == permissions
    entry = json.loads((machine.folder / ".claude.json").read_text())["mcpServers"]["neosian-memory"]
    with Stdio(machine, entry["command"], *entry["args"]) as client:
        assert client.initialize()["serverInfo"]["name"] == "neosian-memory"
    assert machine.json("status")["clients"][0]["mcp_registered"]


@pytest.mark.parametrize("indent", [2, None])
def test_neosians_server_is_replaced_in_a_large_file_whose_secrets_are_not_shown(machine, settings, indent):
    old = {"command": "/opt/py", "args": ["-m", "neosian.mcp"], "env": {"TOKEN": "hunter2"}}
    projects = {f"/src/{number}": {"disabledMcpServers": ["neosian-memory"], "cost": 1.5} for number in range(5000)}
    state = {"key": "hunter2", "mcpServers": {"neosian-memory": old, "other": {"command": "é"}}, "projects": projects}
    file = machine.folder / ".claude.json"
    file.write_text(before := json.dumps(state, indent=indent).replace("1.5", "1.50"))
    assert not row(machine)["mcp_registered"]
    assert "hunter2" not in machine.ctl("setup").stdout
    report = machine.json(*CONNECT)["clients"][0]["mcp"]
    assert report["displaced"] == [["/opt/py", "-m", "neosian.mcp"]] and "hunter2" not in json.dumps(report)
    after = file.read_text()
    assert after.partition('"other"')[2] == before.partition('"other"')[2]
    assert after.partition("neosian-memory")[0] == before.partition("neosian-memory")[0]
    assert json.loads(after)["mcpServers"]["neosian-memory"]["args"] == relay_command(machine.home, "claude-code")[1:]
    assert row(machine)["mcp_registered"]


def test_a_preview_writes_nothing_and_shows_no_neighbour(machine, settings):
    settings.write_text(before := '{\n  "apiKeyHelper": "echo hunter2"\n}\n')
    shown = machine.ctl("setup").stdout
    assert '+    "SessionEnd": [' in shown
    assert "--write" in shown
    assert "hunter2" not in shown
    assert machine.json("setup")["written"] is False
    assert settings.read_text() == before
    assert not machine.path.exists()


def test_a_hand_kept_file_changes_only_by_our_entries(machine, settings):
    lines = [
        "\ufeff// Zoë's settings",
        "{",
        '    "zoom": 1.50, /* not 1.5 */',
        '    "hooks": {',
        '        "Stop": [',
        f'            {{"hooks": [{json.dumps(FOREIGN)}]}}, // rings',
        "        ],",
        "    },",
        '    "a": "http://example.org/*",',
        "}",
    ]
    target = machine.folder / "dotfiles.json"
    target.write_bytes("\r\n".join(lines).encode())
    target.chmod(0o640)
    settings.symlink_to(target)
    machine.ctl(*CONNECT)
    after = target.read_bytes().decode().split("\r\n")
    remaining = iter(after)
    assert all(line in remaining for line in lines)
    assert '        "SessionStart": [' in after
    assert not any("\n" in line for line in after)
    assert registered(settings)["Stop"] == [FOREIGN, ours(machine)]
    assert (settings.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)

    inode = target.stat().st_ino
    assert "already connected" in machine.ctl(*CONNECT).stdout
    assert target.stat().st_ino == inode


@pytest.mark.parametrize(
    "old",
    [
        {"command": '/opt/py -m neosian.record --root /h --spool /h/spool --project "$CLAUDE_PROJECT_DIR"'},
        {"command": "'/opt/my tools/neosian' record --root /h || true"},
        {"command": "/opt/neosian", "args": ["record"]},
        {"command": "/gone/python", "args": ["-c", "from neosiand.hooks.hook import main; main()", "--home", "/h"]},
    ],
)
def test_other_recorders_are_replaced_and_their_neighbours_kept(machine, settings, old):
    old = {"type": "command"} | old
    table = {
        "Stop": [{"hooks": [old, FOREIGN]}, {"hooks": [old]}],
        "PostToolUse": [{"matcher": "Bash", "hooks": [FOREIGN, old]}],
        "PreToolUse": [{"hooks": [old]}],
    }
    settings.write_text(json.dumps({"hooks": table}, indent=2))
    assert "setup --write" in row(machine)["problem"]
    assert len(machine.json(*CONNECT)["clients"][0]["hooks"]["displaced"]) == 1
    shared = {"Stop": [ours(machine), FOREIGN], "PostToolUse": [FOREIGN, ours(machine)]}
    assert registered(settings) == all_ours(machine) | shared
    assert hooks_in(settings)["PostToolUse"][0] == {"matcher": "Bash", "hooks": [FOREIGN]}


@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [
        ('{\n"model": }', 0o600, "line 2"),
        ("[]", 0o600, "JSON object"),
        ('{"hooks": {"Stop": "x"}}', 0o600, "hooks.Stop"),
        ('{"hooks": {"Stop": [{"hooks": [{"command": "ring; neosian record"}]}]}}', 0o600, "among other commands"),
        ('{"permissions": {"allow": "Bash"}}', 0o600, '"allow" is not a list'),
        ("{}", 0o444, "read-only"),
    ],
)
def test_a_file_that_cannot_be_edited_is_kept_and_the_fragment_printed(machine, settings, text, mode, cause):
    settings.write_text(text)
    settings.chmod(mode)
    error = machine.ctl(*CONNECT, code=1).stderr
    assert cause in error
    assert list(json.loads(error[error.index("\n{") :])["hooks"]) == list(all_ours(machine))
    assert settings.read_text() == text


def test_a_change_made_meanwhile_is_not_overwritten(machine, settings):
    edit = edits(machine.home, str(settings.parent))["hooks"]
    settings.write_text('{"model": "opus"}')
    edit.write()
    assert "another program" in edit.error
    assert settings.read_text() == '{"model": "opus"}'


def test_a_missing_client_folder_is_never_created(machine):
    assert machine.json(*CONNECT, code=1)["searched"][0]["installed"] is False
    assert not machine.json("setup", "--write", "--client", "claude-code", code=1)["clients"][0]["hooks"]["success"]
    assert not (machine.folder / ".claude").exists()


def test_the_folder_follows_the_flag_then_the_environment(machine, settings):
    for name in ("flag", "variable"):
        (machine.folder / name).mkdir()
    env = {"CLAUDE_CONFIG_DIR": str(machine.folder / "variable")}
    machine.ctl(*CONNECT, "--at", "claude-code=../flag", env=env)
    assert list(machine.folder.glob("*/settings.json")) == [machine.folder / "flag/settings.json"]
    machine.ctl(*CONNECT, env=env)
    assert (machine.folder / "variable/settings.json").exists()
    assert sorted(file.parent.name for file in machine.folder.rglob(".claude.json")) == ["flag", "variable"]
    assert not settings.exists()


@pytest.mark.parametrize("flags", [(), ("--client", "emacs"), ("--yes", "--at", "claude-code")])
def test_a_bad_or_unconfirmed_write_is_a_usage_error(machine, settings, flags):
    assert machine.json("setup", "--write", *flags, code=2)["error"] == "usage"
    assert not settings.exists()


def set_up_on_a_terminal(machine, typed):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed)
        command = [BIN / "neosianctl", "setup", "--write"]
        subprocess.run(command, stdin=terminal, stdout=terminal, env=machine.env, check=True, timeout=60)
    finally:
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.parametrize(("typed", "connected"), [(b"\nn\n", True), (b"what\nN\n", False), (b"\x04", False)])
def test_a_terminal_is_asked(machine, settings, typed, connected):
    set_up_on_a_terminal(machine, typed)
    assert settings.exists() == connected


def test_the_status_row_follows_the_settings(machine, settings):
    assert (row(machine)["installed"], row(machine)["hooks_present"], row(machine)["problem"]) == (True, False, None)
    parts = edits(machine.home, str(settings.parent))
    parts["hooks"].write()
    assert not row(machine)["mcp_registered"] and "MCP server is missing" in row(machine)["problem"]
    parts["mcp"].write()
    assert row(machine)["mcp_registered"]
    expected = {"hooks_present": True, "hook_files": [str(settings)], "root": machine.home.path, "problem": None}
    assert row(machine).items() >= expected.items()
    connected = settings.read_text()
    for old, new, problem in [
        (sys.executable, "/gone/python", "which is gone"),
        (machine.home.path, "/elsewhere", "another home"),
        ('"SessionEnd"', '"PreToolUse"', "incomplete"),
        ('{\n  "hooks"', '{"disableAllHooks": true, "hooks"', "disableAllHooks"),
        ("]", "", "needs repair"),
    ]:
        settings.write_text(connected.replace(old, new))
        assert problem in row(machine)["problem"]


def test_the_survey_imports_nothing_slow(machine):
    finder = hook_command(machine.home, "claude-code")[4].partition("from ")[0]
    program = f"{finder}import neosianctl.setup.survey; print(*sys.modules)"
    loaded = set(machine.run(sys.executable, "-I", "-S", "-c", program).stdout.split())
    assert "neosianctl.setup.claude_code" in loaded
    assert not loaded & {"typing", "dataclasses", "pathlib", "shutil", "subprocess", "psutil", "difflib"}


def test_a_client_is_registered_at_one_level_only(machine, settings):
    in_project = machine.project / ".claude/settings.json"
    machine.ctl(*CONNECT, "--level", "project")
    assert (registered(in_project), settings.exists()) == (all_ours(machine), False)
    assert machine.json("status")["clients"][0].items() >= {"level": "project", "problem": None}.items()
    settings.write_bytes(in_project.read_bytes())
    assert machine.json("status")["double_fire"] == ["claude-code"]
    machine.ctl(*CONNECT, cwd=machine.folder)
    assert (registered(settings), os.listdir(machine.project)) == (all_ours(machine), [])
    assert "already records" in machine.ctl(*CONNECT, "--level", "project", code=1).stderr
    assert "no project level" in machine.ctl(*CONNECT, "--level", "project", cwd=machine.folder, code=1).stderr


def test_a_server_written_by_hand_for_a_project_stays(machine, settings):
    entry = {"command": "neosianctl", "args": ["mcp", "--scope", "team:orchard"]}
    (file := machine.project / ".mcp.json").write_text(text := json.dumps({"mcpServers": {"neosian-memory": entry}}))
    machine.ctl(*CONNECT)
    assert file.read_text() == text


def test_each_half_installs_alone(machine, settings):
    keys = {"success", "client", "label", "level", "config_path", "displaced", "written", "created"}
    server = machine.json("mcp", "install", "--client", "claude-code", "--write")
    assert server.keys() >= keys | {"servers_key", "server_name", "entry", "mcp_shadowed_by", "apply", "note"}
    assert server["written"] and not settings.exists()
    hooks = machine.json("record", "install", "--client", "claude-code", "--write")
    assert hooks.keys() >= keys | {"hooks", "plugin", "command", "trust_hint"}
    assert registered(settings) == all_ours(machine)


@pytest.fixture
def past(machine, settings):
    (folder := settings.parent / "projects/-orchard/memory").mkdir(parents=True)
    (folder / "MEMORY.md").write_text("Quinces ripen late.")
    common = {"sessionId": "s1", "cwd": str(machine.project), "timestamp": "2026-01-01T10:00:00Z"}
    prompt = {"type": "user", "uuid": "u1", "message": {"role": "user", "content": "graft the medlar"}}
    (transcript := folder.parent / "s1.jsonl").write_text(json.dumps(common | prompt) + "\n")
    os.utime(transcript, (0, 0))


def test_the_past_is_pointed_out_and_imported_only_when_asked_for(machine, past):
    report = machine.json(*CONNECT)
    assert report["backfill"] is None and machine.json("status")["backfill"] is None
    assert machine.run("sh", "-c", report["native_memory"][0]["command"], cwd=machine.folder).returncode == 0
    assert machine.json("search", "quinces")["hits"]
    assert machine.json(*CONNECT, "--backfill")["native_memory"] == []
    until(lambda: machine.json("search", "medlar")["hits"])


def test_a_terminal_unticks_a_client_and_is_offered_the_past(machine, settings, past):
    (machine.folder / ".codex").mkdir()
    set_up_on_a_terminal(machine, b"2\n\n\nn\n")
    assert (settings.exists(), os.listdir(machine.folder / ".codex")) == (True, [])
    until(lambda: machine.json("search", "medlar")["hits"])
