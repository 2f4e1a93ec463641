"""Who is asking, and from where. Each request carries its own; the daemon never uses its first caller's."""

import os
import pwd
from typing import Literal

from msgspec import Struct

from neosiand.protocol import names
from neosiand.protocol.errors import Refusal


class Mount(Struct, frozen=True):
    """A scope under a name: read and write, edit only, or read only."""

    name: str
    scope: str
    access: Literal["rw", "eo", "ro"] = "rw"


class Caller(Struct, frozen=True, omit_defaults=True):
    directory: str = "/"
    login: str | None = None
    scope: str | None = None
    mounts: tuple[Mount, ...] = ()
    actor: str = "cli:local"
    session: str | None = None  # the conversation that is calling, where that is known
    reader: str | None = None  # names a client that lasts, so that its writes are checked against what it has read

    def check(self) -> None:
        names.check_caller(self.scope, self.actor, [(mount.name, mount.scope) for mount in self.mounts])
        if self.session is not None:
            names.check("conversation id", self.session)
        if not self.directory.startswith("/") or "\0" in self.directory:
            raise Refusal("value_error", "the caller's directory must be an absolute path")

    @property
    def user_scope(self) -> str:
        try:
            login = self.login or pwd.getpwuid(os.getuid()).pw_name
        except KeyError:  # a container may run as a uid with no name
            login = ""
        return f"user:{names.slug(login) or os.getuid()}"
