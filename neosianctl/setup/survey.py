"""The table of clients, and how each one stands. `status` calls this, so nothing here may import much.

A client is a module with these names. `directory` is the client's own folder. `project` is None for the user level,
and the project's folder for the project level; it is passed only if `LEVELS` has "project".

    LABEL                               its name for people
    LEVELS                              ("user", "project") or ("user",)
    usual_directory()
    edits(home, directory, project)     {"hooks": Edit, "mcp": Edit}: what connecting changes; either may be missing
    removals(directory, project)        {"hooks": Removal, "mcp": Removal}: what disconnecting changes
    survey(home, directory, project)    the keys of its status row that differ from those of an unconnected client
    transcripts(directory)              where its past sessions are, if `backfill` can read them

`project` defaults to None. A `Removal` drops our entries, and the tables that this empties; see `edits.py`. The client
need not mind files that setup made, tables that were empty before, two parts in one file, or the other level.
"""

import os

from neosianctl.setup import claude_code, claude_desktop, codex, cursor, muse_code, opencode, pi
from neosiand.protocol.address import Home

CLIENTS = {
    "claude-code": claude_code,
    "codex": codex,
    "opencode": opencode,
    "pi": pi,
    "cursor": cursor,
    "muse-code": muse_code,
    "claude-desktop": claude_desktop,
}


def parse_at(pairs: list[str] | None) -> dict[str, str]:
    """The values of `--at CLIENT=DIR`. Raises ValueError for a bad one."""
    at = {}
    for pair in pairs or ():
        name, _, folder = pair.partition("=")
        if name not in CLIENTS or not folder:
            raise ValueError(f"--at {pair!r} is not CLIENT=DIR, with CLIENT one of {', '.join(CLIENTS)}")
        at[name] = folder
    return at


def directory(name: str, at: dict[str, str]) -> str:
    return os.path.abspath(os.path.expanduser(at.get(name) or CLIENTS[name].usual_directory()))


def client_rows(home: Home, at: dict[str, str]) -> list[dict[str, object]]:
    """One row for each client. `problem` is None, or a sentence that names what is wrong and the repair."""
    rows = []
    for name, client in CLIENTS.items():
        folder = directory(name, at)
        row: dict[str, object] = {
            "client": name,
            "label": client.LABEL,
            "installed": os.path.isdir(folder),
            "mcp_registered": False,
            "hooks_present": False,
            "level": None,
            "hook_files": [],
            "interpreter": None,
            "interpreter_resolves": None,
            "root": None,
            "searched_directory": folder,
            "problem": None,
        }
        rows.append(row | client.survey(home, folder) if row["installed"] else row)
    return rows
