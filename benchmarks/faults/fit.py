"""Fit the clusterer's weights, and check them: `python -m benchmarks.faults.fit ACTION`.

  write     fit on all cases, and rewrite agentsensors/_clusterer/ranking/weights.py
  check     score each project under weights that were fitted on all the others, and keep those weights for
            `python -m benchmarks.faults MODE --left-out`
  features  list the features by how much the loss grows without each, which tells the ones to delete

The first use runs every case's tests, which takes about half an hour. The small cases are our own, so
they are part of every fit and are never scored.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from agentsensors._clusterer.cluster import LIKELY
from agentsensors._clusterer.ranking import weights as shipped
from agentsensors._clusterer.ranking.rank import FEATURES, likenesses, merge
from benchmarks.faults.cases import LEFT_OUT_WEIGHTS
from benchmarks.faults.measures import Row, Shown, averages, measure, summary
from benchmarks.faults.samples import NAMES, NO_FAULT, Array, Sample, all_samples

# Real changes are what users have. Mutations add kinds of fault that a library's history lacks.
IMPORTANCE = {"regressions": 1.0, "mutations": 0.7, "small": 8.0}
# Most cases have one fault, and would teach that all groups merge. Work in progress mostly has several.
LONE_FAULT_IMPORTANCE = 0.3
# The libraries have few cascades of two or three groups, which a small project mostly has.
SMALL_PAIR_IMPORTANCE = 20
# How hard each weight is pulled toward nothing.
PENALTY = 0.5
PAIR_PENALTY = 0.3
# Only the suspects that do best under a first, rough fit take part in the others.
RIVALS = 60
LONE_GROUPS = 2
# A project with fewer cases than this is not named as the worst: one case would decide it.
ENOUGH_CASES = 8
HEADER = '"""The features\' weights in log odds. `python -m benchmarks.faults.fit write` writes this file."""'

Loss = Callable[[Array], tuple[float, Array]]


class Contest(NamedTuple):
    """The suspects for some groups, by feature, and which of them lie in a function that is to blame."""

    project: str
    importance: float
    values: Array
    wins: Array

    def among_best(self, weights: Array) -> "Contest":
        kept = np.union1d(np.argsort(-(self.values @ weights))[:RIVALS], np.flatnonzero(self.wins))
        return self._replace(values=self.values[kept], wins=self.wins[kept])


def contests(sample: Sample) -> Iterator[Contest]:
    """One for all the groups of each fault. A few groups also stand alone, as they do before any merge."""
    by_fault = defaultdict(list)
    for group in range(len(sample.traits)):
        by_fault[sample.fault_of(group)].append(group)
    faults = sample.faults[sample.functions][sample.is_suspect]
    for fault, groups in by_fault.items():
        wins = faults != NO_FAULT if fault == NO_FAULT else faults == fault
        clusters = [groups, *([one] for one in groups[:LONE_GROUPS])]
        for cluster, count in Counter(map(tuple, clusters)).items() if wins.any() else ():
            importance = IMPORTANCE[sample.kind] * count / len(clusters)
            yield Contest(sample.project, importance, sample.matrix(cluster)[sample.is_suspect], wins)


def ranking_loss(own: Sequence[Contest]) -> Loss:
    """Minus the log of the chance that each contest's winners get."""
    values, wins = np.concatenate([one.values for one in own]), np.concatenate([one.wins for one in own])
    sizes, importance = np.array([len(one.wins) for one in own]), np.array([one.importance for one in own])
    starts = np.cumsum(sizes) - sizes

    def softmax(scores: Array) -> tuple[Array, Array]:
        top = np.maximum.reduceat(scores, starts)
        odds = np.exp(scores - np.repeat(top, sizes))
        totals = np.add.reduceat(odds, starts)
        return top + np.log(totals), odds / np.repeat(totals, sizes)

    def loss(weights: Array) -> tuple[float, Array]:
        scores = (values @ weights.astype(np.float32)).astype(float)
        (everyone, chances), (right, right_chances) = softmax(scores), softmax(np.where(wins, scores, -1e9))
        slopes = (np.repeat(importance, sizes) * (chances - right_chances)).astype(np.float32)
        return importance @ (
            everyone - right
        ) + PENALTY * weights @ weights, slopes @ values + 2 * PENALTY * weights

    return loss


def fit_ranking(loss: Loss, start: Array, without: Collection[str] = ()) -> Array:
    """A feature that has a reason may only speak for a suspect, so that the report's reasons are true."""
    bounds = [
        (0 if one.reason or one.name in without else None, 0 if one.name in without else None)
        for one in FEATURES
    ]
    return minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6, "maxcor": 40}
    ).x


def pair_rows(sample: Sample, weights: Array) -> list[tuple[dict[str, float], bool, float]]:
    """Each pair of groups whose faults are known: its features, whether they share one, its importance."""
    pairs = likenesses(sample.traits, partial(sample.rank, weights))
    faults = {pair: set(map(sample.fault_of, pair)) for pair in pairs}
    known = [pair for pair in pairs if NO_FAULT not in faults[pair]]
    importance = IMPORTANCE[sample.kind]
    if sample.kind == "small":
        importance = SMALL_PAIR_IMPORTANCE
    elif sample.fault_count == 1:
        importance *= LONE_FAULT_IMPORTANCE
    return [(pairs[pair], len(faults[pair]) == 1, importance / len(known)) for pair in known]


def fit_pairs(rows: Sequence[tuple[dict[str, float], bool, float]]) -> dict[str, float]:
    """A logistic regression."""
    names = list(rows[0][0])
    values = np.array([list(row[0].values()) for row in rows])
    is_same, importance = np.array([row[1:] for row in rows]).T

    def loss(weights: Array) -> tuple[float, Array]:
        scores = values @ weights
        total = importance @ (np.logaddexp(0, scores) - is_same * scores) + PAIR_PENALTY * weights @ weights
        return total, (importance * (expit(scores) - is_same)) @ values + 2 * PAIR_PENALTY * weights

    found = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, found.tolist(), strict=True))


class Fit:
    """The weights for runs with a trace, or for those without."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        few = [contest for sample in samples[::7] for contest in contests(sample)]
        rough = fit_ranking(ranking_loss(few), np.zeros(len(NAMES)))
        self.contests = [contest.among_best(rough) for sample in samples for contest in contests(sample)]
        self.weights = fit_ranking(ranking_loss(self.contests), rough)
        self.pairs = [(one.project, row) for one in samples for row in pair_rows(one, self.weights)]

    def without(self, project: str | None) -> tuple[Array, dict[str, float]]:
        """The weights of suspects and of pairs, fitted on the other projects."""
        loss = ranking_loss([one for one in self.contests if one.project != project])
        return fit_ranking(loss, self.weights), fit_pairs([row for own, row in self.pairs if own != project])

    def costs(self) -> dict[str, float]:
        loss = ranking_loss(self.contests)
        return {
            name: loss(fit_ranking(loss, self.weights, [name]))[0] - loss(self.weights)[0] for name in NAMES
        }


def as_shipped(mode: str, weights: Array, pairs: dict[str, float]) -> dict[str, dict[str, float]]:
    tables = {mode: dict(zip(NAMES, weights.tolist(), strict=True)), f"{mode} pairs": pairs}
    return {
        key: {name: round(one, 2) for name, one in own.items() if round(one, 2)}
        for key, own in tables.items()
    }


def judge(sample: Sample, weights: Array, pairs: dict[str, float]) -> Row:
    rank, shown = partial(sample.rank, weights), []
    for cluster in merge(sample.traits, rank, pairs):
        suspects = rank(cluster)[:5]
        faults = [None if sample.faults[one] == NO_FAULT else int(sample.faults[one]) for one, _ in suspects]
        owners = sum((sample.owners[group] for group in cluster), Counter[int]())
        size = owners.total()
        del owners[NO_FAULT]
        shown.append(
            Shown(size, suspects[0][1] >= LIKELY, [*zip(dict(suspects), faults, strict=True)], owners)
        )
    return measure(shown, sample.fault_count)


def check(fits: dict[str, Fit]) -> None:
    rows: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    left_out: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for mode, fit in fits.items():
        for project in sorted({sample.project for sample in fit.samples if sample.kind != "small"}):
            weights, pairs = fit.without(project)
            left_out[project] |= as_shipped(mode, weights, pairs)
            for sample in (one for one in fit.samples if one.project == project):
                rows[sample.kind, sample.mode][project].append(judge(sample, weights, pairs))
    LEFT_OUT_WEIGHTS.write_text(json.dumps(left_out), encoding="utf-8")
    for (kind, mode), by_project in sorted(rows.items()):
        judged = {name: own for name, own in by_project.items() if len(own) >= ENOUGH_CASES}
        first, worst = min((averages(own)["first"], name) for name, own in judged.items())
        every = [row for own in by_project.values() for row in own]
        print(f"{kind}, {mode}, {len(every)} cases: {summary(every)}; worst is {worst}, first {first:.0f}%")


def write(fits: dict[str, Fit]) -> None:
    tables = {}
    for mode, fit in fits.items():
        tables |= as_shipped(mode, *fit.without(None))
    text = json.dumps(tables, indent=4).replace("\n    }", ",\n    }").replace("\n}", ",\n}")
    Path(shipped.__file__).write_text(f"{HEADER}\n\nWEIGHTS = {text}\n", encoding="utf-8")


def list_features(fits: dict[str, Fit]) -> None:
    costs = {mode: fit.costs() for mode, fit in fits.items()}
    for name in sorted(NAMES, key=lambda name: sum(own[name] for own in costs.values())):
        print(name, *(f"{mode} {own[name]:.1f}" for mode, own in costs.items()))


def fits_of(samples: Sequence[Sample]) -> dict[str, Fit]:
    return {
        "log": Fit([one for one in samples if not one.is_traced]),
        "traced": Fit([one for one in samples if one.is_traced]),
    }


def main() -> None:
    actions = {"write": write, "check": check, "features": list_features}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=actions)
    actions[parser.parse_args().action](fits_of(all_samples()))


if __name__ == "__main__":
    main()
