"""`neosianctl`: find the verb, parse its flags, run it, and turn failures into exit codes.

A verb is a function in `neosianctl.commands`. It takes a `Command`, declares its flags, calls `parse` and does
its work. Its docstring is its help. Only that one module is imported and only that one parser is built.
"""

import os
import sys

from neosianctl.command import Command, UsageError
from neosianctl.output import emit, fail, warn
from neosiand.protocol.errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# verb: (module, summary)
VERBS = {
    "search": ("history", "Find turns, notes and messages"),
    "sessions": ("history", "List this project's sessions"),
    "continue": ("history", "Print a session, to carry its work on"),
    "context": ("history", "Show what a new session would be told"),
    "audit": ("history", "Show who changed what"),
    "why": ("history", "List the turns that read or changed a file"),
    "memory": ("memory", "Read and edit notes"),
    "remember": ("notes", "Write a note in one line"),
    "identity": ("notes", "What every session is told first"),
    "remind": ("remind", "Set, list, snooze and finish reminders"),
    "messages": ("messages", "Send and handle messages between sessions"),
    "watch": ("feed", "Stream documents, turns and messages as they land"),
    "changes": ("feed", "Read or prune a mount's change log"),
    "capture": ("capture", "Turn recording on or off for this project"),
    "cache": ("cache", "Keep Claude Code's prompt cache warm, or show its state"),
    "statusline": ("cache", "Print a prompt-cache badge for Claude Code's status line"),
    "record": ("capture", "Record one hook event from stdin"),
    "backfill": ("backfill", "Import the clients' past transcripts"),
    "native-memory": ("native", "Copy a client's own memory into a mount"),
    "redact": ("custody", "Erase turns of a conversation, and every copy"),
    "prune": ("custody", "Erase conversations older than some age"),
    "export": ("custody", "Copy the store to a folder"),
    "import": ("custody", "Bring an export into the store"),
    "mcp": ("mcp", "Serve MCP on stdin and stdout"),
    "setup": ("setup", "Connect coding agents"),
    "uninstall": ("uninstall", "Disconnect them and stop the daemon; the data stays"),
    "doctor": ("doctor", "Check everything, and repair what is safe to"),
    "status": ("status", "Show the daemon, the clients and anything wrong"),
    "daemon": ("daemon", "Start, stop or restart the daemon, or show its log"),
    "index": ("status", "Wait for the search index, or rebuild it"),
    "semantic": ("semantic", "Turn search by meaning on or off"),
    "demo": ("demo", "See the main job in a throwaway home"),
    "docs": ("reference", "Print the manual"),
    "schema": ("reference", "Print JSON Schemas and error codes"),
    "completion": ("completion", "Print the completion script for bash, zsh or fish"),
    "version": ("status", "Print the version"),
}


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 0
    os._exit(code)  # tearing the interpreter down takes a tenth of a command's time


def run(arguments: list[str]) -> int:
    verb = arguments[0] if arguments else "help"
    if verb in ("help", "--help", "-h"):
        if arguments[1:]:
            return run([*arguments[1:], "--help"])
        print(_overview())
        return 0
    verb = "version" if verb == "--version" else verb
    try:
        if verb not in VERBS:
            raise UsageError(f"unknown command {verb!r}", _overview())
        function = function_of(verb)
        return function(Command(verb, function.__doc__ or "", arguments[1:])) or 0
    except SystemExit as leaving:  # after --help
        return int(leaving.code or 0)
    except UsageError as error:
        warn(f"{error.usage.rstrip()}\nerror: {error}")
        failure: dict[str, str | None] = {"error": "usage", "hint": str(error)}
        code = 2
    except BrokenPipeError:
        raise
    except (Refusal, OSError) as error:
        hint = error.hint if isinstance(error, Refusal) else None
        fail(error, hint)
        failure, code = {"error": str(error), "hint": hint}, 1
    if "--json" in arguments:
        emit(failure)
    return code


def function_of(verb: str) -> "Callable[[Command], int | None]":
    module = __import__(f"neosianctl.commands.{VERBS[verb][0]}", fromlist=["*"])
    function: Callable[[Command], int | None] = getattr(module, f"do_{verb.replace('-', '_')}")
    return function


def _overview() -> str:
    verbs = "\n".join(f"  {verb:<15}{summary}" for verb, (_, summary) in VERBS.items())
    return (
        f"usage: neosianctl COMMAND [--json] [--help]\n\n{verbs}\n\nexample: neosianctl search why did the deploy fail"
    )
