"""The `setup` verb, and its two halves, `mcp install` and `record install`."""

import os
import shlex
from typing import Any

from neosianctl.command import Command
from neosianctl.commands import semantic
from neosianctl.commands.backfill import transcript_directories
from neosianctl.commands.doctor import examine
from neosianctl.commands.status import at_option, places_of
from neosianctl.output import emit, fail, say, warn
from neosianctl.setup import asking, lifecycle, past, service, survey
from neosianctl.setup.connection import PARTS, Connection

MOST_FOLDERS_SHOWN = 10


def do_setup(command: Command) -> int:
    """Connect coding agents to this home, and run the daemon as a service where there is a manager.

    Without --write this only shows what would change. Only neosiand's own entries are touched, and neosian's
    hooks and MCP server, which they replace. Exits 1 when a step is left to do by hand.

    example: neosianctl setup --write --client claude-code
    """
    names = list(survey.CLIENTS)
    command.option("--client", "CLIENT", f"one of {', '.join(names)}; may be repeated", action="append", choices=names)
    _declare(command)
    command.flag("--yes", "connect every client that is found, without asking")
    command.flag("--backfill", "also import the clients' past transcripts, in the background")
    command.flag("--semantic", "also fetch the embedding model, so that search goes by meaning too")
    command.flag("--no-service", "leave systemd and launchd alone; the daemon starts on demand")
    command.flag("--service-only", "install the service and connect no client")
    command.flag("--check", "the same as `neosianctl doctor`")
    options, at = command.parse(), places_of(command)
    if options.check and (options.write or options.backfill):
        command.error("--check excludes --write and --backfill; `neosianctl doctor --fix` repairs")
    if options.semantic and not options.write:
        command.error("--semantic needs --write")
    if options.check:
        return examine(command, at, options.client, fix=False)
    if options.service_only and (options.client or options.no_service or options.backfill):
        command.error("--service-only excludes --client, --no-service and --backfill")
    attended = asking.has_terminal() and not (options.json or options.yes)
    choosing = options.write and not (options.yes or options.client or options.service_only)
    if choosing and not attended:
        command.error("with no terminal to ask on, --write needs --yes or --client")

    names = [] if options.service_only else options.client or _having(options.level)
    folders = {name: survey.directory(name, at) for name in names}
    searched = [{"client": name, "directory": path, "installed": os.path.isdir(path)} for name, path in folders.items()]
    chosen = [_connection(command, name, at) for name, path in folders.items() if options.client or os.path.isdir(path)]
    if folders and not chosen:
        return _none_found(searched, options.json)
    clients = [each.connect(options.write) for each in (_ticked(chosen) if choosing else chosen)]
    daemon = None if options.no_service else lifecycle.install(service.for_platform(command.home), options.write)

    parts = _parts(clients)
    if not options.json:
        _show(parts, daemon, options.write)
    code = _complain(parts)
    recording = [each for each in clients if options.write and each["hooks"] and each["hooks"]["success"]]
    earlier = _bring_in_the_past(command, at, recording, attended)
    meaning = semantic.offer(command, attended and any(each["hooks"]["written"] for each in recording))
    if options.json:
        report = {"written": options.write, "level": options.level, "clients": clients, "searched": searched}
        emit(report | {"service": daemon, "semantic": meaning} | earlier)
    return code


def install_server(command: Command) -> int:
    """Register the MCP server with one client, and no hooks. Without --write this only shows what would change.

    example: neosianctl mcp install --client claude-desktop --write
    """
    return _install(command, "mcp", ("servers_key", "server_name", "entry", "mcp_shadowed_by", "apply"))


def install_hooks(command: Command) -> int:
    """Register the hooks with one client, and no MCP server. Without --write this only shows what would change.

    example: neosianctl record install --client codex --write
    """
    return _install(command, "hooks", ("hooks", "plugin", "command", "trust_hint"))


def _install(command: Command, part: str, keys: tuple[str, ...]) -> int:
    names = list(survey.CLIENTS)
    command.option("--client", "CLIENT", f"one of {', '.join(names)}", choices=names, required=True)
    _declare(command)
    options = command.parse()
    report = _connection(command, options.client, places_of(command)).connect(options.write, [part])[part]
    if report is None:
        command.error(f"{options.client} takes no {part}; see `neosianctl setup --client {options.client}`")
    if options.json:
        trust = {"trust_hint": report.get("note")} if part == "hooks" else {}
        emit(dict.fromkeys(keys) | report | trust)
    else:
        _show([report], None, options.write)
    return _complain([report])


def _declare(command: Command) -> None:
    at_option(command)
    about = "user (the default) registers for every project, project for the current folder"
    command.option("--level", "LEVEL", about, choices=["user", "project"], default="user")
    command.flag("--write", "make the changes")


def _having(level: str) -> list[str]:
    return [name for name, client in survey.CLIENTS.items() if level in client.LEVELS]


def _connection(command: Command, name: str, at: dict[str, str]) -> Connection:
    project = os.getcwd() if command.options.level == "project" else None
    return Connection(command.home, name, survey.directory(name, at), project)


def _parts(clients: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [client[part] for client in clients for part in PARTS if client[part]]


def _complain(parts: list[dict[str, Any]]) -> int:
    failures = dict.fromkeys((part["error"], part["hint"]) for part in parts if not part["success"])
    for error, hint in failures:
        fail(error, hint)
    return int(bool(failures))


def _none_found(searched: list[dict[str, Any]], as_json: bool) -> int:
    error = f"no client found in {', '.join(row['directory'] for row in searched)}"
    hint = "start the client once so that it makes its folder, or name the folder with --at CLIENT=DIR"
    fail(error, hint)
    if as_json:
        emit({"error": error, "hint": hint, "searched": searched})
    return 1


def _ticked(found: list[Connection]) -> list[Connection]:
    """A client for which nothing would change is not asked about."""
    lines = {}
    for each in found:
        parts = [part for part in _parts([each.connect(False)]) if part["success"]]
        paths = [path for part in parts for path in [part["config_path"]] * part["changed"] + part["cleared"]]
        if paths:
            lines[each.name] = f"{each.client.LABEL:<15}{', '.join(dict.fromkeys(paths))}"
    ticked = asking.checklist("Connect these clients? The files beside each are edited.", lines)
    return [each for each in found if each.name in ticked or each.name not in lines]


def _bring_in_the_past(
    command: Command, at: dict[str, str], recording: list[dict[str, Any]], attended: bool
) -> dict[str, Any]:
    if not recording:
        return {"takeover": None, "backfill": None, "native_memory": []}
    tell = (lambda text: None) if command.options.json else say
    names, everywhere = [client["client"] for client in recording], transcript_directories(at)
    if taken := past.take_over(command, everywhere):
        tell(f"Unfinished turns taken over from neosian's spool: {len(taken['sessions'])}")
        for file in taken["left"]:
            warn(f"warning: {file} is in use, or has rows that cannot be read, and stays; run setup again later")
    directories, started = {name: folder for name, folder in everywhere.items() if name in names}, None
    offer = attended and any(client["hooks"]["written"] for client in recording)
    question = "Import your past sessions of all projects, with secrets scrubbed, so that they can be searched?"
    if directories and (command.options.backfill or (offer and asking.agrees(question))):
        started = command.call("backfill", directories=directories, wait=False)
        tell("Past sessions are being imported in the background; `neosianctl status` shows how far.")
    elif directories:
        tell("To search your past sessions too, run `neosianctl backfill`.")
    if folders := past.native_memory(command, names, at):
        tell("Your clients keep memory of their own. To share a folder of it with every agent:")
        tell("\n".join(f"  {folder['command']}" for folder in folders[:MOST_FOLDERS_SHOWN]))
        if folders[MOST_FOLDERS_SHOWN:]:
            tell(f"  and {len(folders) - MOST_FOLDERS_SHOWN} more, which --json lists")
    return {"takeover": taken, "backfill": started, "native_memory": folders}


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
        for path in part["cleared"]:
            say(f"  in place of the project's entries in {path}")
        if part["note"]:
            warn(f"warning: {part['note']}")
    if daemon and daemon["reason"]:
        say(f"Daemon: starts on demand, as {daemon['reason']}")
    elif daemon:
        change = "installed" if write else "would be installed"
        state = change if daemon["changed"] else "already installed"
        say(f"Daemon: {state} as a {daemon['manager']} service in {', '.join(daemon['files'])}")
    if not write and any(part and (part["changed"] or part.get("cleared")) for part in [*parts, daemon]):
        say("Nothing was changed. Add --write to make these changes.")
    elif any(part["written"] for part in parts):
        say("This applies to sessions that start from now on. `neosianctl doctor` checks it.")
