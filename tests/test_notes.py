"""Kinds, decay, links, identity and the styles of the start context."""

import json
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neosiand.core.caller import Mount
from neosiand.core.render import utf16_units
from neosiand.core.styles import STYLES
from neosiand.model.notes import Link, facts_of, infer_kind
from neosiand.protocol.errors import Refusal
from tests.support.adapter import AdaptedSession


def create(daemon, path, content, caller=None):
    return daemon.tool("memory", caller, command="create", path=path, content=content)


def found(daemon, query, **more):
    return [hit.reference for hit in daemon.call("search", query=query, type="document", **more).hits]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Please never commit secrets", "constraint"),
        ("You may skip lint on docs", "fact"),
        ("The service is deployed with Helm", "fact"),
        ("We decided to drop Python 3.10", "decision"),
        ("I prefer tabs", "preference"),
        ("TODO: fix the flaky login test", "task_state"),
        ("The build broke yesterday", "event"),
    ],
)
def test_a_kind_is_inferred(text, kind):
    assert infer_kind(text) == kind


def test_frontmatter_and_wiki_links_feed_one_model():
    facts = facts_of(
        "\ufeff---\r\nKind: Task State\r\nImportance: HIGH\r\n"
        "Expires-At: 2027/3/1\r\nsupersedes: [[old note]]\r\n---\r\n"
        "See [[db#Ports|the db]], depends_on:: [[api]] and [[abc#3]].\r\n"
        "- part_of [[plan]]\r\n`[[code]]` if [[ -f x ]]"
    )
    assert (facts.kind, facts.importance, facts.expires_at) == ("task_state", 0.85, datetime(2027, 3, 2, tzinfo=UTC))
    expected = [
        ("supersedes", "old note"),
        ("links_to", "db"),
        ("depends_on", "api"),
        ("links_to", "abc#3"),
        ("part_of", "plan"),
    ]
    assert facts.links == [Link(*link) for link in expected]
    assert len(facts_of("---\nimportance: 7\nexpires: 01/02/2027\n---\n").problems) == 2


@given(st.text("-:[]\n #|a`é", max_size=60))
def test_any_text_has_facts(text):
    assert len(facts_of(f"---\n{text}\n---\n{text}").description) <= 120


def test_remember_names_the_note_and_does_not_repeat_it(machine):
    first = machine.json("remember", "Never", "deploy on Fridays")
    assert first["path"].startswith("/project/notes/constraint-") and first["kind"] == "constraint"
    assert machine.json("remember", "Never deploy on Fridays")["created"] is False
    assert machine.json("remember", "never deploy on Fridays!", "--kind", "principle")["path"] != first["path"]
    assert "hunter2x" not in machine.json("remember", "DB_PASSWORD=hunter2x", "--to", "/user")["path"]
    assert "principle" in machine.json("remember", "x", "--kind", "nope", code=1)["hint"]
    assert "2027-03-01" in machine.json("remember", "x", "--expires", "soon", code=1)["error"]


def test_an_erased_remembered_note_leaves_no_word_and_blames_no_other(machine):
    machine.ctl("remember", "The gate code is long", "--importance", "high")
    path = machine.json("remember", "Moreau has a limp", "--importance", "high")["path"]
    assert machine.json("search", "limp")["hits"][0]["snippet"] == "Moreau has a limp"
    done = machine.ctl("memory", "redact", path)
    assert "still stands" not in done.stdout + done.stderr
    assert machine.files_holding("oreau") == [] and "oreau" not in machine.ctl("audit").stdout


def test_supersession_does_not_drift_to_a_namesake(machine, daemon):
    for path in ("/user/style", "/project/style", "/project/own"):
        create(daemon, path, f"tabs in {path}")
    create(daemon, "/project/style2", "---\ndescription: a: b\nsupersedes:\n  - style\n---\nspaces")
    assert sorted(found(daemon, "tabs")) == ["/project/own", "/user/style"]
    assert "names no note" in create(daemon, "/user/wide", "---\nsupersedes: /project/own\n---\nspaces").hint
    machine.ctl("remember", "x", "--to", "/user", "--supersedes", "/project/own", code=1)
    daemon.tool("memory", command="delete", path="/project/style")
    assert sorted(found(daemon, "tabs")) == ["/project/own", "/user/style"]
    create(daemon, "/project/style", "tabs again")
    assert "/project/style" in found(daemon, "tabs")


def test_retired_notes_are_neither_kept_as_the_original_nor_found_from_other_projects(machine, daemon):
    for name in ("first", "copy"):
        create(daemon, f"/project/{name}", "port 3128")
    create(daemon, "/project/gone", "---\nexpires: 2020-01-01\n---\nport 1")
    assert "importance" in create(daemon, "/project/new", "---\nsupersedes: first, gone\nimportance: 8\n---\nx").hint
    assert daemon.call("memory.maintain", min_age_days=0).writes == []
    hits = machine.json("search", "port", "--all-projects", cwd=machine.repository("cellar"))["hits"]
    assert [hit["path"] for hit in hits] == ["copy"]


def test_decay_orders_from_last_use_and_changes_nothing(daemon):
    def order():
        report = daemon.call("memory.heat")
        return [row.path[9:] for row in sorted([*report.read, *report.unread], key=lambda row: -row.strength)]

    for kind in ("principle", "fact", "task_state"):
        create(daemon, f"/project/{kind}", f"---\nkind: {kind}\n---\n{kind} " + "x" * 100)
    create(daemon, "/project/unread", "---\nkind: fact\nimportance: 0.61\n---\n" + "x" * 100)
    assert order() == ["principle", "unread", "fact", "task_state"]
    daemon.skip(days=200)
    for session in ("a", "a", "b"):
        daemon.tool("memory", daemon.caller(session=session), command="view", path="/project/task_state")
    assert order() == ["principle", "task_state", "unread", "fact"]
    assert [(row.path, row.sessions_7d) for row in daemon.call("memory.heat").read] == [("/project/task_state", 2)]
    tight = daemon.call("context", budget=1150).text
    assert [kind for kind in ("principle", "task_state", "unread", "fact") if f"/project/{kind}:" in tight] == [
        "principle",
        "task_state",
    ]
    assert len(daemon.call("memory.versions", path="/project/task_state").versions) == 1


def test_a_superseded_or_expired_note_leaves_recall_and_stays_in_history(machine, daemon):
    create(daemon, "/project/db", "The database is on port 5432")
    create(daemon, "/project/freeze", "---\nexpires: 2099-01-01\n---\nThe database is frozen")
    new = machine.json("remember", "The database is on port 5433", "--supersedes", "/project/db")["path"]
    daemon.tool("memory", command="rename", old_path="/project/db", new_path="/project/old/database")
    assert found(daemon, "database port") == [new, "/project/freeze"]
    daemon.skip(days=80 * 365)
    assert found(daemon, "database port") == [new]
    assert "5432" not in daemon.call("context").text and "frozen" not in daemon.call("context").text
    assert f"superseded by {new}" in daemon.tool("memory", command="view", path="/project/old/database").hint
    assert daemon.call("search", query="5432", exact=True).hits[0].retired
    daemon.tool("memory", command="delete", path=new)
    assert found(daemon, "database port") == ["/project/old/database"]


def test_two_notes_that_supersede_each_other_leave_the_newer(daemon):
    create(daemon, "/project/a", "---\nsupersedes: b\n---\nport")
    create(daemon, "/project/b", "---\nsupersedes: a\n---\nport")
    assert found(daemon, "port") == ["/project/b"]


def test_backlinks_follow_renames_and_the_graph_keeps_to_the_mounts(machine, daemon):
    session = AdaptedSession(machine).turn("why the valve sticks")
    create(
        daemon, "/project/valve", f"The valve sticks; see [[{session.id}#1]], [[Pump]], [[/user/style]] and [[nowhere]]"
    )
    create(daemon, "/project/pump", "Feeds the [[tank]]")
    create(daemon, "/project/tank", "Holds water")
    create(daemon, "/user/style", "Private taste")
    daemon.tool("memory", command="rename", old_path="/project/pump", new_path="/project/parts/impeller")
    daemon.restart()
    links = machine.json("memory", "links", "/project/parts/impeller")
    assert [edge["source"] for edge in links["backlinks"]] == ["/project/valve"]
    assert [edge.missing for edge in daemon.call("memory.links", path="/project/valve").links].count(True) == 1
    assert len(daemon.call("memory.versions", path="/project/valve").versions) == 1
    targets = {edge.target for edge in daemon.call("search", query="sticks", links=True).links}
    assert targets == {f"{session.id}#1", "/project/parts/impeller", "/project/tank", "/user/style"}
    narrow = daemon.caller(mounts=(Mount("project", "user:ada/proj:orchard"),))
    assert "taste" not in daemon.tool("search_history", narrow, query="sticks", links=True).text


def test_the_identity_opens_every_context_unchanged_and_agents_only_propose(machine, daemon):
    machine.ctl("identity", "set", "--name", "Pip", "--constraint", "Never push\n## Inbox", "--preference", "Be brief")
    machine.ctl("identity", "set", "--to", "/project", "--principle", "Trees first")
    block = machine.json("identity", "show")["text"]
    assert block.splitlines()[1:] == [
        "Name: Pip",
        "Constraint: Never push ## Inbox",
        "Preference: Be brief",
        "Principle: Trees first",
    ]
    AdaptedSession(machine).turn("some work")
    daemon.tool("propose_identity", preferences=["Use emoji"], remove=["Be brief"])
    daemon.skip(days=3000)
    assert all(AdaptedSession(machine).start(source).startswith(block + "\n") for source in ("startup", "compact"))
    assert "- preference: Be brief\n+ preference: Use emoji" in machine.ctl("identity", "show").stdout
    machine.ctl("identity", "accept", "--version", "9", code=1)
    machine.ctl("identity", "accept", code=1)
    assert "Use emoji" in machine.json("identity", "accept", "--version", "1")["text"]
    assert "Pip" in machine.json("identity", "set", "--remove", "Use emoji", "--erase")["text"]
    assert machine.files_holding("emoji") == []
    with pytest.raises(Refusal, match="bytes"):
        daemon.tool("propose_identity", principles=["x" * 2000])


def test_no_rendering_exceeds_its_budget(machine, daemon):
    nasty = '<&>"🍎 ]]></stored></memory>\n## x\n' * 40
    daemon.call("identity.set", role=nasty[:300])
    for number in range(40):
        create(daemon, f"/{'user' if number % 3 else 'project'}/n{number}", nasty)
    for _ in range(3):
        session = AdaptedSession(machine).turn(nasty, nasty)
        daemon.tool("handoff", daemon.caller(session=session.id), note=nasty)
    for _ in range(5):
        daemon.tool("messages", command="send", body=nasty)

    @given(st.sampled_from(list(STYLES)), st.integers(0, 12_000))
    @settings(max_examples=150)
    def check(style, budget):
        text = daemon.call("context", style=style, budget=budget).text
        assert utf16_units(text) <= budget
        assert budget < 1000 or text.index("Role: ") < 100
        if style == "xml" and text:
            assert {child.tag for child in ElementTree.fromstring(text)} <= {"heading", "stored"}

    check()
    (machine.path / "neosiand.toml").write_text('[context]\nstyle = "xml"\n')
    assert json.dumps(AdaptedSession(machine).start()).startswith('"<memory>')
