"""What never reaches the disk, and what stays in its project."""

import json
import os
import shutil
import signal

import pytest

from neosiand.host.checkout import normalise_remote
from neosiand.privacy.gate import LONGEST_TEXT

KEY = "sk-" + "ant-api03-" + "Zq7Lm2Xv9Bt4" * 7
PEM_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
SECRETS = ["Zq7Lm2Xv9Bt4", "hunter2hunter2", PEM_LINE, "s3cretpw", "diagnosis"]
COMMIT, UUID = "9fceb02d0ae598e95dc970b74767f19372d61af8", "3f6c1a52-8d0e-4b7a-9c11-5e2a7d940b01"


def leak(session):
    session.prompt(f"use {KEY} at {COMMIT} for {UUID} <private>my diagnosis</private>")
    session.tool("Bash", {"command": "cat .env"}, {"stdout": "DEBUG=1\nDB_PASSWORD=hunter2hunter2\n", "stderr": ""})
    session.tool("Read", {}, f"-----BEGIN PRIVATE KEY-----\n{PEM_LINE}\n-----END PRIVATE KEY-----")
    session.tool(
        "Bash",
        {"command": "psql postgres://u:s3cretpw@h/db"},
        "x " * (LONGEST_TEXT // 4 - 30) + KEY + " y" * LONGEST_TEXT,
    )
    session.stop(f"I used {KEY}")


def scope_of(machine, folder):
    machine.session(folder).turn("hello")
    return machine.json("sessions", cwd=folder)["scope"]


def test_secrets_reach_no_file(machine):
    session = machine.session()
    leak(session)
    assert "ant" in machine.ctl("remind", f"rotate {KEY}", "--in", "1h").stderr
    stored = json.dumps(session.turns())
    assert COMMIT in stored and UUID in stored and "DEBUG=1" in stored
    assert [(secret, files) for secret in SECRETS if (files := machine.files_holding(secret))] == []


def test_secrets_reach_no_spool(machine):
    machine.ctl("daemon", "start")
    os.kill(machine.pid(), signal.SIGSTOP)
    leak(machine.session())
    assert len(machine.home.backlog()) == 5
    assert [(secret, files) for secret in SECRETS if (files := machine.files_holding(secret))] == []


def test_an_inherited_secret_is_neither_indexed_nor_shown(machine):
    machine.copy_sample_home()
    for file in machine.path.rglob("*.*"):
        if file.is_file():
            file.write_bytes(file.read_bytes().replace(b"Hysteresis added;", f"Hysteresis {KEY} added;".encode()))
    commands = [["context"], ["search", "hysteresis"], ["continue", "019a"], ["search", "--exact", "added"]]
    for shown in (machine.ctl(*command).stdout for command in commands):
        assert "[redacted:" in shown and SECRETS[0] not in shown
    assert machine.files_holding(SECRETS[0], machine.home.work) == []


@pytest.mark.parametrize("remote", [None, "git@example.org:ada/secret.git"])
def test_capture_off_covers_subfolders_worktrees_clones_and_the_spool(machine, remote):
    project = machine.repository("secret", remote)
    (project / "src").mkdir()
    machine.git(project, "worktree", "add", "-q", "../secret-wt")
    shutil.copytree(project, machine.folder / "clone")
    assert machine.json("capture", "off", cwd=project)["capture"] is False
    for folder in (project / "src", machine.folder / "secret-wt", machine.folder / "clone"):
        machine.session(folder).turn("unrecordable")
    wanderer = machine.session()
    wanderer.prompt("recordable")
    wanderer.tool(result="unrecordable", cwd=str(project))
    os.kill(machine.pid(), signal.SIGSTOP)
    machine.session(project).prompt("unrecordable")
    assert machine.home.backlog() == []
    os.kill(machine.pid(), signal.SIGCONT)
    wanderer.stop()
    assert len(wanderer.turns()) == 1
    assert machine.files_holding("unrecordable") == []
    assert machine.json("capture", "on", cwd=project)["capture"] is True
    assert len(machine.session(project).turn("again").turns()) == 1


def test_unreadable_settings_stop_recording_and_say_so(machine):
    machine.path.mkdir()
    (machine.path / "neosiand.toml").write_text('[capture]\noff = ["/a"\n')
    session = machine.session()
    assert "not recording" in session.start()
    assert session.turn("unrecordable").turns() == []
    assert "neosiand.toml" in machine.json("status")["findings"][0]


def test_settings_keep_their_comments_and_may_have_a_bom(machine):
    machine.path.mkdir()
    settings = machine.path / "neosiand.toml"
    settings.write_bytes(b'\xef\xbb\xbf# mine\r\n[capture]\r\noff = ["~/orchard"]\r\n')
    assert machine.json("capture")["excluded_by"] == ["~/orchard"]
    machine.ctl("capture", "off", cwd=machine.repository("cellar"))
    assert "# mine" in settings.read_text()
    assert "~/orchard" in machine.ctl("capture", "on", code=1).stderr


def test_namesakes_share_nothing(machine):
    first, second = machine.repository("a/api"), machine.repository("b/api")
    machine.session(first).turn("only the first knows of greengages")
    machine.ctl("remind", "about greengages", "--in", "1h", cwd=first)
    assert scope_of(machine, second).startswith("user:ada/proj:api-")
    assert scope_of(machine, first) == "user:ada/proj:api"
    assert "greengages" not in machine.session(second).start()
    assert machine.json("search", "greengages", cwd=second)["hits"] == []
    assert machine.json("remind", cwd=second)["reminders"] == []
    assert len(machine.json("search", "greengages", "--all-projects", cwd=second)["hits"]) == 2


def test_one_repository_is_one_project_by_any_path(machine):
    project = machine.repository("cider")
    scope = scope_of(machine, project)
    (project / "src").mkdir()
    (machine.folder / "link").symlink_to(project)
    machine.git(project, "worktree", "add", "-q", "-b", "press", "../tree")
    machine.git(project, "clone", "-q", ".", "../copy")
    assert {scope_of(machine, machine.folder / name) for name in ("cider/src", "link", "copy", "tree")} == {scope}
    newest = machine.json("sessions", cwd=project)["sessions"][0]
    assert (newest["branch"], newest["worktree"]) == ("press", str(machine.folder / "tree"))
    project.rename(machine.folder / "perry")
    machine.kill()
    assert scope_of(machine, machine.folder / "perry") == scope
    assert machine.git(machine.folder / "perry", "status", "--porcelain") == ""


def test_remotes_join_clones_and_part_the_offspring_of_a_template(machine):
    template = machine.repository("template", "https://ada:tok3nvalue@example.org/ada/template.git")
    shallow = machine.repository("elsewhere", "git@example.org:Ada/template")
    offspring = shutil.copytree(template, machine.folder / "offspring")
    machine.git(offspring, "remote", "set-url", "origin", "git@example.org:ada/offspring.git")
    assert scope_of(machine, template) == scope_of(machine, shallow) != scope_of(machine, offspring)
    assert machine.files_holding("tok3nvalue") == []


def test_a_folder_stays_the_same_project_once_it_is_a_repository(machine):
    scope = scope_of(machine, machine.project)
    assert scope_of(machine, machine.repository("orchard", "git@example.org:ada/orchard.git")) == scope


def test_non_latin_folders_get_scopes_of_their_own(machine):
    scopes = {scope_of(machine, machine.repository(name)) for name in ("项目", "проект")}
    assert len(scopes) == 2 and all(scope.startswith("user:ada/proj:") for scope in scopes)


def test_a_session_stays_in_its_project_when_the_agent_changes_directory(machine):
    session = machine.session().turn("here")
    session.cwd = machine.repository("cellar")
    session.turn("there")
    assert [row["scope"] for row in machine.json("sessions", "--all-projects")["sessions"]] == ["user:ada/proj:orchard"]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("ssh://git@example.org:2222/ada/a.git/", "example.org/ada/a"),
        ("https://u:p@ss@Example.org/ada/a", "example.org/ada/a"),
        ("example.org:ada/a.git", "example.org/ada/a"),
        ("/srv/git/a.git", None),
        ("file:///srv/git/a.git", None),
        ("../a", None),
    ],
)
def test_remotes_are_normalised(url, expected):
    assert normalise_remote(url) == expected


@pytest.mark.parametrize(
    "entry",
    [
        "git@example.org:acme/payroll.git",
        "https://example.org/acme/payroll",
        "example.org/Acme",
        "$HOME/pay*",
        "payroll",
    ],
)
def test_an_exclusion_holds_however_it_is_written(machine, entry):
    project = machine.repository("payroll", "git@example.org:acme/payroll.git")
    machine.path.mkdir()
    (machine.path / "neosiand.toml").write_text(f'[capture]\noff = ["{entry}"]\n')
    assert machine.session(project).turn("unrecordable").turns() == []
    assert len(machine.json("status")["findings"]) == (entry == "payroll")


def test_capture_off_drops_the_open_turn_and_covers_reads_from_elsewhere(machine):
    project = machine.repository("payroll")
    machine.session(project).prompt("unrecordable")
    machine.ctl("capture", "off", cwd=project)
    machine.session().tool("Read", {"file_path": f"{project}/pay.csv"}, "unrecordable")
    assert machine.json("status")["open_turns"] == 0
    assert machine.files_holding("unrecordable") == []
