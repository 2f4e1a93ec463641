"""`remind`."""

import os

from neosianctl.command import Command
from neosianctl.output import emit, local, say, table, warn, when


def do_remind(command: Command) -> None:
    """Have an agent in this project reminded of something. With no text, list the reminders that wait.

    Times are local: `3pm`, `tomorrow 9:00`, `fri 17:30`, `2027-03-01 09:00`.

    example: neosianctl remind "check the CI run" --in 20m
    """
    command.add_argument("text", nargs="*", metavar="TEXT")
    command.option("--in", "DELAY", "such as 20m, 1h30m or '2 days'", dest="after")
    command.option("--at", "TIME", "a local time, or an ISO time with an offset")
    command.flag("--no-wake", "never start a turn for it; wait for the agent's next step")
    command.mount_options()
    command.actor_option()
    options = command.parse()
    if not options.text and options.after is None and options.at is None:
        result = command.call("reminders")
        rows = ((row["id"][:8], when(row["due_at"]), row["state"], row["text"]) for row in result["reminders"])
        return emit(result) if options.json else table(("Id", "Due", "State", "Reminder"), rows, "no reminder waits")
    if not options.text or (options.after is None) == (options.at is None):
        command.error("give a text, and either --in or --at")
    text = " ".join(options.text)
    result = command.call(
        "remind", text=text, after=options.after, at=options.at, zone=_zone(), wake=not options.no_wake
    )
    if result["scrubbed"]:
        warn(f"warning: left out of the stored text: {', '.join(result['scrubbed'])}")
    if options.json:
        return emit(result)
    return say(f"Reminder {result['id'][:8]} is due {local(result['due_at'], '%a %Y-%m-%d %H:%M:%S %Z')}")


def _zone() -> str:
    """The daemon resolves the time, but in the caller's zone."""
    system = "/etc/localtime" if os.path.exists("/etc/localtime") else "UTC"
    return os.environ.get("TZ", system).removeprefix(":") or "UTC"
