"""`messages`."""

from neosianctl.command import Command
from neosianctl.commands.memory import tool

COMMANDS = ("send", "list", "view", "ack", "claim", "renew", "release", "complete", "snooze", "cancel")
# flag: (value, type, help)
FLAGS = {
    "session": ("ID", str, "the calling session, which every change of a message needs"),
    "message-id": ("ID", str, "the message, or the start of its id"),
    "conversation": ("ID", str, "the recipient (default: every session of the scope)"),
    "turn": ("N", int, "the recipient's turn that this is about"),
    "delivery": ("MODE", str, "next_activity, or wake to start a turn"),
    "due-at": ("TIME", str, "an ISO time with an offset"),
    "delay-seconds": ("N", int, "instead of --due-at"),
    "about": ("ID", str, "a conversation to annotate"),
    "about-turn": ("N", int, "its turn"),
    "occurrence": ("N", int, "the occurrence that you mean"),
    "token": ("TOKEN", str, "the claim_token that `claim` gave"),
    "status": ("STATUS", str, "for list: unread, open, scheduled, closed or all"),
    "limit": ("N", int, "for list: at most this many (default 50)"),
    "context": ("PATH", str, "a note to pin at its present version"),
    "context-version": ("N", int, "refuse unless the note is at this version"),
    "change-id": ("ID", str, "the change that prompted the message"),
}


def do_messages(command: Command) -> int:
    """Send notices and work to sessions, and handle them. The result is JSON; `list` also shows who is live.

    example: neosianctl messages send --body "main is frozen until 15:00"
    """
    command.add_argument("command", choices=COMMANDS)
    command.option("--target", "MOUNT", "the mount or mounted scope (default /project; for list, all)")
    command.text_option("--body", "the message")
    command.text_option("--outcome", "what came of the work")
    command.flag("--actionable", "it is work that one session should claim")
    for name, (value, kind, about) in FLAGS.items():
        command.option(f"--{name}", value, about, type=kind)
    command.mount_options()
    command.actor_option()
    options = command.parse()
    keys = ["command", "body", "outcome", "actionable", *(name.replace("-", "_") for name in FLAGS)]
    return tool(command, "messages", scope=options.target, **{key: getattr(options, key) for key in keys})
