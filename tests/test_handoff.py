"""Handing work on, and finding out what was done and why."""

from datetime import timedelta

import pytest

from neosiand.protocol.errors import Refusal

SLOT = "user%3Aada/proj%3Aorchard/documents/handoff.md"


def as_session(daemon, session):
    return daemon.caller(session=session.id, actor=f"claude-code:{session.id}")


def test_parallel_sessions_each_leave_a_note_and_reading_uses_none_up(machine, daemon):
    one, two = machine.session().turn("press the pears"), machine.session().turn("prune the plums")
    daemon.tool("handoff", as_session(daemon, one), note="superseded")
    daemon.tool("handoff", as_session(daemon, one), note="pears: next, bottle")
    assert daemon.tool("handoff", as_session(daemon, two), note="plums: next, burn").text.startswith(
        "[handoff note recorded"
    )
    assert f"- conversation: {two.id}\n\nplums" in (machine.path / SLOT).read_text()
    assert machine.json("continue")["note"] is True
    for _ in range(2):
        context = machine.session().start()
        assert "> pears: next, bottle" in context and "> plums: next, burn" in context and "superseded" not in context
    assert "next, burn" not in one.start("compact")

    third = machine.session().turn("continue")
    taken = daemon.tool("continue_session", as_session(daemon, third)).text
    assert (
        taken.startswith(f"[continuing conversation {two.id} ")
        and "prune the plums" in taken
        and "> plums: next" in taken
    )
    assert "- status: picked up" in (machine.path / SLOT).read_text()
    context = machine.session().start()
    assert "next, bottle" in context and "next, burn" not in context
    assert machine.json("sessions")["sessions"][0]["continues"] == [two.id]
    link = next(entry for entry in machine.json("audit")["entries"] if entry["continues"] and "links" in entry["path"])
    assert (link["actor"], link["continues"]) == (f"claude-code:{third.id}", [two.id])

    daemon.clock.skipped = timedelta(days=8)
    context = machine.json("context")["text"]
    assert one.id in context and "next, bottle" not in context
    assert "next, bottle" in daemon.tool("continue_session", conversation=one.id[:8]).text


def test_a_note_of_an_unknown_caller_is_tied_to_its_session_by_the_hook(machine, daemon):
    sessions = [machine.session(), machine.session()]
    results = [daemon.tool("handoff", note=f"note of {session.id}").text for session in sessions]
    for session, result in zip(sessions, results, strict=True):
        session.prompt("hand off")
        session.tool("mcp__neosian-memory__handoff", {"note": "the words"}, [{"type": "text", "text": result}])
        session.stop()
    for session in sessions:
        assert f"> note of {session.id}" in machine.json("continue", session.id)["text"]
    assert machine.files_holding("the words", machine.path / "conversations") == []


def test_a_session_does_not_continue_itself_and_a_note_needs_no_stored_turn(machine, daemon):
    own = machine.session().turn("hello")
    with pytest.raises(Refusal, match="no session to continue"):
        daemon.tool("continue_session", as_session(daemon, own))
    with pytest.raises(Refusal, match="2,049"):
        daemon.tool("handoff", note="x" * 2049)
    daemon.tool("handoff", as_session(daemon, machine.session()), note="still mid-turn")
    assert "> still mid-turn" in daemon.tool("continue_session", as_session(daemon, own)).text


def test_a_turn_is_recalled_with_long_results_on_request(machine, daemon):
    session = machine.session()
    session.prompt("read the log")
    session.tool(
        "Bash",
        {"command": "cat log"},
        "start " + "filler " * 2000 + "middle " + "filler " * 2000 + "end",
        tool_use_id="big",
    )
    session.stop("It is long.")
    assert f"[{session.id} #1]" in daemon.tool("search_history", query="logs").text
    text = daemon.tool("recall_turn", conversation=session.id, turn=1).text
    assert "USER:\n> read the log" in text and "call=big" in text and "middle" not in text
    assert "middle" in daemon.tool("recall_turn", conversation=session.id, turn=1, call="big").text
    for wrong in ({"turn": 2}, {"turn": 1, "call": "other"}):
        with pytest.raises(Refusal, match="has no"):
            daemon.tool("recall_turn", conversation=session.id, **wrong)


def test_why_finds_a_file_in_any_worktree_with_the_request_behind_it(machine, daemon):
    project, other = machine.repository("orchard"), machine.repository("other")
    machine.git(project, "worktree", "add", "-q", "../tree")
    for folder, tool, file, prompts in [
        (project, "Read", "src/a.py", ["what does the valve do"]),
        (machine.folder / "tree", "Edit", "src/a.py", ["add a timeout to the valve", "yes"]),
        (project, "Edit", "tests/src/a.py", ["another file of that name"]),
        (other, "Edit", "src/a.py", ["another project"]),
    ]:
        session = machine.session(folder)
        for prompt in prompts[:-1]:
            session.turn(prompt)
        session.prompt(prompts[-1])
        session.tool(tool, {"file_path": f"{folder}/{file}"})
        session.stop()
    (project / "src").mkdir()
    assert [(row["action"], row["request"]) for row in machine.json("why", "a.py", cwd=project / "src")["turns"]] == [
        ("changed", "add a timeout to the valve → yes"),
        ("read", "what does the valve do"),
    ]
    assert "changed, asked: add a timeout" in daemon.tool("search_history", file="src/a.py").text
    assert len(machine.json("search", "valve", "--file", "src/a.py")["hits"]) == 1
