"""Says what a rerun fixed and what it broke."""

import zlib
from collections.abc import Sequence
from typing import Any

from agentsensors._causes.cluster import Cluster
from agentsensors._runs import Run

Memory = dict[str, Any]
"""JSON data: `total` tests run, the `files` that ran if known, and `causes` as `[name, [test hash]]`."""

_MAX_REMEMBERED = 5_000
_MAX_NAMED = 3


def remember(run: Run, clusters: Sequence[Cluster]) -> Memory | None:
    """What to keep of a failing run. Tests are kept as hashes, since state is saved often."""
    if not clusters or len(run.failures) > _MAX_REMEMBERED:
        return None
    causes = [[_name(cluster), sorted(_tests(cluster))] for cluster in clusters]
    return {"runner": run.runner, "total": _total(run), "files": sorted(run.progress), "causes": causes}


def progress(before: Memory | None, run: Run, clusters: Sequence[Cluster]) -> str:
    """A test counts as fixed only if this run seems to cover all that the one before did."""
    if before is None or before["runner"] != run.runner:
        return ""
    old = {test for _, tests in before["causes"] for test in tests}
    new = {test for cluster in clusters for test in _tests(cluster)}
    parts = []
    if covers(before, run) and old - new:
        gone = [name for name, tests in before["causes"] if new.isdisjoint(tests)]
        parts.append(f"{len(old - new)} fixed{_naming(gone)}")
    if new - old:
        fresh = [cluster.id for cluster in clusters if old.isdisjoint(_tests(cluster))]
        parts.append(f"{len(new - old)} new{_naming(fresh)}")
    if old & new:
        parts.append(f"{len(old & new)} still failing")
    if not covers(before, run) and old - new:
        parts.append(f"{len(old - new)} earlier failures may not have run")
    return f"Since the last failing run: {', '.join(parts)}."


def covers(before: Memory, run: Run) -> bool:
    is_whole = run.verdict in ("passed", "failed") and not run.partial
    has_the_files = not run.progress or set(run.progress).issuperset(before["files"])
    return is_whole and has_the_files and bool(_total(run) >= before["total"])


def _total(run: Run) -> int:
    return (run.passed or 0) + (run.failed or 0) + (run.errors or 0)


def _name(cluster: Cluster) -> str:
    return next((root.symbol or root.file for root in cluster.locations), cluster.failures[0].test)[:80]


def _tests(cluster: Cluster) -> set[int]:
    return {zlib.crc32(failure.test.encode(errors="replace")) for failure in cluster.failures}


def _naming(causes: list[str]) -> str:
    return f" ({', '.join(causes[:_MAX_NAMED])}{', ...' * (len(causes) > _MAX_NAMED)})" if causes else ""
