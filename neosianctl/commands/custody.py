"""The verbs that erase and move what is stored."""

import os
import re
from typing import Any

from neosianctl.command import Command
from neosianctl.output import emit, say, warn, when


def do_redact(command: Command) -> None:
    """Erase turns for good, with every copy that neosiand made of them. Numbers, times and actors stay.

    The client's own transcript and earlier exports are not touched.

    example: neosianctl redact 3f6c1a52-8d0e-4b7a-9c11-5e2a7d940b01 --turns 2,3
    """
    command.add_argument("id", metavar="ID", help="the conversation's whole id")
    which = command.add_mutually_exclusive_group(required=True)
    which.add_argument("--all", action="store_true", help="every turn, with the open one and the handoff")
    which.add_argument("--through", metavar="N", type=int, help="turns 1 to N")
    which.add_argument("--turns", metavar="N,N", help="these turns")
    command.actor_option()
    options = command.parse()
    if options.turns is not None and not re.fullmatch(r" *[1-9][0-9]{0,9} *(, *[1-9][0-9]{0,9} *)*", options.turns):
        command.error("--turns takes numbers from 1, such as 2,3")
    if options.through is not None and options.through < 1:
        command.error("--through takes a number from 1")
    turns = options.turns and [int(number) for number in options.turns.split(",")]
    result = command.call("redact", conversation=options.id, turns=turns, through=options.through)
    report_erasure(command, result, f"Redacted {result['count']} turns of {result['conversation_id']}")
    if not result["count"]:
        warn("warning: no turn matched; `neosianctl sessions --json` has the whole ids")


def do_prune(command: Command) -> None:
    """Erase, in every project, each conversation whose newest turn is older than an age.

    example: neosianctl prune --older-than 90d --dry-run
    """
    command.option("--older-than", "AGE", "such as 90d or 12h", required=True)
    command.flag("--dry-run", "only show what would go")
    command.actor_option()
    options = command.parse()
    if not (age := re.fullmatch(r"([0-9]{1,5}) *([dh])", options.older_than.strip().lower())):
        command.error("--older-than takes days or hours, such as 90d or 12h")
    result = command.call("prune", older_than_hours=int(age[1]) * (24 if age[2] == "d" else 1), dry_run=options.dry_run)
    lines = [
        f"{row['conversation_id']}  {row['turns']} turns  {when(row['last_at'])}" for row in result["conversations"]
    ]
    did = "Would redact" if options.dry_run else "Redacted"
    report_erasure(command, result, "\n".join([*lines, f"{did} {result['turns']} turns in {len(lines)} conversations"]))


def report_erasure(command: Command, result: dict[str, Any], summary: str) -> None:
    if command.options.json:
        return emit(result)
    lines = [summary, *(f"also blanked: {each['scope']} {each['path']}" for each in result["documents"][:20])]
    for copy in result["elsewhere"]:
        place = (
            f"{copy.get('scope', 'the file')} {copy['path']}"
            if "path" in copy
            else f"{copy['conversation_id']} #{copy.get('turn', 'open')}"
        )
        lines.append(f"some of the text still stands in: {place}")
    if not result["elsewhere_complete"]:
        lines.append("Only part of the text was looked for elsewhere; `search --exact --all-projects` checks any word.")
    return say("\n".join(lines))


def do_export(command: Command) -> None:
    """Copy the store, with all its history, to a folder that neosiand and neosian can import. Agents may keep working.

    example: neosianctl export ~/backups/memory
    """
    _move(command, "export")


def do_import(command: Command) -> None:
    """Bring an export into the store. If a scope or conversation is there already, nothing is written.

    example: neosianctl import ~/backups/memory
    """
    _move(command, "import")


def _move(command: Command, verb: str) -> None:
    command.add_argument("archive", metavar="DIR")
    command.option("--scope", "SCOPE", "only this scope; may be repeated", action="append", dest="scopes")
    command.option("--conversation", "ID", "only this conversation; may be repeated", action="append")
    options = command.parse()
    if verb == "import" and not os.path.isdir(options.archive):
        command.error(f"{options.archive} is not a folder")
    result = command.call(verb, archive=options.archive, scopes=options.scopes, conversations=options.conversation)
    for skipped in dict.fromkeys(result["skipped"]):
        warn(f"warning: left out: {skipped}")
    if options.json:
        return emit(result)
    totals = (f"{sum(unit[key] for unit in result['units']):,} {key}" for key in ("documents", "versions", "turns"))
    return say(f"{verb.capitalize()}ed {', '.join(totals)} {'to' if verb == 'export' else 'from'} {result['archive']}")
