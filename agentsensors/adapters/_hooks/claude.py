"""Claude Code's hooks, which the Claude Agent SDK shares."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from agentsensors import ToolResult
from agentsensors.adapters._hooks.host import (
    Host,
    Moment,
    Payload,
    Reply,
    blocks_text,
    is_text_block,
    specific,
)

_FAILED = re.compile(r"Exit code (\d+)\n?")
# Claude Code numbers the lines of a file's text after the hooks have had it.
_RENUMBERED = "The numbers in the left margin count the lines of this shortened text, not those of the file."


class Claude(Host):
    events: ClassVar[Mapping[str, Moment]] = {
        "SessionStart": "start",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "after",
        "PostToolBatch": "turn",
        "PreCompact": "compact",
        "Stop": "stop",
        "SubagentStop": "stop",
    }
    hides_failed_output = True
    root_variable = "CLAUDE_PROJECT_DIR"
    settings_file = ".claude/settings.local.json in the project, or ~/.claude/settings.json"

    def hook(self, command: str, *, blocking: bool) -> dict[str, Any]:
        return {"type": "command", "command": command} | ({"onFailure": "block"} if blocking else {})

    def result(self, payload: Payload) -> ToolResult:
        if payload["hook_event_name"] == "PostToolUseFailure":
            error = str(payload.get("error", ""))
            if payload["tool_name"] == self.shell and (failed := _FAILED.match(error)):
                return ToolResult(error[failed.end() :], is_error=True, exit_code=int(failed[1]))
            return ToolResult(error, is_error=True)
        response: Any = payload.get("tool_response")
        match response:
            case {"isImage": True} | {"type": "image" | "pdf" | "parts"}:
                return ToolResult("", value=response)
            case {"stdout": str()} if payload["tool_name"] == self.shell:
                return _shell_result(response)
            case {"file": {"content": str(text)}} | {"mode": "content", "content": str(text)} | str(text):
                return ToolResult(text)
            case list():
                return ToolResult(blocks_text(response))
            case {"filePath": str()}:  # an edit: hooks get the whole file, but the model gets none of it
                return ToolResult("")
        return ToolResult(json.dumps(response, ensure_ascii=False))

    def change(self, arguments: Mapping[str, Any]) -> Reply:
        # With no permissionDecision, Claude Code checks the new arguments against the user's own rules.
        return specific("PreToolUse", updatedInput=arguments)

    def stand_in(self, payload: Payload, tool: str) -> Reply:
        return self.change({"command": "true", "description": f"agentsensors {tool}"})  # needs no permission

    def replace(self, payload: Payload, original: ToolResult, text: str) -> Reply | None:
        """Claude Code ignores a replacement unless it has the shape of the tool's own output."""
        output: object
        response: Any = payload.get("tool_response")
        match response:
            case {"isImage": True}:
                return None
            case {"stdout": str()} if payload["tool_name"] == self.shell:
                # With the path of a saved output left in, the model would get a preview in place of `text`.
                kept = {key: value for key, value in response.items() if not key.startswith("persisted")}
                output = kept | {"stdout": text, "stderr": ""}
            case {"file": {"content": str()} as file}:
                output = response | {"file": {**file, "content": text, "numLines": text.count("\n") + 1}}
                if not original.text.startswith(text.rpartition("\n")[0]):
                    return specific("PostToolUse", updatedToolOutput=output, additionalContext=_RENUMBERED)
            case {"mode": "content", "content": str()}:
                output = response | {"content": text}
            case str():
                output = text
            case list():
                output = [
                    {"type": "text", "text": text},
                    *(one for one in response if not is_text_block(one)),
                ]
            case _:
                return None
        return specific("PostToolUse", updatedToolOutput=output)


def _shell_result(response: Mapping[str, Any]) -> ToolResult:
    output = response["stdout"]
    if saved := response.get("persistedOutputPath"):  # then stdout has only the first 30,000 characters
        with suppress(OSError):
            output = Path(saved).read_text("utf-8", "replace")
    # A command that gets here has succeeded, unless it is still running or Claude Code excused its status.
    is_unknown = any(map(response.get, ["interrupted", "backgroundTaskId", "returnCodeInterpretation"]))
    text = "\n".join(filter(None, [output, response.get("stderr")]))
    return ToolResult(text, exit_code=None if is_unknown else 0)
