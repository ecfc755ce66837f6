"""Whether a Python one-liner only reads. Everything that it names must be on a list."""
# ruff: noqa: SIM905 (lists of so many names read better as text)

import ast
import builtins

from agentsensors._effects.shell.rules import LOOK, TESTS, Use
from agentsensors._effects.shell.words import is_literal
from agentsensors._text.syntax import parse_python

_LONGEST = 10_000
_GIVE_TEXT = ("read", "read_text", "decode", "strip", "rstrip", "lower", "replace")
_FACTS = ("__version__", "__file__", "VERSION")


_MODULES = (
    "ast collections csv datetime decimal fractions functools glob hashlib importlib.metadata itertools json "
    "math os os.path pathlib platform pprint re statistics string sys textwrap time tomllib yaml base64 "
    "configparser difflib inspect shutil site sysconfig unicodedata"
).split()
_BUILTINS = (
    "abs all any bin bool bytes chr dict dir divmod enumerate filter float format frozenset hex int "
    "isinstance iter len list map max min next ord pow print range repr reversed round set sorted str sum "
    "tuple type zip Exception KeyError OSError SyntaxError ValueError"
).split()
# `replace`, `remove`, `copy` and `write` are missing because paths and `os` have them too.
_ATTRIBUTES = (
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
).split()


def use_of(code: str) -> Use | None:
    """Asking a module for its version runs that module, so it is trusted as far as a test run is."""
    if len(code) > _LONGEST or not is_literal(code):
        return None
    try:
        nodes = list(ast.walk(parse_python(code)))
    except SyntaxError:
        return None
    # A name that the code binds is its own, unless it could still mean a builtin, as in `exec = exec`.
    own = set(map(_bound, nodes)) - {*dir(builtins), "__builtins__"}
    harmless = set(map(_harmless_function, nodes))
    if all(node in harmless or _is_listed(node, own) for node in nodes):
        return LOOK
    asked = {getattr(node.value, "id", "") for node in nodes if isinstance(node, ast.Attribute)}
    return TESTS if all(_asks_version(node, asked) for node in nodes) else None


def _asks_version(node: ast.AST, asked: set[str]) -> bool:
    match node:
        case ast.alias(name=name, asname=alias):
            return name == "sys" or (alias or name) in asked
        case ast.Attribute(value=ast.Name(id=module), attr=name):
            return name in _FACTS or (module == "sys" and name in ("version", "executable"))
        case ast.Call(func=function):
            return isinstance(function, ast.Name) and function.id == "print"
    return isinstance(node, ast.Module | ast.Import | ast.Expr | ast.Name | ast.Load | ast.Constant)


def _bound(node: ast.AST) -> str:
    match node:
        case (
            ast.Name(id=name, ctx=ast.Store())
            | ast.arg(arg=name)
            | ast.ExceptHandler(name=str(name))
            | ast.FunctionDef(name=name)
        ):
            return name
        case ast.alias(name=name, asname=alias):
            return alias or name.partition(".")[0]
    return ""


def _harmless_function(node: ast.AST) -> ast.expr | None:
    """The function of a call that opens to read, replaces in text, or compiles code and throws it away."""
    match node:
        case ast.Call(func=ast.Name(id="open")) if _only_reads(node, node.args[1:]):
            return node.func
        case ast.Call(func=ast.Attribute(attr="open")) if _only_reads(node, node.args):
            return node.func
        case ast.Call(func=ast.Attribute(attr="replace", value=ast.Call(func=ast.Attribute(attr=maker)))) if (
            maker in _GIVE_TEXT
        ):
            return node.func
        case ast.Expr(value=ast.Call(func=ast.Name(id="compile") as function)):
            return function
    return None


def _only_reads(call: ast.Call, modes: list[ast.expr]) -> bool:
    named = [one.value for one in call.keywords if one.arg not in ("encoding", "errors", "newline")]
    is_spread = any(isinstance(argument, ast.Starred) for argument in call.args)
    return not is_spread and all(
        isinstance(one, ast.Constant) and one.value in ("r", "rb", "rt") for one in modes + named
    )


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
