"""Tells an agent that it is going round in circles, and then stops the repeat."""

import re
from typing import TYPE_CHECKING, ClassVar, Literal

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._progress import fingerprints
from agentsensors._progress.attempts import Attempts
from agentsensors._progress.edits import took_effect
from agentsensors._progress.repeats import Repeats
from agentsensors._progress.wording import describe_call, describe_edit, listed
from agentsensors._protocol import Flow, Halt, Offload, ToolCall, ToolResult

if TYPE_CHECKING:
    from agentsensors._runs.model import Run

_ADVICE = "State a different hypothesis about the cause, and run the check that would refute it."
_WAITING_COMMAND = re.compile(r"(?:^|[;&|(\n]|\bdo\b)\s*+(?:sleep\s++[\d$.]|wait\b)")
_WAITING_TOOL = re.compile(r"(?i)(?:^|_)(?:sleep|wait|poll)|(?:bash|task|command|process)_?(?:output|status)")
# How a job's status reads while it is worth asking again. A bare "running" also starts many a failing log.
_UNFINISHED = re.compile(
    r"(?i)\b(?:pending|queued|in[ _]progress|not ready|(?:still|is|status\W{1,4}|state\W{1,4}) ?running)\b"
    r"|\Arunning\W*\Z"
)
_LONGEST_STATUS = 2000


@attrs.frozen(kw_only=True)
class LoopBreaker:
    """Notes a loop in the result that shows it, and refuses the call if it then comes again.

    A loop is one call that keeps giving one result while nothing changes, a file that is edited back and
    forth, or rounds of edits that leave the same tests failing. Polling and one undo are no loops.

    Attributes:
        repeats: The same result gets a note when it has come this often. A read that succeeds may come
            once more, since an agent asks again for text that was left out.
        rounds: Different edits get a note when this many test runs in a row have shown no progress.
        on_repeat: Whether to refuse a call that ignores the note, or to raise `Halt`. With `"halt"`, twice
            `rounds` without progress halt too.
        name: The key of its state, if not the name of the class.
    """

    repeats: int = attrs.field(default=3, validator=attrs.validators.ge(2))
    rounds: int = attrs.field(default=3, validator=attrs.validators.ge(2))
    on_repeat: Literal["refuse", "halt"] = attrs.field(
        default="refuse", validator=attrs.validators.in_(("refuse", "halt"))
    )
    name: str | None = None

    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        if Repeats(context.state).was_warned(fingerprints.of_call(call)):
            return self._refuse(call, context)
        result: ToolResult = yield call
        finding: str | None = yield Offload(self._observe, call, result, context)
        if finding is None:
            return result
        note = "\n".join([f"Loop: {finding}", *_history(context), _ADVICE])
        return attrs.evolve(result, text=f"{result.text}\n\n[{note}]")

    def on_forget(self, context: Context) -> None:
        """What the model can no longer see, it may ask for again."""
        Repeats(context.state).forget()

    def _refuse(self, call: ToolCall, context: Context) -> ToolResult:
        effects = context.effects(call)
        reason = f"{describe_call(call, effects)} would repeat a loop, and nothing new has been learnt since."
        if self.on_repeat == "halt":
            raise Halt(reason)
        waiting = " If you are waiting for something, sleep first." if effects.commands else ""
        lines = [f"Refused: {reason}", *_history(context), _ADVICE + waiting]
        return ToolResult("\n".join(lines), is_error=True)

    def _observe(self, call: ToolCall, result: ToolResult, context: Context) -> str | None:
        """Remember the call, and name the loop that it is part of, if any."""
        effects, run = context.effects(call), context.test_run(result)
        whole = context.original(result)
        repeats = Repeats(context.state)
        if _is_polling(call, effects, whole, run):
            repeats.time_passed()
            return None
        key = fingerprints.of_call(call)
        shows_file = effects.kind == "read" and not result.is_error
        outcome = fingerprints.of_result(whole, run, shows_file=shows_file)
        writes = bool(effects.writes) and took_effect(effects, result, context)
        with context.state.atomic():
            streak = repeats.add(key, outcome, call.turn, writes=writes, may_write=effects.opaque and not run)
            went_back = writes and streak == 1 and not effects.runs_tests and _goes_back(call, key, context)
            rounds = Attempts(context.state).add_run(run) if run else 0
            if went_back:
                repeats.warn(key, is_edit=True)
                paths = listed(effects.writes)
                return f"you have made this edit before and undone it. {paths} is going back and forth."
            is_plain_read = effects.is_read_only and not result.is_error
            if streak >= self.repeats + is_plain_read:
                repeats.warn(key, is_edit=False)
                return f"this call has given the same result {streak} times, and nothing changed in between."
        return self._stuck(rounds)

    def _stuck(self, rounds: int) -> str | None:
        if not rounds or rounds % self.rounds:
            return None
        finding = f"the same tests still fail after {rounds} rounds of edits."
        if self.on_repeat == "halt" and rounds > self.rounds:
            raise Halt(finding.capitalize())
        return finding


def _is_polling(call: ToolCall, effects: Effects, result: ToolResult, run: "Run | None") -> bool:
    if run or effects.writes:
        return False
    if any(_WAITING_COMMAND.search(line) for line in effects.commands):
        return True
    if not result.is_error and (effects.kind == "bookkeeping" or _WAITING_TOOL.search(call.name)):
        return True
    is_status = not effects.reads and effects.kind != "search" and len(result.text) <= _LONGEST_STATUS
    return is_status and _UNFINISHED.search(result.text) is not None


def _goes_back(call: ToolCall, key: int, context: Context) -> bool:
    effects = context.effects(call)
    told = describe_edit(call, effects)
    return Attempts(context.state).add_edit(key, fingerprints.of_edit(call), effects.writes, told)


def _history(context: Context) -> list[str]:
    lines = Attempts(context.state).lines()
    return ["Your attempts so far:", *lines] if lines else []
