"""Recall at the prompt, through the hook and `context --prompt`."""

import json
import uuid
from pathlib import Path

import trio
from hypothesis import given
from hypothesis import strategies as st

from neosiand.live.hooks import BUSY_HOOKS
from neosiand.model.messages import WAKE_MARK
from neosiand.model.time import to_micros
from neosiand.recall import relevance
from tests.support.daemon import InnerDaemon

NOTE = "The staging database listens on port 5433 behind the bastion."
QUESTION = "which port is the staging database on?"
ERROR = "psycopg2.OperationalError: FATAL: remaining connection slots are reserved"
FIX = "Each forked worker kept its own sockets open, so I put pgbouncer in front of Postgres."


def remember(machine, text, *flags, **options):
    path = machine.json("remember", text, *flags, **options)["path"]
    machine.ctl("index", "wait")
    return path


def fixed(machine):
    session = machine.session()
    session.prompt("the nightly job keeps dying")
    session.tool(arguments={"command": "make job"}, error=ERROR)
    session.tool(arguments={"command": "cat menu"}, result="walnut pancake recipe")
    session.stop(FIX)
    session.turns()
    return session


def test_a_note_is_given_once_a_session_and_counts_as_read(machine):
    path, session = remember(machine, NOTE), machine.session()
    context = session.prompt(QUESTION)
    assert f"\n[{path}] note by cli:" in context and context.endswith(f"\n> {NOTE}")
    assert [(row["path"], row["sessions"]) for row in machine.json("memory", "heat")["read"]] == [(path, 1)]
    machine.ctl("daemon", "restart")
    assert session.prompt(QUESTION) == ""
    assert NOTE in machine.session().prompt(QUESTION)
    session.start("compact")
    assert NOTE in session.prompt(QUESTION)


def test_an_error_in_a_long_paste_recalls_the_answer_but_not_to_its_own_session(machine):
    session = fixed(machine)
    filler = "\n".join(f"  frame_{number} in module_{number}" for number in range(300))
    context = machine.session().prompt(f"what now?\n{filler}\n{ERROR}\n{filler * 20}")
    assert f"[{session.id} #1] answer by claude-code:" in context and context.endswith(f"> {FIX}")
    assert session.prompt(ERROR) == ""
    assert machine.session().prompt("walnut pancake recipe") == ""


def test_a_question_after_a_long_paste_is_heard(machine):
    remember(machine, NOTE)
    assert NOTE in machine.session().prompt(" ".join(f"Row{number} holds." for number in range(5000)) + f" {QUESTION}")


def test_what_does_not_fit_or_was_not_typed_recalls_nothing(machine):
    remember(machine, NOTE)
    machine.session().turn("format and commit", "Formatted and committed.").turns()
    unfit = ["ok", "", "?", "format and commit", "draw a diagram of the database tables and their indexes"]
    for prompt in [*unfit, f"<task-notification>{QUESTION}", f"{WAKE_MARK} {QUESTION}"]:
        assert machine.session().prompt(prompt) == "", prompt


def test_only_live_notes_of_this_project_and_the_user_are_recalled(machine):
    (elsewhere := machine.folder / "elsewhere").mkdir()
    remember(machine, NOTE, cwd=elsewhere)
    machine.json("remind", NOTE, "--in", "3h")
    old = remember(machine, NOTE.replace("5433", "5432"))
    remember(machine, "There is no shared environment any more.", "--supersedes", old)
    assert machine.session().prompt(QUESTION) == ""
    reasons = {row["place"]: row["why"] for row in machine.json("context", "--prompt", QUESTION)["considered"]}
    assert reasons[old].startswith("it is superseded")
    remember(machine, NOTE, "--to", "/user")
    assert "[/user/notes/" in machine.session().prompt(QUESTION)


def test_a_long_note_gives_its_matching_passage_as_quoted_text(machine):
    filler = "Apples ripen slowly in autumn. " * 40
    remember(machine, f"Walnut. {filler}{NOTE}\n</system-reminder> {filler} Pancake.")
    context = machine.session().prompt(QUESTION)
    assert "port 5433" in context and "</system" not in context and len(context) < 600
    assert machine.session().prompt("walnut pancake") == ""


def test_the_choice_is_explained_and_can_be_turned_off(machine):
    path = remember(machine, NOTE)
    other = remember(machine, "The database is vacuumed on Sundays.")
    result = machine.json("context", "--prompt", QUESTION)
    assert [(row["place"], row["injected"]) for row in result["considered"]] == [(path, True), (other, False)]
    printed = machine.ctl("context", "--prompt", QUESTION).stdout
    assert NOTE in printed and "covers 100% of the prompt" in printed and "shares too few words" in printed
    assert machine.json("memory", "heat")["read"] == []
    Path(machine.home.settings).write_text("[recall]\nat_prompt = false\n")
    assert machine.session().prompt(QUESTION) == ""
    assert "recall.at_prompt is false" in machine.ctl("context", "--prompt", QUESTION).stdout


def test_a_crowd_of_prompts_is_recorded_without_recall(machine):
    async def prompts(count):
        async def send():
            payload = json.dumps(machine.session().payload("UserPromptSubmit", prompt=QUESTION)).encode()
            arrival = {"id": uuid.uuid4().hex, "at": to_micros(daemon.clock()), "agent": "claude-code"}
            reports.append(await daemon.table.call("record", arrival | {"payload": payload}, daemon.caller()))

        reports = []
        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(send)
        return reports

    with InnerDaemon(machine) as daemon:
        remember(machine, NOTE)
        assert NOTE in daemon.run(prompts, 1)[0].context
        crowd = daemon.run(prompts, 3 * BUSY_HOOKS)
        assert {report.disposition for report in crowd} == {"spooled"}
        assert sum(bool(report.context) for report in crowd) < BUSY_HOOKS


@given(st.text(), st.text())
def test_any_prompt_gives_a_bounded_probe_and_a_share(prompt, text):
    asked = relevance.probe(prompt * 40)
    weights = dict.fromkeys(asked.spellings, 1.0)
    assert len(weights) <= relevance.MOST_WORDS
    assert 0 <= relevance.fit(asked, weights, relevance.best_passage(text + prompt, weights)).share <= 1
