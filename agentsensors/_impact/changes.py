"""Decides, for one changed file, what in the graph has changed. Where that is unknown, all has."""

import fnmatch
import posixpath
import re
import sys
from collections.abc import Iterator

import attrs

from agentsensors._impact.links import Role
from agentsensors._impact.project import Snapshot
from agentsensors._impact.reach import Node
from agentsensors._impact.units import Unit
from agentsensors._source.files import is_test_path

_CONFIGURATION = re.compile(
    r"(?:.*/)?(?:\.?pytest\.(?:ini|toml)|pyproject\.toml|tox\.ini|setup\.(?:cfg|py)|sitecustomize\.py|Pipfile"
    r"|\.python-version|\.env.*|.*\.lock|.*(?:requirements|constraints).*\.(?:txt|in))"
)
_PROSE = re.compile(r".*\.(?:md|rst|adoc)|(?:.*/)?(?:LICEN[CS]E|AUTHORS|NOTICE|CHANGELOG|README)(?:\.txt)?")
_HARMLESS_IMPORTS = sys.stdlib_module_names - {"__future__"}


@attrs.frozen
class Impact:
    """What one change leads to.

    Attributes:
        reason: A sentence for the reader.
        targets: The nodes whose tests are affected.
        is_total: Whether all tests are.
        is_inert: Whether no program can tell the difference.
        is_local: Whether only the file's own tests can.
    """

    reason: str
    targets: list[Node] = attrs.Factory(list)
    is_total: bool = False
    is_inert: bool = False
    is_local: bool = False


def impacts(file: str, snapshot: Snapshot, *, is_whole: bool, is_new: bool) -> Iterator[Impact]:
    """What a changed file leads to. With `is_whole`, any definition in it may have changed."""
    module = snapshot.scopes.modules.get(file)
    if _CONFIGURATION.fullmatch(file):
        yield Impact(f"{file} is configuration, which can affect any test.", is_total=True)
    elif module is None:
        yield _of_data(file, snapshot)
    elif file in snapshot.unreadable:
        yield Impact(
            f"{file} does not parse, which affects every test that imports it.",
            [module],
            not snapshot.reaching([module]),
        )
    else:
        yield from _of_code(module, snapshot, is_whole, is_new)


def _of_code(module: Unit, snapshot: Snapshot, is_whole: bool, is_new: bool) -> Iterator[Impact]:
    file, members = module.file, module.with_members()[1:]
    changed = _changed_units(module)
    if is_whole or is_new:
        changed = list(dict.fromkeys(changed + (members or [module])))
    # To import a name that is gone fails, whether or not the name is used.
    users = [
        *_importers_of(snapshot, {unit for unit in changed if unit.is_deleted and unit.parent is module})
    ]
    on_import = [role for unit in changed if snapshot.reaching([role := Role("called", unit)])]
    targets = [
        *changed,
        *users,
        *on_import,
        *_naming(snapshot, [posixpath.basename(file)] if changed else []),
    ]
    is_local = snapshot.is_test_file(file)
    if not changed:
        yield Impact(f"{file} changed only in its comments or layout.", is_inert=True, is_local=True)
    elif module in changed and snapshot.reaching([module]):
        yield Impact(
            f"{file} changed at its top level, which affects every test that imports it.",
            targets,
            is_local=is_local,
        )
    elif snapshot.reaching([module, *targets]):
        yield Impact(f"{file} changed in {_listed(changed)}.", targets, is_local=is_local)
        if on_import:
            names = _listed([role.unit for role in on_import])
            yield Impact(f"{names} may run during an import, which affects every test that imports that far.")
        unreached = [unit for unit in changed if not snapshot.reaching([unit, Role("called", unit)])]
        yield from _widened(module, unreached, snapshot)
    elif is_new and not snapshot.is_in_package(file):
        yield Impact(f"{file} is new and in no package, and no test is seen to use it.")
    elif snapshot.is_test_file(file):
        yield Impact(f"{file} was deleted, and its tests with it.", is_local=True)
    else:
        yield Impact(f"No test is seen to import {file}, so any may load it in another way.", is_total=True)


def _widened(module: Unit, unreached: list[Unit], snapshot: Snapshot) -> Iterator[Impact]:
    """Code that no test is seen to reach may still be reached. The tests around it stand in."""
    unreached = [one for one in unreached if one.name not in ("__doc__", "__all__") and not one.is_deleted]
    if unreached:
        around = [one.parent if snapshot.reaching([one.parent]) else module for one in unreached]
        reason = (
            f"No test is seen to reach {_listed(unreached)}, so the tests of the code around it are taken."
        )
        yield Impact(reason, [*around])


def _of_data(file: str, snapshot: Snapshot) -> Impact:
    folder, name = posixpath.split(file)
    readers = _naming(snapshot, [name])
    if _PROSE.fullmatch(file) and not is_test_path(file) and not snapshot.is_in_package(file):
        readers += _globbing(snapshot, name)
        if snapshot.reaching(readers):
            return Impact(f"{file} is prose, and some tests may read it.", [*readers])
        return Impact(f"{file} is prose, and no test is seen to read it.", is_inert=True, is_local=True)
    if is_test_path(file) and snapshot.reaching(readers):
        readers += _globbing(snapshot, name) + _naming(
            snapshot, [name.partition(".")[0], posixpath.basename(folder)]
        )
        return Impact(f"{file} is test data, which affects the tests that name it or its folder.", [*readers])
    return Impact(f"{file} is no Python module, and any test may depend on it.", [*readers], is_total=True)


def _naming(snapshot: Snapshot, names: list[str]) -> list[Unit]:
    """The units with a string that is one of the names, or a path through it."""
    wanted = set(filter(None, names)) - {"__init__.py"}
    return [
        unit
        for unit in snapshot.units
        if any(
            name in text and name in re.split(r"[/\\]", text) for text in unit.code.strings for name in wanted
        )
    ]


def _globbing(snapshot: Snapshot, name: str) -> list[Unit]:
    """The units with a string such as "*.json" or ".json", which may pick the file out of a folder."""
    suffix = posixpath.splitext(name)[1] or "/"
    return [
        unit
        for unit in snapshot.units
        for text in unit.code.strings
        if text.endswith(suffix) and (text == suffix or fnmatch.fnmatchcase(name, posixpath.basename(text)))
    ]


def _changed_units(module: Unit) -> list[Unit]:
    now, before = module.imported
    # To import one more module of the standard library cannot fail, and has no side effects.
    added = {one for one in now - before if one.source.module.partition(".")[0] in _HARMLESS_IMPORTS}
    names = {one.name for one in added}
    members = module.with_members()[1:]
    if module.is_changed or now - added != before or "*" in names:
        return [module, *members]
    return [one for one in members if one.is_changed or any(name[0] in names for name in one.code.names)]


def _importers_of(snapshot: Snapshot, deleted: set[Unit]) -> Iterator[Unit]:
    for module in snapshot.scopes.modules.values() if deleted else ():
        names = {one.name for one in module.imported[0] if one.source.name}
        if any(not deleted.isdisjoint(snapshot.scopes.member(module, name, False)) for name in names):
            yield module


def _listed(units: list[Unit]) -> str:
    names = list(dict.fromkeys(unit.label for unit in units))
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
