"""Links between notes, resolved as they are read: so they follow a rename, and stay inside the caller's mounts."""

import posixpath
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from neosiand.core.caller import Mount
from neosiand.core.projects import View
from neosiand.index.catalog import Catalog
from neosiand.index.notes import Key, Note
from neosiand.model.notes import RETIRING, SUPERSEDED_BY, SUPERSEDES, Link, handle

MOST_RENAMES = 20


class Edge(Struct, frozen=True):
    source: str
    relation: str
    target: str  # a mounted path, `<conversation>#<turn>`, or the link as written when it leads nowhere
    description: str | None = None  # of the far end
    missing: bool = False


def may_retire(view: View, source: str, target: str) -> bool:
    """Whether supersession may be declared from one scope to another: in `/user`, `/project` means every project."""
    return source in (target, view.main.scope)


def retired_elsewhere(catalog: Catalog, view: View, now: datetime) -> dict[Key, str]:
    """What has left recall in the scopes that are not mounted, as each one's own sessions see it."""
    others = (View((Mount("project", scope),)) for scope in catalog.notes.retiring(now) if scope not in view.scopes)
    return {key: why.split()[0] for other in others for key, why in Graph(catalog, other).retired(now).items()}


class Graph:
    def __init__(self, catalog: Catalog, view: View) -> None:
        self._catalog, self._notes, self._view = catalog, catalog.notes, view

    def retired(self, now: datetime) -> dict[Key, str]:
        """The notes that have left recall, each with why. They stay in the store and its history."""
        scopes = self._view.scopes
        retired = dict.fromkeys(self._notes.expired(scopes, now), "expired")
        pairs = {
            (key, old.key)
            for key, link in self._notes.links_where("relation", SUPERSEDES, scopes)
            if (old := self.resolve(key, link))
        }
        pairs |= {
            (new.key, key)
            for key, link in self._notes.links_where("relation", SUPERSEDED_BY, scopes)
            if (new := self.resolve(key, link))
        }
        for newer, older in sorted(pairs):
            if newer != older and ((older, newer) not in pairs or self._written(newer) > self._written(older)):
                retired[older] = f"superseded by {self._view.reference(*newer)}"
        return retired

    def resolve(self, source: Key, link: Link) -> Note | None:
        """By its path, else by its name; nearest first. A note that has left that path is followed."""
        scopes, name = sorted(self._view.scopes, key=lambda scope: scope != source[0]), link.target.removesuffix(".md")
        mount = next((mount for mount in self._view.mounts if name.startswith(f"/{mount.name}/")), None)
        if mount:
            scopes, name = [mount.scope], name.removeprefix(f"/{mount.name}/")
        # A link that retires must not drift to a namesake: in another mount, or made after its own note had gone.
        if retiring := link.relation in RETIRING:
            scopes = [scope for scope in scopes[:1] if may_retire(self._view, source[0], scope)]
        paths = (posixpath.normpath(posixpath.join(posixpath.dirname(source[1]), name)), name.strip("/"))

        def nearest(keys: list[Key]) -> Key | None:
            exact = [key for key in keys if key[1].removesuffix(".md") in paths]
            named = exact or [key for key in keys if "/" not in name and not mount]
            return min(named, key=lambda key: (scopes.index(key[0]), key[1] != paths[0]), default=None)

        live = {note.key: note for note in self._notes.called(name, scopes) if note.key != source}
        key = nearest(list(live))
        if key and not (retiring and self._notes.left_after(key, source)):
            return live[key]
        key = key or nearest(self._notes.departed(name, scopes))
        for _ in range(MOST_RENAMES):
            if not (key := key and self._notes.renamed(key, forward=True)) or key[0] not in self._view.scopes:
                return None
            if note := self._notes.get(key):
                return note
        return None

    def edges(self, key: Key) -> Iterator[tuple[Edge, Key | None]]:
        """A note's links, then its backlinks, each with the note at the far end."""
        own = self._view.reference(*key) or ""
        for link in self._notes.links_from(key):
            if note := self.resolve(key, link):
                yield Edge(own, link.relation, self._view.reference(*note.key) or "", note.description), note.key
            else:
                session = self._catalog.session(link.target.partition("#")[0]) if "#" in link.target else None
                yield (
                    Edge(
                        own, link.relation, link.target, missing=not session or session.scope not in self._view.scopes
                    ),
                    None,
                )
        for name in self._names(key):
            for source, link in self._notes.links_where("handle", name, self._view.scopes):
                if (found := self.resolve(source, link)) and found.key == key:
                    yield self._backlink(source, link, own), source

    def around(self, starts: list[Key | str], limit: int, without: dict[Key, str]) -> list[Edge]:
        """The small connected graph about some notes and turns: two steps out, nearest first."""
        edges: dict[Edge, None] = {}
        seen, frontier = list(starts), list(starts)
        for _ in range(2):
            found = [
                pair
                for start in frontier
                for pair in (self._to_turn(start) if isinstance(start, str) else self.edges(start))
            ]
            kept = [(edge, far) for edge, far in found if not edge.missing and far not in without]
            for edge, _far in kept:
                if (
                    not any(
                        (old.source, old.relation, old.target) == (edge.source, edge.relation, edge.target)
                        for old in edges
                    )
                    and len(edges) < limit
                ):
                    edges[edge] = None
            frontier = [far for far in dict.fromkeys(far for _, far in kept) if far and far not in seen]
            del frontier[limit:]
            seen = [*seen, *frontier]
        return list(edges)

    def _to_turn(self, turn: str) -> Iterator[tuple[Edge, Key | None]]:
        for source, link in self._notes.links_where("handle", handle(turn), self._view.scopes):
            if link.target == turn:
                yield self._backlink(source, link, turn), source

    def _backlink(self, source: Key, link: Link, target: str) -> Edge:
        note = self._notes.get(source)
        return Edge(self._view.reference(*source) or "", link.relation, target, note.description if note else None)

    def _names(self, key: Key) -> list[str]:
        names: dict[str, None] = dict.fromkeys(self._notes.handles(key))
        earlier: Key | None = key
        for _ in range(MOST_RENAMES):
            if not (earlier := earlier and self._notes.renamed(earlier, forward=False)):
                break
            names[handle(earlier[1])] = None
        return list(names)

    def _written(self, key: Key) -> int:
        return note.at if (note := self._notes.get(key)) else 0
