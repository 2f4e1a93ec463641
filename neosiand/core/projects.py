"""Which scope a directory belongs to, and so which mounts a caller sees.

A project is a git repository, or outside git a folder. What identifies it is kept in the document `project` of its
companion scope, written with its first stored thing. The first of a name takes `proj:<name>`, so a store from
before these documents carries over; a later namesake gets a suffix.
"""

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from neosiand.core.caller import Caller, Mount
from neosiand.host.checkout import Checkout, find_checkout
from neosiand.model.documents import companion, parent_of
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Event
from neosiand.store.interface import Store

IDENTITY = "project"
ACTOR = "neosiand:projects"


class Identity(msgspec.Struct, frozen=True):
    remotes: list[str] = []
    root_commit: str | None = None
    folders: dict[str, int | None] = {}  # each checkout, with the inode of its git directory

    def with_checkout(self, checkout: Checkout) -> "Identity":
        remotes = sorted({*self.remotes, *filter(None, [checkout.remote])})
        root = self.root_commit or checkout.root_commit()
        return Identity(remotes, root, self.folders | {checkout.folder: checkout.inode})


class View(NamedTuple):
    """A caller's mounts."""

    mounts: tuple[Mount, ...]

    @property
    def scopes(self) -> list[str]:
        return list(dict.fromkeys(mount.scope for mount in self.mounts))

    @property
    def main(self) -> Mount:
        """Where sessions and reminders go: `/project` if it is fully writable, else the first mount that is."""
        return min(self.mounts, key=lambda mount: (mount.access != "rw", mount.name != "project"))

    @property
    def writable_scope(self) -> str:
        if self.main.access != "rw":
            raise Refusal("memory_read_only_mount", "no mount is fully writable", "add one without ro or eo")
        return self.main.scope

    def reference(self, scope: str, path: str) -> str | None:
        return next((f"/{mount.name}/{path}" for mount in self.mounts if mount.scope == scope), None)


class Projects:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, Identity] = {}
        self._stale: set[str] | None = None  # None until the store has been read
        self._reading, self._claiming = threading.Lock(), threading.Lock()
        store.feed.subscribe(self._note)

    def view(self, caller: Caller, checkout: Checkout | None = None, *, claim: bool = False) -> View:
        """With `claim`, the project's identity is stored, which a caller does before it writes."""
        if caller.mounts:
            return View(caller.mounts)
        if caller.scope:
            return View((Mount("memories", caller.scope),))
        checkout, user = checkout or find_checkout(caller.directory), caller.user_scope
        scope = self._claim(user, checkout) if claim else self._scope(user, checkout)
        return View((Mount("user", user), Mount("project", scope)))

    def _claim(self, user: str, checkout: Checkout) -> str:
        with self._claiming:
            scope = self._scope(user, checkout)
            old = self._identities().get(scope)
            if (new := (old or Identity()).with_checkout(checkout)) != old:
                content = msgspec.json.format(msgspec.json.encode(new)).decode() + "\n"
                with self._store.transaction() as transaction:
                    transaction.write(companion(scope), IDENTITY, content, ACTOR)
        return scope

    def _scope(self, user: str, checkout: Checkout) -> str:
        known = {scope: found for scope, found in self._identities().items() if scope.startswith(f"{user}/")}
        plain = f"{user}/proj:{names.slug(checkout.name) or 'project-' + _short(checkout.name)}"
        if match := next(_matches(known, checkout, plain), None):
            return match
        if plain not in known:
            return plain
        key = checkout.remote or checkout.root_commit() or checkout.folder
        while (scope := f"{user}/proj:{names.slug(checkout.name)[:100] or 'project'}-{_short(key)}") in known:
            key += "+"
        return scope

    def _identities(self) -> dict[str, Identity]:
        with self._reading:
            if self._stale is None:
                self._stale = set()
                self._stale.update(filter(None, map(parent_of, self._store.scopes())))
            while self._stale:
                scope = self._stale.pop()
                known = {name: identity for name, identity in self._known.items() if name != scope}
                with suppress(Refusal, msgspec.DecodeError):
                    if document := self._store.read(companion(scope), IDENTITY):
                        known[scope] = msgspec.json.decode(document.content, type=Identity)
                self._known = dict(sorted(known.items()))
            return self._known

    def _note(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.unit.path == IDENTITY and self._stale is not None and (scope := parent_of(event.unit.name)):
                self._stale.add(scope)


def _matches(known: dict[str, Identity], checkout: Checkout, plain: str) -> Iterator[str]:
    """The projects that a checkout may be, surest first. Asking git for the root commit comes late: it is slow."""
    yield from (scope for scope, identity in known.items() if checkout.remote in identity.remotes)
    for scope, identity in known.items():
        if checkout.folder in identity.folders:
            inode = identity.folders[checkout.folder]
            same_repository = inode == checkout.inode and not (checkout.remote and identity.remotes)
            if same_repository or None in (inode, checkout.inode) or _same_root(identity, checkout):
                yield scope
    # Two remotes with one root commit are a template and its offspring, or a fork: they stay apart.
    for scope, identity in known.items():
        if not (checkout.remote and identity.remotes) and _same_root(identity, checkout):
            yield scope
    if (named := known.get(plain)) and not (
        named.root_commit or named.remotes or any(map(os.path.isdir, named.folders))
    ):
        yield plain  # a folder outside git that has moved, or one known only from old transcripts


def _same_root(identity: Identity, checkout: Checkout) -> bool:
    return identity.root_commit is not None and identity.root_commit == checkout.root_commit()


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
