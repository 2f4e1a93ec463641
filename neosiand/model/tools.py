"""What a recorded tool call means, whichever client made it."""

import re
from collections.abc import Iterable

from neosiand.model.turns import Round, ToolCall

_SERVER = re.compile(r"neosian[-_]memory[_./:]+(\w+)\Z")
# A command line that is one of our reading verbs and nothing else, apart from a `cd` before or a pager after.
_READING_COMMAND = re.compile(
    r"\s*(?:cd [^;&|\n]+&&\s*)?(?:\S*/)?neosian(?:ctl)? +"
    r"(search|continue|context|sessions|audit|why|memory +(?:view|search|versions))\b"
    r"(?:[^;&|\n]|2>&1|\|\s*(?:head|tail|grep|jq|cat)\b)*\s*\Z"
)
_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path")
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
_CHANGING = {"edit", "multiedit", "write", "notebookedit", "edit_file", "write_file"}
_READING = {"read", "read_file", "notebookread"}


def own_tool(call: ToolCall) -> str | None:
    """The name of our tool or verb, when the call's result is a copy of what the store holds."""
    if match := _SERVER.search(call.name) or _READING_COMMAND.match(command_of(call) or ""):
        return match[1]
    return None


def command_of(call: ToolCall) -> str | None:
    command = call.arguments.get("command") or call.arguments.get("cmd")
    return command if isinstance(command, str) else None


def files_of(call: ToolCall) -> dict[str, bool]:
    """Each file that the call names, and whether it changes it."""
    name = call.name.lower()
    if name in ("apply_patch", "patch"):
        patch = "\n".join(value for value in call.arguments.values() if isinstance(value, str))
        return dict.fromkeys(map(str.strip, _PATCHED.findall(patch)), True)
    if name in _CHANGING or name in _READING:
        paths = [path for key in _PATH_KEYS if isinstance(path := call.arguments.get(key), str)]
        return dict.fromkeys(paths[:1], name in _CHANGING)
    return {}


def files_touched(rounds: Iterable[Round]) -> dict[str, bool]:
    """Each file that a call read or changed, in the order of first use, and whether any changed it."""
    touched: dict[str, bool] = {}
    for done in rounds:
        for path, changes in files_of(done.call).items() if not done.failed else ():
            touched[path] = touched.get(path, False) or changes
    return touched


def subject_of(call: ToolCall) -> str:
    """The part of the arguments that a reader wants to see."""
    return ", ".join(files_of(call)) or (None if own_tool(call) else command_of(call)) or call.arguments_text
