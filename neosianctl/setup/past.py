"""What setup does about the time before it: neosian's unfinished turns, old transcripts and native memory."""

import glob
import json
import os
import re
import shlex
from typing import Any

from neosianctl.command import Command
from neosianctl.setup import survey
from neosiand.protocol.names import slug

TRANSCRIPT_HEAD = 1 << 16


def take_over(command: Command, directories: dict[str, str]) -> dict[str, Any] | None:
    if not glob.glob(f"{glob.escape(command.home.path)}/spool/*.jsonl"):
        return None
    report: dict[str, Any] = command.call("takeover", directories=directories)
    return report


def native_memory(command: Command, clients: list[str], at: dict[str, str]) -> list[dict[str, str]]:
    """The clients' folders of Markdown memory that are not copied yet, each with the command that copies it."""
    found = []
    for client, pattern in (("claude-code", "projects/*/memory"), ("codex", "memories"), ("codex", "memories_v2")):
        if client in clients:
            folders = sorted(glob.glob(f"{glob.escape(survey.directory(client, at))}/{pattern}"))
            found += [(client, folder) for folder in folders if glob.glob(f"{glob.escape(folder)}/*.md")]
    copied = {os.path.realpath(row["source"]) for row in command.call("native.list")["sources"]} if found else set()
    return [
        {"client": client, "source": folder, "command": _copying(client, folder, command.options.root)}
        for client, folder in found
        if os.path.realpath(folder) not in copied
    ]


def _copying(client: str, folder: str, root: str | None) -> str:
    if client == "codex":
        name, target = f"codex-{os.path.basename(folder)}", ["--to", "/user"]
    else:
        name = f"claude-{slug(os.path.basename(os.path.dirname(folder)))[-50:].lstrip('-')}"
        target = ["--project", _project_of(os.path.dirname(folder)) or "PROJECT_FOLDER"]
    words = ["native-memory", "add", re.sub(r"[^\w-]", "-", name), "--agent", client, "--source", folder, *target]
    return shlex.join(["neosianctl", *words, *(["--root", root] if root else []), "--write"])


def _project_of(transcripts: str) -> str | None:
    """Claude Code flattens a project's path into the folder's name, and only a transcript has it whole."""
    for path in glob.glob(f"{glob.escape(transcripts)}/*.jsonl"):
        try:
            with open(path, "rb") as file:
                if found := re.search(rb'"cwd": ?("(?:[^"\\]|\\.)*")', file.read(TRANSCRIPT_HEAD)):
                    return str(json.loads(found[1]))
        except (OSError, ValueError):
            continue
    return None
