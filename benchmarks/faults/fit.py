"""Fit the clusterer's weights, and check them: `python -m benchmarks.faults.fit ACTION`.

  write  fit on all cases, and rewrite agentsensors/_causes/ranking/weights.py
  check  score each project under weights that were fitted on all the others, and keep those weights for
         `python -m benchmarks.faults MODE --left-out`
  clues  list the clues by how much the loss grows without each, which tells the ones to delete

The first use runs every case's tests, which takes about half an hour. The small cases are our own, so
they are part of every fit and are never scored.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from agentsensors._clusterer.ranking import weights as shipped
from agentsensors._clusterer.ranking.clues import CLUES
from agentsensors._clusterer.ranking.search import LIKELY
from benchmarks.faults.cases import LEFT_OUT_WEIGHTS
from benchmarks.faults.gathering import all_samples
from benchmarks.faults.loss import Loss
from benchmarks.faults.measures import Row, Shown, averages, measure, summary
from benchmarks.faults.samples import Array, Sample

NAMES = [clue.name for clue in CLUES]
# Real changes are what users have. Mutations add kinds of fault that a library's history lacks.
IMPORTANCE = {"regressions": 1.0, "mutations": 0.6, "small": 6.0}
# A project with fewer cases than this is not named as the worst: one case would decide it.
ENOUGH_CASES = 8
HEADER = '''"""The clues' weights in log odds. `python -m benchmarks.faults.fit write` writes this file."""

WEIGHTS = {
'''


def loss_of(samples: Sequence[Sample], start: Array) -> Loss:
    return Loss(samples, [IMPORTANCE[sample.kind] for sample in samples], start)


def minimised(loss: Loss, start: Array, without: Collection[str] = ()) -> tuple[Array, float]:
    """A clue that has a reason may only speak for a suspect, so that the report's reasons are true."""
    bounds = [(0, 0) if clue.name in without else (0, None) if clue.reason else (None, 0) for clue in CLUES]
    bounds[NAMES.index("link")] = (None, None)
    options = {"maxiter": 300, "ftol": 1e-6, "maxcor": 40}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.x, found.fun


def fit(samples: Sequence[Sample], start: Array, rounds: int) -> Array:
    """Each round picks the rivals that do best under the last round's weights."""
    for _ in range(rounds):
        start, _ = minimised(loss_of(samples, start), start)
    return start


def judge(sample: Sample, weights: Array) -> Row:
    causes = sample.ranked(weights)
    return measure([Shown(size, odds >= LIKELY, places) for size, odds, places in causes], sample.fault_count)


def check(samples: Sequence[Sample], start: Array) -> None:
    rows: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    left_out = {}
    for project in sorted({sample.project for sample in samples if sample.kind != "small"}):
        weights = fit([sample for sample in samples if sample.project != project], start, rounds=1)
        left_out[project] = dict(zip(NAMES, weights.tolist(), strict=True))
        for sample in (one for one in samples if one.project == project):
            rows[sample.kind, sample.mode][project].append(judge(sample, weights))
    LEFT_OUT_WEIGHTS.write_text(json.dumps(left_out), encoding="utf-8")
    for (kind, mode), by_project in sorted(rows.items()):
        judged = {name: own for name, own in by_project.items() if len(own) >= ENOUGH_CASES}
        first, worst = min((averages(own)["first"], name) for name, own in judged.items())
        every = [row for own in by_project.values() for row in own]
        print(f"{kind}, {mode}, {len(every)} cases: {summary(every)}; worst is {worst}, first {first:.0f}%")


def list_clues(samples: Sequence[Sample], weights: Array) -> None:
    loss = loss_of(samples, weights)
    _, least = minimised(loss, weights)
    costs = {name: minimised(loss, weights, [name])[1] - least for name in NAMES}
    for name in sorted(costs, key=costs.__getitem__):
        print(f"{name}: {costs[name]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["write", "check", "clues"])
    action = parser.parse_args().action
    samples = all_samples()
    weights = fit(samples, np.array([shipped.WEIGHTS.get(name, 0.0) for name in NAMES]), rounds=2)
    if action == "write":
        lines = [f'    "{name}": {weight:.2f},\n' for name, weight in zip(NAMES, weights, strict=True)]
        Path(shipped.__file__).write_text("".join([HEADER, *lines, "}\n"]), encoding="utf-8")
    else:
        (check if action == "check" else list_clues)(samples, weights)


if __name__ == "__main__":
    main()
