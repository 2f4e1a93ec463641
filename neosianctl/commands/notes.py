"""`remember` and `identity`."""

from __future__ import annotations

from neosianctl.command import Command
from neosianctl.output import emit, say, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LISTS = ("principles", "constraints", "preferences")


def do_remember(command: Command) -> None:
    """Write a note in one line. Its kind is inferred, and sets how much it counts and how slowly it fades.

    Kinds: principle, constraint, decision, preference, relationship, fact, event, task_state, transient.

    example: neosianctl remember "Never deploy on Fridays"
    """
    command.add_argument("text", nargs="+", metavar="TEXT")
    command.option("--to", "MOUNT", "such as /user, for every project (default /project)")
    command.option("--kind", "KIND", "instead of the inferred one")
    command.option("--tier", "TIER", "working, episodic, semantic or archival")
    command.option("--importance", "N", "from 0 to 1, or low, medium, high or critical")
    command.option("--expires", "DATE", "such as 2027-03-01; after it the note leaves recall")
    command.option("--supersedes", "PATH", "a note that this replaces, which then leaves recall")
    command.mount_options()
    command.actor_option()
    options = command.parse()
    given = {key: getattr(options, key) for key in ("to", "kind", "tier", "importance", "expires", "supersedes")}
    result = command.call("remember", text=" ".join(options.text), **given)
    if options.json:
        return emit(result)
    say(f"{'Remembered' if result['created'] else 'Already remembered'} as {result['path']} ({result['kind']})")
    return warn(result["hint"]) if result["hint"] else None


def do_identity(command: Command) -> int | None:
    """What every session is told first: the agent's name and role, and your standing rules and preferences.

    example: neosianctl identity set --preference "Answer in British English"
    """
    return command.subcommand({"show": show, "set": change, "accept": decide, "reject": decide})


def show(command: Command) -> None:
    """Show the identity, and what agents have proposed.

    example: neosianctl identity show
    """
    command.mount_options()
    command.parse()
    _print(command, command.call("identity"))


def change(command: Command) -> None:
    """Set the name or the role, and add or remove entries. What you do not name stays.

    example: neosianctl identity set --role "a careful reviewer" --constraint "Never push to main"
    """
    command.option("--name", "TEXT", "the agent's name; empty removes it")
    command.option("--role", "TEXT", "its role")
    for key in LISTS:
        command.option(f"--{key[:-1]}", "TEXT", "add one; may be repeated", action="append", dest=key)
    command.option("--remove", "TEXT", "remove the entry that reads so", action="append")
    command.flag("--clear", "start from nothing")
    command.flag("--erase", "erase every earlier version and proposal from the disk")
    options = _parse(command)
    given = {key: getattr(options, key) for key in ("name", "role", *LISTS, "remove")}
    if not (options.clear or options.erase) and all(value is None for value in given.values()):
        command.error("name something to change")
    _print(command, command.call("identity.set", mount=options.to, clear=options.clear, erase=options.erase, **given))


def decide(command: Command) -> None:
    """Accept or reject what agents have proposed.

    example: neosianctl identity accept --version 1
    """
    command.option("--version", "N", "the one that `show` printed; needed to accept", type=int)
    options = _parse(command)
    _print(
        command,
        command.call("identity.decide", decision=command.verb.split()[1], mount=options.to, version=options.version),
    )


def _parse(command: Command) -> Any:
    command.option("--to", "MOUNT", "/project for this project only (default /user)")
    command.mount_options()
    command.actor_option()
    return command.parse()


def _print(command: Command, result: dict[str, Any]) -> None:
    if command.options.json:
        return emit(result)
    lines = [result["text"] or "No identity is set; see `neosianctl identity set --help`."]
    for row in (row for row in result["mounts"] if row["proposal"]):
        old, new = (_entries(row[key]) for key in ("identity", "proposal"))
        lines += [f"\nProposed for {row['mount']} by {row['proposed_by']}:"]
        lines += [f"- {entry}" for entry in old if entry not in new] + [
            f"+ {entry}" for entry in new if entry not in old
        ]
        lines += [f"To agree: neosianctl identity accept --to {row['mount']} --version {row['proposal_version']}"]
    return say("\n".join(lines))


def _entries(identity: dict[str, Any]) -> list[str]:
    single = [f"{key}: {identity[key]}" for key in ("name", "role") if identity[key]]
    return single + [f"{key[:-1]}: {text}" for key in LISTS for text in identity[key]]
