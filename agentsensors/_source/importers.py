"""Finds the modules that import a file: a text search picks candidates, and libcst confirms them."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

import attrs

from agentsensors._source.facts import Import
from agentsensors._source.files import is_test_path
from agentsensors._source.guard import parse_ast
from agentsensors._source.names import Meaning, Names
from agentsensors._source.outline import Outline

# An import at the start of a line, or after `try:` or `;`. Its names run to the closing parenthesis, with
# comments among them, or else to the end of the line, which a backslash continues.
_IMPORT = re.compile(
    r"(?:[^\n#]*?[:;])??[ \t]*(?P<text>(?:from[ \t]+(?P<module>[.\w]+)(?:[ \t]|\\\n)+)?import\b[ \t]*"
    r"(?P<names>\((?:#.*\n|[^()#])*\)|(?:\\\n|[^\n;#])*))"
)
# `if TYPE_CHECKING:` with the lines below it that are indented further, blank, or comments.
_TYPING_BLOCK = re.compile(
    r"^([ \t]*+)if (?:\w+\.)?TYPE_CHECKING *:.*+(?>(?:\n(?:\1[ \t].*+|[ \t]*+(?:#.*+)?$))*)", re.MULTILINE
)
_KEYWORD = re.compile(r"import\b")
_NAME = re.compile(r"#.*|([\w.]+|\*)(?:\s+as\s+(\w+))?")
_WORD = re.compile(r"\w+")


@attrs.frozen(eq=False)
class _Statement:
    """What looks like an import statement.

    Attributes:
        source: The last part of the module's name after `from`, if there is one.
        names: The last part of each name after `import`, with the name that it is bound to.
        is_for_typing: Whether only a type checker follows it.
    """

    file: str
    text: str
    source: str
    names: list[tuple[str, str]]
    is_for_typing: bool


class Importers:
    """Finds the non-test modules that import a file, directly or through modules that re-export it."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._by_source: dict[str, list[_Statement]] = defaultdict(list)
        self._by_name: dict[str, list[tuple[_Statement, str]]] = defaultdict(list)
        self._searches: dict[str, Search] = {}
        for path in sorted(path for path in names.files.paths if not is_test_path(path)):
            for statement in _scan(path, names.files.read(path)):
                self._by_source[statement.source].append(statement)
                for name, alias in statement.names:
                    self._by_name[name].append((statement, alias))

    def of(self, target: str) -> "Search":
        if target not in self._searches:
            offers = self._offers(target, self._names.outline(target).members)
            leads: dict[str, list[_Statement]] = defaultdict(list)
            for statement in dict.fromkeys(self._leads(_short_name(target), offers)):
                if not statement.is_for_typing:
                    leads[statement.file].append(statement)
            leads.pop(target, None)
            self._searches[target] = Search(self._names, target, leads, set().union(*offers.values()))
        return self._searches[target]

    def affected_by(self, target: str, change: str) -> Iterator[str]:
        """The importers that use what `change` says will change, or all if it names nothing in the file."""
        search, changing = self.of(target), _changing(self._names.outline(target), change)
        if not changing:
            return search.confirmed(search.candidates)
        spellings = changing.union(*self._offers(target, changing).values()) - (
            {_short_name(target)} - changing
        )
        read = self._names.files.read
        users = (path for path in search.candidates if not spellings.isdisjoint(_WORD.findall(read(path))))
        return search.confirmed(users)

    def _offers(self, target: str, members: Iterable[str]) -> dict[str, set[str]]:
        """By a module's short name, the names under which it seems to offer the target or its `members`."""
        stem = _short_name(target)
        offers: dict[str, set[str]] = defaultdict(set)
        offers[stem] = {name for name in members if not name.startswith("__")}
        folder = posixpath.dirname(target.removesuffix("/__init__.py"))
        offers[_short_name(posixpath.join(folder, "__init__.py"))].add(stem)
        pending = list(offers)
        while pending:
            source = pending.pop()
            for statement in self._by_source[source]:
                taken, module = _taken(statement, offers[source]), _short_name(statement.file)
                if taken and not taken <= offers[module]:
                    offers[module] |= taken
                    pending.append(module)
        return offers

    def _leads(self, stem: str, offers: dict[str, set[str]]) -> Iterator[_Statement]:
        """The statements that name the target, take an offer, or import a module whose offer is then used."""
        read = self._names.files.read
        yield from self._by_source[stem]
        yield from (statement for statement, _ in self._by_name[stem])
        for module, offered in offers.items():
            for statement in self._by_source[module]:
                is_star = ("*", "*") in statement.names
                used = _WORD.findall(read(statement.file)) if is_star else dict(statement.names)
                if not offered.isdisjoint(used):
                    yield statement
            for statement, alias in self._by_name[module]:
                if not offered.isdisjoint(_attributes(alias, read(statement.file))):
                    yield statement


def _changing(outline: Outline, change: str) -> set[str]:
    """The top-level names that a description mentions, and those whose code uses one of them."""
    words: dict[str, set[str]] = defaultdict(set)
    for definition in outline.definitions:
        own = f"{definition.short_name} {definition.decorators} {definition.source}"
        words[definition.name.partition(".")[0]].update(_WORD.findall(own))
    mentioned = set(_WORD.findall(change))
    pending = [one.name.partition(".")[0] for one in outline.definitions if one.short_name in mentioned]
    changing: set[str] = set()
    while pending:
        if (name := pending.pop()) not in changing:
            changing.add(name)
            pending += [user for user, used in words.items() if name in used]
    return changing


def _scan(path: str, text: str) -> Iterator[_Statement]:
    """Jumps from one `import` to the next, since a whole project is scanned and most lines hold none."""
    position = 0
    typing = (
        [range(*found.span()) for found in _TYPING_BLOCK.finditer(text)] if "TYPE_CHECKING" in text else []
    )
    while keyword := _KEYWORD.search(text, position):
        line_end = keyword.start()
        while (start := text.rfind("\n", position, line_end) + 1) and text.endswith("\\\n", position, start):
            line_end = start - 1
        if found := _IMPORT.match(text, max(start, position)):
            listed = [(name, alias) for name, alias in _NAME.findall(found["names"]) if name]
            names = [(name.rpartition(".")[2], alias or name) for name, alias in listed]
            is_for_typing = any(keyword.start() in block for block in typing)
            yield _Statement(path, found["text"], _source(found["module"] or "", path), names, is_for_typing)
        position = found.end() if found else text.find("\n", keyword.end()) + 1 or len(text)


def _source(module: str, importer: str) -> str:
    if not module.endswith("."):
        return module.rpartition(".")[2]
    folders = importer.split("/")[: -len(module)]
    return folders[-1] if folders else "__init__"


def _short_name(path: str) -> str:
    """The last part of a module's dotted name."""
    return path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]


def _taken(statement: _Statement, offered: Set[str]) -> set[str]:
    if ("*", "*") in statement.names:
        return set(offered)
    return {alias for name, alias in statement.names if name in offered}


def _attributes(name: str, text: str) -> list[str]:
    return re.findall(rf"{re.escape(name)}\.(\w+)", text)


class Search:
    """The importers of one file.

    Args:
        leads: By file, the statements that seem to import it.
        offered: Every name that seems to stand for it or for something that it defines.

    Attributes:
        candidates: The files with a lead, those that mention its names most often first.
    """

    def __init__(
        self, names: Names, target: str, leads: dict[str, list[_Statement]], offered: Set[str]
    ) -> None:
        self._names = names
        self._target = target
        self._leads = leads
        self._offered = offered
        self.candidates = sorted(leads, key=lambda path: (-self._coupling(path), path))

    def confirmed(self, candidates: Iterable[str]) -> Iterator[str]:
        """Those of the candidates that really import the file. Each is parsed only when it is reached."""
        return filter(self._imports_target, candidates)

    def _coupling(self, path: str) -> int:
        stem = _short_name(self._target)
        used = {
            f"{alias}." if name == stem and statement.source != stem else alias
            for statement in self._leads[path]
            for name, alias in statement.names
            if name != "*" and (name in self._offered or stem in (name, statement.source))
        }
        return sum(map(self._names.files.read(path).count, used))

    def _imports_target(self, path: str) -> bool:
        return any(
            any(self._leads_to_target(one, path) for one in self._names.imports(statement.text))
            and self._is_code(statement)
            for statement in self._leads[path]
        )

    def _is_code(self, statement: _Statement) -> bool:
        """False for an example in a docstring. In a file that does not parse, every import counts."""
        outline, first_line = self._names.outline(statement.file), statement.text.partition("\n")[0].strip()
        sources = [*outline.imports, *(one.source for one in outline.definitions if one.kind != "variable")]
        is_found = any(first_line in source for source in sources)
        return is_found or not parse_ast(self._names.files.text(statement.file))

    def _leads_to_target(self, one: Import, path: str) -> bool:
        module = self._names.files.module(one.module, path)
        if module is None:
            return self._could_be_named(one.module) or self._could_be_named(f"{one.module}.{one.name}")
        if module == self._target:
            return True
        text = self._names.files.text(path)
        if one.name == "*":
            return self._exports_target(module, _WORD.findall(text))
        if one.name and self._offered.isdisjoint([one.name, *_attributes(one.alias, text)]):
            return False  # without parsing the module that it comes from
        return any(
            self._is_target(meaning)
            or (isinstance(meaning, str) and self._exports_target(meaning, _attributes(one.alias, text)))
            for meaning in (self._names.imported(one, path) if one.name else [module])
        )

    def _exports_target(self, module: str, names: list[str]) -> bool:
        return any(
            self._names.files.submodule(module, name) == self._target
            or any(map(self._is_target, self._names.export(module, name)))
            for name in sorted(self._offered & set(names))
        )

    def _could_be_named(self, dotted: str) -> bool:
        """Whether it would mean the target if `sys.path` had a folder that no layout suggests."""
        files = self._names.files
        whole = f"/{files.root.name}/{self._target}".removesuffix(".py").removesuffix("/__init__")
        base = whole.removesuffix("/" + dotted.replace(".", "/"))
        is_inside_package = f"{base}/__init__.py".removeprefix(f"/{files.root.name}/") in files.paths
        return not (base == whole or is_inside_package or dotted.partition(".")[0] in sys.stdlib_module_names)

    def _is_target(self, meaning: Meaning) -> bool:
        return (meaning if isinstance(meaning, str) else meaning.file) == self._target
