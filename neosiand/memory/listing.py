"""The index of the mounts, as a model reads it."""

from neosiand.core.caller import Mount
from neosiand.core.projects import View
from neosiand.core.render import Budget, counted, quote_line
from neosiand.index.catalog import Catalog

MOST_NOTES = 50
MOST_FOLDERS = 8
PURPOSES = {"user": "about the user, in every project", "project": "about this project"}
FLAGS = {"ro": "read-only", "eo": "edit-only"}


def index_lines(catalog: Catalog, view: View, budget: Budget) -> list[str]:
    """Each mount's newest notes. A mount leaves what it does not use of its share to the next."""
    lines: list[str] = []
    for number, mount in enumerate(view.mounts):
        room = budget.less(lines).share(1 / (len(view.mounts) - number))
        lines += room.take(_mount_lines(catalog, mount, room))
    return lines


def _mount_lines(catalog: Catalog, mount: Mount, room: Budget) -> list[str]:
    about = ", ".join(filter(None, (PURPOSES.get(mount.name), FLAGS.get(mount.access))))
    title = f"## /{mount.name}" + (f" ({about})" if about else "")
    if not (notes := catalog.notes(mount.scope, MOST_NOTES + 1)):
        return [title, "(empty)"]
    described = [
        quote_line(f"/{mount.name}/{n.path}: {'(redacted)' if n.redacted else n.description}", 700) for n in notes
    ]
    if len(notes) <= MOST_NOTES and room.cost([title, *described]) <= room.limit:
        return [title, *sorted(described)]
    folders = catalog.folders(mount.scope)
    largest = ", ".join(f"{folder}/ ({count:,})" for folder, count in folders[:MOST_FOLDERS] if folder)
    more = f"These are the newest of {counted(sum(count for _, count in folders), 'note')}; search finds the others."
    more += f" Folders: {largest}" if largest else ""
    return [title, *sorted(room.less([title, more]).take(described[:MOST_NOTES])), more]
