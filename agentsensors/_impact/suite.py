"""Finds a project's tests as pytest would, without importing them."""

import re
from collections.abc import Iterator, Mapping

import attrs

from agentsensors._impact.scopes import Scopes, folders_above
from agentsensors._impact.settings import Settings, is_named
from agentsensors._impact.units import Unit

# These replace a test with others under new names.
_RENAMING = re.compile(r"parameterized|ddt|expand")
_SKIPS_THE_MODULE = {"importorskip", "skip", "SkipTest"}


@attrs.frozen(eq=False)
class Test:
    """A test function, or a class or file for the sake of the tests in it that cannot be seen.

    Attributes:
        path: Its file, then its class and its name, as far as pytest is sure to know them. To name a test
            that pytest does not find would stop the whole run.
        units: What runs for it, to begin with.
        is_function: Whether it is known to be a test.
    """

    __test__ = False

    path: tuple[str, ...]
    units: tuple[Unit, ...]
    is_function: bool = True


def settings_for(file: str, settings: Mapping[str, Settings]) -> Settings:
    """The settings nearest above a file."""
    return next((settings[one] for one in reversed(folders_above(file)) if one in settings), Settings())


def tests_in(module: Unit, scopes: Scopes, settings: Settings, plugins: list[Unit]) -> Iterator[Test]:
    """A file's tests, with those that it inherits or imports."""
    conftests = [scopes.modules.get(f"{folder}conftest.py") for folder in folders_above(module.file)]
    around = (module, *filter(None, conftests), *plugins)
    yield Test((module.file,), around, is_function=False)
    on_import = {
        name[-1] for one in module.members.values() if one.kind != "function" for name in one.on_import
    }
    can_be_named = "__test__" not in module.members and on_import.isdisjoint(_SKIPS_THE_MODULE)
    for name in scopes.names_in(module):
        for unit in scopes.member(module, name, False):
            if unit.is_deleted or unit.kind == "module":
                continue
            is_sure = can_be_named and unit.parent is module and _keeps_its_name(unit)
            if unit.kind == "class":
                yield from _in_class(unit, (module.file, name), around, scopes, settings, is_sure)
            elif is_named(name, settings.python_functions) and not unit.fixture_names:
                yield Test((module.file, name)[: 1 + (is_sure and unit.kind == "function")], (unit, *around))
            elif is_named(name, settings.python_classes):  # as in `TestStore = Machine.TestCase`
                yield Test((module.file,), (unit, *around), is_function=False)


def _in_class(
    cls: Unit,
    path: tuple[str, str],
    around: tuple[Unit, ...],
    scopes: Scopes,
    settings: Settings,
    is_sure: bool,
) -> Iterator[Test]:
    lineage = scopes.lineage(cls)
    members = [one for base in lineage for one in base.members.values() if not one.is_deleted]
    foreign = scopes.foreign_bases(cls)
    is_unittest = any(base.endswith("TestCase") for base in foreign)
    prefixes = ["test", "runTest"] if is_unittest else settings.python_functions
    methods = [one for one in members if is_named(one.name, prefixes) and not one.fixture_names]
    if not (is_unittest or is_named(path[1], settings.python_classes)):
        if not (methods and foreign):
            return
        is_sure = False  # its foreign base may be a `TestCase` by another name
    # pytest passes over a class that has a constructor, is abstract or says so.
    is_sure &= is_unittest or not any(one.name in ("__init__", "__new__") for one in members)
    is_sure &= not any(name[-1] == "abstractmethod" for one in members for name in one.decorators)
    is_sure &= not any(one.metaclass or "__test__" in one.attributes for one in lineage)
    if methods or cls.parent is around[0]:
        yield Test(path[: 1 + (is_sure and bool(methods))], (cls, *around), is_function=False)
    hidden = {name for one in lineage for name in one.attributes}  # as by `test_slow = None`
    for method in methods:
        depth = 1 + is_sure + (is_sure and _keeps_its_name(method) and method.name not in hidden)
        yield Test((*path, method.name)[:depth], (method, cls, *around))


def _keeps_its_name(unit: Unit) -> bool:
    return unit.is_plain and not any(_RENAMING.search(".".join(name)) for name in unit.decorators)
