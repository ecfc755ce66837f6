"""Gemini CLI's hooks."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar

import attrs

from agentsensors import ToolCall, ToolResult
from agentsensors.adapters._hooks.host import (
    Host,
    Moment,
    Payload,
    Reply,
    blocks_text,
    is_text_block,
    specific,
)

_UNTRUSTED = re.compile(r"(<untrusted_context[^>\n]*>\n)(.*)(\n</untrusted_context>)", re.DOTALL)
# The lines that follow a command's output. Each is there only if it has something to say.
_STATUS = re.compile(
    r"(?:\nExit Code: (-?\d+))?(\nSignal: \w+)?"
    r"(?:\nBackground PIDs: [\d, ]+)?(?:\nProcess Group PGID: \d+)?\Z"
)
_STATUS_LENGTH = 1000
# What Gemini CLI has the model say after the summary that replaces its history.
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
# A replacement reaches the model in the field for errors, so it has to say that it is none.
_RAN = "[The tool ran without error. This is its output, as agentsensors passes it on.]\n"


class Gemini(Host):
    events: ClassVar[Mapping[str, Moment]] = {
        "SessionStart": "start",
        "BeforeTool": "before",
        "AfterTool": "after",
        "BeforeModel": "turn",
        "PreCompress": "compact",
        "AfterAgent": "stop",
    }
    shell = "run_shell_command"
    root_variable = "GEMINI_PROJECT_DIR"
    settings_file = ".gemini/settings.json in the project, or ~/.gemini/settings.json"

    def call(self, payload: Payload) -> ToolCall:
        call = super().call(payload)
        match payload.get("mcp_context"):
            case {"server_name": str(server), "tool_name": str(tool)}:
                return attrs.evolve(call, name=f"mcp__{server}__{tool}")  # as the catalogue spells it
        return call

    def result(self, payload: Payload) -> ToolResult:
        _, text, _, code = self._split(payload)
        return ToolResult(text, is_error=bool(code or _response(payload).get("error")), exit_code=code)

    def refuse(self, text: str) -> Reply:
        return {"decision": "deny", "reason": text}

    def change(self, arguments: Mapping[str, object]) -> Reply:
        return specific("BeforeTool", tool_input=arguments)

    def replace(self, payload: Payload, original: ToolResult, text: str) -> Reply | None:
        content = _response(payload).get("llmContent")
        if not (isinstance(content, str) or (isinstance(content, list) and all(map(is_text_block, content)))):
            return None  # only text can take a result's place, and the images would be lost
        head, _, tail, _ = self._split(payload)
        # The output stays inside Gemini's warning that it is untrusted, and cannot close that warning.
        text = text.replace("</untrusted_context>", "&lt;/untrusted_context&gt;") if head else text
        return self.refuse(f"{'' if original.is_error else _RAN}{head}{text}{tail}")

    def go_on(self, reason: str) -> Reply:
        return self.refuse(reason)

    def summary(self, payload: Payload) -> str | None:
        texts = [str(one.get("content")) for one in payload.get("llm_request", {}).get("messages", [])]
        return next((text for text, answer in pairwise(texts) if answer == _AFTER_SUMMARY), None)

    def may_not_compact(self, payload: Payload) -> bool:
        # It is sent before every request, and only then does Gemini CLI look at the size of the history.
        return payload.get("trigger") == "auto"

    def _split(self, payload: Payload) -> tuple[str, str, str, int | None]:
        """What Gemini CLI put before the tool's own text, that text, what it put after, and the exit code."""
        content = _response(payload).get("llmContent")
        text = (
            content if isinstance(content, str) else blocks_text(content if isinstance(content, list) else [])
        )
        wrapped = _UNTRUSTED.fullmatch(text)
        head, text, tail = wrapped.groups() if wrapped else ("", text, "")
        if payload["tool_name"] != self.shell or not text.startswith("Output: "):
            return head, text, tail, None
        status = _STATUS.search(text, max(len(text) - _STATUS_LENGTH, 0))
        assert status  # every part is optional
        code = int(status[1]) if status[1] else None if status[2] else 0
        return f"{head}Output: ", text[len("Output: ") : status.start()], status[0] + tail, code


def _response(payload: Payload) -> Payload:
    response = payload.get("tool_response")
    return response if isinstance(response, dict) else {"llmContent": response}
