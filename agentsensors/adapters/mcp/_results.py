"""Translates between a `ToolResult` and the JSON of MCP's `CallToolResult`."""

import json
from typing import Any, TypeAlias

from agentsensors import ToolResult
from agentsensors.adapters._media import attachments
from agentsensors.adapters.mcp._structured import restructured
from agentsensors.hosting import encodable, media_blocks, to_result, with_exit_code

Json: TypeAlias = dict[str, Any]

_NO_FIT = (
    "[The tool itself reported no error. This result is marked as one only because, in this form,"
    " it cannot fit the tool's output schema.]"
)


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
    exit_code = to_result(data if isinstance(data, dict) else None).exit_code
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
    if schema is None or result.is_error:
        return reply
    # An error is the one result that a client does not check against the schema.
    return reply | {"content": [*reply["content"], _text_block(_NO_FIT)], "isError": True}


def write_result(result: ToolResult) -> Json:
    """A result that no MCP server made."""
    media = [block for block in media_blocks(result.value) if block["type"] == "audio"]
    for block in attachments(result, "anthropic"):
        match block:
            case {"type": "image", "source": {"media_type": kind, "data": data}}:
                media.append({"type": "image", "mimeType": kind, "data": data})
    content = [_text_block(encodable(with_exit_code(result))), *media]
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
    return [one for one in blocks if (one.get("annotations") or {}).get("audience") != ["user"]] or blocks


def _with_text(reply: Json, text: str) -> list[Json]:
    """The first block of text takes all of it. Images and the like stay where they were."""
    blocks = _text_blocks(reply)
    if not blocks:
        return [_text_block(text), *reply["content"]]
    first, merged = blocks[0], set(map(id, blocks[1:]))
    change = {"text": text} if first["type"] == "text" else {"resource": first["resource"] | {"text": text}}
    return [one | change if one is first else one for one in reply["content"] if id(one) not in merged]
