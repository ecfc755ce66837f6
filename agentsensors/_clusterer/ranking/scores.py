"""Weighs the clues into the table of scores that the search works on."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from agentsensors._clusterer.ranking.clues import CLUES
from agentsensors._clusterer.ranking.clues.clue import PRIOR, Clue, Sign
from agentsensors._clusterer.ranking.search import Scores
from agentsensors._clusterer.ranking.suspects import Suspect, Suspects
from agentsensors._source.reach import bits

MAX_LOG_ODDS = 40
# Failures are far from independent: a second test that fails in the same way is little news. So of `n`
# tests of one kind each counts `1 / n ** _KIND_DAMPING`, and the sum over all kinds is damped likewise.
_KIND_DAMPING = 0.65
_TOTAL_DAMPING = 0.5


def shares(symptoms: Sequence[tuple[Hashable, Hashable]]) -> list[float]:
    """How much each symptom counts, given its kind and its test."""
    per_test = Counter(symptoms)
    per_kind = Counter(kind for kind, _ in per_test)
    raw = [1 / per_test[kind, test] / per_kind[kind] ** _KIND_DAMPING for kind, test in symptoms]
    scale = sum(raw) ** _TOTAL_DAMPING
    return [share / scale for share in raw]


def signs_of(clue: Clue, suspects: Suspects) -> Iterator[tuple[Suspect, Sign]]:
    """A clue's signs, each with every suspect that it bears on."""
    for sign in clue.find(suspects):
        if sign.symptoms and sign.strength:
            subject = sign.subject
            for suspect in [subject] if isinstance(subject, Suspect) else suspects.within.get(subject, ()):
                if not sign.line or not suspect.lines or sign.line in suspect.lines:
                    yield suspect, sign


class Scorer:
    """The signs about each suspect, and what they are worth under some weights."""

    def __init__(self, suspects: Suspects, weights: Mapping[str, float]) -> None:
        self.suspects = suspects
        self.signs: dict[Suspect, list[tuple[Clue, Sign]]] = defaultdict(list)
        for clue in CLUES:
            for suspect, sign in signs_of(clue, suspects):
                self.signs[suspect].append((clue, sign))
        self._weights = weights
        self._shares = shares([(symptom.kind, symptom.test) for symptom in suspects.context.symptoms])

    def scores(self) -> Scores:
        numbers = {function: number for number, function in enumerate(self.suspects.within)}
        weighed = [self._weigh(suspect) for suspect in self.suspects.all]
        owners = [numbers[suspect.function] for suspect in self.suspects.all]
        return Scores([prior for prior, _ in weighed], [odds for _, odds in weighed], owners, self._shares)

    def terms(self, suspect: Suspect, symptoms: int) -> dict[Clue, float]:
        """What each clue adds to a suspect's score as the cause of some symptoms, in log odds."""
        terms: dict[Clue, float] = defaultdict(float)
        for clue, sign in self.signs[suspect]:
            linked = bits(sign.symptoms & symptoms & suspect.explains)
            share = 1 if sign.symptoms == PRIOR else sum(self._shares[index] for index in linked)
            terms[clue] += self._weights[clue.name] * sign.strength * share
        return terms

    def _weigh(self, suspect: Suspect) -> tuple[float, dict[int, float]]:
        """The prior's log odds, and the odds for each symptom that the suspect can explain."""
        by_mask: dict[int, float] = defaultdict(float)
        for clue, sign in self.signs[suspect]:
            by_mask[sign.symptoms] += self._weights[clue.name] * sign.strength
        prior = by_mask.pop(PRIOR, 0.0)
        row = [by_mask.pop(self.suspects.context.everyone, 0.0)] * len(self._shares)
        for mask, amount in by_mask.items():
            for index in bits(mask):
                row[index] += amount
        return prior, {index: math.exp(min(row[index], MAX_LOG_ODDS)) for index in bits(suspect.explains)}
