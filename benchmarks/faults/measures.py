"""The four measures of a report, shared by the scorer and the fit."""

import statistics
from collections.abc import Hashable, Sequence

MEASURES = ("first", "five", "tight", "apart")

Place = tuple[Hashable, Hashable | None]
"""A function that a report names, and the fault in it, if any."""


def measure(clusters: Sequence[Sequence[Place]], fault_count: int) -> dict[str, float]:
    """`clusters` come largest first, each with its root first."""
    places = dict(cluster[rank] for rank in range(5) for cluster in clusters if rank < len(cluster))
    hits = list(places.values())[:5]
    row = {
        "first": float(bool(hits) and hits[0] is not None),
        "five": len(set(hits) - {None}) / fault_count,
        "tight": float(len(clusters) <= fault_count + 1),
    }
    if fault_count > 1:
        row["apart"] = len({cluster[0][1] for cluster in clusters if cluster} - {None}) / fault_count
    return row


def averages(rows: Sequence[dict[str, float]]) -> dict[str, float]:
    """Each measure in percent, over the cases to which it applies."""
    columns = {name: [row[name] for row in rows if name in row] for name in MEASURES}
    return {name: 100 * statistics.mean(values) for name, values in columns.items() if values}


def summary(rows: Sequence[dict[str, float]]) -> str:
    return ", ".join(f"{name} {share:.0f}%" for name, share in averages(rows).items())
