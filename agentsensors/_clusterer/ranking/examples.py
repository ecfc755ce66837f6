"""Ties a run's failures, and its passing tests, to the definitions in the project."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from agentsensors._clusterer.groups import Group, all_frames, in_turn
from agentsensors._clusterer.paths import Paths
from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Run
from agentsensors._source.files import is_test_path
from agentsensors._source.names import Names
from agentsensors._source.outline import Definition
from agentsensors._source.tests import Tests

MAX_EXAMPLES = 60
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
        origin: Where the exception that led to this one was raised.
    """

    failure: Failure
    group: int
    test: TestFunction | None
    stack: tuple[Site, ...]
    crash: Site | None
    origin: Site | None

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
        return [self._example(failure, index) for failure, index in in_turn(varied)[:MAX_EXAMPLES]]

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
        origin = _innermost_outside_tests(self._stack(failure.cause_frames))
        return Example(failure, group, test, stack, _innermost_outside_tests(stack), origin)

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
            if path and (definition := self._names.outline(path).at(frame.line)):
                # A namesake from outside the project, or a file rewritten since, lacks the printed code.
                if frame.code.lstrip().partition(" ")[0][:12] in self._names.files.text(path):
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


def _innermost_outside_tests(stack: Sequence[Site]) -> Site | None:
    return next((site for site in reversed(stack) if not is_test_path(site.definition.file)), None)


def _id_parts(name: str) -> list[str]:
    """The file and names in `a.py::Class::test`, `test (a.Class.test)`, `test (a.Class)` or `a.Class.test`."""
    found = _UNITTEST_ID.match(name)
    if "::" in name or not found:
        return name.partition(" (")[0].split("::")
    parts = found[2].split(".")
    if found[1] and parts[-1] != found[1]:
        parts.append(found[1])
    return ["/".join(parts[:-2]) + ".py", *parts[-2:]]
