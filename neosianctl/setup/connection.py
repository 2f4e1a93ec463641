"""Connecting and disconnecting one client. It is registered at one level only, so that nothing is recorded twice."""

import os
from collections.abc import Iterable
from typing import Any

from neosianctl.setup import survey
from neosianctl.setup.edits import Edit, Removal
from neosianctl.setup.receipts import Receipts
from neosiand.protocol.address import Home

PARTS = ("hooks", "mcp")


class Connection:
    """A client whose own folder is `directory`, at the user level or else in `project`."""

    def __init__(self, home: Home, name: str, directory: str, project: str | None = None) -> None:
        self.home, self.name, self.directory, self.project = home, name, directory, project
        self.client = survey.CLIENTS[name]
        self._place = (directory, project) if project else (directory,)
        self._who = {"client": name, "label": self.client.LABEL, "level": "project" if project else "user"}

    def connect(self, write: bool, parts: Iterable[str] = PARTS) -> dict[str, Any]:
        """The report of each part, or None for one that was not asked for or that the client lacks."""
        report: dict[str, Any] = self._who | dict.fromkeys(PARTS)
        if obstacle := self._obstacle():
            failure = self._who | {"success": False, "config_path": None, "written": False, "created": False}
            return report | dict.fromkeys(parts, failure | {"error": obstacle[0], "hint": obstacle[1]})
        for part in parts:
            # Planned only now, as the part before may have written the same file.
            if edit := self.client.edits(self.home, *self._place).get(part):
                report[part] = self._who | self._connect(part, edit, write)
        return report

    def disconnect(self, write: bool, parts: Iterable[str] = PARTS, neosian: bool = False) -> list[dict[str, Any]]:
        """A report for each file that holds our entries, or with `neosian` also neosian's."""
        removals, receipts, reports = self.client.removals(*self._place), Receipts(self.home), []
        chosen = [removals[part] for part in parts if part in removals]
        for path in dict.fromkeys(removal.path for removal in chosen):
            edit = _removing(receipts, [removal for removal in chosen if removal.path == path], neosian)
            if write:
                edit.write()
            if edit.changed or edit.error:
                outcome = {"success": not edit.error, "error": edit.error, "deleted": edit.after is None}
                reports.append(self._who | {"config_path": path} | outcome)
            if edit.written or (write and not os.path.exists(path)):
                receipts.forget(path)
        return reports

    def in_projects(self) -> list["Connection"]:
        """The same client in the current project, and in those where setup connected it."""
        noted = [project for folder, project in Receipts(self.home).places(self.name) if folder == self.directory]
        projects = dict.fromkeys(filter(None, [*survey.current_projects(), *noted]))
        return [
            Connection(self.home, self.name, self.directory, project)
            for project in projects
            if survey.is_project_of(self.name, self.directory, project)
        ]

    def _obstacle(self) -> tuple[str, str] | None:
        label = self.client.LABEL
        if not os.path.isdir(self.directory):
            hint = f"start it once, or name its folder with --at {self.name}=DIR"
            return f"{label} is not set up here: {self.directory} is not a folder", hint
        if not self.project:
            return None
        if not survey.is_project_of(self.name, self.directory, self.project):
            return f"{label} has no project level in {self.project}", "leave out --level, or run this in a project"
        user = Connection(self.home, self.name, self.directory)
        if held := [row for row in user.disconnect(False, ["hooks"], neosian=True) if row["success"]]:
            hint = f"to record only chosen projects, first run `neosianctl uninstall --write --client {self.name}`"
            hint += "; if the hooks are neosian's, `neosianctl setup --write` comes before that"
            return f"{label} already records every project through {held[0]['config_path']}", hint
        return None

    def _connect(self, part: str, edit: Edit, write: bool) -> dict[str, Any]:
        if write:
            receipts = Receipts(self.home)
            self.home.create()  # a home that cannot hold the receipt fails before the file changes
            edit.write()
            if edit.written:
                removals = [each for each in self.client.removals(*self._place).values() if each.path == edit.path]
                receipts.note(
                    edit, removals, {"client": self.name, "directory": self.directory, "project": self.project}
                )
        outcome = {"config_path": edit.path, "written": edit.written, "created": edit.written and edit.before is None}
        if edit.error:
            hint = f"repair the file and run setup again, or merge this into it by hand:\n{edit.fragment}"
            return outcome | {"success": False, "error": edit.error, "hint": hint, "fragment": edit.fragment}
        others = [] if self.project else self.in_projects()
        cleared = [row for other in others for row in other.disconnect(write, [part], neosian=True)]
        if stuck := next((row for row in cleared if row["error"]), None):
            hint = "take neosian's and neosiand's entries out of it, or this project is served twice"
            return outcome | {"success": False, "error": stuck["error"], "hint": hint}
        changes = {"changed": edit.changed, "diff": edit.diff(), "cleared": [row["config_path"] for row in cleared]}
        return {"displaced": None, "note": None} | edit.report | outcome | {"success": True} | changes


def _removing(receipts: Receipts, removals: list[Removal], neosian: bool) -> Edit:
    def change(data: bytes) -> bytes | None:
        if not os.path.exists(removals[0].path):
            return None
        # A file that never names us is no concern of ours, even if it is malformed.
        return receipts.without_ours(data, removals, neosian) if b"neosian" in data else data

    return Edit(removals[0].path, change, "", {})
