"""Joins a project's units into a graph of what may lead to what.

A plain name leads to what it means. An attribute, as in `thing.save()`, could be that of any class. So it
leads to a `Word`, and a method is reached by a test that reaches both its word and its class. This is rapid
type analysis, done for each test. The rest of this module is about code that is run without being named.
"""

import fnmatch
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from agentsensors._impact.mentions import Dotted
from agentsensors._impact.reach import Graph, Node
from agentsensors._impact.scopes import Scopes, folders_above
from agentsensors._impact.settings import matches
from agentsensors._impact.units import Unit
from agentsensors._source.files import is_test_path

ANYTHING = "anything"
"""Reached by code that may run any other, such as a test that starts a process."""

_DOTTED = re.compile(r"\.*[A-Za-z_]\w*(?:[.:]\w+)*")
# Methods that Python, its library or a test runner calls on any object that has them.
_CALLED_UNSEEN = re.compile(
    r"__\w+__|_\w+_|read(?:line|into)?|write|flush|close|seek|tell|keys|items|send|throw"
    r"|(?i:_?(?:async|pre_|post_)?(?:set_?up|tear_?down)\w*)|run|runTest|pytest_\w+"
)
_RUN_BY_PYTEST = re.compile(
    r"pytest_\w+|pytestmark|(?:set_?up|tear_?down)_?(?:module|function)", re.IGNORECASE
)
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__attrs_post_init__", "__init_subclass__")
# Foreign bases that call none of a subclass's methods but those of `_CALLED_UNSEEN`.
_PASSIVE_BASE = re.compile(
    r"(?:\w+\.)*(?:object|ABC|Generic|Protocol|NamedTuple|TypedDict|\w*(?:Exception|Error|Warning|Enum|Flag)"
    r"|str|bytes|int|float|tuple|list|dict|set)|unittest\.\w*TestCase"
)
# Decorators that keep no hold of what they decorate. Those of the standard library are among them.
_WRAPPER = re.compile(
    r"(?:property|staticmethod|classmethod|(?:\w+\.)+(?:setter|getter|deleter))$"
    r"|(?:pytest|pytest_asyncio|mock|attr|attrs|typing_extensions|hypothesis)\b"
)
_RUNS_ANY_CODE = re.compile(
    r"sys\.executable|exec$|subprocess\.(?:run|call|check_\w+|Popen|get\w*output)|os\.(?:system|popen|exec|spawn)"
    r"|asyncio\.create_subprocess|(?:runpy|doctest|pexpect|pkgutil|importlib\.(?:util|machinery))\."
)
_PROCESS_FIXTURES = {"pytester", "testdir", "script_runner"}


class Word(NamedTuple):
    """Reached by code that names an attribute, in a name or in a string."""

    text: str


class Role(NamedTuple):
    """A unit in a second role.

    "called" is a function while a module is being imported, and "held" is a module that is used as a value.
    "searched" is a class whose members are got by computed names, and "whole" leads to all of a class's.
    """

    role: str
    unit: Unit


def link(scopes: Scopes, entry_points: Iterable[str]) -> Graph:
    """The graph of a project. `entry_points` are the dotted names that its packaging declares."""
    return _Linker(scopes).build(entry_points)


class _Linker:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._graph = Graph()
        self._units = [unit for _, module in sorted(scopes.modules.items()) for unit in module.with_members()]
        self._words: set[str] = set()
        self._methods = sorted({one.name for one in self._units if one.parent and one.parent.parent})
        self._roles: set[Role] = set()
        self._subclasses: dict[Unit, list[Unit]] = defaultdict(list)
        for cls in self._units:
            for base in scopes.lineage(cls) if cls.kind == "class" else ():
                self._subclasses[base].append(cls)

    def build(self, entry_points: Iterable[str]) -> Graph:
        for unit in self._units:
            self._graph.link(unit, dict.fromkeys(self._mentioned_by(unit)))
            self._link_import(unit)
        for unit in self._units:  # now that all words are known
            if unit.kind == "class":
                self._link_class(unit)
            elif unit.kind == "module":
                self._link_module(unit)
        plugins = [node for name in entry_points for node in self._named_by_string(name, "")]
        for loader in ("entry_points", "iter_entry_points", "load_setuptools_entrypoints"):
            self._graph.link(Word(loader), plugins)
        return self._graph

    def _mentioned_by(self, unit: Unit) -> Iterable[Node]:
        code = unit.code
        yield self._scopes.modules[unit.file]
        for imported in sorted(code.imports):
            yield from self._scopes.run_by(imported, unit.file)
        for name in sorted(code.names):
            yield from self._named(name, unit)
        for text in sorted(code.strings):
            if _DOTTED.fullmatch(text):
                yield from map(self._word, re.split("[.:]", text))
                if not text.isidentifier() or code.loads or unit.name == "pytest_plugins":
                    yield from self._named_by_string(text, unit.file)
        for owner, pattern in sorted(code.lookups):
            yield from self._looked_up(owner, pattern, unit)
        for pattern in sorted(code.loads):
            yield from self._loaded(pattern, unit)
        if unit.fixture_names or unit.name.startswith("test"):
            yield from map(self._word, unit.parameters)
            if not _PROCESS_FIXTURES.isdisjoint(unit.parameters):
                yield ANYTHING

    def _named(self, name: Dotted, unit: Unit) -> Iterable[Node]:
        units, attributes = self._scopes.resolve(name, unit)
        yield from self._values(units)
        if unit.kind == "class" and name[0] in unit.members:  # as in `size = property(get_size)`
            yield unit.members[name[0]]
        if name[0] and not units:
            origin = self._scopes.origin(name, unit)
            if _RUNS_ANY_CODE.match(origin) and is_test_path(unit.file):
                yield ANYTHING
            attributes = () if _is_standard(origin) and "entry_points" not in origin else name
        yield from map(self._word, attributes)

    def _word(self, text: str) -> Word:
        self._words.add(text)
        return Word(text)

    def _values(self, units: Iterable[Unit]) -> Iterable[Node]:
        for unit in units:
            yield self._held(unit) if unit.kind == "module" else unit

    def _held(self, module: Unit) -> Role:
        """A module that is a value is like an object, whose members are reached by their words."""
        held = Role("held", module)
        if held not in self._roles:
            self._roles.add(held)
            self._graph.link(held, [module])
            for name in self._scopes.names_in(module):
                for member in self._scopes.member(module, name, True):
                    if member.kind != "module":
                        self._graph.gate(Word(name), held, member)
        return held

    def _named_by_string(self, text: str, file: str) -> Iterable[Node]:
        """What a string such as "shop.views.index" or "shop.cli:main" may be used to import."""
        parts = text.replace(":", ".").split(".")
        for count in range(len(parts), 0, -1):
            name = ".".join(parts[:count])
            if modules := self._scopes.find(name, file) if name.strip(".") else []:
                return self._values(self._scopes.follow(modules, tuple(parts[count:])).units)
        return []

    def _looked_up(self, owner: Dotted, pattern: str, unit: Unit) -> Iterable[Node]:
        """What `getattr(owner, name)` may give, where `pattern` is all that is known of the name."""
        owners = self._scopes.resolve(owner, unit).units if owner else [self._scopes.modules[unit.file]]
        if owner in (("self",), ("cls",), ("self", "__class__")):
            owners = [unit.parent if unit.parent and unit.parent.kind == "class" else unit]
        if pattern.strip("*_"):
            yield from map(self._word, fnmatch.filter(self._methods, pattern))
        for one in owners:
            if one.kind == "module":
                for name in fnmatch.filter(self._scopes.names_in(one), pattern):
                    yield from self._values(self._scopes.member(one, name, True))
            elif pattern == "__subclasses__":
                yield from (cls for cls in self._subclasses[one] if not is_test_path(cls.file))
            elif one.kind == "class" and not pattern.strip("*_"):
                yield self._searched(one)

    def _searched(self, cls: Unit) -> Role:
        searched = Role("searched", cls)
        if searched not in self._roles:
            self._roles.add(searched)
            for subclass in self._subclasses[cls]:
                self._graph.gate(searched, subclass, self._whole(subclass))
        return searched

    def _whole(self, cls: Unit) -> Role:
        whole = Role("whole", cls)
        if whole not in self._roles:
            self._roles.add(whole)
            members = [one for base in self._scopes.lineage(cls) for one in base.members.values()]
            self._graph.link(whole, [one for one in members if not _is_test(one)])
        return whole

    def _loaded(self, pattern: str, unit: Unit) -> Iterable[Node]:
        """The modules that `import_module` may give. A name of which nothing is known is in some string."""
        if "*" not in pattern:
            return []
        glob = pattern.lstrip(".").replace(".", "/")
        if not glob.strip("*/"):  # or else, as in f"{__package__}.{name}", it is that of a neighbour
            glob = folders_above(unit.file)[-1] + "*" if "." in pattern else ""
        files = sorted(self._scopes.modules) if glob else []
        files = [
            file for file in files if matches(file.removesuffix(".py").removesuffix("/__init__"), [glob])
        ]
        return self._values(self._scopes.modules[file] for file in files if not matches(file, ["test*"]))

    def _link_class(self, cls: Unit) -> None:
        lineage = self._scopes.lineage(cls)
        if not all(map(_PASSIVE_BASE.fullmatch, self._scopes.foreign_bases(cls))):
            self._graph.link(cls, [self._whole(cls)])  # a framework calls what it likes
        for method in cls.members.values():
            self._graph.gate(Word(method.name), cls, method)
            is_marked = method.fixture_names or not all(
                self._is_wrapper(one, method) for one in method.decorators
            )
            if not _is_test(method) and (
                is_marked or method.name not in self._words or _CALLED_UNSEEN.fullmatch(method.name)
            ):
                self._graph.link(cls, [method])
        # A base with a hook or a metaclass may keep a registry of its subclasses. A test's is found by name.
        for base in lineage[1:]:
            metaclasses = self._scopes.resolve(base.metaclass, base).units if base.metaclass else []
            if metaclasses or "__init_subclass__" in base.members:
                if is_test_path(cls.file):
                    self._graph.gate(Word(cls.name), base, cls)
                else:
                    self._graph.link(base, [cls])

    def _link_module(self, module: Unit) -> None:
        packages = [f"{folder}__init__.py" for folder in folders_above(module.file)]
        self._graph.link(module, [self._scopes.modules[file] for file in packages])
        for member in module.members.values():
            if member.is_autouse or _RUN_BY_PYTEST.fullmatch(member.name):
                self._graph.link(module, [member])
            for name in member.fixture_names:
                self._graph.gate(Word(name), module, member)

    def _link_import(self, unit: Unit) -> None:
        """Link what a unit does when its module is imported."""
        module = self._scopes.modules[unit.file]
        called = [one for name in sorted(unit.on_import) for one in self._callees(name, unit)]
        hooks = (
            [one for base in self._scopes.lineage(unit) for one in self._class_hooks(base, unit)]
            if unit.bases or unit.metaclass
            else []
        )
        self._graph.link(module, self._called([*called, *hooks]))
        if _is_test(unit) or unit.kind == "module":
            return
        # `@app.route(...)`, `register(Thing)` and `TABLE[key] = f` hand code to what holds it from then on.
        altered = [(name[:-1], unit) for name in sorted(unit.on_import) if len(name) > 1]
        altered += [(name, unit) for name in sorted(unit.code.alters) if unit.kind == "statement"]
        helpers = [
            *called,
            *(
                one
                for outer in called
                for name in sorted(outer.code.calls)
                for one in self._callees(name, outer)
            ),
        ]
        altered += [(name, one) for one in helpers for name in sorted(one.code.alters)]
        holders = [one for name, scope in altered for one in self._scopes.resolve(name, scope).units]
        holders = [one for one in dict.fromkeys(holders) if one.kind != "module"]
        if is_test_path(unit.file) and unit.kind != "statement":
            # Only a test that imports the file can find it there.
            for holder in holders:
                self._graph.gate(holder, module, unit)
        else:
            for holder in holders:
                self._graph.link(holder, [unit])
        is_handed_out = unit.parent is module and not all(
            self._is_wrapper(one, unit) or self._scopes.resolve(one, unit).units for one in unit.decorators
        )
        if is_handed_out or (unit.kind == "statement" and not holders):
            self._graph.link(module, [unit])

    def _class_hooks(self, base: Unit, cls: Unit) -> list[Unit]:
        """What a base runs when a subclass is made."""
        hooks = self._callees(base.metaclass, base) if base.metaclass else []
        hook = base.members.get("__init_subclass__")
        return [*hooks, hook] if hook and base is not cls else hooks

    def _callees(self, name: Dotted, scope: Unit) -> list[Unit]:
        """The functions that a call is sure to lead to, if it is made."""
        units, attributes = self._scopes.resolve(name, scope)
        if name[0] in ("self", "cls") and scope.parent and scope.parent.kind == "class":
            units = [scope.parent]
        found = [unit for unit in units if unit.kind == "function" and not attributes]
        for cls in (unit for unit in units if unit.kind == "class"):
            wanted = attributes or _CONSTRUCTORS[:-1]
            found += [
                base.members[one]
                for base in self._scopes.lineage(cls)
                for one in wanted
                if one in base.members
            ]
        return found

    def _called(self, functions: list[Unit]) -> list[Role]:
        """A function that fails during an import fails every test that imports, whatever the test uses."""
        pending = list(functions)
        for function in pending:
            if (role := Role("called", function)) not in self._roles:
                self._roles.add(role)
                inner = [one for name in sorted(function.code.calls) for one in self._callees(name, function)]
                self._graph.link(role, [Role("called", one) for one in inner])
                pending += inner
        return [Role("called", function) for function in functions]

    def _is_wrapper(self, decorator: Dotted, unit: Unit) -> bool:
        origin = self._scopes.origin(decorator, unit)
        return bool(_WRAPPER.match(origin)) or (_is_standard(origin) and decorator[-1] != "register")


def _is_standard(origin: str) -> bool:
    return "." in origin and origin.partition(".")[0] in sys.stdlib_module_names


def _is_test(unit: Unit) -> bool:
    return unit.name.startswith(("test", "Test")) and is_test_path(unit.file) and not unit.fixture_names
