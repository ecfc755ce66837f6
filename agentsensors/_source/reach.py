"""Follows the call graph from many starting points at once, each one a bit of an integer.

A method is reached from a start only if both a call of its name and an instance of its class are. That
resolves most of Python's dynamic dispatch without inferring any variable's type.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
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


def reach(
    graph: CallGraph,
    starts: Iterable[Links],
    *,
    hop: int,
    limit: int,
    lone: Mapping[Definition, int] | None = None,
) -> Reach:
    """What each start reaches.

    Args:
        hop: What entering a function adds to the cost, beside its link's cost.
        limit: The highest cost to follow.
        lone: Definitions not to look inside, each with a mask of the starts for which that holds.
    """
    search = _Search(graph, hop, limit, lone or {})
    for index, links in enumerate(starts):
        for target, cost in links.items():
            search.push(target, cost, 1 << index)
    return search.run()


class _Search:
    def __init__(self, graph: CallGraph, hop: int, limit: int, lone: Mapping[Definition, int]) -> None:
        self._graph = graph
        self._hop = hop
        self._lone = lone
        self._pending: list[dict[Target, int]] = [{} for _ in range(limit + 1)]
        self._seen: dict[Target, int] = {}
        # By method name: the classes that answer it and the messages that ask for it, as seen so far.
        self._classes: dict[str, list[Definition]] = defaultdict(list)
        self._messages: dict[str, list[Message]] = defaultdict(list)

    def push(self, target: Target, cost: int, mask: int) -> None:
        if cost < len(self._pending) and (mask := mask & ~self._seen.get(target, 0)):
            self._pending[cost][target] = self._pending[cost].get(target, 0) | mask

    def run(self) -> Reach:
        found: Reach = defaultdict(list)
        for cost in range(len(self._pending)):
            reached: dict[Definition, int] = defaultdict(int)
            while wave := self._pending[cost]:
                self._pending[cost] = {}
                for target, mask in wave.items():
                    seen = self._seen.get(target, 0)
                    if new := mask & ~seen:
                        self._seen[target] = seen | new
                        self._visit(target, cost, new, is_first=not seen)
                        if isinstance(target, Definition):
                            reached[target] |= new
            for definition, mask in reached.items():
                found[definition].append((cost, mask))
        return dict(found)

    def _visit(self, target: Target, cost: int, mask: int, is_first: bool) -> None:
        if isinstance(target, Message):
            if is_first:
                self._messages[target.name].append(target)
            for cls in self._classes.get(target.name, ()):
                self._dispatch(target, cls, cost, mask & self._seen[cls])
            return
        if target.kind == "class":
            for name in [*self._graph.methods(target), ANY_METHOD]:
                if is_first:
                    self._classes[name].append(target)
                for message in self._messages.get(name, ()):
                    self._dispatch(message, target, cost, mask & self._seen[message])
        if mask := mask & ~self._lone.get(target, 0):
            if target.kind == "function":
                cost += self._hop
            for linked, own in self._graph.links(target).items():
                self.push(linked, cost + own, mask)

    def _dispatch(self, message: Message, cls: Definition, cost: int, mask: int) -> None:
        if mask and (message.receiver is None or message.receiver in self._graph.names.lineage(cls)):
            methods = self._graph.methods(cls)
            for name in methods if message.name == ANY_METHOD else [message.name]:
                for method in methods[name]:
                    self.push(method, cost, mask)
