"""From a run to its clusters, by the best evidence there is for each failure."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from itertools import pairwise

import attrs

from agentsensors._clusterer.cluster import Cluster, Findings, Location, qualified
from agentsensors._clusterer.edits import Blame, find_edits
from agentsensors._clusterer.experiment import Unproved, read_experiment
from agentsensors._clusterer.groups import Group, all_frames, crash_frame, group_failures, own_frames
from agentsensors._clusterer.paths import Paths
from agentsensors._clusterer.words import headline
from agentsensors._runs.frames import is_library_path
from agentsensors._runs.model import Failure, Run
from agentsensors._source.files import Files, is_test_path

_MISTAKES_IN_TESTS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError", "SyntaxError")
_PYTESTS_OWN_VERDICT = re.compile(r"async def functions are not natively|\[XPASS\(strict")


def find_clusters(run: Run, files: Files, mentioned: Sequence[str] = ()) -> Findings:
    """Put each of a run's failures in exactly one cluster. A run that died at start-up gets one too.

    Args:
        mentioned: The words of the call that made the run, which may name the folder that it ran in.
    """
    findings = Findings()
    by_folder = defaultdict(list)
    for failure in run.failures or filter(None, [run.crash]):
        by_folder[failure.root or run.root].append(failure)
    for folder, failures in by_folder.items():
        paths = findings.paths[folder] = Paths(files, folder, failures[0].test.partition("::")[0], mentioned)
        _Finder(attrs.evolve(run, failures=failures), files, paths, findings).add_clusters()
    if bare := sum(not all_frames(failure) for failure in run.failures):
        findings.caveats.append(
            f"The log has no traceback for {bare} of the failures, so those are less sure."
        )
    findings.caveats = list(dict.fromkeys(filter(None, findings.caveats)))
    _put_in_order(findings)
    return findings


@attrs.frozen
class _Finder:
    """Clusters the failures of one folder's run."""

    run: Run
    files: Files
    paths: Paths
    findings: Findings

    def add_clusters(self) -> None:
        experiment = read_experiment(self.run, self.paths.in_project)
        self.findings.caveats.append(experiment.note)
        proved = experiment.confirmed
        cause_of, followers, others = self._causes_alike(proved), defaultdict(list), []
        for unproved in experiment.groups:
            failures = []
            for failure in unproved.failures:
                if id(failure) in cause_of and not unproved.preexisting:
                    followers[cause_of[id(failure)]].append(failure)
                else:
                    failures.append(failure)
            others += self._explain(unproved._replace(failures=failures))
        for index, cluster in enumerate(proved):
            # Where the experiment made no remark, it says nothing against a shared cause.
            alike = [one for one in others if _root(one) == _root(cluster) and not one.notes]
            others = [one for one in others if one not in alike]
            if more := followers[index] + [failure for one in alike for failure in one.failures]:
                evidence = f"{cluster.evidence}; {len(more)} more, not proved, point here too"
                proved[index] = attrs.evolve(cluster, failures=(*cluster.failures, *more), evidence=evidence)
        self.findings.clusters += proved + others

    def _causes_alike(self, proved: list[Cluster]) -> dict[int, int]:
        """By `id` of a failure, the index of the one cause that was proved for others in its group."""
        cause_of = {id(failure): n for n, cluster in enumerate(proved) for failure in cluster.failures}
        found: dict[int, int] = {}
        for group in group_failures(self.run.failures, self.paths) if proved else ():
            causes = {cause_of[id(failure)] for failure in group if id(failure) in cause_of}
            if len(causes) == 1:
                found |= dict.fromkeys(map(id, group), causes.pop())
        return found

    def _explain(self, unproved: Unproved) -> list[Cluster]:
        """An edit that an error names explains its group. The source may explain the others."""
        edits = []
        if not unproved.preexisting:  # failures that are older than the edits say nothing against them
            edits = find_edits(self.files)
        blame, clusters, deep = Blame(edits, self.paths), [], []
        for group in group_failures(unproved.failures, self.paths):
            if cluster := blame.named_by(group):
                clusters.append(cluster)
            elif needs_source(group[0], self.paths):
                deep.append(group)
            else:
                clusters.append(_at_traceback(group, self.paths))
        if deep:
            from agentsensors._clusterer.ranking.rank import rank_groups  # loads libcst

            ranked, deep = rank_groups(self.run, deep, edits, self.files, self.paths, self.findings)
            clusters += ranked + [_at_traceback(group, self.paths) for group in deep]
        notes = tuple(filter(None, [unproved.remark]))
        return [
            attrs.evolve(cluster, preexisting=unproved.preexisting, notes=notes)
            for cluster in _one_for_each_edit(list(map(blame.with_suspects, clusters)))
        ]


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


def _at_traceback(group: Group, paths: Paths) -> Cluster:
    """A cluster from the log alone: for other languages, unreadable source, and code that fails to load."""
    first, frames = group[0], own_frames(group[0], paths)
    if not frames:
        return Cluster(
            "", tuple(group), (), evidence="same message" if first.message else "the log does not say why"
        )
    site = crash_frame(first, paths) or frames[-1]
    symbol = site.function
    if symbol.startswith("<"):
        symbol = ""
    elif symbol and site.file.endswith(".py"):
        symbol = qualified(site.file, symbol)
    cluster = Cluster("", tuple(group), (Location(site.file, site.line, symbol, code=site.code),))
    # Code that fails to load was given no bad argument. Any other frame may only be where a fault shows.
    if first.phase == "collect" and not is_test_path(site.file) and not is_library_path(site.file):
        return attrs.evolve(cluster, evidence="fails to load here", confidence="likely", chance=0.9)
    return attrs.evolve(cluster, evidence="the traceback ends here")


def _one_for_each_edit(clusters: list[Cluster]) -> list[Cluster]:
    """Joins the clusters that are blamed on the same edit, under the surest of them."""
    merged: dict[Hashable, Cluster] = {}
    for cluster in sorted(clusters, key=lambda one: one.confidence == "guess"):
        key = cluster.locations[0] if cluster.change else id(cluster)
        if first := merged.get(key):
            merged[key] = attrs.evolve(first, failures=first.failures + cluster.failures)
        else:
            merged[key] = cluster
    return list(merged.values())


def _root(cluster: Cluster) -> tuple[str, str] | None:
    return next(((root.file, root.symbol) for root in cluster.locations), None)


def _put_in_order(findings: Findings) -> None:
    """A proof beats a suspicion, nothing runs until it loads, and a new fault outranks an old one."""
    clusters = findings.clusters
    index_of = {one.locations[0]: index for index, one in enumerate(clusters) if one.locations}
    pairs = {(index_of[a], index_of[b]) for a, b in findings.upstream if a in index_of and b in index_of}

    def urgency(index: int) -> tuple[bool, ...]:
        one = clusters[index]
        return one.confidence != "confirmed", one.failures[0].phase != "collect", one.preexisting

    order = sorted(upstream_first([len(one.failures) for one in clusters], pairs), key=urgency)
    findings.is_chain = len(order) > 1 and pairs.issuperset(pairwise(order))
    findings.clusters = [attrs.evolve(clusters[index], id=f"RC-{n:02}") for n, index in enumerate(order, 1)]


def upstream_first(sizes: Sequence[int], pairs: Collection[tuple[int, int]]) -> list[int]:
    """Indexes, each after those upstream of it. Otherwise, as when two call each other, the larger leads."""
    above = defaultdict(list)
    for upstream, downstream in sorted(pairs, key=lambda pair: (-sizes[pair[0]], pair)):
        if (downstream, upstream) not in pairs:
            above[downstream].append(upstream)
    order: dict[int, None] = {}

    def place(node: int) -> None:
        for other in above.pop(node, ()):
            place(other)
        order.setdefault(node)

    for node in sorted(range(len(sizes)), key=lambda node: -sizes[node]):
        place(node)
    return list(order)
