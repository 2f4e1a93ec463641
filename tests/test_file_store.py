"""Format 1 on disk: its rules, its journal, and what other writers and editors do to it."""

import fcntl
import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neosiand.model.documents import Document
from neosiand.model.time import system_clock
from neosiand.model.turns import ChatMessage, Projection, Turn
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Unit
from neosiand.store.files import envelope, journal, rows
from neosiand.store.files.store import FileStore
from neosiand.store.interface import ABSENT
from tests.support.machine import FIXTURES, until

SCOPE, FOLDER = "user:ada/proj:orchard", "user%3Aada/proj%3Aorchard"
HELLO = [ChatMessage("user", "hello")]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture
def store(root):
    return FileStore(str(root), str(root / "aside"), system_clock)


def do(store, method, *arguments):
    with store.transaction() as transaction:
        return getattr(transaction, method)(*arguments)


def history(store, path):
    return [(row.version, row.action, row.content) for row in store.versions(SCOPE, path)]


def refusal_of(store, method, *arguments):
    with pytest.raises(Refusal) as caught:
        do(store, method, *arguments)
    return caught.value.details.get("reason") if caught.value.code == "memory_conflict" else caught.value.code


def test_copying_the_sample_home_through_the_interface_gives_the_same_bytes(store, root):
    sample = FileStore(str(FIXTURES / "sample-home"), "unused", system_clock)
    for scope in sample.scopes():
        documents = filter(None, (sample.read(scope, path) for path in sample.paths(scope)))
        versions = (row for path in sample.paths(scope) for row in sample.versions(scope, path))
        do(store, "restore_scope", scope, documents, versions, sample.redactions(scope))
    for name in sample.conversations():
        do(
            store,
            "restore_conversation",
            name,
            sample.turns(name),
            sample.projections(name),
            sample.turn_redactions(name),
        )
    files = [file for file in (FIXTURES / "sample-home").rglob("*.*") if file.suffix in (".md", ".jsonl")]
    assert len(files) > 30
    for file in files:
        assert (root / file.relative_to(FIXTURES / "sample-home")).read_bytes() == file.read_bytes(), file
    assert refusal_of(store, "restore_scope", SCOPE, [], [], []) == "target_occupied"
    assert (
        refusal_of(store, "restore_conversation", sample.conversations()[0], [], [], [])
        == "agent_conversation_conflict"
    )


def test_numbering_runs_through_delete_and_rename_and_each_change_is_logged(store):
    created = do(store, "write", SCOPE, "a", "one", "cli:local").created_at
    assert do(store, "write", SCOPE, "a", "two", None, 1).created_at == created
    assert do(store, "delete", SCOPE, "a", None) and not do(store, "delete", SCOPE, "a", None)
    assert do(store, "write", SCOPE, "a", "three", None, ABSENT).created_at > created
    do(store, "rename", SCOPE, "a", "b", None)
    assert [action for _, action, _ in history(store, "a")] == ["created", "modified", "deleted", "created", "deleted"]
    assert history(store, "b") == [(1, "created", "three")]
    assert do(store, "redact", SCOPE, None, None) == 2
    assert {content for path in "ab" for _, _, content in history(store, path)} == {""}
    changes = [store.change(SCOPE, number) for number in range(1, store.change_head(SCOPE).sequence + 1)]
    assert [(change.kind.removeprefix("state."), change.version, change.previous_version) for change in changes] == [
        ("scope_reset", None, None),
        ("document_created", 1, None),
        ("document_modified", 2, None),
        ("document_deleted", 3, None),
        ("document_created", 4, None),
        ("document_renamed", 1, 5),
        ("scope_erased", None, None),
    ]


def test_refusals_change_nothing(store, root, tmp_path):
    do(store, "write", SCOPE, "a", "one", None)
    do(store, "write", SCOPE, "a", "two", None, 1)
    (root / FOLDER / "documents/out").symlink_to(tmp_path)
    assert refusal_of(store, "write", SCOPE, "a", "lost update", None, 1) == "version_mismatch"
    assert refusal_of(store, "write", SCOPE, "b", "x", None, 1) == "document_absent"
    assert refusal_of(store, "rename", SCOPE, "a", "a", None) == "destination_exists"
    assert refusal_of(store, "rename", SCOPE, "b", "c", None) == "memory_document_not_found"
    for path in ("../a", "a\n", "a b", "", "out/a"):
        assert refusal_of(store, "write", SCOPE, path, "x", None) == "memory_path_invalid"
    assert refusal_of(store, "write", SCOPE, "a.md/b", "x", None) == "store_unavailable"
    with pytest.raises(Refusal), store.transaction() as transaction:
        transaction.write(SCOPE, "first", "x", None)
        transaction.write("no scope", "second", "x", None)
    assert store.paths(SCOPE) == ["a"]
    assert store.read(SCOPE, "a").content == "two"


def test_redacting_a_turn_blanks_what_covers_it(store):
    for _ in range(3):
        do(store, "append_turn", "c", HELLO, "a:b")
    projections = [Projection(turn=3, span=2, kind="log", text="both"), Projection(turn=3, kind="log", text="own")]
    do(store, "append_projections", "c", projections)
    assert do(store, "redact_turns", "c", {2, 9}, None) == [2]
    assert [(turn.redacted, len(turn.messages)) for turn in store.turns("c")] == [(False, 1), (True, 0), (False, 1)]
    assert [projection.text for projection in store.projections("c")] == ["", "own"]
    assert [act.turns for act in store.turn_redactions("c")] == [[2]]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**15), 10**15) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=20), inner, max_size=3),
    max_leaves=6,
)


@given(st.text(), st.none() | st.text(), st.dictionaries(st.text(max_size=6), json_values, max_size=3))
def test_any_document_survives_its_envelope(body, actor, extra):
    now = datetime(2027, 1, 2, tzinfo=UTC)
    extra.pop("actor", None)
    document = Document(SCOPE, "a", body, 3, now, now, actor, extra=extra)
    assert envelope.decode(SCOPE, "a", envelope.encode(document)) == document


@given(st.lists(st.none() | st.integers(0, 40_000), max_size=12), st.integers(0, 13))
def test_logs_are_read_backwards_and_from_any_turn_past_damage(tmp_path, sizes, after):
    turns = [Turn(n, system_clock(), [ChatMessage("user", "x" * size)]) for n, size in enumerate(sizes, 1) if size]
    by_number = {turn.turn: rows.encode(turn) for turn in turns}
    lines = [by_number.get(number, b"junk\n") for number in range(1, len(sizes) + 1)]
    (tmp_path / "log").write_bytes(b"".join(lines))
    assert list(rows.backwards(str(tmp_path / "log"))) == lines[::-1]
    assert list(rows.read(str(tmp_path / "log"), Turn, after_turn=after)) == [t for t in turns if t.turn > after]


def crash_after(count, monkeypatch):
    """The next commit saves its plan and dies after this many steps."""
    carry_out = journal._carry_out

    def die(root, steps, drafts):
        carry_out(root, steps[:count], drafts)
        monkeypatch.setattr(journal, "_carry_out", carry_out)
        raise KeyboardInterrupt

    monkeypatch.setattr(journal, "_carry_out", die)


@pytest.mark.parametrize("steps_done", range(10))
@pytest.mark.parametrize("foreign", [False, True])
def test_a_cut_commit_is_finished_without_harming_later_writers(store, root, monkeypatch, steps_done, foreign):
    do(store, "write", SCOPE, "a", "old", None)
    crash_after(steps_done, monkeypatch)
    with pytest.raises(KeyboardInterrupt), store.transaction() as transaction:
        transaction.write(SCOPE, "a", "ours", None)
        transaction.write(SCOPE, "b", "ours", None)
        transaction.append_turn("c", HELLO, "our:turn")
    if foreign:  # a writer that knows nothing of the journal
        plan = root / journal.PLAN
        plan.rename(root / "hidden")
        do(store, "write", SCOPE, "a", "theirs", None)
        do(store, "append_turn", "c", HELLO, "their:turn")
        (root / "hidden").rename(plan)
    store.absorb([])
    assert store.read(SCOPE, "a").content == history(store, "a")[-1][2] == ("theirs" if foreign else "ours")
    assert history(store, "b") == [(1, "created", "ours")] and store.read(SCOPE, "b")
    turns = list(store.turns("c"))
    assert turns[-1].actor == ("their:turn" if foreign else "our:turn")
    assert [turn.turn for turn in turns] == list(range(1, len(turns) + 1))
    assert os.listdir(root / journal.FOLDER) == []


def test_a_half_written_append_is_completed_once(store, root, monkeypatch):
    crash_after(1, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        do(store, "append_turn", "c", HELLO, None)
    os.truncate(root / "conversations/c/turns.jsonl", 30)
    assert do(store, "append_turn", "c", HELLO, None).turn == 2
    assert len(list(store.turns("c"))) == 2 and store.troubles() == []


@pytest.mark.parametrize("plan", ["{", json.dumps({"format": 1, "writes": [{"path": "../x", "operation": "put"}]})])
def test_an_unsafe_plan_is_set_aside(store, root, plan):
    (root / journal.FOLDER).mkdir()
    (root / journal.PLAN).write_text(plan)
    do(store, "write", SCOPE, "a", "x", None)
    assert "pending.json" in store.troubles()[0]
    assert not (root.parent / "x").exists()


def test_a_hand_edit_becomes_a_version_and_keeps_custom_keys(store, root):
    do(store, "write", SCOPE, "a", "one", "cli:local")
    file = root / FOLDER / "documents/a.md"
    file.write_text(file.read_text().replace("\n---\none", "\ndue: 2027-01-01\nok: no\nnested:\n  - 010\n---\nby hand"))
    do(store, "write", SCOPE, "a", "overwritten", "cli:local")
    assert [(row.content, row.actor) for row in store.versions(SCOPE, "a")][1] == ("by hand", "editor:local")
    assert store.read(SCOPE, "a").extra == {"due": "2027-01-01", "ok": "no", "nested": ["010"]}
    file.unlink()
    store.absorb([Unit("document", SCOPE, "a")])
    assert history(store, "a")[-1] == (4, "deleted", "overwritten")


def test_torn_tails_are_set_aside_and_break_nothing(machine):
    session = machine.session().turn("first")
    session.turns()
    machine.kill()
    logs = [f"conversations/{session.id}/turns.jsonl", f"{FOLDER}/versions/sessions/{session.id}.jsonl"]
    for log in logs:
        with (machine.path / log).open("a") as file:
            file.write('{"neosian_format":1,"tur')
    assert [turn["turn"] for turn in session.turn("second").turns()] == [1, 2]
    findings = machine.json("status")["findings"]
    assert len(findings) == 2 and all(any(log in finding for finding in findings) for log in logs)


def test_dropped_in_files_are_adopted_or_named(machine):
    machine.copy_sample_home()
    machine.ctl("index", "wait")
    documents = machine.path / FOLDER / "documents"
    adopted = {
        "plain.md": "quince one",
        "foreign.md": "---\ntitle: Mine\n---\nquince two",
        "windows.md": "\ufeffquince three\r\nmore\r\n",
        "broken-yaml.md": "---\na: [\n---\nquince four",
        "My Notes.md": "quince five",
        "笔记.md": "quince six",
        "new folder/note (conflicted copy).md": "quince seven",
    }
    named = {
        "latin.md": "caf\xe9".encode("latin-1"),
        "photo.png": b"\x89PNG",
        "bad.md": b"---\nneosian_format: 1\n---\n",
    }
    (documents / "new folder").mkdir()
    for name, data in (*((name, text.encode()) for name, text in adopted.items()), *named.items()):
        (documents / name).write_bytes(data)
    os.mkfifo(documents / "pipe.md")
    hits = until(lambda: len(hits := machine.json("search", "quince")["hits"]) == len(adopted) and hits)
    store = FileStore(str(machine.path), "unused", system_clock)
    assert {store.read(SCOPE, hit["path"]).content for hit in hits} == {
        text.lstrip("\ufeff") for text in adopted.values()
    }
    assert store.read(SCOPE, "My-Notes").extra == {"title": "My Notes"}
    findings = until(lambda: len(found := machine.json("status")["findings"]) == 4 and "\n".join(found))
    assert all(Path(name).stem in findings for name in (*named, "pipe"))
    assert all((documents / name).read_bytes() == data for name, data in named.items())


def test_changes_made_while_the_daemon_was_down_or_watching_are_found(machine):
    machine.ctl("index", "wait")
    shutil.copytree(FIXTURES / "sample-home", machine.path, dirs_exist_ok=True)
    until(lambda: len(machine.json("search", "hysteresis")["hits"]) == 2)
    machine.kill()
    shutil.rmtree(machine.path / "conversations/019a7c2e-41b3-7d55-a0f4-6c83e1d27f02")
    assert len(machine.json("search", "hysteresis")["hits"]) == 1
    other = FileStore(str(machine.path), "unused", system_clock)
    do(other, "redact_turns", "3f6c1a52-8d0e-4b7a-9c11-5e2a7d940b01", None, None)
    until(lambda: not machine.files_holding("hovering"))


def test_a_damaged_line_is_skipped_and_named(machine):
    session = machine.session().turn("first").turn("second").turn("third")
    session.turns()
    log = machine.path / f"conversations/{session.id}/turns.jsonl"
    log.write_text(log.read_text().replace('"second"', "broken"))
    assert "line 2" in until(lambda: machine.json("status")["findings"])[0]
    assert len(machine.json("search", "first", "second", "third")["hits"]) == 2


def test_a_note_that_cannot_be_adopted_yet_holds_up_no_read(machine):
    machine.copy_sample_home()
    for name in ("documents/sub/blocked.md", "documents/later.md", "versions/sub"):
        (machine.path / FOLDER / name).parent.mkdir(exist_ok=True)
        (machine.path / FOLDER / name).write_text("quince")
    with open(machine.path / ".store.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert machine.json("search", "hysteresis")["hits"]
        assert len(machine.json("status")["findings"]) == 2
    machine.ctl("index", "wait")
    assert [hit["path"] for hit in machine.json("search", "quince")["hits"]] == ["later"]
    (finding,) = machine.json("status")["findings"]
    assert "sub/blocked" in finding
