"""The `uninstall` verb."""

import sys
from typing import Any

from neosianctl.command import Command
from neosianctl.commands.status import at_option, places_of
from neosianctl.output import emit, fail, say
from neosianctl.setup import claude_mod, lifecycle, service, survey
from neosianctl.setup.connection import Connection
from neosianctl.setup.receipts import Receipts
from neosiand.protocol.address import Home


def do_uninstall(command: Command) -> int:
    """Take neosiand's entries out of every client, remove the service and stop the daemon. The data stays.

    Without --write this only shows what would change. Exits 1 when a step is left to do by hand.

    example: neosianctl uninstall --write
    """
    names = list(survey.CLIENTS)
    about = "disconnect only this client, and leave the daemon; may be repeated"
    command.option("--client", "CLIENT", about, action="append", choices=names)
    at_option(command)
    command.flag("--write", "make the changes")
    options, home, at = command.parse(), command.home, places_of(command)
    files = []
    for name in options.client or names:
        noted = [folder for folder, _ in Receipts(home).places(name)]
        for folder in dict.fromkeys([survey.directory(name, at), *noted]):
            files += _disconnect(home, name, folder, options.write)
    removed = [] if options.client else lifecycle.uninstall(service.for_platform(home), options.write)
    stopped = lifecycle.stop(home, None) if options.write and not options.client else None
    report = {"written": options.write, "files": files, "service": removed, "stopped": stopped}
    if options.json:
        emit(report | {"home": home.path, "installation": sys.prefix})
    else:
        _show(files, removed, options.write)
        if options.write and not options.client:
            say("The daemon is stopped. A session that is still open starts it again; `daemon stop` then ends it.")
            say(f"Your data stays in {home.path}.\nThe program is installed in {sys.prefix}.")
    failures = [row for row in files if not row["success"]]
    for row in failures:
        fail(row["error"], row.get("hint", "repair the file and run this again, or delete its entries for neosiand"))
    return int(bool(failures))


def _disconnect(home: Home, name: str, folder: str, write: bool) -> list[dict[str, Any]]:
    user, files = Connection(home, name, folder), []
    who = {"client": name, "label": user.client.LABEL, "level": "user"}
    for each in [user, *user.in_projects()]:
        root = each.client.survey(home, *filter(None, [folder, each.project])).get("root")
        if root in (None, home.path):
            files += each.disconnect(write)
        else:
            error, hint = f"{who['label']} records into another home, {root}", f"run this again with --root {root}"
            return [*files, who | {"success": False, "error": error, "hint": hint}]
    if name == "claude-code" and claude_mod.is_installed(folder):
        files.append(who | {"config_path": claude_mod.folder_in(folder), "success": True, "deleted": True})
        if write:
            claude_mod.remove(folder)
    return files


def _show(files: list[dict[str, Any]], service_files: list[str], write: bool) -> None:
    deleted, edited = ("deleted", "disconnected in") if write else ("would delete", "would be disconnected in")
    for row in files:
        if row["success"]:
            say(f"{row['label']}: {deleted if row['deleted'] else edited} {row['config_path']}")
    for path in service_files:
        say(f"Service: {deleted} {path}")
    if not files:
        say("No client is connected.")
    if not write:
        say("Nothing was changed. Add --write to make these changes.")
