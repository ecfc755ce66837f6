"""Codex CLI's hooks."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from agentsensors import ToolResult
from agentsensors.adapters._hooks.host import Host, Moment, Payload, Reply, blocks_text, is_text_block

# Codex records at most 64 KiB of a command's output, so this holds the last few commands.
_TRANSCRIPT_TAIL = 1 << 20


class Codex(Host):
    events: ClassVar[Mapping[str, Moment]] = {
        "SessionStart": "start",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PreCompact": "compact",
        "Stop": "stop",
        "SubagentStop": "stop",
    }
    settings_file = (
        ".codex/hooks.json in the project, or ~/.codex/hooks.json. Codex skips hooks until you trust them: "
        "start it, and review them under /hooks"
    )

    def result(self, payload: Payload) -> ToolResult:
        response: Any = payload.get("tool_response")
        match response:
            case str() if payload["tool_name"] == self.shell:
                record = _recorded_command(payload)
                text = max(response, str(record.get("aggregated_output") or ""), key=len)
                code = record.get("exit_code")
                return ToolResult(text, is_error=bool(code), exit_code=code if type(code) is int else None)
            case str():
                return ToolResult(response)
            case {"content": list(blocks)}:
                return ToolResult(blocks_text(blocks), is_error=bool(response.get("isError")))
        return ToolResult(json.dumps(response, ensure_ascii=False))

    def replace(self, payload: Payload, original: ToolResult, text: str) -> Reply | None:
        match payload.get("tool_response"):
            case {"content": list(blocks)} if not all(map(is_text_block, blocks)):
                return None  # only text can take a result's place, and the images would be lost
        # The reason replaces the whole result, Codex's own line with the exit code included.
        status = "" if original.exit_code is None else f"Process exited with code {original.exit_code}\n"
        return {"decision": "block", "reason": f"{status}{text}" or "(no output)"}


def _recorded_command(payload: Payload) -> Mapping[str, Any]:
    """The transcript's record of a command, which has the exit code that hooks lack, and more of the output.

    The transcript's format is Codex's own affair, so anything unexpected means that there is no record.
    """
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        with Path(payload["transcript_path"]).open("rb") as transcript:
            transcript.seek(max(transcript.seek(0, os.SEEK_END) - _TRANSCRIPT_TAIL, 0))
            lines = transcript.read().splitlines()
        for line in reversed(lines):
            if b'"CommandExecution"' in line and payload["tool_use_id"].encode() in line:
                item: Mapping[str, Any] = json.loads(line)["payload"]["item"]
                if item["id"] == payload["tool_use_id"]:
                    return item
    return {}
