"""Works out which tests passed, though most logs name none."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from agentsensors._clusterer.evidence.paths import Paths
from agentsensors._clusterer.evidence.symptoms import Symptom, SymptomReader, TestCase
from agentsensors._runs.model import Run
from agentsensors._source.files import Files
from agentsensors._source.tests import Tests

_MAX_TESTS = 3_000
_TEST_FILE = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_NOT_RUN = re.compile(r"\b(?:skip|xfail|expectedFailure)\b")


def passing_tests(
    run: Run, symptoms: Sequence[Symptom], reader: SymptomReader, tests: Tests, paths: Paths, files: Files
) -> list[TestCase]:
    """Test functions of which no case failed, those nearest to the failures first."""
    # The symptoms may be only some of the run's failures, and may know a test that its id does not name.
    tests_of = [*(one.test for one in symptoms), *(reader.test_case(one.test) for one in run.failures)]
    failing = set(filter(None, tests_of))
    if run.passed_tests:
        named = dict.fromkeys(map(reader.test_case, run.passed_tests))
        return [test for test in named if test and test not in failing][:_MAX_TESTS]
    if run.partial or not run.passed:
        return []
    near = sorted({(test.cls or test.function).file for test in failing})
    passed: list[TestCase] = []
    for file, count in _files_that_ran(run, near, paths, files):
        others = [TestCase(*test) for test in tests.in_file(file) if TestCase(*test) not in failing]
        others = [test for test in others if not _NOT_RUN.search(test.function.decorators)]
        # Far fewer passes than functions means that only some were selected, and we cannot tell which.
        if 2 * min(count, run.passed - len(passed)) >= len(others):
            passed += others
        if len(passed) >= min(run.passed, _MAX_TESTS):
            break
    return passed


def _files_that_ran(run: Run, near: list[str], paths: Paths, files: Files) -> Iterator[tuple[str, int]]:
    """Each file with the most passes that it can have had."""
    counts = {paths.in_project(file): marks.count(".") for file, marks in run.progress.items()}
    if not counts:
        folders = tuple(posixpath.dirname(file) for file in near)
        counts = {
            file: run.passed or 0
            for file in files.paths
            if file.startswith(folders) and _TEST_FILE.search(file)
        }

    def distance(file: str) -> tuple[int, str]:
        return -max((len(posixpath.commonpath([file, other])) for other in near), default=0), file

    return ((file, counts[file]) for file in sorted(filter(None, counts), key=distance))
