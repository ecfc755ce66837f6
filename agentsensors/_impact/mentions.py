"""All that a definition's code may refer to. In doubt, a name means every candidate."""

import ast
import re
from collections import defaultdict
from functools import lru_cache

import attrs

from agentsensors._source.names import Export, Index
from agentsensors._source.outline import Definition, Dotted, dotted, parse_definition, split_attributes

_MAX_STRING = 200
_ALTERING = {"add", "append", "extend", "insert", "register", "setdefault", "update"}
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sdr]|\{[^{}]*\}")
_TEMPLATE_ATTRIBUTE = re.compile(r"[\w\]]\.([A-Za-z_]\w*)")
_MAIN_BLOCK = re.compile(r"^if __name__ == .__main__.:.*(?>(?:\n(?:[ \t#].*|$))*)(?!\nel)", re.MULTILINE)


@attrs.define
class Mentions:
    """What one definition's own code refers to.

    Attributes:
        keywords: The names that a class's header gives by keyword, such as its metaclass.
        calls: The names that it calls.
        on_import: Those that are called when it is defined, such as its decorators.
        alters: The names whose values it may change in place.
        strings: Its short string literals, any of which may name an attribute, a module or a file.
        lookups: Each object whose attributes it gets by a computed name, with a glob for that name.
        loads: Globs for the modules that it imports by a string.
    """

    parameters: list[str] = attrs.Factory(list)
    decorators: list[Dotted] = attrs.Factory(list)
    keywords: list[Dotted] = attrs.Factory(list)
    names: set[Dotted] = attrs.Factory(set)
    calls: set[Dotted] = attrs.Factory(set)
    on_import: set[Dotted] = attrs.Factory(set)
    alters: set[Dotted] = attrs.Factory(set)
    strings: set[str] = attrs.Factory(set)
    lookups: set[tuple[Dotted, str]] = attrs.Factory(set)
    loads: str = ""

    def read(self, nodes: list[ast.AST]) -> set[Dotted]:
        """Take in some code, and return the names that it calls."""
        assigned: dict[str, list[ast.expr]] = defaultdict(list)
        calls = []
        for node in nodes:  # grows as it goes, since generated code can be deeper than Python's stack
            match node:
                case ast.Name() | ast.Attribute():
                    nodes += self._name(node)
                    continue
                case ast.Constant(value=str(text)):
                    self.strings.add(text[:_MAX_STRING])
                    if "{" in text:  # as in "{user.name}", for `str.format` or a template engine
                        self.names.add(("", *_TEMPLATE_ATTRIBUTE.findall(text)))
                case ast.Call():
                    calls.append(node)
                case ast.Assign(targets=[ast.Name(id=variable)]):
                    assigned[variable].append(node.value)
                case ast.Subscript(target, ctx=ast.Store() | ast.Del()) | ast.AugAssign(target):
                    self.alters.add(dotted(target))
                    self.names.add(dotted(target))
                case ast.Global():
                    self.alters.update((name,) for name in node.names)
                case ast.MatchClass():
                    self.names.add(("", *node.kwd_attrs))
            nodes += ast.iter_child_nodes(node)
        for call in calls:
            self._call(call, [assigned.get(getattr(one, "id", ""), [one]) for one in call.args])
        return set(map(dotted, calls))

    def _name(self, node: ast.Name | ast.Attribute) -> list[ast.AST]:
        """Take in a dotted name, and return the expression from which it starts, unless that is a name."""
        name, start = split_attributes(node)
        if isinstance(node.ctx, ast.Load):
            self.names.add(name)
        elif name[1:]:
            self.names.add(name)
            self.alters.add(name)
        if "__dict__" in name:
            self.lookups.add((name[: name.index("__dict__")], "*"))
        return [] if name[0] else [start]

    def _call(self, call: ast.Call, arguments: list[list[ast.expr]]) -> None:
        """`arguments` has the expressions that each may stand for."""
        name = dotted(call)
        owner = dotted(call.args[0]) if call.args else name[:-1]
        match name, arguments:
            case (_, *_, method), _ if method in _ALTERING:
                self.alters.add(name[:-1])
            case ("setattr",), [_, *_]:
                self.alters.add(owner)
            case ("getattr",), [_, values, *_]:
                self.lookups.update((owner, _pattern(one)) for one in values)
            case (*_, "import_module" | "__import__"), [values, *_]:
                self.loads += " ".join(map(_pattern, values))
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
    for node in parse_definition(_MAIN_BLOCK.sub("pass", definition.source)):
        found.decorators += map(dotted, getattr(node, "decorator_list", ()))
        found.keywords += (dotted(one.value) for one in getattr(node, "keywords", ()))
        header: list[ast.AST | None] = [node]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found.parameters = [one.arg for one in ast.walk(node.args) if isinstance(one, ast.arg)]
            found.calls = found.read([*node.body])
            found.names -= {(name,) for name in found.parameters}
            header = [*node.args.defaults, *node.args.kw_defaults]
            if node.decorator_list or node.name == "__init__":  # a framework may act on the annotations
                header = [*node.decorator_list, node.args, node.returns]
        found.on_import.update(found.read([*filter(None, header)]), found.decorators)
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
    """The index as test selection uses it, with every candidate for a name."""

    takes_all = True

    def names_in(self, module: Definition) -> list[str]:
        """All that a module defines or imports."""
        sources = self.top_levels(file for file, _ in self.export(module.file, "*").trail)
        return sorted({name for one in sources for name in (*one.members, *one.imports)} - {"*"})

    def _export(self, module: str, name: str, *, is_attribute: bool = True) -> Export:
        found = super()._export(module, name, is_attribute=is_attribute)
        for file, wanted in found.trail:
            lazy = self.outline(file).module.members.get("__getattr__")
            if lazy and not found.meanings and (is_attribute or file != module):
                # A lazy import may give whatever has that name in the package.
                found.meanings.extend(lazy)
                for other in sorted(self.files.paths):
                    if other.startswith(file.rpartition("/")[0]):
                        found.meanings.extend(self.outline(other).module.members.get(wanted, ()))
        return found
