"""A root cause and the failures that it explains."""

from typing import TYPE_CHECKING, Literal

import attrs

if TYPE_CHECKING:
    from agentsensors._clusterer.paths import Paths
    from agentsensors._runs.model import Failure

MAX_LOCATIONS = 5

LIKELY = 0.7
"""The chance from which a suspect is called likely."""


@attrs.frozen
class Location:
    """A place in the project.

    Attributes:
        file: A POSIX path relative to the root, or as the log printed it if it lies elsewhere.
        line: The suspect line, or 0 if there is none, as for a deleted file.
        symbol: The definition, such as `settlement.Batch.total`, or `""` if it is unknown.
        code: The source at that line, if it is known.
    """

    file: str
    line: int
    symbol: str = ""
    code: str = attrs.field(default="", kw_only=True, eq=False)


def qualified(file: str, name: str) -> str:
    """A definition's name behind its module's, as `settlement.settle_batch`. Without a name, the module's."""
    module = file.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
    return f"{module}.{name}".removesuffix(".")


@attrs.frozen
class Cluster:
    """Failures that seem to share one cause.

    Attributes:
        id: `RC-01`, `RC-02` and so on, in report order.
        failures: The failures, the most telling example first.
        locations: The best suspect, then others with a real chance. Empty if the log names no place.
        evidence: Why the first is suspected, in words that may change between releases.
        confidence: `"confirmed"` if an experiment showed that the failures go away without the change to the
            first location, `"likely"` if such a suspect is usually the faulty code, and otherwise `"guess"`.
            If the experiment did not rerun every failure, `evidence` counts the others.
        chance: The ranking's estimate that the first location is faulty, or 0 if it was not ranked.
        preexisting: Whether the failures were shown to fail without the uncommitted changes too.
        change: For a confirmed cause or an edit outside any function, the first lines of its diff.
        notes: Further facts in words, such as what an experiment showed.
    """

    id: str
    failures: "tuple[Failure, ...]"
    locations: tuple[Location, ...]
    evidence: str = attrs.field(default="", kw_only=True)
    confidence: Literal["confirmed", "likely", "guess"] = attrs.field(default="guess", kw_only=True)
    chance: float = attrs.field(default=0.0, kw_only=True)
    preexisting: bool = attrs.field(default=False, kw_only=True)
    change: tuple[str, ...] = attrs.field(default=(), kw_only=True)
    notes: tuple[str, ...] = attrs.field(default=(), kw_only=True)


@attrs.define
class Findings:
    """A run's clusters, and what holds for them together.

    Attributes:
        upstream: Pairs of clusters' first locations, where the first feeds or is called by the second.
        is_chain: Whether each cluster is known to be upstream of the next.
        paths: For the run of each folder, what the paths in its log mean.
        caveats: Sentences on what was left open.
    """

    clusters: list[Cluster] = attrs.Factory(list)
    upstream: set[tuple[Location, Location]] = attrs.Factory(set)
    is_chain: bool = False
    paths: "dict[str | None, Paths]" = attrs.Factory(dict)
    caveats: list[str] = attrs.Factory(list)
