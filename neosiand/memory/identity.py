"""What every session is told first: who the agent is, and the user's standing rules and preferences.

It is kept in a mount's companion scope, where no agent's tool reaches. An agent can only leave a proposal there.
"""

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, operation
from neosiand.core.projects import View
from neosiand.core.render import brief
from neosiand.core.workspace import Workspace
from neosiand.memory.places import locate
from neosiand.model.documents import companion, strings_in
from neosiand.protocol.errors import Refusal
from neosiand.store.interface import Store, Transaction, readable

IDENTITY, PROPOSAL = "identity", "identity-proposal"
LONGEST = 2000  # UTF-8 bytes for a mount, so that it always fits a session's start whole
HOW = "`neosianctl identity show` prints each proposal, and the command that accepts it"
LISTS = {"principles": "Principle", "constraints": "Constraint", "preferences": "Preference"}


class Identity(Struct, frozen=True):
    name: str = ""
    role: str = ""
    principles: list[str] = []
    constraints: list[str] = []
    preferences: list[str] = []

    def lines(self) -> list[str]:
        """No time, count or id is in them, so they stay byte for byte the same and prompt caches hold."""
        pairs = [
            ("Name", self.name),
            ("Role", self.role),
            *((word, text) for key, word in LISTS.items() for text in getattr(self, key)),
        ]
        return [f"{word}: {brief(text, LONGEST)}" for word, text in pairs if text]


class Amendment(Request, omit_defaults=True):
    name: str | None = None
    role: str | None = None
    principles: list[str] = []
    constraints: list[str] = []
    preferences: list[str] = []
    remove: list[str] = []
    mount: str | None = None

    def applied_to(self, old: Identity) -> Identity:
        def tidy(texts: list[str]) -> list[str]:
            return [brief(text, 2 * LONGEST) for text in texts if text.strip()]

        if absent := set(tidy(self.remove)) - {text for key in LISTS for text in getattr(old, key)}:
            raise Refusal(
                "not_found", f"no entry reads {min(absent)[:80]!r}", "`neosianctl identity show` has their wording"
            )
        lists = {
            key: [
                text
                for text in dict.fromkeys([*getattr(old, key), *tidy(getattr(self, key))])
                if text not in tidy(self.remove)
            ]
            for key in LISTS
        }
        names = {key: brief(text, 2 * LONGEST) for key in ("name", "role") if (text := getattr(self, key)) is not None}
        new = replace(old, **names, **lists)
        if (size := sum(len(text.encode()) + 13 for text in strings_in(msgspec.to_builtins(new)))) > LONGEST:
            raise Refusal(
                "value_error", f"the identity would take {size:,} bytes of {LONGEST:,}", "keep details in notes"
            )
        return new


class SetRequest(Amendment):
    clear: bool = False
    erase: bool = False  # every earlier version, and all proposals


class DecideRequest(Request):
    decision: Literal["accept", "reject"]
    mount: str | None = None
    version: int | None = None  # of the proposal that the user has read, which an agent may since have changed


class MountIdentity(Struct):
    mount: str
    identity: Identity
    proposal: Identity | None = None
    proposal_version: int | None = None
    proposed_by: str | None = None


class Shown(Struct):
    text: str
    mounts: list[MountIdentity]


class Identities:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @operation("identity", Access.READ, fresh=False)
    def show(self, caller: Caller, request: Request) -> Shown:
        view, store, mounts = self._workspace.projects.view(caller), self._workspace.store, []
        for mount in view.mounts:
            mounts.append(row := MountIdentity(f"/{mount.name}", _read(store, mount.scope, IDENTITY) or Identity()))
            if proposal := readable(store, companion(mount.scope), PROPOSAL):
                row.proposal, row.proposal_version, row.proposed_by = (
                    _read(store, mount.scope, PROPOSAL),
                    proposal.version,
                    proposal.actor,
                )
        return Shown("\n".join(identity_lines(store, view)), mounts)

    @operation("identity.set", Access.OPERATE)
    def set(self, caller: Caller, request: SetRequest) -> Shown:
        scope = self._scope(caller, request.mount)
        with self._workspace.store.transaction() as transaction:
            old = None if request.clear else _read(transaction, scope, IDENTITY)
            new = request.applied_to(old or Identity())
            for path in (IDENTITY, PROPOSAL) if request.erase else ():
                transaction.redact(companion(scope), path, caller.actor)
            _write(transaction, scope, IDENTITY, new, caller.actor)
            transaction.delete(companion(scope), PROPOSAL, caller.actor)  # it was a change to what is now gone
        return self.show(caller, request)

    @operation("identity.propose", Access.WRITE)
    def propose(self, caller: Caller, request: Amendment) -> Answer:
        scope = self._scope(caller, request.mount)
        with self._workspace.store.transaction() as transaction:
            old = _read(transaction, scope, PROPOSAL) or _read(transaction, scope, IDENTITY) or Identity()
            if (new := request.applied_to(old)) == old:
                raise Refusal("value_error", "that would change nothing")
            _write(transaction, scope, PROPOSAL, new, caller.actor)
        return Answer(
            "Proposed, and not yet in force. Ask the user to run `neosianctl identity show`; only they may accept."
        )

    @operation("identity.decide", Access.OPERATE)
    def decide(self, caller: Caller, request: DecideRequest) -> Shown:
        scope = self._scope(caller, request.mount)
        with self._workspace.store.transaction() as transaction:
            document, proposal = transaction.read(companion(scope), PROPOSAL), _read(transaction, scope, PROPOSAL)
            if document is None or proposal is None or request.version not in (None, document.version):
                raise Refusal("not_found", "that proposal is not waiting", HOW)
            if request.decision == "accept" and request.version is None:
                raise Refusal("value_error", "name the version that you have read", HOW)
            if request.decision == "accept":
                _write(transaction, scope, IDENTITY, proposal, caller.actor)
            transaction.delete(companion(scope), PROPOSAL, caller.actor)
        return self.show(caller, request)

    def _scope(self, caller: Caller, given: str | None) -> str:
        view = self._workspace.projects.view(caller, claim=given is not None)
        return View((locate(view, given).mount if given else view.mounts[0],)).writable_scope


def identity_lines(store: Store, view: View) -> list[str]:
    lines = [line for scope in view.scopes for line in (_read(store, scope, IDENTITY) or Identity()).lines()]
    return ["## Standing instructions from the user", *lines] if lines else []


def _read(source: Store | Transaction, scope: str, path: str) -> Identity | None:
    document = readable(source, companion(scope), path)
    if document is None or document.redacted:
        return None
    try:
        return msgspec.json.decode(document.content, type=Identity)
    except msgspec.DecodeError:
        return None


def _write(transaction: Transaction, scope: str, path: str, identity: Identity, actor: str) -> None:
    transaction.write(companion(scope), path, msgspec.json.format(msgspec.json.encode(identity)).decode() + "\n", actor)
