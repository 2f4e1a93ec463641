"""Taking a connection over for MCP. The SDK is loaded for the first one, in a thread, so that no hook waits."""

import importlib
import importlib.util
import logging
import sys
from typing import Annotated, Any

import msgspec
import trio

from neosiand.capture.identify import Identifier
from neosiand.capture.intake import Intake
from neosiand.core.caller import Caller
from neosiand.core.operations import Table


class Client(msgspec.Struct):
    """What a relay knows of the process that started it. A relay of another version may say more."""

    agent: str | None = None
    actor: str | None = None
    pid: Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)] | None = None
    hints: dict[str, str] = {}


class McpDoor:
    def __init__(self, table: Table, intake: Intake) -> None:
        self._table, self._intake = table, intake
        self._loading, self._loaded = trio.Lock(), False

    async def serve(self, stream: trio.SocketStream, arguments: dict[str, Any], caller: Caller) -> None:
        client = msgspec.convert(arguments, Client)
        async with self._loading:
            if not self._loaded:
                await trio.to_thread.run_sync(_load_sdk, abandon_on_cancel=True)
                self._loaded = True
        from neosiand.doors.mcp.server import Connection

        identifier = Identifier(self._intake, caller.directory, client.pid, client.hints)
        await Connection(self._table, caller, identifier, client.agent, client.actor).serve(stream)


def _load_sdk() -> None:
    """As little as will work, since it stays for life.

    Two `__init__` files are not run, as they import the SDK's client and its cryptography. And of its hundreds of
    message models, only those that are used get a validator.
    """
    from pydantic import BaseModel

    for package in ("mcp", "mcp.server"):
        if package not in sys.modules and (spec := importlib.util.find_spec(package)):
            sys.modules[package] = importlib.util.module_from_spec(spec)
    logging.getLogger("mcp").addHandler(logging.NullHandler())  # its warnings quote messages, and would reach stderr
    BaseModel.model_config["defer_build"] = True
    try:
        importlib.import_module("neosiand.doors.mcp.server")
    finally:
        del BaseModel.model_config["defer_build"]
    importlib.import_module("anyio._backends._trio")  # or anyio would load it on the event loop
