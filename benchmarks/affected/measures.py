"""What is measured of one selection of tests."""

import statistics
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple


class Score(NamedTuple):
    """Whether a selection holds every needed test, and its shares of the suite's tests and files."""

    is_safe: bool
    tests: float
    files: float


def without_parameters(test: str) -> str:
    return test.partition("[")[0]


def score(arguments: Iterable[str], suite: Collection[str], needed: Collection[str]) -> Score:
    """`arguments` are pytest's, so each names a test or something that holds tests."""
    named = {without_parameters(one).removeprefix("./") for one in arguments}

    def is_chosen(test: str) -> bool:
        file, *names = test.split("::")
        folders = file.split("/")
        holders = [".", *("/".join(folders[:n]) for n in range(1, len(folders)))]
        return not named.isdisjoint(holders + ["::".join([file, *names[:n]]) for n in range(len(names) + 1)])

    chosen = [test for test in suite if is_chosen(test)]
    return Score(all(map(is_chosen, needed)), len(chosen) / len(suite), _files(chosen) / _files(suite))


def _files(tests: Iterable[str]) -> int:
    return len({test.partition("::")[0] for test in tests})


def summary(scores: Sequence[Score]) -> str:
    safe, tests, files = (statistics.fmean(column) for column in zip(*scores, strict=True))
    return (
        f"{len(scores)} changes: safe for {safe:.1%}, selects {tests:.1%} of tests and {files:.1%} of files"
    )
