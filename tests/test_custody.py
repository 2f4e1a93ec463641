"""Erasure leaves no byte of the text, and export and import leave nothing out."""

import json
import os
import signal
import threading
from datetime import timedelta

import pytest

from tests.support import tools
from tests.support.machine import Machine

WORD = "zugzwangquince"
TEXT = f"the {WORD} is buried by row nine"


def assert_gone(machine):
    machine.ctl("export", machine.folder / "export")
    assert machine.files_holding(WORD) == machine.files_holding(WORD, machine.folder / "export") == []


def work(machine, session):
    session.prompt(TEXT)
    session.tool("Read", {"file_path": f"/tmp/{WORD}.py"}, TEXT)
    with machine.client(session=session.id) as client:
        result = client.call("handoff", note=TEXT)["text"]
    session.tool("mcp__neosian-memory__handoff", {"note": TEXT}, result)
    session.stop(TEXT)


@pytest.mark.parametrize("selector", [["--turns", "2"], ["--through", "2"], ["--all"]])
def test_redacting_turns_reaches_every_copy(machine, selector):
    session = machine.session().turn("first")
    work(machine, session)
    session.turn("third")
    other = machine.session().turn("unrelated")
    with machine.client(session=other.id) as client:
        client.call("continue.take")
        client.call("handoff", note="another's note")
    assert machine.json("search", WORD)["hits"] and machine.files_holding(WORD, machine.home.work)
    report = machine.json("redact", session.id, *selector)
    assert (report["count"], report["elsewhere"]) == ({"--turns": 1, "--through": 2, "--all": 3}[selector[0]], [])
    assert_gone(machine)
    assert len(machine.json("sessions")["sessions"]) == (1 if selector == ["--all"] else 2)
    assert "another's note" in machine.session().start()
    assert machine.json("audit", "--conversation", session.id, "--actor", "cli:local")["entries"]


def test_the_last_prompt_goes_from_the_listing(machine):
    session = machine.session().turn("first").turn(TEXT)
    machine.ctl("redact", session.id, "--turns", "2")
    assert machine.json("sessions")["sessions"][0]["last_prompt"] is None
    assert_gone(machine)


def test_an_open_turn_the_spool_and_a_torn_line_are_reached(machine):
    session = machine.session().turn("first")
    session.turns()
    with (machine.path / "conversations" / session.id / "turns.jsonl").open("a") as log:
        log.write(f'{{"turn":2,"messages":"{TEXT}')
    session.prompt(TEXT)
    os.kill(machine.pid(), signal.SIGSTOP)
    session.tool(result=TEXT)
    machine.kill()
    (machine.path / "spool").mkdir()
    (machine.path / "spool" / f"{session.id}.jsonl").write_text(json.dumps({"kind": "prompt", "text": TEXT}))
    assert machine.json("redact", session.id, "--all")["count"] == 2
    assert_gone(machine)


def test_redacting_a_note_follows_its_renames_and_spares_other_lives_of_those_paths(machine):
    def run(*arguments):
        return machine.json("memory", *arguments)

    run("create", "/project/a", "--content", "an earlier life")
    run("delete", "/project/a")
    run("create", "/project/a", "--content", TEXT)
    run("create", "/project/a", "--content", f"{TEXT}!")
    run("rename", "/project/a", "/project/b")
    run("rename", "/project/b", "/user/c")
    run("create", "/project/a", "--content", "a later life")
    run("create", "/user/c", "--content", "harmless now")
    assert {each["path"] for each in run("redact", "/user/c")["documents"]} == {"a", "b"}
    assert_gone(machine)
    kept = [row["content"] for row in run("versions", "/project/a")["versions"]]
    assert kept == ["a later life", "", "", "", "an earlier life", "an earlier life"]
    assert "redacted" in run("view", "/user/c")["data"]


@pytest.mark.parametrize("target", [["/project", "--all"], ["/project/handoff"]])
def test_redacting_a_mount_or_the_handoff_reaches_the_companion(machine, target):
    with machine.client(session="s") as client:
        client.call("handoff", note=TEXT)
    if "--all" in target:
        machine.ctl("remind", TEXT, "--in", "1h")
        machine.ctl("memory", "redact", "/project", code=2)
    machine.ctl("memory", "redact", *target)
    assert_gone(machine)
    assert machine.json("status")["findings"] == []


def test_copies_that_others_made_are_named(machine):
    session = machine.session().turn(f"{TEXT}\nthe code is xk42plum9")
    quoting = machine.session().turn("hello", "so xk42plum9 opens it")
    machine.ctl("memory", "create", "/user/map", "--content", f"Remember: {TEXT}.")
    machine.ctl("memory", "create", "/user/map", "--content", "only in an old version")
    typing = machine.session()
    typing.prompt("try XK42PLUM9")
    assert machine.json("redact", session.id, "--all")["elsewhere"] == [
        {"type": "document", "scope": "user:ada", "path": "map"},
        {"type": "open turn", "conversation_id": typing.id},
        {"type": "turn", "conversation_id": quoting.id, "turn": 1},
    ]


def test_prune_takes_only_old_idle_conversations(machine, daemon):
    old, working = machine.session(), machine.session().turn("old too")
    old.turn(TEXT).turns()
    assert machine.json("prune", "--older-than", "1h")["conversations"] == []
    working.prompt("but under way")
    daemon.clock.skipped = timedelta(minutes=30)
    assert machine.json("prune", "--older-than", "0d", "--dry-run")["turns"] == 1
    assert machine.files_holding(WORD)
    assert [row["conversation_id"] for row in machine.json("prune", "--older-than", "0h")["conversations"]] == [old.id]
    assert_gone(machine)
    assert machine.json("prune", "--older-than", "0h")["turns"] == 0


def store_files(folder):
    files = (file for file in folder.rglob("*") if file.suffix in (".md", ".jsonl"))
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def test_export_and_import_keep_every_byte_and_refuse_an_occupied_target(machine, tmp_path):
    machine.copy_sample_home()
    archive, expected = tmp_path / "archive", store_files(machine.path)
    assert len(machine.json("export", archive)["units"]) == 4
    assert store_files(archive) == expected
    assert sorted(path.name for path in archive.rglob(".*")) == [".store.lock"]
    assert "target_occupied" in machine.json("export", archive, code=1)["error"]
    assert "inside the home" in machine.json("export", machine.path / "copy", code=1)["error"]
    with Machine(tmp_path / "second") as second:
        second.ctl("import", archive, "--scope", "user:ada")  # as an interrupted import would leave it
        assert len(second.json("import", archive)["units"]) == 3
        assert store_files(second.path) == expected
        assert second.json("search", "hysteresis")["hits"]
        assert "target_occupied" in second.json("import", archive, code=1)["error"]
        second.ctl("import", tmp_path / "absent", code=2)
    with Machine(tmp_path / "third") as third:
        third.ctl("memory", "create", "/user/own", "--content", "mine")
        before = store_files(third.path)
        assert "target_occupied" in third.json("import", archive, code=1)["error"]
        assert store_files(third.path) == before


def test_an_export_is_of_one_moment_while_agents_write(machine, tmp_path):
    stop = threading.Event()

    def keep_renaming(client):
        number = 0
        while not stop.is_set():
            client.call("memory", command="rename", old_path=f"/project/n{number}", new_path=f"/project/n{number + 1}")
            number += 1

    machine.ctl("memory", "create", "/project/n0", "--content", "the one note")
    with machine.client() as client:
        (writer := threading.Thread(target=keep_renaming, args=[client])).start()
        try:
            for number in range(5):
                machine.ctl("export", tmp_path / str(number), "--scope", "user:ada/proj:orchard")
        finally:
            stop.set()
            writer.join()
    for number in range(5):
        assert len(list(tmp_path.glob(f"{number}/*/*/documents/n*.md"))) == 1
        assert list(tmp_path.glob(f"{number}/*/*/neosiand%3Astate/documents/project.md"))


def test_archives_go_both_ways_with_neosian(machine, tmp_path):
    def peer(home, *arguments):
        done = machine.run(tools.require("neosian"), *arguments, "--json", env={"NEOSIAN_HOME": str(home)})
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    machine.copy_sample_home()
    work(machine, machine.session())
    machine.ctl("export", tmp_path / "ours")
    peer(tmp_path / "peer", "import", tmp_path / "ours")
    assert store_files(tmp_path / "peer") == store_files(machine.path)
    assert TEXT in peer(tmp_path / "peer", "continue")["text"]
    peer(tmp_path / "peer", "export", tmp_path / "theirs")
    with Machine(tmp_path / "second") as second:
        second.ctl("import", tmp_path / "theirs")
        assert store_files(second.path) == store_files(machine.path)
        assert second.json("audit", "--scope", "user:ada/proj:orchard") == machine.json("audit")


def test_a_note_that_was_moved_by_hand_has_a_history_and_is_erased_with_its_header(machine):
    machine.ctl("memory", "create", "/project/a", "--content", TEXT)
    documents = machine.path / "user%3Aada/proj%3Aorchard/documents"
    (documents / "a.md").write_text((documents / "a.md").read_text().replace("\n---\n", f"\nabout: {WORD}\n---\n"))
    (documents / "a.md").rename(documents / "b.md")
    (documents / "b.md~").write_text(f"Buried: {WORD} is buried by row nine")
    machine.ctl("index", "wait")
    assert machine.json("memory", "versions", "/project/b")["versions"][0]["actor"] == "editor:local"
    assert machine.json("memory", "redact", "/project/b")["elsewhere"] == [
        {"type": "file", "path": f"{documents}/b.md~"}
    ]
    (documents / "b.md~").unlink()
    assert_gone(machine)


def test_erasure_spares_what_only_looks_related(machine):
    other = machine.repository("cellar")
    for arguments in (["create", "/project/todo", "--content", "TODO"], ["delete", "/project/todo"]):
        machine.ctl("memory", *arguments, cwd=other)
    for path in ("env", "creds/a"):
        machine.ctl("memory", "create", f"/project/{path}", "--content", "TODO")
    assert "nothing is stored" in machine.ctl("memory", "redact", "/project/.env").stderr
    assert "is a folder" in machine.ctl("memory", "redact", "/project/creds", code=1).stderr
    assert machine.json("memory", "redact", "/project/env")["documents"] == []


def test_only_the_handoff_of_the_erased_turn_goes_even_if_it_was_picked_up_unlinked(machine):
    session = machine.session()
    for note in (TEXT, "the later note"):
        session.prompt("hand off")
        with machine.client() as client:
            session.tool("mcp__neosian-memory__handoff", {}, client.call("handoff", note=note)["text"])
            if note == TEXT:
                client.call("continue.take")
        session.stop()
    machine.ctl("redact", session.id, "--turns", "1")
    assert_gone(machine)
    assert "the later note" in machine.session().start()
