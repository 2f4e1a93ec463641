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

from __future__ import annotations

import os

from neosianctl.setup import claude_code, claude_desktop, codex, cursor, muse_code, opencode, pi
from neosianctl.setup.edits import Removal, read
from neosiand.protocol.address import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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


def current_projects() -> list[str]:
    """The current folder, and the top of the git checkout that it is in. The user's home is no project."""
    try:
        here = top = os.getcwd()
    except FileNotFoundError:
        return []
    while top != "/" and not os.path.exists(f"{top}/.git"):
        top = os.path.dirname(top)
    return [folder for folder in dict.fromkeys((here, top)) if folder not in ("/", _users_home())]


def is_project_of(name: str, folder: str, project: str) -> bool:
    """Whether the client has files there that are not the user level's own, as those in the user's home are."""
    client = CLIENTS[name]
    if "project" not in client.LEVELS or project == _users_home():
        return False
    users, projects = (
        {os.path.realpath(each.path) for each in client.removals(*place).values()}
        for place in ([folder], [folder, project])
    )
    return not users & projects


def client_rows(home: Home, at: dict[str, str]) -> list[dict[str, object]]:
    """One row for each client. `problem` is None, or a sentence that names what is wrong and the repair."""
    rows, projects = [], current_projects()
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
            "project": None,
            "mcp_shadowed_by": None,
            "problem": None,
        }
        if row["installed"]:
            row |= client.survey(home, folder)
            for project in projects if "project" in client.LEVELS else ():
                row |= _in_project(home, name, folder, project, row)
        rows.append(row)
    return rows


def _users_home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def _in_project(home: Home, name: str, folder: str, project: str, user: dict[str, Any]) -> dict[str, object]:
    """What a project's files change in the client's row."""
    client = CLIENTS[name]
    files = {part: each.path for part, each in client.removals(folder, project).items() if _holds_entries(each)}
    if not files or not is_project_of(name, folder, project):
        return {}
    row: dict[str, Any] = client.survey(home, folder, project)
    repair = f"run `neosianctl setup --write --client {name}`"
    records = "hooks" in files
    if user["level"] == "project":  # the nearer folder has been found
        return {}
    if records and (user["hooks_present"] or repair in (user["problem"] or "")):
        both = {"level": "both", "hook_files": [*user["hook_files"], files["hooks"]]}
        return both | {"problem": f"{client.LABEL} records twice here, also through {files['hooks']}; {repair}"}
    if not records and (user["hooks_present"] or user["mcp_registered"] or user["problem"]):
        if user["mcp_registered"] and "mcp" in files and not row.get("mcp_registered"):
            problem = f"{client.LABEL} uses the MCP server in {files['mcp']} here, and not neosiand; {repair}"
            return {"mcp_shadowed_by": files["mcp"], "problem": user["problem"] or problem}
        return {}
    if row.get("problem"):
        row["problem"] = row["problem"].replace(repair, f"{repair[:-1]} --level project` in {project}")
    return row | {"level": "project", "project": project} if any(row.values()) else {}


def _holds_entries(removal: Removal) -> bool:
    """Ours or neosian's."""
    try:
        data = read(removal.path) or b""
        return b"neosian" in data and removal.change(data, True) != data
    except (OSError, ValueError):
        return False
