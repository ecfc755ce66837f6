"""The call graph: for each statement of a definition, what it may run and at what cost."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from agentsensors._source.facts import Use
from agentsensors._source.names import Names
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

Links: TypeAlias = dict[Target, int]
"""Targets with their cost, which stands for doubt: 0 if surely run, and more for each condition or guess."""

_MAX_CONDITIONS = 2
_MENTION_COST = 1
_GUESS_COST = 2
_IMPLICIT_COST = 3
_UNCALLED_COST = 5
_BY_NAME = ("getattr", "__getattribute__")
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__attrs_post_init__")
_PLAIN_DECORATOR = re.compile(r"property|setter|staticmethod|classmethod|abstractmethod|override|cache")
_SPECIAL_BY_BUILTIN = {
    **{name: f"__{name}__" for name in ("len", "str", "repr", "hash", "bool", "int", "float", "next", "abs")},
    **dict.fromkeys(
        ("iter", "list", "tuple", "set", "dict", "sorted", "sum", "enumerate", "zip"), "__iter__"
    ),
}
_SPECIAL_BY_ASSERTION = {
    **dict.fromkeys(("assertEqual", "assertNotEqual", "assertListEqual", "assertDictEqual"), "__eq__"),
    **dict.fromkeys(("assertIn", "assertNotIn"), "__contains__"),
    "assertLess": "__lt__",
    "assertGreater": "__gt__",
    "assertRaisesRegex": "__str__",
}


class CallGraph:
    """Links are resolved on first use, so only code that a question reaches is parsed."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self._step_links: dict[Definition, list[Links]] = {}
        self._links: dict[Definition, Links] = {}
        self._methods: dict[Definition, dict[str, list[Definition]]] = {}

    def step_links(self, definition: Definition) -> list[Links]:
        """What each of a definition's steps runs, if it runs."""
        if definition not in self._step_links:
            steps = self.names.facts(definition).steps
            if not steps:
                return []
            self._step_links[definition] = [
                min_costs(link for use in step.uses for link in self.use_links(use, definition))
                for step in steps
            ]
        return self._step_links[definition]

    def links(self, definition: Definition) -> Links:
        """What a function runs, or what making and using an instance of a class runs."""
        if definition not in self._links:
            links = list(self._body_links(definition))
            if definition.kind == "class":
                links += [
                    link for base in self.names.lineage(definition)[1:] for link in self._body_links(base)
                ]
                links += self._implicit(definition)
            self._links[definition] = min_costs(links)
        return self._links[definition]

    def methods(self, cls: Definition) -> dict[str, list[Definition]]:
        """A class's methods by name, inherited ones included."""
        if cls not in self._methods:
            self._methods[cls] = self.names.members(cls)
        return self._methods[cls]

    def use_links(self, use: Use, scope: Definition) -> Iterator[tuple[Target, int]]:
        head, *rest = use.path
        owner = scope.owner
        if use.path[-1] in _SPECIAL_BY_ASSERTION:
            yield Message(_SPECIAL_BY_ASSERTION[use.path[-1]]), 0
        if owner and rest and head == "super()":
            yield from ((one, 0) for one in self.names.member(self.names.lineage(owner)[1:], rest[0]))
        elif owner and rest and head in ("self", "cls"):
            yield Message(rest[0], owner), 0
            yield from ((Message(name), 0) for name in rest[1:])
            if use.called and len(rest) == 1 and rest[0] not in self.methods(owner):
                yield Message("__call__"), _MENTION_COST
        elif owner and use.path[-1] in _BY_NAME and use.arguments[:1] in (("self",), ("cls",)):
            yield Message(ANY_METHOD, owner), _GUESS_COST
        else:
            yield from self._named_links(use, scope)

    def _named_links(self, use: Use, scope: Definition) -> Iterator[tuple[Target, int]]:
        resolved = self.names.resolve(use.path, scope)
        found = [one for one in resolved.meanings if isinstance(one, Definition)]
        cost = 0 if use.called else _MENTION_COST
        for one in found:
            yield one, 0 if one.kind == "variable" else cost
            if one.kind == "class" and resolved.rest:
                yield from ((method, cost) for method in self.methods(one).get(resolved.rest[0], ()))
        if resolved.is_value or any(one.kind == "variable" for one in found):
            yield from ((Message(name), 0) for name in resolved.rest)
            if use.called and not resolved.rest:
                yield Message("__call__"), 0
        elif not found and use.called and use.path[0] in _SPECIAL_BY_BUILTIN:
            yield Message(_SPECIAL_BY_BUILTIN[use.path[0]]), 0

    def _body_links(self, definition: Definition) -> Iterator[tuple[Target, int]]:
        for step, links in zip(self.names.facts(definition).steps, self.step_links(definition), strict=False):
            conditions = min(step.conditions, _MAX_CONDITIONS)
            yield from ((target, cost + conditions) for target, cost in links.items())
        if definition.kind != "class":
            yield from ((one, _GUESS_COST) for one in self._registered(definition))

    def _registered(self, registry: Definition) -> Iterator[Definition]:
        """Functions under `@registry.something`, which using the registry may call."""
        if registry.parent is None:
            mark = f"@{registry.name}."
            yield from (
                one for one in self.names.outline(registry.file).definitions if mark in one.decorators
            )

    def _implicit(self, cls: Definition) -> Iterator[tuple[Target, int]]:
        """Methods that the interpreter, a framework or reflection may call without naming them."""
        for name, methods in self.methods(cls).items():
            for method in methods:
                is_hook = method.decorators and not _PLAIN_DECORATOR.search(method.decorators)
                if name in _CONSTRUCTORS:
                    yield method, 0
                elif not name.startswith("test"):
                    yield method, _IMPLICIT_COST if is_hook or name.startswith("__") else _UNCALLED_COST


def min_costs(links: Iterable[tuple[Target, int]]) -> Links:
    """Each target with the lowest of its costs."""
    found: Links = {}
    for target, cost in links:
        if cost < found.get(target, cost + 1):
            found[target] = cost
    return found
