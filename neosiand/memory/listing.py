"""The index of the mounts, as a model reads it: the notes that matter most now."""

from datetime import datetime

from neosiand.core.caller import Mount
from neosiand.core.projects import View
from neosiand.core.render import Budget, quote_line
from neosiand.index.catalog import Catalog
from neosiand.index.notes import Key, Note
from neosiand.memory.graph import Graph
from neosiand.memory.heat import Heat
from neosiand.model.notes import strength
from neosiand.protocol.text import counted

MOST_NOTES = 50
MOST_FOLDERS = 8
PURPOSES = {"user": "about the user, in every project", "project": "about this project"}
FLAGS = {"ro": "read-only", "eo": "edit-only"}


def index_lines(catalog: Catalog, heat: Heat, view: View, budget: Budget, now: datetime) -> list[str]:
    """A mount leaves what it does not use of its share to the next."""
    lines: list[str] = []
    retired = Graph(catalog, view).retired(now)
    for number, mount in enumerate(view.mounts):
        room = budget.less(lines).share(1 / (len(view.mounts) - number))
        lines += room.take(_mount_lines(catalog, mount, _strongest(catalog, heat, mount.scope, retired, now), room))
    return lines


def _strongest(catalog: Catalog, heat: Heat, scope: str, retired: dict[Key, str], now: datetime) -> list[Note]:
    read = heat.last_reads(scope, MOST_NOTES)
    notes = {
        *catalog.notes.strongest(scope, MOST_NOTES + len(retired)),
        *filter(None, (catalog.notes.get((scope, path)) for path in read)),
    }

    def order(note: Note) -> tuple[float, str]:
        written = note.updated_at
        return -strength(note.kind, note.importance, max(written, read.get(note.path, written)), now), note.path

    return sorted((note for note in notes if note.key not in retired), key=order)[:MOST_NOTES]


def _mount_lines(catalog: Catalog, mount: Mount, notes: list[Note], room: Budget) -> list[str]:
    about = ", ".join(filter(None, (PURPOSES.get(mount.name), FLAGS.get(mount.access))))
    title, folders = f"## /{mount.name}" + (f" ({about})" if about else ""), catalog.folders(mount.scope)
    if not (total := sum(count for _, count in folders)):
        return [title, "(empty)"]
    if not notes:
        return [title, "(no current note)"]
    described = [quote_line(f"/{mount.name}/{note.path}: {note.description}", 700) for note in notes]
    if len(notes) == total and room.cost([title, *described]) <= room.limit:
        return [title, *sorted(described)]
    largest = ", ".join(f"{folder}/ ({count:,})" for folder, count in folders[:MOST_FOLDERS] if folder)
    more = f"These matter most of {counted(total, 'note')}; search, or view /{mount.name}, finds the others."
    more += f" Folders: {largest}" if largest and total > MOST_NOTES else ""
    return [title, *sorted(room.less([title, more]).take(described)), more]
