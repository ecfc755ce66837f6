"""What the usual ways to find a fault score on our cases: `python -m benchmarks.faults.baselines [KIND]`.

Each gets the evidence of one mode of `benchmarks.faults`, and is scored on its measure `first`:

  log     the function in which most tracebacks end
  traced  the function whose best line has the highest Ochiai score, as in spectrum-based fault localisation
  edits   of the edited functions, the one that is in most tracebacks
  both    of the edited functions, the one with the highest Ochiai score

Tests are never suspects. Where functions tie, the case scores the share of them that are faulty.
"""

import argparse
import ast
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path

from agentsensors import Run, parse_run
from agentsensors._clusterer.groups import own_frames
from agentsensors._clusterer.paths import Paths
from agentsensors._sections.trace import Trace, read_section
from agentsensors._source.files import Files, is_test_path
from benchmarks.faults.cases import CASES, Case, Edit, read_cases
from benchmarks.faults.swapping import Function, functions, span
from benchmarks.support import CACHE

Suspect = tuple[str, int]
"""A function, as its file and first line."""


class Source:
    """Finds the functions of a tree."""

    def __init__(self, root: Path) -> None:
        self._text = cache(lambda file: (root / file).read_text(encoding="utf-8"))

    def at(self, file: str | None, line: int) -> Suspect | None:
        """The outermost function around a line, unless it is a test's or outside the project."""
        if not file or not file.endswith(".py") or is_test_path(file):
            return None
        return next(
            ((file, first) for first, last in _spans(self._text(file)) if first <= line <= last), None
        )

    def edited(self, edit: Edit) -> Suspect | None:
        line = edit.get("line") or functions(self._text(edit["file"]))[edit["function"]].lineno
        return self.at(edit["file"], line)


@lru_cache(maxsize=1024)
def _spans(source: str) -> list[tuple[int, int]]:
    return [span(node) for node in ast.walk(ast.parse(source)) if isinstance(node, Function)]


def stacks(run: Run, source: Source, paths: Paths) -> list[list[Suspect]]:
    """Each traceback's functions, outermost first."""
    return [
        [
            found
            for one in own_frames(failure, paths)
            if (found := source.at(paths.in_project(one.file), one.line))
        ]
        for failure in run.failures
    ]


def ochiai(trace: Trace, source: Source, paths: Paths) -> dict[Suspect, float]:
    scores: dict[Suspect, float] = defaultdict(float)
    for block in trace.blocks:
        failed = block.failed.bit_count()
        if failed and (found := source.at(paths.in_project(block.file), block.lines[0])):
            scores[found] = max(scores[found], failed / math.sqrt(len(trace.tests) * (failed + block.passed)))
    return scores


def first(scores: Mapping[Suspect, float], among: Iterable[Suspect], faulty: set[Suspect | None]) -> float:
    own = {suspect: scores.get(suspect, 0) for suspect in among}
    best = max(own.values(), default=0)
    return statistics.fmean([suspect in faulty for suspect, score in own.items() if score == best] or [0])


def judge(case: Case) -> dict[str, float]:
    checkout = case.checkout(CACHE / "trees-baselines")
    run = parse_run(case.log(), exit_code=1)
    assert run is not None
    source = Source(checkout.root)
    paths = Paths(Files(checkout.root), run.root, run.failures[0].test.partition("::")[0])
    tracebacks = stacks(run, source, paths)
    ends = Counter(stack[-1] for stack in tracebacks if stack)
    visits = Counter(suspect for stack in tracebacks for suspect in set(stack))
    spectrum = ochiai(read_section(run.trace) or Trace(), source, paths)
    uncommitted = [edit for edit in case.harmless + case.faults if edit not in case.committed]
    edited = [found for edit in uncommitted if (found := source.edited(edit))]
    faulty = {source.edited(fault) for fault in case.faults}
    return {
        "log": first(ends, ends, faulty),
        "traced": first(spectrum, spectrum, faulty),
        "edits": first(visits, edited, faulty),
        "both": first(spectrum, edited, faulty),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", nargs="?", choices=["regressions", "mutations"], default="regressions")
    kind = parser.parse_args().kind
    rows = [judge(case) for case in read_cases(CASES / kind)]
    for mode in rows[0]:
        print(f"{kind}, {mode}, {len(rows)} cases: first {statistics.fmean(row[mode] for row in rows):.0%}")


if __name__ == "__main__":
    main()
