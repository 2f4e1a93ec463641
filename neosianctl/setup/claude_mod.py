"""The keep-warm mod's files. Claude Code loads a mod from its `skills` folder with no further step."""

import json
import os
import shutil
import sys
from contextlib import suppress

import neosiand.hooks
from neosiand.host import disk
from neosiand.protocol.address import Home
from neosiand.protocol.errors import Refusal

SHIPPED = {".claude-plugin": ["plugin.json"], "hooks": ["hooks.json", "register.js"]}
LINK = "hooks/link.js"


def folder_in(directory: str) -> str:
    return f"{directory}/skills/neosiand-cache"


def is_installed(directory: str) -> bool:
    return os.path.isfile(f"{folder_in(directory)}/{LINK}")


def install(home: Home, directory: str) -> None:
    if not os.path.isdir(directory):
        hint = "start it once, or name its folder with --at claude-code=DIR"
        raise Refusal("not_found", f"Claude Code is not set up here: {directory} is not a folder", hint)
    folder, source = folder_in(directory), f"{os.path.dirname(neosiand.hooks.__file__)}/claude-mod"
    for part in SHIPPED:
        os.makedirs(f"{folder}/{part}", exist_ok=True)
    link = [sys.executable, "-I", "-c", "from neosianctl.main import main; main()", "cache", "link", "--json"]
    disk.replace(f"{folder}/{LINK}", f"export const LINK = {json.dumps([*link, '--root', home.path])};\n".encode())
    for part, names in SHIPPED.items():
        for name in names:
            shutil.copyfile(f"{source}/{name}", f"{folder}/{part}/{name}")


def remove(directory: str) -> None:
    if is_installed(directory):
        shutil.rmtree(folder_in(directory))
        with suppress(OSError):  # it holds other skills
            os.rmdir(os.path.dirname(folder_in(directory)))
