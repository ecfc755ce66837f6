"""The Claude Agent SDK: a pipeline runs in your process, from the SDK's hooks."""

import dataclasses
import logging
import os
import shlex
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from agentsensors import Dispatcher, PendingCall, Pipeline, ToolCall, ToolResult
from agentsensors.adapters._capture import WITHHELD, Capture, write_prelude
from agentsensors.adapters._clis import Claude, Payload, Reply
from agentsensors.adapters._history import check_needs_no_history
from agentsensors.adapters._hooks import HookSession, HostLimit
from agentsensors.adapters._hosting import needs
from agentsensors.adapters._wire import Arguments, Json

with needs("claude-agent-sdk>=0.2.205", extra="claude-agent-sdk"):
    import anyio
    from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, create_sdk_mcp_server, tool
    from jsonschema import Draft202012Validator

__all__ = ["Sensors"]

logger = logging.getLogger("agentsensors")

_SERVER = "agentsensors"
_PREFIX = f"mcp__{_SERVER}__"


class Sensors:
    """A pipeline, and the conversations that have gone through it. They are kept for as long as it is.

    Args:
        pipeline: The middleware.

    Raises:
        ValueError: The pipeline has a `RepeatFilter`. Claude Code clears old results and tells no hook.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        check_needs_no_history(pipeline.middleware, "Claude Code")
        self._pipeline = Pipeline(HostLimit(), pipeline, observe=pipeline.observe)
        self._sessions: dict[object, _LiveSession] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="agentsensors-")

    def attach(self, options: ClaudeAgentOptions | None = None) -> ClaudeAgentOptions:
        """A copy of `options` with the pipeline's hooks and tools added. Your own stay.

        Raises:
            ValueError: `options.mcp_servers` is a file, to which no server can be added.
        """
        options = options or ClaudeAgentOptions()
        if not isinstance(options.mcp_servers, dict):
            raise ValueError("Give mcp_servers as a dict, so that the pipeline's tools can be added to it.")
        root = Path(options.cwd or ".").absolute()

        async def hook(payload: Any, tool_use_id: str | None, context: object) -> Any:
            session = self._session(payload["session_id"], payload.get("agent_id"))
            session.root = root
            session.loop = anyio.lowlevel.current_token()
            reply = await anyio.to_thread.run_sync(session.answer, payload)
            return {name.replace("continue", "continue_"): value for name, value in reply.items()}

        hooks: dict[Any, list[HookMatcher]] = dict(options.hooks or {})
        for event, moment in Claude.events.items():
            if event != "SessionStart":  # the SDK calls no Python hook that early
                ours = HookMatcher(hooks=[hook], on_failure="block" if moment == "before" else None)
                hooks[event] = [*hooks.get(event, []), ours]
        specs = self._pipeline.open().tools
        tools = [tool(spec.name, spec.description, spec.parameters)(_unanswered) for spec in specs]
        return dataclasses.replace(
            options,
            hooks=hooks,
            mcp_servers={**options.mcp_servers, _SERVER: create_sdk_mcp_server(_SERVER, tools=tools)},
            allowed_tools=[*options.allowed_tools, *(_PREFIX + spec.name for spec in specs)],
            env={**options.env, "CLAUDE_ENV_FILE": self._env_file(options)},
        )

    def dispatch(self, session_id: str, *, state: Arguments | None = None) -> Dispatcher:
        """A session's dispatcher, for its state and ledger.

        Args:
            session_id: The SDK's id for the session.
            state: What `Dispatcher.state()` returned, to go on from there when the SDK resumes the session.
        """
        return self._session(session_id, None, state).dispatch

    def _session(
        self, session_id: str, agent_id: str | None, state: Arguments | None = None
    ) -> "_LiveSession":
        key = (session_id, agent_id)
        if state is not None or key not in self._sessions:
            self._sessions[key] = _LiveSession(self._pipeline.open(state=state), Path(self._folder.name))
        return self._sessions[key]

    def _env_file(self, options: ClaudeAgentOptions) -> str:
        """A script for Claude Code to source before each command: the user's own, if any, and then ours."""
        own = (os.environ | options.env).get("CLAUDE_ENV_FILE")
        with tempfile.NamedTemporaryFile("w", dir=self._folder.name, delete=False, encoding="utf-8") as file:
            if own:
                file.write(f". {shlex.quote(own)}\n")
            file.write(write_prelude(Path(self._folder.name)))
        return file.name


async def _unanswered(arguments: object) -> Json:
    """A handler cannot tell which session calls it. The hooks can, and put their answer in its place."""
    return {"content": [{"type": "text", "text": "Error: the hooks of agentsensors did not answer."}]}


class _Records(Json):
    def put(self, key: str, value: Any) -> Any:
        old = self.pop(key, None)
        if value is not None:
            self[key] = value
        return old


class _LiveSession(HookSession):
    """A conversation in memory. Its hooks run on threads, and its middleware on the host's event loop."""

    host = Claude()
    loop: "anyio.lowlevel.EventLoopToken"

    def __init__(self, dispatch: Dispatcher, folder: Path) -> None:
        self.records = _Records()
        self.dispatch = dispatch
        self._folder = folder
        self._pipes: list[Path] = []

    def answer(self, payload: Payload) -> Reply:
        moment = self.host.events[payload["hook_event_name"]]
        if moment in ("turn", "stop"):
            self._drop_declined_calls()
        # The first prompt stands in for a start hook.
        if moment == "prompt" and self.dispatch.host_state.get("introduction") is None:
            return self.on_start(payload)
        return super().answer(payload)

    def own_call(self, call: ToolCall) -> ToolCall | None:
        if call.name.startswith(_PREFIX):
            return attrs.evolve(call, name=call.name.removeprefix(_PREFIX))
        return None

    def stand_in(self, payload: Payload, call: ToolCall, text: str) -> Reply | None:
        """The SDK runs `_unanswered`, if the arguments fit the schema.

        Our tools take looser arguments than that. The SDK's complaint about those would replace our answer.
        """
        schema = next(spec.parameters for spec in self.dispatch.tools if spec.name == call.name)
        return {} if Draft202012Validator(schema).is_valid(payload["tool_input"]) else None

    def introduction(self) -> str:
        return self.dispatch.briefing()

    def worded(self, text: str, original: str = "", call: ToolCall | None = None) -> str:
        return text

    def begin(self, call: ToolCall) -> PendingCall:
        return anyio.from_thread.run(self.dispatch.abegin, call, token=self.loop)

    def finish(self, pending: PendingCall, result: ToolResult) -> ToolResult:
        return anyio.from_thread.run(pending.afinish, result, token=self.loop)

    def capture_folder(self) -> Path:
        return self._folder

    def finisher(self, payload: Payload, capture: Capture) -> str:
        """The shell sends its status down a named pipe, and gets the answer back through it."""
        pipe = capture.log.with_suffix(".pipe")
        os.mkfifo(pipe)
        self._pipes.append(pipe)
        threading.Thread(target=self._serve, args=(pipe, payload, capture), daemon=True).start()
        return '[ -p {0} ] && echo "$1" >{0} && command -p cat {0}'.format(shlex.quote(str(pipe)))

    def _serve(self, pipe: Path, payload: Payload, capture: Capture) -> None:
        with suppress(OSError):  # the call was declined, or its shell was killed
            if status := pipe.read_text():
                try:
                    text = self.captured(payload, int(status))
                except Exception:
                    logger.exception("The output of a command could not pass through the pipeline")
                    text = WITHHELD if self.redacts else capture.output() or ""
                pipe.write_text(text, "utf-8", "replace")

    def _drop_declined_calls(self) -> None:
        """A call that the user declined gets no after hook, so whatever waits for it is let go here."""
        while self.records:
            _, record = self.records.popitem()
            if "held" in record:
                record["held"].cancel()
        while self._pipes:
            # Opening the other end wakes the thread, which then reads nothing.
            pipe = self._pipes.pop()
            other_end = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
            pipe.unlink()
            os.close(other_end)
