"""Programs that run something else.

The command that a wrapper runs is judged in its own right. A script may do anything, so of the interpreters
only a few modules and one-liners are known to read.
"""

import re
from itertools import takewhile

from agentsensors._effects.shell.programs.toolchains import test_script
from agentsensors._effects.shell.rules import (
    LISTS,
    LOOK,
    SILENT,
    UNKNOWN,
    Arguments,
    Program,
    Stream,
    Use,
    Wrapper,
    in_place,
    parsed,
    rewrites_some,
    runs,
    split,
    table,
    unknown,
)
from agentsensors._effects.shell.session import is_harmless
from agentsensors._effects.shell.words import ANYTHING, NAME, SEVERAL, Words, is_literal, is_unknown

# The gate puts this before a line. Middleware further in must still see what the line does.
_SANDBOX_LAUNCHER = "/agentsensors/_gate/landlock.py"
_PYTHON_FLAGS = r"-[BEIOPSbdqsuv]+|-[WX].+"
_PYTHON_CLUSTER = r"(?s)-[BEIOPSbdqsuv]*([cm])(.*)"  # as in `-Bc CODE` or `-mpytest`
_ALSO_PROGRAMS = frozenset(
    "pytest pip mypy ruff black isort flake8 pylint pyflakes pycodestyle pydocstyle pyright bandit vulture "  # noqa: SIM905
    "tox nox autopep8 yapf autoflake pipdeptree uv poetry coverage agentsensors".split()
)
# A match, a substitution, or a few words of a statement that prints. No `e` flag, and no code in a pattern.
_PERL_PRINTING = (
    r"(?>(?:\s+|(?:s/(?>(?:[^/\\]|\\.)*)|m?)/(?>(?:[^/\\]|\\.)*)/[gimsx]*+(?!\w)"
    r"|(?:print|say|if|unless|while|and|or|not|next|last|exit|chomp|length|eof|close ARGV)\b"
    r'|"[^"]*"|\$(?:[._&]|\d|ARGV\b|F\[-?\d+\])|\d+|\.\.|[<>=!]=|[=!]~|&&|\|\||[;,.()!>]|<(?=[ \d]))*)'
)
# Perl runs code inside a string or a pattern at `@{...}`, `${...}`, `(?{...})` and a computed index.
_PERL_INTERPOLATED_CODE = r"[@$][\w:]*(?:->)?\{|\(\?\??\{|\(\*\{|[@$][\w:]+(?:->)?\[(?!-?\d+\])"
# Prints a part of a JSON file or of `process`. It calls nothing else, and assigns nothing.
_NODE_PRINTING = (
    r"(?>(?:(?:console\.log|JSON\.stringify|Object\.keys)\()*)"
    r"""(?:require\((['"])[\w./@-]+\.json\1\)|process)[\w.]*+(?>(?:, ?null, ?\d|\))*);?"""
)
# The scripts that switch to a virtual environment, or that make `conda activate` and `nvm use` work.
_ACTIVATION = r"(?:\A|bin/)activate\Z|/profile\.d/(?:conda|mamba)\.sh\Z|/nvm\.sh\Z"
_XARGS_VALUED = "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"
_XARGS_FLAGS = "-0 -r -t -x -i -l -e --null --no-run-if-empty --verbose --replace --max-lines"


def _python(words: Words, stdin: Stream) -> Use:
    if words and (joined := re.fullmatch(_PYTHON_CLUSTER, words[0])) and len(words[0]) > 2:
        return runs(["python", f"-{joined[1]}", *filter(None, [joined[2]]), *words[1:]])
    match words:
        case ["-W" | "-X", _, *rest]:
            return runs(["python", *rest])
        case [flag, *rest] if re.fullmatch(_PYTHON_FLAGS, flag):
            return runs(["python", *rest])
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
    return test_script(words, stdin) or unknown(*words[:2])


def _python_code(code: str) -> Use:
    from agentsensors._effects.shell.programs.python_code import use_of  # it needs `ast`

    return use_of(code) or unknown("with this code")


@parsed("-e -E -I", attached="-i -F -M -m -x", in_order=True)
def _perl(arguments: Arguments) -> Use:
    scripts = arguments.values("-e -E")
    if arguments.has("-i"):
        return in_place(arguments.operands if scripts else arguments.operands[1:], arguments.value("-i"))
    code = ";".join(scripts)
    # With -n or -p, a file name that holds `|` or `>` is opened as a command or for writing.
    is_odd = any(re.search("[|>]", file) for file in arguments.operands)
    is_odd |= any(len(separator) > 2 for separator in arguments.values("-F"))  # a longer one may hold code
    if is_odd or not scripts or arguments.other_than("-e -E -n -p -l -a -w -F -0 -7"):
        return UNKNOWN
    if (
        is_literal(code)
        and re.fullmatch(_PERL_PRINTING, code)
        and not re.search(_PERL_INTERPOLATED_CODE, code)
    ):
        return LOOK
    return unknown("with this code")


def _node(words: Words, stdin: Stream) -> Use:
    match words:
        case ["-v"] | ["-c" | "--check", _]:
            return LOOK
        case ["-p" | "-e" | "-pe" | "--print" | "--eval", code] if re.fullmatch(_NODE_PRINTING, code):
            return LOOK
    return unknown(*words[:1])


def _env(words: Words, stdin: Stream) -> Use:
    use = Wrapper("-i -0 --ignore-environment --null", valued="-u --unset", folder="-C --chdir")(words, stdin)
    command = use.commands[0] if use.commands else []
    settings = [word.partition("=") for word in takewhile(lambda word: "=" in word, command)]
    use = use._replace(commands=runs(command[len(settings) :]).commands)
    if unsafe := [name for name, _, value in settings if not is_harmless(name, value)]:
        return use.doubted(f"{unsafe[0]}=")
    return use


def _command(words: Words, stdin: Stream) -> Use:
    if split(words, in_order=True).has("-v -V"):
        return LISTS
    return Wrapper("-p")(words, stdin)


def _uv_run(words: Words, stdin: Stream) -> Use:
    flags = (
        "-m -q --module --quiet --frozen --locked --no-sync --offline --no-project --active --isolated "
        "--all-extras --all-groups --all-packages --dev --no-dev"
    )
    valued = "-p --python --with --extra --group --package --project"
    use = Wrapper(flags, valued=valued, folder="--directory")(words, stdin)
    if use.commands and split(words, f"{valued} --directory", in_order=True).has("-m --module"):
        return use._replace(commands=(["python", "-m", *use.commands[0]],))
    return use


def _agentsensors_run(words: Words, stdin: Stream) -> Use:
    """Its own options only shape the output. Without `--`, only a command that comes first can be told."""
    if "--" in words and words[0].startswith("-"):
        return runs(words[words.index("--") + 1 :])
    return Wrapper()(words, stdin)


@parsed("--source --rcfile --include --omit --data-file", in_order=True)
def _coverage_run(arguments: Arguments) -> Use:
    """It leaves a data file, and hands the rest of its arguments to Python."""
    module = ["-m"] if arguments.has("-m --module") else []
    return runs(["python", *module, *arguments.operands]).doubted()


@parsed(_XARGS_VALUED, only=_XARGS_FLAGS, attached="-i -l -e", in_order=True)
def _xargs(arguments: Arguments) -> Use:
    stdin = arguments.stdin
    item = ANYTHING if arguments.find("-a --arg-file") else stdin.as_word
    command = arguments.operands or ["echo"]
    if arguments.find("-I -i --replace"):
        return runs([word.replace(arguments.value("-I -i --replace") or "{}", item) for word in command])
    if stdin.pattern and item != ANYTHING:
        return runs([*command, item])
    if item == NAME and stdin.text and not is_unknown(stdin.text) and not arguments.options:
        return runs([*command, *stdin.text.split()])
    return runs([*command, SEVERAL + NAME] if item == NAME else [*command, ANYTHING, ANYTHING])


def _shell(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-o", in_order=True)
    if flag := arguments.other_than("-c -l -e -u -x -v -n -s -o --login --noprofile --norc --posix"):
        return unknown(flag)
    if arguments.has("-n"):  # checks the syntax and runs nothing
        return UNKNOWN if any(word.startswith("+") for word in arguments.operands) else LOOK
    if arguments.has("-c") and arguments.operands:
        return SILENT._replace(script=arguments.operands)
    if stdin.text is not None and not arguments.operands:
        return SILENT._replace(script=[stdin.text])
    return test_script(arguments.operands, stdin) or unknown(*arguments.operands[:1])


def _posix_shell(words: Words, stdin: Stream) -> Use:
    """It has no `[[` or `((`, so it takes a `>` between them for a redirect."""
    use = _shell(words, stdin)
    script = "".join(use.script[:1])
    if ">" in script and re.search(r"\[\[|(?<!\$)\(\(", script):
        return use.doubted("with the syntax of bash")
    return use


def _trap(words: Words, stdin: Stream) -> Use:
    return SILENT._replace(script=split(words, in_order=True).operands[:1])


def _source(words: Words, stdin: Stream) -> Use:
    if words and re.search(_ACTIVATION, words[0]):
        return SILENT
    return unknown(*words[:1])


def _eval(words: Words, stdin: Stream) -> Use:
    return Use("unknown", script=[" ".join(words)])


def _never_harmless(words: Words, stdin: Stream) -> Use:
    """The command is followed only for its targets. On a terminal, `nohup` writes a file of its own."""
    return Wrapper(valued="-u -g")(words, stdin).doubted()


TABLE = table(
    {
        "python": _python,
        "python -m json.tool": Program(valued="--indent", operands=1),
        "python -m: ast, dis, tokenize, tabnanny, site, platform, calendar": Program(),
        "python -m sysconfig": Program(unsafe="--generate-posix-vars"),
        "python -m zipfile|python -m tarfile: -l, -t, --list, --test": Program(only="-v"),
        "python -m compileall": rewrites_some,
        "perl": _perl,
        "perl -v": Program(only="-v", operands=0),
        "node": _node,
        "env": _env,
        "command": _command,
        "xargs": _xargs,
        "bash, zsh, ksh": _shell,
        "sh, dash": _posix_shell,
        "trap": _trap,
        "source, .": _source,
        "eval": _eval,
        "sudo, doas, nohup": _never_harmless,
        "timeout": Wrapper("-v --foreground --preserve-status", valued="-k -s --kill-after --signal", own=1),
        "nice": Wrapper("-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", valued="-n --adjustment"),
        "ionice": Wrapper("-t", valued="-c -n"),
        "stdbuf": Wrapper(valued="-i -o -e --input --output --error"),
        "time": Wrapper("-p -v -l --verbose", valued="-f --format"),
        "exec, busybox, bundle exec, mise exec": Wrapper(),
        "poetry|pipenv|pdm|rye|pixi: run": Wrapper(),
        "xvfb-run": Wrapper("-a -d -l --auto-servernum --auto-display", valued="-n -s -w --server-args"),
        "uv run": _uv_run,
        "agentsensors run": _agentsensors_run,
        "agentsensors filter, ts": Program(),
        "coverage run": _coverage_run,
        "conda|mamba|micromamba: run": Wrapper(
            "--no-capture-output --live-stream", valued="-n -p --name --prefix", folder="--cwd"
        ),
        "npx, bunx, uvx, pipx run, npm exec, pnpm exec, yarn exec": Wrapper("-y --yes --no --no-install"),
    }
)
