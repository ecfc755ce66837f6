"""What differs between hosts. The defaults are the protocol that Claude Code and Codex share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeAlias

from agentsensors import ToolCall, ToolResult

Payload: TypeAlias = Mapping[str, Any]
Reply: TypeAlias = dict[str, Any]
Moment: TypeAlias = Literal["start", "before", "after", "turn", "compact", "stop"]


class Host:
    """Reads one host's payloads and writes its replies.

    Attributes:
        events: The moment of the conversation that each hook event marks.
        shell: The name of the shell tool.
        hides_failed_output: Whether hooks cannot replace the output of a command that fails.
        root_variable: The environment variable that names the project's folder, if there is one.
        settings_file: Where the settings go, with anything else that the user must do.
    """

    events: ClassVar[Mapping[str, Moment]]
    shell: ClassVar[str] = "Bash"
    hides_failed_output: ClassVar[bool] = False
    root_variable: ClassVar[str] = ""
    settings_file: ClassVar[str]

    def hook(self, command: str, *, blocking: bool) -> dict[str, Any]:
        """One hook of the settings. If it is `blocking`, a hook that cannot even start refuses the call."""
        # Status 2 refuses only together with a reason, and a process that was killed has printed none.
        refusal = " || { echo 'agentsensors: the hook failed, so the call was not run.' >&2; exit 2; }"
        return {"type": "command", "command": command + refusal * blocking}

    def call(self, payload: Payload) -> ToolCall:
        """The tool call that a payload is about."""
        arguments = payload.get("tool_input")
        arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
        return ToolCall(payload["tool_name"], arguments, id=payload.get("tool_use_id"))

    def result(self, payload: Payload) -> ToolResult:
        """What the tool returned."""
        raise NotImplementedError

    def refuse(self, text: str) -> Reply:
        """Keep the tool from running, and give the model `text`."""
        return specific("PreToolUse", permissionDecision="deny", permissionDecisionReason=text)

    def change(self, arguments: Mapping[str, Any]) -> Reply | None:
        """Run the tool with other arguments, or `None` if that would also approve the call."""
        return None

    def stand_in(self, payload: Payload, tool: str) -> Reply | None:
        """Run something harmless in place of a call to one of our tools, for the after hook to answer.

        With `None`, the answer has to go into a refusal.
        """
        return None

    def replace(self, payload: Payload, original: ToolResult, text: str) -> Reply | None:
        """Give the model `text` in place of the result, or `None` if the host does not allow that."""
        raise NotImplementedError

    def tell(self, payload: Payload, text: str) -> Reply:
        """Add `text` to the model's context."""
        return specific(payload["hook_event_name"], additionalContext=text)

    def go_on(self, reason: str) -> Reply:
        """Keep the agent from stopping."""
        return {"decision": "block", "reason": reason}

    def summary(self, payload: Payload) -> str | None:
        """The summary that stands for earlier history, for a host that shows compaction only in that way."""
        return None

    def may_not_compact(self, payload: Payload) -> bool:
        """Whether a compaction event also comes when nothing is compacted."""
        return False


def specific(event: str, **fields: Any) -> Reply:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def blocks_text(blocks: list[Any]) -> str:
    """The text of a list of content blocks, as MCP tools return it."""
    return "\n".join(block["text"] for block in blocks if is_text_block(block))


def is_text_block(block: object) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str)
