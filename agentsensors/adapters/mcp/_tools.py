"""A server's tools and their results as they look from in front of a pipeline, in the protocol's JSON."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from agentsensors import Dispatcher, Halt, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters._history import check_needs_no_history, declares
from agentsensors.adapters._hosting import descriptions
from agentsensors.adapters._wire import Function, Json, attachments, field, flagged_text, map_strings, parsed
from agentsensors.adapters.mcp._structured import fits, restructured
from agentsensors.hosting import encodable, media_blocks, to_result

_PREFIX = "server_"
_NO_FIT = (
    "[The tool itself reported no error. This result is marked as one only because, in this form,"
    " it cannot fit the tool's output schema.]"
)


class PassOn(Exception):
    """Carries a reply that is no tool's result, such as a request for input, past the middleware."""


def describe(spec: ToolSpec) -> Json:
    """A tool as `tools/list` gives it."""
    hints = {"annotations": {"readOnlyHint": True}} if spec.read_only else {}
    return {"name": spec.name, "description": spec.description, "inputSchema": spec.parameters, **hints}


class ServerTools:
    """One conversation with one server, whose client may send its calls all at once.

    Attributes:
        added: The pipeline's own tools, such as `read_output`.
    """

    def __init__(self, dispatch: Dispatcher) -> None:
        check_needs_no_history(dispatch.middleware, "MCP")
        self.added = {spec.name: spec for spec in dispatch.tools_for(())}
        self._dispatch = dispatch
        self._in_order = asyncio.Lock()
        self._listed: Json = {}

    async def answer(self, call: ToolCall, run: Callable[[ToolCall], Awaitable[ToolResult]]) -> ToolResult:
        """A call that arrives after one to the pipeline's own tools, such as a plan, waits for it."""
        try:
            async with self._in_order:
                if call.name in self.added:
                    return await run(call)
            return await run(call)
        except Halt as halt:  # a server cannot stop its client's loop, so it can only tell the model
            return ToolResult(f"Stop, and tell the user: {halt}", is_error=True)

    def learn(self, tools: Sequence[Json]) -> list[Json]:
        """Note the server's tools, and give each with the name and description to offer it under.

        None is hidden, whatever the middleware ask: many clients list the tools only once.
        """
        offered = [dict(tool) for tool in tools]
        for tool in offered:
            if tool["name"] in self.added:
                tool["name"] = _PREFIX + tool["name"]
        self._listed = {one["name"]: tool for one, tool in zip(offered, tools, strict=True)}
        # This is also how the pipeline learns which tools declare that they only read.
        texts = descriptions(self._dispatch, offered)
        for tool in offered:
            if text := texts.get(tool["name"]):
                tool["description"] = text
        return offered

    def knows(self, name: str) -> bool:
        return name in self._listed or name in self.added

    async def call(self, call: ToolCall, run: Function) -> Json:
        """The result for the client. `run` calls the server with a tool's name and arguments.

        Raises:
            PassOn: From `run`.
        """
        seen = None
        schema = field(self._listed, call.name, "outputSchema")

        async def handler(call: ToolCall) -> ToolResult:
            nonlocal seen
            reply = await run(field(self._listed, call.name, "name") or call.name, call.args)
            if (safe := self.redacted(reply)) != reply:
                reply = safe
                if schema and not fits(reply.get("structuredContent"), schema):
                    reply = _without_data(reply)
            seen = read_result(reply)
            return seen

        result = await self.answer(call, partial(self._dispatch.arelay, run=handler, pauses=(PassOn,)))
        return await asyncio.to_thread(rewrite_result, result, seen, schema)

    def redacted(self, data: Any) -> Any:
        """A part of a message as the pipeline's redactors leave it. Middleware see only a result's text."""
        if not declares(self._dispatch.middleware, "redacts"):
            return data
        match data:
            case {"type": "image" | "audio", "mimeType": _} | {"uri": _, "blob": _}:  # bytes, in base 64
                return data
            case {"structuredContent": dict() | list() as content}:
                # As JSON too, for a redactor that knows a secret by its key.
                content = map_strings(content, self._dispatch.redact)
                content = parsed(self._dispatch.redact(json.dumps(content, ensure_ascii=False)))
                return self.redacted(data | {"structuredContent": None}) | {"structuredContent": content}
            case dict():
                return {key: self.redacted(item) for key, item in data.items()}
            case list():
                return list(map(self.redacted, data))
        return map_strings(data, self._dispatch.redact)


def read_result(reply: Json) -> ToolResult:
    """What the middleware see of a server's result. Its `value` is `reply` itself."""
    text = "\n".join(_text_of(block) or "" for block in _text_blocks(reply))
    data = reply.get("structuredContent")
    if data is not None:
        written = json.dumps(data, ensure_ascii=False)
        # The text should repeat the data, but some servers give only a summary there, or nothing.
        if not text:
            text = written
        elif len(written) > 3 * len(text) + 1000:
            fields = data if isinstance(data, dict) else {"result": data}
            text = json.dumps({"_text": text} | fields, ensure_ascii=False)
    exit_code = to_result(data).exit_code
    return ToolResult(text, is_error=reply.get("isError") is True, exit_code=exit_code, value=reply)


def rewrite_result(result: ToolResult, seen: ToolResult | None, schema: Any) -> Json:
    """The server's own result, changed as little as the pipeline's answer allows.

    Args:
        seen: What `read_result` gave, or `None` if the tool did not run.
        schema: The tool's output schema, or `None`.
    """
    original: Json = seen.value if seen else {}
    is_the_servers = result.value is original
    if seen and is_the_servers and (result.text, result.is_error) == (seen.text, seen.is_error):
        return original
    text = encodable(result.text)
    if is_the_servers:
        reply: Json = original | {"content": _with_text(original, text), "isError": result.is_error}
    else:
        reply = original | write_result(result)
    data = reply.pop("structuredContent", None)
    if data is None and (schema is None or result.is_error):
        return reply
    if (data := restructured(data, schema, seen.text if seen else "", text)) is not None:
        return reply | {"structuredContent": data}
    if schema is None:
        return reply
    return _without_data(reply)


def _without_data(reply: Json) -> Json:
    """An error is the one result that a client does not check against the schema."""
    reply.pop("structuredContent", None)
    if reply.get("isError"):
        return reply
    return reply | {"content": [*reply["content"], _text_block(_NO_FIT)], "isError": True}


def write_result(result: ToolResult) -> Json:
    """A result that no MCP server made."""
    media = [block for block in media_blocks(result.value) if block["type"] == "audio"]
    for block in attachments(result, "anthropic"):
        match block:
            case {"type": "image", "source": {"media_type": kind, "data": data}}:
                media.append({"type": "image", "mimeType": kind, "data": data})
    content = [_text_block(flagged_text(result)), *media]
    return {"content": content, "isError": result.is_error, "resultType": "complete"}


def _text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _text_of(block: object) -> str | None:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
    return None


def _text_blocks(reply: Json) -> list[Json]:
    """The blocks of text for the model. Some servers add a copy that is marked for the user alone."""
    blocks = [block for block in reply["content"] if _text_of(block) is not None]
    return [one for one in blocks if field(one, "annotations", "audience") != ["user"]] or blocks


def _with_text(reply: Json, text: str) -> list[Json]:
    """The first block of text takes all of it. Images and the like stay where they were."""
    blocks = _text_blocks(reply)
    if not blocks:
        return [_text_block(text), *reply["content"]]
    first = blocks[0]
    merged = set(map(id, blocks[1:]))
    content = [one for one in reply["content"] if id(one) not in merged]
    change: Json = {"text": text}
    if first["type"] != "text":
        change = {"resource": first["resource"] | change}
    content[content.index(first)] = first | change
    return content
