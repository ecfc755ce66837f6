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
from functools import cache
from typing import NamedTuple, TypeAlias

from agentsensors._impact.mentions import WideIndex, mentions_of
from agentsensors._source.calls import CONSTRUCTORS
from agentsensors._source.files import is_test_path, upwards
from agentsensors._source.names import bindings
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
_OWN_MODULE = ((), ("sys", "modules"))
_OWN_CLASS = (("self",), ("cls",), ("self", "__class__"), ("type",), ("super",))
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
    r"subprocess\.(?:run|call|check_\w+|Popen|get\w*output)|os\.(?:system|popen|exec|spawn)"
    r"|asyncio\.create_subprocess|(?:doctest|pexpect)\."
)
# These start Python, or find code by its path, by walking a package, by a name in a file, or through a
# framework's settings, URLs and templates.
_FINDS_CODE = re.compile(
    r"sys\.executable|exec$|runpy\.|pkgutil\.(?:walk_packages|iter_modules|resolve_name)|pydoc\.locate"
    r"|importlib\.(?:machinery\.\w+Loader|util\.(?:spec_from|module_from))|unittest\.\w*TestLoader"
    r"|.*entry_points$|pickle\.load$|logging\.config\.|[\w.]*\.import_string$|alembic\.command"
    r"|(?:django(?!\.utils\.(?!module_loading))|rest_framework)\.|pytest\.mark\.django_db"
)
_OPEN_FIXTURES = {"pytester", "testdir", "script_runner"}
_DJANGO_FIXTURES = {"client", "async_client", "admin_client", "db", "transactional_db", "live_server"}


class Role(NamedTuple):
    """A definition in a second role.

    "called" is a function while a module is being imported, and "held" is a module that is used as a value.
    Of a class, "whole" leads to all its members, "*" to those of the subclasses that are reached, and
    "__subclasses__" to the subclasses themselves.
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
                arriving = [(target, own) for target in self._links[source]]
                arriving += [(to, own & bits.get(other, 0)) for other, to in self._conditional[source]]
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
            for source in self.sources[node]:
                if source not in seen and bits.get(source, 0) & bits[node]:
                    seen.add(source)
                    found.append(source)
        return found


class ProjectGraph(MayRunGraph):
    """The graph of a project's definitions."""

    def __init__(self, index: WideIndex, definitions: list[Definition]) -> None:
        super().__init__()
        self._index = index
        self._held = cache(self._hold)
        self._names = sorted({one.short_name for one in definitions})
        self._open_fixtures = _OPEN_FIXTURES
        if any(one.target.startswith("django.") for scope in definitions for one in scope.all_imports):
            self._open_fixtures = _OPEN_FIXTURES | _DJANGO_FIXTURES
        for one in definitions:
            self.link(one, dict.fromkeys(self._mentioned_by(one)))
            if not _is_test(one):
                self.link(Role("called", one), _called(self._callees(mentions_of(one).calls, one)))
        for one in definitions:  # now that all mentions of attributes are known
            if not one.is_local:
                self._link_import(one)
                if one.kind == "class":
                    self._link_class(one)

    def _mentioned_by(self, scope: Definition) -> Iterator[Node]:
        code = mentions_of(scope)
        yield from self._imported_by(scope)
        for one in scope.inner:  # all that is nested is taken along, but a top-level class's methods
            if scope.kind == "function" or scope.parent or (one.parent and one.kind == "class"):
                yield one
        for name in sorted(code.names):
            yield from self._named(name, scope)
        for text in filter(_DOTTED.fullmatch, sorted(code.strings)):
            yield from (parts := re.split("[.:]", text))
            if parts[1:] or code.loads or scope.name == "pytest_plugins":
                yield from map(self._held, self._named_by_string(parts, scope.file))
        for owner, pattern in sorted(code.lookups):
            yield from self._looked_up(owner, pattern, scope)
        if "*" in code.loads and scope.name != "__getattr__":  # the index follows a lazy import
            yield ANYTHING
        if fixture_name(scope) or scope.short_name.startswith("test") or scope.is_local:
            yield from code.parameters
            if is_test_path(scope.file) and not self._open_fixtures.isdisjoint(code.parameters):
                yield ANYTHING

    def _imported_by(self, scope: Definition) -> list[Definition]:
        """The modules that have run when some code does: its own, the packages above, and its imports."""
        files = [scope.file]
        if scope.kind == "module":
            files += (posixpath.join(folder, "__init__.py") for folder in [*upwards(scope.file)][1:])
        for one in scope.all_imports:
            if not one.is_for_typing:
                for module in self._index.modules(one.module, scope.file):
                    files.append(module)
                    if one.name and module.endswith("__init__.py"):
                        files += self._index.modules(f".{one.name}", module)
        return self._index.top_levels(files)

    def _named(self, name: Dotted, scope: Definition) -> Iterator[Node]:
        """A local variable may hide what the first name means, so the attributes count in any case."""
        found = self._index.meanings(name, scope)
        yield from map(self._held, found)
        yield from name[1:]
        if not bindings(found):
            origin = self._index.origin(name, scope)
            if (
                _FINDS_CODE.match(origin)
                or (_RUNS_A_PROGRAM.match(origin) and is_test_path(scope.file))
                or (origin == "importlib.import_module" and not mentions_of(scope).loads)  # as a value
            ):
                yield ANYTHING

    def _hold(self, one: Definition) -> Node:
        """A module that is a value is like an object, whose members are reached by name, or all by "*"."""
        if one.kind != "module":
            return one
        held = Role("held", one)
        self.link(held, [one])
        for name in self._index.names_in(one):
            for member in self._index.export(one.file, name).meanings:
                self.link_if(name, held, member)
                self.link_if("*", held, member)
        return held

    def _named_by_string(self, parts: list[str], file: str) -> list[Definition]:
        """What a string such as "shop.views.index" or "shop.cli:main" may be used to import."""
        for count in range(len(parts), 0, -1):
            if parts[count - 1] and (modules := self._index.modules(".".join(parts[:count]), file)):
                found = self._index.descend(self._index.top_levels(modules), tuple(parts[count:]))
                return [one for one, _ in found]
        return []

    def _looked_up(self, owner: Dotted, pattern: str, scope: Definition) -> Iterator[Node]:
        """What `getattr(owner, name)` may give, where `pattern` is all that is known of the name."""
        if owner in _OWN_MODULE:
            owners = self._index.top_levels([scope.file])
        elif owner in _OWN_CLASS:
            owners = [scope.owner or scope]
        else:
            owners = self._index.meanings(owner, scope)
        if not pattern.strip("*_"):
            pattern = "*"
        elif "*" in pattern:
            yield from fnmatch.filter(self._names, pattern)
        if not owners:
            yield pattern
        for one in owners:
            if one.kind == "class":
                yield Role(pattern, one)
            elif one.kind == "module":
                for name in fnmatch.filter(self._index.names_in(one), pattern):
                    yield from map(self._held, self._index.export(one.file, name).meanings)

    def _link_class(self, cls: Definition) -> None:
        whole, module = Role("whole", cls), self._index.outline(cls.file).module
        for base in self._index.lineage(cls):
            self.link(whole, [one for one in base.inner if not _is_test(one)])
            self.link_if(Role("*", base), cls, whole)
            if not is_test_path(cls.file):
                self.link(Role("__subclasses__", base), [cls])
            # A base with a hook or a metaclass may keep a registry of its subclasses, a test's by name.
            metaclass = self._callees(mentions_of(base).keywords, base)
            if hooks := metaclass + base.members.get("__init_subclass__", []):
                self.link(module, _called(hooks))
                self.link_if(base, cls.name if is_test_path(cls.file) else base, cls)
        if not all(map(_PASSIVE_BASE.fullmatch, self._index.foreign_bases(cls))):
            self.link(cls, [whole])  # a framework calls what it likes
        for method in cls.inner:
            name = method.short_name
            self.link_if(name, cls, method)
            is_marked = fixture_name(method) or self._kept_by(method)
            if not _is_test(method) and (
                is_marked or name not in self.sources or _CALLED_UNSEEN.fullmatch(name)
            ):
                self.link(cls, [method])

    def _link_import(self, one: Definition) -> None:
        """Link what a definition does when its module is imported."""
        module = self._index.outline(one.file).module
        called = self._callees(mentions_of(one).on_import, one)
        self.link(module, _called(called))
        if not one.parent:
            if "autouse" in one.decorators or _RUN_BY_PYTEST.fullmatch(one.name):
                self.link(module, [one])
            if name := fixture_name(one):
                self.link_if(name, module, one)
        if _is_test(one) or one is module:
            return
        holders = self._holders(one, called)
        for holder in holders:
            # In a test's file, only a test that imports the file can find it there.
            self.link_if(holder, module if is_test_path(one.file) else holder, one)
        is_handed_out = not all(self._index.meanings(name, one) for name in self._kept_by(one))
        if (is_handed_out and not one.parent) or (one.only_alters and not holders):
            self.link(module, [one])

    def _holders(self, one: Definition, called: list[Definition]) -> list[Definition]:
        """What holds code from then on, after `@app.route(...)`, `register(Thing)` or `TABLE[key] = f`."""
        helpers = called + [inner for outer in called for inner in outer.inner]
        helpers += [inner for outer in helpers for inner in self._callees(mentions_of(outer).calls, outer)]
        if one.only_alters:
            helpers.append(one)
        altered = [(name[:-1], one) for name in sorted(mentions_of(one).on_import) if name[1:]]
        altered += [(name, helper) for helper in helpers for name in sorted(mentions_of(helper).alters)]
        found = {holder: None for name, scope in altered for holder in self._index.meanings(name, scope)}
        return [holder for holder in bindings(found) if holder.kind != "module"]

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
                    for wanted in attributes or CONSTRUCTORS:
                        found += base.members.get(wanted, ())
        return found

    def _kept_by(self, one: Definition) -> list[Dotted]:
        """Those of a definition's decorators that may keep hold of it."""
        return [
            name for name in mentions_of(one).decorators if not _is_wrapper(self._index.origin(name, one))
        ]


def _called(functions: list[Definition]) -> list[Role]:
    """A function that fails during an import fails every test that imports, whatever the test uses."""
    return [Role("called", function) for function in functions]


def _is_wrapper(decorator: str) -> bool:
    package, _, rest = decorator.partition(".")
    if rest and package in sys.stdlib_module_names:
        return not rest.endswith("register")
    return bool(_WRAPPER.match(decorator))


def _is_test(one: Definition) -> bool:
    return one.short_name.startswith(("test", "Test")) and is_test_path(one.file) and not fixture_name(one)
