"""From a run to its clusters, by the best evidence there is for each failure."""

import re
from itertools import pairwise

import attrs

from agentsensors._causes.by_frames import clusters_by_frames, own_frames
from agentsensors._causes.cluster import Cluster
from agentsensors._causes.order import upstream_first
from agentsensors._causes.paths import Paths
from agentsensors._causes.wording import headline
from agentsensors._project.graph.files import Files, is_test_path
from agentsensors._project.workspace import Root
from agentsensors._runs import Failure, Run

_MISTAKES_IN_TESTS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError", "SyntaxError")
_PYTESTS_OWN_VERDICT = re.compile(r"async def functions are not natively|\[XPASS\(strict")


@attrs.frozen
class Findings:
    """A run's clusters in report order.

    Attributes:
        sources: The kinds of evidence used.
        is_chain: Whether each cluster is known to be upstream of the next.
        was_limited: Whether the bound on work left some source unread.
    """

    clusters: list[Cluster]
    sources: list[str]
    is_chain: bool
    was_limited: bool


def find_clusters(run: Run, root: Root) -> Findings:
    files = Files(root)
    paths = Paths(files, run.root)
    needs_source = [_needs_source(failure, paths) for failure in run.failures]
    deep = [failure for failure, needed in zip(run.failures, needs_source, strict=True) if needed]
    plain = [failure for failure, needed in zip(run.failures, needs_source, strict=True) if not needed]
    clusters: list[Cluster] = []
    upstream: set[tuple[int, int]] = set()
    sources, was_limited = ["tracebacks"], False
    if deep:
        from agentsensors._causes.by_source import analyse  # loads libcst

        found = analyse(run, deep, files, paths)
        clusters, upstream, was_limited = found.clusters, found.upstream, found.was_limited
        plain += found.rest
        sources += found.sources
    clusters += clusters_by_frames(plain, paths)
    upstream |= _pairs_on_stacks(clusters, paths)
    order = upstream_first([len(cluster.failures) for cluster in clusters], upstream)
    # Nothing runs until it loads.
    order.sort(key=lambda index: clusters[index].failures[0].phase != "collect")
    numbered = [attrs.evolve(clusters[index], id=f"RC-{number:02}") for number, index in enumerate(order, 1)]
    return Findings(numbered, sources, len(order) > 1 and upstream.issuperset(pairwise(order)), was_limited)


def _needs_source(failure: Failure, paths: Paths) -> bool:
    """False where there is no Python source to consult, or the traceback already tells the whole story."""
    if failure.phase == "collect" or _PYTESTS_OWN_VERDICT.search(headline(failure)):
        return False
    files = [frame.file for frame in failure.frames] + [failure.file or failure.test.partition("::")[0]]
    own = [path for file in files if file.endswith(".py") and (path := paths.in_project(file))]
    if own and all(map(is_test_path, own)):
        is_broken_fixture = failure.phase != "call" and (
            failure.assertion.startswith("raise") or not failure.frames
        )
        return not is_broken_fixture and failure.exception not in _MISTAKES_IN_TESTS
    return bool(own)


def _pairs_on_stacks(clusters: list[Cluster], paths: Paths) -> set[tuple[int, int]]:
    """A cluster is upstream of another whose root is among its callers."""
    roots: dict[tuple[str, str], list[int]] = {}
    for index, cluster in enumerate(clusters[:100]):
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
