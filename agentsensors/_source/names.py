"""The index of a project's source: what a name means, through imports, re-exports and inheritance.

A file is parsed when a question first leads to it.
"""

import builtins
import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from agentsensors._source.facts import Facts
from agentsensors._source.files import Files
from agentsensors._source.outline import Definition, Dotted, Import, Outline, outline_of

BUILTINS = frozenset(vars(builtins))

# Work is counted in lines of ast.parse, cached or not, so that a cache never changes an answer.
_CST_COST_PER_LINE = 9
_CST_COST_PER_PARSE = 10
_MAX_ANCESTRY = 40


class Export(NamedTuple):
    """What a module has under a name, and the trail of modules and names that were followed to find it."""

    meanings: list[Definition]
    trail: list[tuple[str, str]]


class Index:
    """Answers for one snapshot of a project.

    Attributes:
        outlines: The files that have been outlined so far.
        export: What a module has under a name.
        takes_all: Where an import is ambiguous, whether to follow every candidate or only the likeliest.
    """

    takes_all = False

    def __init__(self, files: Files) -> None:
        self.files = files
        self.outlines: dict[str, Outline] = {}
        self.export = cache(self._export)  # a cache that ends with the index
        self._lineages: dict[Definition, list[Definition]] = {}
        self._depth = 0

    def outline(self, path: str) -> Outline:
        if path not in self.outlines:
            self.outlines[path] = outline_of(path, self.files.text(path))
        return self.outlines[path]

    def modules(self, dotted: str, importer: str) -> list[str]:
        if self.takes_all:
            return self.files.modules(dotted, importer)
        return [*filter(None, [self.files.module(dotted, importer)])]

    def top_levels(self, paths: Iterable[str]) -> list[Definition]:
        """Modules as definitions, which is what a name means when it means a module."""
        return [self.outline(path).module for path in paths]

    def lookup(self, name: str, scope: Definition) -> list[Definition]:
        """What a name means in a definition's code, unless it is a local variable."""
        for one in enclosing(scope):
            if name in one.members or name in one.imports:
                imports = one.imports.get(name, ())
                found = [meaning for source in imports for meaning in self.imported(source, one.file)]
                return [*one.members.get(name, ()), *found]
        return self.export(scope.file, name, is_attribute=False).meanings

    def resolve(self, name: Dotted, scope: Definition) -> list[tuple[Definition, Dotted]]:
        """Each definition that the start of a dotted name may mean, with the attributes that are left."""
        return [*self.descend(self.lookup(name[0], scope), name[1:])]

    def meanings(self, name: Dotted, scope: Definition) -> list[Definition]:
        return [one for one, _ in self.resolve(name, scope)]

    def descend(self, found: list[Definition], attributes: Dotted) -> Iterator[tuple[Definition, Dotted]]:
        """Take attributes for as long as they are those of modules."""
        for one in found:
            if (
                attributes
                and one.kind == "module"
                and (inner := self.export(one.file, attributes[0]).meanings)
            ):
                yield from self.descend(inner, attributes[1:])
            else:
                yield one, attributes

    def imported(self, one: Import, importer: str) -> list[Definition]:
        """What an import binds."""
        modules = self.modules(one.target, importer)
        if not one.name:
            return self.top_levels(modules)
        return [found for module in modules for found in self.export(module, one.name).meanings]

    def bases(self, cls: Definition, name: Dotted) -> list[Definition]:
        """The classes of the project that one of a class's bases means."""
        return [one for one in self.meanings(name, cls) if one.kind == "class"]

    def lineage(self, cls: Definition) -> list[Definition]:
        """A class and its bases in the project, in method resolution order."""
        if cls not in self._lineages and self._depth < _MAX_ANCESTRY:
            self._lineages[cls] = [cls]
            self._depth += 1
            bases = [base for name in cls.bases for base in self.bases(cls, name)]
            inherited = [ancestor for base in bases for ancestor in self.lineage(base) if ancestor is not cls]
            self._depth -= 1
            # Keeping each class's last place puts a shared base after all that derive from it.
            self._lineages[cls] = [cls, *reversed(dict.fromkeys(reversed(inherited)))]
        return self._lineages.get(cls, [cls])

    def foreign_bases(self, cls: Definition) -> list[str]:
        """The `origin` of each base in a class's lineage that is no class of the project."""
        bases = [(name, one) for one in self.lineage(cls) for name in one.bases if name != ("object",)]
        return [self.origin(name, one) for name, one in bases if not self.bases(one, name)]

    def origin(self, name: Dotted, scope: Definition) -> str:
        """A name in full, as far as the file's imports tell: `mock.patch` is `unittest.mock.patch`."""
        for one in [*enclosing(scope), self.outline(scope.file).module]:
            for source in one.imports.get(name[0], ()):
                return ".".join(filter(None, [source.target, source.name, *name[1:]]))
        return ".".join(name)

    def members(self, cls: Definition) -> dict[str, list[Definition]]:
        """What a class defines or inherits, by name."""
        return {name: found for one in reversed(self.lineage(cls)) for name, found in one.members.items()}

    def _export(self, module: str, name: str, *, is_attribute: bool = True) -> Export:
        """What `from module import name` gives. Without `is_attribute`, what the module's own code sees."""
        found: list[Definition] = []
        submodules = []
        trail = []
        pending = [(module, name, "attribute" if is_attribute else "global")]
        while pending:
            source, wanted, how = pending.pop()
            if how == "attribute" and source.endswith("__init__.py"):
                submodules += self.modules(f".{wanted}", source)
            if (source, wanted) in trail or (how == "star" and self._is_settled(found)):
                continue
            trail.append((source, wanted))
            top = self.outline(source).module
            found += top.members.get(wanted, ())
            stars = top.imports.get("*", []) if wanted not in BUILTINS or self.takes_all else []
            for one in reversed(top.imports.get(wanted, []) + stars):
                modules = self.modules(one.target, source)
                if one.name == "*":
                    pending += [(other, wanted, "star") for other in modules]
                elif one.name:
                    pending += [(other, one.name, "attribute") for other in modules]
                else:
                    found += self.top_levels(modules)
        if not self._is_settled(found):
            found += self.top_levels(submodules)
        return Export(list(dict.fromkeys(found)), trail)

    def _is_settled(self, found: list[Definition]) -> bool:
        return not self.takes_all and bool(bindings(found))


class Names(Index):
    """The index as the call graph uses it: with libcst's facts on each definition, and a limit on work.

    Attributes:
        limit: Once `work` passes it, whatever has not been parsed reads as empty.
        was_limited: Whether that has happened.
    """

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self.work = 0
        self.limit = math.inf
        self.was_limited = False
        self._facts: dict[str, Facts] = {}

    def outline(self, path: str) -> Outline:
        if path not in self.outlines:
            if self._is_spent():
                return outline_of("", "")
            self.work += self.files.text(path).count("\n")
        return super().outline(path)

    def facts(self, definition: Definition) -> Facts:
        source = definition.source
        if source not in self._facts:
            from agentsensors._source.statements import read_facts  # loads libcst

            if self._is_spent():
                return Facts()
            self.work += _CST_COST_PER_PARSE + _CST_COST_PER_LINE * sum(map(bool, source.split("\n")))
            self._facts[source] = read_facts(source)
        return self._facts[source]

    def is_local(self, name: str, scope: Definition) -> bool:
        """Whether a name is a local variable in a definition's code."""
        for one in enclosing(scope):
            if name in one.members or name in one.imports:
                break
            if one.kind == "function" and name in self.facts(one).locals:
                return True
        return False

    def _is_spent(self) -> bool:
        self.was_limited |= self.work > self.limit
        return self.work > self.limit


def member(classes: Iterable[Definition], name: str) -> list[Definition]:
    """What the first of some classes that has a name defines under it."""
    return next((cls.members[name] for cls in classes if name in cls.members), [])


def bindings(meanings: Iterable[Definition]) -> list[Definition]:
    """The meanings that give a name its value, without the statements that only alter it."""
    return [one for one in meanings if not one.only_alters]


def enclosing(definition: Definition) -> Iterable[Definition]:
    """The scopes below the module whose names a definition sees, from its own outwards."""
    scope: Definition | None = definition
    while scope and scope.kind != "module":
        if scope is definition or scope.kind == "function":  # a class's names are hidden from its methods
            yield scope
        scope = scope.parent
