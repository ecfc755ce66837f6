"""Suspects and clues from a trace of the lines that each test ran."""

import math
from collections.abc import Iterator

from agentsensors._causes.clues.clue import PRIOR, Clue, Suspect
from agentsensors._causes.scene import Scene, is_suspectable
from agentsensors._graph.reach import bits
from agentsensors._trace.section import Trace


class TracedSuspects:
    """A suspect for each block that a failing test, or an import, ran."""

    def __init__(self, scene: Scene, trace: Trace) -> None:
        self._scene = scene
        self._trace = trace
        self._ran = [0] * len(trace.blocks)
        untraced = 0
        for index, symptom in enumerate(scene.symptoms):
            untraced |= (symptom.example.test not in scene.blocks_by_test) << index
            for number in bits(scene.blocks_by_test.get(symptom.example.test, 0)):
                self._ran[number] |= 1 << index
        self.by_block: dict[int, Suspect] = {}
        for index, block in enumerate(trace.blocks):
            function = scene.traced_function(block)
            if function and is_suspectable(function):
                # What ran on import may have built any object that a test uses.
                explains = scene.everyone if block.on_import else self._ran[index]
                explains |= untraced & sum(mask for _, mask in scene.failing.get(function, ()))
                is_whole = block.lines == (function.start,)  # only calls were recorded
                if explains:
                    self.by_block[index] = Suspect(function, explains, () if is_whole else block.lines)

    def clues(self) -> Iterator[Clue]:
        for index, suspect in self.by_block.items():
            block = self._trace.blocks[index]
            failed = block.failed.bit_count()
            yield Clue("passing_tests", suspect, PRIOR, math.log1p(block.passed))
            yield Clue("never_passes", suspect, PRIOR, float(failed > 0 and not block.passed))
            yield Clue("lines", suspect, PRIOR, math.log1p(len(block.lines)))
            yield from self._content_clues(suspect)
            share = (failed + 0.5) / (failed + block.passed + 1)
            if ran := self._ran[index]:
                yield Clue("ran", suspect, ran)
                yield Clue("passes_elsewhere", suspect, ran, float(block.passed > 0))
                yield Clue("failing_share", suspect, ran, math.log(share))
                yield Clue("always_fails", suspect, ran, share)
        latest = dict(zip(self._trace.tests, self._trace.latest, strict=True))
        for index, symptom in enumerate(self._scene.symptoms):
            name = "ran_last_before_crash" if symptom.crash else "ran_last"
            for age, block_index in enumerate(latest.get(symptom.example.test, ())):
                if block_index in self.by_block:
                    yield Clue(name, self.by_block[block_index], 1 << index, 3 / (3 + age))

    def _content_clues(self, suspect: Suspect) -> Iterator[Clue]:
        function = suspect.definition
        facts = self._scene.names.facts(function)
        if facts.steps and suspect.lines:
            kinds = {facts.steps[facts.step_at(line - function.start)].kind for line in suspect.lines}
            yield Clue("only_raises", suspect, PRIOR, float(kinds == {"raise"}))
            yield Clue("decides", suspect, PRIOR, float("branch" in kinds))
