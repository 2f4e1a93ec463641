"""The command lines that clients run. They stay the same across upgrades of one installation."""

import os
import sys

import neosiand
from neosiand.protocol.address import Home


def hook_command(home: Home, agent: str) -> list[str]:
    return [*_isolated("hook", home), "--agent", agent]


def wake_command(home: Home) -> list[str]:
    return _isolated("wake", home)


def relay_command(home: Home, agent: str | None = None) -> list[str]:
    """Without an agent, the server goes by the name that its client announces."""
    return _isolated("relay", home) + (["--agent", agent] if agent else [])


def adapter_command(home: Home, agent: str) -> list[str]:
    return [*_isolated("adapter_relay", home), "--agent", agent]


def _isolated(module: str, home: Home) -> list[str]:
    """`-I -S` ignore the project's files and skip `site`. `-c`, as a missing script would exit 2 and block."""
    packages = os.path.dirname(os.path.dirname(os.path.abspath(neosiand.__file__)))
    program = f"import sys; sys.path.append({packages!r}); from neosiand.hooks.{module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", program, "--home", home.path]
