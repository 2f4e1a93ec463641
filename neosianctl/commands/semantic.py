"""The `semantic` verb."""

import os
from typing import Any

from neosianctl.command import Command
from neosianctl.output import emit, say
from neosianctl.setup import asking
from neosiand.host import embedding
from neosiand.host.settings import read_settings

STARTED = "Search by meaning is on. Texts are embedded in the background; `neosianctl status` shows how far."


def do_semantic(command: Command) -> None:
    """`on` fetches a 23 MB model from Hugging Face, with which search also goes by meaning. No text leaves the machine.

    `off` stops that and drops the vectors.

    example: neosianctl semantic on
    """
    command.add_argument("action", choices=("on", "off"))
    command.option("--model", "DIR", f"fetch nothing, and read {' and '.join(embedding.FILES)} from this folder")
    options = command.parse()
    if options.action == "off" and options.model is not None:
        command.error("--model goes with `on`")
    state = _turn_on(command, options.model) if options.action == "on" else command.call("semantic", on=False)
    return emit(state) if options.json else say(STARTED if state["on"] else "Search goes by words alone.")


def offer(command: Command, attended: bool) -> dict[str, Any] | None:
    """The part of `setup`."""
    question = "Fetch a 23 MB model from Hugging Face, so that search also goes by meaning? It runs on this machine."
    if not (command.options.semantic or (attended and embedding.has_libraries())):
        return None
    chosen = read_settings(command.home.settings)["semantic"]
    if not (command.options.semantic or (not chosen["on"] and asking.agrees(question))):
        return None
    state = _turn_on(command, chosen["model"])
    if not command.options.json:
        say(STARTED)
    return state


def _turn_on(command: Command, folder: str | None) -> dict[str, Any]:
    if not folder:  # here, as the daemon does not see the shell's proxy and certificates
        command.home.create()
        embedding.fetch(embedding.own_folder(command.home))
    state: dict[str, Any] = command.call("semantic", on=True, model=os.path.abspath(folder) if folder else "")
    return state
