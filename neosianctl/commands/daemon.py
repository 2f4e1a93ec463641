"""The `daemon` verb."""

import json
from collections import deque

from neosianctl.command import Command
from neosianctl.output import emit, say, warn
from neosianctl.setup import lifecycle, service
from neosiand.host import disk
from neosiand.protocol.address import Home


def do_daemon(command: Command) -> None:
    """Start, stop or restart the daemon of this home, or show its log.

    This goes through systemd or launchd where `setup` installed the service. `start` and `stop` return when it
    is so. After `stop`, the next hook or command starts a daemon again.

    example: neosianctl daemon restart
    """
    command.add_argument("action", choices=("start", "stop", "restart", "logs"))
    command.limit_option(200)
    options = command.parse()
    home = command.home
    if options.action == "logs":
        _logs(home, options.limit, options.json)
        return
    manager = service.installed(home)
    stopped = lifecycle.stop(home, manager) if options.action != "start" else None
    daemon = lifecycle.start(home, manager) if options.action != "stop" else None
    if options.json:
        name = manager.kind if manager else None
        emit({"action": options.action, "home": home.path, "service": name, "stopped": stopped, "daemon": daemon})
    elif daemon:
        say(f"The daemon is running (pid {daemon['pid']}, {f'under {manager.kind}' if manager else 'on demand'}).")
    else:
        say(f"The daemon is stopped (it was pid {stopped})." if stopped else "The daemon is not running.")


def _logs(home: Home, limit: int, as_json: bool) -> None:
    log, stderr = _last_lines(home.log, limit), _last_lines(home.crash_log, limit)
    if as_json:
        emit({"log": home.log, "entries": [_entry(line) for line in log], "stderr": stderr})
    elif log or stderr:
        say("\n".join(log + stderr))
    else:
        warn(f"Nothing is logged in {home.log}.")


def _last_lines(path: str, limit: int) -> list[str]:
    return [line.decode(errors="replace") for line in deque((disk.read(path) or b"").splitlines(), limit)]


def _entry(line: str) -> object:
    try:
        return json.loads(line)
    except ValueError:  # cut short by a crash
        return {"event": "unreadable", "line": line}
