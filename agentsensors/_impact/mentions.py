"""All that a definition's code may refer to. In doubt, a name means every candidate."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import attrs

from agentsensors._source.names import Export, Index, Meaning
from agentsensors._source.outline import Definition, Dotted, dotted, parse_definition, split_attributes

_MAX_STRING = 200
_ALTERING = {"add", "append", "extend", "insert", "register", "setdefault", "update"}
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sdr]|\{[^{}]*\}")
_TEMPLATE_ATTRIBUTE = re.compile(r"[\w\]]\.([A-Za-z_]\w*)")
_MAIN_BLOCK = re.compile(r"^if __name__ == .__main__.:.*(?:\n(?:[ \t#].*|$))*+(?!\nel)", re.MULTILINE)


@attrs.define
class Mentions:
    """What one definition's own code refers to. A name that starts from a parameter starts with `""`.

    Attributes:
        calls: The names that it calls.
        on_import: Those that are called when it is defined, such as its decorators.
        alters: The names whose values it may change in place.
        strings: Its short string literals, any of which may name an attribute, a module or a file.
        lookups: Each object whose attributes it gets by a computed name, with a glob for that name.
        loads_by_name: Whether it imports a module by a string.
        loads_computed: Whether such a string is computed.
    """

    parameters: list[str] = attrs.Factory(list)
    decorators: list[Dotted] = attrs.Factory(list)
    metaclass: Dotted = ("",)
    names: set[Dotted] = attrs.Factory(set)
    calls: set[Dotted] = attrs.Factory(set)
    on_import: set[Dotted] = attrs.Factory(set)
    alters: set[Dotted] = attrs.Factory(set)
    strings: set[str] = attrs.Factory(set)
    lookups: set[tuple[Dotted, str]] = attrs.Factory(set)
    loads_by_name: bool = False
    loads_computed: bool = False

    def read(self, code: Iterable[ast.AST], calls: set[Dotted], hidden: Iterable[str] = ()) -> None:
        """Take in some code, and add what it calls to `calls`. `hidden` are no names of the module."""
        local = set(hidden) - {"self", "cls"}
        nodes = list(code)
        assigned: dict[str, list[ast.expr]] = {}
        computed: list[ast.Call] = []

        def visible(name: Dotted) -> Dotted:
            return ("", *name[1:]) if name[0] in local else name

        for node in nodes:  # grows as it goes, since generated code can be deeper than Python's stack
            match node:
                case ast.Name() | ast.Attribute():
                    name, start = split_attributes(node)
                    self._name(visible(name), is_read=isinstance(node.ctx, ast.Load))
                    nodes += ast.iter_child_nodes(start) if name[0] else [start]
                    continue
                case ast.Constant(value=str(text)):
                    self.strings.add(text[:_MAX_STRING])
                    if "{" in text:  # as in "{user.name}", for `str.format` or a template engine
                        self.names.add(("", *_TEMPLATE_ATTRIBUTE.findall(text)))
                case ast.Call():
                    calls.add(visible(dotted(node)))
                    computed.append(node)
                case ast.Assign(targets=[ast.Name(id=target)]):
                    assigned.setdefault(target, []).append(node.value)
                case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.AugAssign():
                    self.alters.add(name := visible(dotted(getattr(node, "target", node))))
                    self.names.add(name)
                case ast.Global():
                    self.alters.update((name,) for name in node.names)
                case ast.MatchClass():
                    self.names.add(("", *node.kwd_attrs))
            nodes += ast.iter_child_nodes(node)
        for call in computed:
            name, arguments = visible(dotted(call)), call.args
            owner = visible(dotted(arguments[0])) if arguments else name[:-1]
            self._call(name, owner, [assigned.get(getattr(one, "id", ""), [one]) for one in arguments[:2]])

    def _name(self, name: Dotted, *, is_read: bool) -> None:
        if is_read or name[1:]:
            self.names.add(name)
        if not is_read and name[1:]:
            self.alters.add(name)
        if "__dict__" in name:
            self.lookups.add((name[: name.index("__dict__")], "*"))

    def _call(self, name: Dotted, owner: Dotted, arguments: list[list[ast.expr]]) -> None:
        """`arguments` has the expressions that each of the first two may stand for."""
        match name, arguments:
            case (*holder, method), _ if holder and method in _ALTERING:
                self.alters.add(name[:-1])
            case ("setattr",), _:
                self.alters.add(owner or ("",))
            case ("getattr",), [_, values]:
                owner = ("self",) if owner in (("type",), ("super",)) else owner
                self.lookups.update((owner, _pattern(one)) for one in values)
            case (*_, "import_module" | "__import__"), [values, *_]:
                self.loads_by_name = True
                self.loads_computed |= "*" in "".join(map(_pattern, values))
            case ("globals" | "eval",), _:
                self.lookups.add(((), "*"))
            case (*_, "dir" | "vars" | "getmembers"), _ if owner:
                self.lookups.add((owner, "*"))
            case (*_, "__subclasses__"), _:
                self.lookups.add((owner, name[-1]))


@lru_cache(maxsize=100_000)
def mentions_of(definition: Definition) -> Mentions:
    """What a definition refers to. A module's `if __name__ == "__main__"` block is left out."""
    found = Mentions()
    statements = parse_definition(_MAIN_BLOCK.sub("pass", definition.source))
    for node in statements:
        found.decorators += map(dotted, getattr(node, "decorator_list", ()))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
            found.parameters = [one.arg for one in parameters]
            found.read(node.body, found.calls, found.parameters)
            header = [*node.decorator_list, *node.args.defaults, *node.args.kw_defaults]
            if node.decorator_list or node.name == "__init__":  # a framework may act on the annotations
                header += [node.returns, *(one.annotation for one in parameters)]
            found.read(filter(None, header), found.on_import)
        else:
            found.read([node], found.on_import)
            for keyword in getattr(node, "keywords", ()):
                if keyword.arg == "metaclass":
                    found.metaclass = dotted(keyword.value)
    found.on_import.update(found.decorators)
    return found


def _pattern(node: ast.expr) -> str:
    """A glob for the strings that an expression can give."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_pattern, parts))
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return ("*" if isinstance(left, ast.BinOp) else _pattern(left)) + _pattern(right)
        case (
            ast.BinOp(op=ast.Mod(), left=ast.Constant(value=str(text)))
            | ast.Call(func=ast.Attribute(attr="format", value=ast.Constant(value=str(text))))
        ):
            return _PLACEHOLDER.sub("*", text)
    return "*"


class WideIndex(Index):
    """The index as test selection uses it: with every candidate, and with a module as its top level."""

    takes_all = True

    def definitions(self, meanings: Iterable[Meaning]) -> list[Definition]:
        return [self.outline(one).module if isinstance(one, str) else one for one in meanings]

    def resolve(self, name: Dotted, scope: Definition) -> list[tuple[Definition, Dotted]]:
        """Each definition that the start of a dotted name may mean, with the attributes that are left."""
        return [*self.descend(self.definitions(self.lookup(name[0], scope)), name[1:])]

    def meanings(self, name: Dotted, scope: Definition) -> list[Definition]:
        return [one for one, _ in self.resolve(name, scope)]

    def descend(self, found: list[Definition], attributes: Dotted) -> Iterator[tuple[Definition, Dotted]]:
        """Take attributes for as long as they are those of modules."""
        for one in found:
            if attributes and one.kind == "module" and (inner := self.attribute(one, attributes[0])):
                yield from self.descend(inner, attributes[1:])
            else:
                yield one, attributes

    def names_in(self, module: Definition) -> list[str]:
        """All that a module defines or imports."""
        sources = self.definitions(file for file, _ in self.export(module.file, "*").trail)
        return sorted({name for one in sources for name in (*one.members, *one.imports)} - {"*"})

    def attribute(self, module: Definition, name: str) -> list[Definition]:
        return self.definitions(self.export(module.file, name).meanings)

    def _find_export(self, module: str, name: str, is_attribute: bool) -> Export:
        found = super()._find_export(module, name, is_attribute)
        for file, wanted in found.trail:
            lazy = self.outline(file).members.get("__getattr__")
            if lazy and not found.meanings and (is_attribute or file != module):
                # A lazy import may give whatever has that name in the package.
                others = [one for one in sorted(self.files.paths) if one.startswith(file.rpartition("/")[0])]
                found.meanings.extend(lazy)
                found.meanings.extend(
                    one for other in others for one in self.outline(other).members.get(wanted, ())
                )
        return found
