"""The product's account of itself: the manual, and JSON Schemas."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from neosiand.core.caller import Caller
from neosiand.core.operations import Access, Answer, Request, Table, as_json, operation
from neosiand.doors import tools
from neosiand.host import manual
from neosiand.model.documents import Change, Document, Redaction, Version
from neosiand.model.messages import Message
from neosiand.model.turns import Projection, Turn, TurnRedaction
from neosiand.protocol.errors import CODES

DIALECT = "https://json-schema.org/draft/2020-12/schema"


class DocsRequest(Request):
    topic: str | None = None


class SchemaRequest(Request):
    name: Literal["state", "changes", "operations", "tools", "errors"]


class Reference:
    def __init__(self, table: Callable[[], Table]) -> None:
        self._table = table

    @operation("docs", Access.READ, fresh=False)
    def docs(self, caller: Caller, request: DocsRequest) -> Answer:
        return Answer(manual.page(request.topic)["body"]) if request.topic else as_json(manual.contents())

    @operation("schema", Access.READ, fresh=False)
    def schema(self, caller: Caller, request: SchemaRequest) -> dict[str, Any]:
        match request.name:
            case "errors":
                return {"errors": [{"code": code, "meaning": meaning} for code, meaning in CODES.items()]}
            case "tools":
                found = tools.definitions(self._table())
                return {
                    "tools": [{"name": t.name, "description": t.description, "inputSchema": t.schema} for t in found]
                }
            case "operations":
                operations = self._table().operations.values()
                kinds = [kind for each in operations for kind in (each.request, each.result)]
                schemas, shared = msgspec.json.schema_components(kinds)
                pairs = zip(operations, schemas[::2], schemas[1::2], strict=True)
                table = {o.name: {"access": o.access.value, "request": given, "result": got} for o, given, got in pairs}
                return {"$schema": DIALECT, "operations": table, "$defs": shared}
        state = [Document, Version, Redaction, Turn, Projection, TurnRedaction, Message]
        schemas, shared = msgspec.json.schema_components(state if request.name == "state" else [Change])
        return {"$schema": DIALECT, "anyOf": schemas, "$defs": shared}
