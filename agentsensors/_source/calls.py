"""The call graph: for each statement of a definition, what it may run and at what cost."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

from agentsensors._source.facts import NameUse
from agentsensors._source.names import Names, member
from agentsensors._source.outline import Definition


class Message(NamedTuple):
    """A method call or property access whose target depends on the object's class.

    Attributes:
        name: The attribute, or `ANY_METHOD` for one that `getattr` picks.
        receiver: The class that the object is known to derive from.
    """

    name: str
    receiver: Definition | None = None


ANY_METHOD = "*"

Target: TypeAlias = Definition | Message
"""A class as a target means that an instance of it may exist."""

Link: TypeAlias = tuple[Target, int]
Links: TypeAlias = dict[Target, int]
"""Targets with their cost, which stands for doubt: 0 if surely run, and more for each condition or guess."""

_MAX_CONDITIONS = 2
_MENTION_COST = 1
_GUESS_COST = 2
_IMPLICIT_COST = 3
_UNCALLED_COST = 5
_BY_NAME = ("getattr", "__getattribute__")
CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__attrs_post_init__")
_PLAIN_DECORATOR = re.compile(r"property|setter|staticmethod|classmethod|abstractmethod|override|cache")
_SPECIAL_BY_BUILTIN = {
    **{name: f"__{name}__" for name in ("len", "str", "repr", "hash", "bool", "int", "float", "next", "abs")},
    **dict.fromkeys(
        ("iter", "list", "tuple", "set", "dict", "sorted", "sum", "enumerate", "zip"), "__iter__"
    ),
}
_SPECIAL_BY_ASSERTION = {
    "assertEqual": "__eq__",
    "assertNotEqual": "__eq__",
    "assertListEqual": "__eq__",
    "assertDictEqual": "__eq__",
    "assertIn": "__contains__",
    "assertNotIn": "__contains__",
    "assertLess": "__lt__",
    "assertGreater": "__gt__",
    "assertRaisesRegex": "__str__",
}


class CallGraph:
    """Links are resolved on first use, so only code that a question reaches is parsed.

    Attributes:
        links: What a function runs, or what making and using an instance of a class runs.
        methods: A class's methods by name, inherited ones included.
    """

    def __init__(self, names: Names) -> None:
        self.names = names
        # These caches end with the graph.
        self.links = cache(self._links)
        self.methods = cache(names.members)

    def step_links(self, definition: Definition) -> list[Links]:
        """What each of a definition's steps runs, if it runs."""
        return [
            min_costs(link for use in step.uses for link in self.use_links(use, definition))
            for step in self.names.facts(definition).steps
        ]

    def use_links(self, use: NameUse, scope: Definition) -> Iterator[Link]:
        head, *rest = use.path
        owner = scope.owner
        if special := _SPECIAL_BY_ASSERTION.get(use.path[-1]):
            yield Message(special), 0
        if owner and rest and head == "super()":
            yield from ((one, 0) for one in member(self.names.lineage(owner)[1:], rest[0]))
        elif owner and rest and head in ("self", "cls"):
            yield Message(rest[0], owner), 0
            yield from ((Message(name), 0) for name in rest[1:])
            if use.called and len(rest) == 1 and rest[0] not in self.methods(owner):
                yield Message("__call__"), _MENTION_COST
        elif owner and use.path[-1] in _BY_NAME and use.arguments[:1] in (("self",), ("cls",)):
            yield Message(ANY_METHOD, owner), _GUESS_COST
        else:
            yield from self._named_links(use, scope)

    def _links(self, definition: Definition) -> Links:
        links = [link for one in self.names.lineage(definition) for link in self._body_links(one)]
        if definition.kind == "class":
            links += self._implicit(definition)
        elif not definition.parent:  # it may be a registry, which calls the functions under `@registry.add`
            others = self.names.outline(definition.file).definitions
            links += [(one, _GUESS_COST) for one in others if f"@{definition.name}." in one.decorators]
        return min_costs(links)

    def _named_links(self, use: NameUse, scope: Definition) -> Iterator[Link]:
        head, rest = use.path[0], use.path[1:]
        is_value, found = not head or self.names.is_local(head, scope), []
        if not is_value and (resolved := self.names.resolve(use.path, scope)):
            rest = min((left for _, left in resolved), key=len)
            found = [one for one, left in resolved if left == rest and one.kind != "module"]
        cost = 0 if use.called else _MENTION_COST
        for one in found:
            yield one, 0 if one.kind == "variable" else cost
            if one.kind == "class" and rest:
                yield from ((method, cost) for method in self.methods(one).get(rest[0], ()))
        if is_value or any(one.kind == "variable" for one in found):
            yield from ((Message(name), 0) for name in rest)
            if use.called and not rest:
                yield Message("__call__"), 0
        elif not found and use.called and head in _SPECIAL_BY_BUILTIN:
            yield Message(_SPECIAL_BY_BUILTIN[head]), 0

    def _body_links(self, definition: Definition) -> Iterator[Link]:
        for step, links in zip(self.names.facts(definition).steps, self.step_links(definition), strict=False):
            conditions = min(step.conditions, _MAX_CONDITIONS)
            yield from ((target, cost + conditions) for target, cost in links.items())

    def _implicit(self, cls: Definition) -> Iterator[Link]:
        """Methods that the interpreter, a framework or reflection may call without naming them."""
        for name, methods in self.methods(cls).items():
            for method in methods:
                is_hook = method.decorators and not _PLAIN_DECORATOR.search(method.decorators)
                if name in CONSTRUCTORS:
                    yield method, 0
                elif not name.startswith("test"):
                    yield method, _IMPLICIT_COST if is_hook or name.startswith("__") else _UNCALLED_COST


def min_costs(links: Iterable[Link]) -> Links:
    """Each target with the lowest of its costs."""
    found: Links = {}
    for target, cost in links:
        found[target] = min(cost, found.get(target, cost))
    return found
