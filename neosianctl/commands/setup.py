"""The `setup` verb."""

import os
import shlex
import sys
from typing import Any

from neosianctl.command import Command
from neosianctl.output import emit, say, warn
from neosianctl.setup import lifecycle, service, survey
from neosianctl.setup.edits import Edit
from neosiand.protocol.address import Home


def do_setup(command: Command) -> int:
    """Connect coding agents to this home, and run the daemon as a service where there is a manager.

    Without --write this only shows what would change. Only neosiand's own entries are touched, and neosian's
    hooks and MCP server, which they replace. Exits 1 when a step is left to do by hand.

    example: neosianctl setup --write --client claude-code
    """
    names = list(survey.CLIENTS)
    command.option("--client", "CLIENT", f"one of {', '.join(names)}; may be repeated", action="append", choices=names)
    command.option("--at", "CLIENT=DIR", "where a client keeps its settings; may be repeated", action="append")
    command.option("--level", "user", "where to register: for every project of this user", choices=["user"])
    command.flag("--write", "make the changes")
    command.flag("--yes", "connect every client that is found, without asking")
    command.flag("--no-service", "leave systemd and launchd alone; the daemon starts on demand")
    command.flag("--service-only", "install the service and connect no client")
    options = command.parse()
    try:
        at = survey.parse_at(options.at)
    except ValueError as error:
        command.error(str(error))
    if options.service_only and (options.client or options.no_service):
        command.error("--service-only excludes --client and --no-service")
    asking = options.write and not (options.yes or options.client or options.service_only)
    if asking and (options.json or not (sys.stdin.isatty() and sys.stdout.isatty())):
        command.error("with no terminal to ask on, --write needs --yes or --client")

    folders = {name: survey.directory(name, at) for name in options.client or names if not options.service_only}
    searched = [{"client": name, "directory": path, "installed": os.path.isdir(path)} for name, path in folders.items()]
    chosen = [name for name, path in folders.items() if options.client or os.path.isdir(path)]
    if folders and not chosen:
        return _none_found(searched, options.json)
    if asking:
        chosen = [name for name in chosen if _agrees(name, command.home, folders[name])]
    clients = [_connect(name, command.home, folders[name], options.write) for name in chosen]
    daemon = None if options.no_service else lifecycle.install(service.for_platform(command.home), options.write)

    parts = [part for client in clients for part in (client["mcp"], client["hooks"]) if part]
    if options.json:
        emit({"written": options.write, "level": "user", "clients": clients, "searched": searched, "service": daemon})
    else:
        _show(parts, daemon, options.write)
    for part in parts:
        if not part["success"]:
            warn(f"error: {part['error']}\nhint: {part['hint']}")
    return 0 if all(part["success"] for part in parts) else 1


def _none_found(searched: list[dict[str, Any]], as_json: bool) -> int:
    error = f"no client found in {', '.join(row['directory'] for row in searched)}"
    hint = "start the client once so that it makes its folder, or name the folder with --at CLIENT=DIR"
    warn(f"error: {error}\nhint: {hint}")
    if as_json:
        emit({"error": error, "hint": hint, "searched": searched})
    return 1


def _agrees(name: str, home: Home, folder: str) -> bool:
    client = survey.CLIENTS[name]
    paths = [edit.path for edit in client.edits(home, folder).values() if edit.changed]
    if not paths:
        return True
    try:
        while True:
            answer = input(f"Connect {client.LABEL}? This edits {', '.join(paths)}. [Y/n] ").strip().lower()
            if answer in ("", "y", "yes", "n", "no"):
                return not answer.startswith("n")
    except EOFError:
        return False


def _connect(name: str, home: Home, folder: str, write: bool) -> dict[str, Any]:
    client = survey.CLIENTS[name]
    who = {"client": name, "label": client.LABEL}
    parts = {}
    for part, edit in client.edits(home, folder).items():
        if os.path.isdir(folder):
            outcome = _outcome(edit, write)
        else:
            error = f"{client.LABEL} is not set up here: {folder} is not a folder"
            hint = f"start it once, or name its folder with --at {name}=DIR"
            outcome = {"success": False, "error": error, "hint": hint, "written": False, "created": False}
        parts[part] = who | {"level": "user", "config_path": edit.path} | outcome
    return who | {"mcp": None, "hooks": None} | parts


def _outcome(edit: Edit, write: bool) -> dict[str, object]:
    if write:
        edit.write()
    outcome = {"success": not edit.error, "written": edit.written, "created": edit.written and edit.before is None}
    if edit.error:
        hint = f"repair the file and run setup again, or merge this into it by hand:\n{edit.fragment}"
        return outcome | {"error": edit.error, "hint": hint, "fragment": edit.fragment}
    return outcome | edit.report | {"changed": edit.changed, "diff": edit.diff()}


def _show(parts: list[dict[str, Any]], daemon: dict[str, Any] | None, write: bool) -> None:
    parts = [part for part in parts if part["success"]]
    for part in parts:
        if part["changed"] and not write:
            say(part["diff"] + "\n")
    for part in parts:
        change = "connected in" if write else "would be connected in"
        say(f"{part['label']}: {change if part['changed'] else 'already connected in'} {part['config_path']}")
        for words in part["displaced"] or ():
            say(f"  in place of: {shlex.join(words)}")
        if part["note"]:
            warn(f"warning: {part['note']}")
    if daemon and daemon["reason"]:
        say(f"Daemon: starts on demand, as {daemon['reason']}")
    elif daemon:
        change = "installed" if write else "would be installed"
        state = change if daemon["changed"] else "already installed"
        say(f"Daemon: {state} as a {daemon['manager']} service in {', '.join(daemon['files'])}")
    if not write and any(part and part["changed"] for part in [*parts, daemon]):
        say("Nothing was changed. Add --write to make these changes.")
    elif any(part["written"] for part in parts):
        say("Sessions that start from now on are recorded, and have the memory tools.")
