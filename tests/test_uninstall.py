import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neosianctl.setup import jsonc, lifecycle, service, survey
from neosianctl.setup.connection import Connection
from tests.support.machine import is_gone
from tests.test_service import systemctl  # noqa: F401 (a fixture)

CONNECT, LEAVE = ("setup", "--write", "--yes"), ("uninstall", "--write")
JSON_FILES = {
    "commented": '\ufeff// Zoë\r\n{\r\n\t"key": "hunter2", /* mine */\r\n\t"n": 1.50,\r\n}',
    "one line": '{"key":"hunter2"}',
    "empty tables": '{\n     "hooks": { // hunter2\n     },\n'
    ' "permissions": {"allow": [ ]}, "mcpServers": {}, "mcp": null\n}\n',
    "our rule": '{"permissions": {"allow": ["mcp__neosian-memory", "Bash"]}, "hooks": {"Stop": [], "stop": []}}\n',
    "empty": "",
}
TOML = '# hunter2\r\nmodel   =  "x"\r\n[mcp_servers.other]\r\n  command = "y" # kept'


def folders(machine):
    found = {name: Path(survey.directory(name, {})) for name in survey.CLIENTS}
    for folder in found.values():
        folder.mkdir(parents=True, exist_ok=True)
    return found


def snapshot(machine):
    """Everything outside our home: each name, its link or its mode and bytes."""
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and (path.stat().st_mode, path.read_bytes())
        for path in machine.folder.rglob("*")
        if not path.is_relative_to(machine.path)
    }


def keep_in_dotfiles(machine, level, text):
    (dotfiles := machine.folder / "dotfiles").mkdir()
    for name, folder in folders(machine).items():
        if level in survey.CLIENTS[name].LEVELS:
            place = [str(folder), str(machine.project)][: 1 + (level == "project")]
            for path in (Path(removal.path) for removal in survey.CLIENTS[name].removals(*place).values()):
                if path.suffix in (".json", ".toml") and not path.exists():
                    target = dotfiles / f"{name}-{path.name}"
                    target.write_bytes((TOML if path.suffix == ".toml" else text).encode())
                    target.chmod(0o640)
                    path.parent.mkdir(exist_ok=True)
                    path.symlink_to(target)


@pytest.mark.parametrize(
    ("level", "kind"), [*(("user", kind) for kind in [*JSON_FILES, None]), ("project", "commented"), ("project", None)]
)
def test_every_client_is_left_as_it_was(machine, level, kind):
    folders(machine)
    if kind:
        keep_in_dotfiles(machine, level, JSON_FILES[kind])
    before = snapshot(machine)
    machine.ctl(*CONNECT, "--level", level)
    assert snapshot(machine) != before
    assert not machine.files_holding("hunter2")
    machine.ctl(*LEAVE, cwd=machine.folder)
    assert snapshot(machine) == before


values = st.recursive(st.sampled_from([{}, [], "x"]), lambda inner: st.dictionaries(st.sampled_from("ab"), inner))
tables = {
    "hooks": st.dictionaries(
        st.sampled_from(["Stop", "Other"]), st.sampled_from([[], [{"hooks": [{"command": "x"}]}]])
    ),
    "permissions": st.sampled_from([{}, {"allow": []}, {"allow": ["Bash"]}, {"deny": []}]),
    "env": values,
}


@settings(max_examples=40)
@given(st.fixed_dictionaries({}, optional=tables), st.sampled_from([None, 0, 3, "\t"]), st.sampled_from([",", " , "]))
def test_any_layout_comes_back(machine, value, indent, comma):
    file = folders(machine)["claude-code"] / "settings.json"
    file.write_text(before := json.dumps(value, indent=indent, separators=(comma, ":")))
    connection = Connection(machine.home, "claude-code", str(file.parent))
    assert connection.connect(True, ["hooks"])["hooks"]["written"]
    connection.disconnect(True)
    assert file.read_text() == before


def test_edits_made_in_between_survive(machine):
    found = folders(machine)
    claude, codex = found["claude-code"] / "settings.json", found["codex"] / "config.toml"
    claude.write_text('{\n  "permissions": {}\n}\n')
    machine.ctl(*CONNECT)
    mine, edited = {"hooks": [{"type": "command", "command": "ring"}]}, json.loads(claude.read_text())
    edited["hooks"]["Stop"].append(mine)
    claude.write_text("// mine\n" + json.dumps(edited | {"model": "opus"}, indent=2))
    codex.write_text(codex.read_text() + '\n[projects."/src"]\ntrust_level = "trusted"\n')
    machine.ctl(*LEAVE)
    assert claude.read_text().startswith("// mine\n")
    assert jsonc.loads(claude.read_bytes()) == {"permissions": {}, "hooks": {"Stop": [mine]}, "model": "opus"}
    assert codex.read_text().strip() == '[projects."/src"]\ntrust_level = "trusted"'


def test_the_daemon_and_the_mod_go_and_the_data_stays(machine):
    (elsewhere := machine.folder / "elsewhere").mkdir()
    before, at = snapshot(machine), ("--at", f"claude-code={elsewhere}")
    machine.ctl(*CONNECT, *at)
    machine.ctl("cache", "on", *at)
    session, pid = machine.session().turn("prune the quince"), machine.pid()
    turns, connected = session.turns(), snapshot(machine)
    assert "neosiand-cache" in machine.ctl("uninstall").stdout
    assert (snapshot(machine), is_gone(pid)) == (connected, False)
    said = machine.ctl(*LEAVE).stdout
    assert str(machine.path) in said and sys.prefix in said
    assert (snapshot(machine), is_gone(pid), machine.turns(session.id)) == (before, True, turns)


def test_a_broken_file_and_another_homes_entries_are_left_and_named(machine):
    found = folders(machine)
    machine.ctl("setup", "--write", "--client", "claude-code", "--root", machine.folder / "other")
    machine.ctl("setup", "--write", "--client", "pi")
    (broken := found["pi"] / "mcp.json").write_text(text := broken.read_text()[:-3])
    errors = machine.ctl(*LEAVE, code=1).stderr
    assert f"--root {machine.folder / 'other'}" in errors and str(broken) in errors
    assert (broken.read_text(), os.listdir(found["pi"])) == (text, ["mcp.json"])
    assert (found["claude-code"] / "settings.json").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="systemd runs on Linux only")
def test_the_service_is_disabled_and_its_files_go(machine, systemctl, monkeypatch):  # noqa: F811
    monkeypatch.setattr(service, "is_login_home", lambda: True)
    manager = service.Systemd(machine.home)
    files, pid = lifecycle.install(manager, write=True)["files"], machine.pid()
    assert lifecycle.uninstall(manager, write=True) == files
    assert (systemctl / "calls").read_text().split()[-2:] == ["stop", "disable"]
    assert is_gone(pid) and not any(map(os.path.exists, files))
