"""Every case's features as arrays, which can be ranked again and again under other weights."""

import hashlib
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import attrs
import numpy as np

from agentsensors import Run, parse_run
from agentsensors._clusterer.cluster import qualified
from agentsensors._clusterer.edits import find_edits
from agentsensors._clusterer.find import needs_source
from agentsensors._clusterer.groups import group_failures
from agentsensors._clusterer.paths import Paths
from agentsensors._clusterer.ranking.evidence import Evidence
from agentsensors._clusterer.ranking.features import PRIOR, traits
from agentsensors._clusterer.ranking.rank import FEATURES, Traits, example_shares, most_telling_first
from agentsensors._source.files import Files
from agentsensors._source.outline import Definition
from agentsensors._text.syntax import on_deep_stack
from benchmarks.faults.cases import TRACE, Case, Checkout, read_cases
from benchmarks.faults.small import SmallCase, small_cases
from benchmarks.support import CACHE, REPOSITORY

Array = Any
NO_FAULT = -1
NAMES = [feature.name for feature in FEATURES]
IS_ABOUT_EDITS = np.array([name.startswith("edit") for name in NAMES])


@attrs.frozen(eq=False)
class Sample:
    """One case, under one kind of evidence.

    Attributes:
        values: Four arrays with an entry for each value: its suspect, feature and mask, and the value.
        masks: By mask and example. The last column marks the prior.
        groups: Each example's group.
        owners: For each group, how many of its failures belong to each fault, or to `NO_FAULT`.
        functions: For each suspect, a number for its function.
        faults: For each function, the number of the fault in it, or `NO_FAULT`.
        needs_edits: For each suspect, whether only git's evidence makes it one.
    """

    id: str
    kind: str
    project: str
    fault_count: int
    is_traced: bool
    values: Sequence[Array]
    masks: Array
    groups: list[int]
    owners: list[Counter[int]]
    traits: Sequence[Traits]
    functions: Array
    faults: Array
    needs_edits: Array
    has_edits: bool = True

    @property
    def mode(self) -> str:
        return ("log", "traced", "edits", "both")[self.is_traced + 2 * self.has_edits]

    def matrix(self, cluster: Sequence[int]) -> Array:
        """The values for some groups, by suspect and feature."""
        suspects, features, *_ = self.values
        shape = (len(self.functions), len(NAMES))
        cells = suspects.astype(int) * len(NAMES) + features
        matrix = np.bincount(cells, self._weighed(cluster), shape[0] * shape[1]).reshape(shape)
        return (matrix * (self.has_edits | ~IS_ABOUT_EDITS)).astype(np.float32)

    def rank(self, weights: Array, cluster: Sequence[int]) -> list[tuple[int, float]]:
        """The likeliest functions and their chances, as the clusterer's `Ranking` has them."""
        suspects, features, *_ = self.values
        weights = weights * (self.has_edits | ~IS_ABOUT_EDITS)
        scores = np.bincount(suspects, self._weighed(cluster) * weights[features], len(self.functions))
        odds = np.bincount(self.functions, np.exp(scores - scores.max()) * self.is_suspect)
        odds /= odds.sum() or 1
        return [(int(one), float(odds[one])) for one in np.argsort(-odds, kind="stable")[:30]]

    @property
    def is_suspect(self) -> Array:
        return self.has_edits | ~self.needs_edits

    def fault_of(self, group: int) -> int:
        """The fault that most of a group's failures belong to."""
        return self.owners[group].most_common(1)[0][0]

    def _weighed(self, cluster: Sequence[int]) -> Array:
        shares = example_shares(self.groups, cluster)
        *_, masks, values = self.values
        return values * (self.masks @ [*(shares.get(n, 0) for n in range(len(self.groups))), 1])[masks]


def all_samples() -> list[Sample]:
    """Each case with and without a trace, and with and without git's edits."""
    samples = [sample for case in read_cases() for sample in _kept(case, _case_samples)]
    samples += [attrs.evolve(sample, has_edits=False) for sample in samples]
    return samples + [sample for case in small_cases() for sample in _kept(case, _small_samples)]


def _kept(case: Any, make: Callable[[Any], Iterator[Sample]]) -> list[Sample]:
    """A case's samples. They are kept until the code that makes them changes."""
    package = REPOSITORY / "agentsensors"
    files = sorted([*package.glob("_source/*.py"), *package.glob("_clusterer/**/*.py")])
    code = [file.read_bytes() for file in files if file.name != "weights.py"]
    saved = CACHE / "samples" / f"{hashlib.sha1(repr([case, code]).encode()).hexdigest()}.pickle"
    if not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(pickle.dumps(list(make(case))))
    samples: list[Sample] = pickle.loads(saved.read_bytes())
    return samples


def _case_samples(case: Case) -> Iterator[Sample]:
    owners = case.owners()
    checkout = case.checkout(CACHE / "trees-fit")
    texts = case.faulty_texts(checkout.root)

    def fault_in(function: Definition) -> int | None:
        return case.fault_at(texts, function.file, function.line)

    names = {"id": case.id, "kind": case.kind, "project": case.project, "fault_count": len(case.faults)}
    return _samples(case.log(), checkout.root, fault_in, owners, names)


def _small_samples(case: SmallCase) -> Iterator[Sample]:
    numbers = {name: number for number, name in enumerate(case.causes)}

    def fault_in(function: Definition) -> int | None:
        return numbers.get(qualified(function.file, function.name))

    with TemporaryDirectory() as folder:
        case.write(root := Path(folder))
        log = Checkout(case.id, root).pytest(TRACE).stdout.decode()
        names = {"id": case.id, "kind": "small", "project": "", "fault_count": len(numbers)}
        for sample in _samples(log, root, fault_in, case.owners(_run(log).failures), names):
            yield attrs.evolve(sample, has_edits=False)


def _run(log: str) -> Run:
    run = parse_run(log, exit_code=1)
    assert run is not None
    return run


@on_deep_stack
def _samples(
    log: str,
    tree: Path,
    fault_in: Callable[[Definition], int | None],
    owners: Mapping[str, int],
    names: dict[str, Any],
) -> Iterator[Sample]:
    """One without the log's trace and one with it, unless nothing is suspect."""
    run, files = _run(log), Files(tree)
    paths, edits = Paths(files, run.root, run.failures[0].test.partition("::")[0]), find_edits(files)
    groups = [group for group in group_failures(run.failures, paths) if needs_source(group[0], paths)]
    groups = most_telling_first(groups, paths)
    counts = [Counter(owners.get(one.test, NO_FAULT) for one in group) for group in groups]
    samples = []
    for own in (attrs.evolve(run, trace=""), run):
        evidence = Evidence(own, groups, edits, files, paths)
        if evidence.examples and evidence.suspects:
            faults = [NO_FAULT if (n := fault_in(one)) is None else n for one in evidence.suspects]
            samples.append(Sample(**names, **_arrays(evidence), owners=counts, faults=np.array(faults)))
    return iter(samples)


def _arrays(evidence: Evidence) -> dict[str, Any]:
    suspects = [one for own in evidence.suspects.values() for one in own]
    rows: dict[Hashable, list[int]] = defaultdict(list)
    for row, suspect in enumerate(suspects):
        rows[suspect].append(row)
        rows[suspect.function].append(row)
    masks: dict[int, int] = {}
    values = [
        (row, column, masks.setdefault(mask, len(masks)), value)
        for column, feature in enumerate(FEATURES)
        for subject, mask, value in feature.measure(evidence)
        for row in rows.get(subject, ())
        if mask and value
    ]
    examples = range(len(evidence.examples))
    numbers = {function: number for number, function in enumerate(evidence.suspects)}
    known = {*evidence.failing, *evidence.named, *evidence.misfits, *evidence.on_stack}
    return {
        "is_traced": bool(evidence.trace.tests),
        "values": [np.array(own, kind) for own, kind in zip(zip(*values, strict=True), "iBif", strict=True)],
        "masks": np.array(
            [[*(mask != PRIOR and mask >> n & 1 for n in examples), mask == PRIOR] for mask in masks], bool
        ),
        "groups": [example.group for example in evidence.examples],
        "traits": [*traits(evidence)],
        "functions": np.array([numbers[one.function] for one in suspects]),
        "needs_edits": np.array([not evidence.trace.tests and one.function not in known for one in suspects]),
    }
