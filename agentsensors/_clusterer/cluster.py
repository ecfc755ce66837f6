"""A root cause and the failures that it explains."""

from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import attrs

if TYPE_CHECKING:
    from agentsensors._runs.model import Failure


@attrs.frozen
class Location:
    """A place in the project.

    Attributes:
        file: A POSIX path relative to the root, or as the log printed it if it lies elsewhere.
        line: The suspect line, or 0 if the log names none.
        symbol: The function, such as `settlement.Batch.total`, or `""` if it is unknown.
        code: The source at that line, if it is known.
    """

    file: str
    line: int
    symbol: str = ""
    code: str = attrs.field(default="", kw_only=True, eq=False)


def qualified(file: str, name: str) -> str:
    """A definition's name behind its module's, as `settlement.settle_batch`. Without a name, the module's."""
    module = file.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
    return f"{module}.{name}" if name else module


@attrs.frozen
class Cluster:
    """Failures that seem to share one cause.

    Attributes:
        id: `RC-01`, `RC-02` and so on, in report order.
        failures: The failures, the most telling example first.
        locations: The root, then other suspects. Empty if the log names no place.
        evidence: Why the root is suspected, in words that may change between releases.
        confidence: `"confirmed"` if an experiment showed that the failures go away without the change to the
            root, `"likely"` if such a root is usually the faulty function, and otherwise `"guess"`.
            If the experiment ran out of time, `evidence` counts the failures that it did not reach.
        preexisting: Whether the failures were shown to fail without the uncommitted changes too.
        change: For a confirmed cause, the first lines of its diff.
        notes: Further facts in words, such as where the tracebacks end, or the edit that broke the root.
    """

    id: str
    failures: "tuple[Failure, ...]"
    locations: tuple[Location, ...]
    evidence: str = attrs.field(default="", kw_only=True)
    confidence: Literal["confirmed", "likely", "guess"] = attrs.field(default="guess", kw_only=True)
    preexisting: bool = attrs.field(default=False, kw_only=True)
    change: tuple[str, ...] = attrs.field(default=(), kw_only=True)
    notes: tuple[str, ...] = attrs.field(default=(), kw_only=True)


@attrs.define
class Findings:
    """A run's clusters, and what holds for them together.

    Attributes:
        upstream: Pairs of indexes into `clusters`, where the first feeds or is called by the second.
        sources: The kinds of evidence used.
        caveats: Sentences on what was left open.
    """

    clusters: list[Cluster] = attrs.Factory(list)
    upstream: set[tuple[int, int]] = attrs.Factory(set)
    sources: list[str] = attrs.Factory(list)
    caveats: list[str] = attrs.Factory(list)

    @property
    def is_chain(self) -> bool:
        """Whether each cluster is known to be upstream of the next."""
        return len(self.clusters) > 1 and self.upstream.issuperset(pairwise(range(len(self.clusters))))

    def keep(self, indexes: list[int]) -> None:
        """Keep only these clusters, in this order."""
        position = {index: number for number, index in enumerate(indexes)}
        self.clusters = [self.clusters[index] for index in indexes]
        self.upstream = {
            (position[first], position[second])
            for first, second in self.upstream
            if first in position and second in position
        }

    def add(self, more: "Findings") -> None:
        offset = len(self.clusters)
        self.clusters += more.clusters
        self.upstream |= {(first + offset, second + offset) for first, second in more.upstream}
        self.sources = list(dict.fromkeys(self.sources + more.sources))
        self.caveats = list(dict.fromkeys(self.caveats + more.caveats))
