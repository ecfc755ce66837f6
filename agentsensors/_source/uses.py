"""Finds where a module's definitions are used. A text search picks the files, and the index confirms."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from agentsensors._source.files import is_test_path
from agentsensors._source.inference import CALL, Inference, Reference, body_of
from agentsensors._source.names import Index
from agentsensors._source.outline import Definition, Import

# A name such as `get` is in most files of a large project. Parsing this much takes about two seconds.
_MAX_SEARCHED_CHARACTERS = 3_000_000
_EXAMPLE = re.compile(r"(?:^|/)(?:docs?|examples?|samples?|demos?|tutorials?)(?:_src)?/")
_BUILTIN_METHODS = {name for kind in (str, bytes, int, list, dict, set) for name in dir(kind)}


class UseSite(NamedTuple):
    """A place that spells `word`: a reference, an import, or the header of a method. `text` is its line."""

    line: int
    word: str
    scope: Definition
    code: Reference | Import | Definition
    text: str


class Uses(Inference):
    """Answers for a project as it is now. Parses are cached across snapshots, by the text that was parsed."""

    takes_all = True

    def named(self, path: str, description: str) -> list[Definition]:
        """The definitions of a file that some text names. `Job.pause` names the method, and not its class."""
        spelt = {f".{word}" for word in re.findall(r"\w+(?:\.\w+)*", description)}
        return [
            one
            for one in self.outline(path).definitions
            if not one.is_local
            and any(f".{one.name}".endswith(word) or word.endswith(f".{one.name}") for word in spelt)
        ]

    def of(self, path: str, named: Collection[Definition] = ()) -> Iterator[list[UseSite]]:
        """The uses in each other file, the most coupled file first. Each is parsed only when it is reached.

        Tests, examples and docs are left out. An import counts only in a file with no other use. A method on
        an object of unknown class counts if no other class has that name.

        Args:
            named: Definitions of the file. By default the module itself, and all that is at its top level.
        """
        module = self.outline(path).module
        wanted = set(named or [module, *module.inner])
        # A constructor is used by its class's name.
        wanted.update(one.parent for one in named if one.parent and one.short_name == "__init__")
        unique = {one.short_name for one in named if self._is_unique(one)}
        for sites in search(
            self,
            map(spelling, wanted),
            path,
            lambda file: file != path and not (is_test_path(file) or _EXAMPLE.search(file)),
        ):
            uses = {
                site.line: site
                for site in sites
                if wanted.intersection(self._meant_at(site))
                or (site.word in unique and self._has_unknown_owner(site))
            }.values()
            if uses:
                yield [site for site in uses if not isinstance(site.code, Import)] or [*uses][:1]

    def _meant_at(self, site: UseSite) -> Iterable[Definition]:
        code, scope = site.code, site.scope
        if isinstance(code, Reference):
            return self.referents(code.path, scope)
        if isinstance(code, Definition):  # a method uses the one that it overrides
            return self.referents(("super", CALL, site.word), code)
        if code.is_for_typing:
            return ()
        whole = code._replace(target=code.module, name="")
        return self.imported(code, scope.file) + self.imported(whole, scope.file)

    def _has_unknown_owner(self, site: UseSite) -> bool:
        if not isinstance(site.code, Reference) or len(path := site.code.path) == 1:
            return False
        is_imported = path[0] in self.outline(site.scope.file).module.imports
        is_foreign = is_imported and not self.lookup(path[0], site.scope)
        return not (is_foreign or any(self.value(path[:-1], site.scope)))

    def _is_unique(self, method: Definition) -> bool:
        """Whether it is a method, and only its class and their subclasses have one so named."""
        name = method.short_name
        if not method.parent or name in _BUILTIN_METHODS:
            return False
        return all(
            method.parent in self.lineage(cls)
            for cls in classes_with(self, name)
            if name in cls.members and not is_test_path(cls.file)
        )


def module_name(path: str) -> str:
    """The last part of a module's dotted name."""
    return path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]


def spelling(one: Definition) -> str:
    """The word by which other code names a definition or a module."""
    return one.short_name or module_name(one.file)


def classes_with(index: Index, name: str) -> list[Definition]:
    """The classes that define a method of some name, or set such an attribute."""
    # A pattern that starts with plain text is found many times faster.
    sets = re.compile(rf"{name}(?:(?<=def {name})\b|(?<=[ \t.]{name})(?: =|:))").search
    return [
        cls
        for file in index.files.containing([name])
        if sets(index.files.text(file))
        for cls in index.outline(file).definitions
        if cls.kind == "class" and any(sets(one.source) for one in [cls, *cls.inner])
    ]


def search(
    index: Index, words: Iterable[str], origin: str, among: Callable[[str], bool] = bool
) -> Iterator[list[UseSite]]:
    """For each file that may spell some words or an alias of one, the sites that do.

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
            yield sites_in(index, file, words | aliases)
        words |= new


def sites_in(index: Index, file: str, words: set[str]) -> list[UseSite]:
    """The sites of a file that spell any of some words, from top to bottom."""
    found: list[tuple[int, str, Definition, Any]] = []
    text = index.files.text(file)
    words = {word for word in words if word in text}
    for scope in index.outline(file).scopes:
        for word in filter(scope.source.__contains__, words):
            references = body_of(scope.source).references.get(word, ())
            found += [(scope.start + one.offset, word, scope, one) for one in references]
            if word == scope.short_name and scope.parent:
                found.append((scope.line, word, scope, scope))
        for one in scope.all_imports:
            named = [word for word in [one.name, *one.module.split(".")] if word in words]
            found += [(one.line, word, scope, one) for word in named[:1]]
    lines = text.split("\n")
    return sorted((UseSite(*one, lines[one[0] - 1]) for one in found), key=lambda site: site[:2])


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
