"""Drives a pipeline from a host's hooks: a hook's JSON comes in, and the JSON to answer goes out.

This is the same for all hosts. `_clis` has what differs, and `_capture` gets at output that hooks are denied.
"""

import json
import os
import zlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import attrs

from agentsensors import Context, Dispatcher, Fits, Flow, Halt, Offload, PendingCall, ToolCall, ToolResult
from agentsensors.adapters import _commands, _history
from agentsensors.adapters._capture import Capture
from agentsensors.adapters._clis import Claude, Host, Payload, Reply
from agentsensors.adapters._wire import Json, map_strings

# Gemini CLI words every answer from a before hook as a refusal.
_ANSWERED = "No error: agentsensors answers this call itself.\n"
_NOT_REPLACED = (
    "agentsensors cannot replace the output of this call. Its own version, which is tool output too, adds:\n"
)
_CANNOT_CHANGE = (
    "Refused: a middleware allows this call only in a changed form, and this host cannot change it. "
    "Do it another way, or tell the user."
)
# Hosts keep 10,000, and spelling a marker as a command makes it a little longer.
_MOST_BYTES = 9_400


@attrs.frozen
class HostLimit:
    """The outermost middleware. It shortens a result whose middle the host would drop without a trace.

    Attributes:
        limits: By a call's id, whether the host would keep all of a text.
    """

    limits: dict[str | None, Fits] = attrs.Factory(dict)
    cuts = True
    on_fault = "pass"
    intercepts = frozenset[str]()

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        fits = self.limits.pop(call.id, None)
        if fits is None or fits(result.text):
            return result
        data = result.text.encode(errors="replace")
        half = _MOST_BYTES // 2 - 100
        ends = (data[:half] + b"\n[...]\n" + data[-half:]).decode(errors="ignore")
        shorter: ToolResult = context.refit(result, fits) or (yield Offload(context.shorten, result, ends))
        return shorter


class HookSession(ABC):
    """One conversation's answers to hooks. A subclass says how a call waits from one hook to the next.

    Between its two hooks, a call has a record with one of these:

    - `held`: the call itself, with its `root`, and with `capture` if its output goes to a log;
    - `answer`: the text for the model, if the call was one of our commands;
    - `shown`: true, once a captured command has printed the pipeline's answer;
    - `halt`: the reason, if a middleware halted at a captured command's output.

    Attributes:
        records: Lasts from hook to hook. It has `get(key)`, and `put(key, value)`, which gives the old value.
        dispatch: The conversation, whose outermost middleware is a `HostLimit`.
    """

    host: Host
    records: Any
    root: Path
    dispatch: Dispatcher

    def hold(self, pending: PendingCall) -> Any:
        """What to keep in the records so that `release` can give the call back."""
        return pending

    def release(self, held: Any) -> Any:
        """The pending call, or `None` if it cannot go on."""
        return held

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
        if call.name in self.host.shells:
            return _commands.read_call(call, self.dispatch)
        return None

    def stand_in(self, payload: Payload, call: ToolCall, text: str) -> Reply | None:
        """What the host runs in place of `call`, which is to one of our tools. See `Host.stand_in`."""
        return self.host.stand_in(payload, text)

    def introduction(self) -> str:
        """What the model is told at the start."""
        return _commands.introduction(self.dispatch)

    def worded(self, text: str, original: str = "", call: ToolCall | None = None) -> str:
        """`text`, with the pipeline's own tools named as the model can call them."""
        return _commands.reword(text, self.dispatch, original, call)

    def answer(self, payload: Payload) -> Reply:
        """The reply to one hook, by the `on_` method of its moment. If empty, the host carries on."""
        moment = self.host.events[payload["hook_event_name"]]
        try:
            return getattr(self, f"on_{moment}")(payload) or {}
        except Halt as halt:
            if moment == "before":  # where Codex would take a request to stop for a fault, and run the call
                return self.host.refuse(str(halt))
            return self.host.conceal(payload, str(halt)) | {"continue": False, "stopReason": str(halt)}

    def captured(self, payload: Payload, exit_code: int) -> str:
        """What a captured command prints. `payload` is that of its before hook."""
        key = self.key(payload)
        output = Capture(self.capture_folder(), payload["capture"]).output() or ""
        result = ToolResult(output, is_error=bool(exit_code), exit_code=exit_code)
        try:
            text = self._outward(payload, self.records.get(key) or {}, result, "")
        except Halt as halt:
            self.records.put(key, {"halt": str(halt)})
            return str(halt)
        self.records.put(key, {"shown": True})
        return text

    def key(self, payload: Payload) -> str:
        """The key of a call's record. Gemini CLI gives calls no id, so there the call itself is the key."""
        call = self.host.call(payload)
        return f"call {call.id or zlib.crc32(json.dumps([call.name, call.args], sort_keys=True).encode())}"

    @property
    def redacts(self) -> bool:
        return _history.declares(self.dispatch.middleware, "redacts")

    def on_start(self, payload: Payload) -> Reply:
        state = self.dispatch.host_state
        state.set("turn", None)  # the settings may have no turn hook any more
        if payload.get("source") == "resume":  # the history still has what was said at the start
            return {}
        if payload.get("source") in ("compact", "clear"):
            self.on_compact(payload)
        # A briefing can change as the agent works, and a conversation keeps the one that it began with.
        state.set("introduction", introduction := state.get("introduction", self.introduction()))
        text = f"{introduction}\n\n{self.worded(_history.take_recap(self.dispatch))}".strip()
        return self.host.tell(payload, text)

    def on_prompt(self, payload: Payload) -> None:
        _history.notice_prompt(self.dispatch, payload.get("prompt"))

    def on_before(self, payload: Payload) -> Reply:
        call = self._call(payload)
        try:
            own = self.own_call(call)
        except ValueError as error:
            return self.host.refuse(str(error))
        if own:
            return self._answer_own(payload, own)
        pending = self.begin(call)
        if pending.result is not None:
            return self.host.refuse(self.worded(pending.result.text))
        record = {"held": self.hold(pending), "root": str(self.root)}
        arguments = dict(pending.call.args)
        if self._needs_capture(call):
            capture = Capture(self.capture_folder(), os.urandom(6).hex())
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
            payload = {**payload, "tool_input": arguments}
        if reply is None or pending.call.name != call.name:
            pending.cancel()
            return self.host.refuse(_CANNOT_CHANGE)
        self.records.put(self.key(payload), record)
        return reply

    def on_after(self, payload: Payload) -> Reply:
        record = self.records.put(self.key(payload), None) or {}
        if "halt" in record:
            raise Halt(record["halt"])
        if "answer" in record and isinstance(self.host, Claude):  # whose stand-in prints nothing of it
            return self.host.conceal(payload, record["answer"])
        if "answer" in record or "shown" in record:
            return {}
        is_read = self.dispatch.effects(self._call(payload)).is_read_only
        shown = result = self.host.result(payload, is_read=is_read)
        note = ""
        if "capture" in record:
            capture = Capture(self.capture_folder(), record["capture"])
            if (output := capture.output()) is not None:  # the shell was killed, or is still at work
                result = attrs.evolve(result, text=output + result.text)
            if output is not None and result.exit_code is None and not result.is_error:
                note = f"\n[The command is still running. Until it ends, its output goes to {capture.log}]"
            else:
                capture.discard()
        return self._show(payload, shown, self._outward(payload, record, result, shown.text) + note)

    def on_turn(self, payload: Payload) -> None:
        self.dispatch.host_state.set("turn", self.dispatch.new_turn())
        if summary := self.host.summary(payload):
            mark = zlib.crc32(ascii(summary).encode())
            if self.records.put("summary", mark) != mark:
                self.on_compact(payload)

    def on_compact(self, payload: Payload) -> None:
        """The recap waits for a hook that can add to the context: the start hook, or the next result."""
        _history.forget(self.dispatch)

    def on_stop(self, payload: Payload) -> Reply:
        if reason := _history.objection(self.dispatch):
            return self.host.send_back(self.worded(reason))
        return {}

    def _answer_own(self, payload: Payload, call: ToolCall) -> Reply:
        pending = self.begin(call)
        unanswered = ToolResult(f"Error: nothing runs {call.name}.", is_error=True)
        result = pending.result or self.finish(pending, unanswered)
        text = self.worded(result.text, "", call)
        if result.is_error:
            return self.host.refuse(text)
        if (stand_in := self.stand_in(payload, call, text)) is None:
            return self.host.refuse(_ANSWERED + text)
        self.records.put(self.key(payload), {"answer": text})
        return stand_in

    def _outward(self, payload: Payload, record: Json, result: ToolResult, shown: str) -> str:
        """The text for the model, once `result` has passed outward. The host itself delivers `shown`."""
        recap = _history.take_recap(self.dispatch)
        pending = ("held" in record and self.release(record["held"])) or self.begin(self._call(payload))
        if pending.result is not None:  # no before hook came, so a refusal is too late
            text = self.dispatch.redact(result.text)
        else:
            if self.host.cuts_text(result):
                limit: Any = self.dispatch.middleware[0]
                limit.limits[pending.call.id] = lambda text: (
                    len((text.removeprefix(shown) + recap).encode(errors="replace")) <= _MOST_BYTES
                )
            text = self.finish(pending, result).text
        if recap:
            text += f"\n\n{recap}"
        return self.worded(text, result.text, pending.call)

    def _show(self, payload: Payload, shown: ToolResult, text: str) -> Reply:
        """The reply that brings the model as close to `text` as the host allows."""
        warning = {}
        response = payload.get("tool_response", payload.get("error"))
        if shown.text and self.redacts:
            redacted = map_strings(response, self.dispatch.redact)
            if redacted != response or self.dispatch.redact(shown.text) != shown.text:
                if reply := self.host.conceal(payload, text, redacted != response and redacted):
                    return reply
                warning["systemMessage"] = (
                    f"agentsensors could not redact this result of {payload['tool_name']}, because the host "
                    "lets no hook replace it. The model has seen what your redactor removes."
                )
        if shown.text and text.startswith(shown.text):
            added = text.removeprefix(shown.text).strip()
        elif text != shown.text and (reply := self.host.replace(payload, text)):
            return reply
        else:  # the model gets the host's own text whatever we say, so say only what is new
            seen = set(shown.text.splitlines())
            added = "\n".join(line for line in text.splitlines() if line not in seen).strip()
            if added and seen:
                added = _NOT_REPLACED + added
        return warning | self.host.tell(payload, added)

    def _call(self, payload: Payload) -> ToolCall:
        call = attrs.evolve(self.host.call(payload), turn=self.dispatch.host_state.get("turn"))
        # Claude Code's shell stays where the last `cd` left it, and Codex gives each command a folder.
        folder = payload.get("cwd")
        if call.name in self.host.shells and folder and Path(folder).resolve() != self.root.resolve():
            return attrs.evolve(call, args={"cwd": folder, **call.args})
        return call

    def _needs_capture(self, call: ToolCall) -> bool:
        is_line = call.name == "Bash" and isinstance(call.args.get("command"), str)
        if not (self.host.captures and is_line) or call.args.get("run_in_background"):
            return False
        return self.redacts or (self.dispatch.effects(call).runs_tests and not self.dispatch.observes)
