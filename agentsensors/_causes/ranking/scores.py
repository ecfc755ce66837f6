"""Collects the suspects and every clue, and weighs them into a table of scores."""

import math
from collections import defaultdict
from collections.abc import Mapping

from agentsensors._causes.evidence.context import FailureContext, is_suspectable
from agentsensors._causes.ranking.clues.clue import PRIOR, Clue, Suspect
from agentsensors._causes.ranking.clues.code import code_clues, edit_clues
from agentsensors._causes.ranking.clues.graph import graph_clues
from agentsensors._causes.ranking.clues.stack import stack_clues
from agentsensors._causes.ranking.clues.text import text_clues
from agentsensors._causes.ranking.clues.traced import TracedSuspects
from agentsensors._causes.ranking.search import Scores
from agentsensors._causes.ranking.weighing import Model
from agentsensors._project.graph.outline import Definition
from agentsensors._project.graph.reach import bits, reachers

MAX_LOG_ODDS = 40


class Evidence:
    """The suspects of a scene, in source order, and the clues about each."""

    def __init__(self, scene: FailureContext) -> None:
        self.scene = scene
        traced = TracedSuspects(scene, scene.trace) if scene.trace else None
        found = traced.suspects if traced else _reached(scene)
        self.suspects = sorted(found, key=lambda one: (one.definition.file, one.definition.line, one.lines))
        self._within: dict[Definition, list[Suspect]] = defaultdict(list)
        for suspect in self.suspects:
            self._within[suspect.definition].append(suspect)
        functions = list(self._within)
        self.function_count = max(len(functions), sum(map(is_suspectable, scene.failing)))
        self._clues: dict[Definition | Suspect, list[Clue]] = defaultdict(list)
        for clues in (
            (
                Clue(name, function, mask)
                for function in functions
                for name, mask in (("cause", PRIOR), ("link", scene.everyone))
            ),
            stack_clues(scene),
            graph_clues(scene),
            text_clues(scene, functions),
            code_clues(scene, functions),
            edit_clues(scene, functions),
            traced.clues() if traced else (),
        ):
            for clue in clues:
                self._file(clue)

    def about(self, suspect: Suspect) -> list[Clue]:
        return self._clues[suspect.definition] + self._clues[suspect]

    def scores(self, model: Model) -> Scores:
        weights = model.weights
        by_function = {function: self._weigh(function, weights) for function in self._within}
        priors, odds = [], []
        for suspect in self.suspects:
            (shared_prior, shared), (prior, own) = (
                by_function[suspect.definition],
                self._weigh(suspect, weights),
            )
            priors.append(shared_prior + prior)
            odds.append({n: math.exp(min(shared[n] + own[n], MAX_LOG_ODDS)) for n in bits(suspect.explains)})
        owners = {function: number for number, function in enumerate(self._within)}
        return Scores(
            priors,
            odds,
            [owners[one.definition] for one in self.suspects],
            model.shares([(symptom.kind, symptom.test) for symptom in self.scene.symptoms]),
            model.edge,
        )

    def _file(self, clue: Clue) -> None:
        if isinstance(clue.subject, Definition) and clue.line:
            for suspect in self._within.get(clue.subject, ()):
                if not suspect.lines or clue.line in suspect.lines:
                    self._clues[suspect].append(clue)
        else:
            self._clues[clue.subject].append(clue)

    def _weigh(
        self, subject: Definition | Suspect, weights: Mapping[str, float]
    ) -> tuple[float, list[float]]:
        """The prior's log odds, and each symptom's."""
        by_mask: dict[int, float] = defaultdict(float)
        for clue in self._clues.get(subject, ()):
            by_mask[clue.symptoms] += weights.get(clue.name, 0) * clue.strength
        prior = by_mask.pop(PRIOR, 0.0)
        row = [by_mask.pop(self.scene.everyone, 0.0)] * len(self.scene.symptoms)
        for mask, amount in by_mask.items():
            for index in bits(mask):
                row[index] += amount
        return prior, row


def _reached(scene: FailureContext) -> list[Suspect]:
    masks = {function: reachers(scene.failing, function) for function in scene.failing}
    for index, symptom in enumerate(scene.symptoms):
        if symptom.origin:
            masks[symptom.origin.definition] = masks.get(symptom.origin.definition, 0) | 1 << index
    return [Suspect(function, mask) for function, mask in masks.items() if is_suspectable(function)]
