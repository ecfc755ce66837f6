"""A case's evidence as arrays, which can be ranked again and again under other weights."""

from collections.abc import Hashable, Iterator
from typing import Any

import attrs
import numpy as np

from agentsensors import parse_run
from agentsensors._causes.clues.clue import PRIOR, Suspect
from agentsensors._causes.evidence import MAX_LOG_ODDS, Evidence
from agentsensors._causes.paths import Paths
from agentsensors._causes.ranking import Scores, find_causes
from agentsensors._causes.scene import FailureContext
from agentsensors._causes.weighing import Model, blend
from agentsensors._core.parsing import on_deep_stack
from agentsensors._project.graph.files import Files
from agentsensors._project.graph.reach import bits
from benchmarks.faults.cases import TRACE, Case
from benchmarks.faults.measures import measure
from benchmarks.support import CACHE

STYLES = ("--tb=auto", "--tb=short", "--tb=native")
EDIT_CLUES = ("edited", "edited_line", "edited_and_reached")

Array = Any


@attrs.frozen
class Sample:
    """Suspects, symptoms and clues lie along the arrays' axes, in that order.

    Attributes:
        names: The clues.
        symptoms: For each, numbers for its kind and its test.
        sizes: For each symptom, its count of failures.
        owners: For each suspect, a number for its function.
        faults: For each suspect, the number of the fault in its function, if there is one.
    """

    case: Case
    traced: bool
    function_count: int
    names: list[str]
    priors: Array
    links: Array
    explains: Array
    symptoms: list[tuple[int, int]]
    sizes: list[int]
    owners: list[int]
    faults: list[int | None]

    def judge(self, fitted: Model, *, with_edits: bool) -> dict[str, float]:
        """The scorer's measures, straight from the ranking."""
        model = blend(fitted, self.function_count)
        weights = np.array(
            [model.weights.get(name, 0) * (with_edits or name not in EDIT_CLUES) for name in self.names],
            np.float32,
        )
        odds = np.exp(np.minimum(self.links @ weights, MAX_LOG_ODDS))
        rows = [
            dict(zip(np.flatnonzero(mask).tolist(), row[mask].tolist(), strict=True))
            for row, mask in zip(odds, self.explains, strict=True)
        ]
        scores = Scores(
            (self.priors @ weights).tolist(), rows, self.owners, model.shares(self.symptoms), model.edge
        )
        causes = sorted(find_causes(scores), key=lambda cause: -sum(self.sizes[n] for n in cause.symptoms))
        clusters = [[(self.owners[n], self.faults[n]) for n, _ in cause.suspects] for cause in causes]
        unexplained: list[Any] = [] if self.explains.any(axis=0).all() else [[]]
        return measure(clusters + unexplained, len(self.case.faults))


def samples_of(case: Case) -> list[Sample]:
    """Without and with the trace. One run gives both, in a traceback style that the case's id picks."""
    tree = case.broken_tree(CACHE / "trees" / case.project, in_git=True)
    log = case.log(tree, [STYLES[sum(case.id.encode()) % len(STYLES)], *TRACE], "fit")
    run = parse_run(log, exit_code=1)
    assert run is not None

    @on_deep_stack
    def sample(trace: str) -> Sample:
        files = Files(tree)
        scene = FailureContext(attrs.evolve(run, trace=trace), run.failures, files, Paths(files, run.root))
        return _sample(case, Evidence(scene))

    return [sample(""), sample(run.trace)]


def _sample(case: Case, evidence: Evidence) -> Sample:
    suspects, symptoms = evidence.suspects, evidence.scene.symptoms
    names = sorted({clue.name for suspect in suspects for clue in evidence.about(suspect)})
    column = {name: number for number, name in enumerate(names)}
    priors = np.zeros((len(suspects), len(names)), np.float32)
    links = np.zeros((len(suspects), len(symptoms), len(names)), np.float32)
    explains = np.zeros((len(suspects), len(symptoms)), bool)
    for row, suspect in enumerate(suspects):
        explains[row, list(bits(suspect.explains))] = True
        for clue in evidence.about(suspect):
            if clue.symptoms == PRIOR:
                priors[row, column[clue.name]] += clue.strength
            else:
                links[row, list(bits(clue.symptoms)), column[clue.name]] += clue.strength
    faults = [next(_faults_in(case, suspect), None) for suspect in suspects]
    numbers: dict[Hashable, int] = {}

    def number(key: Hashable) -> int:
        return numbers.setdefault(key, len(numbers))

    return Sample(
        case,
        evidence.scene.trace is not None,
        evidence.function_count,
        names,
        priors,
        links,
        explains,
        [(number(symptom.kind), number(symptom.test)) for symptom in symptoms],
        [len(symptom.failures) for symptom in symptoms],
        [number(suspect.definition) for suspect in suspects],
        faults,
    )


def _faults_in(case: Case, suspect: Suspect) -> Iterator[int]:
    function = suspect.definition
    for number, fault in enumerate(case.faults):
        if fault["file"] == function.file and function.start <= fault["span"][0] <= function.line:
            yield number
