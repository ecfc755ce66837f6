"""A pipeline for an agent whose only tool is a shell."""

from collections.abc import Callable, Iterable

import attrs

from agentsensors import Pipeline, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters import _commands
from agentsensors.adapters._wire import Arguments, Function
from agentsensors.hosting import to_result

__all__ = ["Shell"]


class Shell:
    """One conversation, in which the pipeline's tools are commands such as `agentsensors read_output 3f2a`.

    Those commands are answered here, so agentsensors need not be installed where the shell runs.

    Args:
        pipeline: The middleware.
        tools: Further functions to offer as commands, such as `outline_tool(root)`.
        state: What `dispatch.state()` returned, to resume that conversation.

    Attributes:
        dispatch: The conversation's dispatcher, for its state and ledger.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        tools: Iterable[Function | ToolSpec] = (),
        state: Arguments | None = None,
    ) -> None:
        self.dispatch = pipeline.bind(tools, state=state)

    @property
    def instructions(self) -> str:
        """The pipeline's briefing and a description of the commands, for the system prompt."""
        return _commands.introduction(self.dispatch)

    def run(
        self,
        line: str,
        execute: Callable[[str], object],
        *,
        turn: str | int | None = None,
        pauses: tuple[type[BaseException], ...] = (),
    ) -> ToolResult:
        """Answer one line that the model wrote.

        Args:
            line: The line.
            execute: Runs a line in the real shell, and returns a `CompletedProcess`, a `ToolResult` or text.
            turn: Shared by the lines of one model reply.
            pauses: Exceptions of `execute` that no middleware may swallow, such as one that ends the task.
        """
        original = ""

        def run_in_shell(call: ToolCall) -> ToolResult:
            nonlocal original
            result = to_result(execute(call.args["command"]))
            original = result.text
            return result

        call = ToolCall("bash", {"command": line}, turn=turn)
        try:
            own = _commands.read_call(call, self.dispatch)
        except ValueError as error:
            return ToolResult(str(error), is_error=True)
        result = self.dispatch(own) if own else self.dispatch.relay(call, run_in_shell, pauses=pauses)
        return attrs.evolve(result, text=_commands.reword(result.text, self.dispatch, original, own))

    def forget(self) -> str:
        """As `Dispatcher.forget`, with any tool that the text names spelled as a command."""
        return _commands.reword(self.dispatch.forget(), self.dispatch)
