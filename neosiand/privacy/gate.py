"""What may reach the disk of a client's event. The daemon and a spooling hook both pass through here."""

import json
import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from neosiand.host.checkout import Checkout, find_checkout, normalise_remote
from neosiand.host.settings import read_settings
from neosiand.privacy.scrub import clean_value
from neosiand.protocol.errors import Refusal

LONGEST_TEXT = 256_000
COMMIT = "commit:"
PATH_KEYS = ("file_path", "filePath", "notebook_path", "path")
HOST = re.compile(r"[a-z0-9][\w.-]*/.|[\w-]+\.[\w.-]+\Z")


def parse(raw: bytes) -> dict[str, Any]:
    """The event as an object, with secrets scrubbed and long texts cut."""
    try:
        payload = json.loads(raw.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at character {error.pos}" if isinstance(error, json.JSONDecodeError) else "too large"
        raise Refusal("value_error", f"the event is not JSON ({cause})", "send one hook payload on stdin") from None
    if not isinstance(payload, dict):
        raise Refusal("value_error", "the event is not a JSON object", "send one hook payload on stdin")
    cleaned: dict[str, Any] = clean_value(payload, LONGEST_TEXT)
    return cleaned


def is_excluded(settings_path: str, directory: str, payload: dict[str, Any]) -> bool:
    """Whether recording is off for the session's project, where the agent stands, or the file that a tool names.

    Unreadable settings raise: they may exclude this very project, so nothing is recorded.
    """
    if not (entries := read_settings(settings_path)["capture"]["off"]):
        return False
    arguments = payload.get("tool_input")
    named = [arguments.get(key) for key in PATH_KEYS] if isinstance(arguments, dict) else []
    places = {place for place in (directory, payload.get("cwd"), *named) if isinstance(place, str)}
    return any(exclusions(entries, os.path.join(directory, place[:4096])) for place in places)


def exclusions(entries: Iterable[str], directory: str) -> list[str]:
    """The entries of `capture.off` that cover a directory: a folder above it, its remote or its root commit."""
    checkout = find_checkout(directory)

    def is_below(place: str | None, pattern: str) -> bool:
        pattern = pattern.rstrip("/")
        return place is not None and (f"{place}/".startswith(f"{pattern}/") or fnmatchcase(f"{place}/", f"{pattern}/*"))

    def covers(entry: str) -> bool:
        if entry.startswith(COMMIT):
            return entry == f"{COMMIT}{checkout.root_commit()}"
        if (folder := os.path.expanduser(os.path.expandvars(entry))).startswith("/"):
            places = os.path.realpath(directory), checkout.folder
            return any(is_below(place, os.path.realpath(folder)) for place in places)
        if not HOST.match(remote := normalise_remote(entry) or entry.lower().removesuffix(".git")):
            message = f"capture.off has {entry!r}, which is neither a folder nor a remote"
            raise Refusal("agent_configuration_error", message, "write it like ~/work/payroll or example.org/acme")
        return is_below(checkout.remote, remote)

    return [entry for entry in entries if covers(entry)]


def entries_for(checkout: Checkout) -> list[str]:
    """Entries that exclude a project wherever it is cloned or moved."""
    if checkout.remote:
        return [checkout.folder, checkout.remote]
    root = checkout.root_commit()
    return [checkout.folder, f"{COMMIT}{root}"] if root else [checkout.folder]
