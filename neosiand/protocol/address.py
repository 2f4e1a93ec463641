"""Where a home keeps its working files. The socket's address follows from the home alone."""

import os

# sun_path holds 104 bytes on macOS and 108 on Linux.
LONGEST_SOCKET_PATH = 100


class Home:
    """The paths of one home."""

    def __init__(self, path: str | None = None) -> None:
        self.path = os.path.realpath(os.path.expanduser(path or os.environ.get("NEOSIAN_HOME") or "~/.neosian"))
        self.settings = f"{self.path}/neosiand.toml"
        self.pauses = f"{self.path}/neosiand-pauses.json"
        self.work = f"{self.path}/.neosiand"
        self.spool = f"{self.work}/spool"
        self.set_aside = f"{self.work}/set-aside"
        self.bells = f"{self.work}/bells"
        self.log = f"{self.work}/daemon.log"
        self.intake = f"{self.work}/intake.db"
        self.index = f"{self.work}/index.db"
        self.pid = f"{self.work}/daemon.pid"
        self.crash_log = f"{self.work}/stderr.log"
        self.socket = f"{self.work}/daemon.sock"
        if len(os.fsencode(self.socket)) > LONGEST_SOCKET_PATH:
            from _blake2 import blake2s  # hashlib would load OpenSSL, a third of a hook's time

            # Not TMPDIR or XDG_RUNTIME_DIR: clients of one home differ in both.
            name = blake2s(os.fsencode(self.path), digest_size=12).hexdigest()
            self.socket = f"/tmp/neosiand-{os.getuid()}/{name}.sock"

    def create(self) -> None:
        for folder in (self.path, self.work, self.spool, os.path.dirname(self.socket)):
            os.makedirs(folder, 0o700, exist_ok=True)
        self.check_socket_folder()

    def check_socket_folder(self) -> None:
        """Refuse a folder in which another user could have planted a socket."""
        folder = os.path.dirname(self.socket)
        if os.lstat(folder).st_uid != os.getuid():
            raise PermissionError(f"{folder} belongs to another user")

    def backlog(self) -> list[str]:
        """The events that wait in the spool, oldest first."""
        try:
            return sorted(name for name in os.listdir(self.spool) if not name.startswith("."))
        except FileNotFoundError:
            return []
