"""Keeping an event on disk until a daemon takes it. One file an event, named so that it sorts by time."""

import sys
from typing import Any

from neosiand.host import disk
from neosiand.protocol.address import Home


def spool(home: Home, arrival: dict[str, Any], caller: dict[str, Any]) -> None:
    if sys.flags.no_site:
        import site

        site.main()  # the gate's regular-expression library may be anywhere that the environment looks
    import json

    from neosiand.privacy import gate

    payload = gate.parse(arrival["payload"])
    if gate.is_excluded(home.settings, arrival["project"] or caller["directory"], payload):
        return
    home.create()
    record = {"arrival": arrival | {"payload": payload}, "caller": caller}
    disk.replace(f"{home.spool}/{arrival['id']}.json", json.dumps(record, ensure_ascii=False).encode(errors="replace"))
