"""A graph, and which of many starting points reach each of its nodes.

A starting point is one bit of an integer, so one pass over the graph serves all tests at once.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

Node: TypeAlias = Hashable

# Past this many starting points, neighbours share a bit. That errs towards reaching, and bounds the memory.
_MAX_BITS = 20_000


class Graph:
    """Links that always lead on, and gates that open only for a start that has reached two nodes."""

    def __init__(self) -> None:
        self._links: dict[Node, list[Node]] = defaultdict(list)
        self._gates: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)
        self._sources: dict[Node, list[Node]] = defaultdict(list)

    def link(self, source: Node, targets: Iterable[Node]) -> None:
        for target in targets:
            self._links[source].append(target)
            self._sources[target].append(source)

    def gate(self, source: Node, condition: Node, target: Node) -> None:
        self._gates[source].append((condition, target))
        self._gates[condition].append((source, target))
        self._sources[target].append(source)

    def spread(self, starts: Sequence[Node]) -> dict[Node, int]:
        """For each node that is reached, the bits of the starts that reach it. A start has its own bit."""
        step = len(starts) // _MAX_BITS + 1
        bits = {start: 1 << index // step for index, start in enumerate(starts)}
        grown = dict.fromkeys(starts)
        while grown:
            sources, grown = grown, {}
            for source in sources:
                own = bits[source]
                arriving = [(target, own) for target in self._links.get(source, ())]
                arriving += [
                    (to, own & bits[other]) for other, to in self._gates.get(source, ()) if other in bits
                ]
                for target, more in arriving:
                    had = bits.get(target, 0)
                    if (has := had | more if had else more) != had:
                        bits[target] = has
                        grown[target] = None
        return bits

    def leading_to(self, targets: Iterable[Node], bits: Mapping[Node, int]) -> list[Node]:
        """The nodes that lead to a target and share a start with it, the nearest first."""
        found = [target for target in dict.fromkeys(targets) if target in bits]
        seen = set(found)
        for node in found:
            for source in self._sources.get(node, ()):
                if source not in seen and bits.get(source, 0) & bits[node]:
                    seen.add(source)
                    found.append(source)
        return found
