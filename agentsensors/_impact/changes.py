"""Says where in a project's graph a changed file leads. Where that is unknown, it leads everywhere."""

import fnmatch
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from agentsensors._impact.links import ANYTHING, Linker, Node, Role
from agentsensors._impact.mentions import WideIndex, mentions_of
from agentsensors._impact.suite import SECTIONS, Collector, PytestSettings, matches, read_settings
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


class Impact(NamedTuple):
    """What one change leads to.

    Attributes:
        reason: A sentence for the reader.
        targets: The nodes whose tests are affected.
        is_total: Whether all tests are.
        is_inert: Whether no program can tell the difference.
        is_local: Whether only the file's own tests can.
    """

    reason: str
    targets: Sequence[Node] = ()
    is_total: bool = False
    is_inert: bool = False
    is_local: bool = False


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
        test_files = filter(self._is_test_file, sorted(files.paths))
        self.tests = [
            test for file in test_files for test in collector.collect(file, self._settings_for(file))
        ]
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
            yield Impact(f"{file} is configuration, which can affect any test.", is_total=True)
        elif file not in self.index.files.paths:
            yield self._of_data(file)
        elif not outline.is_parsed:
            reason = f"{file} does not parse, which affects every test that imports it."
            yield Impact(reason, [outline.module, *outline.definitions], not self.reaching([outline.module]))
        else:
            changed = self._changed(file)
            if is_whole or file not in self._before:
                changed += outline.definitions or [outline.module]
            yield from self.of_definitions(file, changed)

    def of_definitions(self, file: str, changed: list[Definition]) -> Iterator[Impact]:
        """What some changed definitions of a file lead to."""
        module, is_local = self.index.outline(file).module, self._is_test_file(file)
        # To import a name that is gone fails, whether or not the name is used.
        gone = {one for one in changed if self._old.issuperset(module.members.get(one.name, [one]))}
        on_import = [one for one in changed if self.reaching([Role("called", one)])]
        targets = [*changed, *self._importers(gone), *(Role("called", one) for one in on_import)]
        targets += self._naming([posixpath.basename(file)])
        if not changed:
            yield Impact(f"{file} changed only in its comments or layout.", is_inert=True, is_local=True)
        elif module in changed and self.reaching([module]):
            reason = f"{file} changed at its top level, which affects every test that imports it."
            yield Impact(reason, targets, is_local=is_local)
        elif self.reaching([module, *targets]):
            yield Impact(f"{file} changed in {labels(changed)}.", targets, is_local=is_local)
            if on_import:
                yield Impact(
                    f"{labels(on_import)} may run during an import, and so affects the tests that make it."
                )
            # Code that no test is seen to reach may still be reached. The tests around it stand in.
            unreached = [one for one in changed if not self.reaching([one, Role("called", one)])]
            if unreached := [one for one in unreached if one not in self._old and one.name != "__all__"]:
                yield Impact(
                    f"No test is seen to reach {labels(unreached)}, so the tests around it are taken.",
                    [one.parent if self.reaching([one.parent]) else module for one in unreached],
                )
        elif file not in self._before and not self._is_in_package(file):
            yield Impact(f"{file} is new and in no package, and no test is seen to use it.")
        elif is_local:
            yield Impact(f"{file} was deleted, and its tests with it.", is_local=True)
        else:
            yield Impact(
                f"No test is seen to import {file}, so any may load it in another way.", is_total=True
            )

    def _changed(self, file: str) -> list[Definition]:
        texts = self._before.get(file, ""), self._files.text(file)
        outline = self.index.outline(file)
        old, new = (
            {(name, *one[:2], one.is_for_typing) for name, found in top.imports.items() for one in found}
            for top in (outline_of(file, text).module for text in texts)
        )
        # To import one more module of the standard library cannot fail, and has no side effects.
        added = {one for one in new - old if one[1].partition(".")[0] in _HARMLESS_IMPORTS and one[0] != "*"}
        changes = [one for one in changed_definitions(*texts) if one.kind != "import" or one.name]
        if new - added != old or not all(one.name for one in changes):
            return outline.scopes
        names, bound = {one.name for one in changes}, {one[0] for one in added}
        # An attribute is part of its class, and a class that only one text has brings its methods.
        names |= {one.name.rpartition(".")[0] for one in changes if one.kind == "variable"}
        return [
            one
            for one in outline.definitions
            if one.name in names
            or any(
                change.name == one.name.rpartition(".")[0] and not (change.old and change.new)
                for change in changes
            )
            or any(name[0] in bound for name in mentions_of(one).names)
        ]

    def _importers(self, gone: set[Definition]) -> Iterator[Definition]:
        for scope in self.definitions if gone else ():
            if any(not gone.isdisjoint(self.index.lookup(name, scope)) for name in scope.imports):
                yield scope

    def _of_data(self, file: str) -> Impact:
        folder, name = posixpath.split(file)
        readers = self._naming([name])
        if _PROSE.fullmatch(file) and not is_test_path(file) and not self._is_in_package(file):
            readers += self._globbing(name)
            if self.reaching(readers):
                return Impact(f"{file} is prose, and some tests may read it.", readers)
            return Impact(f"{file} is prose, and no test is seen to read it.", is_inert=True, is_local=True)
        if is_test_path(file) and self.reaching(readers):
            readers += self._globbing(name) + self._naming(
                [name.partition(".")[0], posixpath.basename(folder)]
            )
            return Impact(
                f"{file} is test data, which affects the tests that name it or its folder.", readers
            )
        return Impact(f"{file} is no Python module, and any test may depend on it.", readers, is_total=True)

    def _naming(self, names: list[str]) -> list[Definition]:
        """The definitions with a string that is one of the names, or a path through it."""
        wanted = "|".join(re.escape(name) for name in names if name not in ("", "__init__.py")) or "(?!)"
        spelt = re.compile(rf"(?<![^/\\])(?:{wanted})(?![^/\\])")
        return [one for one in self.definitions if any(map(spelt.search, mentions_of(one).strings))]

    def _globbing(self, name: str) -> list[Definition]:
        """The definitions with a string such as "*.json" or ".json", which may pick the file out."""
        suffix = posixpath.splitext(name)[1] or "/"
        return [
            one
            for one in self.definitions
            for text in mentions_of(one).strings
            if text.endswith(suffix)
            and (text == suffix or fnmatch.fnmatchcase(name, posixpath.basename(text)))
        ]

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
        for file in (path for path, kind in self._files.entries.items() if kind != "folder"):
            settings, text = self._settings_for(file), self._files.text(file)
            is_doctest = "--doctest-modules" in settings.addopts and ">>>" in text
            if (is_doctest or matches(file, settings.option("--doctest-glob"))) and settings.is_searched(
                file
            ):
                yield file
            elif posixpath.basename(file) == "conftest.py" and "pytest_collect_file" in text:
                yield posixpath.dirname(file) or "."


def labels(definitions: Iterable[Definition]) -> str:
    """Some definitions' names, for a reader."""
    return listed([*dict.fromkeys(one.name or f"the top level of {one.file}" for one in definitions)])
