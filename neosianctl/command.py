"""What every verb shares: its parser, the common flags and the way to the daemon."""

from __future__ import annotations

import argparse
import os
import sys
from functools import cache

from neosianctl.client import Client
from neosianctl.output import aside
from neosiand.protocol.address import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, NoReturn

SESSION_VARIABLES = ("PI_SESSION_ID", "CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID")


class UsageError(Exception):
    def __init__(self, message: str, usage: str) -> None:
        super().__init__(message)
        self.usage = usage


class Command(argparse.ArgumentParser):
    """One run of a verb. The last paragraph of `description` is its example."""

    def __init__(self, verb: str, description: str, arguments: list[str]) -> None:
        about, _, example = description.replace("\n    ", "\n").strip().rpartition("\n\n")
        super().__init__(
            prog=f"neosianctl {verb}",
            description=about,
            epilog=example,
            allow_abbrev=False,
            # Without a width, argparse imports shutil and three compression libraries to find one.
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=100),
        )
        self.verb, self.arguments = verb, arguments
        self.flag("--json", "print one JSON object")
        self.option("--root", "DIR", "use this home instead of NEOSIAN_HOME or ~/.neosian")

    def flag(self, name: str, about: str) -> None:
        self.add_argument(name, action="store_true", help=about)

    def option(self, name: str, value: str | tuple[str, ...], about: str, **more: Any) -> None:
        self.add_argument(name, metavar=value, help=about, **more)

    def text_option(self, name: str, about: str, **more: Any) -> None:
        """Its value may start with a dash, and `-` alone reads stdin."""

        def text(given: str) -> str:
            try:
                return sys.stdin.buffer.read().decode("utf-8-sig") if given == "-" else given
            except UnicodeDecodeError as error:
                raise argparse.ArgumentTypeError(f"stdin is not UTF-8 (byte {error.start}); convert it first") from None

        if name in self.arguments[:-1]:
            at = self.arguments.index(name)
            self.arguments[at : at + 2] = [f"{name}={self.arguments[at + 1]}"]
        self.option(name, "TEXT", f"{about}; - reads stdin", type=cache(text), **more)

    def subcommand(self, functions: dict[str, Callable[[Command], int | None]]) -> int | None:
        """Run the function that the first argument names, as a verb of its own."""
        name = next(iter(self.arguments), "")
        if name not in functions:
            self.add_argument("subcommand", choices=list(functions))
            self.parse()
            self.error("the subcommand comes before its flags")
        return functions[name](Command(f"{self.verb} {name}", functions[name].__doc__ or "", self.arguments[1:]))

    def scope_option(self) -> None:
        self.option("--scope", "SCOPE", "use this scope instead of the current project's")

    def mount_options(self) -> None:
        self.scope_option()
        self.option("--mount", "scope=S,path=NAME[,ro|,eo]", "mount a scope; may be repeated", action="append")

    def actor_option(self) -> None:
        self.option("--actor", "ACTOR", "who the ledger names (default cli:local)")

    def limit_option(self, default: int | None, most: int = 1_000_000) -> None:
        def limit(text: str) -> int:
            if not text.isdecimal() or not 1 <= int(text) <= most:
                raise argparse.ArgumentTypeError(f"must be a number from 1 to {most}")
            return int(text)

        self.option("--limit", "N", f"at most this many (default {default or 'all'})", type=limit, default=default)

    def parse(self) -> argparse.Namespace:
        # Words may stand on both sides of a flag; the parser that allows it is slower and mishandles `--`.
        options, rest = self.parse_known_args(self.arguments)
        self.options = self.parse_intermixed_args(self.arguments) if rest else options
        self.home = Home(self.options.root)
        self.caller = self._caller()
        return self.options

    def connect(self, *, start: bool = True) -> Client:
        if os.environ.get("NEOSIAN_POSTGRES_DSN"):
            self.error("NEOSIAN_POSTGRES_DSN is set, but this version stores on files only; unset it to use the home")
        return Client(self.home, start=start, **self.caller)

    def call(self, operation: str, /, **arguments: Any) -> Any:
        with self.connect() as client:
            return client.call(operation, on_push=aside, **arguments)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, self.format_usage())

    def _caller(self) -> dict[str, Any]:
        given = {name: getattr(self.options, name, None) for name in ("scope", "actor", "mount")}
        if given["scope"] is not None and given["mount"]:
            self.error("--scope and --mount exclude each other")
        if mounts := given.pop("mount"):
            given["mounts"] = self._mounts(mounts)
        caller = {name: value for name, value in given.items() if value is not None}
        if caller:
            self.check_names(caller)
        # Run from an agent's shell, a message has that session as its source.
        if session := next(filter(None, map(os.environ.get, SESSION_VARIABLES)), None):
            caller["session"] = session
        return caller

    def _mounts(self, specs: Sequence[str]) -> list[dict[str, str]]:
        mounts = []
        for spec in specs:
            parts = dict(part.partition("=")[::2] for part in spec.split(","))
            scope, name = parts.pop("scope", ""), parts.pop("path", "").strip("/")
            if not scope or not name or list(parts) not in ([], ["ro"], ["eo"]):
                self.error(f"--mount {spec!r} is not scope=S,path=NAME[,ro|,eo]")
            mounts.append({"name": name, "scope": scope, "access": next(iter(parts), "rw")})
        return mounts

    def check_names(self, caller: dict[str, Any]) -> None:
        from neosiand.protocol import names
        from neosiand.protocol.errors import Refusal

        try:
            names.check_caller(
                caller.get("scope"), caller.get("actor"), [(m["name"], m["scope"]) for m in caller.get("mounts", ())]
            )
        except Refusal as refusal:
            self.error(f"{refusal}; {refusal.hint}")
