"""Score FailureClusterer on faults put into real projects: `python -m benchmarks.faults MODE`.

MODE is the evidence that the clusterer gets:

  log     the log and the source tree
  edits   the same in a git checkout whose uncommitted changes are six harmless edits and, in three
          cases of four, the faults
  traced  the log of a run with `-p agentsensors.pytest_plugin`, and the source tree

Only locations that the report shows as file:line count. Clusters are taken largest first.

  first   the largest cluster's root lies in a faulty function
  five    the share of faulty functions among five places: the roots, then further suspects in turn
  tight   there is at most one cluster more than there are faults
  apart   in cases of several faults, the share that are the root of a cluster

The cases were made on Python 3.12. Releases and untraced logs are cached.
"""

import argparse
import sys
from pathlib import Path

from agentsensors import FailureClusterer, Pipeline, ToolCall, ToolResult, estimate_tokens, parse_run
from benchmarks.faults.cases import CASES, TRACE, Case, read_cases
from benchmarks.faults.measures import averages, measure, summary
from benchmarks.support import CACHE

FLAGS = {"log": [], "edits": ["--tb=short"], "traced": ["--tb=native", *TRACE]}
BARS = {
    "log": {"first": 55, "five": 65, "tight": 90, "apart": 48},
    "edits": {"first": 75, "five": 82, "tight": 90, "apart": 60},
    "traced": {"first": 72, "five": 90, "tight": 90, "apart": 66},
}
MAX_TOKENS = 1000


def judge(case: Case, tree: Path, log: str) -> tuple[dict[str, float], int]:
    """A case's measures, and the size of its report."""
    clusterer, run = FailureClusterer(tree), parse_run(log, exit_code=1)
    assert run is not None
    report = Pipeline(clusterer).wrap(lambda call: ToolResult(log, exit_code=1))(ToolCall("run_tests")).text
    shown = [
        [
            ((place.file, place.symbol), case.fault_at(place.file, place.line))
            for place in cluster.locations
            if f"{place.file}:{place.line}" in report
        ]
        for cluster in sorted(clusterer.cluster(run), key=lambda cluster: -len(cluster.failures))
    ]
    return measure(shown, len(case.faults)), estimate_tokens(report)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=BARS)
    parser.add_argument("cases", nargs="?", type=Path, default=CASES / "scored")
    parser.add_argument("--only", default="", help="a prefix of case ids, such as h11")
    options = parser.parse_args()
    mode, rows, tokens = options.mode, [], 0
    for case in read_cases(options.cases, options.only):
        tree = case.broken_tree(CACHE / f"tree-{mode}", in_git=mode == "edits")
        row, size = judge(case, tree, case.log(tree, FLAGS[mode], None if mode == "traced" else mode))
        rows, tokens = [*rows, row], max(tokens, size)
        print(case.id, summary([row]), flush=True)
    print(f"{mode}, {len(rows)} cases: {summary(rows)}; at most {tokens} tokens")
    return tokens > MAX_TOKENS or any(share < BARS[mode][name] for name, share in averages(rows).items())


if __name__ == "__main__":
    sys.exit(main())
