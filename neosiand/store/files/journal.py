"""The redo journal, which makes a set of file changes land whole.

A commit saves its plan, carries it out, flushes, and removes the plan. Whoever takes the store lock and finds a
plan finishes it. Other writers do not know the journal and may have written since the crash, so each step is
checked against the file as it is now. A unit that someone else has touched is theirs, and the plan's steps for it
are dropped: replay never truncates or overwrites bytes that the plan did not expect.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from itertools import filterfalse
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from neosiand.host import disk
from neosiand.protocol.errors import Refusal
from neosiand.store.feed import Unit
from neosiand.store.files import layout, rows

FOLDER = ".transactions"
PLAN = f"{FOLDER}/pending.json"


class Step(Struct, omit_defaults=True):
    path: str
    operation: Literal["put", "append", "remove"]
    text: str = ""
    offset: int = 0
    prefix_sha256: str | None = None  # checked when given; hashing a long log would make each append cost its size
    before_sha256: str | UnsetType | None = UNSET  # of the file that a put or remove replaces; None if there is none

    @property
    def data(self) -> bytes:
        return self.text.encode(errors="surrogateescape")


class Plan(Struct):
    format: Literal[1]
    writes: list[Step]


def digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def commit(root: layout.Root, steps: Sequence[Step]) -> None:
    """An error before the plan is saved changes nothing; after that, the next `recover` finishes the job."""
    plan = f"{root.path}/{PLAN}"
    try:
        drafts = _prepare(root, steps)
        disk.write(f"{plan}.draft", _encode(steps))
        # Editors take no lock, so look once more, as late as possible.
        for step in steps:
            if step.path.endswith(".md") and digest(disk.read(f"{root.path}/{step.path}")) != step.before_sha256:
                raise Refusal("memory_conflict", f"{step.path} was edited during the write", "try again")
        os.replace(f"{plan}.draft", plan)
    except BaseException:
        sweep(root)
        raise
    disk.flush_path(f"{root.path}/{FOLDER}")
    _carry_out(root, steps, drafts)
    os.unlink(plan)  # not flushed: replaying a finished plan changes nothing


def recover(root: layout.Root) -> set[Unit]:
    """Finish a leftover plan, and return the units that it names. Raises ValueError for a plan that is unsafe."""
    plan = f"{root.path}/{PLAN}"
    if (data := disk.read(plan)) is None:
        return set()
    steps = msgspec.convert(json.loads(data), Plan).writes
    for step in steps:
        if not layout.holds_data(step.path.partition("/")[0]) or ".." in step.path.split("/") or step.offset < 0:
            raise ValueError("it names a file outside the store")
        root.file(step.path)
    saved = os.stat(plan).st_mtime_ns
    left = [(layout.unit_at(step.path) or step.path, _left_of(root, step, saved)) for step in steps]
    overtaken = {unit for unit, rest in left if rest is None}
    due = [rest for unit, rest in left if rest and unit not in overtaken]
    _carry_out(root, due, _prepare(root, due))
    os.unlink(plan)
    return {unit for unit, _ in left if isinstance(unit, Unit)}


def sweep(root: layout.Root) -> None:
    """Remove the drafts of a commit that never got to its plan."""
    for entry in root.entries(FOLDER):
        if entry.name.endswith(".draft"):
            disk.remove(entry.path)


def _encode(steps: Sequence[Step]) -> bytes:
    """Step by step, so that one text that is not ASCII does not send all the others the slow way."""
    return b'{"format":1,"writes":[%b]}\n' % b",".join([rows.line_of(step)[:-1] for step in steps])


def _left_of(root: layout.Root, step: Step, saved: int) -> Step | None:
    """What remains to do of a step. None when another writer has been at its file."""
    file = f"{root.path}/{step.path}"
    found = disk.read(file)
    if step.operation == "append":
        found = found or b""
        kept, added = found[: step.offset], found[step.offset :]
        if len(kept) < step.offset or step.prefix_sha256 not in (None, digest(kept)) or not step.data.startswith(added):
            return None
        return msgspec.structs.replace(step, text=step.data[len(added) :].decode(errors="surrogateescape"))
    if found == (step.data if step.operation == "put" else None):
        return step
    if step.before_sha256 is UNSET:
        return step if found is None or os.stat(file).st_mtime_ns <= saved else None
    return step if digest(found) == step.before_sha256 else None


def _prepare(root: layout.Root, steps: Sequence[Step]) -> dict[str, str]:
    """Make the folders and write each put's draft: all that can run out of space, but for appends."""
    _make_folders(root, {FOLDER, *(os.path.dirname(step.path) for step in steps if step.operation != "remove")})
    drafts = {}
    for number, step in enumerate(steps):
        # A plan that can never be carried out would block every later commit.
        file = f"{root.path}/{step.path}"
        needed = file if step.operation == "append" and os.path.exists(file) else os.path.dirname(file)
        if os.path.isdir(file) or (os.path.exists(needed) and not os.access(needed, os.W_OK)):
            raise PermissionError(f"{step.path} may not be written")
        if step.operation == "put":
            drafts[step.path] = f"{root.path}/{FOLDER}/{number}.draft"
            with open(drafts[step.path], "wb", opener=disk.private) as draft:
                draft.write(step.data)
    for file in drafts.values():  # flushing after all the writes lets the file system do it in one go
        disk.flush_path(file)
    return drafts


def _carry_out(root: layout.Root, steps: Sequence[Step], drafts: dict[str, str]) -> None:
    unflushed = set()
    for step in steps:
        file = f"{root.path}/{step.path}"
        if step.operation == "append":
            with open(file, "ab", opener=disk.private) as log:
                log.write(step.data)
            unflushed.add(file)
        elif step.operation == "put":
            os.replace(drafts[step.path], file)
        else:
            disk.remove(file)
        if step.offset == 0 and os.path.isdir(folder := os.path.dirname(file)):
            unflushed.add(folder)
    for path in unflushed:
        disk.flush_path(path)


def _make_folders(root: layout.Root, folders: set[str]) -> None:
    """Owner-only and flushed at each level. The root itself is never made: a removed home stays removed."""
    if missing := [folder for folder in folders if folder and not os.path.isdir(f"{root.path}/{folder}")]:
        _make_folders(root, parents := set(map(os.path.dirname, missing)))
        try:
            for path in filterfalse(os.path.isdir, (f"{root.path}/{folder}" for folder in missing)):
                os.mkdir(path, 0o700)
        finally:
            for parent in parents:
                disk.flush_path(f"{root.path}/{parent}")
