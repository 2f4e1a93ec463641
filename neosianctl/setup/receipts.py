"""What setup notes about each file that it edits, so that uninstall can give back the same bytes.

A client's file may hold credentials, so a receipt has none of its text: only a hash, names of keys, and white space.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from neosianctl.setup import jsonc
from neosianctl.setup.edits import Edit, Removal
from neosiand.host import disk
from neosiand.protocol.address import Home

UNTOUCHED = "untouched"
BRACKETS = re.compile(rb"([][{}])")


class Receipts:
    def __init__(self, home: Home) -> None:
        self._home, self._file = home, f"{home.work}/setup.json"
        self._by_path: dict[str, dict[str, Any]] = {}
        with suppress(OSError, ValueError):  # without them our entries still go
            self._by_path = dict(json.loads(disk.read(self._file) or b"{}"))

    def places(self, client: str) -> list[tuple[str, str | None]]:
        """Each folder and project in which the client was connected."""
        return [(each["directory"], each["project"]) for each in self._by_path.values() if each["client"] == client]

    def note(self, edit: Edit, removals: list[Removal], place: dict[str, str | None]) -> None:
        """After `edit` is written. `removals` are all those of its file."""
        assert edit.after is not None
        original = None if edit.before is None else self.without_ours(edit.before, removals)
        folders = edit.made_folders or self._by_path.get(edit.path, {}).get("folders", [])
        receipt: dict[str, Any] = place | {"created": original is None, "folders": folders, "kept": []}
        left = _stripped(edit.after, removals, False)
        if left is not None and original and left != original:
            with suppress(ValueError):  # it is not JSON
                receipt["kept"] = list(_kept([], *map(jsonc.loads, (original, edit.after, left))))
                left = _keeping(edit.after, left, receipt["kept"])
        if left is not None:
            receipt |= {"hash": hashlib.sha256(left).hexdigest()} | _layout(left, original or b"")
        self._by_path[edit.path] = receipt
        self._save()

    def without_ours(self, data: bytes, removals: list[Removal], neosian: bool = False) -> bytes | None:
        """The file as disconnecting leaves it, or None if it goes."""
        receipt, left = self._by_path.get(removals[0].path, {}), _stripped(data, removals, neosian)
        if left is None or left == data:
            return left
        left = _keeping(data, left, receipt.get("kept", []))
        as_setup_left_it = hashlib.sha256(left).hexdigest() == receipt.get("hash")
        if receipt.get("created", neosian) and (as_setup_left_it or not left.strip(b"{} \t\r\n")):
            return None
        return _laid_out(left, receipt) if as_setup_left_it else left

    def forget(self, path: str) -> None:
        """Once our entries have left the file. The folders made for it go, if they are empty."""
        if receipt := self._by_path.pop(path, None):
            for folder in receipt["folders"]:
                heirs = [each for other, each in self._by_path.items() if other.startswith(f"{folder}/")]
                if heirs:
                    heirs[0]["folders"].append(folder)
                with suppress(OSError):
                    os.rmdir(folder)
            self._save()

    def _save(self) -> None:
        self._home.create()
        disk.replace(self._file, json.dumps(self._by_path).encode())


def _stripped(data: bytes, removals: list[Removal], neosian: bool) -> bytes | None:
    for removal in removals:
        if (left := removal.change(data, neosian)) is None:
            return None
        data = left
    return data


def _kept(path: list[str], original: Any, connected: Any, left: Any) -> Iterator[tuple[list[str], Any]]:
    """What a removal would take although it was there before: an empty table, or a rule that is ours too."""
    for key, value in original.items():
        if key in left and left[key] == value:
            continue
        if key in connected and connected[key] == value:
            yield [*path, key], UNTOUCHED
        elif not value:
            yield [*path, key], value
        elif isinstance(value, dict):
            yield from _kept([*path, key], value, connected.get(key, {}), left.get(key, {}))


def _keeping(data: bytes, left: bytes, kept: list[Any]) -> bytes:
    if not kept:
        return left
    settings, wanted = jsonc.loads(data), jsonc.loads(left)
    for (*parents, key), value in kept:
        now, table = settings, wanted
        with suppress(KeyError, TypeError, AttributeError):  # the user has since removed or replaced it
            for parent in parents:
                now = now[parent]
                table = table.setdefault(parent, {})
            held = now[key]
            table[key] = held if value == UNTOUCHED else table.get(key, value)
    return jsonc.rewrite(data, wanted)


def _layout(left: bytes, original: bytes) -> dict[str, Any]:
    """How the two differ, if it is only by an ending or by the white space beside brackets."""
    if left.startswith(original):
        return {"length": len(original)}
    now, before = BRACKETS.split(left), BRACKETS.split(original)
    if [piece.strip() for piece in now] != [piece.strip() for piece in before]:
        return {}
    margins = ((number, piece) for number, piece in enumerate(before) if piece != now[number])
    return {"margins": [(number, *_margins(piece)) for number, piece in margins]}


def _margins(piece: bytes) -> tuple[str, str]:
    text = piece.lstrip()
    return piece[: len(piece) - len(text)].decode(), text[len(text.rstrip()) :].decode()


def _laid_out(left: bytes, receipt: dict[str, Any]) -> bytes:
    pieces = BRACKETS.split(left[: receipt.get("length")])
    for number, before, after in receipt.get("margins", ()):
        pieces[number] = before.encode() + pieces[number].strip() + after.encode()
    return b"".join(pieces)
