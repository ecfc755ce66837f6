"""Says what a rerun fixed and what it broke."""

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from agentsensors._clusterer.cluster import Cluster
from agentsensors._runs.model import Run

Memory = dict[str, Any]
"""A failing run as JSON data. Tests and words are kept as hashes, since state is saved often.

It has the `runner`, the `total` of tests run, how many were `skipped`, the `files` that ran if known, the
call's `selection`, the `causes` as `[name, [test]]`, and whether it `is_latest` of the conversation's runs.
"""

_MAX_REMEMBERED = 5_000
_MAX_NAMED = 3
_SELECTS_NOTHING = re.compile(r"-.*|\d?>.*|python[\d.]*|pytest|uv|poetry|run|npx")


@attrs.frozen
class Rerun:
    """A run, its clusters, and the arguments of the call that made it."""

    run: Run
    clusters: Sequence[Cluster]
    args: Mapping[str, Any]

    def remembered(self, before: Memory | None) -> Memory | None:
        """What to keep. A run of a few tests does not replace what is known of the whole suite."""
        run = self.run
        names_nothing = not self._names_every_failure() or (not self.clusters and run.verdict != "passed")
        if before and (names_nothing or (before["runner"] == run.runner and not self._is_as_large(before))):
            return before | {"is_latest": False}
        if names_nothing or not self.clusters or len(run.failures) > _MAX_REMEMBERED:
            return None
        return {
            "runner": run.runner,
            "total": _total(run),
            "skipped": run.skipped or 0,
            "files": sorted(run.progress),
            "selection": sorted(self._selection()),
            "causes": [[_name(cluster), sorted(_tests(cluster))] for cluster in self.clusters],
            "is_latest": True,
        }

    def progress(self, before: Memory | None) -> str:
        """A sentence on what has changed. In a log that was cut, even the tests' names may be incomplete."""
        if before is None or before["runner"] != self.run.runner or self.run.verdict == "incomplete":
            return ""
        old = {test for _, tests in before["causes"] for test in tests}
        new = {test for cluster in self.clusters for test in _tests(cluster)}
        fixed = old - new
        if not self._covers(before):
            fixed &= set(map(_test_hash, self.run.passed_tests))
        gone = [name for name, tests in before["causes"] if fixed.issuperset(tests)]
        fresh = [cluster.id for cluster in self.clusters if old.isdisjoint(_tests(cluster))]
        # A smaller run in between may have seen them pass.
        since, lasting = (
            ("the last", "still failing") if before["is_latest"] else ("an earlier", "failing as then")
        )
        groups = {
            f"fixed{_naming(gone)}": fixed,
            f"new{_naming(fresh)}": new - old,
            lasting: old & new,
            "may not have run": old - new - fixed,
        }
        parts = [f"{len(tests)} {label}" for label, tests in groups.items() if tests]
        return f"Since {since} failing run: {', '.join(parts)}."

    def _covers(self, before: Memory) -> bool:
        """Whether every test that ran before seems to have run again."""
        return bool(
            self._is_as_large(before)
            and self._names_every_failure()
            and (self.run.skipped or 0) <= before["skipped"]
            and self._selection().issubset(before["selection"])
        )

    def _names_every_failure(self) -> bool:
        """False after `| tail` or a host's cut. An unnamed test would pass for fixed, and later for new."""
        run = self.run
        return run.verdict != "incomplete" and len(run.failures) >= (run.failed or 0) + (run.errors or 0)

    def _is_as_large(self, before: Memory) -> bool:
        run = self.run
        is_whole = run.verdict in ("passed", "failed") and not run.partial
        has_the_files = not run.progress or set(run.progress).issuperset(before["files"])
        return is_whole and has_the_files and bool(_total(run) >= before["total"])

    def _selection(self) -> set[int]:
        """The call's words that may pick tests. Logs seldom say which were asked for."""
        return {_hash(word) for word in call_words(self.args) if not _SELECTS_NOTHING.fullmatch(word)}


def call_words(args: Mapping[str, Any]) -> list[str]:
    """The words of a call's arguments, up to any pipe."""
    values = [value for name, value in args.items() if name not in ("description", "timeout")]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [word for item in items if isinstance(item, str) for word in item.partition(" | ")[0].split()]


def recalled(saved: Any) -> Memory | None:
    """A saved run, or `None` if it is damaged, so that the next run replaces it."""
    match saved:
        case {
            "runner": str(),
            "total": int(),
            "skipped": int(),
            "is_latest": bool(),
            "files": list(files),
            "selection": list(words),
            "causes": list(causes),
        } if all(isinstance(one, str | int) for one in files + words) and all(map(_is_cause, causes)):
            return dict(saved)
    return None


def _is_cause(saved: object) -> bool:
    match saved:
        case [str(), list(tests)]:
            return all(isinstance(test, int) for test in tests)
    return False


def _total(run: Run) -> int:
    return (run.passed or 0) + (run.failed or 0) + (run.errors or 0)


def _name(cluster: Cluster) -> str:
    return next((root.symbol or root.file for root in cluster.locations), cluster.failures[0].test)[:80]


def _tests(cluster: Cluster) -> set[int]:
    return {_test_hash(failure.test) for failure in cluster.failures}


def _test_hash(test: str) -> int:
    """Without the folders of a pytest id, which depend on where pytest was started."""
    file, separator, name = test.partition("::")
    return _hash(file.rpartition("/")[2] + separator + name if separator else test)


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _naming(causes: list[str]) -> str:
    return f" ({', '.join(causes[:_MAX_NAMED])}{', ...' * (len(causes) > _MAX_NAMED)})" if causes else ""
