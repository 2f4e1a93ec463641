"""The verbs that follow change."""

import sys
import time
from typing import Any

from neosianctl.command import Command
from neosianctl.output import aside, emit, say, warn, when
from neosiand.protocol.errors import Refusal

RESTART_SECONDS = 10.0


def do_watch(command: Command) -> None:
    """Print documents, turns and messages as they land, until interrupted. With --json, one object a line.

    Each has a cursor from which a later watch resumes. It carries on by itself when the daemon restarts.

    example: neosianctl watch --json --all-projects
    """
    command.option("--cursor", "CURSOR", "start after this, not from now")
    command.flag("--all-projects", "the whole store")
    command.mount_options()
    options = command.parse()
    cursor, heard = options.cursor, None

    def show(news: dict[str, Any]) -> None:
        nonlocal cursor, heard
        if "cursor" not in news:
            return aside(news)
        cursor, heard = news["cursor"], True
        if news["type"] == "ready":
            warn(f"watching from {cursor}")
        elif options.json:
            emit(news)
        else:
            say(_line(news))
        sys.stdout.flush()
        return None

    deadline = 0.0
    while True:
        try:
            with command.connect(start=heard is None) as client:
                client.call("watch", on_push=show, cursor=cursor, all_projects=options.all_projects)
        except Refusal as refusal:
            if refusal.code != "daemon_unavailable" or heard is None:
                raise
            deadline, heard = time.monotonic() + RESTART_SECONDS if heard else deadline, False
            if time.monotonic() > deadline:
                raise Refusal(refusal.code, "the daemon has stopped", f"resume with --cursor {cursor}") from None
            time.sleep(0.1)


def _line(news: dict[str, Any]) -> str:
    if news["type"] == "gap":
        return f"{news['cursor']}  gap: some changes are not known any more; read the current state"
    number = news.get("turn") or news.get("version")
    what = f"{news.get('conversation_id') or news.get('path') or '/'}" + (f" #{number}" if number else "")
    return "  ".join(
        map(
            str,
            (
                news["cursor"],
                when(news["created_at"]),
                news["type"],
                news["event"],
                news.get("scope", "-"),
                what,
                news.get("actor", "-"),
            ),
        )
    )


def do_changes(command: Command) -> int | None:
    """Read or prune a mount's durable log of which documents changed. Both print JSON.

    example: neosianctl changes read /project --limit 20
    """
    return command.subcommand({"read": read, "prune": prune})


def read(command: Command) -> None:
    """Print a page of changes. Keep its `cursor` for the next; a `gap` means that some were missed.

    example: neosianctl changes read /project
    """
    command.add_argument("mount_path", nargs="?", metavar="MOUNT")
    command.option("--cursor", "CURSOR", "start after this")
    command.limit_option(50, 100)
    command.mount_options()
    options = command.parse()
    emit(command.call("changes", path=options.mount_path, cursor=options.cursor, limit=options.limit))


def prune(command: Command) -> None:
    """Drop the log up to a cursor. Documents and their versions stay.

    example: neosianctl changes prune /project --through CURSOR --write
    """
    command.add_argument("mount_path", nargs="?", metavar="MOUNT")
    command.option("--through", "CURSOR", "the last change to drop", required=True)
    command.flag("--write", "do it; without this, only count")
    command.mount_options()
    options = command.parse()
    emit(command.call("changes.prune", path=options.mount_path, through=options.through, write=options.write))
