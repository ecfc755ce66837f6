"""Drives a pipeline from a host's hooks."""

import json
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import attrs

from agentsensors import Dispatcher, Halt, PendingCall, Pipeline, ToolCall, ToolResult
from agentsensors.adapters import _commands
from agentsensors.adapters._hooks.capture import Capture
from agentsensors.adapters._hooks.host import Host, Payload, Reply

# Codex and Gemini CLI word every answer from a before hook as a refusal.
_ANSWERED = "No error: agentsensors answers this call itself.\n"
_NOT_REPLACED = "agentsensors could not replace the result above. Its own version would have added:\n"


class Records(Protocol):
    """A conversation's data by key, which lasts from one hook to the next."""

    def get(self, key: str) -> Any: ...

    def put(self, key: str, value: Any) -> Any:
        """Keep `value`, or remove the key if it is `None`, and return what was there."""

    def update(self, key: str, change: Callable[[Any], Any]) -> Any: ...


class Session(ABC):
    """One conversation's answers to hooks. A subclass says how a call waits from one hook to the next.

    Between its two hooks, a call has a record with one of these:

    - `held`: the call itself, with `capture` if its output goes to a log;
    - `answer`: the text for the model, if the call was one of our commands;
    - `shown`: true, once a captured command has printed the pipeline's answer;
    - `halt`: the reason, if a middleware halted at a captured command's output.
    """

    host: Host
    records: Records

    @property
    @abstractmethod
    def root(self) -> Path: ...

    @property
    @abstractmethod
    def pipeline(self) -> Pipeline: ...

    @property
    @abstractmethod
    def dispatch(self) -> Dispatcher: ...

    @abstractmethod
    def hold(self, pending: PendingCall) -> Any:
        """What to keep in the records so that `release` can give the call back."""

    @abstractmethod
    def release(self, held: Any) -> PendingCall | None: ...

    @abstractmethod
    def capture_folder(self) -> Path:
        """A private folder, the same for a session and its sub-agents, because they share a shell's setup."""

    @abstractmethod
    def finisher(self, payload: Payload, capture: Capture) -> str:
        """Shell code that has `captured` called with the status in `$1`, and prints what it returns."""

    def begin(self, call: ToolCall) -> PendingCall:
        return self.dispatch.begin(call)

    def finish(self, pending: PendingCall, result: ToolResult) -> ToolResult:
        return pending.finish(result)

    def own_call(self, call: ToolCall) -> ToolCall | None:
        """The call to one of the pipeline's own tools that the host's `call` stands for, if any.

        Raises:
            ValueError: It is such a command, wrongly written. The message is for the model.
        """
        line = call.args.get("command") if call.name == self.host.shell else None
        if isinstance(line, str) and (name := _commands.named_tool(line)):
            for spec in self.dispatch.tools:
                if spec.name == name:
                    return attrs.evolve(call, name=name, args=_commands.read_arguments(line, spec))
        return None

    def stand_in(self, payload: Payload, call: ToolCall) -> Reply | None:
        """What the host runs in place of `call`, which is to one of our tools. See `Host.stand_in`."""
        return self.host.stand_in(payload, call.name)

    def worded(self, text: str, original: str, call: ToolCall) -> str:
        """`text`, with the pipeline's own tools named as the model can call them."""
        return text if text == original else _commands.reword(text, original, call, self.dispatch.tools)

    def answer(self, payload: Payload) -> Reply:
        """The reply to one hook. It is empty if the host should carry on as it would."""
        steps = {
            "start": self._start,
            "before": self._before,
            "after": self._after,
            "turn": self._turn,
            "compact": self._compact,
            "stop": self._stop,
        }
        moment = self.host.events.get(payload["hook_event_name"])
        try:
            return steps[moment](payload) if moment else {}
        except Halt as halt:
            if moment == "before":  # where Codex would take a request to stop for a fault, and run the call
                return self.host.refuse(str(halt))
            return self.withhold(payload, str(halt)) | {"continue": False, "stopReason": str(halt)}

    def captured(self, payload: Payload, exit_code: int) -> str:
        """What a captured command prints. `payload` is that of its before hook."""
        key = self._key(payload)
        record = self.records.get(key) or {}
        output = Capture(self.capture_folder(), payload["capture"]).output() or ""
        try:
            text = self._outward(
                payload, record, ToolResult(output, is_error=bool(exit_code), exit_code=exit_code)
            )
        except Halt as halt:
            self.records.put(key, {"halt": str(halt)})
            return str(halt)
        self.records.put(key, {"shown": True})
        return text

    def withhold(self, payload: Payload, text: str) -> Reply:
        """Put `text` in place of a result that must not be shown, where the host allows that."""
        return self.host.replace(payload, self.host.result(payload), text) or {}

    @property
    def redacts(self) -> bool:
        return any(getattr(one, "redacts", False) for one in self.pipeline.middleware)

    def _start(self, payload: Payload) -> Reply:
        if payload.get("source") == "resume":  # the history still has what was said at the start
            return {}
        if payload.get("source") in ("compact", "clear"):
            self._forget()
        said = [_commands.instructions(self.dispatch.tools), self.records.put("recap", None)]
        return self.host.tell(payload, "\n\n".join(filter(None, said))) if any(said) else {}

    def _before(self, payload: Payload) -> Reply:
        call = self._call(payload)
        try:
            own = self.own_call(call)
        except ValueError as error:
            return self.host.refuse(str(error))
        if own:
            return self._answer_own(payload, own)
        pending = self.begin(call)
        if pending.result is not None:
            return self.host.refuse(self.worded(pending.result.text, "", call))
        if pending.call.name != call.name:
            return self._cannot_change(pending)
        record = {"held": self.hold(pending)}
        arguments = dict(pending.call.args)
        if self._needs_capture(call):
            capture = Capture(self.capture_folder())
            finish = self.finisher({**payload, "capture": capture.name}, capture)
            arguments["command"] = capture.prepare(
                arguments["command"], finish, may_show_log=not self.redacts
            )
            record["capture"] = capture.name
        reply: Reply | None = {}
        if arguments != call.args:
            if "cwd" not in payload["tool_input"]:
                arguments.pop("cwd", None)
            reply = self.host.change(arguments)
        if reply is None:
            return self._cannot_change(pending)
        self.records.put(self._key({**payload, "tool_input": arguments} if reply else payload), record)
        return reply

    def _after(self, payload: Payload) -> Reply:
        record = self.records.put(self._key(payload), None) or {}
        if "halt" in record:
            raise Halt(record["halt"])
        if "shown" in record:
            return {}
        shown = result = self.host.result(payload)
        if "answer" in record:
            return self._show(payload, shown, record["answer"])
        note = ""
        if "capture" in record:
            capture = Capture(self.capture_folder(), record["capture"])
            if (output := capture.output()) is not None:  # the shell was killed, or is still at work
                result = attrs.evolve(result, text=output + result.text)
            if output is not None and result.exit_code is None and not result.is_error:
                note = f"\n[The command is still running. Until it ends, its output goes to {capture.log}]"
            else:
                capture.discard()
        return self._show(payload, shown, self._outward(payload, record, result) + note)

    def _turn(self, payload: Payload) -> Reply:
        self.records.update("turn", lambda turn: (turn or 0) + 1)
        if summary := self.host.summary(payload):
            mark = zlib.crc32(ascii(summary).encode())
            if self.records.put("summary", mark) != mark:
                self._forget()
        return {}

    def _compact(self, payload: Payload) -> Reply:
        # Where turn hooks come, they show whether there was a compaction. Otherwise, assume that there was.
        # The first of these events comes before any turn hook, when there is no call to forget.
        is_unsure = self.host.may_not_compact(payload)
        if not is_unsure or (not self.records.get("turn") and self.dispatch.ledger().total.calls):
            self._forget()
        return {}

    def _stop(self, payload: Payload) -> Reply:
        """A `VerifyGate` gives way after a few objections, so this cannot go on for ever."""
        from agentsensors import VerifyGate

        gates = [one for one in self.pipeline.middleware if isinstance(one, VerifyGate)]
        reason = "\n".join(filter(None, (gate.objection(self.dispatch) for gate in gates)))
        return self.host.go_on(self.worded(reason, "", ToolCall("stop"))) if reason else {}

    def _answer_own(self, payload: Payload, call: ToolCall) -> Reply:
        pending = self.begin(call)
        result = pending.result or self.finish(
            pending, ToolResult(f"Error: nothing runs {call.name}.", is_error=True)
        )
        text = self.worded(result.text, "", call)
        if result.is_error:
            return self.host.refuse(text)
        if (stand_in := self.stand_in(payload, call)) is None:
            return self.host.refuse(_ANSWERED + text)
        self.records.put(self._key(payload), {"answer": text})
        return stand_in

    def _outward(self, payload: Payload, record: dict[str, Any], result: ToolResult) -> str:
        """The text for the model, once `result` has passed outward through the pipeline."""
        pending = self.release(record["held"]) if "held" in record else None
        pending = pending or self.begin(self._call(payload))
        # If a gate refuses only now, because no before hook came, the tool has run all the same.
        text = self.finish(pending, result).text if pending.result is None or self.redacts else result.text
        text = self.worded(text, result.text, pending.call)
        recap = self.records.get("recap") and self.records.put("recap", None)
        return f"{text}\n\n{recap}" if recap else text

    def _show(self, payload: Payload, shown: ToolResult, text: str) -> Reply:
        if text == shown.text:
            return {}
        is_addition = text.startswith(shown.text)
        if not (is_addition and shown.text) and (reply := self.host.replace(payload, shown, text)):
            return reply
        if is_addition:
            return self.host.tell(payload, text.removeprefix(shown.text).strip())
        # The model gets the host's own text whatever we say, so say only what is new.
        seen = set(shown.text.splitlines())
        new = "\n".join(line for line in text.splitlines() if line not in seen).strip()
        return self.host.tell(payload, _NOT_REPLACED + new) if new else {}

    def _forget(self) -> None:
        """The recap waits for a hook that can add to the context: the start hook, or the next result."""
        if recap := self.dispatch.forget():
            self.records.put("recap", self.worded(recap, "", ToolCall("forget")))

    def _call(self, payload: Payload) -> ToolCall:
        call = attrs.evolve(self.host.call(payload), turn=self.records.get("turn"))
        # Claude Code's shell stays where the last `cd` left it, and Codex gives each command a folder.
        folder = payload.get("cwd")
        if call.name == self.host.shell and folder and Path(folder).resolve() != self.root.resolve():
            return attrs.evolve(call, args={"cwd": folder, **call.args})
        return call

    def _key(self, payload: Payload) -> str:
        """Gemini CLI gives calls no id, so there the call itself is the key."""
        call = self.host.call(payload)
        return f"call {call.id or zlib.crc32(json.dumps([call.name, call.args], sort_keys=True).encode())}"

    def _needs_capture(self, call: ToolCall) -> bool:
        if not self.host.hides_failed_output or os.name != "posix" or call.args.get("run_in_background"):
            return False
        if call.name != self.host.shell or not isinstance(call.args.get("command"), str):
            return False
        return self.redacts or self.dispatch.effects(call).runs_tests

    def _cannot_change(self, pending: PendingCall) -> Reply:
        pending.cancel()
        return self.host.refuse(
            "Refused: a middleware allows this call only in a changed form, and this host cannot change it. "
            "Do it another way, or tell the user."
        )
