"""The inbox: notices, claims, and who is shown what."""

import copy
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neosiand.mailbox import transitions
from neosiand.model.messages import Message
from neosiand.protocol.errors import Refusal
from tests.support import tools
from tests.support.adapter import AdaptedSession


def run(daemon, command, session=None, **arguments):
    return json.loads(daemon.tool("messages", command=command, session=session, **arguments).text)


def bodies(daemon, session=None, **arguments):
    return [item["body"] for item in run(daemon, "list", session, **arguments)["items"]]


def test_each_session_sees_a_notice_once_and_again_after_compaction_until_it_acks(machine, daemon):
    sender, one, two = (AdaptedSession(machine).turn("hello") for _ in range(3))
    notice = run(daemon, "send", sender.id, body="main is frozen")
    assert sender.tool() == ""
    assert "> main is frozen" in one.tool()
    assert {one.tool() for _ in range(50)} == {""}
    daemon.restart()
    assert one.tool() == ""
    assert "main is frozen" in one.start("compact")
    run(daemon, "ack", one.id, message_id=notice["id"][:8], occurrence=1)
    assert "main is frozen" not in one.start("resume")
    assert (bodies(daemon, one.id), bodies(daemon, two.id), bodies(daemon)) == ([], ["main is frozen"], [])
    assert "> main is frozen" in two.tool()
    daemon.skip(days=8)
    assert "main is frozen" not in AdaptedSession(machine).start()


def test_claimed_work_is_exclusive_until_it_is_released_or_lapses(machine, daemon):
    work = {"message_id": run(daemon, "send", body="fix the valve", actionable=True)["id"]}
    token = run(daemon, "claim", "a", **work)["claim_token"]
    assert run(daemon, "claim", "a", **work)["claim_token"] == token
    bystander = AdaptedSession(machine)
    assert bystander.prompt("hello") == ""
    for command, session, given_token in (("claim", "b", None), ("ack", "b", None), ("renew", "a", "wrong")):
        with pytest.raises(Refusal, match="claim"):
            run(daemon, command, session, token=given_token, **work)
    daemon.skip(minutes=20)
    run(daemon, "renew", "a", token=token, **work)
    daemon.skip(minutes=20)
    assert bodies(daemon, "b") == []
    daemon.skip(minutes=11)
    assert "> fix the valve" in bystander.tool()
    token = run(daemon, "claim", "b", **work)["claim_token"]
    assert run(daemon, "release", "b", token=token, **work)["owner"] is None
    token = run(daemon, "claim", "a", **work)["claim_token"]
    assert run(daemon, "snooze", "a", token=token, outcome="waiting", delay_seconds=60, **work)["occurrence"] == 2
    assert (bodies(daemon, status="scheduled"), bodies(daemon, status="open")) == (["fix the valve"], [])
    daemon.skip(minutes=2)
    with pytest.raises(Refusal, match="occurrence 2"):
        run(daemon, "claim", "a", occurrence=1, **work)
    token = run(daemon, "claim", "a", occurrence=2, **work)["claim_token"]
    done = [run(daemon, "complete", "a", token=token, outcome="fixed", **work) for _ in range(2)]
    assert done[0] == done[1] and done[0]["status"] == "done"
    assert [row["version"] for row in run(daemon, "view", **work)["history"]] == list(range(done[0]["version"], 0, -1))


def test_a_message_follows_its_recipients_lineage_and_annotates_its_turn(machine, daemon):
    first, second = AdaptedSession(machine).turn("set the threshold"), AdaptedSession(machine).turn("hello")
    first.end()
    sent = daemon.tool("messages", command="send", session="s", conversation=first.id, turn=1, body="also in config")
    assert "is not live" in sent.hint and second.id in sent.hint
    message = {"message_id": json.loads(sent.text)["id"]}
    assert second.tool() == "" and bodies(daemon, second.id) == []
    with pytest.raises(Refusal, match="is for session"):
        run(daemon, "ack", second.id, **message)
    daemon.tool("continue_session", session=second.id, conversation=first.id)
    assert "> also in config" in second.tool()
    assert run(daemon, "cancel", "s", **message)["status"] == "cancelled"
    assert "> also in config" in daemon.tool("recall_turn", conversation=first.id, turn=1).text
    assert "is unknown" in daemon.tool("messages", command="send", conversation="typo", body="x").hint
    assert [row["conversation_id"] for row in run(daemon, "list")["live"]] == [second.id]


def test_pinned_context_adds_no_key_that_neosian_would_refuse(machine):
    machine.ctl("memory", "create", "/project/plan", "--content", "v1")
    send = ["messages", "send", "--body", "see the plan", "--context", "/project/plan", "--context-version"]
    assert "version_mismatch" in machine.json(*send, "2", code=1)["error"]
    record = json.loads(machine.json(*send, "1")["data"])
    assert record["context"] == {"scope": "user:ada/proj:orchard", "path": "plan", "version": 1}
    assert "about plan v1" in machine.session().prompt("hello")
    assert not machine.json("messages", "ack", "--message-id", record["id"], code=1)["success"]
    machine.ctl("remind", "stand up", "--every", "weekdays", "--at", "9:00")
    listed = machine.run(tools.require("neosian"), "messages", "list", "--status", "all", "--json")
    assert len(json.loads(json.loads(listed.stdout)["data"])["items"]) == 2


def test_a_session_is_told_once_of_a_file_that_another_has_just_changed(machine, daemon):
    one, two, edit = AdaptedSession(machine), AdaptedSession(machine), {"file_path": f"{machine.project}/a.py"}
    assert one.tool("Edit", edit) == one.tool("Edit", edit) == two.tool("Read", edit) == ""
    assert one.id in two.tool("Edit", {"path": "a.py"})
    assert two.tool("Edit", edit) == two.tool("Edit", {"file_path": "/another/worktree/a.py"}) == ""
    one.end()
    two.end()
    assert AdaptedSession(machine).tool("Edit", edit) == ""


steps = st.tuples(
    st.sampled_from(["claim", "renew", "release", "ack", "snooze", "wait", "jump back"]), st.sampled_from("ab")
)


@given(st.lists(steps, max_size=30))
def test_no_two_sessions_hold_one_claim(sequence):
    now = datetime(2027, 1, 1, tzinfo=UTC)
    message = Message(id="m", scope="a:b", actor="a:b", body="x", created_at=now, due_at=now, actionable=True)
    tokens = {}

    def holds(session):
        try:
            transitions.renew(copy.copy(message), session, tokens.get(session), now)
        except Refusal:
            return False
        return True

    for step, session in sequence:
        before = message.content()
        try:
            if step in ("wait", "jump back"):
                now += timedelta(minutes=20 if step == "wait" else -25)
            elif step in ("claim", "ack"):
                getattr(transitions, step)(message, session, now)
                tokens[session] = message.claim_token if step == "claim" else tokens.get(session)
            else:
                more = ("later", now + timedelta(minutes=5)) if step == "snooze" else ()
                getattr(transitions, step)(message, session, tokens.get(session), now, *more)
        except Refusal:
            assert message.content() == before
        assert not (holds("a") and holds("b"))
