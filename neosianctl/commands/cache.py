"""The verbs about Claude Code's prompt cache."""

from __future__ import annotations

import json
import re
import sys
import time

from neosianctl.client import Client
from neosianctl.command import Command
from neosianctl.output import emit, local, say, table, warn
from neosiand.protocol.errors import Refusal

TYPE_CHECKING = False  # `statusline` runs often and cannot afford `typing`
if TYPE_CHECKING:
    from typing import Any

LARGEST_INPUT = 1 << 20
BADGE_SECONDS = 0.2
MINUTES = {"m": 1, "h": 60, "d": 24 * 60}
COST = """\
It spends your quota. After 55 idle minutes, a session's whole context is read from the cache once more, and a
one-word answer is written. That is wasted if you do not come back; and a refresh that misses costs as much as
sending the whole context, after which that session stops."""


def do_cache(command: Command) -> int | None:
    """Keep the one-hour prompt cache of idle Claude Code sessions warm. This spends quota, and starts out off.

    example: neosianctl cache status
    """
    return command.subcommand({"on": _on, "off": _off, "status": _status, "link": _link})


def _on(command: Command) -> None:
    """Install the mod and start refreshing idle sessions' caches. Each refresh reads the whole context once.

    example: neosianctl cache on
    """
    from neosianctl.setup import claude_mod

    command.flag("--api", "also where tokens are billed to an API key, and not only under a subscription")
    directory = _parse_with_folder(command)
    claude_mod.install(command.home, directory)
    state = command.call("cache", on=True, api=command.options.api)
    if command.options.json:
        return emit(state | {"mod": claude_mod.folder_in(directory), "cost": COST})
    return say(f"{_summary(state)}\n{COST}\nIt applies to Claude Code sessions that start from now on.")


def _off(command: Command) -> None:
    """Stop refreshing at once, in running sessions too, and remove the mod.

    example: neosianctl cache off
    """
    from neosianctl.setup import claude_mod

    directory = _parse_with_folder(command)
    try:
        state = command.call("cache", on=False)
    finally:
        claude_mod.remove(directory)
    return emit(state) if command.options.json else say(_summary(state))


def _status(command: Command) -> None:
    """Show the caps, each recent session, and the last receipts.

    example: neosianctl cache status --json
    """
    from neosianctl.setup import claude_mod

    installed = claude_mod.is_installed(_parse_with_folder(command))
    state = command.call("cache")
    if command.options.json:
        return emit(state | {"mod_installed": installed})
    say(_summary(state))
    if state["on"] and not installed:
        warn("warning: the mod is not installed; run `neosianctl cache on`")
    rows = [(row["session"], row["cached_tokens"], row["refreshes"], _describe(row)) for row in state["sessions"]]
    table(("session", "tokens", "refreshes", "state"), rows, "No session has reported its cache.")
    for each in state["receipts"]:
        read = f", {each['usage']['cache_read_input_tokens']:,} tokens read" if each["usage"] else ""
        say(f"{local(each['at'], '%Y-%m-%d %H:%M')}  {each['session']}  {each['outcome']}{read}")
    return None


def _link(command: Command) -> None:
    """The mod's line to the daemon: one JSON object in, one out. It starts no daemon.

    example: neosianctl cache link wait < request.json
    """
    command.add_argument("request", choices=("report", "wait", "command"))
    kind, given = command.parse().request, _read_object()
    with command.connect(start=False) as client:
        if kind != "command":
            return emit(client.call(f"cache_{kind}", **given))
        state = client.call("cache_session", session=given.get("session"), **_control(str(given.get("words", ""))))
    return emit(state | {"text": f"Prompt cache: {_describe(state)}. Refreshes in 24 hours: {state['refreshes']}."})


def do_statusline(command: Command) -> None:
    """Print a prompt-cache badge from the JSON that Claude Code gives its status line. Starts no daemon.

    example: neosianctl statusline < payload.json
    """
    command.option("--client", "CLIENT", "whose payload it is (claude-code)", choices=["claude-code"])
    options, payload = command.parse(), _read_object()
    cache = payload["prompt_cache"] if isinstance(payload.get("prompt_cache"), dict) else {}
    expires = cache.get("expires_at")
    left = expires - time.time() if isinstance(expires, int | float) and 0 < expires < 1e11 else None
    if cache.get("caching_observed") is False or cache.get("warm") is None or (cache["warm"] and left is None):
        state = "unknown"
    else:
        state = "warm" if cache["warm"] and left and left > 0 else "cold"
    kept = state == "warm" and _is_kept_warm(command, payload.get("session_id"))
    if options.json:
        return emit({"state": state, "ttl": cache.get("ttl"), "expires_at": expires, "kept_warm": kept})
    minutes = f" {left // 60:.0f}m" if state == "warm" and left else ""
    return say(f"cache {state}{minutes}{', kept warm' if kept else ''}")


def _is_kept_warm(command: Command, session: object) -> bool:
    try:
        with Client(command.home, start=False, timeout=BADGE_SECONDS) as client:
            return bool(client.call("cache_session", session=session)["kept_warm"])
    except Refusal:
        return False


def _parse_with_folder(command: Command) -> str:
    from neosianctl.setup import survey

    command.option("--at", "claude-code=DIR", "where Claude Code keeps its settings", action="append")
    try:
        return survey.directory("claude-code", survey.parse_at(command.parse().at))
    except ValueError as error:
        command.error(str(error))


def _read_object() -> dict[str, Any]:
    data = sys.stdin.buffer.read(LARGEST_INPUT + 1)
    try:
        given = json.loads(data) if len(data) <= LARGEST_INPUT else None
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise Refusal("value_error", "stdin is not a JSON object of at most 1 MiB", "pass what Claude Code sends")
    return given


def _control(words: str) -> dict[str, Any]:
    word = words.strip().lower()
    if word in ("", "status", "on", "off"):
        return {"on": word == "on"} if word in ("on", "off") else {}
    span = re.fullmatch("([1-9][0-9]{0,4}) ?([mhd])", word)
    if not span or (minutes := int(span[1]) * MINUTES[span[2]]) > 7 * MINUTES["d"]:
        raise Refusal("value_error", f"cannot take {word[:40]!r}", "use status, on, off, or a time from 1m to 7d")
    return {"on": True, "minutes": minutes}


def _describe(row: dict[str, Any]) -> str:
    if row["why_not"]:
        return f"not kept warm: {row['why_not']}"
    return f"kept warm, next refresh at {local(row['next_refresh'], '%H:%M')}"


def _summary(state: dict[str, Any]) -> str:
    if not state["on"]:
        return "Keep-warm is off."
    who = "subscriptions and API keys" if state["api"] else "subscriptions (--api adds API keys)"
    caps = f"at most {state['session_cap']} refreshes a session and {state['total_cap']} in all in 24 hours"
    return f"Keep-warm is on for {who}: {caps}, {state['refreshes']} so far."
