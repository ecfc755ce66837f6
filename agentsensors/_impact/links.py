"""Joins a project's definitions into a graph of what may lead to what.

A plain name leads to what it means. An attribute, as in `thing.save()`, could be that of any class. So it
leads to the attribute's name, and a method is reached by a test that reaches both its name and its class.
This is rapid type analysis, done for each test. The other rules are about code that runs without being named.
"""

import fnmatch
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from agentsensors._impact.mentions import WideIndex, mentions_of
from agentsensors._source.files import is_test_path, upwards
from agentsensors._source.outline import Definition, Dotted
from agentsensors._source.tests import fixture_name

Node: TypeAlias = Hashable
"""A definition, a `Role` of one, a test, or the name of an attribute as a string."""

ANYTHING = "<anything>"
"""Reached by code that may run any other, such as a test that starts a process."""

# Past this many starting points, neighbours share a bit. That errs towards reaching, and bounds the memory.
_MAX_BITS = 20_000
_DOTTED = re.compile(r"\.*[A-Za-z_]\w*(?:[.:]\w+)*")
# Methods that Python, its library or a test runner calls on any object that has them.
_CALLED_UNSEEN = re.compile(
    r"__\w+__|_\w+_|read(?:line|into)?|write|flush|close|seek|tell|keys|items|send|throw"
    r"|(?i:_?(?:async|pre_|post_)?(?:set_?up|tear_?down)\w*)|run|runTest|pytest_\w+"
)
_RUN_BY_PYTEST = re.compile(
    r"pytest_\w+|pytestmark|(?:set_?up|tear_?down)_?(?:module|function)", re.IGNORECASE
)
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__attrs_post_init__")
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
# In a test, these start a process or run a file, and that may be the project's own program.
_RUNS_A_PROGRAM = re.compile(
    r"sys\.executable|exec$|subprocess\.(?:run|call|check_\w+|Popen|get\w*output)|os\.(?:system|popen|exec|spawn)"
    r"|asyncio\.create_subprocess|(?:doctest|pexpect)\."
)
# These find code by its path, by walking a package, or through a framework's settings, URLs and templates.
_FINDS_CODE = re.compile(
    r"runpy\.|pkgutil\.(?:walk_packages|iter_modules|resolve_name)|pydoc\.locate|.*entry_points$"
    r"|importlib\.(?:machinery\.\w+Loader|util\.(?:spec_from|module_from))"
    r"|(?:django(?!\.utils\.(?!module_loading))|rest_framework)\.|pytest\.mark\.django_db|[\w.]*\.import_string$"
)
_OPEN_FIXTURES = {"pytester", "testdir", "script_runner"}
_DJANGO_FIXTURES = {"client", "async_client", "admin_client", "db", "transactional_db", "live_server"}


class Role(NamedTuple):
    """A definition in a second role.

    "called" is a function while a module is being imported, and "held" is a module that is used as a value.
    "searched" is a class whose members are got by computed names, and "whole" leads to all of a class's.
    """

    role: str
    definition: Definition


class MayRunGraph:
    """Links that always lead on, and conditional ones that do for a start that has reached two nodes.

    A start is one bit of an integer, so one pass over the graph serves all tests at once.
    """

    def __init__(self) -> None:
        self._links: dict[Node, list[Node]] = defaultdict(list)
        self._conditional: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)
        self.sources: dict[Node, list[Node]] = defaultdict(list)

    def link(self, source: Node, targets: Iterable[Node]) -> None:
        for target in targets:
            self._links[source].append(target)
            self.sources[target].append(source)

    def link_if(self, source: Node, condition: Node, target: Node) -> None:
        self._conditional[source].append((condition, target))
        self._conditional[condition].append((source, target))
        self.sources[target].append(source)

    def spread(self, starts: Sequence[Node]) -> dict[Node, int]:
        """For each node that is reached, the bits of the starts that reach it. A start has its own bit."""
        step = len(starts) // _MAX_BITS + 1
        bits = {start: 1 << index // step for index, start in enumerate(starts)}
        grown = dict.fromkeys(starts)
        while grown:
            sources, grown = grown, {}
            for source in sources:
                own = bits[source]
                arriving = [(target, own) for target in self._links.get(source, ())]
                arriving += [
                    (to, own & bits[other])
                    for other, to in self._conditional.get(source, ())
                    if other in bits
                ]
                for target, more in arriving:
                    had = bits.get(target, 0)
                    if (has := had | more) != had:
                        bits[target] = more if has == more else has  # equal masks share their memory
                        grown[target] = None
        return bits

    def leading_to(self, targets: Iterable[Node], bits: Mapping[Node, int]) -> list[Node]:
        """The nodes that lead to a target and share a start with it, the nearest first."""
        found = [target for target in dict.fromkeys(targets) if target in bits]
        seen = set(found)
        for node in found:
            for source in self.sources.get(node, ()):
                if source not in seen and bits.get(source, 0) & bits[node]:
                    seen.add(source)
                    found.append(source)
        return found


class Linker:
    """Builds the `graph` of a project."""

    def __init__(self, index: WideIndex, definitions: list[Definition]) -> None:
        self.graph = MayRunGraph()
        self._index = index
        self._roles: set[Role] = set()
        self._methods = sorted({one.short_name for one in definitions if one.parent})
        self._subclasses: dict[Definition, list[Definition]] = defaultdict(list)
        self._open_fixtures = _OPEN_FIXTURES
        if any(one.target.startswith("django.") for scope in definitions for one in scope.all_imports):
            self._open_fixtures = _OPEN_FIXTURES | _DJANGO_FIXTURES
        named = [one for one in definitions if not one.is_local]
        classes = [one for one in named if one.kind == "class"]
        for cls in classes:
            for base in index.lineage(cls):
                self._subclasses[base].append(cls)
        for one in definitions:
            self.graph.link(one, dict.fromkeys(self._mentioned_by(one)))
        for one in named:
            self._link_import(one)
        for cls in classes:  # now that all mentions of attributes are known
            self._link_class(cls)

    def _mentioned_by(self, scope: Definition) -> Iterator[Node]:
        code = mentions_of(scope)
        yield from self._index.definitions(self._imported_by(scope))
        for one in scope.inner:  # all that is nested is taken along, but a top-level class's methods
            if scope.kind == "function" or scope.parent or (one.parent and one.kind == "class"):
                yield one
        for name in sorted(code.names):
            yield from self._named(name, scope)
        for text in filter(_DOTTED.fullmatch, sorted(code.strings)):
            yield from re.split("[.:]", text)
            if not text.isidentifier() or code.loads_by_name or scope.name == "pytest_plugins":
                yield from self._named_by_string(text, scope.file)
        for owner, pattern in sorted(code.lookups):
            yield from self._looked_up(owner, pattern, scope)
        if code.loads_computed and scope.name != "__getattr__":  # the index follows a lazy import
            yield ANYTHING
        if fixture_name(scope) or scope.short_name.startswith("test") or scope.is_local:
            yield from code.parameters
            if is_test_path(scope.file) and not self._open_fixtures.isdisjoint(code.parameters):
                yield ANYTHING

    def _imported_by(self, scope: Definition) -> Iterator[str]:
        """The modules that have run when some code does: its own, the packages above, and its imports."""
        yield scope.file
        if scope.kind == "module":
            yield from (posixpath.join(folder, "__init__.py") for folder in [*upwards(scope.file)][1:])
        for one in scope.all_imports:
            if one.is_for_typing:
                continue
            for module in self._index.modules(one.module, scope.file):
                yield module
                if one.name and module.endswith("__init__.py"):
                    yield from self._index.modules(f".{one.name}", module)

    def _named(self, name: Dotted, scope: Definition) -> Iterator[Node]:
        found = self._index.resolve(name, scope)
        for one, attributes in found:
            yield self._value(one)
            yield from attributes
        if all(one.only_alters for one, _ in found):
            origin = self._index.origin(name, scope)
            if _FINDS_CODE.match(origin) or (_RUNS_A_PROGRAM.match(origin) and is_test_path(scope.file)):
                yield ANYTHING
            if not _is_standard(origin):
                yield from name

    def _role(self, role: Role) -> bool:
        """Whether a role is new, and so still has to be linked."""
        is_new = role not in self._roles
        self._roles.add(role)
        return is_new

    def _value(self, one: Definition) -> Node:
        """A module that is a value is like an object, whose members are reached by their names."""
        if one.kind != "module":
            return one
        if self._role(held := Role("held", one)):
            self.graph.link(held, [one])
            for name in self._index.names_in(one):
                for member in self._index.attribute(one, name):
                    self.graph.link_if(name, held, member)
        return held

    def _named_by_string(self, text: str, file: str) -> list[Node]:
        """What a string such as "shop.views.index" or "shop.cli:main" may be used to import."""
        parts = text.replace(":", ".").split(".")
        for count in range(len(parts), 0, -1):
            if parts[count - 1] and (modules := self._index.modules(".".join(parts[:count]), file)):
                found = self._index.descend(self._index.definitions(modules), tuple(parts[count:]))
                return [self._value(one) for one, _ in found]
        return []

    def _looked_up(self, owner: Dotted, pattern: str, scope: Definition) -> Iterator[Node]:
        """What `getattr(owner, name)` may give, where `pattern` is all that is known of the name."""
        if not owner:
            owners = self._index.definitions([scope.file])
        elif owner in (("self",), ("cls",), ("self", "__class__")):
            owners = [scope.owner or scope]
        else:
            owners = self._index.meanings(owner, scope)
        if "*" in pattern and pattern.strip("*_"):
            yield from fnmatch.filter(self._methods, pattern)
        for one in owners:
            if one.kind == "module":
                for name in fnmatch.filter(self._index.names_in(one), pattern):
                    yield from map(self._value, self._index.attribute(one, name))
            elif pattern == "__subclasses__":
                yield from (cls for cls in self._subclasses[one] if not is_test_path(cls.file))
            elif one.kind == "class" and not pattern.strip("*_"):
                if self._role(searched := Role("searched", one)):
                    for subclass in self._subclasses[one]:
                        self.graph.link_if(searched, subclass, self._whole(subclass))
                yield searched

    def _whole(self, cls: Definition) -> Role:
        if self._role(whole := Role("whole", cls)):
            members = [one for base in self._index.lineage(cls) for one in base.inner]
            self.graph.link(whole, [one for one in members if not _is_test(one)])
        return whole

    def _link_class(self, cls: Definition) -> None:
        if not all(map(_PASSIVE_BASE.fullmatch, self._index.foreign_bases(cls))):
            self.graph.link(cls, [self._whole(cls)])  # a framework calls what it likes
        for method in cls.inner:
            name = method.short_name
            self.graph.link_if(name, cls, method)
            is_marked = fixture_name(method) or self._kept_by(method)
            if not _is_test(method) and (
                is_marked or name not in self.graph.sources or _CALLED_UNSEEN.fullmatch(name)
            ):
                self.graph.link(cls, [method])
        # A base with a hook or a metaclass may keep a registry of its subclasses. A test's is found by name.
        for base in self._index.lineage(cls)[1:]:
            if self._index.meanings(mentions_of(base).metaclass, base) or "__init_subclass__" in base.members:
                self.graph.link_if(base, cls.name if is_test_path(cls.file) else base, cls)

    def _link_import(self, one: Definition) -> None:
        """Link what a definition does when its module is imported."""
        module, code = self._index.outline(one.file).module, mentions_of(one)
        called = self._callees(code.on_import, one)
        hooks = []
        for base in self._index.lineage(one):
            hooks += self._callees([mentions_of(base).metaclass], base)
            hooks += base.members.get("__init_subclass__", ())
        self.graph.link(module, self._called(called + hooks))
        if not one.parent:
            if "autouse" in one.decorators or _RUN_BY_PYTEST.fullmatch(one.name):
                self.graph.link(module, [one])
            if name := fixture_name(one):
                self.graph.link_if(name, module, one)
        if _is_test(one) or one is module:
            return
        # `@app.route(...)`, `register(Thing)` and `TABLE[key] = f` hand code to what holds it from then on.
        altered = [(name[:-1], one) for name in sorted(code.on_import) if name[1:]]
        if one.only_alters:
            altered += [(name, one) for name in sorted(code.alters)]
        called += [inner for outer in called for inner in outer.inner]
        for helper in called + [
            inner for outer in called for inner in self._callees(mentions_of(outer).calls, outer)
        ]:
            altered += [(name, helper) for name in sorted(mentions_of(helper).alters)]
        holders = [found for name, scope in altered for found in self._index.meanings(name, scope)]
        holders = [found for found in holders if found.kind != "module" and not found.only_alters]
        for holder in dict.fromkeys(holders):
            # In a test's file, only a test that imports the file can find it there.
            self.graph.link_if(holder, module if is_test_path(one.file) else holder, one)
        is_handed_out = not all(self._index.meanings(name, one) for name in self._kept_by(one))
        if (is_handed_out and not one.parent) or (one.only_alters and not holders):
            self.graph.link(module, [one])

    def _callees(self, names: Iterable[Dotted], scope: Definition) -> list[Definition]:
        """The functions that some calls are sure to lead to, if they are made."""
        found = []
        for name in sorted(names):
            meanings = self._index.resolve(name, scope)
            if name[0] in ("self", "cls") and scope.owner:
                meanings = [(scope.owner, name[1:])]
            for one, attributes in meanings:
                if one.kind == "function" and not attributes:
                    found.append(one)
                for base in self._index.lineage(one):
                    found += [
                        method
                        for wanted in attributes or _CONSTRUCTORS
                        for method in base.members.get(wanted, ())
                    ]
        return found

    def _called(self, functions: list[Definition]) -> list[Role]:
        """A function that fails during an import fails every test that imports, whatever the test uses."""
        pending = list(functions)
        for function in pending:
            if self._role(role := Role("called", function)):
                inner = self._callees(mentions_of(function).calls, function)
                self.graph.link(role, [Role("called", one) for one in inner])
                pending += inner
        return [Role("called", function) for function in functions]

    def _kept_by(self, one: Definition) -> list[Dotted]:
        """Those of a definition's decorators that may keep hold of it."""
        origins = {name: self._index.origin(name, one) for name in mentions_of(one).decorators}
        return [
            name
            for name, origin in origins.items()
            if not _WRAPPER.match(origin) and (not _is_standard(origin) or name[-1] == "register")
        ]


def _is_standard(origin: str) -> bool:
    return "." in origin and origin.partition(".")[0] in sys.stdlib_module_names


def _is_test(one: Definition) -> bool:
    return one.short_name.startswith(("test", "Test")) and is_test_path(one.file) and not fixture_name(one)
