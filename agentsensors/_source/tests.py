"""Finds test functions by their ids, and the fixtures and set-up code that run for them."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

import attrs

from agentsensors._source.files import Files, upwards
from agentsensors._source.names import Names, member
from agentsensors._source.outline import Definition

_SET_UP = ("setUp", "asyncSetUp", "setUpClass", "setUpTestData", "setup", "setup_method", "setup_class")
_MODULE_SET_UP = ("setUpModule", "setup_module", "setup_function")
_FIXTURE = re.compile(r"^\s*@(?![\w.]*usefixtures)[\w.]*fixture", re.MULTILINE)
_RENAMED = re.compile(r"""\bname\s*=\s*["'](\w+)""")
_PARAMETRIZED = re.compile(r"""parametrize\(\s*(["'][^"']*|[(\[][^)\]]*)""")
_REQUESTED = re.compile(r"usefixtures\(([^)]*)")


@attrs.frozen
class Tests:
    """A project's tests, as pytest and unittest find them."""

    names: Names

    def find(self, file: str, parts: list[str]) -> tuple[Definition, Definition | None] | None:
        """The function that `file::Class::name` runs, and the class on which it runs."""
        members, cls = self.names.outline(file).module.members, None
        for part in parts:
            if part not in members:
                break
            found = members[part][-1]
            if found.kind == "function":
                return found, cls
            members, cls = self.names.members(found), found
        return None

    def in_file(self, file: str) -> Iterator[tuple[Definition, Definition | None]]:
        for name, (*_, last) in self.names.outline(file).module.members.items():
            if last.kind == "function" and name.startswith("test"):
                yield last, None
            elif last.kind == "class" and (
                name.startswith("Test") or name.endswith(("Test", "Tests", "Case"))
            ):
                for own, (*_, method) in self.names.members(last).items():
                    if own.startswith("test") and method.kind == "function":
                        yield method, last

    def fixtures(self, test: Definition, cls: Definition | None) -> list[Definition]:
        """What runs before a test."""
        classes = self.names.lineage(cls) if cls else []
        modules = self.names.top_levels([test.file, *conftests(self.names.files, test.file)])
        visible = [_fixtures_in(scope) for scope in classes + modules]
        decorators = "".join(one.decorators for one in [test, *classes[:1]])
        given = re.findall(r"\w+", " ".join(_PARAMETRIZED.findall(decorators)))
        parameters = self.names.facts(test).parameters
        wanted = [name for name in parameters if name not in given or "indirect" in decorators]
        wanted += re.findall(r"\w+", " ".join(_REQUESTED.findall(decorators)))
        wanted += [name for scope in visible for name in scope if "autouse" in scope[name].decorators]
        set_up = [member(modules[:1], name) for name in _MODULE_SET_UP]
        set_up += [member(classes, name) for name in _SET_UP]
        found = [versions[-1] for versions in set_up if versions]
        for name in wanted:
            for fixture in [scope[name] for scope in visible if name in scope]:
                parameters = self.names.facts(fixture).parameters
                if fixture not in found:
                    found.append(fixture)
                    wanted += parameters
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
