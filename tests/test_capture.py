"""What Claude Code's events become in the store."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from neosiand.capture import assembler, events
from tests.support.machine import FIXTURES, Session

CAPTURED = "d0f622d2-5dd9-4ae9-bcc5-832f23b0edaf"


def replay(machine, *names, **changes):
    for name in names:
        machine.hook(json.loads((FIXTURES / "claude-code" / f"{name}.json").read_text()) | changes)
    return Session(machine, machine.project, CAPTURED).turns()


def marks(message):
    return message.get("extra", {}).get("neosiand", {})


def results(turn):
    return [message for message in turn["messages"] if message["role"] == "tool"]


def test_a_captured_turn_keeps_its_prompt_calls_failures_and_answer(machine):
    tools = [f"post-tool-use-{name}" for name in ("bash", "read", "mcp", "failure-bash")]
    (turn,) = replay(machine, "user-prompt-submit", *tools, "stop", "session-end-other")
    assert turn["actor"] == f"claude-code:{CAPTURED}"
    assert turn["messages"][0] == {
        "role": "user",
        "content": "What does this project do?",
        "reasoning": None,
        "tool_calls": [],
        "tool_call_id": None,
    }
    assert [(message["content"][:24], marks(message)) for message in results(turn)] == [
        ("# Orchard\nTracks apple h", {}),
        ("# Orchard\nTracks apple h", {}),
        ("Pruning is due in Februa", {}),
        ("Exit code 2\nls: cannot a", {"failed": True}),
    ]
    assert turn["messages"][-1]["content"] == "It tracks apple harvests."


def test_a_background_subagent_joins_the_next_turn_under_its_own_name(machine):
    names = ["post-tool-use-agent", "stop-with-background-task", "post-tool-use-bash-in-subagent", "subagent-stop"]
    _, second = replay(machine, *names, "user-prompt-submit-subagent-done", "stop")
    subagent = {"subagent": "general-purpose:a47be93b7d916acd7"}
    assert [marks(message) for message in second["messages"]] == [subagent] * 3 + [{"kind": "notification"}, {}]


def test_compaction_keeps_its_summary_and_no_fork(machine):
    (turn,) = replay(machine, "subagent-stop-compaction", "session-start-compact", "post-compact", "session-end-other")
    assert [(m["role"], m["content"], marks(m)) for m in turn["messages"]] == [
        ("system", "Done.", {"kind": "compaction"})
    ]


def test_an_api_error_ends_the_turn_as_failed(machine):
    (turn,) = replay(machine, "user-prompt-submit", "stop-failure", session_id=CAPTURED)
    assert marks(turn["messages"][0]) == {"status": "failed"}


def test_hooks_at_two_levels_record_one_turn(machine):
    names = ["user-prompt-submit", "post-tool-use-bash", "stop"]
    (turn,) = replay(machine, *(name for name in names for _ in range(2)))
    assert len(turn["messages"]) == 4


def test_a_mid_turn_prompt_stays_and_a_new_one_interrupts(machine):
    session = machine.session()
    session.prompt("one")
    session.prompt("and also", mid_turn=True)
    first, second = session.turn("two").turns()
    assert [message["content"] for message in first["messages"]] == ["one", "and also"]
    assert (marks(first["messages"][0]), marks(second["messages"][0])) == ({"status": "interrupted"}, {})


def test_the_turn_of_a_dead_client_is_found_and_continued(machine):
    session = machine.session()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as client:
        session.env = {"CLAUDE_PID": str(client.pid)}
        session.prompt("rename the quince module")
        session.tool("Edit", {"file_path": f"{machine.project}/quince.py"})
        assert machine.json("search", "quince")["hits"] == []
        machine.kill()  # the open turn outlives the daemon too
    assert machine.json("search", "quince")["hits"][0]["conversation_id"] == session.id
    assert "was interrupted" in machine.json("continue")["text"]


def test_odd_text_is_stored_with_replacements(machine):
    session = machine.session()
    raw = json.dumps(session.payload("UserPromptSubmit", prompt="a\ud83db\0cBYTESd")).encode()
    machine.hook(raw.replace(b"BYTES", b"\xff\xfe"))
    session.stop()
    assert session.turns()[0]["messages"][0]["content"] == "a\ufffdb\ufffdc\ufffd\ufffdd"


def test_huge_input_and_output_are_cut_and_marked(machine):
    session, huge = machine.session(), "lorem ipsum " * 900_000
    session.tool("Write", {"content": f"start {huge} end"}, f"first {huge} last")
    session.tool("Many", {str(number): huge[:100_000] for number in range(50)})
    session.stop()
    (turn,) = session.turns()
    output, given = results(turn)[0]["content"], turn["messages"][0]["tool_calls"][0]["arguments"]["content"]
    assert (output[:5], output[-4:], given[:5], given[-3:]) == ("first", "last", "start", "end")
    assert "characters cut" in output and "characters cut" in given
    assert len(json.dumps(turn)) < 1_000_000


def test_a_recall_result_is_no_new_evidence(machine):
    machine.session().turn("the medlar blooms late")
    second = machine.session()
    second.tool("mcp__neosian-memory__search_history", {"query": "tree"}, "the medlar blooms late")
    second.tool("Bash", {"command": "neosianctl search tree | head"}, "the medlar blooms late")
    second.tool("mcp__neosian-memory__continue_session", {}, "[continuing conversation abc — the medlar blooms]")
    second.stop()
    assert "medlar" not in json.dumps(second.turns())
    assert len(machine.json("search", "medlar")["hits"]) == 1
    assert machine.json("sessions")["sessions"][0]["continues"] == ["abc"]


def test_a_session_with_no_prompt_is_not_listed(machine):
    session = machine.session()
    session.start()
    session.end()
    assert machine.json("sessions")["sessions"] == []


def test_record_reports_what_became_of_each_event(machine):
    session = machine.session(session_id="not/a legal id")

    def record(event, **fields):
        return machine.json("record", stdin=json.dumps(session.payload(event, **fields)))

    assert record("Stop")["disposition"] == "empty"
    assert record("Notification")["disposition"] == "ignored"
    assert record("UserPromptSubmit", prompt="hello")["disposition"] == "spooled"
    report = record("Stop", last_assistant_message="hi")
    assert (report["disposition"], report["turn"]) == ("recorded", 1)
    assert len(machine.turns(report["conversation_id"])) == 1
    assert "hello" in record("SessionStart")["context"]


@given(
    st.lists(st.sampled_from(["prompt", "mid", "tool", "subagent", "stop", "end", "repeat", "restart"]), max_size=40)
)
def test_every_event_is_in_exactly_one_turn_in_order(steps):
    state, turns, sent, last, turn_id = assembler.Assembler(), [], [], None, "0"
    for number, step in enumerate([*steps, "end"]):
        text, turn_id = f"text {number}", str(number) if step == "prompt" else turn_id
        common = {"at": datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=number), "turn_id": turn_id}
        if step == "restart":
            state = assembler.Assembler(list(state.events), state.last_stop)
            continue
        last = {
            "prompt": events.Prompt(text, **common),
            "mid": events.Prompt(text, **common),
            "tool": events.ToolUse(text, "Bash", {}, text, **common),
            "subagent": events.Said(text, subagent="a:1", **common),
            "stop": events.Stopped(text, **common),
            "end": events.Ended(**common),
            "repeat": last or events.Ended(**common),
        }[step]
        sent += [text] * (step not in ("end", "repeat"))
        turns += filter(None, [state.add(last)])
    assert [message.content for turn in turns for message in turn.messages if message.content] == sent
    assert len({turn.at for turn in turns}) == len(turns)


def test_an_endless_turn_is_stored_in_parts():
    state, at = assembler.Assembler(), datetime.now(UTC)
    closed = [
        state.add(events.ToolUse(str(number), "Bash", {}, "", at=at)) for number in range(assembler.MOST_EVENTS + 1)
    ]
    assert closed[-1].messages[0].marks == {"status": "continued"}
    assert not any(closed[:-1])
    assert len(state.events) == 1
