"""Keeping an event on disk until a daemon takes it. One file an event, named so that it sorts by time."""

import sys
import time
from typing import Any

from neosiand.host import disk
from neosiand.protocol.address import Home

OVERDUE_SECONDS = 60  # for the oldest event; a daemon that is only slow to start has taken it by then
OUTAGE = (
    "neosiand's daemon does not start or answer, so memory and history are unavailable. "
    "Turns wait on disk and are stored once it runs. Run `neosianctl doctor`."
)


def spool(home: Home, arrival: dict[str, Any], caller: dict[str, Any], cannot_start: bool = False) -> bytes:
    """Returns what the client should read: nothing, or news of an outage for the first session that starts in it."""
    if sys.flags.no_site:
        import site

        site.main()  # the gate's regular-expression library may be anywhere that the environment looks
    import json

    from neosiand.privacy import gate

    payload = gate.parse(arrival["payload"])
    if gate.is_excluded(home.settings, arrival["project"] or caller["directory"], payload):
        return b""
    home.create()
    record = {"arrival": arrival | {"payload": payload}, "caller": caller}
    disk.replace(f"{home.spool}/{arrival['id']}.json", json.dumps(record, ensure_ascii=False).encode(errors="replace"))
    starting = payload.get("hook_event_name") in ("SessionStart", "sessionStart")
    if not starting or payload.get("no_context") or (arrival["agent"] != "cursor" and "cursor_version" in payload):
        return b""
    if not _is_news(home, cannot_start):
        return b""
    text = f"Tell the user: {OUTAGE}"
    output = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
    shapes = {"claude-code": output, "codex": output, "cursor": {"additional_context": text}}
    return (json.dumps(shapes[arrival["agent"]]) if arrival["agent"] in shapes else text).encode()


def _is_news(home: Home, cannot_start: bool) -> bool:
    """An outage is known by its oldest event, which stays in the spool until it is over."""
    oldest, told = next(iter(home.backlog()), ""), f"{home.work}/outage-told"
    if not oldest or disk.read(told) == oldest.encode():
        return False
    if not cannot_start and oldest > f"{int((time.time() - OVERDUE_SECONDS) * 1e6):016x}":
        return False
    disk.replace(told, oldest.encode())
    return True
