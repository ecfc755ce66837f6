"""Leaves out of a result the lines that the model has already been shown."""

from functools import partial
from pathlib import PurePath
from typing import ClassVar
from zlib import crc32

import attrs

from agentsensors._budget.cutting.repeats import SHORTEST_RUN, Repeats, Shown, remembered
from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.recent import Recent, pack, unpack
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.fitting import Fits

# In characters. An agent that needs the lines after all spends a turn on them, so a small saving is none.
_LEAST_SAVING = 400
_LONGEST_RESULT = 1_000_000
_LONGEST_LABEL = 60
# The model has had all that a handle of ours holds, so an old one can go and nothing is lost.
_MOST_HANDLES = 100
_SUB_AGENT = "sub-agent/"


@attrs.frozen(kw_only=True)
class RepeatFilter:
    """Replaces each run of lines that the model has already been shown with a marker that says where.

    So a file that is read again after an edit shows what changed, with context. Only text that was delivered
    in an earlier turn counts as shown, and asking again for what was left out gives the whole result.
    Errors, test runs, JSON and pages of `read_output` always pass whole.

    Call `Dispatcher.forget` when the host drops history, since a marker would then point at nothing.

    Attributes:
        remember: How many of the latest lines count as shown. Each takes about 6 bytes of saved state.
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
            return (yield from _delegate(call, context))
        # What is delivered while this call runs belongs to a parallel call, which the model has not seen.
        delivered_so_far = self._shown(context).count()
        whole: ToolResult = yield call
        result, left_out = whole, list[int]()
        if len(whole.text) >= _LEAST_SAVING and not _delegations(context):
            if effects.kind != "bookkeeping" and not (whole.is_error or whole.exit_code):
                result, left_out = yield Offload(self._filter, call, whole, context, delivered_so_far)
            context.on_delivery(partial(self._remember, call, context, whole, result))
        if effects.writes and not result.is_error:
            self._left_out(context).clear()  # to read again after an edit is to ask what has changed
        if left_out:
            self._left_out(context).add(pack(left_out[: self.remember]), min(len(left_out), self.remember))
        return result

    def on_forget(self, context: Context) -> None:
        self._shown(context).clear()
        self._left_out(context).clear()
        for key in _delegations(context):  # one whose process died would otherwise never end
            context.state.discard(key)

    def _shown(self, context: Context) -> Recent:
        return Recent(context.state, "shown", self.remember)

    def _left_out(self, context: Context) -> Recent:
        return Recent(context.state, "left out", self.remember)

    def _remember(
        self, call: ToolCall, context: Context, whole: ToolResult, given: ToolResult, delivered: ToolResult
    ) -> None:
        # A model that gets all our markers knows the whole text. If more was cut, it knows only what it got.
        text = whole.text if given.text in delivered.text else delivered.text
        effects = context.effects(call)
        shown = remembered(_label(call, effects), _subject(call, effects), text, self.remember)
        if len(shown.lines) >= SHORTEST_RUN:
            self._shown(context).add([call.turn, *shown[:-1], pack(shown.lines)], len(shown.lines))

    def _filter(
        self, call: ToolCall, result: ToolResult, context: Context, delivered_so_far: int
    ) -> tuple[ToolResult, list[int]]:
        """The result to give, and the fingerprints of the lines that it leaves out."""
        effects = context.effects(call)
        earlier = [
            Shown(label, subject, is_numbered, unpack(lines))
            for _, (turn, label, subject, is_numbered, lines) in self._shown(context).items(delivered_so_far)
            if call.turn is None or turn != call.turn
        ]
        if not earlier or len(result.text) > _LONGEST_RESULT:
            return result, []
        is_whole = context.original(result) is result
        repeats = Repeats(result.text, _subject(call, effects), earlier, is_whole=is_whole)
        if len(result.text) - len(repeats.text) < _LEAST_SAVING or self._is_asked_again(repeats, context):
            return result, []
        from agentsensors._text.json_text import parse_json

        if context.test_run(result) or (not effects.reads and parse_json(result.text) is not None):
            return result, []
        return context.shorten(result, partial(_render, repeats, effects, context)), repeats.left_out

    def _is_asked_again(self, repeats: Repeats, context: Context) -> bool:
        """Whether most of these lines were left out before, whichever call now asks for them."""
        pending = {key: set(unpack(lines)) for key, lines in self._left_out(context).items()}
        known = set[int]().union(*pending.values())
        wanted = repeats.left_out[: self.remember]
        if 2 * sum(line in known for line in wanted) <= len(wanted):
            return False
        for key, lines in pending.items():
            if lines.issubset(wanted):
                self._left_out(context).discard(key)
        return True


def _delegate(call: ToolCall, context: Context) -> Flow:
    """A sub-agent may share this conversation, but not its history. So nothing is filtered meanwhile."""
    key = f"{_SUB_AGENT}{call.id or context.state.add(_SUB_AGENT)}"
    context.state.set(key, True)
    try:
        result: ToolResult = yield call
    finally:
        context.state.discard(key)
    return result


def _delegations(context: Context) -> list[str]:
    keys = context.state.keys()
    return [key for key in keys if key.startswith(_SUB_AGENT)]


def _subject(call: ToolCall, effects: Effects) -> int:
    """Equal for reads of one file, however its folder is spelled, and for runs of one command."""
    names = [PurePath(path).name for path in effects.reads] or [_label(call, effects)]
    return crc32(ascii(names).encode())


def _label(call: ToolCall, effects: Effects) -> str:
    """How a marker names the call. A long path keeps its end, and a long command its start."""
    if effects.reads:
        paths = " ".join(" ".join(effects.reads).split())
        return f"{call.name} {paths if len(paths) <= _LONGEST_LABEL else '…' + paths[-_LONGEST_LABEL:]}"
    texts = (one for one in call.args.values() if isinstance(one, str))
    asked = " ".join(effects.commands) or next(texts, "")
    return " ".join([call.name, *asked[:_LONGEST_LABEL].split()]) + "…" * (len(asked) > _LONGEST_LABEL)


def _render(
    repeats: Repeats, effects: Effects, context: Context, handle: str | None, fits: Fits
) -> str | None:
    """The shorter text and the ways back to the whole, or `None` if there is no way back."""
    # A command that changes things must not be run again only for its output.
    ways = ["repeat the call"] if effects.is_read_only else []
    if handle:
        ways.append(f'use read_output("{handle}")')
        for oldest in Recent(context.state, "handles", _MOST_HANDLES).add_or_renew(handle):
            context.store.discard(oldest)
    note = f"{len(repeats.left_out):,} repeated lines left out. To see them, {' or '.join(ways)}."
    text = f"{repeats.text}\n[{note}]"
    return text if ways and fits(text) else None
