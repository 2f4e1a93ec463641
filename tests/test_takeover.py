"""A home and clients that neosian 1.12.2, run as a black box, has set up."""

import json

import pytest

from tests.support import tools


def fire(machine, files, session, event, **fields):
    """Run every hook that the files have for the event, as Claude Code would."""
    for file in filter(lambda file: file.exists(), files):
        for group in json.loads(file.read_text()).get("hooks", {}).get(event, []):
            for entry in group["hooks"]:
                line = [entry["command"], *entry["args"]] if "args" in entry else ["sh", "-c", entry["command"]]
                payload, env = json.dumps(session.payload(event, **fields)), {"CLAUDE_PROJECT_DIR": str(session.cwd)}
                assert machine.run(*line, stdin=payload, env=env).returncode == 0


@pytest.mark.parametrize("level", ["user", "project"])
def test_one_command_takes_everything_over(machine, level):
    for folder in (".claude", ".pi/agent", ".config/opencode", ".cursor", ".config/muse", ".codex"):
        (machine.folder / folder).mkdir(parents=True)
    machine.run(tools.require("neosian"), "setup", "--write", "--yes", "--level", level)
    files = [folder / ".claude/settings.json" for folder in (machine.folder, machine.project)]
    session = machine.session()
    fire(machine, files, session, "UserPromptSubmit", prompt="whole, by neosian")
    fire(machine, files, session, "Stop", last_assistant_message="Done.")
    fire(machine, files, session, "UserPromptSubmit", prompt="half, by neosian")
    call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_response": "quince", "tool_use_id": "t1"}
    fire(machine, files, session, "PostToolUse", **call)
    found = [finding for finding in machine.json("status")["findings"] if "through neosian" in finding]
    assert len(found) == {"user": 6, "project": 5}[level]  # neosian has no project level for Cursor

    assert machine.json("setup", "--write", "--yes")["takeover"] == {"sessions": [session.id], "left": []}
    fire(machine, files, session, "UserPromptSubmit", prompt="whole, by neosiand")
    fire(machine, files, session, "Stop", last_assistant_message="Done.")
    turns = session.turns()
    prompts = [turn["messages"][0]["content"] for turn in turns]
    assert prompts == ["whole, by neosian", "half, by neosian", "whole, by neosiand"]
    assert "quince" in json.dumps(turns[1])
    assert [hit["turn"] for hit in machine.json("search", "half")["hits"]] == [2]
    for mark in ("neosian.record", "neosian.mcp", "// neosian record"):
        assert machine.files_holding(mark, machine.folder) == []
    assert [finding for finding in machine.json("status")["findings"] if "trust" not in finding] == []
