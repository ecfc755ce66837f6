"""One snapshot of a project: its code, its tests, and which tests reach each piece of code."""

import posixpath
import re
from collections.abc import Iterable, Mapping

from agentsensors._impact import links, suite
from agentsensors._impact.reach import Node
from agentsensors._impact.scopes import Scopes, folders_above
from agentsensors._impact.settings import SECTIONS, matches, read_settings
from agentsensors._impact.suite import Test
from agentsensors._impact.units import Unit, read_module

_ENTRY_POINT = re.compile(r"""=\s*["']?([A-Za-z_][\w.]*(?::[\w.]+)?)["']?,?\s*$""", re.MULTILINE)


def is_needed(file: str) -> bool:
    """Whether a `Snapshot` wants a file's contents."""
    return file.endswith(".py") or posixpath.basename(file) in SECTIONS


class Snapshot:
    """A project as it is now.

    Args:
        files: Every file, with its contents where `is_needed`.
        before: The older text of each Python file that changed. It is empty for a new file.
        root_name: The name of the project's folder, which may itself be a package.

    Attributes:
        unreadable: The Python files that do not parse.
        unseen_tests: Files and folders with tests that are no Python functions, such as doctests.
    """

    def __init__(self, files: Mapping[str, bytes], before: Mapping[str, bytes], root_name: str) -> None:
        modules, self.unreadable = {}, set()
        for file in sorted(file for file in {*files, *before} if file.endswith(".py")):
            module = read_module(file, files.get(file, b""), before.get(file))
            if module is None and file in before:  # it may be the older text that does not parse
                module = read_module(file, files.get(file, b""), b"")
            if module is None:
                self.unreadable.add(file)
            modules[file] = module or Unit("module", file, "")
        self.scopes = Scopes(modules, root_name)
        self.units = [unit for module in modules.values() for unit in module.with_members()]
        self._packages = {file.removesuffix("__init__.py") for file in files if file.endswith("/__init__.py")}
        self._settings = read_settings(files)
        declared = _declared_names(files)
        self.graph = links.link(self.scopes, declared)
        plugins = self._plugins(declared)
        self.tests: list[Test] = []
        for file in modules:
            if file in files and self.is_test_file(file):
                settings = suite.settings_for(file, self._settings)
                self.tests += suite.tests_in(modules[file], self.scopes, settings, plugins)
        for test in self.tests:
            self.graph.link(test, test.units)
        for file in self.unreadable:
            self.graph.link(modules[file], [links.ANYTHING])
        self.unseen_tests = sorted(self._unseen_tests(files))
        self.bits = self.graph.spread(self.tests)

    def reaching(self, targets: Iterable[Node]) -> int:
        """The bits of the tests that reach any of the targets."""
        found = 0
        for target in targets:
            found |= self.bits.get(target, 0)
        return found

    def is_test_file(self, file: str) -> bool:
        settings = suite.settings_for(file, self._settings)
        return file.endswith(".py") and matches(file, settings.python_files) and settings.is_searched(file)

    def is_in_package(self, file: str) -> bool:
        return not self._packages.isdisjoint(folders_above(file))

    def _plugins(self, declared: list[str]) -> list[Unit]:
        """The modules that the settings or the packaging may give to pytest as plugins."""
        names = declared + [name for one in self._settings.values() for name in one.option("-p")]
        modules = [module for name in names for module in self.scopes.find(name.partition(":")[0], "")]
        return [
            module
            for module in dict.fromkeys(modules)
            if any(one.fixture_names or one.name.startswith("pytest_") for one in module.members.values())
        ]

    def _unseen_tests(self, files: Mapping[str, bytes]) -> Iterable[str]:
        for file, data in files.items():
            settings = suite.settings_for(file, self._settings)
            if file.endswith(".py"):
                is_test = "--doctest-modules" in settings.addopts and b">>>" in data
            else:
                is_test = matches(file, settings.option("--doctest-glob"))
            if is_test and settings.is_searched(file):
                yield file
            elif posixpath.basename(file) == "conftest.py" and b"pytest_collect_file" in data:
                yield posixpath.dirname(file) or "."


def _declared_names(files: Mapping[str, bytes]) -> list[str]:
    """The values in the packaging's files that may name a module, as an entry point does."""
    texts = [files[file] for file in files if file.endswith(("pyproject.toml", "setup.cfg", "setup.py"))]
    names = {name for text in texts for name in _ENTRY_POINT.findall(text.decode(errors="replace"))}
    return sorted(name for name in names if not name.isidentifier() or "pytest" in name)
