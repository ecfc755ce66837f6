"""Says where in a project's graph a changed file leads. Where that is unknown, it leads everywhere."""

import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from agentsensors._impact.links import ANYTHING, Linker, Node, Role
from agentsensors._impact.mentions import WideIndex, mentions_of
from agentsensors._impact.suite import SECTIONS, Collected, Collector, PytestSettings, matches, read_settings
from agentsensors._source.diff import changed_definitions
from agentsensors._source.files import Files, is_test_path, upwards
from agentsensors._source.outline import Definition, outline_of
from agentsensors._source.tests import fixture_name
from agentsensors._text.wording import listed

_CONFIGURATION = re.compile(
    r"(?:.*/)?(?:\.?pytest\.(?:ini|toml)|pyproject\.toml|tox\.ini|setup\.(?:cfg|py)|sitecustomize\.py|Pipfile"
    r"|\.python-version|\.env.*|.*\.lock|.*(?:requirements|constraints).*\.(?:txt|in))"
)
_PROSE = re.compile(r".*\.(?:md|rst|adoc)|(?:.*/)?(?:LICEN[CS]E|AUTHORS|NOTICE|CHANGELOG|README)(?:\.txt)?")
_HARMLESS_IMPORTS = sys.stdlib_module_names - {"__future__"}
_ENTRY_POINT = re.compile(r"""=\s*["']?([A-Za-z_][\w.]*)(?::[\w.]+)?["']?,?\s*$""", re.MULTILINE)


class Extent(IntEnum):
    """Which tests a change can affect."""

    NONE = 0  # no program can tell the difference
    OWN = 1  # only those that are seen to reach it, as for a test's own code
    OPEN = 2  # also those that run code which cannot be followed
    ALL = 3


class Impact(NamedTuple):
    """What one change leads to: a sentence for the reader, and the nodes whose tests are affected."""

    reason: str
    targets: Sequence[Node] = ()
    extent: Extent = Extent.OPEN


class ReachMap:
    """A project's code, its tests, and which tests reach each piece of code.

    A changed file is indexed as its text followed by its older one. What was deleted is then still there to
    be found by the code that uses it.

    Args:
        before: The older text of each Python file that changed. A new file has none.

    Attributes:
        unseen_tests: Files and folders with tests that are no Python functions, such as doctests.
        bits: For each node, a mask of the tests that reach it.
    """

    def __init__(self, files: Files, before: Mapping[str, str]) -> None:
        self._files, self._before = files, before
        files.read_all()
        self.index = WideIndex(
            files.with_texts({file: f"{files.text(file)}\n{before[file]}" for file in before})
        )
        outlines = [self.index.outline(file) for file in sorted(self.index.files.paths)]
        self.definitions = [one for outline in outlines for one in outline.scopes]
        ends = {file: files.text(file).count("\n") + 1 for file in before}
        self._old = {one for one in self.definitions if one.line > ends.get(one.file, one.line)}
        configuration = files.workspace.read(
            [file for file in files.entries if posixpath.basename(file) in (*SECTIONS, "setup.py")]
        )
        self._settings = read_settings(configuration)
        self.graph = Linker(self.index, self.definitions).graph
        collector = Collector(self.index, self._old, self._plugins(configuration))
        self.tests: list[Collected] = []
        for file in filter(self._is_test_file, sorted(files.paths)):
            self.tests += collector.collect(file, self._settings_for(file))
        for test in self.tests:
            self.graph.link(test, test.runs)
        for outline in outlines:
            if not outline.is_parsed:
                self.graph.link(outline.module, [ANYTHING])
        self.unseen_tests = sorted(self._unseen_tests())
        self.bits = self.graph.spread(self.tests)

    def reaching(self, targets: Iterable[Node]) -> int:
        """The bits of the tests that reach any of the targets."""
        found = 0
        for target in targets:
            found |= self.bits.get(target, 0)
        return found

    def impacts(self, file: str, *, is_whole: bool) -> Iterator[Impact]:
        """What a changed file leads to. With `is_whole`, any definition in it may have changed."""
        outline = self.index.outline(file)
        if _CONFIGURATION.fullmatch(file):
            yield Impact(f"{file} is configuration, which can affect any test.", extent=Extent.ALL)
        elif file not in self.index.files.paths:
            yield self._of_data(file)
        elif not outline.is_parsed:
            yield Impact(f"{file} does not parse, so all of it counts as changed.")
            yield from self.of_definitions(file, outline.scopes)
        else:
            changed = self._changed(file)
            if is_whole or file not in self._before:
                changed += outline.definitions or [outline.module]
            yield from self.of_definitions(file, changed)

    def of_definitions(self, file: str, changed: list[Definition]) -> Iterator[Impact]:
        """What some changed definitions of a file lead to."""
        module, reached = self.index.outline(file).module, self.bits
        extent = Extent.OWN if self._is_test_file(file) else Extent.OPEN
        targets = [
            *changed,
            *(Role("called", one) for one in changed),
            *self._naming(posixpath.basename(file)),
        ]
        # To import a name that is gone fails, whether or not the name is used.
        if gone := {one for one in changed if self._old.issuperset(module.members.get(one.name, [one]))}:
            for scope in self.definitions:
                targets += (
                    scope for name in scope.imports if gone.intersection(self.index.lookup(name, scope))
                )
        if not changed:
            yield Impact(f"{file} changed only in its comments or layout.", extent=Extent.NONE)
        elif module in changed and module in reached:
            yield Impact(
                f"{file} changed at its top level, which affects every test that imports it.", targets, extent
            )
        elif self.reaching([module, *targets]):
            yield Impact(f"{file} changed in {labels(changed)}.", targets, extent)
            on_import = [one for one in changed if Role("called", one) in reached]
            if on_import:
                yield Impact(
                    f"{labels(on_import)} may run during an import, and so affects the tests that make it."
                )
            # Code that no test is seen to reach may still be reached. The tests around it stand in.
            known = self._old.union(on_import, module.members.get("__all__", ()))
            if unreached := [one for one in changed if one not in reached and one not in known]:
                yield Impact(
                    f"No test is seen to reach {labels(unreached)}, so the tests around it are taken.",
                    [one.parent if one.parent in reached else module for one in unreached],
                )
        elif file not in self._before and not self._is_in_package(file):
            yield Impact(f"{file} is new and in no package, and no test is seen to use it.")
        elif extent is Extent.OWN:
            yield Impact(f"{file} was deleted, and its tests with it.", extent=extent)
        else:
            yield Impact(
                f"No test is seen to import {file}, so any may load it in another way.", extent=Extent.ALL
            )

    def _changed(self, file: str) -> list[Definition]:
        texts = self._before.get(file, ""), self._files.text(file)
        outline = self.index.outline(file)
        old, new = (
            {(name, one._replace(line=0)) for name, found in top.imports.items() for one in found}
            for top in (outline_of(file, text).module for text in texts)
        )
        # To import one more module of the standard library cannot fail, and has no side effects.
        added = {name for name, one in new - old if one.module.partition(".")[0] in _HARMLESS_IMPORTS} - {"*"}
        changes = [one for one in changed_definitions(*texts) if one.kind != "import" or one.name]
        # An attribute is part of its class, and a class that only one text has brings its methods.
        names = {one.name for one in changes}
        if "" in names or old - new or any(name not in added for name, _ in new - old):
            return outline.scopes
        names.update(one.name.rpartition(".")[0] for one in changes if one.kind == "variable")
        whole = {one.name for one in changes if not (one.old and one.new)}
        return [
            one
            for one in outline.definitions
            if one.name in names
            or one.name.rpartition(".")[0] in whole
            or any(name[0] in added for name in mentions_of(one).names)
        ]

    def _of_data(self, file: str) -> Impact:
        folder, name = posixpath.split(file)
        naming = self._naming(name)
        # A string such as "*.json" or ".json" may pick the file out too.
        readers = naming + self._spelling(rf"(?:^|[*?\[].*){re.escape(posixpath.splitext(name)[1] or name)}$")
        if is_test_path(file):
            if self.reaching(naming):
                readers += self._naming(name.partition(".")[0], posixpath.basename(folder))
                return Impact(
                    f"{file} is test data, which affects the tests that name it or its folder.", readers
                )
        elif _PROSE.fullmatch(file) and not self._is_in_package(file):
            if self.reaching(readers):
                return Impact(f"{file} is prose, and some tests may read it.", readers)
            return Impact(f"{file} is prose, and no test is seen to read it.", extent=Extent.NONE)
        return Impact(f"{file} is no Python module, and any test may depend on it.", naming, Extent.ALL)

    def _naming(self, *names: str) -> list[Definition]:
        """The definitions with a string that is one of the names, or a path through it."""
        wanted = "|".join(re.escape(name) for name in names if name not in ("", "__init__.py")) or "(?!)"
        return self._spelling(rf"(?<![^/\\])(?:{wanted})(?![^/\\])")

    def _spelling(self, pattern: str) -> list[Definition]:
        search = re.compile(pattern).search
        return [one for one in self.definitions if any(map(search, mentions_of(one).strings))]

    def _settings_for(self, file: str) -> PytestSettings:
        return next(filter(None, map(self._settings.get, upwards(file))), PytestSettings())

    def _is_test_file(self, file: str) -> bool:
        settings = self._settings_for(file)
        return matches(file, settings.python_files) and settings.is_searched(file)

    def _is_in_package(self, file: str) -> bool:
        return any(f"{folder}/__init__.py" in self._files.paths for folder in upwards(file))

    def _plugins(self, configuration: Mapping[str, bytes]) -> list[Definition]:
        """The modules that the settings or the packaging may give to pytest as plugins."""
        names = _ENTRY_POINT.findall(b"\n".join(configuration.values()).decode(errors="replace"))
        names += [name for one in self._settings.values() for name in one.option("-p")]
        files = {file for name in names for file in self.index.modules(name, "")}
        return [
            outline.module
            for outline in map(self.index.outline, sorted(files))
            if any(fixture_name(one) or one.name.startswith("pytest_") for one in outline.definitions)
        ]

    def _unseen_tests(self) -> Iterator[str]:
        for file, kind in self._files.entries.items():
            settings, text = self._settings_for(file), self._files.text(file)
            is_doctest = "--doctest-modules" in settings.addopts and ">>>" in text
            is_doctest |= kind != "folder" and matches(file, settings.option("--doctest-glob"))
            if is_doctest and settings.is_searched(file):
                yield file
            elif posixpath.basename(file) == "conftest.py" and "pytest_collect_file" in text:
                yield posixpath.dirname(file) or "."


def labels(definitions: Iterable[Definition]) -> str:
    """Some definitions' names, for a reader."""
    return listed([*dict.fromkeys(one.name or f"the top level of {one.file}" for one in definitions)])
