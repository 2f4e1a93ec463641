"""The `doctor` verb."""

import os
from typing import Any

from neosianctl.command import Command
from neosianctl.commands.status import at_option, gather, places_of, show
from neosianctl.output import emit, say
from neosianctl.setup import lifecycle, probe, service
from neosianctl.setup.connection import PARTS, Connection
from neosiand import __version__
from neosiand.protocol.errors import Refusal


def do_doctor(command: Command) -> int:
    """Check the clients, the daemon and the store, and try the hook and the MCP server in a throwaway home.

    Each finding comes with the command that fixes it. Exits 1 when there is one.

    example: neosianctl doctor --fix
    """
    at_option(command)
    command.flag("--fix", "make the repairs that lose nothing")
    options = command.parse()
    return examine(command, places_of(command), None, options.fix)


def examine(command: Command, at: dict[str, str], only: list[str] | None, fix: bool) -> int:
    status = gather(command, at, only)
    fixed = _reconnect(command, status["clients"]) if fix else []
    issues: list[str] = []
    checked = None
    if os.path.isdir(command.home.path):
        try:
            _tend_daemon(command, status["daemon"], fix, fixed, issues)
            with command.connect(start=False) as client:
                checked = client.call("check", fix=fix)
            fixed += checked.pop("fixed")
            issues += checked.pop("issues")
        except Refusal as refusal:
            issues.append(f"{refusal.message}; {refusal.hint}")
        status = gather(command, at, only)
    if not any(row["hooks_present"] or row["mcp_registered"] or row["problem"] for row in status["clients"]):
        issues.append("no client is connected; run `neosianctl setup --write`")
    trial = probe.run()
    issues = list(dict.fromkeys(filter(None, [*status["findings"], *issues, trial["error"]])))
    if command.options.json:
        report = {"success": not issues, "issues": issues, "findings": issues, "fixed": fixed}
        emit(status | report | {"probe": trial, "storage": checked})
        return int(bool(issues))
    more = (
        [("store", f"{checked['documents']:,} documents, {checked['conversations']:,} conversations")]
        if checked
        else []
    )
    more += [("trial", "the hook and the MCP server work")] if trial["success"] else []
    show(status | {"findings": issues}, more + [("fixed", line) for line in fixed])
    if not issues:
        say("Nothing is wrong.")
    return int(bool(issues))


def _reconnect(command: Command, rows: list[dict[str, Any]]) -> list[str]:
    """Only clients that are connected to this home: connecting any other is the user's decision."""
    fixed = []
    for row in rows:
        ours = row["root"] == command.home.path
        if row["problem"] and (ours or (row["mcp_registered"] and row["root"] is None)):
            connection = Connection(command.home, row["client"], row["searched_directory"], row["project"])
            report = connection.connect(True, PARTS if ours else ["mcp"])
            for part in filter(None, map(report.get, PARTS)):
                paths = [part["config_path"]] * part["written"] + part.get("cleared", [])
                fixed += [f"{row['label']}'s entries in {path}" for path in paths]
    return fixed


def _tend_daemon(command: Command, running: Any, fix: bool, fixed: list[str], issues: list[str]) -> None:
    home, manager = command.home, service.installed(command.home)
    if manager and lifecycle.install(manager, False)["changed"]:
        if not fix:
            issues.append("the service's files are edited, or of another installation; run `neosianctl doctor --fix`")
        elif reason := lifecycle.install(manager, True)["reason"]:
            issues.append(f"{reason}; run `neosianctl setup --write --service-only`")
        else:
            fixed.append("the service's files")
    elif fix and running and running["version"] != __version__:
        lifecycle.stop(home, manager)
        fixed.append(f"the daemon was {running['version']}, and is restarted")
    if fix or not running:
        lifecycle.start(home, service.installed(home))
