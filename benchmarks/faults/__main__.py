"""Score FailureClusterer on faults in real projects: `python -m benchmarks.faults MODE [KIND]`.

KIND is `regressions`, in which functions go back to their text in an earlier release, or `mutations`, in
which one line changes. MODE is the evidence that the clusterer gets:

  log     the log and the source tree
  traced  the log of a run with `-p agentsensors.pytest_plugin`, and the source tree
  edits   the log, in a git checkout whose uncommitted changes are up to six harmless edits and most faults
  both    the trace and the edits

Only locations that the report shows as file:line count. Clusters are taken largest first.

  first    the largest cluster's root lies in a faulty function
  five     the share of faulty functions among five places: the roots, then further suspects in turn
  tight    there is at most one cluster more than there are faults
  apart    in cases of several faults, the share that are the root of a cluster
  pure     in those cases, the share of failures that lie in a cluster with no other fault's
  whole    the share of faults whose failures lie in at most two clusters
  likely   of the clusters that are called likely, the share whose root is faulty
  claimed  the share of clusters that are called likely

The shipped weights were fitted on these cases, so this guards against breakage. For figures that predict
another project's, run `benchmarks.faults.fit check` and then pass `--left-out`.
The cases were made on Python 3.12.
"""

import argparse
import json
import re
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

from agentsensors import FailureClusterer, Pipeline, ToolCall, ToolResult, estimate_tokens, parse_run
from agentsensors._clusterer.ranking.weights import WEIGHTS
from benchmarks.faults.cases import CASES, LEFT_OUT_WEIGHTS, Case, read_cases
from benchmarks.faults.measures import Row, Shown, averages, measure, summary
from benchmarks.support import CACHE

BARS = {
    "log": {"first": 55, "five": 65, "tight": 90, "likely": 70},
    "traced": {"first": 65, "five": 78, "tight": 90, "likely": 75},
    "edits": {"first": 75, "five": 82, "tight": 90, "likely": 85, "apart": 55},
    "both": {"first": 80, "five": 88, "tight": 90, "likely": 85, "apart": 55},
}
MAX_TOKENS = 1000
TRACE_SECTION = re.compile(r"^=+ agentsensors trace =+\n(?:@.*\n)+", re.MULTILINE)


def judge(case: Case, tree: Path, log: str) -> tuple[Row, int]:
    """A case's measures, and the size of its report."""
    clusterer, run = FailureClusterer(tree), parse_run(log, exit_code=1)
    assert run is not None
    report = Pipeline(clusterer).wrap(lambda call: ToolResult(log, exit_code=1))(ToolCall("run_tests")).text
    texts, owners = case.faulty_texts(tree), case.owners()
    shown = [
        Shown(
            len(cluster.failures),
            cluster.confidence != "guess",
            [
                ((place.file, place.symbol), case.fault_at(texts, place.file, place.line))
                for place in cluster.locations
                if f"{place.file}:{place.line}" in report
            ],
            Counter(owners[one.test] for one in cluster.failures if one.test in owners),
        )
        for cluster in clusterer.cluster(run)
    ]
    return measure(shown, len(case.faults)), estimate_tokens(report)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=BARS)
    parser.add_argument("kind", nargs="?", choices=["regressions", "mutations"], default="regressions")
    parser.add_argument("--only", default="", help="a prefix of case ids, such as h11")
    parser.add_argument("--left-out", action="store_true", help="use weights fitted on other projects")
    options = parser.parse_args()
    mode, by_project, tokens = options.mode, defaultdict(list), 0
    for case in read_cases(CASES / options.kind, options.only):
        if options.left_out:
            WEIGHTS.update(json.loads(LEFT_OUT_WEIGHTS.read_text(encoding="utf-8"))[case.project])
        checkout = case.checkout(CACHE / f"trees-{mode}")
        log, tree = case.log(), checkout.root
        if mode in ("log", "edits"):
            log = TRACE_SECTION.sub("", log)
        if mode in ("log", "traced"):
            tree = CACHE / f"tree-{mode}"
            shutil.rmtree(tree, ignore_errors=True)
            shutil.copytree(checkout.root, tree, ignore=shutil.ignore_patterns(".git", "__pycache__"))
        row, size = judge(case, tree, log)
        by_project[case.project].append(row)
        tokens = max(tokens, size)
        print(case.id, summary([row]), flush=True)
    for project, own in by_project.items():
        print(f"{project}, {len(own)} cases: {summary(own)}")
    rows = [row for own in by_project.values() for row in own]
    print(f"{options.kind}, {mode}, {len(rows)} cases: {summary(rows)}; at most {tokens} tokens")
    shares = averages(rows)
    return tokens > MAX_TOKENS or any(shares.get(name, bar) < bar for name, bar in BARS[mode].items())


if __name__ == "__main__":
    sys.exit(main())
