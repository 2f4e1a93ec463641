"""The daemon as a systemd user service or a launchd agent."""

import hashlib
import os
import plistlib
import pwd
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from string import Template

from neosiand.protocol import launch
from neosiand.protocol.address import Home
from neosiand.protocol.errors import Refusal

SHIPPED = Path(__file__).parent.parent / "shipped"
MANAGER_SECONDS = 30


class Service(ABC):
    """The service of one home. Each home has its own name, so that several can run side by side."""

    kind: str
    probe: tuple[str, ...]

    def __init__(self, home: Home) -> None:
        self.home = home
        usual = home.path == Home("~/.neosian").path
        self.name = "neosiand" if usual else f"neosiand-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:8]}"

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """The content of each of its files, by path."""

    @abstractmethod
    def enable(self) -> None:
        """Have the manager read the files, and start the daemon at each login."""

    @abstractmethod
    def disable(self) -> None:
        """Undo `enable`, while the files are still there."""

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    def obstacle(self) -> str | None:
        """Why the manager cannot be used, if it cannot."""
        if not is_login_home():
            return "HOME is not this user's login home"
        if not "".join(launch.daemon_command(self.home)).isprintable():
            return "a service file cannot hold the control characters in the path of the home or of Python"
        try:
            _run(*self.probe)
        except Refusal:
            return f"no {self.kind} user session answers"
        return None


class Systemd(Service):
    kind = "systemd"
    probe = ("systemctl", "--user", "show-environment")

    def files(self) -> dict[str, bytes]:
        command = launch.daemon_command(self.home)
        if set(command[0]) & set("\"'\\"):  # systemd refuses these in a program's path, however they are escaped
            command.insert(0, "/usr/bin/env")
        words = " ".join('"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"' for word in command)
        values = {"name": self.name, "command": words, "socket": self.home.socket, "stderr": self.home.crash_log}
        values = {key: value.replace("%", "%%") for key, value in values.items()}
        folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        return {
            f"{folder}/systemd/user/{self.name}.{unit}": (
                os.fsencode(Template((SHIPPED / f"systemd/neosiand.{unit}").read_text("utf-8")).substitute(values))
            )
            for unit in ("socket", "service")
        }

    def enable(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        self._both("enable")

    def disable(self) -> None:
        self._both("disable")

    def is_running(self) -> bool:
        return "ActiveState=active" in _run("systemctl", "--user", "show", "-p", "ActiveState", f"{self.name}.service")

    def start(self) -> None:
        self._both("restart")  # binds the socket again, in case an on-demand daemon replaced it

    def stop(self) -> None:
        self._both("stop")

    def _both(self, action: str) -> None:
        _run("systemctl", "--user", action, f"{self.name}.socket", f"{self.name}.service")


class Launchd(Service):
    kind = "launchd"
    domain = f"gui/{os.getuid()}"
    probe = ("launchctl", "print", domain)

    def files(self) -> dict[str, bytes]:
        agent = plistlib.loads((SHIPPED / "launchd/neosiand.plist").read_bytes())
        agent["Label"] = self.name
        agent["ProgramArguments"] = launch.daemon_command(self.home)
        agent["StandardErrorPath"] = self.home.crash_log
        return {self._path(): plistlib.dumps(agent)}

    def enable(self) -> None:
        _run("launchctl", "enable", f"{self.domain}/{self.name}")

    def disable(self) -> None:
        """An agent goes with its file. `launchctl disable` would leave a mark that outlives it."""

    def is_running(self) -> bool:
        return "state = running" in self._state()

    def start(self) -> None:
        if self._state():
            _run("launchctl", "kickstart", f"{self.domain}/{self.name}")
        else:
            _run("launchctl", "bootstrap", self.domain, self._path())

    def stop(self) -> None:
        if self._state():
            _run("launchctl", "bootout", f"{self.domain}/{self.name}")

    def _path(self) -> str:
        return os.path.expanduser(f"~/Library/LaunchAgents/{self.name}.plist")

    def _state(self) -> str:
        """What launchd knows of the agent: nothing unless it is loaded."""
        try:
            return _run("launchctl", "print", f"{self.domain}/{self.name}")
        except Refusal:
            return ""


def for_platform(home: Home) -> Service:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)


def installed(home: Home) -> Service | None:
    """The home's service, when its files are in place and its manager answers."""
    manager = for_platform(home)
    return manager if is_login_home() and all(map(os.path.exists, manager.files())) and not manager.obstacle() else None


def is_login_home() -> bool:
    """A manager belongs to the login, whatever HOME says, so a trial in a scratch HOME must keep away from it."""
    try:
        return os.path.samefile(os.path.expanduser("~"), pwd.getpwuid(os.getuid()).pw_dir)
    except (KeyError, OSError):
        return False


def _run(*command: str) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=MANAGER_SECONDS
        )
        if done.returncode == 0:
            return done.stdout
        cause = done.stderr.strip() or f"exit {done.returncode}"
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    hint = "run that command to see more; `setup --no-service` needs no service manager"
    raise Refusal("daemon_unavailable", f"`{' '.join(command)}` failed: {cause}", hint)
