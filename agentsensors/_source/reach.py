"""Follows the call graph from many starting points at once, each one a bit of an integer.

A method is reached from a start only if both a call of its name and an instance of its class are. That
resolves most of Python's dynamic dispatch without inferring any variable's type.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from agentsensors._source.calls import ANY_METHOD, CallGraph, Links, Message, Target
from agentsensors._source.outline import Definition

Reach: TypeAlias = dict[Definition, list[tuple[int, int]]]
"""For each definition: by rising cost, the starts that first reach it at that cost."""


def bits(mask: int) -> Iterator[int]:
    """The indexes of a mask's set bits."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def reachers(found: Reach, definition: Definition) -> int:
    """A mask of the starts that reach a definition, at any cost."""
    return sum(mask for _, mask in found.get(definition, ()))


def reach(graph: CallGraph, starts: Iterable[Links], *, limit: int) -> Reach:
    """What each start reaches at a cost of up to `limit`."""
    search = _Search(graph)
    for index, links in enumerate(starts):
        for target, cost in links.items():
            search.push(target, cost, 1 << index)
    found: Reach = {}
    for cost in range(limit + 1):
        reached: Counter[Definition] = Counter()
        while wave := search.pending.pop(cost, None):
            for target, mask in wave.items():
                if new := mask & ~search.seen[target]:
                    search.visit(target, cost, new)
                    if isinstance(target, Definition):
                        reached[target] |= new
        for definition, mask in reached.items():
            found.setdefault(definition, []).append((cost, mask))
    return found


class _Search:
    def __init__(self, graph: CallGraph) -> None:
        self.graph = graph
        self.pending: dict[int, Counter[Target]] = defaultdict(Counter)  # masks, by cost
        self.seen: dict[Target, int] = defaultdict(int)
        # By method name: the classes that answer it and the messages that ask for it, as seen so far.
        self.classes: dict[str, dict[Definition, int]] = defaultdict(dict)
        self.messages: dict[str, dict[Message, int]] = defaultdict(dict)

    def push(self, target: Target, cost: int, mask: int) -> None:
        if mask & ~self.seen[target]:
            self.pending[cost][target] |= mask

    def visit(self, target: Target, cost: int, mask: int) -> None:
        self.seen[target] = seen = self.seen[target] | mask
        if isinstance(target, Message):
            self.messages[target.name][target] = seen
            for cls, starts in self.classes[target.name].items():
                self._dispatch(target, cls, cost, mask & starts)
            return
        if target.kind == "class":
            for name in [*self.graph.methods(target), ANY_METHOD]:
                self.classes[name][target] = seen
                for message, starts in self.messages[name].items():
                    self._dispatch(message, target, cost, mask & starts)
        for linked, own in self.graph.links(target).items():
            self.push(linked, cost + own, mask)

    def _dispatch(self, message: Message, cls: Definition, cost: int, mask: int) -> None:
        if mask and (message.receiver is None or message.receiver in self.graph.names.lineage(cls)):
            methods = self.graph.methods(cls)
            for name in methods if message.name == ANY_METHOD else [message.name]:
                for method in methods[name]:
                    self.push(method, cost, mask)
