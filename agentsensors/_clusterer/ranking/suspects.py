"""What may hold a fault, and which symptoms each suspect could explain at all."""

from collections import defaultdict
from collections.abc import Iterator

import attrs

from agentsensors._clusterer.evidence.context import FailureContext, is_suspectable
from agentsensors._clusterer.evidence.wording import words
from agentsensors._sections.trace import Block, Trace
from agentsensors._source.outline import Definition
from agentsensors._source.reach import bits, reachers


@attrs.frozen(eq=False)
class Suspect:
    """A function, or with a trace some of its lines.

    Attributes:
        explains: A mask of the symptoms whose tests may have run it.
        block: Its lines, and which tests ran them.
        ran: A mask of the symptoms whose tests are known to have run them.
    """

    function: Definition
    explains: int
    block: Block | None = None
    ran: int = 0

    @property
    def lines(self) -> tuple[int, ...]:
        """Nothing for a whole function, as when the trace recorded only calls."""
        return self.block.lines if self.block and self.block.lines != (self.function.start,) else ()


class Suspects:
    """The suspects of a failing run.

    Attributes:
        all: In source order, so that ties fall the same way every time.
        within: The same, by function.
        test_bits: For each symptom, the place of its test in the trace.
    """

    def __init__(self, context: FailureContext) -> None:
        self.context = context
        bit_of = {test: bit for bit, test in enumerate(context.trace.tests if context.trace else ())}
        self.test_bits = [bit_of.get(symptom.example.test) for symptom in context.symptoms]
        self._masks: dict[int, int] = {}
        found = self._traced(context.trace) if context.trace else self._untraced()
        self.all = sorted(found, key=lambda one: (one.function.file, one.function.line, one.lines))
        self.within: dict[Definition, list[Suspect]] = {}
        for suspect in self.all:
            self.within.setdefault(suspect.function, []).append(suspect)

    def _untraced(self) -> Iterator[Suspect]:
        """The call graph misses calls by name and from generated code, so it may rule out little."""
        context = self.context
        reached = {one: reachers(context.failing, one) for one in context.failing if is_suspectable(one)}
        for index, symptom in enumerate(context.symptoms):
            if symptom.origin and is_suspectable(origin := symptom.origin.definition):
                reached[origin] = reached.get(origin, 0) | 1 << index
        for function, mask in context.misfits.items():
            reached[function] = reached.get(function, 0) | mask
        by_file: dict[str, int] = defaultdict(int)
        anywhere = 0
        for function, mask in reached.items():
            by_file[function.file] |= mask
            anywhere |= mask
        yield from (Suspect(function, by_file[function.file]) for function in reached)
        unreached = [one for one in [*named_by_tests(context), *context.edits] if one not in reached]
        for function in dict.fromkeys(filter(is_suspectable, unreached)) if anywhere else ():
            yield Suspect(function, anywhere)

    def _traced(self, trace: Trace) -> Iterator[Suspect]:
        context = self.context
        untraced = sum(1 << index for index, bit in enumerate(self.test_bits) if bit is None)
        blocks = defaultdict(list)
        for block in trace.blocks:
            if (function := context.traced_function(block)) and is_suspectable(function):
                blocks[function].append(block)
        for function, mask in context.misfits.items():
            # No line of it ran, so the call that it rejected stands for one.
            tests = sum({1 << bit for index in bits(mask) if (bit := self.test_bits[index]) is not None})
            call = Block(function.file, function.start, (function.start,), tests, passed=0, on_import=False)
            yield Suspect(function, mask, call, mask)
        for function, own in blocks.items():
            guessed = untraced & reachers(context.failing, function)
            for block in own:
                ran = self._symptoms_of(block.failed)
                # What ran on import may have built any object that a test uses.
                if explains := context.everyone if block.on_import else ran | guessed:
                    yield Suspect(function, explains, block, ran)

    def _symptoms_of(self, tests: int) -> int:
        """From a mask of the trace's tests to a mask of symptoms."""
        if tests not in self._masks:
            own = (index for index, bit in enumerate(self.test_bits) if bit is not None and tests >> bit & 1)
            self._masks[tests] = sum(1 << index for index in own)
        return self._masks[tests]


def named_by_tests(context: FailureContext) -> list[Definition]:
    """The functions whose name shares a word with a failing test, as `do_upper` with `"{{ x|upper }}"`."""
    said = frozenset().union(*(words(one.example.test) | words(one.source) for one in context.symptoms))
    return [function for function in context.neighbours if not said.isdisjoint(words(function.short_name))]
