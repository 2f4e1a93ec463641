"""The command lines that clients run. They stay the same across upgrades of one installation."""

import os
import sys

import neosiand
from neosiand.protocol.address import Home


def hook_command(home: Home, agent: str) -> list[str]:
    return _isolated("hook", home, agent)


def _isolated(module: str, home: Home, agent: str) -> list[str]:
    """`-I -S` ignore the project's files and skip `site`. `-c`, as a missing script would exit 2 and block."""
    packages = os.path.dirname(os.path.dirname(os.path.abspath(neosiand.__file__)))
    program = f"import sys; sys.path.append({packages!r}); from neosiand.hooks.{module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", program, "--home", home.path, "--agent", agent]
