"""What `status` can tell from the working files when no daemon answers."""

import os
import time

from neosiand.protocol.address import Home


def status(home: Home, findings: list[str]) -> dict[str, object]:
    try:
        backlog = len(home.backlog())
    except OSError:
        backlog = 0
    if backlog:
        findings.append(f"{backlog} events wait in the spool; `neosianctl daemon start` stores them")
    for folder, _, names in os.walk(home.set_aside):
        findings += [f"set aside: {folder}/{name}; delete it once you have looked at it" for name in sorted(names)]
    unknown = dict.fromkeys(("daemon", "scopes", "last_session", "last_write"))
    return unknown | {"live": [], "hooks_fired": _hooks_fired(home), "backlog": backlog, "findings": findings}


def _hooks_fired(home: Home) -> dict[str, str]:
    """To the minute, as the daemon's intake keeps them."""
    if not os.path.exists(home.intake):
        return {}
    import _sqlite3  # `sqlite3` also loads datetime, and triples the cost

    path = "".join(f"%{byte:02x}" for byte in os.fsencode(home.intake))
    try:
        intake = _sqlite3.connect(f"file:{path}?mode=ro", timeout=0.2, uri=True)
        try:
            rows = intake.execute("SELECT name, heard / 1000000 FROM agents").fetchall()
        finally:
            intake.close()
    except _sqlite3.Error:
        return {}
    return {name: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at)) for name, at in rows}
