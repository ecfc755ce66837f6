"""Suspects and clues from a trace of the lines that each test ran."""

import math
from collections import defaultdict
from collections.abc import Iterator

from agentsensors._causes.evidence.context import FailureContext, is_suspectable
from agentsensors._causes.ranking.clues.clue import PRIOR, Clue, Suspect
from agentsensors._project.graph.outline import Definition
from agentsensors._project.graph.reach import reachers
from agentsensors._trace.section import Block, Trace


class TracedSuspects:
    """A suspect for each block that a failing test or an import ran, and for each branch that one skipped."""

    def __init__(self, context: FailureContext, trace: Trace) -> None:
        self._context = context
        self._trace = trace
        bit_of = {test: bit for bit, test in enumerate(trace.tests)}
        self._test_bits = [bit_of.get(symptom.example.test) for symptom in context.symptoms]
        self._untraced = sum(1 << index for index, bit in enumerate(self._test_bits) if bit is None)
        self._symptoms: dict[int, int] = {}
        self._clues: list[Clue] = []
        self._by_block: dict[Block, Suspect] = {}
        self.suspects: list[Suspect] = []
        blocks = defaultdict(list)
        for block in trace.blocks:
            if (function := context.traced_function(block)) and is_suspectable(function):
                blocks[function].append(block)
        for function, own in blocks.items():
            self._add_function(function, own)

    def clues(self) -> Iterator[Clue]:
        yield from self._clues
        for index, (symptom, bit) in enumerate(zip(self._context.symptoms, self._test_bits, strict=True)):
            name = "ran_last_before_crash" if symptom.crash else "ran_last"
            for age, number in enumerate(() if bit is None else self._trace.latest[bit]):
                if suspect := self._by_block.get(self._trace.blocks[number]):
                    yield Clue(name, suspect, 1 << index, 3 / (3 + age))

    def _add_function(self, function: Definition, blocks: list[Block]) -> None:
        steps = self._context.names.facts(function).steps
        lines = [function.start + step.offset for step in steps]
        block_at = {line: block for block in blocks[::-1] for line in block.lines}
        for block in blocks:
            if suspect := self._add(function, block):
                self._by_block[block] = suspect
                kinds = {step.kind for step, line in zip(steps, lines, strict=True) if line in block.lines}
                self._clues += [Clue("only_raises", suspect, PRIOR)] * (kinds == {"raise"})
                self._clues += [Clue("decides", suspect, PRIOR)] * ("branch" in kinds)
        # A wrong condition also fails the tests that it keeps out of its block, and leaves code unrun.
        for index, step in enumerate(steps[:-1]):
            header, body = block_at.get(lines[index]), block_at.get(lines[index + 1])
            if step.kind == "branch" and steps[index + 1].conditions > step.conditions and header and body:
                if body is header:
                    self._clues.append(Clue("always_entered", function, PRIOR, line=lines[index]))
                else:
                    skipped = header._replace(
                        lines=(lines[index],),
                        failed=header.failed & ~body.failed,
                        passed=max(header.passed - body.passed, 0),
                        on_import=False,
                    )
                    if suspect := self._add(function, skipped):
                        self._clues.append(Clue("skips_block", suspect, PRIOR))
        unrun = sum(line not in block_at for line in lines[1:])
        self._clues.append(Clue("unrun_lines", function, PRIOR, math.log1p(unrun)))

    def _add(self, function: Definition, block: Block) -> Suspect | None:
        ran = self._symptoms_of(block.failed)
        # What ran on import may have built any object that a test uses.
        explains = self._context.everyone if block.on_import else ran
        explains |= self._untraced & reachers(self._context.failing, function)
        if not explains:
            return None
        is_whole = block.lines == (function.start,)  # only calls were recorded
        self.suspects.append(suspect := Suspect(function, explains, () if is_whole else block.lines))
        failed = block.failed.bit_count()
        share = (failed + 0.5) / (failed + block.passed + 1)
        self._clues += [
            Clue("passing_tests", suspect, PRIOR, math.log1p(block.passed)),
            Clue("never_passes", suspect, PRIOR, float(failed > 0 and not block.passed)),
            Clue("failing_share_of_code", suspect, PRIOR, math.log(share)),
        ]
        if ran:
            self._clues += [
                Clue("ran", suspect, ran),
                Clue("passes_elsewhere", suspect, ran, float(block.passed > 0)),
                Clue("failing_share", suspect, ran, math.log(share)),
                Clue("always_fails", suspect, ran, share),
            ]
        return suspect

    def _symptoms_of(self, tests: int) -> int:
        """From a mask of the trace's tests to a mask of symptoms."""
        if tests not in self._symptoms:
            own = (index for index, bit in enumerate(self._test_bits) if bit is not None and tests >> bit & 1)
            self._symptoms[tests] = sum(1 << index for index in own)
        return self._symptoms[tests]
