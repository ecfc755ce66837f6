"""Leaves out of a result the lines that the model has already been shown."""

from functools import partial
from typing import ClassVar

import attrs

from agentsensors import Context, Effects, Fits, Flow, Offload, ToolCall, ToolResult
from agentsensors._middleware.recent import Recent
from agentsensors._outputs.cutting.data import parse_json
from agentsensors._outputs.cutting.repeats import SHORTEST_RUN, Repeats, pack, remembered, unpack

# An agent that needs the lines after all spends a turn on them, so a small saving is no saving.
_LEAST_SAVING = 400
_LONGEST_RESULT = 1_000_000
_LONGEST_LABEL = 60
_SUB_AGENT = "sub-agent/"


@attrs.frozen(kw_only=True)
class RepeatFilter:
    """Replaces each run of lines that the model has already been shown with a marker that says where.

    So a file that is read again after an edit shows what changed, with context. Only text that was delivered
    in an earlier turn counts as shown, and asking again for what was left out gives the whole result.
    Errors, test runs, JSON and pages of `read_output` always pass whole.

    Call `Dispatcher.forget` when the host drops history, since a marker would then point at nothing.

    Attributes:
        remember: How many of the latest lines count as shown. Each takes under 6 bytes of saved state.
    """

    remember: int = attrs.field(default=10_000)

    cuts: ClassVar[bool] = True
    on_fault: ClassVar[str] = "pass"

    @remember.validator
    def _check_remember(self, _: object, value: object) -> None:
        if type(value) is not int or value < SHORTEST_RUN:
            raise ValueError(
                f"remember must be a whole number of at least {SHORTEST_RUN} lines, not {value!r}."
            )

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        effects = context.effects(call)
        if effects.kind == "agent":
            return (yield from self._delegate(call, context))
        # What is delivered while this call runs belongs to a parallel call, which the model has not seen.
        delivered_so_far = self._shown(context).count()
        result: ToolResult = yield call
        left_out: list[int] = []
        if len(result.text) >= _LEAST_SAVING and not _is_delegating(context):
            context.on_delivery(partial(self._remember, call, effects, context))
            if effects.kind != "bookkeeping" and not (result.is_error or result.exit_code):
                result, left_out = yield Offload(self._filter, call, result, context, delivered_so_far)
        if effects.writes and not result.is_error:
            self._left_out(context).clear()  # to read again after an edit is to ask what has changed
        if left_out:
            self._left_out(context).add(pack(left_out), min(len(left_out), self.remember))
        return result

    def on_forget(self, context: Context) -> None:
        for key in context.state.keys():  # noqa: SIM118 (a State is no dict)
            context.state.discard(key)

    def _shown(self, context: Context) -> Recent:
        return Recent(context.state, "shown", self.remember)

    def _left_out(self, context: Context) -> Recent:
        return Recent(context.state, "left out", self.remember)

    def _delegate(self, call: ToolCall, context: Context) -> Flow:
        """A sub-agent may share this conversation, but not its history. So nothing is filtered meanwhile."""
        key = f"{_SUB_AGENT}{call.id or context.state.add(_SUB_AGENT)}"
        context.state.set(key, True)
        try:
            result: ToolResult = yield call
        finally:
            context.state.discard(key)
        return result

    def _remember(self, call: ToolCall, effects: Effects, context: Context, delivered: ToolResult) -> None:
        if len(lines := remembered(delivered.text, self.remember)) >= SHORTEST_RUN:
            self._shown(context).add([call.turn, _label(call, effects), pack(lines)], len(lines))

    def _filter(
        self, call: ToolCall, result: ToolResult, context: Context, delivered_so_far: int
    ) -> tuple[ToolResult, list[int]]:
        """The result to give, and the fingerprints of the lines that it leaves out."""
        effects = context.effects(call)
        earlier = [
            (label, unpack(lines))
            for _, (turn, label, lines) in self._shown(context).items(delivered_so_far)
            if call.turn is None or turn != call.turn
        ]
        if not earlier or len(result.text) > _LONGEST_RESULT:
            return result, []
        repeats = Repeats(result.text, earlier, is_whole=context.original(result) is result)
        if len(result.text) - len(repeats.text) < _LEAST_SAVING or self._is_asked_again(repeats, context):
            return result, []
        if context.test_run(result) or (not effects.reads and parse_json(result.text) is not None):
            return result, []
        return context.shorten(result, partial(_with_way_back, repeats, effects)), repeats.left_out

    def _is_asked_again(self, repeats: Repeats, context: Context) -> bool:
        """Whether most of these lines were left out before, whichever call now asks for them."""
        pending = {key: set(unpack(lines)) for key, lines in self._left_out(context).items()}
        known = set[int]().union(*pending.values())
        if 2 * sum(line in known for line in repeats.left_out) <= len(repeats.left_out):
            return False
        for key, lines in pending.items():
            if lines.issubset(repeats.left_out):
                self._left_out(context).discard(key)
        return True


def _is_delegating(context: Context) -> bool:
    keys = context.state.keys()
    return any(key.startswith(_SUB_AGENT) for key in keys)


def _label(call: ToolCall, effects: Effects) -> str:
    """How a marker names the call. A long path keeps its end, and a long command its start."""
    if effects.reads:
        paths = " ".join(effects.reads)
        return f"{call.name} {paths if len(paths) <= _LONGEST_LABEL else '…' + paths[-_LONGEST_LABEL:]}"
    asked = " ".join(effects.commands) or next(
        (one for one in call.args.values() if isinstance(one, str)), ""
    )
    return " ".join([call.name, *asked[:_LONGEST_LABEL].split()]) + "…" * (len(asked) > _LONGEST_LABEL)


def _with_way_back(repeats: Repeats, effects: Effects, handle: str | None, fits: Fits) -> str | None:
    # A command that changes things must not be run again only for its output.
    ways = ["repeat the call"] * effects.is_read_only + [f'use read_output("{handle}")'] * bool(handle)
    note = f"{len(repeats.left_out):,} repeated lines left out. To see them, {' or '.join(ways)}."
    text = f"{repeats.text}\n[{note}]"
    return text if ways and fits(text) else None
