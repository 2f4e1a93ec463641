"""Claude Desktop's file, as documented. The real client is not run."""

import json

from tests.support.mcp import Stdio
from tests.test_cursor import OLD_SERVER, connect, disconnect, linked, status_row

FOLDER = "Library/Application Support/Claude"
FILE = f"{FOLDER}/claude_desktop_config.json"


def test_the_server_replaces_neosians_and_answers(daemon, machine):
    file = linked(machine, FILE, json.dumps({"mcpServers": {"neosian-memory": OLD_SERVER}}).encode())
    report = connect(machine, "claude-desktop", "--at", f"claude-desktop={file.parent}")
    assert report["hooks"] is None and "neosian.mcp" in report["mcp"]["displaced"][0]
    entry = json.loads(file.read_text())["mcpServers"]["neosian-memory"]
    daemon.tool("memory", command="create", path="/user/pears", content="Likes pears.")
    with Stdio(machine, entry["command"], *entry["args"], cwd="/") as server:
        server.initialize()
        assert "Likes pears." in str(server.call("memory", command="view", path="/user/pears"))


def test_setup_then_uninstall_leaves_the_file_as_it_was(machine):
    before = b'{\r\n\t\t"theme":"dark" // mine\r\n}'
    file = linked(machine, FILE, before)
    (machine.folder / ".config").mkdir()
    (machine.folder / ".config/Claude").symlink_to(file.parent)  # where it is on Linux
    connect(machine, "claude-desktop")
    row = status_row(machine, "claude-desktop")
    assert (row["mcp_registered"], row["hooks_present"], row["problem"]) == (True, False, None)
    disconnect(machine)
    assert file.read_bytes() == before and file.is_symlink()
