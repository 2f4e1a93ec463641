"""`backfill`."""

import os
from typing import Any

from neosianctl.command import Command
from neosianctl.output import aside, emit, say, warn
from neosianctl.setup import survey

SKIPPED = {
    "already_stored": "turns were stored already, or erased",
    "copied_by_forks": "turns are a fork's copies",
    "excluded": "turns are of projects or times with recording off",
    "under_way": "turns are still under way",
    "unknown_rows": "rows are damaged or of unknown kinds",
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
    command.flag("--no-wait", "return at once; `status` shows the progress")
    options = command.parse()
    try:
        found = transcript_directories(survey.parse_at(options.at))
    except ValueError as error:
        command.error(str(error))
    directories = {name: folder for name, folder in found.items() if name in (options.client or names)}
    report = command.call("backfill", directories=directories, dry_run=options.dry_run, wait=not options.no_wait)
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
    read = f"{report['transcripts']:,} transcripts" + (
        f", {report['unchanged']:,} of them unchanged" if report["unchanged"] else ""
    )
    lines = [f"{did} {report['turns']:,} turns of {report['sessions']:,} sessions, from {read}."]
    return "\n".join(lines + [f"Skipped: {report[key]:,} {why}." for key, why in SKIPPED.items() if report[key]])
