"""mini-swe-agent: its `DefaultAgent`, with each command going through a pipeline."""

from collections.abc import Iterable
from functools import partial
from typing import Any, cast

import attrs

from agentsensors import Context, Dispatcher, Flow, Pipeline, TokenBudget, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters._hosting import needs
from agentsensors.adapters._wire import Function, Json
from agentsensors.adapters.shell import Shell

with needs("mini-swe-agent>=2.4", extra="mini-swe-agent"):
    from minisweagent import Environment, Model
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.exceptions import InterruptAgentFlow, Submitted

__all__ = ["SensorAgent"]

# Spelling a marker as a command makes it a little longer.
_ROOM_FOR_WORDING = 300


class SensorAgent(DefaultAgent):
    """An agent whose commands go through `pipeline`. Each `run` is a conversation.

    While the pipeline has an objection, that is the output of the command that would submit the task.

    To use another agent's behaviour, list both: `class Agent(SensorAgent, InteractiveAgent)`.

    Args:
        model: As for `DefaultAgent`.
        env: As for `DefaultAgent`.
        pipeline: The middleware.
        tools: Further functions to offer as commands, such as `outline_tool(root)`.
        max_characters: The length from which your observation template drops the middle of an output, or
            `None` if it never does. Longer output is cut first, so that it can be read back.
        options: As for `DefaultAgent`.
    """

    def __init__(
        self,
        model: Model,
        env: Environment,
        *,
        pipeline: Pipeline,
        tools: Iterable[Function | ToolSpec] = (),
        max_characters: int | None = 10_000,
        **options: Any,
    ) -> None:
        super().__init__(model, env, **options)
        if max_characters:
            pipeline = Pipeline(_TemplateLimit(max_characters), pipeline, observe=pipeline.observe)
        self._new_shell = partial(Shell, pipeline, tools=tuple(tools))
        self._shell = self._new_shell()

    @property
    def dispatch(self) -> Dispatcher:
        """The dispatcher of the latest run, for its state and ledger."""
        return self._shell.dispatch

    def run(self, task: str = "", **variables: Any) -> Json:
        self._shell = self._new_shell()
        return super().run(task, **variables)

    def add_messages(self, *messages: Json) -> list[Json]:
        """The first messages of a run gain one with the pipeline's briefing and commands."""
        if not self.messages and (text := self._shell.instructions):
            messages = (*messages, self.model.format_message(role="user", content=text))
        return super().add_messages(*messages)

    def execute_actions(self, message: Json) -> list[Json]:
        # Standing in for the environment, only here, leaves a subclass's confirmations as they are.
        env = self.env
        self.env = cast("Environment", _StandIn(env, partial(self._execute, env, self.dispatch.new_turn())))
        try:
            return super().execute_actions(message)
        finally:
            self.env = env

    def _execute(self, env: Environment, turn: str, action: Json) -> Json:
        output: Json = {"exception_info": ""}

        def execute(line: str) -> ToolResult:
            output.update(env.execute({**action, "command": line}))
            code = output["returncode"]
            return ToolResult(output["output"], is_error=code != 0, exit_code=code)

        line = action.get("command", "")
        try:
            result = self._shell.run(line, execute, turn=turn, pauses=(InterruptAgentFlow,))
        except Submitted:
            if not (objection := self.dispatch.objection()):
                raise
            result = ToolResult(objection, is_error=True)
        return {"returncode": int(result.is_error), **output, "output": result.text}


@attrs.frozen
class _TemplateLimit:
    """A budget in characters. It hides its `count`, so that the ledger goes on counting tokens."""

    characters: int
    name = "max_characters"
    cuts = True
    on_fault = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        limit = max(self.characters - _ROOM_FOR_WORDING, self.characters // 2)
        return TokenBudget(per_result=limit, count=len)(call, context)


@attrs.frozen
class _StandIn:
    """An environment with another `execute`."""

    _env: Environment
    execute: Function

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)
