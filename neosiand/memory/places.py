"""From a path as an agent writes it, `/project/notes/deploy`, to a mount and a document."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from neosiand.core.caller import Mount
from neosiand.core.projects import View
from neosiand.model import filenames
from neosiand.model.documents import Document, kind_of
from neosiand.privacy.scrub import secrets_in
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Unit
from neosiand.store.interface import Store, readable


class Place(NamedTuple):
    mount: Mount
    path: str  # empty for the mount itself

    def __str__(self) -> str:
        return f"/{self.mount.name}/{self.path}".rstrip("/")

    @property
    def key(self) -> tuple[str, str]:
        return self.mount.scope, self.path

    def found_by(
        self, read: Callable[[str, str], Document | None], exists: Callable[[str, str], object] | None = None
    ) -> "Place":
        """This place if it exists, else the note that it names as a file would: `db.md`, or `My Notes.md`."""
        scope, title = self.mount.scope, filenames.title_of(self.path)
        for path in dict.fromkeys((self.path, title)):
            if names.is_valid("path", path) and (exists or read)(scope, path):
                return self._replace(path=path)
        for path in (
            () if not title or names.is_valid("path", title) else itertools.islice(filenames.legal_paths(title), 9)
        ):
            if (adopted := read(scope, path)) and adopted.extra.get("title") == title:
                return self._replace(path=path)
        return self

    def document(self) -> "Place":
        if not self.path:
            raise invalid(str(self), "is a mount, not a document", f"name one in it, such as {self}/notes/deploy")
        if not names.is_valid("path", self.path):
            legal = next(filenames.legal_paths(filenames.title_of(self.path)))
            raise invalid(
                str(self), "is not a valid path", f"use letters, digits, '_', '.' and '-': /{self.mount.name}/{legal}"
            )
        return self

    def check_edit(self) -> None:
        if self.mount.access == "ro":
            raise Refusal("memory_read_only_mount", f"/{self.mount.name} is read-only", "write to another mount")
        if kind_of(*self.key) in ("message", "link"):
            raise invalid(str(self), "belongs to the mailbox", "keep notes outside messages/ and message-links/")

    def check_removal(self) -> None:
        self.check_edit()
        if self.mount.access == "eo":
            message = f"/{self.mount.name} allows only edits of the documents that it has"
            raise Refusal("memory_edit_only_mount", message, "edit one of those, or write to another mount")

    def check_creation(self) -> None:
        self.check_removal()
        if any(folder.endswith((".md", ".jsonl")) for folder in self.path.split("/")[:-1]):
            raise invalid(str(self), "has a folder that is named like a file", "drop the folder's suffix")
        if secrets_in(self.path):
            raise invalid("the path", "looks like a secret", "choose another name")


def locate(view: View, given: str) -> Place:
    name, _, path = given.strip().strip("/").partition("/")
    for mount in view.mounts:
        if mount.name == name:
            return Place(mount, path)
    raise invalid(given, "is in no mount", f"start it with {' or '.join(f'/{mount.name}/' for mount in view.mounts)}")


def within(view: View, given: str) -> list[Place]:
    """The place that a path names, or for `/` every mount."""
    return [locate(view, given)] if given.strip().strip("/") else [Place(mount, "") for mount in view.mounts]


def with_history(store: Store, view: View, given: str) -> Place:
    """Also a note that has been deleted."""
    return locate(view, given).found_by(partial(readable, store), lambda *key: store.stamp(Unit("document", *key)))


def invalid(path: str, reason: str, hint: str) -> Refusal:
    return Refusal("memory_path_invalid", f"{path[:200]!r} {reason}", hint, {"path": path[:200], "reason": reason})


def missing(place: Place) -> Refusal:
    details: dict[str, object] = {"scope": place.mount.scope, "path": place.path}
    return Refusal(
        "memory_document_not_found", f"{place} does not exist", f"view /{place.mount.name} lists what does", details
    )
