"""Notes and skills, through the commands and the tools."""

import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from neosiand.core.caller import Mount
from neosiand.core.operations import Access
from neosiand.doors.tools import PAGE
from neosiand.protocol.errors import Refusal
from tests.support.daemon import InnerDaemon
from tests.support.machine import Machine, until

DOCUMENTS = "user%3Aada/proj%3Aorchard/documents"


def memory(machine, *arguments, **options):
    envelope = machine.json("memory", *arguments, **options)
    return envelope["data" if envelope["success"] else "error"]


def refused(call, *arguments, **keywords):
    with pytest.raises(Refusal) as caught:
        call(*arguments, **keywords)
    return caught.value


def create(daemon, path, content, caller=None):
    return daemon.tool("memory", caller, command="create", path=path, content=content)


def test_the_six_commands(machine):
    assert memory(machine, "create", "/project/db", "--content", "-", stdin="\ufeffa\na") == "Created /project/db (v1)"
    assert "lines 1, 2" in memory(machine, "str_replace", "/project/db", "--old-str", "a", "--new-str", "b", code=1)
    assert (
        memory(machine, "insert", "project/db.md/", "--insert-line", "1", "--insert-text", "--x")
        == "Edited /project/db (v2)"
    )
    assert (
        memory(machine, "str_replace", "/project/db", "--old-str", "x\na", "--new-str", "") == "Edited /project/db (v3)"
    )
    assert memory(machine, "view", "/project/db") == "/project/db (v3):\n1: a\n2: --"
    assert memory(machine, "view", "/project/db", "--view-range", "2", "9") == "/project/db (v3):\n2: --"
    assert memory(machine, "rename", "/project/db", "/project/a/b") == "Renamed /project/db to /project/a/b (v1)"
    assert memory(machine, "view", "/project/a") == "/project/a/\n- /project/a/b"
    assert memory(machine, "rename", "/project/a/b", "/user/b") == "Moved /project/a/b to /user/b (v1)"
    assert "> /user/b: a --" in memory(machine, "view")
    assert memory(machine, "delete", "/user/b") == "Deleted /user/b"
    assert memory(machine, "delete", "/user/b", code=1).startswith("[memory_document_not_found]")
    assert machine.json("memory", "nope", code=2)["error"] == "usage"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"command": "create", "path": "/ro/old", "content": ""}, "memory_read_only_mount"),
        ({"command": "create", "path": "/eo/new", "content": ""}, "memory_edit_only_mount"),
        ({"command": "delete", "path": "/eo/old"}, "memory_edit_only_mount"),
        ({"command": "rename", "old_path": "/rw/old", "new_path": "/eo/new"}, "memory_edit_only_mount"),
        ({"command": "create", "path": "/rw/messages/x", "content": ""}, "memory_path_invalid"),
        ({"command": "create", "path": "/rw/../x", "content": ""}, "memory_path_invalid"),
        ({"command": "create", "path": "/rw/c.md/b", "content": ""}, "memory_path_invalid"),
        ({"command": "view", "path": "/project/old"}, "memory_path_invalid"),
        ({"command": "create", "path": "/rw/x"}, "value_error"),
        ({"command": "view", "nope": 1}, "value_error"),
    ],
)
def test_mounts_and_paths_are_enforced(daemon, arguments, code):
    create(daemon, "/memories/old", "text", daemon.caller(scope="team:a"))
    caller = daemon.caller(mounts=tuple(Mount(access, "team:a", access) for access in ("rw", "eo", "ro")))
    assert refused(daemon.tool, "memory", caller, **arguments).code == code
    assert create(daemon, "/eo/old", "edited", caller).text == "Created /eo/old (v2)"


def test_an_agent_may_not_operate(daemon):
    call = ("redact", {"conversation": "c"}, daemon.caller(), None, {Access.READ, Access.WRITE})
    assert refused(daemon.run, daemon.table.call, *call).code == "forbidden"


def test_two_writers_never_lose_an_update(daemon):
    create(daemon, "/project/list", "start")
    one, two = daemon.caller(reader="one"), daemon.caller(reader="two")
    for caller in (one, two):
        daemon.tool("memory", caller, command="view", path="/project/list")
    create(daemon, "/project/list", "one's", one)
    create(daemon, "/project/list", "end", one)
    assert refused(create, daemon, "/project/list", "two's", two).details["reason"] == "version_mismatch"

    def add(number):
        daemon.tool("memory", command="str_replace", path="/project/list", old_str="end", new_str=f"item{number} end")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(40)))
    assert daemon.tool("memory", two, command="view", path="/project/list").text.count("item") == 40
    assert "replaced v43" in create(daemon, "/project/list", "two's", two).hint


def test_the_writer_of_a_secret_is_told(machine):
    envelope = machine.json("memory", "create", "/project/db", "--content", "postgres://u:s3cretpw@h/db")
    assert "password" in envelope["system_reminder"]
    assert machine.files_holding("s3cretpw") == []


def test_a_hand_edit_is_a_version_that_revert_restores(machine):
    memory(machine, "create", "/project/db", "--content", "first")
    file = machine.path / DOCUMENTS / "db.md"
    file.write_text(file.read_text().replace("first", "by hand"))
    memory(machine, "create", "/project/db", "--content", "overwritten")
    assert "revert_stale" in machine.json("memory", "revert", "/project/db", "--version", "2", code=1)["error"]
    assert machine.json("memory", "revert", "/project/db", "--version", "3")["version"] == 4
    rows = machine.json("memory", "versions", "/project/db")["versions"]
    assert [(row["content"], row["actor"]) for row in rows[::2]] == [
        ("by hand", "cli:local"),
        ("by hand", "editor:local"),
    ]


def test_a_dropped_in_note_keeps_its_frontmatter_line_ends_and_name(machine):
    memory(machine, "create", "/project/other", "--content", "x")
    (machine.path / DOCUMENTS / "My Notes.md").write_bytes(b"---\r\ntags: [a\r\n---\r\none\r\ntwo\r\n")
    until(lambda: "My-Notes" in memory(machine, "view"))
    memory(machine, "str_replace", "/project/My Notes.md", "--old-str", "one\ntwo", "--new-str", "1\n2")
    stored = (machine.path / DOCUMENTS / "My-Notes.md").read_bytes()
    assert stored.endswith(b'title: "My Notes"\n---\n---\r\ntags: [a\r\n---\r\n1\r\n2\r\n')
    assert stored.count(b"neosian_format") == 1


def test_git_can_keep_the_folder(machine):
    memory(machine, "create", "/project/db", "--content", "committed")
    documents = machine.path / DOCUMENTS
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Keep notes"]):
        machine.git(documents, *command)
    memory(machine, "create", "/project/db", "--content", "later")
    machine.git(documents, "checkout", "--", ".")
    assert memory(machine, "view", "/project/db") == "/project/db (v3):\n1: committed"
    assert machine.json("status")["findings"] == []


def test_maintain_deletes_only_old_blanks_and_later_duplicates(daemon):
    for path, content in {"z": "same", "a": "same", "blank": " \n", "own": "other", "handoff": ""}.items():
        create(daemon, f"/project/{path}", content)
    assert daemon.call("memory.maintain").actions == []
    daemon.clock.skipped = timedelta(days=8)
    create(daemon, "/project/new", "same")
    assert daemon.call("memory.maintain", dry_run=True).writes == []
    assert [write.path for write in daemon.call("memory.maintain").writes] == ["/project/a", "/project/blank"]
    assert daemon.call("memory.revert", path="/project/a", version=2).version == 3


def test_memory_search_pages_by_path_over_mounts(daemon):
    for path in ("/user/a", "/project/b", "/project/notes/Port", "/project/sessions/x"):
        create(daemon, path, "x" * 50 + " The PORT is 5432")
    first = json.loads(daemon.tool("search_memory", query="port 543", limit=2).text)
    assert [hit["reference"] for hit in first["hits"]] == ["/project/b", "/project/notes/Port"]
    assert first["hits"][1]["matched_fields"] == ["path", "content"]
    assert first["hits"][0]["excerpt"]["offset"] == 15
    rest = daemon.call("memory.search", query="port 543", cursor=first["next_cursor"])
    assert ([hit.reference for hit in rest.hits], rest.next_cursor) == (["/user/a"], None)
    assert "cursor" in refused(daemon.call, "memory.search", query="other", cursor=first["next_cursor"]).message
    assert len(daemon.call("memory.search", query="port", path="/project/no", fields=["path"]).hits) == 1
    history = json.loads(daemon.tool("memory_history", path="/project", limit=2).text)["entries"]
    assert [(entry["path"], entry["actor"]) for entry in history] == [
        ("/project/sessions/x", "mcp:test"),
        ("/project/notes/Port", "mcp:test"),
    ]


def test_long_results_come_in_pages_that_lose_nothing(daemon):
    create(daemon, "/project/long", "\n".join(["é" * 40_000, *(f"line {number}" for number in range(9000))]))
    pages = [daemon.tool("memory", command="view", path="/project/long")]
    while pages[-1].hint:
        pages.append(daemon.tool("memory", command="view", path="/project/long", page=len(pages) + 1))
    assert len(pages) > 5 and all(len(page.text.encode()) <= PAGE + 2 for page in pages)
    text = "".join(page.text for page in pages)
    assert (text.count("é"), text.count(": line ")) == (40_000, 9000)
    assert "no page" in refused(daemon.tool, "memory", command="view", path="/project/long", page=99).message


def test_skills_are_listed_and_loaded_first_mount_first(daemon):
    create(
        daemon,
        "/project/skills/ship",
        "\r\n---\r\nName: Ship\r\ndescription: Use when: shipping\r\n---\r\nProject way\r\n",
    )
    create(daemon, "/project/skills/bad", "no frontmatter")
    create(daemon, "/project/skills/deep/file", "---\ndescription: x\n---\n")
    listed = {skill["name"]: skill for skill in json.loads(daemon.tool("list_skills").text)}
    assert list(listed) == ["bad", "ship", "handoff"]
    assert listed["ship"]["description"] == "Use when: shipping" and "description" in listed["bad"]["error"]
    loaded = daemon.tool("load_skill", name="ship")
    assert (loaded.text, loaded.hint) == ("Project way", "/project/skills/ship (version 1)")
    create(daemon, "/user/skills/ship", "---\ndescription: mine\n---\nMy way")
    assert daemon.tool("load_skill", name="ship").text == "My way"
    assert daemon.tool("load_skill", name="/project/skills/ship").text == "Project way"
    assert "`handoff` tool" in daemon.tool("load_skill", name="builtin:handoff").text
    assert refused(daemon.tool, "load_skill", name="no such").code == "not_found"


def test_the_manual_and_the_schemas_are_served(machine, daemon):
    topics = machine.json("docs")["topics"]
    assert topics == json.loads(daemon.tool("docs").text)
    assert all(topic["title"] and topic["summary"] for topic in topics)
    assert machine.json("docs", "search")["body"] == daemon.tool("docs", topic="search").text
    machine.ctl("docs", "../README", code=2)
    assert "Document" in machine.json("schema", "state")["$defs"]
    assert machine.json("schema", "operations")["operations"]["search"]["access"] == "read"
    assert "memory_conflict" in machine.ctl("schema", "errors").stdout


paths, texts = st.sampled_from(["a", "b", "c/d"]), st.text("xy\n-é", max_size=6)


class MemoryModel(RuleBasedStateMachine):
    """Each path's history is a list of its texts, with None for a deletion."""

    def __init__(self):
        super().__init__()
        self.machine = Machine(tempfile.mkdtemp())
        self.daemon = InnerDaemon(self.machine).__enter__()
        self.history = {}

    def teardown(self):
        self.daemon.__exit__()
        shutil.rmtree(self.machine.folder)

    def live(self, path):
        return self.history.get(path, [None])[-1]

    def attempt(self, allowed, changes, operation="memory", **arguments):
        if allowed:
            self.daemon.call(operation, **arguments)
            for path, text in changes().items():
                self.history.setdefault(path, []).append(text)
        else:
            refused(self.daemon.call, operation, **arguments)

    @rule(path=paths, text=texts)
    def create(self, path, text):
        self.attempt(True, lambda: {path: text}, command="create", path=f"/project/{path}", content=text)

    @rule(path=paths, old=st.sampled_from(["x", "xx", "y\n"]), new=texts)
    def str_replace(self, path, old, new):
        text = self.live(path) or ""
        once = sum(text.startswith(old, at) for at in range(len(text))) == 1
        given = {"path": f"/project/{path}", "old_str": old, "new_str": new}
        self.attempt(once, lambda: {path: text.replace(old, new, 1)}, command="str_replace", **given)

    @rule(path=paths, line=st.integers(0, 3), new=texts)
    def insert(self, path, line, new):
        lines = (self.live(path) or "").split("\n")
        given = {"path": f"/project/{path}", "insert_line": line, "insert_text": new}
        allowed = self.live(path) is not None and line <= len(lines)
        self.attempt(allowed, lambda: {path: "\n".join([*lines[:line], new, *lines[line:]])}, command="insert", **given)

    @rule(path=paths)
    def delete(self, path):
        self.attempt(self.live(path) is not None, lambda: {path: None}, command="delete", path=f"/project/{path}")

    @rule(old=paths, new=paths)
    def rename(self, old, new):
        allowed, changes = self.live(old) is not None and self.live(new) is None, {old: None, new: self.live(old)}
        self.attempt(allowed, lambda: changes, command="rename", old_path=f"/project/{old}", new_path=f"/project/{new}")

    @rule(path=paths)
    def revert(self, path):
        rows = self.history.get(path, [])
        given = {"path": f"/project/{path}", "version": len(rows)}
        self.attempt(rows, lambda: {path: [None, *rows][-2]}, "memory.revert", **given)

    @rule(path=paths, text=st.none() | texts, keep_header=st.booleans(), stopped=st.booleans())
    def edit_by_hand(self, path, text, keep_header, stopped):
        file = self.machine.path / DOCUMENTS / f"{path}.md"
        if text == self.live(path):
            return
        if stopped:
            self.daemon.__exit__()
        if text is None:
            file.unlink()
        else:
            header = file.read_text().partition("\n---\n")[0] + "\n---\n" if keep_header and file.exists() else ""
            file.parent.mkdir(parents=True, exist_ok=True)
            file.with_name(".saving").write_text(header + text)
            file.with_name(".saving").rename(file)
        self.history.setdefault(path, []).append(text)
        if stopped:
            self.daemon.__enter__()

    @rule()
    def restart(self):
        self.daemon.restart()

    @invariant()
    def the_store_agrees(self):
        for path, expected in self.history.items():
            rows = self.daemon.call("memory.versions", path=f"/project/{path}", limit=1000).versions[::-1]
            assert [None if row.action == "deleted" else row.content for row in rows] == expected
            assert [row.version for row in rows] == list(range(1, len(rows) + 1))
        listed = self.daemon.call("memory", command="view", path="/project").text
        live = sorted(path for path in self.history if self.live(path) is not None)
        assert [line.removeprefix("- /project/") for line in listed.splitlines()[1:]] == (live or ["(empty)"])


TestMemoryModel = MemoryModel.TestCase
TestMemoryModel.settings = settings(max_examples=25, stateful_step_count=25)


def test_a_writer_is_fenced_by_its_own_create_and_by_a_view_that_found_nothing(daemon):
    one = daemon.caller(reader="one")
    create(daemon, "/project/plan", "mine", one)
    refused(daemon.tool, "memory", one, command="view", path="/project/new")
    for path in ("/project/plan", "/project/new"):
        create(daemon, path, "another's")
        assert refused(create, daemon, path, "mine again", one).code == "memory_conflict"


def test_an_edit_scrubs_what_it_adds_and_leaves_what_a_person_typed(machine, daemon):
    create(daemon, "/project/db", "DB_PASSWORD=$VALUE\n")
    assert daemon.tool("memory", command="str_replace", path="/project/db", old_str="$VALUE", new_str="hunter2x").hint
    assert machine.files_holding("hunter2x") == []
    file = machine.path / DOCUMENTS / "db.md"
    file.write_text(file.read_text() + "<private>my diary</private>\n")
    daemon.tool("memory", command="insert", path="/project/db", insert_line=0, insert_text="# Database")
    assert "my diary" in file.read_text()
    assert "my diary" not in daemon.tool("memory", command="view", path="/project/db").text
