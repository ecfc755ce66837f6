"""Finds what a name means, through imports, re-exports and inheritance, parsing only what it needs."""

import builtins
import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import attrs

from agentsensors._source.facts import Facts, Import
from agentsensors._source.files import Files
from agentsensors._source.outline import Definition, Outline, outline_of
from agentsensors._source.statements import read_facts

Meaning: TypeAlias = Definition | str
"""A definition, or a module by its path."""

# Work is counted in lines of ast.parse, cached or not, so that a cache never changes an answer.
_CST_COST_PER_LINE = 9
_CST_COST_PER_PARSE = 10
_MAX_CHAIN = 40
_BUILTINS = frozenset(vars(builtins))


@attrs.frozen
class Resolved:
    """What the start of a dotted name means, and the attributes that are left.

    No meanings and `is_value` is a local variable or an expression. No meanings without it is foreign code.
    """

    meanings: Sequence[Meaning]
    rest: tuple[str, ...]
    is_value: bool = False


class Names:
    """Answers for one snapshot of a project.

    Attributes:
        limit: Once `work` passes it, whatever has not been parsed reads as empty.
        was_limited: Whether that has happened.
    """

    def __init__(self, files: Files) -> None:
        self.files = files
        self.work = 0
        self.limit = math.inf
        self.was_limited = False
        self._outlines: dict[str, Outline] = {}
        self._facts: dict[Definition, Facts] = {}
        self._exports: dict[tuple[str, str], Sequence[Meaning]] = {}
        self._statements: set[str] = set()
        self._lineages: dict[Definition, list[Definition]] = {}
        self._depth = 0

    def outline(self, path: str) -> Outline:
        if path not in self._outlines:
            if self._is_spent():
                return Outline()
            text = self.files.text(path)
            self.work += text.count("\n")
            self._outlines[path] = outline_of(path, text)
        return self._outlines[path]

    def facts(self, definition: Definition) -> Facts:
        if definition not in self._facts:
            if self._is_spent():
                return Facts()
            self._facts[definition] = self._read(definition.source)
        return self._facts[definition]

    def imports(self, statement: str) -> tuple[Import, ...]:
        return self._read(statement).imports

    def resolve(self, path: tuple[str, ...], scope: Definition) -> Resolved:
        """What a dotted name means in a definition's code."""
        meanings = self._lookup(path[0], scope) if path[0] else None
        if meanings is None:
            return Resolved((), path[1:], is_value=True)
        rest = path[1:]
        while rest:
            inner = [found for meaning in meanings for found in self._attribute(meaning, rest[0])]
            if not inner:
                break
            meanings, rest = inner, rest[1:]
        return Resolved(meanings, rest)

    def export(self, module: str, name: str) -> Sequence[Meaning]:
        """What `from module import name` gives, where `module` is a path."""
        key = (module, name)
        if key not in self._exports and self._depth < _MAX_CHAIN:
            self._exports[key] = ()  # import cycles end here
            self._depth += 1
            self._exports[key] = self._find_export(module, name)
            self._depth -= 1
        return self._exports.get(key, ())

    def imported(self, one: Import, importer: str) -> Sequence[Meaning]:
        """What an import binds. `import a.b` binds `a`."""
        dotted = one.module.partition(".")[0] if not one.name and one.alias == one.module else one.module
        module = self.files.module(dotted, importer)
        if module is None or not one.name:
            return [module] if module else []
        # A package may import its own submodule, which asking the package would not find.
        return self.export(module, one.name) or list(filter(None, [self.files.submodule(module, one.name)]))

    def lineage(self, cls: Definition) -> list[Definition]:
        """A class and its bases in the project, in method resolution order."""
        if cls not in self._lineages and self._depth < _MAX_CHAIN:
            self._lineages[cls] = [cls]
            self._depth += 1
            bases = [one for path in self.facts(cls).bases for one in self.resolve(path, cls).meanings]
            classes = [one for one in bases if isinstance(one, Definition) and one.kind == "class"]
            inherited = [
                ancestor for base in classes for ancestor in self.lineage(base) if ancestor is not cls
            ]
            self._depth -= 1
            # Keeping each class's last place puts a shared base after all that derive from it.
            self._lineages[cls] = [cls, *reversed(dict.fromkeys(reversed(inherited)))]
        return self._lineages.get(cls, [cls])

    def members(self, cls: Definition) -> dict[str, list[Definition]]:
        """What a class defines or inherits, by name."""
        return {name: found for one in reversed(self.lineage(cls)) for name, found in one.members.items()}

    def member(self, classes: Iterable[Definition], name: str) -> list[Definition]:
        return next((cls.members[name] for cls in classes if name in cls.members), [])

    def parsed(self) -> list[str]:
        """The files that have been outlined so far."""
        return list(self._outlines)

    def _is_spent(self) -> bool:
        self.was_limited |= self.work > self.limit
        return self.work > self.limit

    def _read(self, source: str) -> Facts:
        if source not in self._statements:
            self._statements.add(source)
            self.work += _CST_COST_PER_PARSE + _CST_COST_PER_LINE * sum(map(bool, source.split("\n")))
        return read_facts(source)

    def _lookup(self, name: str, start: Definition) -> Sequence[Meaning] | None:
        """`None` is a local variable."""
        scope: Definition | None = start
        while scope:
            if scope is start or scope.kind == "function":  # a class's names are hidden from its methods
                facts = self.facts(scope)
                if name in scope.members:
                    return scope.members[name]
                if own := [one for one in facts.imports if _bound_name(one) == name]:
                    return [found for one in own for found in self.imported(one, scope.file)]
                if name in facts.locals and scope.kind == "function":
                    return None
            scope = scope.parent
        return self.export(start.file, name)

    def _attribute(self, meaning: Meaning, name: str) -> Sequence[Meaning]:
        if isinstance(meaning, str):
            return (
                self.imported(Import(".", name, name), meaning)
                if meaning.endswith("__init__.py")
                else self.export(meaning, name)
            )
        return ()

    def _find_export(self, module: str, name: str) -> Sequence[Meaning]:
        outline = self.outline(module)
        found: list[Meaning] = list(outline.members.get(name, ()))
        imports = [
            one for text in outline.imports if name in text or "*" in text for one in self.imports(text)
        ]
        for one in imports:
            if _bound_name(one) == name:
                found += self.imported(one, module)
        for one in imports:
            is_wanted = one.name == "*" and not found and name not in _BUILTINS
            if is_wanted and (source := self.files.module(one.module, module)):
                found += self.export(source, name)
        return list(dict.fromkeys(found))


def _bound_name(one: Import) -> str:
    return one.alias.partition(".")[0]
