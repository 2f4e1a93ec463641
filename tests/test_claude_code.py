"""The main job with the real Claude Code: record a session, open the next one on it, search it, be reminded."""

from datetime import UTC, datetime

import pytest

from tests.support.claude import Claude
from tests.support.machine import until
from tests.support.mock_model import Call, strings


@pytest.fixture
def claude(machine, model):
    client = Claude(machine, model)
    machine.repository(machine.project.name)
    (machine.project / "valves.txt").write_text("the north valve opens at dawn\n")
    machine.git(machine.project, "add", ".")
    machine.git(machine.project, "commit", "-q", "-m", "List the valves")
    machine.ctl("setup", "--write", "--yes", "--no-service")
    return client


def rounds(turns):
    """Each recorded shell command, with the result that answers it."""
    messages = [message for turn in turns for message in turn["messages"]]
    results = {message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"}
    calls = [call for message in messages for call in message["tool_calls"] if call["name"] == "Bash"]
    return [(call["arguments"]["command"], results[call["id"]]) for call in calls]


def test_the_next_session_opens_on_the_last_ones_work_and_a_due_reminder(machine, model, claude):
    prompt, answer = "Why are the quince trees dry?", "The south valve has no schedule."
    reminder, follow_up = "Order a spare solenoid", "What is next?"
    model.script(
        prompt, Call("Bash", {"command": "cat valves.txt"}), Call("Bash", {"command": "cat schedule.txt"}), answer
    )
    model.script(follow_up, "Write that schedule.")

    first = claude.ask(prompt)
    due = datetime.fromisoformat(machine.json("remind", reminder, "--in", "1s")["due_at"])
    machine.ctl("remind", "Prune the medlar", "--in", "2h")
    until(lambda: datetime.now(UTC) > due)
    second = claude.ask(follow_up)

    opening = model.requests_for(follow_up)[0].text
    for expected in (prompt, answer, "cat schedule.txt", reminder):
        assert expected in opening
    assert "Prune the medlar" not in opening

    machine.ctl("index", "wait")
    hit = machine.json("search", "quince")["hits"][0]
    assert (hit["type"], hit["conversation_id"], hit["turn"]) == ("turn", first, 1)
    assert "quince" in hit["snippet"]

    [turn] = machine.turns(first)
    said = [(message["role"], message["content"]) for message in turn["messages"]]
    assert (said[0], said[-1]) == (("user", prompt), ("assistant", answer))
    worked, failed = rounds([turn])
    assert worked[0] == "cat valves.txt" and "the north valve opens at dawn" in worked[1]
    assert failed[0] == "cat schedule.txt" and "No such file" in failed[1]
    assert len(machine.turns(second)) == 1
    assert machine.git(machine.project, "status", "--porcelain", "--ignored") == ""


def test_a_note_and_a_handoff_written_over_mcp_are_continued_by_the_next_session(machine, model, claude):
    prompt, follow_up = "Write down what you know; I am stopping.", "Continue."
    fact, note = "The south valve sticks below five degrees.", "Next: give the south valve a schedule."
    write = {"command": "create", "path": "/project/notes/valves", "content": fact}
    ours = "mcp__neosian-memory__"
    model.script(prompt, Call(f"{ours}memory", write), Call(f"{ours}handoff", {"note": note}), "It is written down.")
    model.script(follow_up, Call(f"{ours}continue_session", {}), "I will write the schedule.")

    first = claude.ask(prompt)
    second = claude.ask(follow_up)

    opening, continued = model.requests_for(follow_up)[0], model.requests_for(follow_up)[-1]
    assert f"{ours}memory" in [tool["name"] for tool in opening.body["tools"]]
    assert note in opening.text and "/project/notes/valves" in opening.text
    assert f"[continuing conversation {first}" in continued.text
    actors = {entry.get("path"): entry["actor"] for entry in machine.json("audit")["entries"]}
    assert actors["notes/valves"] == f"claude-code:{first}"
    assert first in machine.ctl("memory", "view", f"/project/sessions/{second}").stdout


def test_a_subagents_tool_call_is_recorded(machine, model, claude):
    prompt, task = "Have someone count the valves.", "Count the lines of valves.txt."
    delegation = {"description": "Count valves", "prompt": task, "subagent_type": "general-purpose"}
    model.script(prompt, Call("Agent", delegation), "Someone is counting.")
    model.script(task, Call("Bash", {"command": "wc -l valves.txt"}), "There is one valve.")

    session = claude.ask(prompt)

    machine.ctl("index", "wait")
    turns = machine.turns(session)
    [(command, result)] = rounds(turns)
    assert command == "wc -l valves.txt" and "1 valves.txt" in result
    assert "There is one valve." in "\n".join(strings(turns))
