"""Real regressions in small libraries: each library alone, and all of them in one repository."""

import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import groupby

from agentsensors import affected_tests, parse_run
from benchmarks.affected.measures import Score, score, without_parameters
from benchmarks.faults.cases import CASES, Case, Checkout, read_cases
from benchmarks.support import CACHE, LARGE_PROJECT

_TREES = CACHE / "trees-affected"
_TESTMON = ("-p", "testmon.pytest_testmon", "--testmon")
_CHANGES_PER_PACKAGE = 2


def _projects() -> Iterator[tuple[Checkout, list[Case]]]:
    """Each library as it was published, with its regressions of one function."""
    cases = (one for one in read_cases(CASES / "regressions") if one.project != LARGE_PROJECT[0])
    for _, group in groupby(cases, lambda case: case.project):
        if own := [case for case in group if len(case.faults) == 1]:
            yield Checkout.of(own[0].project, own[0].version, _TREES), own


def _collected(checkout: Checkout, arguments: Sequence[str]) -> set[str]:
    listing = checkout.pytest(["-q", "--collect-only", *arguments]).stdout.decode()
    return set(re.findall(r"^[^\s\[]+::[^\s\[]+", listing, re.MULTILINE))


def _broken(case: Case) -> set[str]:
    run = parse_run(case.log(case.checkout(_TREES)), exit_code=1)
    assert run is not None
    return {without_parameters(failure.test) for failure in run.failures}


def alone() -> Iterator[tuple[Score, Score]]:
    """For each change, our score and that of pytest-testmon after one recorded run of the release."""
    for checkout, cases in _projects():
        arguments = cases[0].arguments
        suite = _collected(checkout, arguments)
        checkout.pytest([*_TESTMON, *arguments])
        recorded = {path: path.read_bytes() for path in checkout.root.glob(".testmondata*")}
        for case in cases:
            checkout.git("clean", "-fx", ".testmondata*")
            broken = _broken(case)
            checkout.reset()
            checkout.apply(case.faults)
            ours = affected_tests(checkout.root)
            for path, data in recorded.items():
                path.write_bytes(data)
            theirs = _collected(checkout, [*_TESTMON, *arguments])
            yield score(ours, suite, broken), score(theirs, suite, broken)
        checkout.git("clean", "-fx", ".testmondata*")


def together() -> Iterator[Score]:
    """The libraries become the packages of one repository, none of which imports another."""
    whole = Checkout("monorepo", CACHE / "monorepo")
    shutil.rmtree(whole.root, ignore_errors=True)
    suite: set[str] = set()
    changes: list[tuple[Case, Checkout]] = []
    for checkout, cases in _projects():
        package = Checkout(checkout.project, whole.root / checkout.project)
        shutil.copytree(checkout.root, package.root, ignore=shutil.ignore_patterns(".git", "__pycache__"))
        suite |= {f"{package.project}/{test}" for test in _collected(checkout, cases[0].arguments)}
        changes += [(case, package) for case in cases[:_CHANGES_PER_PACKAGE]]
    whole.commit_as_release()
    for case, package in changes:
        whole.reset()
        package.apply(case.faults)
        broken = {f"{package.project}/{test}" for test in _broken(case)}
        yield score(affected_tests(whole.root), suite, broken)
