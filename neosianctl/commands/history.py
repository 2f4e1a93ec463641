"""The verbs that read the past."""

from __future__ import annotations

import sys
import time

from neosianctl.command import Command
from neosianctl.output import emit, presence, say, table, when

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def do_search(command: Command) -> None:
    """Find turns, notes and messages in this project and the user scope, best first.

    Word forms, parts of identifiers and accents all match. Put `--` before words that start with a dash.

    example: neosianctl search how did we fix the deploy
    """
    command.add_argument("words", nargs="+", metavar="WORDS")
    command.flag("--exact", "every word must occur as typed, in any letter case; newest first")
    command.flag("--all-projects", "search the whole store")
    command.option("--conversation", "ID", "search only this conversation; may be repeated", action="append")
    command.option("--file", "FILE", "only turns that read or changed this file")
    command.option("--client", "NAME", "only what this client wrote")
    command.option("--branch", "NAME", "only sessions that were last on this branch")
    command.option("--since", "TIME", "such as 2027-03-01, 3d or 'last week'")
    command.option("--type", "TYPE", "turn, document or message", choices=("turn", "document", "message"))
    command.flag("--links", "add the notes that are linked to the best hits")
    command.limit_option(20, 500)
    command.mount_options()
    options = command.parse()
    result = command.call(
        "search",
        **{key: getattr(options, key) for key in ("file", "client", "branch", "since", "type", "links")},
        utc_offset=time.localtime().tm_gmtoff,
        query=" ".join(options.words),
        exact=options.exact,
        all_projects=options.all_projects,
        conversations=options.conversation,
        limit=options.limit,
    )
    if options.json:
        return emit(result)
    rows = [
        (
            f"[{_place(hit)}]",
            hit["age"] if sys.stdout.isatty() else hit["created_at"],
            _who(hit["actor"]),
            hit["snippet"],
        )
        for hit in result["hits"]
    ]
    rows += [(edge["source"], edge["relation"], edge["target"], edge["description"]) for edge in result["links"]]
    wider = "" if options.all_projects or options.conversation else "; --all-projects searches the whole store"
    return table(("Where", "When", "Who", "Match"), rows, f"no match{wider}")


def do_sessions(command: Command) -> None:
    """List this project's sessions, newest first. A live one is idle or busy, and perhaps wakeable.

    example: neosianctl sessions --limit 5
    """
    command.flag("--all-projects", "list every project's")
    command.limit_option(20)
    command.mount_options()
    options = command.parse()
    result = command.call("sessions", all_projects=options.all_projects, limit=options.limit)
    if options.json:
        return emit(result)
    listed = {row["conversation_id"] for row in result["sessions"]}
    starting = [row | {"updated_at": row["heard_at"]} for row in result["live"] if row["conversation_id"] not in listed]
    place = "scope" if options.all_projects else "branch"
    rows = (
        (
            _short(r["conversation_id"]),
            when(r["updated_at"]),
            r["agent"],
            r[place],
            presence(r),
            r.get("turns"),
            r.get("last_prompt"),
        )
        for r in (*starting, *result["sessions"])
    )
    headings = ("Session", "Updated", "Client", place.capitalize(), "State", "Turns", "Last request")
    return table(headings, rows, "no session is recorded here")


def do_continue(command: Command) -> None:
    """Print a session as a model would get it: the newest turns in detail, older ones in a line each.

    example: neosianctl continue 3f6c1a52
    """
    command.add_argument("id", nargs="?", metavar="ID", help="an id or its start (default: the newest session)")
    command.mount_options()
    options = command.parse()
    result = command.call("continue", conversation=options.id)
    return emit(result) if options.json else say(result["text"])


def do_context(command: Command) -> None:
    """Show what a session that started here now would be told. Nothing is marked as read.

    With --prompt, show what would be recalled for that prompt, and why.

    example: neosianctl context
    """
    command.option("--prompt", "TEXT", "explain what this prompt would recall")
    command.option("--style", "STYLE", "sections, xml, prose or minimal (default: the setting context.style)")
    command.option("--budget", "N", "at most this many characters (default 10000)", type=int)
    command.mount_options()
    options = command.parse()
    if options.prompt is not None:
        result = command.call("context.prompt", prompt=options.prompt)
        return emit(result) if options.json else _explain(result)
    result = command.call("context", style=options.style, budget=options.budget)
    return emit(result) if options.json else say(result["text"])


def do_audit(command: Command) -> None:
    """Show who wrote, deleted and erased what in this project, newest first.

    example: neosianctl audit --actor cli:local --limit 20
    """
    command.option("--conversation", "ID", "add this conversation's turns and erasures")
    command.option("--actor", "ACTOR", "only this actor, and those beneath it", dest="by")
    command.option("--since", "TIME", "from this ISO date or time on; local unless it has an offset")
    command.limit_option(None)
    command.scope_option()
    options = command.parse()
    if options.by is not None:
        command.check_names({"actor": options.by})
    since = options.since and _zoned(command, options.since)
    result = command.call("audit", conversation=options.conversation, by=options.by, since=since, limit=options.limit)
    if options.json:
        return emit(result)
    rows = (
        (when(entry["created_at"]), _who(entry["actor"]), entry["event"], _subject(entry))
        for entry in result["entries"]
    )
    return table(("When", "Who", "Event", "What"), rows, "nothing in the ledger")


def do_why(command: Command) -> None:
    """List the turns that read or changed a file, newest first, with the request behind each.

    example: neosianctl why src/alerts/frost.py
    """
    command.add_argument("file", metavar="FILE")
    command.limit_option(20, 500)
    command.mount_options()
    options = command.parse()
    result = command.call("why", file=options.file, limit=options.limit)
    if options.json:
        return emit(result)
    rows = (
        (
            f"[{_place(row | {'type': 'turn'})}]",
            when(row["created_at"]),
            _who(row["actor"]),
            row["action"],
            row["request"],
        )
        for row in result["turns"]
    )
    return table(("Where", "When", "Who", "Did", "Request"), rows, "no recorded turn of this project names that file")


def _explain(result: dict[str, Any]) -> None:
    say(result["text"] or "Nothing would be added" + ("." if result["on"] else ": recall.at_prompt is false."))
    words = ", ".join(f"{word} {weight}" for word, weight in result["words"].items())
    say(f"\nInformative words, with their weights: {words or 'none'}")
    rows = (
        (f"[{row['place']}]", "yes" if row["injected"] else "no", row["why"], " ".join(row["words"]))
        for row in result["considered"]
    )
    table(("Considered", "Added", "Why", "Shared words"), rows, "no candidate: too few of these words are in the store")


def _zoned(command: Command, text: str) -> str:
    from datetime import datetime

    try:
        return datetime.fromisoformat(text.strip().upper()).astimezone().isoformat()
    except (ValueError, OverflowError):
        command.error(f"--since {text!r} is not a date or time like 2027-03-01 or '2027-03-01 09:00'")


def _short(name: str) -> str:
    """On a terminal a UUID is cut to a start, which commands accept."""
    return name[:13] if len(name) == 36 and name.count("-") == 4 and sys.stdout.isatty() else name


def _who(actor: str | None) -> str | None:
    client, _, session = (actor or "").partition(":")
    return client if len(session) >= 36 and sys.stdout.isatty() else actor


def _place(hit: dict[str, Any]) -> str:
    if hit["type"] == "turn":
        return f"{_short(hit['conversation_id'])} #{hit['turn']}"
    if hit["type"] == "message":
        return f"message {_short(hit['message_id'])}"
    return str(hit["reference"] or f"{hit['scope']} {hit['path']}")


def _subject(entry: dict[str, Any]) -> str:
    if entry["event"] == "redacted":
        turns = f"{entry['conversation_id']} turns {','.join(map(str, entry['turns']))}"
        return turns if entry["conversation_id"] else f"{entry['count']} at /{entry['path'] or ''}"
    what = (
        f"{entry['conversation_id']} turn {entry['turn']}" if entry["turn"] else f"/{entry['path']} v{entry['version']}"
    )
    continues = f" continues {', '.join(entry['continues'])}" if entry["continues"] else ""
    return what + (" (redacted)" if entry["redacted"] else "") + continues
