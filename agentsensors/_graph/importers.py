"""Finds the modules that import a file: a text search picks candidates, and libcst confirms them."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

import attrs

from agentsensors._graph.facts import Import
from agentsensors._graph.files import is_test_path
from agentsensors._graph.guard import parse_ast
from agentsensors._graph.names import Meaning, Names

_IMPORT = re.compile(
    r"(?:[^\n#]*?[:;])??[ \t]*((?:from[ \t]+([.\w]+)[ \t]+)?import\b[ \t]*"
    r"(\((?:#.*\n|[^()#])*\)|(?:\\\n|[^\n;#])*))"
)
_KEYWORD = re.compile(r"import\b")
_RENAME = re.compile(r"(\w+)\s+as\s+(\w+)")
_WORD = re.compile(r"\w+")


@attrs.frozen
class _Statement:
    """What looks like an import statement, with the words before and after `import`."""

    text: str
    module: str
    module_words: frozenset[str]
    words: frozenset[str]


class Importers:
    """Finds the non-test modules that import a file, directly or through a package that re-exports it."""

    def __init__(self, names: Names) -> None:
        self._names = names
        paths = sorted(path for path in names.files.paths if not is_test_path(path))
        self._statements = {path: list(_scan(names.files.read(path))) for path in paths}
        self._searches: dict[str, _Search] = {}

    def of(self, target: str) -> "_Search":
        if target not in self._searches:
            self._searches[target] = _Search(self._names, self._statements, target)
        return self._searches[target]


def _scan(text: str) -> Iterator[_Statement]:
    position = 0
    while keyword := _KEYWORD.search(text, position):
        start = max(text.rfind("\n", position, keyword.start()) + 1, position)
        if found := _IMPORT.match(text, start):
            module = found[2] or ""
            words = _WORD.findall(found[3]) + ["*"] * found[3].startswith("*")
            yield _Statement(found[1], module, frozenset(module.split(".")), frozenset(words))
        position = found.end() if found else text.find("\n", keyword.end()) + 1 or len(text)


class _Search:
    """The importers of one file.

    Attributes:
        candidates: The files that seem to import it, those that mention its names most often first.
    """

    def __init__(self, names: Names, statements: Mapping[str, list[_Statement]], target: str) -> None:
        self._names = names
        self._target = target
        parts = target.removesuffix(".py").removesuffix("/__init__").split("/")
        self._stem, self._packages = parts[-1], set(parts[:-1])
        self._defined = {name for name in names.outline(target).members if not name.startswith("__")}
        packages = [one for path, own in statements.items() if path.endswith("__init__.py") for one in own]
        renames = _RENAME.findall(" ".join(one.text for one in packages if self._stem in one.module_words))
        self._defined |= {alias for name, alias in renames if name in self._defined}
        self._leads = {
            path: leads
            for path, own in statements.items()
            if path != target and (leads := [one for one in own if self._may_lead(one, path)])
        }
        self.candidates = sorted(self._leads, key=lambda path: -self._coupling(path))

    def confirmed(self) -> Iterator[str]:
        return filter(self._imports_target, self.candidates)

    def _may_lead(self, statement: _Statement, path: str) -> bool:
        words = statement.words
        if self._stem in statement.module_words or self._stem in words:
            return True
        is_relative = statement.module.startswith(".")
        if is_relative and not statement.module.strip(".") and self._target.endswith("__init__.py"):
            return path.startswith(posixpath.dirname(self._target))
        from_package = is_relative or not self._packages.isdisjoint(statement.module_words)
        if from_package and "*" in words:
            return not self._defined.isdisjoint(_WORD.findall(self._names.files.read(path)))
        if not self._packages.isdisjoint(words):
            text = self._names.files.read(path)
            return any(self._wanted(_attributes(word, text)) for word in words)
        return from_package and not self._defined.isdisjoint(words)

    def _wanted(self, names: Iterable[str]) -> list[str]:
        return sorted({*self._defined, self._stem}.intersection(names))

    def _coupling(self, path: str) -> int:
        imported = {name for statement in self._leads[path] for name in self._defined & statement.words}
        return sum(map(self._names.files.read(path).count, [*imported, f"{self._stem}."]))

    def _imports_target(self, path: str) -> bool:
        text = self._names.files.text(path)
        return any(
            self._leads_to_target(one, path, text)
            for statement in self._leads[path]
            if self._is_code(statement.text, path)
            for one in self._names.imports(statement.text)
        )

    def _is_code(self, statement: str, path: str) -> bool:
        """False for an example in a docstring. In a file that does not parse, every import counts."""
        outline, first_line = self._names.outline(path), statement.partition("\n")[0].strip()
        sources = [*outline.imports, *(one.source for one in outline.definitions if one.kind != "variable")]
        return any(first_line in source for source in sources) or not parse_ast(self._names.files.text(path))

    def _leads_to_target(self, one: Import, path: str, text: str) -> bool:
        module = self._names.files.module(one.module, path)
        if module is None or module == self._target:
            return module is not None
        if one.name == "*":
            used = [(module, name) for name in sorted(self._defined.intersection(_WORD.findall(text)))]
            return any(self._is_target(found) for key in used for found in self._names.export(*key))
        meanings: list[Meaning] = list(self._names.imported(one, path)) if one.name else [module]
        for package in [meaning for meaning in meanings if isinstance(meaning, str)]:
            for name in self._wanted(_attributes(one.alias, text)):
                meanings += self._names.export(package, name)
        return any(map(self._is_target, meanings))

    def _is_target(self, meaning: Meaning) -> bool:
        return (meaning if isinstance(meaning, str) else meaning.file) == self._target


def _attributes(name: str, text: str) -> list[str]:
    return re.findall(rf"{re.escape(name)}\.(\w+)", text)
