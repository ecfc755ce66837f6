"""Picks the few suspects that together explain the symptoms best.

The model is a noisy OR. A set of causes scores the sum of their priors, plus for each symptom its share
times `log(1 + the sum of the causes' odds for it)`. Priors are negative, so each cause must earn its place.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import attrs

LIKELY = 0.65
"""The chance from which a root is called likely."""

_SHORTLIST = 120
_MAX_CAUSES = 48
_MAX_SWEEPS = 3
# Sets of causes that score within this of each other are tied, and the smaller one wins.
_TIE = 0.15
# How much better a suspect must make the symptoms fit to be named as a possible further cause.
_TELLING = 0.5
# Below zero, because hiding a fault costs a user more than one cause too many.
_WORTH_SPLITTING = -0.5
# Where two causes can explain a symptom, one whose root is in doubt gives way, by this much for each factor
# of e in its chance. Between equals, the one that fewer of the tests reach takes the symptom.
_DOUBT = 4
_BREADTH = 0.5


@attrs.frozen
class Scores:
    """Suspects and symptoms by index.

    Attributes:
        priors: By suspect, the log odds that it is faulty.
        odds: By suspect, then by each symptom that it can explain, how well it does.
        owners: By suspect, a number for the function that it lies in.
        shares: By symptom, how much it counts.
    """

    priors: Sequence[float]
    odds: Sequence[dict[int, float]]
    owners: Sequence[int]
    shares: Sequence[float]


@attrs.frozen
class Cause:
    """Symptoms, and the suspects that could be behind them with their chances, the likeliest first."""

    symptoms: list[int]
    suspects: list[tuple[int, float]]


def find_causes(scores: Scores) -> list[Cause]:
    """Symptoms that no suspect can explain are in no cause."""
    search = _Search(scores)
    chosen = search.improve([])
    for propose in (search.best_for_unexplained, search.best_for_a_few):
        while len(chosen) < _MAX_CAUSES and (extra := propose(chosen)) is not None:
            chosen.append(extra)
    symptoms = search.share_out(chosen)
    causes: dict[int, Cause] = {}
    for suspect, own in symptoms.items():
        rivals = search.rivals([other for other in symptoms if other != suspect], own)
        causes.setdefault(scores.owners[rivals[0][0]], Cause([], rivals)).symptoms.extend(own)
    return list(causes.values())


class _Search:
    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        everyone = range(len(scores.priors))
        alone = self._gains([], everyone)
        best: dict[int, tuple[float, int]] = {}
        for suspect in everyone:
            for symptom, odds in scores.odds[suspect].items():
                best[symptom] = max(best.get(symptom, (0, 0)), (odds, suspect))
        strongest = sorted(everyone, key=lambda suspect: -alone[suspect])[:_SHORTLIST]
        self._shortlist = sorted({*strongest, *(suspect for _, suspect in best.values())})

    def improve(self, chosen: list[int]) -> list[int]:
        """Add the best suspect while one pays, and after each let every cause give way to a better one."""
        while self._shortlist and len(chosen) < _MAX_CAUSES:
            trial = self._settled([*chosen, self._best(chosen)])
            if chosen and self._total(trial) <= self._total(chosen) + _TIE:
                return chosen
            if len(trial) <= len(chosen):
                return trial
            chosen = trial
        return chosen

    def best_for_unexplained(self, chosen: list[int]) -> int | None:
        explained = {symptom for suspect in chosen for symptom in self._scores.odds[suspect]}
        able = [one for one in self._shortlist if not explained.issuperset(self._scores.odds[one])]
        gains = self._gains(chosen, able)
        return max(able, key=gains.__getitem__, default=None)

    def best_for_a_few(self, chosen: list[int]) -> int | None:
        """A suspect that would be a cause if the symptoms that it fits best were the run's only ones.

        Shares shrink as symptoms grow in number, so a large fault would otherwise hide a small one.
        """
        scores, totals = self._scores, self._explained(chosen)
        taken, whole = {scores.owners[one] for one in chosen}, sum(scores.shares)

        def gain(one: int) -> float:
            leads = {
                n: math.log(odds / totals[n]) for n, odds in scores.odds[one].items() if odds > totals[n]
            }
            part = sum(scores.shares[n] for n in leads) or whole
            fit = sum(scores.shares[n] * lead for n, lead in leads.items())
            return scores.priors[one] + fit * math.sqrt(whole / part)

        gains = {one: gain(one) for one in self._shortlist if scores.owners[one] not in taken}
        return max(
            (one for one in gains if gains[one] > _WORTH_SPLITTING), key=gains.__getitem__, default=None
        )

    def share_out(self, chosen: list[int]) -> dict[int, list[int]]:
        """Each symptom goes to its likeliest cause, but a cause that is left with none keeps its best."""
        odds, totals = self._scores.odds, self._explained(chosen)
        best: dict[int, tuple[float, int]] = {}
        for suspect in chosen:
            handicap = self._handicap(suspect, [other for other in chosen if other != suspect])
            for symptom, own in odds[suspect].items():
                claim = (math.log(own) - handicap, suspect)
                best[symptom] = max(best.get(symptom, claim), claim)
        cause_of = {symptom: suspect for symptom, (_, suspect) in sorted(best.items())}
        for suspect in chosen:
            if suspect not in cause_of.values() and odds[suspect]:
                part, symptom = max((own / totals[n], n) for n, own in odds[suspect].items())
                if part > 0.5:
                    cause_of[symptom] = suspect
        symptoms = defaultdict(list)
        for symptom, suspect in cause_of.items():
            symptoms[suspect].append(symptom)
        return symptoms

    def rivals(self, others: list[int], symptoms: list[int]) -> list[tuple[int, float]]:
        """The best suspect of each function that could stand beside `others`, with the function's chance.

        After the first, a function's chance includes that of its being one more cause.
        """
        odds = self._scores.odds
        able = [
            one for one in self._shortlist if one not in others and not odds[one].keys().isdisjoint(symptoms)
        ]
        instead = self._by_function(self._gains(others, able))
        root = max(instead, key=instead.__getitem__)
        owners = self._scores.owners
        beside = self._by_function(self._further([*others, root], able, symptoms))
        as_well = {owners[one]: gain for one, gain in beside.items() if owners[one] != owners[root]}
        chances, more = _chances(instead), _chances({-1: 0.0, **as_well})
        rest = [(one, chance + more.get(owners[one], 0)) for one, chance in chances.items() if one != root]
        return [(root, chances[root]), *sorted(rest, key=lambda pair: -pair[1])]

    def _handicap(self, suspect: int, others: list[int]) -> float:
        scores = self._scores
        gains = self._gains(others, [one for one in self._shortlist if one not in others])
        own = [gain for one, gain in gains.items() if scores.owners[one] == scores.owners[suspect]]
        doubt = max(0, math.log(LIKELY) - (_pooled(own) - _pooled(gains.values())))
        breadth = sum(scores.shares[n] for n in scores.odds[suspect]) / sum(scores.shares)
        return _DOUBT * doubt + _BREADTH * breadth

    def _further(self, chosen: list[int], able: list[int], symptoms: list[int]) -> dict[int, float]:
        """The gain of each suspect that would make some of `symptoms` fit clearly better."""
        scores = self._scores

        def bar(one: int) -> float:
            reached = sum(scores.shares[n] for n in symptoms if n in scores.odds[one])
            return scores.priors[one] + _TELLING * min(reached, 1)

        return {
            one: gain for one, gain in self._gains(chosen, able, within=symptoms).items() if gain > bar(one)
        }

    def _by_function(self, gains: dict[int, float]) -> dict[int, float]:
        """Each function's pooled gain, under its best suspect."""
        within = defaultdict(list)
        for suspect in sorted(gains, key=lambda one: -gains[one]):
            within[self._scores.owners[suspect]].append(suspect)
        return {own[0]: _pooled([gains[one] for one in own]) for own in within.values()}

    def _settled(self, chosen: list[int]) -> list[int]:
        for _ in range(_MAX_SWEEPS):
            before = set(chosen)
            for suspect in list(chosen):
                others = [other for other in chosen if other != suspect]
                chosen = [*others, self._best(others)]
            if set(chosen) == before:
                break
        return list(dict.fromkeys(chosen))

    def _best(self, chosen: list[int]) -> int:
        gains = self._gains(chosen, [one for one in self._shortlist if one not in chosen] or self._shortlist)
        return max(gains, key=gains.__getitem__)

    def _explained(self, chosen: list[int]) -> list[float]:
        totals = [1.0] * len(self._scores.shares)
        for suspect in chosen:
            for symptom, odds in self._scores.odds[suspect].items():
                totals[symptom] += odds
        return totals

    def _total(self, chosen: list[int]) -> float:
        fits = zip(self._scores.shares, self._explained(chosen), strict=True)
        return sum(self._scores.priors[one] for one in chosen) + sum(
            share * math.log(total) for share, total in fits
        )

    def _gains(
        self, chosen: list[int], suspects: Sequence[int], within: Collection[int] = ()
    ) -> dict[int, float]:
        """What adding each suspect is worth, counting only the symptoms `within`, if any are given."""
        scores, totals, shares, log1p = self._scores, self._explained(chosen), self._scores.shares, math.log1p
        if within:
            shares = [share * (n in within) for n, share in enumerate(shares)]
        return {
            suspect: scores.priors[suspect]
            + sum([shares[n] * log1p(odds / totals[n]) for n, odds in scores.odds[suspect].items()])
            for suspect in suspects
        }


def _pooled(gains: Collection[float]) -> float:
    top = max(gains)
    return top + math.log(sum(math.exp(gain - top) for gain in gains))


def _chances(gains: dict[int, float]) -> dict[int, float]:
    total = _pooled(gains.values())
    return {key: math.exp(gain - total) for key, gain in gains.items()}
