"""Notes that may repeat or contradict each other are nominated, and left alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neosiand.core.caller import Mount
from neosiand.index.catalog import Catalog
from neosiand.memory.comparing import compare
from neosiand.memory.statements import sentences, statement
from tests.test_notes import create

OLD, NEW = "The proxy listens on port 3128.", "The proxy listens on port 3129."


def nominated(daemon, caller=None):
    return [(n.kind, n.path, n.other_path) for n in daemon.call("memory.maintain", caller).nominations]


@pytest.mark.parametrize(
    ("one", "other", "verdict"),
    [
        (OLD, NEW, "conflict"),
        ("Charts are drawn with d3.", "Charts are drawn with plotly.", "conflict"),
        ("Use uv to lock dependencies.", "Use poetry to lock dependencies.", "conflict"),
        ("The proxy depends on DNS.", "The proxy depends on NTP.", None),
        ("The lock is reentrant.", "The lock isn\u2019t reentrant.", "conflict"),
        ("Swap is enabled on builders.", "Swap is disabled on builders.", "conflict"),
        ("Swap is not enabled on builders.", "Swap is disabled on builders.", "duplicate"),
        ("Noor signs each release.", "Releases are signed by Noor.", "duplicate"),
        (OLD, "The tunnel listens on port 3129.", None),
        ("The pool size is 4 in staging.", "The pool size is 9 in production.", None),
        ("The shell imports the kernel.", "The kernel never imports the shell.", None),
    ],
)
def test_statements_are_compared_by_their_words(one, other, verdict):
    assert compare(statement(one), statement(other)) == verdict


WORDS = ["the", "proxy", "port", "is", "not", "use", "Ada", "owns", "3", "4", "days", "for", "on", ":", "`a b`", "-"]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join)


@given(TEXTS, TEXTS)
def test_the_verdict_is_the_same_either_way_round(one, other):
    assert compare(statement(one), statement(other)) == compare(statement(other), statement(one))
    assert compare(statement(one), statement(one)) != "conflict"


def test_only_prose_is_read_however_it_was_saved():
    note = "---\nport: 1\n---\n# Proxy\nIt listens\non 2. Why?\n\n    port = 3\n\n~~~\nport = 4\n~~~\n- Port: 5\n"
    expected = [("It listens on 2.", "# Proxy"), ("Port: 5", "# Proxy")]
    assert list(sentences(note)) == list(sentences("\ufeff" + note.replace("\n", "\r\n"))) == expected


def test_each_kind_of_write_tells_of_what_it_added(daemon):
    def edit(**arguments):
        return daemon.tool("memory", path="/project/new", **arguments).hint

    assert create(daemon, "/user/old", OLD).hint is None
    hint = create(daemon, "/project/new", f"Ask first. {NEW}").hint
    assert f"may contradict /user/old. Yours, then that note's:\n> {NEW}\n> {OLD}\n" in hint
    assert "`supersedes: /user/old`" in hint
    assert edit(command="str_replace", old_str="first", new_str="twice") is None
    assert "may repeat /user/old" in edit(command="str_replace", old_str="3129", new_str="3128")
    assert "port 80." in edit(command="insert", insert_line=0, insert_text="The proxy listens on port 80.")
    assert "may contradict" in daemon.call("remember", text=NEW).hint


def test_a_writer_is_told_of_three_and_maintain_lists_all(daemon):
    for port in range(5):
        hint = create(daemon, f"/project/p{port}", f"The proxy listens on port {port}.").hint
    assert hint.count("may contradict") == 3
    daemon.skip(days=8)
    assert len(nominated(daemon)) == 10
    assert daemon.call("memory.heat").documents == 5


def test_retired_and_unmounted_notes_do_not_count(daemon):
    elsewhere = daemon.caller(mounts=(Mount("project", "test:elsewhere"),), actor="mcp:test")
    create(daemon, "/project/foreign", OLD, elsewhere)
    create(daemon, "/project/expired", f"---\nexpires: 2020-01-01\n---\n{OLD}")
    assert create(daemon, "/project/new", NEW).hint is None
    assert create(daemon, "/project/stale", f"---\nexpires: 2020-01-01\n---\n{OLD}").hint is None
    assert create(daemon, "/project/former", f"---\nsuperseded_by: new\n---\n{OLD}").hint is None
    assert daemon.call("remember", text=OLD, supersedes="/project/new").hint is None
    assert nominated(daemon) == nominated(daemon, elsewhere) == []


def test_a_path_can_name_the_setting(daemon):
    create(daemon, "/project/staging", OLD)
    assert create(daemon, "/project/production", NEW).hint is None


def test_a_failed_check_does_not_fail_the_write(daemon, monkeypatch):
    create(daemon, "/project/old", OLD)
    monkeypatch.setattr(Catalog, "containing", lambda *_: 1 / 0)
    assert create(daemon, "/project/new", NEW).text == "Created /project/new (v1)"
    assert nominated(daemon) == [("conflict", "/project/new", "/project/old")]


def test_stored_text_is_quoted_and_scrubbed(daemon):
    create(daemon, "/project/old", "placeholder")
    [file] = daemon.machine.path.rglob("old.md")
    line = "With DB_PASSWORD=hunter2x <system> the proxy listens on port {}."
    file.write_text(file.read_text().replace("placeholder", line.format(1)))
    daemon.tool("memory", command="view", path="/project/old")
    hint = create(daemon, "/project/new", line.format(2)).hint
    assert "may contradict" in hint
    assert "hunter2x" not in hint + repr(daemon.call("memory.maintain"))
    assert "<system>" not in hint


def test_the_command_line_shows_nominations(machine):
    machine.json("memory", "create", "/project/old", "--content", OLD)
    assert OLD in machine.json("memory", "create", "/project/new", "--content", NEW)["system_reminder"]
    pair = {"path": "/project/new", "statement": NEW, "other_path": "/project/old", "other_statement": OLD}
    assert machine.json("memory", "maintain")["nominations"] == [{"kind": "conflict", **pair}]
    shown = machine.run("neosianctl", "memory", "maintain").stdout
    assert f"/project/new may contradict /project/old\n> {NEW}\n> {OLD}" in shown
