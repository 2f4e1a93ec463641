"""What may reach the disk of a client's event. The daemon and a spooling hook both pass through here."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from neosiand.host.checkout import Checkout, find_checkout, normalise_remote
from neosiand.host.settings import read_settings
from neosiand.privacy.scrub import clean_value
from neosiand.protocol.errors import Refusal

LONGEST_TEXT = 256_000
COMMIT = "commit:"
PATH_KEYS = ("file_path", "filePath", "notebook_path", "path")
JSON_IN_STRINGS = ("tool_input", "tool_output", "result_json")  # as Cursor sends them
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
    payload.pop("user_email", None)
    if "conversation_id" in payload:  # escaped, a secret would get past the scrubber and a path past the exclusions
        payload |= {key: unwrapped(payload[key]) for key in JSON_IN_STRINGS if key in payload}
    cleaned: dict[str, Any] = clean_value(payload, LONGEST_TEXT)
    return cleaned


def unwrapped(value: object) -> object:
    """The object, list or text that a string holds as JSON. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value


def directory_of(payload: dict[str, Any], hooks_directory: str) -> str:
    """Where the event says that its session runs. Cursor's hooks run in its own folder, and name the workspace."""
    elsewhere = os.path.expanduser("~") if "workspace_roots" in payload else hooks_directory
    places = (*_roots(payload), payload.get("cwd"))
    return next((place for place in places if isinstance(place, str) and place.startswith("/")), elsewhere)


def _roots(payload: dict[str, Any]) -> list[object]:
    return roots if isinstance(roots := payload.get("workspace_roots"), list) else []


def is_excluded(settings_path: str, directory: str, payload: dict[str, Any]) -> bool:
    """Whether recording is off for the session's project, any folder of its workspace, where the agent stands, or the
    file that a tool names.

    Unreadable settings raise: they may exclude this very project, so nothing is recorded.
    """
    if not (entries := read_settings(settings_path)["capture"]["off"]):
        return False
    arguments = payload.get("tool_input")
    named = [arguments.get(key) for key in PATH_KEYS] if isinstance(arguments, dict) else []
    places = {place for place in (directory, *_roots(payload), payload.get("cwd"), *named) if isinstance(place, str)}
    base = directory_of(payload, directory) if _roots(payload) else directory
    return any(exclusions(entries, os.path.join(base, place[:4096])) for place in places)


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
