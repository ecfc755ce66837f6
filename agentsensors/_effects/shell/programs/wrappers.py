"""Programs that run another command, which is then judged in its own right."""

import re
from itertools import takewhile

import attrs

from agentsensors._effects.shell.programs.runners import test_script
from agentsensors._effects.shell.rules import (
    LOOK,
    NAMES,
    SILENCE,
    UNKNOWN,
    Stream,
    Use,
    looks,
    runs,
    split,
    table,
)
from agentsensors._effects.shell.session import is_harmless
from agentsensors._effects.shell.words import ANYTHING, NAME, SEVERAL, Words, is_unknown

# The scripts that switch to a virtual environment, or that make `conda activate` and `nvm use` work.
_ACTIVATION = re.compile(r"(?:\A|bin/)activate\Z|/profile\.d/(?:conda|mamba)\.sh\Z|/nvm\.sh\Z")
_XARGS_VALUED = "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"
_XARGS_FLAGS = "-0 -r -t -x -i -l -e --null --no-run-if-empty --verbose --replace --max-lines"


@attrs.frozen
class _Wrapper:
    """Runs what follows its options and its `own` operands. Any flag that is not listed is unknown."""

    flags: str = ""
    valued: str = attrs.field(default="", kw_only=True)
    folder: str = attrs.field(default="", kw_only=True)
    own: int = attrs.field(default=0, kw_only=True)

    def __call__(self, words: Words, stdin: Stream) -> Use:
        arguments = split(words, f"{self.valued} {self.folder}", in_order=True, abbreviates=False)
        use = runs(arguments.operands[self.own :], *arguments.values(self.folder))
        flag = arguments.other_than(f"{self.flags} {self.valued} {self.folder}")
        if flag:
            return attrs.evolve(use, kind="unknown", culprit=flag)
        return use


def _env(words: Words, stdin: Stream) -> Use:
    use = _Wrapper("-i -0 --ignore-environment --null", valued="-u --unset", folder="-C --chdir")(
        words, stdin
    )
    command = use.commands[0] if use.commands else []
    settings = [word.partition("=") for word in takewhile(lambda word: "=" in word, command)]
    use = attrs.evolve(use, commands=runs(command[len(settings) :]).commands)
    if unsafe := [name for name, _, value in settings if not is_harmless(name, value)]:
        return attrs.evolve(use, kind="unknown", culprit=f"{unsafe[0]}=")
    if use.commands or use.kind != "look":
        return use
    return LOOK


def _command(words: Words, stdin: Stream) -> Use:
    if split(words, in_order=True).has("-v -V"):
        return looks(NAMES)
    return _Wrapper("-p")(words, stdin)


def _uv_run(words: Words, stdin: Stream) -> Use:
    flags = (
        "-m -q --module --quiet --frozen --locked --no-sync --offline --no-project --active --isolated "
        "--all-extras --all-groups --all-packages --dev --no-dev"
    )
    valued = "-p --python --with --extra --group --package --project"
    use = _Wrapper(flags, valued=valued, folder="--directory")(words, stdin)
    if use.commands and split(words, f"{valued} --directory", in_order=True).has("-m --module"):
        return attrs.evolve(use, commands=(["python", "-m", *use.commands[0]],))
    return use


def _agentsensors_run(words: Words, stdin: Stream) -> Use:
    """Its own options only shape the output. Without `--`, only a command that comes first can be told."""
    if "--" in words and words[0].startswith("-"):
        return runs(words[words.index("--") + 1 :])
    return _Wrapper()(words, stdin)


def _coverage_run(words: Words, stdin: Stream) -> Use:
    """It leaves a data file, and hands the rest of its arguments to Python."""
    arguments = split(words, "--source --rcfile --include --omit --data-file", in_order=True)
    module = ["-m"] if arguments.has("-m --module") else []
    return attrs.evolve(runs(["python", *module, *arguments.operands]), kind="unknown")


def _xargs(words: Words, stdin: Stream) -> Use:
    arguments = split(words, _XARGS_VALUED, attached="-i -l -e", in_order=True)
    if flag := arguments.other_than(f"{_XARGS_VALUED} {_XARGS_FLAGS}"):
        return Use("unknown", flag)
    item = ANYTHING if arguments.find("-a --arg-file") else stdin.as_word
    command = arguments.operands or ["echo"]
    if placeholders := arguments.values("-I -i --replace"):
        return runs([word.replace(placeholders[-1] or "{}", item) for word in command])
    if stdin.pattern and item != ANYTHING:
        return runs([*command, item])
    if item == NAME and stdin.text and not is_unknown(stdin.text) and not arguments.options:
        return runs([*command, *stdin.text.split()])
    return runs([*command, SEVERAL + NAME] if item == NAME else [*command, ANYTHING, ANYTHING])


def _shell(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-o", in_order=True)
    if flag := arguments.other_than("-c -l -e -u -x -v -n -s -o --login --noprofile --norc --posix"):
        return Use("unknown", flag)
    if arguments.has("-n"):  # checks the syntax and runs nothing
        if any(word.startswith("+") for word in arguments.operands):
            return UNKNOWN
        return LOOK
    if arguments.has("-c") and arguments.operands:
        return Use("look", output=SILENCE, script=arguments.operands)
    if stdin.text is not None and not arguments.operands:
        return Use("look", output=SILENCE, script=[stdin.text])
    return test_script(arguments.operands, stdin) or Use("unknown", " ".join(arguments.operands[:1]))


def _posix_shell(words: Words, stdin: Stream) -> Use:
    """It has no `[[` or `((`, so it takes a `>` between them for a redirect."""
    use = _shell(words, stdin)
    script = use.script[0] if use.script else ""
    if ">" in script and re.search(r"\[\[|(?<!\$)\(\(", script):
        return attrs.evolve(use, kind="unknown", culprit="with the syntax of bash")
    return use


def _trap(words: Words, stdin: Stream) -> Use:
    return Use("look", output=SILENCE, script=split(words, in_order=True).operands[:1])


def _source(words: Words, stdin: Stream) -> Use:
    is_activation = words and _ACTIVATION.search(words[0])
    if is_activation:
        return looks(SILENCE)
    return Use("unknown", " ".join(words[:1]))


def _eval(words: Words, stdin: Stream) -> Use:
    return Use("unknown", script=[" ".join(words)])


def _never_harmless(words: Words, stdin: Stream) -> Use:
    """The command is followed only for its targets. On a terminal, `nohup` writes a file of its own."""
    return attrs.evolve(_Wrapper(valued="-u -g")(words, stdin), kind="unknown")


TABLE = table(
    {
        "env": _env,
        "command": _command,
        "xargs": _xargs,
        "bash, zsh, ksh": _shell,
        "sh, dash": _posix_shell,
        "trap": _trap,
        "source, .": _source,
        "eval": _eval,
        "sudo, doas, nohup": _never_harmless,
        "timeout": _Wrapper("-v --foreground --preserve-status", valued="-k -s --kill-after --signal", own=1),
        "nice": _Wrapper("-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", valued="-n --adjustment"),
        "ionice": _Wrapper("-t", valued="-c -n"),
        "stdbuf": _Wrapper(valued="-i -o -e --input --output --error"),
        "time": _Wrapper("-p -v -l --verbose", valued="-f --format"),
        "exec, busybox, bundle exec, mise exec": _Wrapper(),
        "poetry|pipenv|pdm|rye|pixi: run": _Wrapper(),
        "xvfb-run": _Wrapper("-a -d -l --auto-servernum --auto-display", valued="-n -s -w --server-args"),
        "uv run": _uv_run,
        "agentsensors run": _agentsensors_run,
        "agentsensors filter, ts": lambda words, stdin: LOOK,
        "coverage run": _coverage_run,
        "conda|mamba|micromamba: run": _Wrapper(
            "--no-capture-output --live-stream", valued="-n -p --name --prefix", folder="--cwd"
        ),
        "npx, bunx, uvx, pipx run, npm exec, pnpm exec, yarn exec": _Wrapper("-y --yes --no --no-install"),
    }
)
