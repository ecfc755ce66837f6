"""Gathers all that is known about a run's failures, within a bound on the work."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from agentsensors._clusterer.evidence.edits import find_edits
from agentsensors._clusterer.evidence.passing import passing_tests
from agentsensors._clusterer.evidence.paths import Paths
from agentsensors._clusterer.evidence.symptoms import Site, Symptom, SymptomReader, TestCase, representatives
from agentsensors._clusterer.evidence.wording import headline
from agentsensors._runs.model import Failure, Run
from agentsensors._sections.trace import Block, Trace, read_section
from agentsensors._source.calls import CallGraph, Links, Target, min_costs
from agentsensors._source.files import Files, is_test_path
from agentsensors._source.flow import feeders, names_read
from agentsensors._source.names import Names
from agentsensors._source.outline import Definition, Outline, mentions_in, mentions_in_file
from agentsensors._source.reach import Reach, bits, reach
from agentsensors._source.tests import Tests

WORK_LIMIT = 170_000
"""In lines of `ast.parse`; a line that libcst parses counts nine."""

MAX_SYMPTOMS = 48
MAX_COST = 12
MAX_DISTANCE = 12
_FAILING_SHARE = 0.65
_UNSEEN_CLASS_COST = 2
_GENERATED_TEST_COST = 2
_MISFIT_CALL = re.compile(r"([\w.<>]+)\(\) (?:missing|takes|got) ")


class FailureContext:
    """The symptoms, and what each one's test may have run. Symptom `n` is bit `n` of every mask.

    Attributes:
        symptoms: The most varied ones. The others have joined one like them, or are left to the caller.
        edits: The definitions with uncommitted changes.
        on_stack: For each definition, the symptoms whose traceback passes through it.
        failing: What the failing tests reach, by cost.
        value: What feeds the line at which each failed, by distance.
        earlier: What ran in the frames on its stack before it failed, by distance.
        passed: The test functions that passed.
        passing: What the passing tests reach, by cost. A trace makes this guess needless.
        passing_near: What they reach within two calls.
    """

    def __init__(
        self, run: Run, failures: Sequence[Failure], files: Files, paths: Paths, *, with_edits: bool = True
    ) -> None:
        self.names = Names(files)
        self.graph = CallGraph(self.names)
        self.paths = paths
        self.tests = Tests(self.names)
        self.trace: Trace | None = read_section(run.trace) if run.trace else None
        self.names.limit = WORK_LIMIT * (1 if self.trace else _FAILING_SHARE)
        self.edits = find_edits(self.names) if with_edits else {}
        reader = SymptomReader(self.names, self.tests, paths)
        every = reader.read(failures, self.blocks_by_test)
        self.symptoms = representatives(every, MAX_SYMPTOMS)
        self.everyone = (1 << len(self.symptoms)) - 1
        self.crashes = self.where(lambda symptom: symptom.crash)
        self.mentions_none = self.where(lambda symptom: "None" in symptom.example.message[:300])

        self.on_stack: dict[Definition, int] = {}
        for index, symptom in enumerate(self.symptoms):
            for site in symptom.stack:
                self.on_stack[site.definition] = self.on_stack.get(site.definition, 0) | 1 << index

        # The nearest code is read first, in case the bound is hit.
        nearest = (self._feeding_site(site, one.test) for one in self.symptoms for site in one.stack[-1:])
        reach(self.graph, map(min_costs, nearest), hop=1, limit=3)
        self.failing = reach(self.graph, map(self._run_by, self.symptoms), hop=0, limit=MAX_COST)
        self.value = self._near([self._feeding(one) for one in self.symptoms])
        self.earlier = self._near([min_costs(self._before(one)) for one in self.symptoms])

        self.names.limit = WORK_LIMIT
        self.passed = passing_tests(run, every, reader, self.tests, paths, files)
        own = [] if self.trace else [min_costs(self._test_links(test)) for test in self.passed]
        self.passing = reach(self.graph, own, hop=0, limit=4)
        self.passing_near = reach(self.graph, own, hop=1, limit=2)

    @cached_property
    def neighbours(self) -> list[Definition]:
        """Every function in the folders that the failing tests reach, as far as the bound on work allows."""
        folders = {posixpath.dirname(one.file) for one in self.failing if not is_test_path(one.file)}
        paths = [path for path in sorted(self.names.files.paths) if posixpath.dirname(path) in folders]
        outlines = [self.names.outline(path) for path in paths if not is_test_path(path)]
        return [one for outline in outlines for one in outline.definitions if is_suspectable(one)]

    @cached_property
    def misfits(self) -> dict[Definition, int]:
        """The functions whose signature rejected a call, with a mask of those symptoms."""
        masks: dict[str, int] = defaultdict(int)
        for index, symptom in enumerate(self.symptoms):
            if found := _MISFIT_CALL.search(headline(symptom.example)):
                masks[found[1].replace("<locals>.", "")] |= 1 << index
        misfits: dict[Definition, int] = {}
        for name, mask in masks.items():
            # Of several functions with the name, one that the tests are known to reach is meant.
            named = [one for one in self.failing if one.name == name and is_suspectable(one)]
            misfits |= dict.fromkeys(named or [one for one in self.neighbours if one.name == name], mask)
        return misfits

    def where(self, holds: Callable[[Symptom], object]) -> int:
        return sum(1 << index for index, symptom in enumerate(self.symptoms) if holds(symptom))

    @cached_property
    def blocks_by_test(self) -> dict[str, int]:
        """For each traced test, a mask of the blocks that it ran."""
        if self.trace is None:
            return {}
        masks = [0] * len(self.trace.tests)
        for index, block in enumerate(self.trace.blocks):
            for test in bits(block.failed & (1 << len(masks)) - 1):
                masks[test] |= 1 << index
        return dict(zip(self.trace.tests, masks, strict=True))

    def traced_function(self, block: Block) -> Definition | None:
        path = self.paths.in_project(block.file)
        return self.names.outline(path).at(block.start) if path else None

    def is_mentioned(self, name: str, outside: Definition) -> bool:
        """Whether the files parsed so far define a name, or use it as an attribute, outside one function."""
        return self._mentions[name] > mentions_in(outside.source)[name]

    @cached_property
    def _mentions(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for path in self.names.parsed():
            total.update(mentions_in_file(self.names.files.text(path)))
        return total

    def step_at(self, site: Site) -> int:
        return self.names.facts(site.definition).step_at(site.line - site.definition.start)

    def _near(self, starts: list[Links]) -> Reach:
        """Reach by distance, in which any object that the test made may turn up."""
        starts = [dict(links) for links in starts]
        for cls, levels in self.failing.items():
            for cost, mask in levels if cls.kind == "class" else ():
                for index in bits(mask):
                    starts[index].setdefault(cls, cost + _UNSEEN_CLASS_COST)
        return reach(self.graph, starts, hop=1, limit=MAX_DISTANCE, lone=self.on_stack)

    def _test_links(self, test: TestCase, last_line: int | None = None) -> Iterator[tuple[Target, int]]:
        steps = self.names.facts(test.function).steps
        for step, links in zip(steps, self.graph.step_links(test.function), strict=False):
            if last_line is None or test.function.start + step.offset <= last_line:
                yield from links.items()
        yield from ((fixture, 0) for fixture in self.tests.fixtures(*test))
        if test.cls:
            yield test.cls, 0

    def _run_by(self, symptom: Symptom) -> Links:
        links: list[tuple[Target, int]] = []
        for site in symptom.stack:
            if symptom.test is None or site.definition is not symptom.test.function:
                links += [
                    (site.definition, 0),
                    *([(site.definition.owner, 1)] if site.definition.owner else ()),
                ]
        if symptom.test is None:
            # A test that was generated has no function to start from, so anything in its file may be it.
            file = self.paths.in_project(symptom.example.test.partition("::")[0])
            outline = self.names.outline(file) if file and is_test_path(file) else Outline()
            links += [(one, _GENERATED_TEST_COST) for one in outline.definitions]
        else:
            own = [site for site in symptom.stack if site.definition is symptom.test.function]
            facts = self.names.facts(symptom.test.function)
            is_plain = own and facts.steps and not facts.steps[self.step_at(own[0])].parent
            is_plain = is_plain and facts.steps[self.step_at(own[0])].kind != "with"
            last_line = 0 if symptom.example.phase == "setup" else own[0].line if is_plain else None
            links += self._test_links(symptom.test, last_line)
        return min_costs(links)

    def _feeding(self, symptom: Symptom) -> Links:
        """What feeds the line at which a test failed, by distance from the nearest code that is no test's."""
        if not symptom.stack:
            return min_costs(self._test_links(symptom.test)) if symptom.test else {}
        links = min_costs(self._feeding_site(symptom.stack[-1], symptom.test))
        own = [distance for target, distance in links.items() if self._is_product(target)]
        nearest = 0 if symptom.crash else min(own, default=0)
        return {target: max(distance - nearest, 0) for target, distance in links.items()}

    def _feeding_site(self, site: Site, test: TestCase | None) -> Iterator[tuple[Target, int]]:
        facts = self.names.facts(site.definition)
        fixtures = self.tests.fixtures(*test) if test and site.definition is test.function else None
        for index, distance in feeders(facts, self.step_at(site)).items():
            step = facts.steps[index]
            uses = [(use, distance + use.depth) for use in step.uses]
            if fixtures is not None:
                read = {name.partition(".")[0] for name in names_read(step)}
                yield from ((fixture, distance) for fixture, name in fixtures.items() if name in read)
                if read.intersection(facts.parameters):  # the decorators hold a parametrised test's values
                    uses += [(use, distance + 1) for use in facts.steps[0].uses]
            for use, far in uses:
                yield from (
                    (target, far + cost) for target, cost in self.graph.use_links(use, site.definition)
                )

    def _is_product(self, target: Target) -> bool:
        if isinstance(target, Definition):
            return not is_test_path(target.file)
        return not target.name.startswith("__") and target.name in self._method_names

    @cached_property
    def _method_names(self) -> set[str]:
        return {one.short_name for one in self.failing if one.owner and is_suspectable(one)}

    def _before(self, symptom: Symptom) -> Iterator[tuple[Target, int]]:
        yield from ((fixture, 3) for fixture in (self.tests.fixtures(*symptom.test) if symptom.test else ()))
        for further, site in enumerate(reversed(symptom.stack)):
            steps, last = self.names.facts(site.definition).steps, self.step_at(site)
            for index, links in enumerate(self.graph.step_links(site.definition)[: last + 1]):
                if index == last or steps[index].kind != "return":  # it would have ended the frame
                    yield from ((target, min(further, 3) + cost) for target, cost in links.items())


def is_suspectable(definition: Definition) -> bool:
    return definition.kind == "function" and not is_test_path(definition.file)
