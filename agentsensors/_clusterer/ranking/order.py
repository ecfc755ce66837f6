"""A topological order that survives cycles."""

from collections.abc import Collection, Sequence


def upstream_first(sizes: Sequence[int], pairs: Collection[tuple[int, int]]) -> list[int]:
    """Indexes, each after those upstream of it. Within a cycle, and among equals, the larger comes first."""
    above: dict[int, set[int]] = {node: set() for pair in pairs for node in pair}
    for upstream, downstream in pairs:
        above[downstream].add(upstream)
    for middle in above:
        for sources in above.values():
            if middle in sources:
                sources |= above[middle]
    order: dict[int, None] = {}

    def place(node: int) -> None:
        strictly_above = [other for other in above.get(node, ()) if node not in above[other]]
        for other in sorted(strictly_above, key=lambda other: (-sizes[other], other)):
            if other not in order:
                place(other)
        order.setdefault(node)

    for node in sorted(range(len(sizes)), key=lambda node: -sizes[node]):
        place(node)
    return list(order)
