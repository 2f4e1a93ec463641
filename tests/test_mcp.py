"""The MCP door, through the real relay and a real daemon."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, MCPError, StdioServerParameters

from neosianctl.setup.commands import relay_command
from neosiand.protocol.lines import LONGEST_LINE, LineReader
from tests.support import tools
from tests.support.machine import BIN, PATIENCE, is_gone, until
from tests.support.mcp import HttpBridge, Stdio

TOOLS = ["memory", "list_skills", "load_skill", "messages", "recall_turn", "search_history", "search_memory"]
TOOLS += ["memory_history", "continue_session", "handoff", "propose_identity", "changes", "docs"]
SKILL = "---\ndescription: Prune a tree\n---\nCut the dead wood first.\n"
# The rest ask for tools, URIs or prompt arguments of the tool's own sample server, for capabilities that we do
# not announce, or about HTTP, where they would judge the bridge.
SCENARIOS = ["server-initialize", "ping", "tools-list", "tools-call-error", "resources-list", "prompts-list"]
SCENARIOS += ["prompts-get-simple"]


@pytest.fixture
def relay(machine):
    with Stdio(machine) as client:
        client.initialize()
        yield client


def create(relay, path, content="The north valve opens at dawn.", **options):
    return relay.call("memory", command="create", path=path, content=content, **options)


def actor(relay, meta=None):
    """Whom the ledger names for a write made now."""
    path = f"/project/{os.urandom(4).hex()}"
    create(relay, path, meta=meta)
    return json.loads(relay.call("memory_history", path=path)[0])["entries"][0]["actor"]


def started(machine, session_id, pid=None, cwd=None):
    session = machine.session(cwd, session_id)
    session.env = {"CLAUDE_PID": str(pid)} if pid else {}
    session.start()
    return session


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_the_sdk_client_uses_tools_prompts_and_resources_across_a_restart(machine, mode, revision):
    program, *arguments = relay_command(machine.home)
    server = StdioServerParameters(command=program, args=arguments, env=machine.env, cwd=machine.project)
    async with Client(server, mode=mode, read_timeout_seconds=PATIENCE) as client:
        assert (client.protocol_version, client.server_info.name) == (revision, "neosian-memory")
        assert "search_history" in client.instructions[:250]
        assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
        for path, content in [("skills/prune", SKILL), ("skills/bare", "No frontmatter.")]:
            made = await client.call_tool(
                "memory", {"command": "create", "path": f"/project/{path}", "content": content}
            )
            assert made.content[0].text == f"Created /project/{path} (v1)"
        machine.kill()

        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["prune", "handoff"]
        [message] = (await client.get_prompt("prune")).messages
        assert (message.role, message.content.text) == ("user", "Cut the dead wood first.")
        [template] = (await client.list_resource_templates()).resource_templates
        uri = template.uri_template.replace("{+path}", "project/skills/prune")
        assert uri in [resource.uri for resource in (await client.list_resources()).resources]
        assert (await client.read_resource(uri)).contents[0].text == SKILL
        for ask, name in [
            (client.get_prompt, "graft"),
            (client.read_resource, f"{uri}s"),
            (client.read_resource, "a:b"),
        ]:
            with pytest.raises(MCPError) as refused:
                await ask(name)
            assert refused.value.code == -32602
        history = await client.call_tool("memory_history", {"path": "/project/skills/prune"})
        assert json.loads(history.content[0].text)["entries"][0]["actor"] == "mcp:mcp"


def test_each_older_revision_is_served_even_after_a_probe_for_the_newest(machine):
    envelope = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    with Stdio(machine) as client:
        client.ask(
            "server/discover", _meta={f"io.modelcontextprotocol/{key}": value for key, value in envelope.items()}
        )
        for revision in ("2024-11-05", "2025-03-26", "2025-06-18"):
            assert client.initialize(revision=revision)["protocolVersion"] == revision
            assert client.call("load_skill", name="handoff")


def test_the_tool_list_is_small_and_annotated(relay):
    listed = relay.ask("tools/list")
    assert len(json.dumps(listed, separators=(",", ":"))) < 9500
    hints = {tool["name"]: tool["annotations"] for tool in listed["tools"]}
    writing = ["memory", "messages", "continue_session", "handoff", "propose_identity"]
    assert [name for name in hints if not hints[name]["readOnlyHint"]] == writing
    assert [name for name in hints if hints[name].get("destructiveHint")] == ["memory", "handoff"]
    assert all(hint["openWorldHint"] is False for hint in hints.values())
    assert all(tool["_meta"] == {"anthropic/alwaysLoad": True} for tool in listed["tools"])


def test_a_refusal_is_an_error_result_with_its_hint(relay):
    message, hint = relay.call("load_skill", name="graft", failing=True)
    assert message.startswith("[not_found] ") and "list_skills" in hint
    for tool, arguments in [("hook", {}), ("docs", {"chapter": "a"}), ("recall_turn", {"turn": "one"})]:
        assert relay.call(tool, **arguments, failing=True)[0].startswith("[value_error] ")


def test_only_a_client_without_hooks_gets_the_start_context(machine, relay):
    machine.session().turn("Why is the quince dry?")
    assert "Why is the quince dry?" in relay.initialize()["instructions"]
    for name, told in [("claude-code", False), ("codex-mcp-client", False), ("pi", False), ("pipedream", True)]:
        with Stdio(machine) as client:
            assert ("quince" in client.initialize(name)["instructions"]) == told


def test_the_command_takes_mounts_and_an_actor(machine):
    mounts = ["--mount", "scope=team:orchard,path=project", "--mount", "scope=team:orchard,path=shelf,ro"]
    with Stdio(machine, BIN / "neosianctl", "mcp", *mounts, "--actor", "bot:pruner") as client:
        client.initialize()
        create(client, "/project/valves")
        assert "north valve" in client.call("memory", command="view", path="/shelf/valves")[0]
        assert create(client, "/shelf/more", failing=True)[0].startswith("[memory_read_only_mount]")
        assert create(client, "/user/more", failing=True)[0].startswith("[memory_path_invalid]")
        assert actor(client) == "bot:pruner"
    assert "memory_scope_invalid" in machine.ctl("mcp", "--scope", "no scope", code=2).stderr


def test_the_project_is_the_one_that_claude_code_names(machine, relay):
    create(relay, "/project/valves")
    with Stdio(machine, cwd=machine.folder, env={"CLAUDE_PROJECT_DIR": str(machine.project)}) as client:
        client.initialize()
        assert "north valve" in client.call("memory", command="view", path="/project/valves")[0]


def test_a_write_over_a_change_that_this_client_has_not_seen_is_refused(machine, relay):
    create(relay, "/project/valves")
    relay.call("memory", command="view", path="/project/valves")
    with Stdio(machine) as other:
        other.initialize()
        create(other, "/project/valves", "It opens at noon.")
    assert create(relay, "/project/valves", failing=True)[0].startswith("[memory_conflict]")


@pytest.mark.parametrize(
    ("name", "key", "agent"),
    [("codex-mcp-client", "sessionId", "codex"), ("opencode", "ai.opencode/sessionID", "opencode")],
)
def test_a_calls_metadata_names_its_session(machine, name, key, agent):
    started(machine, "outer", os.getpid())  # Claude Code, which started this client
    with Stdio(machine, env={"CLAUDE_CODE_SESSION_ID": "outer"}) as client:
        client.initialize(name)
        assert [actor(client, {key: session}) for session in ("one", "two")] == [f"{agent}:one", f"{agent}:two"]
        assert actor(client, {key: "../x"}) == actor(client) == f"mcp:{agent}"


@pytest.mark.parametrize("launcher", [[], ["/bin/sh", "-c", '"$@"; exit', "sh"]])
def test_the_session_follows_the_clients_process_through_a_clear(machine, launcher):
    command = [*launcher, *relay_command(machine.home, "claude-code")]
    with Stdio(machine, *command, env={"CLAUDE_CODE_SESSION_ID": "first"}) as client:
        client.initialize()
        assert actor(client) == "claude-code:first"
        started(machine, "first", os.getpid())
        second = started(machine, "second", os.getpid())
        started(machine, "neighbour")
        assert actor(client) == "claude-code:second"
        second.end()
        assert actor(client) == "claude-code:first"


def test_two_sessions_in_one_folder_are_not_guessed_between(machine):
    with Stdio(machine, agent="claude-code") as client:
        client.initialize()
        started(machine, "elsewhere", cwd=machine.folder)
        assert actor(client) == "mcp:claude-code"
        started(machine, "one")
        assert actor(client) == "claude-code:one"
        started(machine, "two")
        assert actor(client) == "mcp:claude-code"
    for hint, named in [("two", "claude-code:two"), ("cleared", "mcp:claude-code")]:
        with Stdio(machine, agent="claude-code", env={"CLAUDE_CODE_SESSION_ID": hint}) as client:
            client.initialize()
            assert actor(client) == named


def test_a_hint_for_a_session_that_runs_in_another_process_is_ignored(machine):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        started(machine, "resumed", other.pid)
        with Stdio(machine, agent="claude-code", env={"CLAUDE_CODE_SESSION_ID": "resumed"}) as client:
            client.initialize()
            assert actor(client) == "mcp:claude-code"


def test_a_call_in_flight_fails_once_and_is_never_sent_again(machine, relay):
    os.kill(machine.pid(), signal.SIGSTOP)
    write = {"command": "create", "path": "/project/lost", "content": "x"}
    lost, cancelled = relay.send("tools/call", name="memory", arguments=write), relay.send("tools/list")
    relay.notify("notifications/cancelled", requestId=cancelled)
    relay.write(b"?")
    assert relay.read()["id"] is None  # so the relay has taken all of the above
    machine.kill()
    answer = relay.read()
    assert answer["id"] == lost and "[daemon_unavailable]" in answer["error"]["message"]
    assert "not_found" in relay.call("memory", command="view", path="/project/lost", failing=True)[0]
    assert actor(relay) == "mcp:pruner"


def test_a_stopped_daemon_stays_stopped_until_the_next_request(machine, relay):
    machine.ctl("daemon", "stop")
    relay.notify("notifications/roots/list_changed")
    relay.write(b"?")
    relay.read()
    assert machine.json("status")["daemon"] is None
    assert relay.ask("ping") == {}
    assert [child.pid for child in psutil.Process(relay.process.pid).children()] == [machine.pid()]


def test_a_newer_relay_replaces_the_daemon_and_an_older_one_carries_on(machine, relay):
    old, command = machine.pid(), relay_command(machine.home)
    command[4] = command[4].replace("from neosiand", "import neosiand; neosiand.__version__ = '99'; from neosiand")
    with Stdio(machine, *command) as newer:
        newer.initialize()
    until(lambda: is_gone(old))
    assert actor(relay) == "mcp:pruner"


def test_a_home_that_cannot_be_served_is_an_error_for_each_request(machine):
    machine.path.write_text("a file")
    with Stdio(machine) as client:
        for _ in range(2):
            number, answer = client.send("ping"), client.read()
            assert answer["id"] == number and str(machine.path) in answer["error"]["message"]
    machine.path.unlink()


def test_bad_lines_get_errors_and_harm_nothing(machine, relay):
    call = b'"method":"tools/call","params":{"name":"docs","arguments":{"topic":%b}}'
    huge, daemon = call % (b'"' + b"x" * LONGEST_LINE + b'"'), machine.pid()
    for line, number in [
        (b"{", None),
        (b'"\xff"', None),
        (b"[" * 100_000, None),
        (b"[]", None),
        (b'{"jsonrpc":"2.0","id":[1],"method":"ping"}', None),
        (b'{"jsonrpc":"2.0","id":"a"}', "a"),
        (b'{"id":"b","method":"ping"}', "b"),
        (b'{"jsonrpc":"2.0","id":"c","method":"ping","params":"greengage"}', "c"),
        (b'{"jsonrpc":"2.0","id":"d","method":"greengage"}', "d"),
        (b'{"jsonrpc":"2.0","id":"e",%b}' % (call % b'"greengage\\ud800"'), "e"),
        (b'{"jsonrpc":"2.0","id":"f",%b}' % (call % (b"[" * 400 + b"]" * 400)), "f"),
        (b'{"jsonrpc":"2.0","id":"g",%b}' % huge, "g"),
        (b'{%b,"jsonrpc":"2.0","id":70}' % huge, 70),
    ]:
        relay.write(line)
        answer = relay.read()
        assert answer["id"] == number and -32700 <= answer["error"]["code"] <= -32600, line[:80]
    relay.write(b'\r\n\xef\xbb\xbf{"jsonrpc":"2.0","id":"h","method":"ping"}\r')
    assert relay.read()["result"] == {}
    assert machine.pid() == daemon and "greengage" not in machine.log()


def test_large_messages_both_ways_are_all_answered_before_the_relay_exits(relay):
    create(relay, "/project/long", content := "The valve opens at dawn.\n" * 8000)
    read = {"uri": "memory:///project/long", "_meta": {"padding": content * 2}}
    sent = {relay.send("resources/read", **read) for _ in range(20)}
    relay.process.stdin.close()
    answers = [json.loads(line) for line in relay.process.stdout]
    assert {answer["id"] for answer in answers if answer["result"]["contents"][0]["text"] == content} == sent
    assert relay.process.wait(PATIENCE) == 0


def test_the_relay_exits_when_its_client_stops_reading(relay):
    relay.process.stdout.close()
    relay.send("ping")
    assert relay.process.wait(PATIENCE) == 0


def test_the_daemon_loads_none_of_the_sdk_before_a_client_and_never_its_client(machine):
    program = """import sys, neosiand.daemon.services, neosiand.doors.mcp.door as door
print("mcp" in sys.modules); door._load_sdk(); print("mcp.server.runner" in sys.modules, "mcp.client" in sys.modules)"""
    assert machine.run(sys.executable, "-c", program).stdout.split() == ["False", "True", "False"]


@given(st.lists(st.text("ab \r\n", max_size=12).map(str.encode)))
def test_lines_are_the_same_however_the_stream_is_split(chunks):
    reader = LineReader(longest=8)
    lines = [line if isinstance(line, bytes) else None for chunk in [*chunks, b"\n"] for line in reader.feed(chunk)]
    assert lines == [line.strip() if len(line) <= 8 else None for line in b"".join(chunks).split(b"\n") if line.strip()]


def test_the_conformance_tools_scenarios_pass(machine, relay):
    node, conformance = tools.require("node"), tools.require("conformance")
    create(relay, "/project/skills/test_simple_prompt", SKILL)
    with HttpBridge(machine) as bridge:
        printed = machine.run(node, conformance, "server", "--url", bridge.url).stdout
    assert set(re.findall(r"✓ ([\w-]+): [1-9]\d* passed, 0 failed", printed)) >= set(SCENARIOS), printed
