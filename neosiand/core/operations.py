"""The operation table. An operation is written once, as a method, and every door calls it through `Table.call`.

    @operation("search", Access.READ)
    def search(self, caller: Caller, request: SearchRequest) -> SearchResult: ...

A plain method runs in a thread and may block. An `async` one runs on the event loop.
"""

import enum
import inspect
import json
from collections.abc import Awaitable, Callable, Container, Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec
import structlog
import trio

from neosiand.core.caller import Caller
from neosiand.index.service import IndexLost
from neosiand.protocol.errors import Refusal
from neosiand.runtime.faults import fault

Handler = TypeVar("Handler", bound=Callable[..., Any])
Push = Callable[[object], Awaitable[None]]

log = structlog.get_logger()
_push: ContextVar[Push | None] = ContextVar("push", default=None)


class Access(enum.Enum):
    READ = "read"
    WRITE = "write"
    OPERATE = "operate"  # recording, settings and the daemon itself


class Request(msgspec.Struct, forbid_unknown_fields=True):
    """The base of every request, and the request of an operation that takes nothing."""


class Answer(msgspec.Struct):
    """A result that is text for a model, and perhaps a remark beside it."""

    text: str
    hint: str | None = None


def as_json(result: object) -> Answer:
    return Answer(json.dumps(msgspec.to_builtins(result), ensure_ascii=False))


class Operation(NamedTuple):
    name: str
    access: Access
    fresh: bool
    request: type[Request]
    result: type
    handler: Callable[[Caller, Any], Any]


def operation(name: str, access: Access, *, fresh: bool | None = None) -> Callable[[Handler], Handler]:
    """A fresh operation first waits until the index has every write acknowledged before it. Reads are fresh."""

    def declare(handler: Handler) -> Handler:
        handler.__dict__["declared"] = (name, access, access is Access.READ if fresh is None else fresh)
        return handler

    return declare


async def push(news: object) -> None:
    """Send something ahead of the current request's reply, where its door can."""
    if send := _push.get():
        await send(news)


class Table:
    def __init__(
        self, features: Iterable[object], freshen: Callable[[], Awaitable[None]], busy: Callable[[], None]
    ) -> None:
        self._freshen, self._busy = freshen, busy
        self.operations: dict[str, Operation] = {}
        for feature in features:
            for attribute, function in vars(type(feature)).items():
                if declared := getattr(function, "declared", None):
                    name, access, fresh = declared
                    types, handler = get_type_hints(function), getattr(feature, attribute)
                    self.operations[name] = Operation(name, access, fresh, types["request"], types["return"], handler)

    async def call(
        self,
        name: str,
        arguments: object,
        caller: Caller,
        send: Push | None = None,
        allowed: Container[Access] = frozenset(Access),
    ) -> Any:
        """The operation's result. Every failure is a `Refusal`."""
        if (found := self.operations.get(name)) is None:
            raise Refusal("value_error", f"unknown operation {name[:80]!r}", "run `neosianctl daemon restart`")
        if found.access not in allowed:
            raise Refusal(
                "forbidden", f"{name} needs {found.access.value} access", "ask the user to run it with neosianctl"
            )
        try:
            request = msgspec.convert(arguments, found.request)
        except msgspec.ValidationError as error:
            raise Refusal("value_error", f"bad arguments: {error}") from None
        caller.check()
        self._busy()
        _push.set(send)
        try:
            try:
                return await self._run(found, caller, request)
            except IndexLost:
                return await self._run(found, caller, request)
        except Refusal:
            raise
        except Exception as error:
            log.error("operation failed", operation=name, **fault(error))
            if isinstance(error, OSError):
                raise Refusal("store_unavailable", f"{name} failed: {error}") from error
            message = f"{name} failed with {type(error).__name__}"
            raise Refusal("internal_error", message, "`neosianctl daemon logs` shows where") from error

    async def _run(self, found: Operation, caller: Caller, request: Request) -> Any:
        if found.fresh:
            await self._freshen()
        if inspect.iscoroutinefunction(found.handler):
            return await found.handler(caller, request)
        return await trio.to_thread.run_sync(found.handler, caller, request, abandon_on_cancel=True)
