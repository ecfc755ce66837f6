"""Finds test functions by their ids, and the fixtures and set-up code that run for them."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from agentsensors._source.files import Files, upwards
from agentsensors._source.names import Names
from agentsensors._source.outline import Definition

_SET_UP = ("setUp", "asyncSetUp", "setUpClass", "setUpTestData", "setup", "setup_method", "setup_class")
_MODULE_SET_UP = ("setUpModule", "setup_module", "setup_function")
_FIXTURE = re.compile(r"^\s*@(?![\w.]*usefixtures)[\w.]*fixture", re.MULTILINE)
_RENAMED = re.compile(r"""\bname\s*=\s*["'](\w+)""")
_PARAMETRIZED = re.compile(r"""parametrize\(\s*(["'][^"']*|[(\[][^)\]]*)""")
_REQUESTED = re.compile(r"usefixtures\(([^)]*)")


class Tests:
    """A project's tests, as pytest and unittest find them."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def find(self, file: str, parts: list[str]) -> tuple[Definition, Definition | None] | None:
        """The function that `file::Class::name` runs, and the class on which it runs."""
        members, cls = self._names.outline(file).members, None
        for part in parts:
            if part not in members:
                break
            found = members[part][-1]
            if found.kind == "function":
                return found, cls
            members, cls = self._names.members(found), found
        return None

    def in_file(self, file: str) -> Iterator[tuple[Definition, Definition | None]]:
        for name, (*_, last) in self._names.outline(file).members.items():
            if last.kind == "function" and name.startswith("test"):
                yield last, None
            elif last.kind == "class" and (
                name.startswith("Test") or name.endswith(("Test", "Tests", "Case"))
            ):
                for member, (*_, method) in self._names.members(last).items():
                    if member.startswith("test") and method.kind == "function":
                        yield method, last

    def fixtures(self, test: Definition, cls: Definition | None) -> dict[Definition, str]:
        """What runs before a test, each with the test's parameter that leads to it, or `""`."""
        classes = self._names.lineage(cls) if cls else []
        modules = [
            self._names.outline(file).module for file in [test.file, *conftests(self._names.files, test.file)]
        ]
        visible = [_fixtures_in(scope) for scope in classes + modules]
        decorators = "".join(one.decorators for one in [test, *classes[:1]])
        given = re.findall(r"\w+", " ".join(_PARAMETRIZED.findall(decorators)))
        wanted = [
            (name, name)
            for name in self._names.facts(test).parameters
            if name not in given or "indirect" in decorators
        ]
        wanted += [(name, "") for name in re.findall(r"\w+", " ".join(_REQUESTED.findall(decorators)))]
        wanted += [
            (name, "") for scope in visible for name, one in scope.items() if "autouse" in one.decorators
        ]
        set_up = [self._names.member(modules[:1], name) for name in _MODULE_SET_UP]
        set_up += [self._names.member(classes, name) for name in _SET_UP]
        found = {versions[-1]: "self" for versions in set_up if versions}
        for name, parameter in wanted:
            for fixture in [scope[name] for scope in visible if name in scope]:
                parameters = self._names.facts(fixture).parameters
                if fixture not in found:
                    found[fixture] = parameter
                    wanted += [(inner, parameter) for inner in parameters]
                # Only a fixture that asks for its own name runs the one that it hides.
                if name not in parameters:
                    break
        return found


@lru_cache(maxsize=512)
def _fixtures_in(scope: Definition) -> dict[str, Definition]:
    return {name: one for *_, one in scope.members.values() if (name := fixture_name(one))}


def fixture_name(function: Definition) -> str:
    """The name by which tests ask for it, or `""` if it is no fixture."""
    if not _FIXTURE.search(function.decorators):
        return ""
    renamed = _RENAMED.search(function.decorators)
    return renamed[1] if renamed else function.short_name


def conftests(files: Files, test_file: str) -> list[str]:
    """The `conftest.py` files that apply to a file, the nearest first."""
    return [
        path
        for folder in upwards(test_file)
        if (path := posixpath.join(folder, "conftest.py")) in files.paths
    ]
