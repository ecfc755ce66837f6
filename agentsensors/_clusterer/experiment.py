"""What `--agentsensors-confirm` proved: finished clusters, and the other failures in groups to be ranked."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import attrs

from agentsensors._clusterer.cluster import Cluster, Location, qualified
from agentsensors._runs.model import Failure, Run
from agentsensors._sections.experiment import Culprit, Finding, describe, names_of, read_sections

InProject: TypeAlias = Callable[[str], str | None]


class Unproved(NamedTuple):
    """Failures that no edit was confirmed for. They never share a cluster with another group's.

    Attributes:
        preexisting: Whether they fail without the uncommitted changes too.
        remark: What the experiment showed about them, as a clause, or `""`.
    """

    failures: list[Failure]
    preexisting: bool = False
    remark: str = ""


class Experiment(NamedTuple):
    """Each failure of a run, in exactly one cluster or group.

    Attributes:
        note: Sentences on what the experiment left open, or `""`.
    """

    confirmed: list[Cluster]
    groups: list[Unproved]
    note: str


@attrs.define(eq=False)
class _Proof:
    """A finding, with the run's failures that it is about."""

    finding: Finding
    root: str
    failures: list[Failure] = attrs.Factory(list)


def read_experiment(run: Run, in_project: InProject) -> Experiment:
    """Sort a run's failures by what its log's experiment showed. Without one, they are a single group.

    Args:
        in_project: Gives the project's path for one in the log, or `None`.
    """
    outcomes = list(read_sections(run.experiment))
    proofs = [_Proof(finding, outcome.root) for outcome in outcomes for finding in outcome.findings]
    rest = _hand_out(run.failures, proofs)
    proofs = [proof for proof in proofs if proof.failures]
    groups = [
        Unproved(proof.failures, proof.finding.kind == "preexisting", describe(proof.finding))
        for proof in proofs
        if proof.finding.kind != "confirmed"
    ]
    causes = _by_root([proof for proof in proofs if proof.finding.kind == "confirmed"])
    notes = [outcome.note for outcome in outcomes if outcome.note]
    if run.experiment and not outcomes:
        notes.append("The experiment's outcome is cut or damaged in this log, so it was not used.")
    return Experiment(
        [_cluster(root, own, in_project) for root, own in causes],
        [*groups, Unproved(rest)] if rest else groups,
        " ".join(dict.fromkeys(notes)),
    )


def _hand_out(failures: Sequence[Failure], proofs: list[_Proof]) -> list[Failure]:
    """Give each failure to the proof that names its test, and return those that have none."""
    by_name: dict[str, list[_Proof]] = defaultdict(list)
    for proof in proofs:
        for test in proof.finding.tests:
            # A log without its summary names a test only by its title, such as `TestBatch.test_total`.
            name, bracket, parameters = test.partition("::")[2].partition("[")
            for known_as in {test, name.replace("::", ".") + bracket + parameters} - {""}:
                by_name[known_as].append(proof)
    rest = []
    for failure in failures:
        # A subtest's description follows its test's id after a space.
        named = by_name.get(failure.test) or by_name.get(failure.test.partition(" ")[0], [])
        # Sessions in one log may disagree, and nothing tells which of them a failure is from.
        if named and len({(one.root, one.finding._replace(tests=())) for one in named}) == 1:
            named[0].failures.append(failure)
        else:
            rest.append(failure)
    return rest


def _by_root(proofs: list[_Proof]) -> list[tuple[Culprit, list[_Proof]]]:
    """One cause for each edit to mend. Failures that involve several join a cause where they can."""
    causes: dict[tuple[str, tuple[str, str | int]], tuple[Culprit, list[_Proof]]] = {}
    for proof in sorted(proofs, key=lambda one: (len(one.finding.changes), len(one.finding.partners))):
        changes, partners = (
            {(proof.root, _key(one)): one for one in edits}
            for edits in (proof.finding.changes, proof.finding.partners)
        )
        # These failures end once every change is mended, or else any one partner.
        unnamed = [key for key in changes if key not in causes]
        named = [key for key in (partners if unnamed else changes) if key in causes]
        if named:
            causes[named[0]][1].append(proof)
        else:
            causes[unnamed[0]] = (changes[unnamed[0]], [proof])
    return list(causes.values())


def _cluster(root: Culprit, proofs: list[_Proof], in_project: InProject) -> Cluster:
    first = proofs[0]
    # Partners that only some of the failures need would make the sentence long and tell little.
    alike = [one for one in proofs if _edits(one) == _edits(first)]
    evidence = f"confirmed: {describe(first.finding, sum(len(one.failures) for one in alike))}"
    if others := [one for one in proofs if one not in alike]:
        involved = [change for one in others for change in one.finding.changes if _key(change) != _key(root)]
        count = sum(len(one.failures) for one in others)
        evidence += f"; {count} more also depend{'s' * (count == 1)} on {names_of(involved or [root])}"
    changes = dict.fromkeys([root, *first.finding.changes, *first.finding.partners])
    return Cluster(
        "",
        tuple(failure for proof in proofs for failure in proof.failures),
        tuple(_location(change, first.root, in_project) for change in changes),
        evidence=evidence,
        confidence="confirmed",
        change=tuple(root.diff),
    )


def _key(change: Culprit) -> tuple[str, str | int]:
    """The same for one edit in every finding, whichever of its lines each shows."""
    return change.file, change.name or change.line


def _edits(proof: _Proof) -> set[tuple[str, str | int]]:
    return set(map(_key, proof.finding.changes))


def _location(change: Culprit, checkout: str, in_project: InProject) -> Location:
    file = in_project(f"{checkout}/{change.file}") or change.file
    return Location(file, change.line, qualified(file, change.name), code=change.code)
