"""The measures of a report, shared by the scorer and the fit."""

import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

MEASURES = ("first", "five", "tight", "apart", "pure", "whole", "likely", "claimed")

Row = dict[str, list[float]]
"""One case's values of each measure. A measure that does not apply has none."""


class Shown(NamedTuple):
    """A cluster as the report shows it.

    Attributes:
        places: The root and the further suspects, each with the index of the fault in it, if any.
        owners: By fault, how many of the cluster's failures it alone brings about.
    """

    size: int
    is_likely: bool
    places: Sequence[tuple[Hashable, int | None]]
    owners: Mapping[int, int]


def measure(clusters: Sequence[Shown], fault_count: int) -> Row:
    placed = sorted((one for one in clusters if one.places), key=lambda one: -one.size)
    in_turn = dict(one.places[rank] for rank in range(5) for one in placed if rank < len(one.places))
    hits = list(in_turn.values())[:5]
    roots = [one.places[0][1] for one in placed]
    pure = [len(one.owners) == 1 for one in clusters for _ in range(sum(one.owners.values()))]
    return {
        "first": [bool(hits) and hits[0] is not None],
        "five": [len(set(hits) - {None}) / fault_count],
        "tight": [len(clusters) <= fault_count + 1],
        "apart": [len(set(roots) - {None}) / fault_count] if fault_count > 1 else [],
        "pure": [statistics.fmean(pure)] if fault_count > 1 and pure else [],
        "whole": [sum(fault in one.owners for one in clusters) <= 2 for fault in range(fault_count)],
        "likely": [root is not None for one, root in zip(placed, roots, strict=True) if one.is_likely],
        "claimed": [one.is_likely for one in placed],
    }


def averages(rows: Sequence[Row]) -> dict[str, float]:
    """Each measure in percent."""
    columns = {name: [value for row in rows for value in row[name]] for name in MEASURES}
    return {name: 100 * statistics.fmean(values) for name, values in columns.items() if values}


def summary(rows: Sequence[Row]) -> str:
    return ", ".join(f"{name} {share:.0f}%" for name, share in averages(rows).items())
