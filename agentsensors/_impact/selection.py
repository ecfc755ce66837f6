"""`affected_tests` and its tool: the tests that reach a project's changes, as pytest arguments.

`ReachMap` says where in the project's graph a changed file leads. Where that is unknown, it leads everywhere.
"""

import os
import posixpath
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from agentsensors._impact.links import ANYTHING, Node, ProjectGraph, Role
from agentsensors._impact.mentions import WideIndex, mentions_of
from agentsensors._impact.suite import SECTIONS, Collected, Collector, PytestSettings, matches, read_settings
from agentsensors._protocol import ToolResult
from agentsensors._source.diff import changed_definitions
from agentsensors._source.files import Files, decode_source, is_test_path, upwards
from agentsensors._source.outline import Definition, outline_of
from agentsensors._source.tests import conftests, fixture_name
from agentsensors._text.syntax import on_deep_stack
from agentsensors._text.wording import listed
from agentsensors._workspace import git
from agentsensors._workspace.paths import is_cache
from agentsensors._workspace.protocol import MAX_ENTRIES, WorkspaceError
from agentsensors._workspace.roots import Root, as_workspace, existing_root

_MAX_FILES = 20_000
# Node ids give way to their files past this many, so that the command line stays within the system's limit.
_MAX_ARGUMENTS = 5_000
# The model has to copy the tool's command, so that is kept short.
_MAX_TOLD_ARGUMENTS = 40
_MAX_REASONS = 8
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
        outlines = list(map(self.index.outline, sorted(self.index.files.paths)))
        self.definitions = [one for outline in outlines for one in outline.scopes]
        ends = {file: files.text(file).count("\n") + 1 for file in before}
        self._old = {one for one in self.definitions if one.line > ends.get(one.file, one.line)}
        configuration = files.workspace.read(
            [file for file in files.entries if posixpath.basename(file) in (*SECTIONS, "setup.py")]
        )
        self._settings = read_settings(configuration)
        self.graph = ProjectGraph(self.index, self.definitions)
        plugins = self._plugins(configuration)
        self.tests: list[Collected] = []
        for file in filter(self._is_test_file, sorted(files.paths)):
            around = self.index.top_levels([file, *conftests(self.index.files, file), *plugins])
            for test in Collector(self.index, self._old, self._settings_for(file)).collect(file):
                self.tests.append(test)
                self.graph.link(test, [*test.runs, *around])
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
            return [*outline.definitions, outline.module]  # to use it is more direct than to import it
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

    def _plugins(self, configuration: Mapping[str, bytes]) -> list[str]:
        """The modules that the settings or the packaging may give to pytest as plugins."""
        names = _ENTRY_POINT.findall(b"\n".join(configuration.values()).decode(errors="replace"))
        names += [name for one in self._settings.values() for name in one.option("-p")]
        files = {file for name in names for file in self.index.modules(name, "")}
        return [
            file
            for file in sorted(files)
            if any(
                fixture_name(one) or one.name.startswith("pytest_")
                for one in self.index.outline(file).definitions
            )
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


class AffectedTests(list[str]):
    """A list of pytest arguments, the most direct first, which also says why it holds them.

    It is empty only if nothing changed but comments or prose. pytest then runs all tests, as ever.

    Attributes:
        reasons: Sentences on what changed, and on what widened the selection.
        is_everything: Whether no test could be ruled out.
    """

    def __init__(
        self, arguments: Iterable[str] = (), reasons: Iterable[str] = (), *, is_everything: bool = False
    ) -> None:
        super().__init__(arguments)
        self.reasons = tuple(dict.fromkeys(reasons))
        self.is_everything = is_everything


@on_deep_stack
def affected_tests(
    root: Root, changed: Iterable[str | os.PathLike[str]] | None = None, *, since: str = "HEAD"
) -> AffectedTests:
    """The tests that a change can affect, as pytest arguments from `root`. In doubt, a test is selected.

    Args:
        root: The project's folder, or its `Workspace`.
        changed: Files or folders, any part of which may have changed. By default, git is asked which files
            differ from `since`, and only the definitions that differ count.
        since: The commit, branch or tag to compare with.

    Raises:
        ValueError: `root` is no folder, `since` is unknown to git, or a path is outside the project.
        WorkspaceError: The workspace failed.
    """
    workspace = as_workspace(existing_root(root))
    commit = git.commit_of(workspace, since) if since != "HEAD" else since
    if commit is None:
        raise ValueError(f"since must be a commit, branch or tag, and git knows none called {since!r}.")
    files = Files(workspace)
    if len(files.entries) >= MAX_ENTRIES or len(files.paths) > _MAX_FILES:
        return _whole_suite(f"The project has over {_MAX_FILES:,} Python files or {MAX_ENTRIES:,} in all.")
    if changed is not None:
        paths = _given(files, changed)
    elif (status := git.status(workspace)) is not None:
        older = git.changed_between(workspace, commit, status.head) if commit != "HEAD" else []
        paths = sorted(path for path in {*status.paths, *older} if not is_cache(path))
    else:
        return _whole_suite("The project is not in git, so what changed is unknown. Name the changed files.")
    if not paths:
        return AffectedTests([], ["No file has changed."])
    # What lies in a hidden folder or in build output is no part of the index, and so counts as data.
    before = git.committed(workspace, files.sources_among(paths), commit)
    project = ReachMap(files, {path: decode_source(data) for path, data in before.items()})
    if not project.tests:
        return _whole_suite("No pytest or unittest tests were found, so none can be ruled out.")
    is_whole = changed is not None
    return selection(project, [one for path in paths for one in project.impacts(path, is_whole=is_whole)])


def affected_tests_tool(root: Root) -> Callable[..., ToolResult]:
    """Make the tool `find_affected_tests`, which gives the model `affected_tests` as a command, with reasons.

    Raises:
        ValueError: `root` is no folder.
    """
    workspace = as_workspace(existing_root(root))

    # `Any`, since pydantic-ai warns of a return type for which it has no schema.
    def find_affected_tests(changed: list[str] | None = None) -> Any:
        """Find the Python tests that your changes can affect. Gives a pytest command, and runs nothing.

        Args:
            changed: Files or folders. Leave it out for the uncommitted changes, which is more exact.
        """
        try:
            return ToolResult(_told(affected_tests(workspace, changed or None)))
        except (ValueError, TypeError, WorkspaceError) as error:
            return ToolResult(f"{error}\nNo test is ruled out.", is_error=True)

    return find_affected_tests


def selection(project: ReachMap, found: Sequence[Impact]) -> AffectedTests:
    """The tests that some impacts lead to."""
    targets = [target for impact in found for target in impact.targets]
    reasons = [impact.reason for impact in sorted(found, key=lambda impact: impact.extent < Extent.ALL)]
    extent = max(impact.extent for impact in found)
    if extent is Extent.NONE:
        return AffectedTests([], reasons)
    wanted, opened = project.reaching(targets), project.reaching([ANYTHING])
    if extent is Extent.ALL:
        wanted = -1
    elif not wanted:
        wanted = -1
        reasons.append("No test is seen to reach the change. That rules none out, so all are taken.")
    elif extent is Extent.OPEN and opened & ~wanted:
        wanted |= opened
        sources: list[Any] = project.graph.sources[ANYTHING]
        reasons.append(
            "Some code starts a process, or finds code by a computed name or through a framework, and so "
            f"may run any: {labels(filter(project.bits.get, sources))}. Its tests are added."
        )
    # Every node on a way to a target, the nearest first. The tests among them may include some too many.
    near = [node for node in project.graph.leading_to(targets, project.bits) if isinstance(node, Collected)]
    chosen = [test for test in dict.fromkeys(near + project.tests) if project.bits[test] & wanted]
    if project.unseen_tests:
        reasons.append(
            "Doctests and tests from custom collectors are added, since their code is not followed."
        )
    arguments = _arguments(chosen, project.tests) + project.unseen_tests
    arguments = [f"./{one}" if one.startswith(("-", "@")) else one for one in dict.fromkeys(arguments)]
    return AffectedTests(arguments, reasons, is_everything=len(chosen) == len(project.tests))


def _arguments(chosen: list[Collected], tests: list[Collected]) -> list[str]:
    """The fewest node ids that name the chosen tests, in their order."""
    left_out = [test.path for test in set(tests) - set(chosen) if test.is_function]
    partial = {path[:depth] for path in left_out for depth in (1, 2)} - {test.path for test in chosen}
    paths = dict.fromkeys(
        next(test.path[:depth] for depth in (1, 2, 3) if test.path[:depth] not in partial) for test in chosen
    )
    depth = 3 if len(paths) <= _MAX_ARGUMENTS else 1
    return ["::".join(path[:depth]) for path in paths]


def _told(tests: AffectedTests) -> str:
    files = list(dict.fromkeys(one.partition("::")[0] for one in tests))
    if not tests:
        advice = "No test was singled out. If you expected some, name the files or run the whole suite."
    elif tests == ["."]:
        advice = "Run the whole suite."
    elif tests.is_everything or len(files) > _MAX_TOLD_ARGUMENTS:
        extent = "Any test" if tests.is_everything else f"Tests in {len(files):,} files"
        advice = f"{extent} may be affected, so run the whole suite."
    else:
        command = shlex.join(["pytest", *(tests if len(tests) <= _MAX_TOLD_ARGUMENTS else files)])
        advice = f"Run these from the project's root. The most direct come first.\n{command}"
    return f"{advice}\n\nWhy:\n- " + listed(tests.reasons, _MAX_REASONS, separator="\n- ")


def _whole_suite(reason: str) -> AffectedTests:
    return AffectedTests(["."], [reason], is_everything=True)


def _given(project: Files, changed: Iterable[str | os.PathLike[str]]) -> list[str]:
    workspace = project.workspace
    names = [os.fspath(one) for one in ([changed] if isinstance(changed, str | os.PathLike) else changed)]
    paths = []
    for name, info in zip(names, workspace.stat(names), strict=True):
        if info.relative is None:
            raise ValueError(
                f"changed must hold paths in the project, and {name!r:.200} is not in {workspace.root}."
            )
        folder = f"{info.relative}/".removeprefix("./")
        inside = [
            path for path, kind in project.entries.items() if kind != "folder" and path.startswith(folder)
        ]
        paths += inside or [info.relative]
    return sorted(set(paths))
