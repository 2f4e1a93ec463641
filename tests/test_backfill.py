"""What `backfill` stores, and what it must not, whichever client wrote the transcript."""

import json
import uuid
from datetime import UTC, datetime, timedelta

from tests.support.machine import Session, until

LONG_AGO = datetime(2026, 5, 1, tzinfo=UTC)


class Transcript(Session):
    """A Claude Code session that also, or only, leaves a transcript."""

    def __init__(self, machine, cwd=None, rows=()):
        super().__init__(machine, cwd or machine.project, str(uuid.uuid4()))
        self.file = machine.folder / ".claude/projects/any" / f"{self.id}.jsonl"
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text("".join(rows))

    def row(self, role, content, at):
        stamp = (at or datetime.now(UTC)).isoformat()
        row = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": self.id, "cwd": str(self.cwd), "timestamp": stamp}
        with self.file.open("a") as file:
            file.write(json.dumps(row | {"gitBranch": "old", "message": {"role": role, "content": content}}) + "\n")

    def said(self, prompt, at=None, hooked=False, answer="Done."):
        self.row("user", prompt, at)
        if hooked:
            self.prompt(prompt)
        self.row("assistant", [{"type": "text", "text": answer}], at and at + timedelta(seconds=5))
        if hooked:
            self.stop()
        return self

    def prompts(self):
        return [turn["messages"][0]["content"] if turn["messages"] else None for turn in self.turns()]


def test_turns_keep_their_times_and_projects_and_pass_the_gate(machine):
    old = Transcript(machine, machine.repository("cellar")).said(
        "use postgres://u:s3cretpw@h <private>me</private>", LONG_AGO
    )
    with old.file.open("a") as file:
        file.write('{"type":"never-heard-of"}\n{"torn":')
    assert machine.json("backfill", "--dry-run")["turns"] == 1 and old.turns() == []
    report = machine.json("backfill")
    assert (report["turns"], report["sessions"], report["unknown_rows"]) == (1, 1, 2)
    (row,) = machine.json("sessions", "--all-projects")["sessions"]
    assert (row["scope"], row["updated_at"], row["branch"]) == ("user:ada/proj:cellar", "2026-05-01T00:00:05Z", "old")
    assert machine.files_holding("s3cretpw") == [] and old.prompts()[0].endswith("[private]")
    assert machine.json("backfill")["unchanged"] == 1


def test_nothing_is_doubled_whether_hooks_an_earlier_run_or_a_fork_had_it(machine):
    session = Transcript(machine).said("yes", LONG_AGO).said("yes", hooked=True).said("the latest", hooked=True)
    session.end()
    fork = Transcript(machine, rows=session.file.read_text()).said("only in the fork")
    report = machine.json("backfill")
    assert (report["turns"], report["already_stored"], report["copied_by_forks"]) == (2, 2, 3)
    assert (session.prompts(), fork.prompts()) == (["yes", "the latest", "yes"], ["only in the fork"])
    assert machine.json("continue", session.id)["text"].endswith("> the latest\nAGENT:\n> Done.")
    session.said("one more")
    machine.kill()
    for file in machine.path.glob(".neosiand/backfill.db*"):
        file.unlink()
    assert machine.json("backfill")["turns"] == 1


def test_a_live_sessions_turn_is_left_to_its_hooks(machine):
    session = Transcript(machine)
    session.prompt("under way")
    session.said("under way")
    assert machine.json("backfill")["under_way"] == 1
    session.stop()
    assert (machine.json("backfill")["turns"], session.prompts()) == (0, ["under way"])


def test_erased_turns_stay_erased(machine):
    imported = Transcript(machine).said("kept", LONG_AGO).said("zugzwang", LONG_AGO + timedelta(hours=1))
    hooked = Transcript(machine).said("zugzwang too", hooked=True)
    hooked.end()
    machine.ctl("backfill")
    machine.ctl("redact", imported.id, "--turns", "2")
    machine.ctl("redact", hooked.id, "--all")
    Transcript(machine, rows=hooked.file.read_text())
    imported.said("later", LONG_AGO + timedelta(hours=2))
    hooked.file.touch()
    assert machine.json("backfill")["turns"] == 1
    assert imported.prompts() == ["kept", None, "later"] and machine.files_holding("zugzwang") == []


def test_what_happened_with_recording_off_stays_out(machine):
    session = Transcript(machine).said("before", LONG_AGO)
    machine.ctl("capture", "off")
    session.said("unrecordable")
    assert machine.json("backfill")["excluded"] == 2
    machine.ctl("capture", "on")
    machine.ctl("backfill")
    assert session.prompts() == ["before"]


def test_an_excluded_folder_stays_out_when_the_agent_strays_into_it_or_it_is_gone(machine):
    secret = machine.repository("payroll")
    machine.ctl("capture", "off", cwd=secret)
    session = Transcript(machine).said("at home", LONG_AGO)
    session.cwd = secret
    session.said("salaries", LONG_AGO + timedelta(hours=1), answer="salaries")
    session.cwd = machine.project
    session.said("back", LONG_AGO + timedelta(hours=2))
    gone = Transcript(machine, machine.folder / "a-worktree-once").said("of some project", LONG_AGO)
    assert machine.json("backfill")["folder_gone"] == 1 and gone.turns() == []
    assert session.prompts() == ["at home", "back"] and machine.files_holding("salaries") == []
    assert machine.json("backfill", "--include-missing")["turns"] == 1


def test_a_long_prompt_that_comes_again_is_another_turn(machine):
    prompt = "run the whole test suite once more"
    session = Transcript(machine).said(prompt, LONG_AGO, answer="Three fail.").said(prompt, hooked=True)
    session.end()
    machine.ctl("backfill")
    assert [turn["messages"][-1]["content"] for turn in session.turns()] == ["Done.", "Three fail."]


def test_a_killed_import_goes_on_by_itself_and_lands_once(machine):
    sessions = [Transcript(machine) for _ in range(30)]
    for session in sessions:
        for number in range(10):
            session.said(f"step {number} " + "lorem ipsum " * 5000, LONG_AGO + timedelta(minutes=number))
    machine.ctl("backfill", "--no-wait")
    until(lambda: (machine.path / "conversations").exists())
    machine.kill()
    machine.ctl("daemon", "start")
    until(lambda: not machine.json("status")["backfill"]["running"])
    assert [len(machine.turns(session.id)) for session in sessions] == [10] * 30
    assert len(machine.json("search", "--exact", "tep", "9 lore", "--limit", "500")["hits"]) == 30


def test_neosians_unfinished_turns_are_taken_over_into_their_projects(machine):
    session = Transcript(machine, machine.repository("cellar")).said("half done", LONG_AGO)
    (machine.path / "spool").mkdir(parents=True)
    rows = [
        {"kind": "prompt", "text": "half done"},
        {"kind": "tool", "id": "t", "name": "Bash", "input": {}, "response": "API_KEY=hunter2x"},
    ]
    (machine.path / "spool" / f"{session.id}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with machine.client() as client:
        assert "spool" in client.call("status")["findings"][0]
        assert client.call("takeover", directories={"claude-code": str(session.file.parent.parent)})["sessions"] == [
            session.id
        ]
    assert session.prompts() == ["half done"] and machine.files_holding("hunter2x") == []
    assert machine.json("sessions", cwd=session.cwd)["sessions"] and machine.json("status")["findings"] == []


def test_the_store_is_checked_against_its_histories(machine):
    session = machine.session().turn("one").turn("two").turn("three")
    rows = session.turns()
    (machine.path / "conversations" / session.id / "turns.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in [*rows, rows[0] | {"turn": 5}])
    )
    machine.path.chmod(0o755)
    with machine.client() as client:
        assert len(client.call("check")["issues"]) == 3
        assert len(client.call("check", fix=True)["fixed"]) == 2
        (issue,) = client.call("check")["issues"]
    assert "turn 5 follows turn 3" in issue
