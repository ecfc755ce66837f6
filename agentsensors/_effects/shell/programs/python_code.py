"""Whether a Python one-liner only reads. Everything that it names must be on a list."""

import ast
import builtins
from collections.abc import Iterator
from typing import Literal

from agentsensors._text.syntax import parse_python

_LONGEST = 10_000
_FACTS = ("__version__", "__file__", "VERSION")


def _names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


_MODULES = _names(
    "ast collections csv datetime decimal fractions functools glob hashlib importlib.metadata itertools json "
    "math os os.path pathlib platform pprint re statistics string sys textwrap time tomllib yaml base64 "
    "configparser difflib inspect shutil site sysconfig unicodedata"
)
_BUILTINS = _names(
    "abs all any bin bool bytes chr dict dir divmod enumerate filter float format frozenset hex int "
    "isinstance iter len list map max min next ord pow print range repr reversed round set sorted str sum "
    "tuple type zip Exception KeyError OSError SyntaxError ValueError"
)
# `replace`, `remove`, `copy` and `write` are missing because paths and `os` have them too.
_ATTRIBUTES = _names(
    "__version__ __file__ __name__ __doc__ version version_info executable path prefix platform argv stdin "
    "exit python_version machine metadata environ getenv getcwd listdir walk sep join exists isfile isdir "
    "basename dirname abspath relpath splitext getsize Path cwd name stem suffix parent parts glob rglob "
    "iterdir is_file is_dir resolve read_text read_bytes stat st_size read readline readlines load loads "
    "dumps safe_load reader DictReader fieldnames parse dump unparse literal_eval body lineno end_lineno "
    "FunctionDef AsyncFunctionDef ClassDef Import ImportFrom module names keys values items get append "
    "extend add update sort index count split splitlines strip lstrip rstrip startswith endswith lower "
    "upper find format encode decode search match findall finditer sub group groups Counter defaultdict "
    "most_common pprint Decimal Fraction quantize sqrt floor ceil pi log mean median datetime date now "
    "today isoformat strftime time sha256 md5 hexdigest stdout stderr relative_to as_posix compile "
    "fullmatch escape start end title ljust rjust zfill isdigit setdefault b64decode b64encode ConfigParser "
    "sections unified_diff getsource signature which get_paths getsitepackages timedelta weekday strptime "
    "fromisoformat ROUND_HALF_UP ROUND_HALF_EVEN Call Name Attribute Assign Constant func id attr args arg "
    "value targets get_docstring"
)


def kind_of(code: str) -> Literal["look", "test", "unknown"]:
    """Asking a module for its version runs that module, so it is trusted as far as a test run is."""
    if len(code) > _LONGEST:
        return "unknown"
    try:
        nodes = list(ast.walk(parse_python(code)))
    except SyntaxError:
        return "unknown"
    if _only_reads(nodes):
        return "look"
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    asked = {one.value.id for one in attributes if isinstance(one.value, ast.Name)}
    if all(_asks_version(node, asked) for node in nodes):
        return "test"
    return "unknown"


def _asks_version(node: ast.AST, asked: set[str]) -> bool:
    match node:
        case ast.alias(name=name, asname=alias):
            return name == "sys" or (alias or name) in asked
        case ast.Attribute(value=ast.Name(id=module), attr=name):
            return name in _FACTS or (module == "sys" and name in ("version", "executable"))
        case ast.Call(func=function):
            return isinstance(function, ast.Name) and function.id == "print"
    return isinstance(node, ast.Module | ast.Import | ast.Expr | ast.Name | ast.Load | ast.Constant)


def _only_reads(nodes: list[ast.AST]) -> bool:
    # A name that the code binds is its own, unless it could still mean a builtin, as in `exec = exec`.
    own = {name for node in nodes for name in _bound(node)} - {*dir(builtins), "__builtins__"}
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    harmless = {call.func for call in calls if _opens_to_read(call) or _replaces_text(call)}
    harmless |= set(_syntax_checks(nodes))
    return all(node in harmless or _is_listed(node, own) for node in nodes)


def _bound(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.ExceptHandler(name=str(name)):
            return [name]
        case ast.FunctionDef(name=name):
            return [name]
        case ast.alias(name=name, asname=alias):
            return [alias or name.partition(".")[0]]
    return []


def _opens_to_read(call: ast.Call) -> bool:
    match call.func:
        case ast.Name(id="open"):
            after_path = call.args[1:]
        case ast.Attribute(attr="open"):
            after_path = call.args
        case _:
            return False
    modes = [
        *after_path,
        *(one.value for one in call.keywords if one.arg not in ("encoding", "errors", "newline")),
    ]
    is_spread = any(isinstance(argument, ast.Starred) for argument in call.args)
    return not is_spread and all(
        isinstance(one, ast.Constant) and one.value in ("r", "rb", "rt") for one in modes
    )


def _replaces_text(call: ast.Call) -> bool:
    match call.func:
        case ast.Attribute(attr="replace", value=ast.Call(func=ast.Attribute(attr=maker))):
            return maker in ("read", "read_text", "decode", "strip", "rstrip", "lower", "replace")
    return False


def _syntax_checks(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    """Each `compile` whose code is thrown away."""
    for node in nodes:
        match node:
            case ast.Expr(value=ast.Call(func=ast.Name(id="compile") as name)):
                yield name


def _is_listed(node: ast.AST, own: set[str]) -> bool:
    match node:
        case ast.Import(names=names):
            return all(one.name in _MODULES for one in names)
        case ast.ImportFrom(module=module, names=names):
            return module in _MODULES and all(one.name in _ATTRIBUTES for one in names)
        case ast.Name(id=name):
            return name in own or name in _BUILTINS
        case ast.Attribute(attr=name):
            return name in _ATTRIBUTES
    return not isinstance(node, ast.ClassDef | ast.Match)
