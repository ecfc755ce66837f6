"""Finds a project's tests as pytest would, by its settings, without importing them."""

import configparser
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any

import attrs

from agentsensors._impact.mentions import WideIndex
from agentsensors._source.files import upwards
from agentsensors._source.outline import Definition
from agentsensors._source.tests import fixture_name

# By file, in the order in which pytest tries them: the section that holds its settings.
SECTIONS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
# These replace a test with others under new names.
_RENAMING = re.compile(r"@[\w.]*(?:parameterized|ddt|expand)")
# A module may skip itself, or say that it has no tests.
_DOUBTFUL_MODULE = re.compile(r"__test__|skip\(|SkipTest")
# pytest passes over a class that is abstract, has a constructor or says so, and a condition may leave a
# method out.
_DOUBTFUL_CLASS = re.compile(r"__test__|metaclass|^\s+(?:if|try|for|with|del)\b", re.MULTILINE)
_DOUBTFUL_METHOD = re.compile(r"abstractmethod|^\s*def __(?:init|new)__", re.MULTILINE)


@attrs.frozen
class PytestSettings:
    """The options of the same names, for the tests under `folder`, which is empty or ends with a slash."""

    folder: str = ""
    # pytest leaves `tests.py` out unless it is named, and Django's and unittest's runners take it.
    python_files: Sequence[str] = ("test_*.py", "*_test.py", "tests.py")
    python_classes: Sequence[str] = ("Test",)
    python_functions: Sequence[str] = ("test",)
    testpaths: Sequence[str] = ()
    norecursedirs: Sequence[str] = ()
    addopts: Sequence[str] = ()

    def is_searched(self, file: str) -> bool:
        """Whether a plain `pytest` looks at a file."""
        inside = file.removeprefix(self.folder)
        ignored = [*self.option("--ignore"), *self.option("--ignore-glob")]
        return (
            (not self.testpaths or _is_under(inside, self.testpaths))
            and not _is_under(inside, ignored)
            and not any(matches(folder, self.norecursedirs) for folder in [*upwards(inside)][1:-1])
        )

    def option(self, flag: str) -> list[str]:
        """The values that `addopts` gives a flag."""
        words = [part for word in self.addopts for part in word.split("=", 1)]
        return [value for word, value in pairwise(words) if word == flag]


@attrs.frozen(eq=False)
class Collected:
    """A test function, or a class or file for the sake of the tests in it that cannot be seen.

    Attributes:
        path: Its file, then its class and its name, as far as pytest is sure to know them. To name a test
            that pytest does not find would stop the whole run.
        runs: Its own function and class.
        is_function: Whether it is known to be a test.
    """

    path: tuple[str, ...]
    runs: Sequence[Definition]
    is_function: bool = True


@attrs.frozen
class Collector:
    """Collects the tests that some settings apply to.

    Attributes:
        gone: Definitions that are in the index only because an older text had them.
    """

    index: WideIndex
    gone: set[Definition]
    settings: PytestSettings

    def collect(self, file: str) -> Iterator[Collected]:
        """A file's tests, with those that it inherits or imports."""
        module = self.index.outline(file).module
        yield Collected((file,), [], is_function=False)
        top = [one for one in [module, *module.inner] if one.kind != "function"]
        can_be_named = not any(_DOUBTFUL_MODULE.search(one.source) for one in top)
        for name in self.index.names_in(module):
            for one in self.index.meanings((name,), module):
                if one in self.gone or one.kind == "module":
                    continue
                path: tuple[str, ...] = (file,)
                if can_be_named and not one.source[:1].isspace() and self._keeps_its_name(one, [module]):
                    path = (file, name)
                if one.kind == "class":
                    yield from self._in_class(one, name, path)
                elif _is_named(name, self.settings.python_functions) and not fixture_name(one):
                    yield Collected(path, [one])
                elif _is_named(name, self.settings.python_classes):  # as in `TestStore = Machine.TestCase`
                    yield Collected(path, [one], is_function=False)

    def _in_class(self, cls: Definition, name: str, path: tuple[str, ...]) -> Iterator[Collected]:
        lineage, foreign = self.index.lineage(cls), self.index.foreign_bases(cls)
        members = [one for base in lineage for one in base.inner if one not in self.gone]
        is_unittest = any(base.endswith("TestCase") for base in foreign)
        prefixes = ["test", "runTest"] if is_unittest else self.settings.python_functions
        methods = [one for one in members if _is_named(one.short_name, prefixes) and not fixture_name(one)]
        is_collected = is_unittest or _is_named(name, self.settings.python_classes)
        if not (is_collected or (methods and foreign)):  # a foreign base may be a `TestCase` by another name
            return
        if (
            not (is_collected and methods)
            or any(_DOUBTFUL_METHOD.search(one.source) for one in members)
            or any(_DOUBTFUL_CLASS.search(one.source) for one in lineage)
        ):
            path = path[:1]
        if methods or cls.file == path[0]:
            yield Collected(path, [cls], is_function=False)
        for method in methods:
            is_sure = path[1:] and self._keeps_its_name(method, lineage)
            yield Collected((*path, method.short_name) if is_sure else path, [method, cls])

    def _keeps_its_name(self, one: Definition, scopes: list[Definition]) -> bool:
        """Whether one of some scopes defines it once, and none mentions it, as in `test_slow = None`."""
        name = one.short_name
        return (
            one.kind != "variable"
            and any({*scope.members.get(name, ())} - self.gone == {one} for scope in scopes)
            and not any(re.search(rf"(?<!class )\b{name}\b", scope.source) for scope in scopes)
            and not _RENAMING.search(one.decorators)
        )


def read_settings(files: Mapping[str, bytes]) -> dict[str, PytestSettings]:
    """The settings of each folder that has any. A file that pytest could not read has none."""
    found: dict[str, PytestSettings] = {}
    for name, section in SECTIONS.items():
        for path in [path for path in files if posixpath.basename(path) == name]:
            with suppress(ValueError, LookupError, TypeError, AttributeError, configparser.Error):
                options = _options(files[path].decode("utf-8-sig", "replace"), name, section)
                lists = {
                    key: shlex.split(value) if isinstance(value, str) else [str(one) for one in value]
                    for key, value in options.items()
                    if key in attrs.fields_dict(PytestSettings) and key != "folder"
                }
                found.setdefault(posixpath.dirname(path), PytestSettings(path.removesuffix(name), **lists))
    return found


def matches(path: str, globs: Sequence[str]) -> bool:
    """As pytest matches a path: by its last part, unless the glob has a slash."""
    return any(
        fnmatchcase(f"/{path}", f"*/{glob}") if "/" in glob else fnmatchcase(posixpath.basename(path), glob)
        for glob in globs
    )


def _is_named(name: str, prefixes: Sequence[str]) -> bool:
    """As pytest matches a class or a function: by a prefix or a glob."""
    return any(name.startswith(one) or fnmatchcase(name, one) for one in prefixes)


def _is_under(path: str, globs: Sequence[str]) -> bool:
    tops = map(posixpath.normpath, globs)
    return any(top == "." or fnmatchcase(f"{path}/", f"{top}/*") for top in tops)


def _options(text: str, name: str, section: str) -> Mapping[str, Any]:
    if name.endswith(".toml"):
        table = tomllib.loads(text)
        for key in section.split("."):
            table = table[key]
        return dict(table.get("ini_options", table))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return parser[section]
