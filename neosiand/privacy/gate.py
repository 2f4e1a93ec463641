"""What may reach the disk of a client's event. The daemon and a spooling hook both pass through here."""

import json
import os
from collections.abc import Iterable
from typing import Any

from neosiand.host.checkout import Checkout, find_checkout
from neosiand.host.settings import read_settings
from neosiand.privacy.scrub import clean_value
from neosiand.protocol.errors import Refusal

LONGEST_TEXT = 256_000
COMMIT = "commit:"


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
    """Whether recording is off for the session's project, or for the one that the agent has moved into.

    Unreadable settings raise: they may exclude this very project, so nothing is recorded.
    """
    entries = read_settings(settings_path)["capture"]["off"]
    places = {place for place in (directory, payload.get("cwd")) if isinstance(place, str)}
    return bool(entries) and any(exclusions(entries, place) for place in places)


def exclusions(entries: Iterable[str], directory: str) -> list[str]:
    """The entries of `capture.off` that cover a directory: a folder above it, its remote or its root commit."""
    checkout = find_checkout(directory)

    def covers(entry: str) -> bool:
        if entry.startswith(("/", "~")):
            folder = os.path.join(os.path.realpath(os.path.expanduser(entry)), "")
            return any(f"{place}/".startswith(folder) for place in (os.path.realpath(directory), checkout.folder))
        if entry.startswith(COMMIT):
            return entry == f"{COMMIT}{checkout.root_commit()}"
        return entry.lower() == checkout.remote

    return [entry for entry in entries if covers(entry)]


def entries_for(checkout: Checkout) -> list[str]:
    """Entries that exclude a project wherever it is cloned or moved."""
    if checkout.remote:
        return [checkout.folder, checkout.remote]
    root = checkout.root_commit()
    return [checkout.folder, f"{COMMIT}{root}"] if root else [checkout.folder]
