"""One client's MCP server: operations as tools, skills as prompts, notes as resources."""

import re
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import unquote

import mcp_types as types
import trio
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from msgspec.structs import astuple, replace

from neosiand import __version__
from neosiand.capture.identify import Identifier
from neosiand.core.caller import Caller
from neosiand.core.operations import Table
from neosiand.doors.mcp.transport import Lines
from neosiand.doors.tools import AGENT_ACCESS, INSTRUCTIONS, call_tool, definitions
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal

NAME = "neosian-memory"
SCHEME = "memory://"  # then a note's path with its leading slash
MARKDOWN = "text/markdown"
CONTEXT_SECONDS = 1.0
# The clients whose hooks give them the start context, by how the name that they announce begins.
HOOKED = {
    "claude-code": "claude-code",
    "codex": "codex",
    "cursor": "cursor",
    "muse": "muse-code",
    "pi": "pi",
    "opencode": "opencode",
}
_OUR_FAULTS = ("internal_error", "store_unavailable")

Context = ServerRequestContext[Any]
Page = types.PaginatedRequestParams | None


class Connection:
    def __init__(
        self, table: Table, caller: Caller, identifier: Identifier, agent: str | None, actor: str | None
    ) -> None:
        self._table, self._caller, self._identifier, self._actor = table, caller, identifier, actor
        self._agent = agent or (_agent(actor[4:]) if actor and actor.startswith("mcp:") else None)
        self._server: Server[Any] = Server(
            NAME,
            version=__version__,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
        )
        self._server.middleware[:] = [self._around]  # in place of the SDK's tracing
        self._options = self._server.create_initialization_options()

    async def serve(self, stream: trio.SocketStream) -> None:
        lines: Any = Lines(stream)
        async with stdio_server(lines, lines) as (reading, writing):
            await self._server.run(reading, writing, self._options)

    async def _around(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Learn the client's name, which each revision sends in its own place, and translate refusals."""
        client = (ctx.params or {}).get("clientInfo") or (ctx.meta or {}).get("io.modelcontextprotocol/clientInfo")
        if self._agent is None and isinstance(client, dict):
            self._agent = _agent(str(client.get("name", "")))
        if ctx.method in ("initialize", "server/discover"):
            self._server.instructions = self._options.instructions = await self._instructions(ctx)
        try:
            return await call_next(ctx)
        except Refusal as refusal:
            code = types.INTERNAL_ERROR if refusal.code in _OUR_FAULTS else types.INVALID_PARAMS
            raise MCPError(code, "; ".join(filter(None, [str(refusal), refusal.hint]))) from None

    async def _instructions(self, ctx: Context) -> str:
        if self._agent not in HOOKED.values():
            with trio.move_on_after(CONTEXT_SECONDS), suppress(Refusal):
                return f"{INSTRUCTIONS}\n\n{(await self._call(ctx, 'context')).text}"
        return INSTRUCTIONS

    def _who(self, ctx: Context) -> Caller:
        agent = self._agent or "stdio"
        session = self._identifier.session(agent, ctx.meta or {})
        actor = f"{agent}:{session}" if session else self._actor or f"mcp:{agent}"
        return replace(self._caller, session=session, actor=actor)

    async def _call(self, ctx: Context, operation: str, **arguments: object) -> Any:
        return await self._table.call(operation, arguments, self._who(ctx), allowed=AGENT_ACCESS)

    async def _list_tools(self, ctx: Context, params: Page) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_tools(self._table))

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            answer = await call_tool(self._table, params.name, params.arguments or {}, self._who(ctx))
            text, hint, failed = answer.text, answer.hint, False
        except Refusal as refusal:
            text, hint, failed = str(refusal), refusal.hint, True
        return types.CallToolResult(content=[_text(text), _text(hint)] if hint else [_text(text)], is_error=failed)

    async def _list_prompts(self, ctx: Context, params: Page) -> types.ListPromptsResult:
        prompts: dict[str, types.Prompt] = {}
        for skill in (await self._call(ctx, "skills")).skills:
            if not skill.error:  # of two with one name, the first is the one that loads
                prompts.setdefault(skill.name, types.Prompt(name=skill.name, description=skill.description))
        return types.ListPromptsResult(prompts=list(prompts.values()))

    async def _get_prompt(self, ctx: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        skill = await self._call(ctx, "skill", name=params.name)
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=_text(skill.text))])

    async def _list_resources(self, ctx: Context, params: Page) -> types.ListResourcesResult:
        notes, cursor = astuple(await self._call(ctx, "memory.list", cursor=params and params.cursor))
        resources = [
            types.Resource(uri=SCHEME + path, name=path, description=about or None, mime_type=MARKDOWN)
            for path, about in notes
        ]
        return types.ListResourcesResult(resources=resources, next_cursor=cursor)

    async def _list_templates(self, ctx: Context, params: Page) -> types.ListResourceTemplatesResult:
        about = "A note by its mount and path, such as project/notes/deploy"
        note = types.ResourceTemplate(
            uri_template=SCHEME + "/{+path}", name="note", description=about, mime_type=MARKDOWN
        )
        return types.ListResourceTemplatesResult(resource_templates=[note])

    async def _read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if not params.uri.startswith(SCHEME):
            raise Refusal("not_found", f"no resource {params.uri[:200]!r}", f"write it like {SCHEME}/project/notes/a")
        note = await self._call(ctx, "memory.read", path=unquote(params.uri.removeprefix(SCHEME)))
        contents = types.TextResourceContents(uri=params.uri, text=_encodable(note.text), mime_type=MARKDOWN)
        return types.ReadResourceResult(contents=[contents])


@cache
def _tools(table: Table) -> list[types.Tool]:
    tools = []
    for tool in definitions(table):
        hints = types.ToolAnnotations(read_only_hint=tool.read_only, open_world_hint=False)
        if tool.read_only:
            hints.idempotent_hint = True
        else:
            hints.destructive_hint = tool.destructive
        always = {"anthropic/alwaysLoad": True}  # or Claude Code hides the tool behind a search
        tools.append(
            types.Tool(
                name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints, _meta=always
            )
        )
    return tools


def _agent(announced: str) -> str | None:
    name = names.slug(announced.lower())
    return next((agent for start, agent in HOOKED.items() if re.match(rf"{start}\b", name)), name or None)


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=_encodable(text))


def _encodable(text: str) -> str:
    """An inherited store may hold lone surrogates, on which the SDK's writer would end the connection."""
    return text.encode(errors="replace").decode()
