"""A case's clues as arrays, which can be ranked again and again under other weights."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import sparse

from agentsensors._clusterer.ranking.clues import CLUES, edits
from agentsensors._clusterer.ranking.clues.clue import PRIOR, Clue
from agentsensors._clusterer.ranking.scores import MAX_LOG_ODDS, shares, signs_of
from agentsensors._clusterer.ranking.search import Scores, find_causes
from agentsensors._clusterer.ranking.suspects import Suspects, named_by_tests
from agentsensors._source.outline import Definition

Array = Any
NO_FAULT = -1
IS_ABOUT_EDITS = np.array([clue in vars(edits).values() for clue in CLUES])


@attrs.frozen
class Sample:
    """One case, under one kind of evidence.

    Attributes:
        priors: By suspect and clue.
        links: A sparse matrix, by pair of a suspect and a symptom, and by clue.
        explains: By suspect and symptom.
        symptoms: For each, numbers for its kind and its test.
        sizes: For each symptom, its count of failures.
        owners: For each suspect, a number for its function.
        faults: For each suspect, the number of the fault in its function, or `NO_FAULT`.
        needs_edits: For each suspect, whether only git's evidence makes it one.
    """

    id: str
    kind: str
    project: str
    fault_count: int
    is_traced: bool
    priors: Array
    links: Array
    explains: Array
    symptoms: list[tuple[int, int]]
    sizes: list[int]
    owners: Array
    faults: Array
    needs_edits: Array
    has_edits: bool = True

    @property
    def mode(self) -> str:
        return ("log", "traced", "edits", "both")[self.is_traced + 2 * self.has_edits]

    def without_edits(self) -> "Sample":
        kept = self.only(np.flatnonzero(~self.needs_edits))
        blind = (~IS_ABOUT_EDITS).astype(np.float32)
        links = sparse.csr_array(kept.links @ sparse.diags_array(blind))
        return attrs.evolve(kept, priors=kept.priors * blind, links=links, has_edits=False)

    def only(self, suspects: Array) -> "Sample":
        count = len(self.symptoms)
        arrays = ("priors", "explains", "owners", "faults", "needs_edits")
        links = self.links[(suspects[:, None] * count + np.arange(count)).ravel()]
        return attrs.evolve(self, links=links, **{name: getattr(self, name)[suspects] for name in arrays})

    def odds(self, weights: Array) -> Array:
        log_odds = (self.links @ weights).reshape(self.explains.shape)
        return np.exp(np.minimum(log_odds, MAX_LOG_ODDS)) * self.explains

    def strongest(self, weights: Array, count: int) -> Array:
        """The suspects that do best alone, and the best for each symptom."""
        odds, priors = self.odds(weights), self.priors @ weights
        alone = priors + np.log1p(odds) @ shares(self.symptoms)
        best = (np.log1p(odds) + priors[:, None] / 2).argmax(axis=0) if len(alone) else []
        return np.union1d(np.argsort(-alone)[:count], best).astype(int)

    def ranked(
        self, weights: Array, count: int = 120
    ) -> list[tuple[int, float, list[tuple[int, int | None]]]]:
        """Each cause's count of failures, its root's chance, and its suspects with the fault in each."""
        few = self.only(self.strongest(weights, count))
        odds = [{n: one for n, one in enumerate(row) if one} for row in few.odds(weights).tolist()]
        owners = few.owners.tolist()
        faults = [None if fault == NO_FAULT else fault for fault in few.faults.tolist()]
        return [
            (
                sum(self.sizes[n] for n in cause.symptoms),
                cause.suspects[0][1],
                [(owners[n], faults[n]) for n, _ in cause.suspects[:5]],
            )
            for cause in find_causes(
                Scores((few.priors @ weights).tolist(), odds, owners, shares(self.symptoms))
            )
        ]


def column(clue: Clue, suspects: Suspects) -> tuple[Array, Array, Array]:
    """A clue's strength by suspect as a prior, and the rows and strengths of its links."""
    row_of = {suspect: row for row, suspect in enumerate(suspects.all)}
    found = [(row_of[suspect], sign.symptoms, sign.strength) for suspect, sign in signs_of(clue, suspects)]
    rows, masks, strengths = (np.array([one[n] for one in found], kind) for n, kind in enumerate("ilf"))
    is_prior, count = masks == PRIOR, len(suspects.context.symptoms)
    signs, symptoms = np.nonzero(_bits(np.where(is_prior, 0, masks), count))
    priors = np.bincount(rows[is_prior], strengths[is_prior], len(row_of)).astype(np.float32)
    return priors, (rows[signs] * count + symptoms).astype(np.int32), strengths[signs]


def sample_of(
    suspects: Suspects,
    columns: Sequence[tuple[Array, Array, Array]],
    fault_in: Callable[[Definition], int | None],
    **names: Any,
) -> Sample:
    context, numbers = suspects.context, dict[Hashable, int]()

    def number(key: Hashable) -> int:
        return numbers.setdefault(key, len(numbers))

    priors, rows, strengths = zip(*columns, strict=True)
    clues = np.repeat(np.arange(len(columns), dtype=np.int32), [len(one) for one in rows])
    shape = (len(suspects.all) * len(context.symptoms), len(columns))
    faults = {function: fault_in(function) for function in suspects.within}
    known = suspects.within if context.trace else {*context.failing, *named_by_tests(context)}
    return Sample(
        **names,
        priors=np.stack(priors, axis=1),
        links=sparse.csr_array((np.concatenate(strengths), (np.concatenate(rows), clues)), shape=shape),
        explains=_bits(np.array([one.explains for one in suspects.all], int), len(context.symptoms)),
        symptoms=[(number(symptom.kind), number(symptom.test)) for symptom in context.symptoms],
        sizes=[len(symptom.failures) for symptom in context.symptoms],
        owners=np.array([number(one.function) for one in suspects.all], int),
        faults=np.array(
            [NO_FAULT if (n := faults[one.function]) is None else n for one in suspects.all], int
        ),
        needs_edits=np.array([one.function not in known for one in suspects.all], bool),
    )


def _bits(masks: Array, count: int) -> Array:
    return (masks[:, None] >> np.arange(count) & 1).astype(bool)
