"""What is measured: the installed wheel or neosian, each as a scratch user with a copy of a store."""

import json
import os
import shutil
import sys
import time
from contextlib import chdir

import psutil

from tests.bench.stores import MAIN_PROJECT, Text, cached_store
from tests.support import tools
from tests.support.machine import Machine

COMMANDS = """
import json
from neosiand.protocol.address import Home
from neosianctl.setup.commands import hook_command, relay_command
print(json.dumps([command(Home(), "claude-code") for command in (hook_command, relay_command)]))
"""


def install_wheel(folder):
    """Build the checkout's wheel and install it as a user would. Returns the environment's `bin`."""
    tools.run(sys.executable, "-m", "venv", "--upgrade-deps", folder)
    pip = [folder / "bin/python", "-m", "pip"]
    tools.run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, tools.CHECKOUT)
    (wheel,) = folder.glob("*.whl")
    tools.run(*pip, "install", "--compile", "--constraint", tools.CHECKOUT / "constraints.txt", f"{wheel}[semantic]")
    return folder / "bin"


class Subject(Machine):
    is_peer = False

    def __init__(self, folder, size, program, empty=False):
        super().__init__(folder)
        self.size, self.program, self.text = size, program, Text(2)
        self.env["PATH"] = f"{program.parent}:/usr/bin:/bin"
        self.project = self.repository(MAIN_PROJECT)
        store, self.facts = cached_store(size)
        if not empty:
            shutil.copytree(store, self.path)

    def spawn(self, command, stdin=os.devnull, stdout=os.devnull):
        """Files, not pipes, and no `subprocess`: its overhead would be added to bare and flatter every ratio."""
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, str(stdin), os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(stdout), os.O_WRONLY | os.O_CREAT, 0o600),
        ]
        with chdir(self.project):
            return os.posix_spawn(command[0], command, self.env, file_actions=actions)

    def clock(self, *command, stdin=""):
        """Run a whole process. Returns its milliseconds and its output."""
        given, printed = self.folder / "stdin", self.folder / "stdout"
        given.write_text(stdin)
        printed.unlink(missing_ok=True)
        printed.touch()
        started = time.perf_counter()
        _, status = os.waitpid(self.spawn(command, given, printed), 0)
        milliseconds = (time.perf_counter() - started) * 1000
        assert status == 0, f"{command} failed: {printed.read_text()}"
        return milliseconds, printed.read_text()

    def verb(self, *arguments):
        milliseconds, printed = self.clock(self.program, *arguments, "--json")
        return milliseconds, json.loads(printed)

    def event(self, payload):
        return self.clock(*self.hook_command, stdin=json.dumps(payload))

    def hook(self, payload, **options):
        return self.event(payload)[1]


class Ours(Subject):
    def __init__(self, folder, size, binaries, empty=False):
        super().__init__(folder, size, binaries / "neosianctl", empty)
        self.hook_command, self.mcp_command = json.loads(self.run(binaries / "python", "-I", "-c", COMMANDS).stdout)

    def settle(self):
        self.verb("index", "wait")

    def processes(self):
        """The daemon and its children."""
        if (pid := self.pid()) is None:
            return []
        daemon = psutil.Process(pid)
        return [daemon, *daemon.children(recursive=True)]


class Peer(Subject):
    is_peer = True

    def __init__(self, folder, size, program):
        super().__init__(folder, size, program)
        # The lines that neosian's own setup registers.
        module = [program.with_name("python"), "-m", "neosian.record"]
        self.hook_command = [*module, "--root", self.path, "--spool", self.path / "spool", "--project", self.project]
        self.mcp_command = [module[0], "-m", "neosian.mcp", "--root", self.path, "--actor", "mcp:claude-code"]

    def settle(self):
        """neosian has finished its work when its process ends."""
