"""Ties failures to the source, and gathers what the failing and passing tests ran, within a bound on work."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from agentsensors._clusterer.edits import Edit
from agentsensors._clusterer.groups import Group, all_frames, in_turn
from agentsensors._clusterer.paths import Paths
from agentsensors._clusterer.words import MISFIT_CALL, headline, words
from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Run
from agentsensors._sections.trace import Block, Trace, read_section
from agentsensors._source.calls import CallGraph, Target, min_costs
from agentsensors._source.files import Files, is_test_path
from agentsensors._source.names import Names
from agentsensors._source.outline import Definition, mentions_in, mentions_in_file
from agentsensors._source.reach import reach
from agentsensors._source.tests import Tests

WORK_LIMIT = 170_000
"""In lines of `ast.parse`; a line that libcst parses counts nine."""

MAX_COST = 12
_FAILING_TESTS_SHARE_OF_WORK = 0.65
_GENERATED_TEST_COST = 2
_MAX_EXAMPLES = 60
_MAX_EXAMPLES_OF_A_GROUP = 12
_MAX_FRAMES = 40
_MAX_PASSING = 3_000
_UNITTEST_ID = re.compile(r"(?:(\w+) \()?([\w.]+)")
_TEST_FILE = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_NOT_RUN = re.compile(r"\b(?:skip|xfail|expectedFailure)\b")


class Site(NamedTuple):
    """A stack frame inside one of the project's definitions."""

    definition: Definition
    line: int


class TestFunction(NamedTuple):
    """A test function, and the class on which it runs."""

    function: Definition
    cls: Definition | None


@attrs.frozen(eq=False)
class Example:
    """A failure that the ranking examines for its group.

    Attributes:
        group: The index of that group.
        stack: The frames in the project's definitions, outermost first.
        crash: The innermost of them that is not test code.
    """

    failure: Failure
    group: int
    test: TestFunction | None
    stack: tuple[Site, ...]
    crash: Site | None

    @property
    def source(self) -> str:
        """The code of its test function, if that was found."""
        return self.test.function.source if self.test else ""


class RunReader:
    """Finds the definitions that a log's frames and test ids stand for."""

    def __init__(self, names: Names, tests: Tests, paths: Paths) -> None:
        self._names = names
        self._tests = tests
        self._paths = paths
        self._functions: dict[str, TestFunction | None] = {}

    def examples(self, groups: Sequence[Group]) -> list[Example]:
        """Failures of different tests, taken from each group in turn. Late groups may be left without."""
        varied = [[(one, index) for one in _varied(group)] for index, group in enumerate(groups)]
        return [self._example(failure, index) for failure, index in in_turn(varied)[:_MAX_EXAMPLES]]

    def passing(self, run: Run, examples: Sequence[Example]) -> list[TestFunction]:
        """Test functions of which no case failed, nearest to the failures first. Most logs name none."""
        # An example may know a test that its id does not name.
        known = [*(one.test for one in examples), *(self._function(one.test) for one in run.failures)]
        failing = set(filter(None, known))
        if run.passed_tests:
            named = dict.fromkeys(map(self._function, run.passed_tests))
            return [test for test in named if test and test not in failing][:_MAX_PASSING]
        if run.partial or not run.passed:
            return []
        passed: list[TestFunction] = []
        for file, count in self._files_that_ran(run, {(test.cls or test.function).file for test in failing}):
            others = [TestFunction(*test) for test in self._tests.in_file(file) if test not in failing]
            others = [test for test in others if not _NOT_RUN.search(test.function.decorators)]
            # Far fewer passes than functions means that only some were selected, and we cannot tell which.
            if 2 * min(count, run.passed - len(passed)) >= len(others):
                passed += others
            if len(passed) >= min(run.passed, _MAX_PASSING):
                break
        return passed

    def _files_that_ran(self, run: Run, near: set[str]) -> Iterator[tuple[str, int]]:
        """Each file with the most passes that it can have had."""
        counts = {self._paths.in_project(file): marks.count(".") for file, marks in run.progress.items()}
        if not counts:
            folders = tuple(map(posixpath.dirname, near))
            files = filter(_TEST_FILE.search, self._names.files.paths)
            counts = {file: run.passed or 0 for file in files if file.startswith(folders)}

        def distance(file: str) -> tuple[int, str]:
            return -max((len(posixpath.commonpath([file, other])) for other in near), default=0), file

        return ((file, counts[file]) for file in sorted(filter(None, counts), key=distance))

    def _example(self, failure: Failure, group: int) -> Example:
        stack, test = self._stack(all_frames(failure)), self._function(failure.test)
        if test is None and stack and stack[0].definition.short_name.startswith("test"):
            test = TestFunction(stack[0].definition, stack[0].definition.owner)
        crash = next((site for site in reversed(stack) if not is_test_path(site.definition.file)), None)
        return Example(failure, group, test, stack, crash)

    def _function(self, test_id: str) -> TestFunction | None:
        """The function behind a pytest or unittest id."""
        name = test_id.partition("[")[0]
        if name not in self._functions:
            file, *parts = _id_parts(name)
            path = parts and self._paths.in_project(file)
            found = path and self._tests.find(path, [part.strip() for part in parts])
            self._functions[name] = TestFunction(*found) if found else None
        return self._functions[name]

    def _stack(self, frames: Sequence[Frame]) -> tuple[Site, ...]:
        if len(frames) > _MAX_FRAMES:
            frames = [*frames[: _MAX_FRAMES // 2], *frames[-_MAX_FRAMES // 2 :]]
        sites = []
        for frame in frames:
            path = self._paths.in_project(frame.file)
            # A namesake from outside the project, or a file rewritten since, lacks the printed code.
            word = frame.code.lstrip().partition(" ")[0][:12]
            if not path or word not in self._names.files.text(path):
                continue
            if definition := self._names.outline(path).at(frame.line):
                sites.append(Site(definition, frame.line))
        return tuple(sites)


def _varied(group: Group) -> list[Failure]:
    """A few failures, spread over the group's test functions, or over its cases if it has only one."""
    failures = [one for one in group if all_frames(one)] or group
    by_function = {one.test.partition("[")[0]: one for one in reversed(failures)}
    if len(by_function) > 1:
        return _spread([*reversed(by_function.values())], _MAX_EXAMPLES_OF_A_GROUP)
    return _spread(failures, 3)


def _spread(failures: list[Failure], count: int) -> list[Failure]:
    return [failures[index] for index in sorted({n * len(failures) // count for n in range(count)})]


def _id_parts(name: str) -> list[str]:
    """The file and names in `a.py::Class::test`, `test (a.Class.test)`, `test (a.Class)`, `a.Class.test`."""
    found = _UNITTEST_ID.match(name)
    if "::" in name or not found:
        return name.partition(" (")[0].split("::")
    parts = found[2].split(".")
    if found[1] and parts[-1] != found[1]:
        parts.append(found[1])
    return ["/".join(parts[:-2]) + ".py", *parts[-2:]]


@attrs.frozen(eq=False)
class Suspect:
    """A function, or with a trace some of its lines.

    Attributes:
        block: Those lines, and which tests ran them.
        ran: A mask of the examples whose tests ran them.
    """

    function: Definition
    block: Block | None = None
    ran: int = 0

    @property
    def lines(self) -> tuple[int, ...]:
        """Nothing for a whole function, as when the trace recorded only calls."""
        if self.block and self.block.lines != (self.function.start,):
            return self.block.lines
        return ()


class Evidence:
    """What is known about some groups of failures. Example `n` is bit `n` of every mask.

    Attributes:
        trace: Empty if the run was not traced.
        edits: The definitions with uncommitted changes, outside the tests.
        failing: What the examples' tests reach in the call graph, by cost.
        passed: The test functions that passed.
        passing: What those reach. With a trace this guess is not made.
        readers: The functions that were not edited themselves, but read an edited variable or attribute.
        suspects: By function, in source order, so that ties fall the same way every time.
    """

    def __init__(
        self, run: Run, groups: Sequence[Group], edits: Sequence[Edit], files: Files, paths: Paths
    ) -> None:
        self.names = Names(files)
        self.graph = CallGraph(self.names)
        self.tests = Tests(self.names)
        self.paths = paths
        self.trace = read_section(run.trace) or Trace()
        self.names.limit = WORK_LIMIT * _FAILING_TESTS_SHARE_OF_WORK
        self.edits = dict(self._edited(edits))
        reader = RunReader(self.names, self.tests, paths)
        self.examples = reader.examples(groups)
        self.everyone = self.where(lambda example: True)
        self.on_stack: dict[Definition, int] = defaultdict(int)
        for index, example in enumerate(self.examples):
            for site in example.stack:
                self.on_stack[site.definition] |= 1 << index

        starts = [min_costs(self._run_by(example)) for example in self.examples]
        self.failing = reach(self.graph, starts, limit=MAX_COST)

        self.names.limit = WORK_LIMIT
        self.passed = reader.passing(run, self.examples)
        starts = [min_costs(self._test_links(test)) for test in self.passed if not self.trace.tests]
        self.passing = reach(self.graph, starts, limit=4)
        self.readers = dict(self._readers(edits))
        self.suspects = self._suspects()

    def where(self, holds: Callable[[Example], object]) -> int:
        """A mask of the examples for which something holds."""
        return sum(1 << index for index, example in enumerate(self.examples) if holds(example))

    def is_mentioned(self, name: str, outside: Definition) -> bool:
        """Whether the files parsed so far define a name, or use it as an attribute, outside one function."""
        return self._mentions[name] > mentions_in(outside.source)[name]

    @cached_property
    def misfits(self) -> dict[Definition, int]:
        """The functions whose signature rejected a call, with a mask of those examples."""
        masks: dict[str, int] = defaultdict(int)
        for index, example in enumerate(self.examples):
            if found := MISFIT_CALL.search(headline(example.failure)):
                masks[found[1].replace("<locals>.", "")] |= 1 << index
        misfits: dict[Definition, int] = {}
        for name, mask in masks.items():
            # Of several functions with the name, one that the tests are known to reach is meant.
            named = [one for one in self.failing if one.name == name]
            misfits |= dict.fromkeys(named or [one for one in self._neighbours if one.name == name], mask)
        return misfits

    @cached_property
    def named(self) -> list[Definition]:
        """Functions that a test may call by a name in its data, as `do_upper` for `"{{ x|upper }}"`."""
        said = frozenset().union(*(words(one.failure.test) | words(one.source) for one in self.examples))
        return [one for one in self._neighbours if not said.isdisjoint(words(one.short_name))]

    @cached_property
    def _neighbours(self) -> list[Definition]:
        """Every definition in the folders that the failing tests reach, within the bound on work."""
        folders = {posixpath.dirname(one.file) for one in self.failing if not is_test_path(one.file)}
        paths = [path for path in sorted(self.names.files.paths) if posixpath.dirname(path) in folders]
        return [
            one for path in paths if not is_test_path(path) for one in self.names.outline(path).definitions
        ]

    @cached_property
    def _mentions(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for path in self.names.outlines:
            total.update(mentions_in_file(self.names.files.text(path)))
        return total

    def _edited(self, edits: Sequence[Edit]) -> Iterator[tuple[Definition, Edit]]:
        for edit in edits:
            if not is_test_path(edit.file):
                outline = self.names.outline(edit.file)
                if edit.kind == "new file":
                    yield from ((one, edit) for one in outline.definitions)
                elif edit.new:
                    yield from ((one, edit) for one in map(outline.at, edit.lines) if one)

    def _readers(self, edits: Sequence[Edit]) -> Iterator[tuple[Definition, Edit]]:
        for edit in edits:
            if edit.kind == "variable" and edit.old and not is_test_path(edit.file):
                owner, dot, name = edit.name.rpartition(".")
                reading = re.compile(rf"{re.escape(dot)}\b{name}\b")
                for one in self.failing:
                    is_near = not owner or (one.owner and one.owner.name == owner)
                    if is_near and one not in self.edits and reading.search(one.source):
                        yield one, edit

    def _suspects(self) -> dict[Definition, list[Suspect]]:
        found: dict[Definition, list[Suspect]] = defaultdict(list)
        for suspect in self._traced(self.trace):
            found[suspect.function].append(suspect)
        others = [*self.misfits, *self.on_stack]
        if not self.trace.tests:
            # The call graph misses calls by name and from frameworks, so it may rule out little.
            others += [*self.failing, *self.named, *self.edits]
        for function in others:
            found.setdefault(function, [Suspect(function)])
        functions = [one for one in found if one.kind == "function" and not is_test_path(one.file)]
        return {one: found[one] for one in sorted(functions, key=lambda one: (one.file, one.line))}

    def _traced(self, trace: Trace) -> Iterator[Suspect]:
        bit_of = {test: 1 << bit for bit, test in enumerate(trace.tests)}
        tests = [bit_of.get(example.failure.test, 0) for example in self.examples]
        for block in trace.blocks:
            ran = sum(1 << index for index, test in enumerate(tests) if block.failed & test)
            path = self.paths.in_project(block.file)
            # What ran on import may have built any object that a test uses.
            if path and (ran or block.on_import) and (function := self.names.outline(path).at(block.start)):
                yield Suspect(function, block, ran)

    def _test_links(self, test: TestFunction, last_line: int | None = None) -> Iterator[tuple[Target, int]]:
        steps = self.names.facts(test.function).steps
        for step, links in zip(steps, self.graph.step_links(test.function), strict=False):
            if last_line is None or test.function.start + step.offset <= last_line:
                yield from links.items()
        yield from ((fixture, 0) for fixture in self.tests.fixtures(*test))
        if test.cls:
            yield test.cls, 0

    def _run_by(self, example: Example) -> Iterator[tuple[Target, int]]:
        """What a test runs itself before it fails, and the functions on its stack."""
        test, last_line = example.test, None
        for site in example.stack:
            if not test or site.definition is not test.function:
                yield site.definition, 0
                if site.definition.owner:
                    yield site.definition.owner, 1
            elif (facts := self.names.facts(test.function)).steps:
                step = facts.steps[facts.step_at(site.line - test.function.start)]
                if not step.parent and step.kind != "with":  # in a loop or a block, later lines may have run
                    last_line = site.line
        if example.failure.phase == "setup":
            last_line = 0
        if test:
            yield from self._test_links(test, last_line)
        elif (file := self.paths.in_project(example.failure.test.partition("::")[0])) and is_test_path(file):
            # A generated test has no function to start from, so anything in its file may be it.
            yield from ((one, _GENERATED_TEST_COST) for one in self.names.outline(file).definitions)
