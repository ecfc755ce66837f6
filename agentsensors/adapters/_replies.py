"""Tells when a model's reply ended early, in which case none of its calls may run.

The calls that did arrive may be half of a change that only makes sense whole. Worse, clients mend a cut
JSON string, so half of a file can look like all of it.
"""

from typing import Any

from agentsensors import ToolResult
from agentsensors.adapters._wire import field

# As Anthropic, OpenAI, Gemini, Bedrock and Ollama spell them, and frameworks pass them on.
_REASON_FIELDS = ("stop_reason", "finish_reason", "stopReason", "done_reason")
_OUT_OF_TOKENS = {"max_tokens", "length", "max_output_tokens", "model_context_window_exceeded"}
_INTERRUPTED = {"content_filter", "refusal", "schema_enforcement_failed", "server_timeout"}
# The status of an OpenAI response, or of an item in one.
_UNFINISHED = {"incomplete", "failed", "cancelled"}


def cut_off(*parts: Any) -> ToolResult | None:
    """The answer to every call of a reply that ended early, or `None` if nothing says that it did.

    Args:
        parts: The reply, and whichever of its parts or metadata may say why it ended.
    """
    for part in parts:
        reasons = [field(part, name) for name in _REASON_FIELDS]
        reasons += [field(field(part, "incomplete_details"), "reason"), field(part, "status")]
        for reason in (one.lower() for one in reasons if isinstance(one, str)):
            if reason in _OUT_OF_TOKENS:
                return _answer("reached its token limit", "Send them again in smaller steps.")
            if reason in _INTERRUPTED | _UNFINISHED:
                return _answer(f"ended early ({reason})", "Send again those that you still need.")
    return None


def _answer(what_happened: str, next_step: str) -> ToolResult:
    text = f"Error: your reply {what_happened}, so none of its tool calls ran. {next_step}"
    return ToolResult(text, is_error=True)
