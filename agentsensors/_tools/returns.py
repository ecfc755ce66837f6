"""Turns whatever a tool returned into a `ToolResult`, and finds a log wrapped inside one."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from agentsensors._protocol import ToolResult
from agentsensors._tools.specs import Arguments, Json

_EXIT_KEYS = ("exit_code", "returncode", "return_code", "exitCode", "exit_status", "rc", "retcode")
_LOG_KEYS = ("stdout", "stderr", "output", "log", "logs", "result", "text", "content")
_DEEPEST_LOG = 4
_FAILURE = re.compile(r"\s*+(?:<\w*error>|(?:\w*error|failed|failure|refused)(?:[:\s]|\.?\Z))", re.IGNORECASE)
_FAILED_RUN = re.compile(r'\{"summary": ?\{"verdict": ?"(?!passed)')
# A record that only looks like a text block has fields besides these, which its text alone would lose.
_TEXT_FIELDS = frozenset({"type", "text", "annotations", "meta", "_meta", "cache_control", "citations"})


def to_result(value: object) -> ToolResult:
    """The result for text, bytes, JSON data, a finished process, a `ToolResult` or any other object."""
    if isinstance(value, ToolResult):
        return value
    if isinstance(value, str):
        return ToolResult(value, value=value)
    if isinstance(value, bytes | bytearray):
        text = decode(bytes(value))
        if "\0" in text[:1024]:
            text = f"[{len(value)} bytes of binary data]"
        return ToolResult(text, value=value)
    if value is None:
        return ToolResult("")
    import subprocess  # only now, since a hook's results never get this far

    if isinstance(value, subprocess.CompletedProcess):
        return _process_result(value)
    if blocks := _content_blocks(value):
        text = "\n".join(block["text"] for block in blocks if _is_text(block))
        if attached := media_blocks(blocks):
            text = text or f"[{len(attached)} attached]"
        is_error = getattr(value, "is_error", None) or getattr(value, "isError", None)
        return ToolResult(text, is_error=bool(is_error), value=value)
    text = _json_text(value)
    exit_code = _exit_code(value if isinstance(value, Mapping) else _json_object(text))
    return ToolResult(text, exit_code=exit_code, value=value)


def error_result(tool: str, error: Exception) -> ToolResult:
    """The result for a tool that raised. A process's output is kept, since it says what went wrong."""
    import subprocess

    if isinstance(error, subprocess.CalledProcessError):
        return _process_result(error)
    text = f"Error: {tool} raised {type(error).__name__}: {error}"
    if isinstance(error, subprocess.TimeoutExpired):
        text = _joined([error.stdout, error.stderr, text])
    return ToolResult(text, is_error=True, value=error)


def media_blocks(value: object) -> list[Json]:
    """The blocks other than text, such as images, in a tool's content blocks. Other data has none."""
    return list(filter(_is_attachment, _content_blocks(value)))


def with_exit_code(result: ToolResult) -> str:
    """The result's text, and a last line with a failing exit code unless the text shows the failure."""
    code = result.exit_code
    text = result.text
    if not code or text == _no_output(code) or _FAILED_RUN.match(text) or _exit_code(_json_object(text)):
        return text
    return _joined([text, f"[exit code {code}]"])


def reports_failure(result: ToolResult) -> bool:
    """Whether a tool's short answer tells of a failure, as `Error: not found` or `{"ok": false}` do."""
    fields = _json_object(result.text)
    return bool(
        result.is_error
        or result.exit_code
        or result.value is False
        or _FAILURE.match(result.text)
        or any(fields.get(key) is False for key in ("ok", "success", "applied"))
        or any(fields.get(key) for key in ("error", "errors", "is_error", "isError"))
        or _FAILURE.match(str(fields.get("status")))
    )


def decode(data: bytes) -> str:
    """Text from UTF-8, or from the marked UTF-16 that PowerShell writes. Invalid bytes become U+FFFD."""
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf_16 else "utf-8-sig", "replace")


class Log(NamedTuple):
    """A process's output, with any other fields of the object that it came wrapped in."""

    text: str
    exit_code: int | None
    other_fields: Arguments


def find_log(result: ToolResult) -> Log:
    """The log in a result: its whole text, or the streams of a JSON object like `{"stdout": ...}`.

    A stream is a string with a usual name, or with several lines, at any depth.
    """
    streams = []
    others = {}
    exit_code = result.exit_code
    for path, value in _leaves(_json_object(result.text), ()):
        if isinstance(value, str) and (path[-1] in _LOG_KEYS or "\n" in value):
            streams.append(value)
        elif path[-1] in _EXIT_KEYS and type(value) is int and exit_code in (None, value):
            exit_code = value
        else:
            others[".".join(path)] = value
    if not streams:
        return Log(result.text, result.exit_code, {})
    return Log(_joined(streams), exit_code, others)


def _leaves(fields: Arguments, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value with the keys that lead to it. Standard error comes last, as in a process's result."""
    for key in sorted(fields, key=lambda key: key in ("stderr", "err")):
        if isinstance(value := fields[key], dict) and value and len(above) < _DEEPEST_LOG:
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def _process_result(process: Any) -> ToolResult:
    code = process.returncode
    text = _joined([process.stdout, process.stderr]) or (_no_output(code) if code else "")
    return ToolResult(text, is_error=code != 0, exit_code=code, value=process)


def _no_output(code: int) -> str:
    return f"No output; exit code {code}."


def _joined(streams: Sequence[str | bytes | None]) -> str:
    text = ""
    for stream in filter(None, streams):
        if text and not text.endswith("\n"):
            text += "\n"
        text += decode(stream) if isinstance(stream, bytes) else stream
    return text


def _exit_code(fields: Mapping[Any, Any]) -> int | None:
    return next((fields[key] for key in _EXIT_KEYS if type(fields.get(key)) is int), None)


def _json_object(text: str) -> Json:
    if not text[:64].lstrip().startswith("{"):
        return {}
    try:
        return dict(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _json_text(value: object) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError, RecursionError):
        return str(value)
    return str(json.loads(text)) if text.startswith('"') else text


def _plain(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return to_result(value).text
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if hasattr(type(value), "__dataclass_fields__"):
        return {name: getattr(value, name) for name in type(value).__dataclass_fields__}
    if hasattr(type(value), "model_dump"):
        return value.model_dump()
    return str(value)


def _content_blocks(value: Any) -> list[Json]:
    """The blocks of a block, a list of blocks or an MCP `CallToolResult`. Other data has none."""
    if type(value).__name__ == "CallToolResult":
        value = value.content
    blocks = []
    for block in value if isinstance(value, list) else [value]:
        if hasattr(type(block), "model_dump") and hasattr(block, "type"):  # as the MCP SDK's blocks are
            block = block.model_dump(exclude_none=True, by_alias=True)
        if not (_is_text(block) or _is_attachment(block)):
            return []
        blocks.append(block)
    return blocks


def _is_text(block: object) -> bool:
    match block:
        case {"type": "text" | "input_text", "text": str(), **others}:
            return others.keys() <= _TEXT_FIELDS
    return False


def _is_attachment(block: object) -> bool:
    match block:
        case (
            {"type": "image" | "document", "source": {"type": "base64" | "url" | "file" | "text" | "content"}}
            | {"type": "image_url", "image_url": {"url": str()}}
            | {"type": "input_image" | "input_file" | "browser_state"}
            | {"type": "input_audio", "input_audio": dict()}
            | {"type": "file", "file": dict()}
            | {"type": "tool_reference", "tool_name": str()}
            | {"type": "search_result", "source": str(), "content": list()}
            | {"type": "image" | "audio", "data": str(), "mimeType": str()}
        ):
            return True
    return False
