"""Interpreters. A script may do anything, so only a few modules and one-liners are known to read."""

import re

from agentsensors._effects.shell.programs.runners import test_script
from agentsensors._effects.shell.rules import (
    LOOK,
    TESTS,
    UNKNOWN,
    Program,
    Stream,
    Use,
    doubt,
    runs,
    split,
    table,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import SEVERAL, Words, is_literal

# The gate puts this before a line. Middleware further in must still see what the line does.
_SANDBOX_LAUNCHER = "/agentsensors/_gate/landlock.py"
_PYTHON_FLAGS = re.compile(r"-[BEIOPSbdqsuv]+|-[WX].+")
_PYTHON_CLUSTER = re.compile(r"-[BEIOPSbdqsuv]*([cm])(.*)", re.DOTALL)  # as in `-Bc CODE` or `-mpytest`
_ALSO_PROGRAMS = frozenset(
    "pytest pip mypy ruff black isort flake8 pylint pyflakes pycodestyle pydocstyle pyright bandit vulture "  # noqa: SIM905
    "tox nox autopep8 yapf autoflake pipdeptree uv poetry coverage agentsensors".split()
)
# A match, a substitution, or a few words of a statement that prints. No `e` flag, and no code in a pattern.
_PERL_PRINTING = re.compile(
    r"(?>(?:\s+|(?:s/(?>(?:[^/\\]|\\.)*)|m?)/(?>(?:[^/\\]|\\.)*)/[gimsx]*+(?!\w)"
    r"|(?:print|say|if|unless|while|and|or|not|next|last|exit|chomp|length|eof|close ARGV)\b"
    r'|"[^"]*"|\$(?:[._&]|\d|ARGV\b|F\[-?\d+\])|\d+|\.\.|[<>=!]=|[=!]~|&&|\|\||[;,.()!>]|<(?=[ \d]))*)'
)
# Perl runs code inside a string or a pattern at `@{...}`, `${...}`, `(?{...})` and a computed index.
_PERL_INTERPOLATED_CODE = re.compile(r"[@$][\w:]*(?:->)?\{|\(\?\??\{|\(\*\{|[@$][\w:]+(?:->)?\[(?!-?\d+\])")
# Prints a part of a JSON file or of `process`. It calls nothing else, and assigns nothing.
_NODE_PRINTING = re.compile(
    r"(?>(?:(?:console\.log|JSON\.stringify|Object\.keys)\()*)"
    r"""(?:require\((['"])[\w./@-]+\.json\1\)|process)[\w.]*+(?>(?:, ?null, ?\d|\))*);?"""
)


def _python(words: Words, stdin: Stream) -> Use:
    skipped = 0
    while skipped < len(words) and (
        _PYTHON_FLAGS.fullmatch(words[skipped]) or words[skipped] in ("-W", "-X")
    ):
        skipped += 2 if words[skipped] in ("-W", "-X") else 1
    if skipped:
        return runs(["python", *words[skipped:]])
    if words and (joined := _PYTHON_CLUSTER.fullmatch(words[0])) and len(words[0]) > 2:
        return runs(["python", f"-{joined[1]}", *filter(None, [joined[2]]), *words[1:]])
    match words:
        case ["-V" | "-VV" | "-h"]:
            return LOOK
        case ["-m", module, *rest] if module in _ALSO_PROGRAMS:
            return runs([module, *rest])
        case ["-c", code, *_]:
            return _python_code(code)
        case [] | ["-", *_] if stdin.text is not None:
            return _python_code(stdin.text)
        case [script, *rest] if script.endswith(_SANDBOX_LAUNCHER) and "--" in rest:
            return runs(rest[rest.index("--") + 1 :])
        case ["-m", module, *_]:
            return Use("unknown", f"-m {module}")
    return test_script(words, stdin) or Use("unknown", " ".join(words[:1]))


def _python_code(code: str) -> Use:
    from agentsensors._effects.shell.programs.python_code import kind_of  # it needs `ast`

    kind = kind_of(code) if is_literal(code) else "unknown"
    return {"look": LOOK, "test": TESTS}.get(kind, Use("unknown", "with this code"))


def _perl(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-e -E -I", attached="-i -F -M -m -x", in_order=True)
    scripts = arguments.values("-e -E")
    if arguments.has("-i"):
        files, suffix = arguments.operands, arguments.values("-i")[-1]
        if not scripts:
            files = files[1:]
        return writes([*files, *(file + suffix for file in files if SEVERAL not in file)], "-i")
    if list(words) == ["-v"]:
        return LOOK
    code = ";".join(scripts)
    # With -n or -p, a file name that holds `|` or `>` is opened as a command or for writing.
    is_odd = any(re.search("[|>]", file) for file in arguments.operands)
    is_odd |= any(len(separator) > 2 for separator in arguments.values("-F"))  # a longer one may hold code
    if is_odd or not scripts or arguments.other_than("-e -E -n -p -l -a -w -F -0 -7"):
        return UNKNOWN
    if is_literal(code) and _PERL_PRINTING.fullmatch(code) and not _PERL_INTERPOLATED_CODE.search(code):
        return doubt(arguments) or LOOK
    return Use("unknown", "with this code")


def _node(words: Words, stdin: Stream) -> Use:
    match words:
        case ["-v"] | ["-c" | "--check", _]:
            return LOOK
        case ["-p" | "-e" | "-pe" | "--print" | "--eval", code] if _NODE_PRINTING.fullmatch(code):
            return LOOK
    return Use("unknown", " ".join(words[:1]))


TABLE = table(
    {
        "python": _python,
        "python -m json.tool": Program(valued="--indent", operands=1),
        "python -m: ast, dis, tokenize, tabnanny, site, platform, calendar": Program(),
        "python -m sysconfig": Program(unsafe="--generate-posix-vars"),
        "python -m zipfile|python -m tarfile: -l, -t, --list, --test": Program(only="-v"),
        "python -m compileall": lambda words, stdin: writes_some(),
        "perl": _perl,
        "node": _node,
    }
)
