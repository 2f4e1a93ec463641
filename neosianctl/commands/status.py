"""The verbs about the installation and its health."""

from __future__ import annotations

import os

from neosianctl.client import Client, DaemonDown
from neosianctl.command import Command
from neosianctl.output import emit, presence, say, when
from neosianctl.setup import offline
from neosianctl.setup.survey import client_rows, parse_at
from neosiand import __version__
from neosiand.protocol.errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ANSWER_SECONDS = 3.0


def do_status(command: Command) -> None:
    """Show the daemon, this project, the clients, and anything that is wrong. It starts nothing.

    example: neosianctl status --json
    """
    at_option(command)
    command.mount_options()
    options = command.parse()
    status = gather(command, places_of(command))
    return emit(status) if options.json else show(status, [])


def at_option(command: Command) -> None:
    command.option("--at", "CLIENT=DIR", "where a client keeps its settings; may be repeated", action="append")


def places_of(command: Command) -> dict[str, str]:
    try:
        return parse_at(command.options.at)
    except ValueError as error:
        command.error(str(error))


def gather(command: Command, places: dict[str, str], only: list[str] | None = None) -> dict[str, Any]:
    home = command.home
    clients = [row for row in client_rows(home, places) if not only or row["client"] in only]
    status: dict[str, Any] = {
        "version": __version__,
        "home": home.path,
        "home_exists": os.path.isdir(home.path),
        "config_path": home.settings,
        "config_exists": os.path.exists(home.settings),
        "clients": clients,
        "double_fire": [row["client"] for row in clients if row["level"] == "both"],
    }
    status |= _ask_daemon(command)
    status["findings"] += _client_findings(status)
    return status


def show(status: dict[str, Any], more: list[tuple[str, str]]) -> None:
    lines = _lines(status) + more + [("finding", finding) for finding in status["findings"]]
    say("\n".join(f"{name:<9}{line}" for name, line in lines))


def do_index(command: Command) -> None:
    """`wait` returns once the spool is drained and search covers the whole store. `rebuild` first drops the index.

    example: neosianctl index wait
    """
    command.add_argument("action", choices=("wait", "rebuild"))
    command.flag("--semantic", "also wait until every text has its embedding")
    options = command.parse()
    result = command.call(f"index.{options.action}")
    if options.semantic:
        result["semantic"] = command.call("semantic.wait")
    return emit(result) if options.json else say("The index covers the whole store.")


def do_version(command: Command) -> None:
    """Print the version.

    example: neosianctl version
    """
    return emit({"version": __version__}) if command.parse().json else say(f"neosiand {__version__}")


def _ask_daemon(command: Command) -> dict[str, Any]:
    findings = []
    try:
        with Client(command.home, start=False, timeout=ANSWER_SECONDS, **command.caller) as client:
            answer: dict[str, Any] = client.call("status")
            return answer
    except DaemonDown:
        pass
    except Refusal as refusal:
        findings.append(f"{refusal.message}; {refusal.hint}")
    return offline.status(command.home, findings)


def _client_findings(status: dict[str, Any]) -> list[str]:
    findings = [row["problem"] for row in status["clients"] if row["problem"]]
    if status["daemon"] and (running := status["daemon"]["version"]) != __version__:
        findings.append(f"the daemon is {running} and this command {__version__}; run `neosianctl daemon restart`")
    if os.environ.get("NEOSIAN_POSTGRES_DSN"):
        findings.append("NEOSIAN_POSTGRES_DSN is set, but the home is stored in files; unset it")
    return findings


def _lines(status: dict[str, Any]) -> list[tuple[str, str]]:
    lines = [("home", status["home"])]
    if daemon := status["daemon"]:
        lines.append(
            ("daemon", f"running: {daemon['version']}, pid {daemon['pid']}, {daemon['memory_bytes'] >> 20} MB")
        )
        scope = status["scopes"].get("/project") or ", ".join(status["scopes"].values())
        lines.append(("project", scope + ("" if status["capture"] else " (recording is off)")))
        if last := status["last_session"]:
            lines.append(("session", f"{last['conversation']} by {last['agent']}, {when(last['updated_at'])}"))
        written = f"last written {when(status['last_write'])}" if status["last_write"] else "none written yet"
        lines.append(("turns", f"{status['open_turns']} open, {status['backlog']} waiting, {written}"))
        lines.append(("index", "whole" if status["indexing"] is None else f"catching up, {status['indexing']:,} to go"))
        if (semantic := status.get("semantic")) and semantic["on"]:
            lines.append(("semantic", f"on, {semantic['pending']:,} to embed" if semantic["pending"] else "on"))
        if (backfill := status["backfill"]) and backfill["running"]:
            lines.append(("backfill", f"{backfill['turns']:,} turns so far, {backfill['pending']:,} transcripts to go"))
    else:
        lines.append(("daemon", "not running; it starts when it is needed"))
    for row in status["live"]:
        facts = (row["agent"], row["conversation_id"], row["scope"].rpartition(":")[2], row["branch"], presence(row))
        lines.append(("live", "  ".join(filter(None, facts))))
    for row in status["clients"]:
        if row["installed"]:
            lines.append(("client", f"{row['label']}: {_state(row, status['hooks_fired'].get(row['client']))}"))
    if absent := [row["label"] for row in status["clients"] if not row["installed"]]:
        lines.append(("client", f"not installed: {', '.join(absent)}"))
    return lines


def _state(row: dict[str, Any], fired: str | None) -> str:
    where = " in this project" if row["level"] == "project" else ""
    if row["hooks_present"]:
        return f"connected{where}, " + (f"hook last fired {when(fired)}" if fired else "no hook has fired yet")
    return f"memory tools only{where}" if row["mcp_registered"] else "not connected; run `neosianctl setup --write`"
