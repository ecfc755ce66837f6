"""What the fit minimises, with its gradient.

It holds contests between sets of causes, each scored as the search scores it. Beside a case's other faults,
each fault should beat every other suspect, and beat being left out. And no further suspect should be added.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from agentsensors._clusterer.ranking.clues import CLUES
from agentsensors._clusterer.ranking.scores import MAX_LOG_ODDS, shares
from benchmarks.faults.samples import NO_FAULT, Array, Sample

RIVALS = 20
# Some faults leave no sign at all, so past about this loss a hopeless contest pulls no harder.
SOFTNESS = 4
# Each weight is pulled toward nothing, but for the two that only set the scale.
_PENALTIES = np.array([0.02 if clue.name in ("cause", "link") else 1.0 for clue in CLUES])


class Loss:
    """A function from weights to the loss and its gradient.

    All samples lie in a few flat arrays. Only suspects that do well under the `start` weights take part.
    """

    def __init__(self, samples: Sequence[Sample], importance: Sequence[float], start: Array) -> None:
        links, priors, members, pairs, terms, wins, sizes, importances = [], [], [], [], [], [], [], []
        for whole, weight in zip(samples, importance, strict=True):
            sample = _with_rivals(whole, start)
            count, share = len(sample.symptoms), np.array(shares(sample.symptoms))
            options = []
            for sets, winners in _contests(sample, start):
                options.append(sets)
                wins.append(winners)
                sizes.append(len(sets))
                importances.append(weight)
            if options:
                member = sparse.csr_array(np.concatenate(options))
                links.append(sample.links)
                priors.append(member @ sample.priors)
                members.append(_each_symptom(member, count))
                pairs.append(sample.explains.ravel())
                terms.append((np.tile(share, member.shape[0]), np.full(member.shape[0], count)))
        self._links, self._priors = sparse.vstack(links, "csr"), np.concatenate(priors)
        self._members, self._explains = sparse.block_diag(members, "csr"), np.concatenate(pairs)
        self._shares, self._counts = (np.concatenate(part) for part in zip(*terms, strict=True))
        self._shares = self._shares.astype(np.float32)
        self._wins, self._sizes, self._importance = (
            np.concatenate(wins),
            np.array(sizes),
            np.array(importances),
        )

    def __call__(self, weights: Array) -> tuple[float, Array]:
        own = weights.astype(np.float32)
        odds = np.exp(np.minimum(self._links @ own, MAX_LOG_ODDS)) * self._explains
        totals = 1 + self._members @ odds
        scores = _sums((np.log(totals) * self._shares).astype(float), self._counts) + self._priors @ own
        everyone, chances = self._softmax(scores)
        right, right_chances = self._softmax(np.where(self._wins, scores, -np.inf))
        losses = everyone - right
        pull = np.repeat(self._importance / (1 + losses / SOFTNESS), self._sizes)
        slopes = (pull * (chances - right_chances)).astype(np.float32)
        by_pair = (np.repeat(slopes, self._counts) * self._shares / totals) @ self._members * odds
        loss = SOFTNESS * self._importance @ np.log1p(losses / SOFTNESS) + _PENALTIES @ weights**2
        return loss, by_pair @ self._links + slopes @ self._priors + 2 * _PENALTIES * weights

    def _softmax(self, scores: Array) -> tuple[Array, Array]:
        """For each contest the log of its summed odds, and for each set its chance."""
        top = np.maximum.reduceat(scores, np.cumsum(self._sizes) - self._sizes)
        odds = np.exp(scores - np.repeat(top, self._sizes))
        total = _sums(odds, self._sizes)
        return top + np.log(total), odds / np.repeat(total, self._sizes)


def _sums(values: Array, sizes: Array) -> Array:
    return np.add.reduceat(values, np.cumsum(sizes) - sizes)


def _each_symptom(member: Array, count: int) -> Array:
    """From sets by suspects, to pairs of a set and a symptom by pairs of a suspect and that symptom."""
    return sparse.kron(member, sparse.eye_array(count, dtype=np.float32), "coo")


def _with_rivals(sample: Sample, weights: Array) -> Sample:
    return sample.only(
        np.union1d(sample.strongest(weights, RIVALS), np.flatnonzero(sample.faults != NO_FAULT))
    )


def _contests(sample: Sample, weights: Array) -> Iterator[tuple[Array, Array]]:
    """Each contest's sets as rows of a matrix over the suspects, and which of them should win."""
    alone = sample.priors @ weights + np.log1p(sample.odds(weights)) @ shares(sample.symptoms)
    faults = sorted(set(sample.faults.tolist()) - {NO_FAULT})
    # With a trace, a faulty function holds several suspects. The likeliest stands for it.
    truth = {fault: np.where(sample.faults == fault, alone, -np.inf).argmax() for fault in faults}
    singles = np.eye(len(alone), dtype=np.float32)
    for open_fault in [*faults, None] if faults else []:
        fixed = [fault for fault in faults if fault != open_fault]
        base = singles[[truth[fault] for fault in fixed]].sum(axis=0)
        free = ~np.isin(sample.faults, fixed)
        sets, winners = singles[free] + base, sample.faults[free] == open_fault
        yield (np.vstack([sets, base]), np.append(winners, open_fault is None)) if fixed else (sets, winners)
