"""Tells an agent that it is going round in circles, and refuses a call that keeps failing."""

import re
from itertools import filterfalse
from typing import ClassVar, Literal

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._pipeline.history import recorded, spelled
from agentsensors._pipeline.state import State
from agentsensors._pipeline.timeline import NOT_FOR_TESTS
from agentsensors._progress.attempts import add_edit, add_runs, attempts, fingerprint, meant
from agentsensors._protocol import Flow, Halt, Offload, ToolCall, ToolResult
from agentsensors._text.json_text import add_note
from agentsensors._text.wording import listed
from agentsensors._tools.returns import reports_failure

_ADVICE = "State a different hypothesis about the cause, and run the check that would refute it."
# A call that comes again after this many others is being looked up, not looped over.
_MOST_CALLS = 10
_LONGEST_STATUS = 2000

# A terminal tool takes an empty command as a request to wait.
_WAITING_COMMAND = re.compile(r"(?:^|[;&|(\n]|\bdo\b)\s*+(?:sleep\s++[\d$.]|wait\b)|\A\s*+\Z")
_WAITING_TOOL = re.compile(r"(?i)(?:^|_)(?:sleep|wait|poll)|(?:bash|task|command|process)_?(?:output|status)")
# How a job's status reads while it is worth asking again. A bare "running" also starts many a failing log.
_UNFINISHED = re.compile(
    r"(?i)\b(?:pending|queued|in[ _]progress|not ready|(?:still|is|status\W{1,4}|state\W{1,4}) ?running)\b"
    r"|\Arunning\W*\Z"
)
# Errors that time may mend.
_TRANSIENT = re.compile(
    r"(?i)connect|refused|unavailable|timed? ?out|starting|rate.limit|\b(?:429|50[234])\b"
)
# What differs between two failures of one command though nothing has changed. A match never starts inside a
# word or a number, which keeps the search linear.
_NOISE = re.compile(
    r"""(?<![\w.])(?:
        \d++(?:\.\d++)?\ ?(?:[mnu\u00b5]?s|secs?|seconds?|m\d[\d.]*+s)\b    # a duration
      | (?:\d{4}[-/]\d\d[-/]\d\d[T\ ])?\d\d?:\d\d:\d\d(?:[.,]\d++)?         # a time of day
      | 1\d{9}(?:\d{3}|\.\d++)?\b                                           # seconds since 1970
      | [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}                         # a UUID
      | (?i:pid|seed|(?:x-)?(?:chunk|req|request|trace|correlation|ray)[\ _-]?id)["':=\ ]++[\w/+=-]++
      | (?=\w{12})(?=[^\W\d]*+\d++[^\W\d]++\d)\w++ | req_\w++ | 0x[0-9a-fA-F]{6,}+  # an id or an address
      | pytest-\d++ | tmp\w{8}\b | go-build\d++                             # a temporary folder
    )""",
    re.VERBOSE,
)


@attrs.frozen(kw_only=True)
class LoopBreaker:
    """Notes a loop in the result that shows it. A call that keeps failing is refused if it comes again.

    A loop is one call that keeps giving one result while nothing changes, a file that is edited back and
    forth, or rounds of edits that leave the same tests or checkers failing. Waiting and one undo are no
    loops, and a word from the user starts every count again.

    Attributes:
        repeats: The same result gets a note when it has come this often. A read that succeeds may come
            once more, and a call with waits in between twice as often.
        rounds: Different edits get a note when this many runs in a row have shown no progress.
        on_repeat: Whether to refuse a failing call that ignores the note, or to raise `Halt`. With `"halt"`,
            an edit that keeps going back and forth halts too, and so do twice `rounds` without progress.
        name: The key of its state, if not the name of the class.
    """

    repeats: int = attrs.field(default=3, validator=attrs.validators.ge(2))
    rounds: int = attrs.field(default=3, validator=attrs.validators.ge(2))
    on_repeat: Literal["refuse", "halt"] = attrs.field(
        default="refuse", validator=attrs.validators.in_(("refuse", "halt"))
    )
    name: str | None = None

    on_fault: ClassVar[str] = "pass"
    intercepts: ClassVar[frozenset[str]] = frozenset({"shell", "test", "unknown"})

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        state, effects = context.state, context.effects(call)
        key = str(fingerprint(meant(call)))
        if key in state.get("refused", ()):
            refusal: ToolResult = yield Offload(self._refuse, call, context)
            return refusal
        result: ToolResult = yield call
        if effects.kind in ("read", "search") and not result.is_error:
            finding = self._count(state, key, call, result.text, self.repeats + 1)
        else:
            finding = yield Offload(self._observe, call, key, result, context)
        if not finding:
            return result
        note = _explained(f"Loop: {finding}", state)
        return attrs.evolve(result, text=add_note(result.text, "_loop", note, verbatim=bool(effects.reads)))

    def on_forget(self, context: Context) -> None:
        """What the model can no longer see, it may ask for again."""
        _clear(context.state, "calls", "refused")

    def on_prompt(self, context: Context) -> None:
        """The user may have mended the cause, or asked for the call again."""
        _clear(context.state, *context.state.keys())

    def _refuse(self, call: ToolCall, context: Context) -> ToolResult:
        reason = f"`{spelled(call, context)}` would repeat a loop, and nothing new has been learnt since."
        if self.on_repeat == "halt":
            raise Halt(reason)
        text = _explained(f"Refused: {reason} If you are waiting for something, sleep first.", context.state)
        return ToolResult(text, is_error=True)

    def _observe(self, call: ToolCall, key: str, result: ToolResult, context: Context) -> str | None:
        """Remember the call, and name the loop that it is part of, if any."""
        state, effects, run = context.state, context.effects(call), context.test_run(result)
        edited, changes = recorded(call, result, context).edited, context.changes(result)
        whole, checked = context.original(result), context.checker_run(result)
        has_failed = bool(reports_failure(whole) or (run and run.broken) or (checked and checked.errors))
        text = whole.text
        if not (run or edited) and len(text) < _LONGEST_STATUS and _UNFINISHED.search(text):
            _wait(state)
            return None
        if _WAITING_TOOL.search(call.name) or any(map(_WAITING_COMMAND.search, effects.commands)):
            _wait(state)
            if not (has_failed and any(effects.commands)):
                return None
        if run and run.failures:  # a log may come in any order
            text = str(sorted(f"{one.test} {one.line} {one.message} {one.output}" for one in run.failures))
        if has_failed or run:
            text = _NOISE.sub("", text)
            edited = list(filterfalse(NOT_FOR_TESTS.match, edited))  # its own log is no change
        if changes.refs or (edited and (changes.is_sure or not has_failed)):
            _clear(state, "calls")
        may_write = bool(edited or (effects.opaque and not run))
        finding = self._count(state, key, call, text, self.repeats, has_failed, may_write)
        # What succeeds in silence, such as `git reset HEAD~`, may do something new each time.
        if finding and (has_failed or (text and effects.kind != "bookkeeping")):
            return finding
        if edited and add_edit(call, edited, result, context):
            if self.on_repeat == "halt":
                state.set("refused", [key])
            return f"you have made this edit before and undone it. {listed(edited)} is going back and forth."
        rounds = add_runs(result, context)
        if not rounds or rounds % self.rounds:
            return None
        finding = f"the same tests or checks still fail after {rounds} rounds of edits."
        if self.on_repeat == "halt" and rounds > self.rounds:
            raise Halt(finding.capitalize())
        return finding

    def _count(
        self,
        state: State,
        key: str,
        call: ToolCall,
        text: str,
        limit: int,
        has_failed: bool = False,
        may_write: bool = False,
    ) -> str | None:
        """Count how often in a row the call has given this text. The calls of one turn count once."""
        outcome, waits = fingerprint(text), state.total("waits")
        with state.atomic():
            calls = state.get("calls", {})
            known, count, turn, waits_then = calls.pop(key, (None, 0, None, waits))
            if known != outcome:
                # Anything new lifts a refusal, so no agent is trapped. Only a new result counts as a change,
                # so that two scripts cannot excuse each other for ever.
                _clear(state, "refused")
                count = 0
                if may_write:
                    calls = {other: [calls[other][0], 0, None, waits] for other in calls}
            if not count or call.turn is None or call.turn != turn:
                count += 1
            calls[key] = [outcome, count, call.turn, waits]
            state.set("calls", dict(list(calls.items())[-_MOST_CALLS:]))
            if count < limit or (waits != waits_then and (count < 2 * limit or _TRANSIENT.search(text))):
                return None
            if has_failed and waits == waits_then:
                state.set("refused", [*state.get("refused", ()), key])
        return f"this call has given the same result {count} times, and no edit came in between."


def _explained(finding: str, state: State) -> str:
    return "\n".join([finding, *attempts(state), _ADVICE])


def _wait(state: State) -> None:
    """Time has passed, so any call may now give another result."""
    state.add("waits")
    _clear(state, "refused")


def _clear(state: State, *keys: str) -> None:
    for key in keys:
        state.set(key, None)
