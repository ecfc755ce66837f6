"""Leaves out of a result the lines that the model was shown when it last asked for the same thing."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import ClassVar
from zlib import crc32

import attrs

from agentsensors._budget.sources import ResultLine, split_lines
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.read_output import READ_OUTPUT
from agentsensors._pipeline.recent import Recent, pack, unpack
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.fitting import Fits
from agentsensors._text.json_text import parse_json
from agentsensors._text.wording import clip, one_line

# Code is full of short runs that match by chance, such as closing braces and `if err != nil`.
_SHORTEST_RUN = 8
# As in a diff, a few lines on either side of a change say where it is.
_CONTEXT = 2
# In characters. An agent that needs the lines after all spends a turn on them, so a small saving is none.
_LEAST_SAVING = 400
_LONGEST_RESULT = 400_000
_LONGEST_LABEL = 60
# The model has had all that a handle of ours holds, so an old one can go and nothing is lost.
_MOST_HANDLES = 100
_SUB_AGENT = "sub-agent/"


@attrs.frozen(kw_only=True)
class RepeatFilter:
    """When a file is read or a command is run again, replaces the lines that are as before with markers.

    So a file that is read again after an edit shows what changed, with context. Only text that was delivered
    in an earlier turn counts as shown, and asking again for what was left out gives the whole result.
    Errors, test runs, JSON and pages of `read_output` always pass whole.

    Call `Dispatcher.forget` when the host drops history, since a marker would then point at nothing.

    Attributes:
        remember: How many of the latest lines count as shown. Each takes about 6 bytes of saved state.
    """

    remember: int = 10_000

    cuts: ClassVar[bool] = True
    needs_history: ClassVar[bool] = True
    on_fault: ClassVar[str] = "pass"

    def __attrs_post_init__(self) -> None:
        if type(self.remember) is not int or self.remember < _SHORTEST_RUN:
            raise ValueError(
                f"remember must be a whole number of at least {_SHORTEST_RUN} lines, not {self.remember!r}."
            )

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        effects = context.effects(call)
        if effects.kind == "agent":
            return (yield from _delegate(call, context))
        # Asked before the call runs: what arrives meanwhile belongs to a parallel call, and is not yet seen.
        earlier = self._last_shown(call, context)
        whole: ToolResult = yield call
        result = whole

        def remember(delivered: ToolResult) -> None:
            # A model that gets all our markers knows the whole text. If more was cut, only what it got.
            text = whole.text if result.text in delivered.text else delivered.text
            prints = _fingerprints(split_lines(text)[: self.remember])
            entry = [call.turn, _label(call, context), _subject(call, context), call.id, pack(prints)]
            self._shown(context).add(entry, max(len(prints), _SHORTEST_RUN))

        if effects.writes and not whole.is_error:
            _left_out(context).clear()  # to read again after an edit is to ask what has changed
        if _LEAST_SAVING <= len(whole.text) <= _LONGEST_RESULT and not _delegations(context):
            if earlier and effects.kind != "bookkeeping" and not (whole.is_error or whole.exit_code):
                result = yield Offload(_without_repeats, call, whole, context, *earlier)
            context.on_delivery(remember)
        return result

    def on_forget(self, context: Context) -> None:
        self._shown(context).clear()
        _left_out(context).clear()
        for key in _delegations(context):  # one whose process died would otherwise never end
            context.state.discard(key)

    def _shown(self, context: Context) -> Recent:
        return Recent(context.state, "shown", self.remember)

    def _last_shown(self, call: ToolCall, context: Context) -> tuple[str, str] | None:
        """The label and the packed fingerprints of the last result on this call's subject.

        No older one counts, since the model takes the latest for the truth: an edit that is undone is news.
        """
        shown = self._shown(context)
        wanted = _subject(call, context)
        found, is_retry = None, False
        for key, (turn, label, subject, call_id, lines) in shown.items():
            # A call that is answered again shows that its first answer was lost, and all that came after.
            is_retry = is_retry or (bool(call.id) and call_id == call.id)
            if is_retry:
                context.state.discard(key)
            elif subject == wanted and (call.turn is None or turn != call.turn):
                found = label, lines
        return found


def _without_repeats(call: ToolCall, whole: ToolResult, context: Context, label: str, old: str) -> ToolResult:
    effects = context.effects(call)
    subject = _subject(call, context)
    for key, pending in _left_out(context).items():
        if pending == subject:  # the agent asks again for what was left out
            context.state.discard(key)
            return whole
    lines = split_lines(whole.text)
    shown = [line.raw for line in lines]
    count = 0
    for run in reversed(list(_repeated_runs(_fingerprints(lines), unpack(old)))):
        marker = f"[{_extent(lines, run, context.original(whole) is whole)} already shown by {label}]"
        if sum(len(lines[at].raw) + 1 for at in run) > 2 * len(marker):
            shown[run.start : run.stop] = [marker]
            count += len(run)
    text = "\n".join(shown)
    if len(whole.text) - len(text) < _LEAST_SAVING or context.test_run(whole):
        return whole
    if not effects.reads and parse_json(whole.text) is not None:
        return whole

    def render(handle: str | None, fits: Fits) -> str | None:
        ways = []
        if effects.is_read_only:  # a command that changes things must not be run again only for its output
            ways.append("repeat the call")
        if handle:
            ways.append(f'use {READ_OUTPUT}("{handle}")')
            for oldest in Recent(context.state, "handles", _MOST_HANDLES).add_or_renew(handle):
                context.store.discard(oldest)
        noted = f"{text}\n[{count:,} repeated lines left out. To see them, {' or '.join(ways)}.]"
        return noted if ways and fits(noted) else None

    _left_out(context).add(subject)
    context.scratch["repeated_text"] = whole.text
    return context.shorten(whole, render)


def _fingerprints(lines: Sequence[ResultLine]) -> list[int]:
    """32 bits of each line.

    A line's number counts by how far it is from the line's place in the result. So a line that an edit
    above it has moved is the same, and a row of data with another id is not.
    """
    texts = (
        f"{line.number - at}{line.raw.lstrip(' L0123456789')}" if line.number else line.raw
        for at, line in enumerate(lines)
    )
    return [crc32(text.encode("utf-8", "surrogatepass")) for text in texts]


def _repeated_runs(new: Sequence[int], old: Sequence[int]) -> Iterator[range]:
    """From the top down, the runs of `new` that stand unbroken in `old`, less their context."""
    starts = {tuple(old[at : at + _SHORTEST_RUN]): at for at in range(len(old) - _SHORTEST_RUN, -1, -1)}
    at = 0
    while at < len(new):
        start = starts.get(tuple(new[at : at + _SHORTEST_RUN]))
        stop = at + 1
        if start is not None:
            end = min(len(new), len(old) - start + at)
            while stop < end and new[stop] == old[start + stop - at]:
                stop += 1
            # At the text's own edges there is no change to place, and one line says where the run is.
            yield range(at + min(at + 1, _CONTEXT), stop - min(len(new) - stop + 1, _CONTEXT))
        at = stop


def _extent(lines: Sequence[ResultLine], run: range, is_whole: bool) -> str:
    first, last = lines[run.start].number, lines[run.stop - 1].number
    if first and last and first <= last:
        return f"lines {first}-{last}"
    if is_whole:
        return f"lines {run.start + 1}-{run.stop} of this output"
    return f"{len(run)} lines"


def _left_out(context: Context) -> Recent:
    """The subjects whose last result had lines left out."""
    return Recent(context.state, "left out", _MOST_HANDLES)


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


def _subject(call: ToolCall, context: Context) -> int:
    """Equal for reads of one file, however its folder is spelled, and for runs of one command."""
    names = [PurePath(path).name for path in context.effects(call).reads] or [_label(call, context)]
    return crc32(ascii(names).encode())


def _label(call: ToolCall, context: Context) -> str:
    """How a marker names the call. A long path keeps its end, and a long command its start."""
    effects = context.effects(call)
    if effects.reads:
        return f"{call.name} {clip(' '.join(effects.reads), _LONGEST_LABEL, tail=_LONGEST_LABEL - 1)}"
    texts = (one for one in call.args.values() if isinstance(one, str))
    return one_line(f"{call.name} {' '.join(effects.commands) or next(texts, '')}", _LONGEST_LABEL)
