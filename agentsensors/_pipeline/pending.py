"""A call that waits between a host's before hook and its after hook."""

import json
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

import attrs

from agentsensors._pipeline.conversation import Conversation
from agentsensors._pipeline.drivers import adrive, drive
from agentsensors._pipeline.state import FORMAT, ConversationState, StateError
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._tools.returns import to_result


class PendingCall:
    """A call that has passed inward through the pipeline. Get one from `Dispatcher.begin`.

    Attributes:
        call: The call to run, with any changes that middleware made to it.
        result: The pipeline's answer. If it is set straight after `begin`, the call was refused or
            answered by a middleware, and the tool must not run.
    """

    def __init__(self, conversation: Conversation, call: ToolCall) -> None:
        self.call = self._asked = call
        self.result: ToolResult | None = None
        self._state_before = conversation.parts.copy()
        self._flow = conversation.flow(call)
        self._offloaded: list[Any] = []

    def finish(self, returned: object) -> ToolResult:
        """Pass what the tool returned outward through the pipeline, and give the result for the model.

        Such a host runs a tool once, so a middleware that retries the call gets the same result again.
        """
        return drive(self._way_out(to_result(returned)))

    async def afinish(self, returned: object) -> ToolResult:
        """As `finish`, keeping slow work off the event loop."""
        return await adrive(self._way_out(to_result(returned)))

    def cancel(self) -> None:
        """The tool will not run after all, say because the user declined it."""
        self._flow.close()

    def save(self) -> dict[str, Any]:
        """JSON data with which `Dispatcher.resume` goes on in another process. Save the state too."""
        return {
            "format": FORMAT,
            "call": attrs.asdict(self._asked, recurse=False),
            "state": self._state_before.save(),
            "journal": list(map(_as_journal_entry, self._offloaded)),
        }

    def _way_out(self, returned: ToolResult) -> Flow:
        reply = returned
        while self.result is None:
            step = yield from self._advance(reply, iter(()))
            if step is None:
                raise RuntimeError(f"The call to {self.call.name} was cancelled, so it cannot be finished.")
            if isinstance(step, ToolResult):
                self.result = step
            elif step == self.call:
                reply = returned
            else:
                reply = ToolResult("Error: this host cannot run a second call.", is_error=True)
        return self.result

    def _advance(self, value: Any, journal: Iterator[list[Any]]) -> Generator[Offload, Any, Any]:
        """Run the flow until it yields a call or ends, and return that call or its result."""
        resume = self._flow.send
        while True:
            try:
                step = resume(value)
            except StopIteration as stop:
                return stop.value
            if isinstance(step, ToolCall):
                return step
            try:
                entry = next(journal, [])
                resume, value = self._flow.send, entry[0] if entry else (yield step)
            except Exception as error:
                resume, value = self._flow.throw, error
            self._offloaded.append(value)


def begin(
    conversation: Conversation, call: ToolCall, *journal: list[Any]
) -> Generator[Offload, Any, PendingCall]:
    """Take `call` inward, as far as the tool. The entries of a `journal` stand for its first slow work."""
    pending = PendingCall(conversation, call)
    step = yield from pending._advance(None, iter(journal))
    if isinstance(step, ToolCall):
        pending.call = step
    else:
        pending.result = step
    return pending


def resume(conversation: Conversation, saved: Mapping[str, Any]) -> Generator[Offload, Any, PendingCall]:
    """Bring a saved call back to where it waited.

    A generator cannot be saved, so its way in is played again. That happens on the state as it was, so
    that each middleware decides as it did and counts nothing twice, and with the answers that slow work
    gave then, so that a "before" snapshot is not taken after the tool has run.
    """
    try:
        call = ToolCall(**saved["call"])
        then = ConversationState(saved["state"])
        journal = [list(entry) for entry in saved.get("journal", ())]
    except (KeyError, TypeError) as error:
        raise StateError("The saved call is damaged. Pass what PendingCall.save() returned.") from error
    stack = conversation.stack
    if "journal" not in saved:  # saved before 0.3.0, so nobody knows what the files were
        stack = copy(stack)
        stack.workspace = None
    pending = yield from begin(Conversation(stack, conversation.catalogue, then), call, *journal)
    if pending.result is not None:
        raise StateError(f"The call to {call.name} cannot be resumed: the pipeline now answers it itself.")
    then.join(conversation.parts)
    return pending


def _as_journal_entry(value: object) -> list[Any]:
    """`[value]` if JSON brings it back unchanged. Otherwise `[]`, and the work is done again."""
    with suppress(TypeError, ValueError, RecursionError):
        if json.loads(json.dumps(value)) == value:
            return [value]
    return []
