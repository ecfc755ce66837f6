"""Finds where a module's definitions are used. A text search picks the files, and the index confirms."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from agentsensors._source.files import Files, is_test_path
from agentsensors._source.inference import CALL, Inference, Reference, body_of
from agentsensors._source.names import Index, Meaning
from agentsensors._source.outline import Definition, Import
from agentsensors._workspace.roots import Root

# A name such as `get` is in most files of a large project. Parsing this much takes about two seconds.
_MAX_SEARCHED_CHARACTERS = 3_000_000
_BUILTIN_METHODS = {name for kind in (str, bytes, int, list, dict, set) for name in dir(kind)}


class Usage(NamedTuple):
    """A line that uses the definition `name`.

    Attributes:
        is_sure: False for a method on an object of unknown class, when no other class has that name.
    """

    name: str
    file: str
    line: int
    text: str
    is_sure: bool = True


class Site(NamedTuple):
    """A place that spells `word`: a reference, an import, or the header of a function or class."""

    word: str
    scope: Definition
    line: int
    code: Reference | Import | Definition


class Uses:
    """Answers for a project as it is now. Parses are cached across snapshots, by the text that was parsed."""

    def __init__(self, root: Root) -> None:
        self.files = Files(root)
        self._index = Index(self.files)
        self._index.takes_all = True
        self._inference = Inference(self._index)

    def named(self, path: str, description: str) -> list[str]:
        """The definitions of a file that some text names. `Job.pause` names the method, and not its class."""
        spelt = {f".{word}" for word in re.findall(r"\w+(?:\.\w+)*", description)}
        names = dict.fromkeys(one.name for one in self._public(path))
        return [
            name
            for name in names
            if any(f".{name}".endswith(word) or word.endswith(f".{name}") for word in spelt)
        ]

    def of(
        self, path: str, names: Collection[str] = (), *, among: Callable[[str], bool] = bool
    ) -> Iterator[Usage]:
        """The uses in other files, the most coupled file first. Each is parsed only when it is reached.

        An import counts only in a file with no other use.

        Args:
            names: Qualified, as `Cart.total`. By default the module itself, and all that is at its top level.
            among: Which files to search.
        """
        chosen = [one for one in self._public(path) if one.name in names or not (names or one.parent)]
        # A constructor is used by its class's name.
        chosen += [one.parent for one in chosen if one.parent and one.short_name == "__init__"]
        wanted: dict[Meaning, str] = {one: one.name for one in chosen}
        words = {one.short_name for one in chosen}
        if not names:
            wanted[path] = module_name(path)
            words.add(wanted[path])
        unique = {one.short_name: one.name for one in chosen if self._is_unique(one)}
        for file, sites in search(self._index, words, path, lambda file: file != path and among(file)):
            lines = self.files.text(file).split("\n")
            uses: dict[int, Usage] = {}
            for site in sorted(sites, key=lambda site: isinstance(site.code, Import)):
                if uses and isinstance(site.code, Import):
                    break
                place = (file, site.line, lines[site.line - 1])
                for meaning in filter(wanted.get, self._meanings(site)):
                    uses[site.line] = Usage(wanted[meaning], *place)
                if site.word in unique and self._has_unknown_owner(site):
                    uses[site.line] = Usage(unique[site.word], *place, is_sure=False)
            yield from uses.values()

    def _public(self, path: str) -> list[Definition]:
        """The definitions that another file can name."""
        return [one for one in self._index.outline(path).definitions if not one.is_local]

    def _meanings(self, site: Site) -> Iterable[Meaning]:
        code, scope = site.code, site.scope
        if isinstance(code, Reference):
            return self._inference.meanings(code.path, scope)
        if isinstance(code, Definition):  # a method uses the one that it overrides
            return self._inference.meanings(("super", CALL, site.word), code)
        if code.is_for_typing:
            return ()
        return [*self._index.imported(code, scope.file), *self._index.modules(code.module, scope.file)]

    def _has_unknown_owner(self, site: Site) -> bool:
        if not isinstance(site.code, Reference) or len(path := site.code.path) == 1:
            return False
        is_imported = path[0] in self._index.outline(site.scope.file).module.imports
        is_foreign = is_imported and not self._index.lookup(path[0], site.scope)
        return not (is_foreign or self._inference.value(path[:-1], site.scope).meaning)

    def _is_unique(self, method: Definition) -> bool:
        """Whether it is a method, and only its class and their subclasses can have an attribute so named."""
        name = method.short_name
        if not method.parent or name in _BUILTIN_METHODS:
            return False
        others = search(self._index, [f"def {name}("], method.file, lambda file: not is_test_path(file))
        return all(
            method.parent in self._index.lineage(one.parent)
            for file, _ in others
            for one in self._index.outline(file).definitions
            if one.short_name == name and one.parent and one.parent.kind == "class"
        )


def module_name(path: str) -> str:
    """The last part of a module's dotted name."""
    return path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]


def search(
    index: Index, words: Collection[str], origin: str, among: Callable[[str], bool] = bool
) -> Iterator[tuple[str, list[Site]]]:
    """Each file that may spell some words or an alias of one, with the sites that do.

    The files most coupled to `origin` come first: source before tests, those that name its module, and then
    those with the most mentions.
    """
    words, seen, size = set(words), set(), 0
    new = {word for word in words if not word.startswith("__") and word != "cls"}  # those are in every file
    while new:
        spelt = re.compile(rf"(?:{'|'.join(map(re.escape, sorted(new)))})\b")
        texts = {file: index.files.text(file) for file in index.files.containing(new) if among(file)}
        ranked = sorted(
            (is_test_path(file), file != origin and module_name(origin) not in text, -count, file)
            for file, text in texts.items()
            if file not in seen and (count := len(spelt.findall(text)))
        )
        new = set()
        for *_, file in ranked:
            seen.add(file)
            if (size := size + len(texts[file])) > _MAX_SEARCHED_CHARACTERS:
                return
            aliases = _aliases(index, file, words)
            new |= aliases - words
            yield file, sites_in(index, file, words | aliases)
        words |= new


def sites_in(index: Index, file: str, words: set[str]) -> list[Site]:
    """The sites of a file that spell any of some words, from top to bottom."""
    sites = []
    words = {word for word in words if word in index.files.text(file)}
    for scope in index.outline(file).scopes:
        for word in filter(scope.source.__contains__, words):
            references = body_of(scope.source).references.get(word, ())
            sites += [Site(word, scope, scope.start + one.offset, one) for one in references]
            if word == scope.short_name and scope.parent:
                sites.append(Site(word, scope, scope.line, scope))
        for one in scope.all_imports:
            named = [word for word in [one.name, *one.module.split(".")] if word in words]
            sites += [Site(word, scope, one.line, one) for word in named[:1]]
    return sorted(sites, key=lambda site: (site.line, site.word))


def _aliases(index: Index, file: str, words: set[str]) -> set[str]:
    """The names under which a file imports any of some words, or subclasses one and keeps its constructor."""
    found = set()
    for scope in index.outline(file).scopes:
        found |= {
            bound for bound, imports in scope.imports.items() if any(one.name in words for one in imports)
        }
        if "__init__" in words - scope.members.keys() and any(
            base[-1] in words | found for base in scope.bases
        ):
            found.add(scope.short_name)
    return found
