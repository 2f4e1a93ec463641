"""`remind`."""

import os

from neosianctl.command import Command
from neosianctl.output import emit, local, say, table, warn, when


def do_remind(command: Command) -> None:
    """Have an agent in this project reminded of something. An idle session is woken for it. With no text, list them.

    Times are local: `3pm`, `tomorrow 9:00`, `fri 17:30`, `2027-03-01 09:00`. The start of an id is enough.

    example: neosianctl remind "check the CI run" --in 20m
    """
    command.add_argument("text", nargs="*", metavar="TEXT")
    command.option("--in", "DELAY", "such as 20m, 1h30m or '2 days'", dest="after")
    command.option("--at", "TIME", "a local time, or an ISO time with an offset")
    command.option("--every", "RULE", "repeat: an interval such as 2h, or daily, weekly, weekdays, mon,thu")
    command.flag("--no-wake", "never start a turn for it; wait for the agent's next step")
    command.option("--snooze", "ID", "move a reminder to the time in --in or --at")
    command.option("--done", "ID", "finish a reminder, with its repeats")
    command.option("--cancel", "ID", "withdraw a reminder, with its repeats")
    command.limit_option(100)
    command.mount_options()
    command.actor_option()
    options = command.parse()
    timed = {"after": options.after, "at": options.at, "zone": _zone()}
    times = (options.after is not None) + (options.at is not None)
    actions = [action for action in ("snooze", "done", "cancel") if getattr(options, action) is not None]
    if len(actions) + bool(options.text) > 1 or times > 1:
        command.error("give one of a text, --snooze, --done and --cancel, and at most one of --in and --at")
    if actions:
        if times != (actions == ["snooze"]) or options.every:
            command.error("--snooze takes --in or --at; --done and --cancel take nothing more")
        result = command.call("reminder.change", id=getattr(options, actions[0]), action=actions[0], **timed)
    elif options.text and (times or options.every is not None):
        result = command.call(
            "remind", text=" ".join(options.text), every=options.every, wake=not options.no_wake, **timed
        )
    elif options.text or times or options.every:
        command.error("a reminder takes a text, and --in, --at or --every")
    else:
        return _list(command)
    if result["scrubbed"]:
        warn(f"warning: left out of the stored text: {', '.join(result['scrubbed'])}")
    if options.json:
        return emit(result)
    state = f"due {local(result['due_at'], '%a %Y-%m-%d %H:%M:%S %Z')}" + (
        f", and repeats: {result['every']}" if result["every"] else ""
    )
    state = state if result["state"] == "scheduled" else result["state"]
    return say(f"Reminder {result['id'][:8]} in {result['scope']} is {state}")


def _list(command: Command) -> None:
    result = command.call("reminders", limit=command.options.limit)
    if command.options.json:
        return emit(result)
    rows = (
        (row["id"][:8], when(row["due_at"]), row["state"], row["every"], row["text"]) for row in result["reminders"]
    )
    return table(("Id", "Due", "State", "Repeats", "Reminder"), rows, "no reminder waits in this project")


def _zone() -> str:
    """The daemon resolves the time, but in the caller's zone."""
    system = "/etc/localtime" if os.path.exists("/etc/localtime") else "UTC"
    return os.environ.get("TZ", system).removeprefix(":") or "UTC"
