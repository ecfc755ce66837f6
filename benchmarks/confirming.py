"""Score `--agentsensors-confirm` on real regressions, and time it: `python -m benchmarks.confirming`.

The cases and the measures `first`, `five`, `tight` and `apart` are those of `benchmarks.faults`. Also:

  sure     of the confirmed clusters, the share whose root lies in a faulty function
  older    of the cases with a committed fault, the share in which a cluster is `preexisting`.
           Such a cluster in any other case counts as one more miss.
  cost     the session's CPU time with the flag, child processes included, beside that without the plugin

The cases were made on Python 3.12.
"""

import argparse
import json
import resource
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from agentsensors import FailureClusterer, Pipeline, ToolCall, ToolResult, parse_run
from benchmarks.faults.cases import CASES, TRACE, Case, Checkout, read_cases
from benchmarks.faults.measures import Row, Shown, measure
from benchmarks.support import CACHE

BARS = {"first": 92, "five": 93, "apart": 80, "tight": 95, "sure": 98, "older": 90}
MAX_RATIO, MAX_EXTRA_SECONDS = 3, 5


def timed(checkout: Checkout, arguments: Sequence[str]) -> tuple[str, float]:
    """A session's log and CPU time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    log = checkout.pytest(arguments, timeout=3600).stdout.decode(errors="replace")
    return log, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def sessions(case: Case, checkout: Checkout, options: argparse.Namespace) -> dict[str, Any]:
    saved = CACHE / "logs" / "confirmed" / f"{case.id}.json"
    if not (options.reuse and saved.exists()):
        flags = [*TRACE, "--agentsensors-confirm", f"--agentsensors-confirm-seconds={options.seconds}"]
        log, confirmed = timed(checkout, [*flags, *case.arguments])
        _, plain = timed(checkout, case.arguments)
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(json.dumps({"log": log, "confirmed": confirmed, "plain": plain}))
    return json.loads(saved.read_text())


def judge(case: Case, checkout: Checkout, log: str) -> Row:
    clusterer, run = FailureClusterer(checkout.root), parse_run(log, exit_code=1)
    assert run is not None
    report = Pipeline(clusterer).wrap(lambda call: ToolResult(log, exit_code=1))(ToolCall("run_tests")).text
    clusters, texts = clusterer.cluster(run), case.faulty_texts(checkout.root)
    shown = [
        Shown(
            len(cluster.failures),
            cluster.confidence == "confirmed",
            [
                ((place.file, place.symbol), case.fault_at(texts, place.file, place.line))
                for place in cluster.locations
                if f"{place.file}:{place.line}" in report
            ],
        )
        for cluster in clusters
    ]
    row = measure(shown, len(case.faults))
    has_older = any(cluster.preexisting for cluster in clusters)
    return row | {"sure": row["likely"], "older": [has_older] if case.committed else [False] * has_older}


def shares(rows: Sequence[Row]) -> dict[str, float]:
    columns = {name: [value for row in rows for value in row[name]] for name in BARS}
    return {name: 100 * statistics.fmean(values) for name, values in columns.items() if values}


def summary(rows: Sequence[Row]) -> str:
    return ", ".join(f"{name} {share:.0f}%" for name, share in shares(rows).items())


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", default=[""], help="prefixes of case ids, such as h11")
    parser.add_argument("--seconds", type=float, default=60, help="the experiment's time limit")
    parser.add_argument("--reuse", action="store_true", help="score the sessions that an earlier run saved")
    options = parser.parse_args()
    by_project: dict[str, list[Row]] = defaultdict(list)
    times = []
    for case in (case for prefix in options.only for case in read_cases(CASES / "regressions", prefix)):
        checkout = case.checkout(CACHE / "trees-confirmed")
        found = sessions(case, checkout, options)
        row = judge(case, checkout, found["log"])
        by_project[case.project].append(row)
        times.append((found["plain"], found["confirmed"]))
        print(f"{case.id}: {summary([row])}; {found['plain']:.1f} s, {found['confirmed']:.1f} s", flush=True)
    for project, own in by_project.items():
        print(f"{project}, {len(own)} cases: {summary(own)}")
    rows = [row for own in by_project.values() for row in own]
    print(f"{len(rows)} cases: {summary(rows)}; {sum(len(row['sure']) for row in rows)} confirmed clusters")
    ratio = statistics.median(confirmed / plain for plain, confirmed in times)
    extras = sorted(confirmed - plain for plain, confirmed in times)
    print(
        f"cost: a median of {statistics.median(extras):.1f} s more, or {ratio:.1f} times the session;"
        f" nine in ten under {extras[len(extras) * 9 // 10]:.1f} s more, and at most {extras[-1]:.1f} s"
    )
    is_slow = ratio > MAX_RATIO and statistics.median(extras) > MAX_EXTRA_SECONDS
    return is_slow or any(share < BARS[name] for name, share in shares(rows).items())


if __name__ == "__main__":
    sys.exit(main())
