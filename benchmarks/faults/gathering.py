"""Turns every case into samples for the fit. They are kept until the code that makes them changes."""

import hashlib
import pickle
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import attrs

from agentsensors import Run, parse_run
from agentsensors._clusterer.by_frames import qualified
from agentsensors._clusterer.evidence.context import FailureContext
from agentsensors._clusterer.evidence.paths import Paths
from agentsensors._clusterer.evidence.tracebacks import echoes
from agentsensors._clusterer.find import needs_source
from agentsensors._clusterer.ranking.clues import CLUES
from agentsensors._clusterer.ranking.suspects import Suspects
from agentsensors._source.files import Files
from agentsensors._source.outline import Definition
from agentsensors._text.syntax import on_deep_stack
from benchmarks.faults.cases import TRACE, Case, Checkout, read_cases
from benchmarks.faults.samples import Sample, column, sample_of
from benchmarks.faults.small import SmallCase, small_cases
from benchmarks.support import CACHE, REPOSITORY

_SOURCES = ("_causes/evidence", "_causes/ranking/clues", "_causes/ranking/suspects.py", "_project/graph")


def all_samples() -> list[Sample]:
    """Each case with and without a trace, and with and without git's edits."""
    cases = sorted(read_cases(), key=lambda case: case.project)
    projects = [list(own) for _, own in groupby(cases, lambda case: case.project)]
    with ProcessPoolExecutor() as pool:
        samples = list(chain.from_iterable(pool.map(project_samples, projects)))
        small = list(chain.from_iterable(pool.map(small_samples, small_cases())))
    return [view for sample in samples for view in (sample, sample.without_edits())] + small


def project_samples(cases: list[Case]) -> list[Sample]:
    saved = CACHE / "samples" / f"{cases[0].project}-{_version(cases)}.pickle"
    if not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(pickle.dumps([sample for case in cases for sample in _case_samples(case)]))
    samples: list[Sample] = pickle.loads(saved.read_bytes())
    return samples


def _version(cases: list[Case]) -> str:
    places = [REPOSITORY / "agentsensors" / name for name in _SOURCES]
    files = sorted(file for place in places for file in [place, *place.rglob("*.py")] if file.is_file())
    return hashlib.sha1(repr([cases, *(file.read_bytes() for file in files)]).encode()).hexdigest()


def _case_samples(case: Case) -> list[Sample]:
    checkout = case.checkout(CACHE / "trees-fit")
    texts = case.faulty_texts(checkout.root)

    def fault_in(function: Definition) -> int | None:
        return case.fault_at(texts, function.file, function.line)

    names = {"id": case.id, "kind": case.kind, "project": case.project, "fault_count": len(case.faults)}
    return _samples(case.log(checkout), checkout.root, fault_in, **names)


def small_samples(case: SmallCase) -> list[Sample]:
    numbers = {name: number for number, name in enumerate(case.causes)}

    def fault_in(function: Definition) -> int | None:
        return numbers.get(qualified(function.file, function.name))

    with TemporaryDirectory() as folder:
        case.write(root := Path(folder))
        log = Checkout(case.id, root).pytest(TRACE).stdout.decode()
        return _samples(log, root, fault_in, id=case.id, kind="small", project="", fault_count=len(numbers))


@on_deep_stack
def _samples(
    log: str, tree: Path, fault_in: Callable[[Definition], int | None], **names: Any
) -> list[Sample]:
    """One without the log's trace and one with it."""
    run = parse_run(log, exit_code=1)
    assert run is not None
    samples = []
    for is_traced, one in enumerate([attrs.evolve(run, trace=""), run]):
        suspects = _suspects(one, tree)
        columns = [column(clue, suspects) for clue in CLUES]
        samples.append(sample_of(suspects, columns, fault_in, is_traced=bool(is_traced), **names))
    return samples


def _suspects(run: Run, tree: Path) -> Suspects:
    files = Files(tree)
    paths = Paths(files, run.root, run.failures[0].test.partition("::")[0], ())
    following = {id(one) for followers in echoes(run.failures, paths).values() for one in followers}
    failures = [one for one in run.failures if id(one) not in following and needs_source(one, paths)]
    return Suspects(FailureContext(run, failures, files, paths))
