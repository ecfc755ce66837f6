"""What the fit minimises, with its gradient.

It asks that each true fault beat every other suspect beside the remaining faults, that no further suspect
be added, and that the true faults together beat every single suspect; each with and without the edits.
"""

import math
from collections.abc import Sequence

import numpy as np

from agentsensors._causes.evidence import MAX_LOG_ODDS
from agentsensors._causes.weighing import Model
from benchmarks.faults.samples import EDIT_CLUES, Array, Sample

PENALTY = 0.5
# Some faults leave no sign at all, so past about this loss a hopeless case pulls no harder.
SOFTNESS = 4
NEVER = -1e9


class Loss:
    """A function from weights, in the order of `names`, to the loss and its gradient."""

    def __init__(self, samples: Sequence[Sample], model: Model) -> None:
        self.names = sorted({name for sample in samples for name in sample.names})
        self._terms = [_Term(sample, model, self.names) for sample in samples]

    def __call__(self, weights: Array) -> tuple[float, Array]:
        total, gradient = PENALTY * float(weights @ weights), 2 * PENALTY * weights
        for term in self._terms:
            if term.truth:
                loss, slope = term(weights[term.columns].astype(np.float32))
                total += loss
                gradient[term.columns] += slope
        return total, gradient


class _Term:
    """One sample's part.

    Attributes:
        truth: For each fault among the suspects, the suspects in its function.
    """

    def __init__(self, sample: Sample, model: Model, names: list[str]) -> None:
        self._sample = sample
        self._shares = np.array(model.shares(sample.symptoms), np.float32)
        self._without_edits = np.array([name not in EDIT_CLUES for name in sample.names], np.float32)
        self.columns = np.array([names.index(name) for name in sample.names], int)
        self.truth = [
            np.array([n for n, own in enumerate(sample.faults) if own == fault])
            for fault in sorted({fault for fault in sample.faults if fault is not None})
        ]

    def __call__(self, weights: Array) -> tuple[float, Array]:
        sample, shares = self._sample, self._shares
        odds = np.exp(np.minimum(sample.links @ weights, MAX_LOG_ODDS)) * sample.explains
        alone = np.log1p(odds) @ shares
        views = [(used, sample.priors @ (weights * used)) for used in (self._without_edits, 1)]
        chosen = [int(group[(alone + views[0][1])[group].argmax()]) for group in self.truth]
        loss, gradient, pull = 0.0, np.zeros(len(weights)), np.zeros_like(odds)
        # In each contest some causes are held fixed, and a group, or nobody, should win beside them.
        contests = [([one for one in chosen if one not in group], group) for group in self.truth]
        for fixed, winners in [*contests, (chosen, [-1])]:
            base = 1 + odds[fixed].sum(axis=0)
            gains = np.log1p(odds / base) @ shares
            gains[fixed] = NEVER
            slopes = np.zeros(len(gains), np.float32)
            for used, priors in views:
                part, slope = _softmax_loss(np.append(gains + priors, 0.0 if fixed else NEVER), winners)
                loss += part
                gradient += (slope[:-1] @ sample.priors) * used
                slopes += slope[:-1]
            joint = slopes[:, None] * shares / (base + odds)
            pull += joint * odds
            pull[fixed] += odds[fixed] * (joint.sum(axis=0) - slopes.sum() * shares / base)
        base = 1 + odds[chosen].sum(axis=0)
        for used, priors in views if len(chosen) > 1 else ():
            together = np.log(base) @ shares + priors[chosen].sum()
            part, slope = _softmax_loss(np.append(alone + priors, together), [-1])
            loss += part
            gradient += (slope[:-1] @ sample.priors + slope[-1] * sample.priors[chosen].sum(axis=0)) * used
            pull += slope[:-1, None] * shares * odds / (1 + odds)
            pull[chosen] += slope[-1] * shares * odds[chosen] / base
        return loss, gradient + pull.reshape(-1) @ sample.links.reshape(pull.size, -1)


def _softmax_loss(logits: Array, winners: Array) -> tuple[float, Array]:
    everyone, right = np.logaddexp.reduce(logits), np.logaddexp.reduce(logits[winners])
    slope = np.exp(logits - everyone)
    slope[winners] -= np.exp(logits[winners] - right)
    loss = float(everyone - right)
    return SOFTNESS * math.log1p(loss / SOFTNESS), (slope / (1 + loss / SOFTNESS)).astype(np.float32)
