"""`memory` and its subcommands."""

from __future__ import annotations

from neosianctl.command import Command
from neosianctl.output import emit, fail, say, table, warn, when
from neosiand.protocol.errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from typing import Any


def do_memory(command: Command) -> int | None:
    """Read and edit the notes that agents share. /user is yours in every project; /project is this repository's.

    Each subcommand has its own --help.

    example: neosianctl memory create /project/notes/deploy --content "Deploys go through the blue pool."
    """
    functions = (
        view,
        create,
        str_replace,
        insert,
        delete,
        rename,
        versions,
        revert,
        redact,
        search,
        links,
        heat,
        maintain,
    )
    return command.subcommand({function.__name__: function for function in functions})


def tool(command: Command, operation: str, /, **arguments: Any) -> int:
    """Call an operation that a model also calls, and print its answer or failure in the tool envelope."""
    try:
        answer = command.call(operation, **arguments)
        envelope, hint = {"success": True, "data": answer["text"]}, answer["hint"]
    except Refusal as refusal:
        fail(refusal, refusal.hint)
        envelope, hint = {"success": False, "error": str(refusal)}, refusal.hint
    if command.options.json:
        emit(envelope | ({"system_reminder": hint} if hint else {}))
    elif envelope["success"]:
        say(envelope["data"])
        if hint:
            warn(hint)
    return 0 if envelope["success"] else 1


def _parse(command: Command, *paths: str, fenced: bool = False) -> Namespace:
    for name in paths:
        command.add_argument(name, metavar=name.upper())
    if fenced:
        command.option("--expect-version", "N", "refuse unless the note is at this version; 0 means absent", type=int)
    command.mount_options()
    command.actor_option()
    return command.parse()


def _change(command: Command, name: str, *keys: str) -> int:
    options = _parse(command, "path", fenced=True)
    given = {key: getattr(options, key) for key in ("path", *keys)}
    return tool(command, "memory", command=name, expected_version=options.expect_version, **given)


def view(command: Command) -> int:
    """Show the index, the paths in a mount or folder, or a note with its line numbers.

    example: neosianctl memory view /project/notes/deploy
    """
    command.add_argument("path", nargs="?", default="/", metavar="PATH")
    command.option("--view-range", ("START", "END"), "these lines only; -1 is the end", nargs=2, type=int)
    options = _parse(command)
    return tool(command, "memory", command="view", path=options.path, view_range=options.view_range)


def create(command: Command) -> int:
    """Write a note. One that is there is replaced, and stays in the history.

    example: neosianctl memory create /user/style --content - < style.md
    """
    command.text_option("--content", "the whole note", required=True)
    return _change(command, "create", "content")


def str_replace(command: Command) -> int:
    """Replace a text that occurs once in a note.

    example: neosianctl memory str_replace /project/db --old-str 5432 --new-str 5433
    """
    command.text_option("--old-str", "the text to replace", required=True)
    command.text_option("--new-str", "what replaces it", required=True)
    return _change(command, "str_replace", "old_str", "new_str")


def insert(command: Command) -> int:
    """Insert a text after a line of a note.

    example: neosianctl memory insert /project/db --insert-line 0 --insert-text "# Database"
    """
    command.option("--insert-line", "N", "0 is before the first line", type=int, required=True)
    command.text_option("--insert-text", "the text", required=True)
    return _change(command, "insert", "insert_line", "insert_text")


def delete(command: Command) -> int:
    """Delete a note. Its history stays; `memory redact` erases that.

    example: neosianctl memory delete /project/scratch
    """
    return _change(command, "delete")


def rename(command: Command) -> int:
    """Move a note to a free path, in any mount.

    example: neosianctl memory rename /project/style /user/style
    """
    options = _parse(command, "old", "new")
    return tool(command, "memory", command="rename", old_path=options.old, new_path=options.new)


def versions(command: Command) -> None:
    """List a note's versions, newest first. With --json they include the text.

    example: neosianctl memory versions /project/db
    """
    command.limit_option(50)
    options = _parse(command, "path")
    result = command.call("memory.versions", path=options.path, limit=options.limit)
    if options.json:
        return emit(result)
    rows = (
        (
            f"v{row['version']}",
            row["action"] + (" (redacted)" if row["redacted"] else ""),
            row["actor"],
            when(row["created_at"]),
        )
        for row in result["versions"]
    )
    return table(("Version", "Action", "Who", "When"), rows, f"{result['path']} has no history")


def revert(command: Command) -> None:
    """Undo a note's newest version, by adding one.

    example: neosianctl memory revert /project/db --version 3
    """
    command.option("--version", "N", "the newest version, which is undone", type=int, required=True)
    options = _parse(command, "path")
    result = command.call("memory.revert", path=options.path, version=options.version)
    return (
        emit(result) if options.json else say(f"Reverted {result['path']} (v{result['version']}): {result['detail']}")
    )


def redact(command: Command) -> None:
    """Erase a note's text for good: every version, also under its earlier names.

    example: neosianctl memory redact /project/credentials
    """
    from neosianctl.commands.custody import report_erasure

    command.flag("--all", "erase a whole mount")
    options = _parse(command, "path")
    if "/" not in options.path.strip().strip("/") and not options.all:
        command.error(f"{options.path} is a whole mount; add --all to erase all of it")
    result = command.call("memory.redact", path=options.path, all=options.all)
    if not result["matched"]:
        warn(f"warning: nothing is stored at {result['path']}")
    return report_erasure(command, result, f"Redacted {result['matched']} at {result['path']}")


def search(command: Command) -> None:
    """Find the notes that hold every word as typed, in path order. `neosianctl search` ranks instead.

    example: neosianctl memory search postgres --path /project/notes
    """
    command.add_argument("words", nargs="+", metavar="QUERY")
    command.option("--path", "PREFIX", "only paths that start so")
    command.option("--field", "FIELD", "path, content or metadata; may be repeated", action="append")
    command.option("--metadata-key", "KEY", "a key of the header to search; may be repeated", action="append")
    command.option("--cursor", "CURSOR", "go on from an earlier page")
    command.option("--knowledge-policy", "all", "which notes count", choices=["all"])
    command.limit_option(20, 100)
    options = _parse(command)
    given = {"path": options.path, "fields": options.field, "metadata_keys": options.metadata_key}
    result = command.call(
        "memory.search", query=" ".join(options.words), cursor=options.cursor, limit=options.limit, **given
    )
    if options.json:
        return emit(result)
    table(("Note", "Match"), ((hit["reference"], hit["excerpt"]["text"]) for hit in result["hits"]), "no match")
    return warn(f"more: --cursor {result['next_cursor']}") if result["next_cursor"] else None


def links(command: Command) -> None:
    """Show what a note links to, and which notes link to it.

    example: neosianctl memory links /project/db
    """
    options = _parse(command, "path")
    result = command.call("memory.links", path=options.path)
    if options.json:
        return emit(result)
    edges = (*result["links"], *result["backlinks"])
    rows = (
        (e["source"], e["relation"], e["target"], "(leads nowhere)" if e["missing"] else e["description"])
        for e in edges
    )
    table(("From", "Relation", "To", "About"), rows, "no links")
    return warn(f"{result['path']} is {result['retired']}") if result["retired"] else None


def heat(command: Command) -> None:
    """Show which notes are read, by how many sessions, and which never are.

    example: neosianctl memory heat /project
    """
    command.add_argument("path", nargs="?", default="/", metavar="PATH")
    command.limit_option(20)
    options = _parse(command)
    result = command.call("memory.heat", path=options.path, limit=options.limit)
    if options.json:
        return emit(result)
    keys = ("sessions_7d", "sessions_30d", "sessions", "strength", "kind", "path")
    rows = ([row[key] for key in keys] for row in (*result["read"], *result["unread"]))
    return table(("7 days", "30 days", "Ever", "Strength", "Kind", "Note"), rows, "no notes")


def maintain(command: Command) -> None:
    """Delete blank notes and exact duplicates; the earliest of a kind stays. Each can be reverted.

    Notes that may contradict or repeat each other are listed, and left as they are.

    example: neosianctl memory maintain --dry-run
    """
    command.option("--min-age-days", "DAYS", "leave notes changed more recently (default 7)", type=float)
    command.flag("--dry-run", "only show what would go")
    options = _parse(command)
    result = command.call("memory.maintain", min_age_days=options.min_age_days, dry_run=options.dry_run)
    if options.json:
        return emit(result)
    did, rows = ("would delete", result["actions"]) if options.dry_run else ("deleted", result["writes"])
    table(("Note", "Did", "Why"), ((row["path"], did, row["detail"]) for row in rows), "nothing to delete")
    for each in result["nominations"]:
        say(f"\n{each['path']} may {'contradict' if each['kind'] == 'conflict' else 'repeat'} {each['other_path']}")
        say(f"> {each['statement']}\n> {each['other_statement']}")
    if result["nominations"]:
        say("\nThese pairs are kept. Edit or delete one of a pair, or give the right one `supersedes: PATH`.")
    return None
