"""`backfill`."""

import os
from typing import Any

from neosianctl.command import Command
from neosianctl.output import aside, emit, say, warn
from neosianctl.setup import survey
from neosiand.protocol.text import counted

SKIPPED = {
    "already_stored": "Turns that were stored already, or erased",
    "copied_by_forks": "Turns that are a fork's copies",
    "excluded": "Turns of projects or times with recording off",
    "folder_gone": "Turns of folders that are gone and may have had recording off (--include-missing takes them)",
    "under_way": "Turns still under way",
    "unknown_rows": "Rows that are damaged or of unknown kinds",
}


def do_backfill(command: Command) -> int:
    """Import the clients' past transcripts, with their original times and projects and with secrets scrubbed.

    It may be run again at any time, and never stores a turn twice. The daemon does the work, so it goes on when this
    command is interrupted.

    example: neosianctl backfill --dry-run
    """
    names = list(transcript_directories({}, installed_only=False))
    command.option("--client", "CLIENT", f"one of {', '.join(names)}; may be repeated", action="append", choices=names)
    command.option("--at", "CLIENT=DIR", "where a client keeps its settings; may be repeated", action="append")
    command.flag("--dry-run", "only count")
    command.flag("--include-missing", "import from folders that are gone, though they may have had recording off")
    command.flag("--no-wait", "return at once; `status` shows the progress")
    options = command.parse()
    try:
        found = transcript_directories(at := survey.parse_at(options.at))
    except ValueError as error:
        command.error(str(error))
    if empty := at.keys() - found.keys():
        command.error(f"--at {min(empty)}={at[min(empty)]} has no transcripts; name the client's own folder")
    directories = {name: folder for name, folder in found.items() if name in (options.client or names)}
    how = {"dry_run": options.dry_run, "include_missing": options.include_missing, "wait": not options.no_wait}
    report = command.call("backfill", directories=directories, **how)
    aside({})
    for failure in report["failures"]:
        warn(f"error: {failure}")
    if options.json:
        emit(report | {"directories": directories})
    else:
        say("Importing in the background." if report["running"] else _summary(report))
    return int(bool(report["failures"]))


def transcript_directories(at: dict[str, str], *, installed_only: bool = True) -> dict[str, str]:
    """A client's module that has `transcripts(directory)` says where they are."""
    clients = {name: client for name, client in survey.CLIENTS.items() if hasattr(client, "transcripts")}
    folders = {name: client.transcripts(survey.directory(name, at)) for name, client in clients.items()}
    return {name: folder for name, folder in folders.items() if not installed_only or os.path.isdir(folder)}


def _summary(report: dict[str, Any]) -> str:
    did = "Would import" if report["dry_run"] else "Imported"
    unchanged = f", {report['unchanged']:,} unchanged" if report["unchanged"] else ""
    turns, sessions, read = (counted(report[f"{noun}s"], noun) for noun in ("turn", "session", "transcript"))
    skipped = [f"  {why}: {report[key]:,}" for key, why in SKIPPED.items() if report[key]]
    return "\n".join(
        [f"{did} {turns} of {sessions}, from {read}{unchanged}.", *["Left out:"] * bool(skipped), *skipped]
    )
