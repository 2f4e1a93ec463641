"""Where things are. Places are relative to the root, with `/` between their parts.

.store.lock
.transactions/pending.json
user%3Aada/proj%3Aorchard/
    documents/<path>.md
    versions/<path>.jsonl
    redactions.jsonl
    .changes/head.json, .changes/events/<sequence>.json
conversations/<id>/{turns,projections,redactions}.jsonl
"""

import os
from collections.abc import Iterator
from itertools import accumulate

from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Unit

CONVERSATIONS = "conversations"
TRAIL = "redactions.jsonl"
_COLON = "%3A"


def scope_folder(scope: str) -> str:
    return names.check("scope", scope).replace(":", _COLON)


def document(scope: str, path: str) -> str:
    return f"{scope_folder(scope)}/documents/{names.check('path', path)}.md"


def versions(scope: str, path: str) -> str:
    return f"{scope_folder(scope)}/versions/{names.check('path', path)}.jsonl"


def trail(scope: str) -> str:
    return f"{scope_folder(scope)}/{TRAIL}"


def change_head(scope: str) -> str:
    return f"{scope_folder(scope)}/.changes/head.json"


def change(scope: str, sequence: int) -> str:
    return f"{scope_folder(scope)}/.changes/events/{sequence:020}.json"


def conversation(conversation_id: str, log: str = "turns") -> str:
    return f"{CONVERSATIONS}/{names.check('conversation id', conversation_id)}/{log}.jsonl"


def places(unit: Unit) -> tuple[str, ...]:
    """The files that make up a unit, the main one first."""
    match unit.kind:
        case "document":
            return document(unit.name, unit.path), versions(unit.name, unit.path)
        case "conversation":
            return conversation(unit.name), conversation(unit.name, "redactions")
        case "trail":
            return (trail(unit.name),)
        case "stray":
            return (f"{scope_folder(unit.name)}/documents/{unit.path}",)


def holds_data(top: str) -> bool:
    """Whether an entry of the root belongs to the store."""
    return top == CONVERSATIONS or _COLON in top


def unit_at(place: str) -> Unit | None:
    """The unit that a file belongs to. None for what is not ours, and for editors' and tools' own files."""
    parts = place.split("/")
    if parts[0] == CONVERSATIONS:
        ours = len(parts) == 3 and parts[2] in ("turns.jsonl", "projections.jsonl", TRAIL)
        return Unit("conversation", parts[1]) if ours and names.is_valid("conversation id", parts[1]) else None
    depth = next((index for index, part in enumerate(parts) if _COLON not in part), len(parts))
    scope, (area, *rest) = "/".join(parts[:depth]).replace(_COLON, ":"), parts[depth:] or [""]
    if area not in (TRAIL, "documents", "versions") or not names.is_valid("scope", scope):
        return None
    if area == TRAIL:
        return Unit("trail", scope)
    name, suffix = "/".join(rest), ".md" if area == "documents" else ".jsonl"
    if name.endswith(suffix) and names.is_valid("path", path := name.removesuffix(suffix)):
        return Unit("document", scope, path)
    scratch = any(part.startswith((".", "#")) for part in rest) or name.endswith(("~", ".swp", ".tmp"))
    return Unit("stray", scope, name) if area == "documents" and name and not scratch else None


class Root:
    """The folder of a store."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)

    def file(self, place: str) -> str:
        """The absolute path of a place, which a symbolic link may not lead out of the store."""
        path = f"{self.path}/{place}"
        if self._may_leave(place) and not os.path.realpath(path).startswith(f"{self.path}/"):
            in_conversations = place.startswith(f"{CONVERSATIONS}/")
            code = "agent_conversation_id_invalid" if in_conversations else "memory_path_invalid"
            raise Refusal(code, f"{place} is a link that leads out of the store", "put the file itself in its place")
        return path

    def stamp(self, unit: Unit) -> str:
        stamps = []
        for place in places(unit):
            try:
                found = os.lstat(f"{self.path}/{place}")
                stamps.append(f"{found.st_ino}.{found.st_size}.{found.st_ctime_ns}")
            except (FileNotFoundError, NotADirectoryError):
                stamps.append("")
            except OSError as error:
                stamps.append(f"error {error.errno}")
        return " ".join(stamps).rstrip()

    def units(self, folder: str = "") -> Iterator[Unit]:
        """Every unit with a file below a folder, once."""
        return iter(dict.fromkeys(filter(None, map(unit_at, self._files(folder)))))

    def scope_units(self, scope: str) -> list[Unit]:
        areas = (f"{scope_folder(scope)}/{area}" for area in ("documents", "versions"))
        return sorted({unit for area in areas for unit in self.units(area)})

    def foreign_files(self) -> Iterator[str]:
        """What stands among the documents and is none: a stray, or an editor's backup."""
        found = ((place, unit_at(place)) for place in self._files("") if "/documents/" in place)
        return (place for place, unit in found if unit is None or unit.kind == "stray")

    def scopes(self, folder: str = "") -> Iterator[str]:
        for entry in self.entries(folder):
            place = f"{folder}/{entry.name}".lstrip("/")
            if _COLON in entry.name and names.is_valid("scope", scope := place.replace(_COLON, ":")):
                if any(inner.name in ("documents", "versions", TRAIL) for inner in self.entries(place)):
                    yield scope
                yield from self.scopes(place)

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(f"{self.path}/{folder}") as entries:
                return list(entries)
        except OSError:
            return []

    def _may_leave(self, place: str) -> bool:
        """A quick look at the parts below the root, whose own path is resolved already."""
        parts = place.split("/")
        steps = accumulate(parts, "{}/{}".format)
        return ".." in parts or any(os.path.islink(f"{self.path}/{step}") for step in steps)

    def _files(self, folder: str) -> Iterator[str]:
        for entry in self.entries(folder):
            place = f"{folder}/{entry.name}" if folder else entry.name
            if entry.name in (".changes", ".git") or not (folder or holds_data(place)):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from self._files(place)
            else:
                yield place
