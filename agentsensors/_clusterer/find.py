"""From a run to its clusters, by the best evidence there is for each failure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import attrs

from agentsensors._clusterer.by_frames import clusters_by_frames
from agentsensors._clusterer.cluster import Cluster, Findings
from agentsensors._clusterer.evidence.experiment import Group, read_experiment
from agentsensors._clusterer.evidence.paths import Paths
from agentsensors._clusterer.evidence.tracebacks import all_frames, crash_frame, echoes, own_frames
from agentsensors._clusterer.evidence.wording import headline
from agentsensors._clusterer.ranking.order import upstream_first
from agentsensors._runs.model import Failure, Run
from agentsensors._source.files import Files, is_test_path
from agentsensors._workspace.roots import Root

_MISTAKES_IN_TESTS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError", "SyntaxError")
_PYTESTS_OWN_VERDICT = re.compile(r"async def functions are not natively|\[XPASS\(strict")
_MANY_TRACEBACKS = 3
_MAX_CRASH_PLACES = 3
_MAX_ORDERED = 100


def find_clusters(run: Run, root: Root, mentioned: Sequence[str] = ()) -> Findings:
    """Put each of a run's failures in exactly one cluster.

    Args:
        mentioned: The words of the call that made the run, which may name the folder that it ran in.
    """
    files, findings = Files(root), Findings(sources=["tracebacks"])
    by_folder = defaultdict(list)
    for failure in run.failures:
        by_folder[failure.root or run.root].append(failure)
    for folder, failures in by_folder.items():
        paths = Paths(files, folder, failures[0].test.partition("::")[0], mentioned)
        findings.add(_in_one_folder(attrs.evolve(run, failures=failures), files, paths))
    if bare := sum(not all_frames(failure) for failure in run.failures):
        findings.caveats.append(
            f"The log has no traceback for {bare} of the failures, so those are less sure.",
        )
    return _in_order(findings)


def _in_one_folder(run: Run, files: Files, paths: Paths) -> Findings:
    """What an experiment proved stands as it is. The rest is ranked."""
    experiment = read_experiment(run, paths.in_project)
    findings = Findings(list(experiment.confirmed))
    for group in experiment.groups:
        ranked = _ranked(run, group, files, paths)
        if not group.remark:  # the experiment did not reach these, so it says nothing against a shared cause
            _join_confirmed(ranked, findings.clusters)
        findings.add(ranked)
    findings.add(Findings(sources=["experiment"] * bool(run.experiment), caveats=[experiment.note]))
    findings.clusters = [
        attrs.evolve(cluster, notes=(*_crash_places(cluster, paths), *cluster.notes))
        for cluster in findings.clusters
    ]
    findings.upstream |= _pairs_on_stacks(findings.clusters, paths)
    return findings


def _ranked(run: Run, group: Group, files: Files, paths: Paths) -> Findings:
    followers = echoes(group.failures, paths)
    following = {id(failure) for failures in followers.values() for failure in failures}
    failures = [failure for failure in group.failures if id(failure) not in following]
    findings = Findings()
    if deep := [failure for failure in failures if needs_source(failure, paths)]:
        from agentsensors._clusterer.by_source import clusters_by_source  # loads libcst

        # Failures that are older than the edits say nothing against them.
        findings = clusters_by_source(run, deep, files, paths, with_edits=not group.preexisting)
    placed = {id(failure) for cluster in findings.clusters for failure in cluster.failures}
    findings.clusters += clusters_by_frames([one for one in failures if id(one) not in placed], paths)

    def completed(cluster: Cluster) -> Cluster:
        joining = [other for failure in cluster.failures for other in followers.get(id(failure), ())]
        return attrs.evolve(
            cluster,
            failures=(*cluster.failures, *joining),
            preexisting=group.preexisting,
            notes=(*filter(None, [group.remark]), *cluster.notes),
        )

    return attrs.evolve(findings, clusters=list(map(completed, findings.clusters)))


def _join_confirmed(ranked: Findings, clusters: list[Cluster]) -> None:
    """Move each ranked cluster into the confirmed one of the same root, so that one edit is one cause."""
    confirmed = {_root(one): index for index, one in enumerate(clusters) if one.confidence == "confirmed"}
    others = []
    for number, cluster in enumerate(ranked.clusters):
        index = confirmed.get(_root(cluster))
        if index is None:
            others.append(number)
            continue
        proved = clusters[index]
        clusters[index] = attrs.evolve(
            proved,
            failures=(*proved.failures, *cluster.failures),
            evidence=f"{proved.evidence}; {len(cluster.failures)} more, not rerun, are ranked here",
        )
    ranked.keep(others)


def _root(cluster: Cluster) -> tuple[str, str] | None:
    return next(((root.file, root.symbol) for root in cluster.locations), None)


def needs_source(failure: Failure, paths: Paths) -> bool:
    """False where there is no Python source to consult, or the traceback already tells the whole story."""
    if failure.phase == "collect" or _PYTESTS_OWN_VERDICT.search(headline(failure)):
        return False
    files = [frame.file for frame in all_frames(failure)] or [failure.test.partition("::")[0]]
    own = [path for file in files if file.endswith(".py") and (path := paths.in_project(file))]
    if own and all(map(is_test_path, own)):
        is_broken_fixture = failure.phase != "call" and (
            failure.assertion.startswith("raise") or not failure.frames
        )
        return not is_broken_fixture and failure.exception not in _MISTAKES_IN_TESTS
    return bool(own)


def _crash_places(cluster: Cluster, paths: Paths) -> Iterator[str]:
    """Where many tracebacks end outside the root. It is a fact, and is shown whatever the ranking thinks."""
    roots = {(root.file, root.symbol.rpartition(".")[2]) for root in cluster.locations[:1]}
    lines = {(root.file, root.line) for root in cluster.locations[:1]}
    ends = Counter(filter(None, (crash_frame(failure, paths) for failure in cluster.failures)))
    elsewhere = [
        (frame, count)
        for frame, count in ends.most_common()
        if (frame.file, frame.function) not in roots and (frame.file, frame.line) not in lines
    ]
    for frame, count in elsewhere[:_MAX_CRASH_PLACES]:
        if count >= _MANY_TRACEBACKS:
            yield f"{count} tracebacks end in {frame.function} {frame.file}:{frame.line}".replace("  ", " ")


def _pairs_on_stacks(clusters: list[Cluster], paths: Paths) -> set[tuple[int, int]]:
    """A cluster is upstream of another whose root is among its callers."""
    roots: dict[tuple[str, str], list[int]] = {}
    for index, cluster in enumerate(clusters[:_MAX_ORDERED]):
        for root in cluster.locations[:1]:
            if root.symbol and not is_test_path(root.file):
                roots.setdefault((root.file, root.symbol.rpartition(".")[2]), []).append(index)
    pairs = set()
    for indexes in roots.values():
        for index in indexes:
            stack = [(frame.file, frame.function) for frame in own_frames(clusters[index].failures[0], paths)]
            depth = next((n for n, place in enumerate(stack) if roots.get(place) is indexes), 0)
            pairs |= {(index, caller) for place in stack[:depth] for caller in roots.get(place, ())}
    return pairs


def _in_order(findings: Findings) -> Findings:
    clusters = findings.clusters
    order = upstream_first([len(cluster.failures) for cluster in clusters], findings.upstream)
    # Nothing runs until it loads. And what the agent has just broken matters more than older faults.
    order.sort(
        key=lambda index: (clusters[index].failures[0].phase != "collect", clusters[index].preexisting)
    )
    findings.keep(order)
    findings.clusters = [attrs.evolve(one, id=f"RC-{n:02}") for n, one in enumerate(findings.clusters, 1)]
    return findings
