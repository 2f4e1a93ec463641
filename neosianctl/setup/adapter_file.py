"""The one file that a client with a JavaScript adapter loads.

It is a header, `const COMMAND = [...]`, `hooks/adapters/relay.js`, and `hooks/adapters/<agent>.js`, which uses
`openRelay` and `COMMAND`. A client's module calls, with the path at which neosian puts its own adapter:

    edit(home, agent, path)             the `Edit` for its "hooks" part
    removal(path)                       its `Removal`
    survey(home, agent, path, label)    its status row's keys, but for `mcp_registered`
"""

import json
import os

import neosiand
from neosianctl.setup import hook_table
from neosianctl.setup.commands import adapter_command
from neosianctl.setup.edits import Edit, Removal, read
from neosiand.protocol.address import Home

OUR_MARK, NEOSIAN_MARK = "// neosiand adapter", "// neosian record"
HEADER = f"{OUR_MARK}, written by `neosianctl setup`, which overwrites changes made here."
COMMAND = "const COMMAND = "
SOURCES = f"{os.path.dirname(neosiand.__file__)}/hooks/adapters"


class _WholeFile(Edit):
    def diff(self) -> str:
        lines = (self.after or b"").decode(errors="replace").splitlines()
        shown = [f"--- {self.path}", f"+++ {self.path}", f"@@ the whole file, {len(lines)} lines @@"]
        return "\n".join(shown + [f"+{line}" for line in lines[:2]]) if self.changed else ""


def edit(home: Home, agent: str, path: str) -> Edit:
    command = adapter_command(home, agent)
    report: dict[str, object] = {"command": command, "plugin": path, "displaced": None, "note": None}

    def change(data: bytes) -> bytes:
        old, new = _text(data), _source(command, agent)
        if old.startswith(NEOSIAN_MARK):
            report["displaced"] = [["neosian", "record"]]
        elif old.strip() and not old.startswith(OUR_MARK):
            raise ValueError("neither neosiand nor neosian wrote it; give it another name")
        return data if old == new else new.encode()

    return _WholeFile(path, change, "// Nothing: setup writes this file whole.", report)


def removal(path: str) -> Removal:
    def change(data: bytes, neosian: bool) -> bytes | None:
        return None if _text(data).startswith((OUR_MARK, NEOSIAN_MARK) if neosian else OUR_MARK) else data

    return Removal(path, change)


def survey(home: Home, agent: str, path: str, label: str) -> dict[str, object]:
    repair = f"run `neosianctl setup --write --client {agent}`"
    try:
        text = _text(read(path) or b"")
        if not text.startswith(OUR_MARK):
            return {"problem": f"{label} records through neosian; {repair}"} if text.startswith(NEOSIAN_MARK) else {}
        interpreter, *arguments = map(str, json.JSONDecoder().raw_decode(text.partition(COMMAND)[2])[0])
    except (OSError, ValueError, TypeError) as error:
        return {"problem": f"{path} cannot be read ({error}); {repair}"}
    current = text == _source(adapter_command(home, agent), agent)
    outdated = None if current else f"{label}'s adapter is edited, or of another version or installation"
    return hook_table.recorder_row(label, repair, home.path, path, [interpreter, *arguments], "adapter runs", outdated)


def _source(command: list[str], agent: str) -> str:
    parts = [f"{HEADER}\n{COMMAND}{json.dumps(command)};\n"]
    for name in ("relay", agent):
        with open(f"{SOURCES}/{name}.js", encoding="utf-8") as file:
            parts.append(file.read())
    return "\n".join(parts)


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
