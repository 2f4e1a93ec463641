"""The verbs about recording."""

import os
import sys

from neosianctl.command import Command, UsageError
from neosianctl.output import emit, say
from neosiand.hooks.hook import deliver, this_arrival
from neosiand.protocol.errors import Refusal
from neosiand.protocol.frames import this_caller


def do_capture(command: Command) -> None:
    """Turn recording on or off for this project, in all its clones and worktrees, or show which it is.

    Turning it off drops the turn under way. What is already stored stays.

    example: neosianctl capture off
    """
    command.add_argument("state", nargs="?", choices=("on", "off"))
    options = command.parse()
    result = command.call("capture", on=options.state and options.state == "on")
    if options.json:
        return emit(result)
    return say(f"Recording is {'on' if result['capture'] else 'off'} for {result['project']} and the folders in it")


def do_record(command: Command) -> int | None:
    """Record one hook event from stdin, and print what the client should read.

    The hook that `setup` registers does the same in half the time, and never fails.

    example: neosianctl record --json < event.json
    """
    if command.arguments[:1] == ["install"]:
        from neosianctl.commands.setup import install_hooks

        return command.subcommand({"install": install_hooks})
    command.add_argument("install", nargs="?", choices=["install"], help="register the hooks with a client instead")
    command.option("--agent", "NAME", "the client that sent the event (default claude-code)", default="claude-code")
    command.option("--project", "DIR", "the project's directory (default: the one in the event)")
    command.option("--spool", "DIR", "accepted and unused: the spool is in the home")
    command.mount_options()
    try:
        if (options := command.parse()).install:
            command.error("the subcommand comes before its flags")
    except UsageError as error:  # run as a hook, exit 2 would block the agent
        raise Refusal("value_error", str(error), "see `neosianctl record --help`") from None
    arrival = this_arrival(options.agent, sys.stdin.buffer.read())
    if options.project:
        arrival["project"] = os.path.abspath(options.project)
    if options.json:
        emit(command.call("record", **arrival))
    else:
        print(deliver(command.home, arrival, this_caller() | command.caller).decode(), end="")
    return None
