"""One-way copies of a client's own memory."""

from tests.support.machine import until


def test_copies_follow_their_source_and_respect_what_was_done_to_them(machine):
    source = machine.folder / "memory"
    (source / "deep").mkdir(parents=True)
    files = {
        "MEMORY.md": "---\ndescription: The index\n---\nDB_PASSWORD=hunter2x",
        "My Topic.md": "one",
        "deep/a.md": "deep",
    }
    for name, text in (files | {".hidden.md": "", "gone.md": "x"}).items():
        (source / name).write_text(text)
    (source / "latin.md").write_bytes(b"caf\xe9")
    add = ["native-memory", "add", "own", "--agent", "claude-code", "--source", source, "--recursive"]
    assert {row["file"]: row["action"] for row in machine.json(*add)["files"]} == dict.fromkeys(
        [*files, "gone.md"], "create"
    ) | {"latin.md": "refused"}
    assert (
        machine.json("native-memory", "list")["sources"] == [] and "native" not in machine.ctl("memory", "view").stdout
    )
    machine.ctl(*add, "--write")
    assert "/project/native-memory/own/MEMORY.md: The index" in machine.ctl("memory", "view").stdout
    assert machine.files_holding("hunter2x") == []

    machine.ctl("memory", "redact", "/project/native-memory/own/gone.md")
    (source / "gone.md").rename(source / "renamed.md")
    rows = machine.json("native-memory", "sync", "own", "--write")["files"]
    assert [row["action"] for row in rows if row["file"] == "renamed.md"] == ["refused"]
    (source / "renamed.md").unlink()
    (source / "gone.md").write_text("resurrected")
    (source / "deep/a.md").write_text("changed while watched")
    until(lambda: machine.json("search", "watched")["hits"])
    machine.kill()
    (source / "My Topic.md").write_text("changed meanwhile")
    until(lambda: machine.json("search", "meanwhile")["hits"])
    assert machine.files_holding("resurrected") == []
    assert {row["action"] for row in machine.json("native-memory", "sync", "own")["files"]} == {"unchanged", "refused"}

    machine.ctl("native-memory", "remove", "own", "--write")
    assert machine.json("native-memory", "list")["sources"] == [] and machine.json("search", "meanwhile")["hits"]
    assert (source / "MEMORY.md").read_text() == files["MEMORY.md"]


def test_a_source_may_not_overlap_the_store_or_go_to_a_read_only_mount(machine):
    add = ["native-memory", "add", "own", "--agent", "codex", "--write", "--source"]
    assert "overlaps" in machine.json(*add, machine.folder, code=1)["error"]
    assert (
        "read_only"
        in machine.json(*add, machine.project, "--to", "/m", "--mount", "scope=a:b,path=m,ro", code=1)["error"]
    )
