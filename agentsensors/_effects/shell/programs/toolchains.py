"""A project's tools: linters and formatters in their checking modes, package managers, and test runners.

Test runners run the project's code, and are trusted unless an option asks for files.
"""

import re
from itertools import pairwise
from typing import Any

import attrs

from agentsensors._effects.shell.rules import (
    LOOK,
    TESTS,
    UNKNOWN,
    Arguments,
    Program,
    Rule,
    Stream,
    Use,
    Wrapper,
    parsed,
    rewrites,
    rewrites_some,
    runs,
    split,
    table,
    unknown,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import Words

OTHER_PROGRAMS = frozenset({"cmake", "javac", "psql", "wget", "coverage", "pre-commit", "hatch", "watch"})
"""Known only to answer `--version` and `--help`."""

_CHECKING_ONLY = re.compile(r"-E|-fsyntax-only|-pedantic|-(?:std=|[IDU])[^\0]*|-W[\w=-]+|[^-@\0].*")
_RUFF_VALUED = (
    "--select --ignore --extend-select --exclude --config --line-length --target-version --output-format"
)
# Plugins add options without end, so these two go by what an option's name says.
# With the first kind, a run rewrites the project's own snapshots, fixtures or tests.
_REWRITING_NAME = (
    r"(?i)update|regen|bless|accept|approve|overwrite|rewrite|record|golden|inline-snapshot"
    r"|-(?:fix|write|init)(?![a-z])"
)
# With the second, it leaves a report or a profile, which may well be outside the project or ignored.
_REPORTING_NAME = re.compile(
    r"save|store|junit|html|xml|cover\w|profile|-(?:cov|json-report|report-log|resultlog|basetemp)(?![a-z])"
    r"|-(?:out|output|log|report|results?)-?(?:file|dir|path)|logfile|destination|alluredir|generate"
    r"|reporter-option",
    re.IGNORECASE,
)
_REPORTING_VALUE = (
    rf"(?:-o|--override-ini) (?:addopts=.|log_file|cache_dir)|--reporters? .*(?i:{_REPORTING_NAME.pattern})"
)
# A project's own runner: Django's `tests/runtests.py`, SymPy's `bin/test`, `./run_tests.sh`, `script/test`.
_OWN_RUNNER = r"(?:.*/)?(?:run[_-]?tests?(?:\.(?:py|sh))?|(?:bin|scripts?)/(?:doc)?tests?(?:\.(?:py|sh))?)"
_DRY_RUN = "-n -q --dry-run --just-print --question"  # of make
_TEST_SCRIPT = r"(?:tests?|check)(?:[:_-][\w:-]+)?"
_TEST_ENVIRONMENT = re.compile(r"(?:py[\w.-]*|tests?|unit)(?:,(?:py[\w.-]*|tests?|unit))*")


def _ruff_check(words: Words, stdin: Stream) -> Use:
    comments = "--add-noqa --add-ignore"
    unsafe = comments if "--diff" in words else f"{comments} --fix --fix-only"
    arguments = split(words, f"{_RUFF_VALUED} --cache-dir", abbreviates=False)
    if any("fix" in setting for setting in arguments.values("--config")):
        return rewrites(arguments)
    rule = Program(
        valued=_RUFF_VALUED,
        outputs="-o --output-file --cache-dir",
        unsafe=unsafe,
        otherwise=rewrites,
        style="exact",
    )
    return rule(words, stdin)


def _isort(words: Words, stdin: Stream) -> Use:
    # Its old flags have one dash and several letters, so `-ac` is `--atomic` and not `-a -c`.
    spelled_out = [f"-{word}" if re.fullmatch("-[a-z]{2,}", word) else word for word in words]
    checks = "--check --check-only -c --diff --df --stdout -d --show-config"
    return _formatter(needs=checks, valued="--profile -p -l -a")(spelled_out, stdin)


def _formatter(valued: str = "", **flags: Any) -> Rule:
    """Rewrites its operands unless it `needs` a flag and has it, or when it has an `unsafe` one."""
    rule = Program(valued=f"--config {valued}", otherwise=rewrites, **flags)
    return lambda words, stdin: rule([word for word in words if word != "--"], stdin)


def _mypy(words: Words, stdin: Stream) -> Use:
    flags = [word.partition("=")[0] for word in words if word.startswith("--")]
    # Each of its many kinds of report and of statistics has a flag that names where to write it.
    outputs = [flag for flag in flags if flag.endswith(("-report", "-stats"))]
    rule = Program(unsafe="--install-types", outputs=" ".join(["--cache-dir", "--junit-xml", *outputs]))
    return rule(words, stdin)


def _tsc(words: Words, stdin: Stream) -> Use:
    lowered = [word.lower() for word in words]
    checks = "-noemit -showconfig -listfilesonly -v"
    for flag, value in pairwise(lowered):
        if value in ("false", "null") and "-" + flag.lstrip("-") in checks.split():
            return unknown(f"with {flag} turned off")
    unsafe = "-init -b -build -i -incremental -composite -generatetrace -tsbuildinfofile -generatecpuprofile"
    return Program(needs=checks, unsafe=unsafe, style="go")(lowered, stdin)


def _compiler(words: Words, stdin: Stream) -> Use:
    if {"-E", "-fsyntax-only"}.intersection(words) and all(map(_CHECKING_ONLY.fullmatch, words)):
        return LOOK
    return writes(split(words, "-o").values("-o")).doubted()


def _cargo_check(words: Words, stdin: Stream) -> Use:
    if "--fix" in words:
        return writes_some("--fix")
    return Program(unsafe="--config --target-dir --timings")(words, stdin)


@attrs.frozen
class RunnerRule:
    """A test runner.

    Attributes:
        valued: Flags that take a value.
        unsafe: Flags that may write, beyond those whose names say so.
        clusters: Whether `-ab` is `-a -b`.
    """

    valued: str = ""
    unsafe: str = "-u"
    clusters: bool = True

    def __call__(self, words: Words, stdin: Stream) -> Use:
        # What follows `--` goes to the runner behind a script, as in `npm test -- -u`.
        kept = [word for word in words if word != "--"]
        rule = parsed(f"{self.valued} --basetemp", clusters=self.clusters, abbreviates=False)(self._judge)
        return rule(kept, stdin)._replace(runs_tests=True)

    def _judge(self, arguments: Arguments) -> Use:
        options = [(flag, value) for flag, value in arguments.options if not flag.startswith("--no-")]
        unsafe = arguments.find(self.unsafe)
        for flag, value in options:
            if flag == unsafe == "-u" or re.search(_REWRITING_NAME, flag):
                return writes_some(flag)
            if _REPORTING_NAME.search(flag) or re.match(_REPORTING_VALUE, f"{flag} {value}"):
                unsafe = unsafe or flag
        if unsafe := unsafe or next((word for word in arguments.operands if word.startswith("@")), None):
            # `@` starts a file of further options. pytest deletes all that is in its `--basetemp`.
            return Use("unknown", unsafe, targets=writes(arguments.values("--basetemp"), how="entry").targets)
        return LOOK


_JAVASCRIPT = RunnerRule("-t -g -c --testNamePattern --grep --reporter", unsafe="-u -O --output --clearCache")


def test_script(words: Words, stdin: Stream) -> Use | None:
    """The use of a project's own test runner, if `words` start with one."""
    if words and re.fullmatch(_OWN_RUNNER, words[0]):
        return RunnerRule("-k -v -p")(words[1:], stdin)
    return None


def _script(words: Words, stdin: Stream, runner: RunnerRule = _JAVASCRIPT) -> Use:
    """`npm run NAME`, for a name that says it tests."""
    words = [word for word in words if word not in ("-s", "--silent")]
    if not words:
        return LOOK
    if words[0].startswith("test") and _only_tests(words[0]):
        return runner(words[1:], stdin)
    return unknown(words[0])


def _only_tests(script: str) -> bool:
    """Whether a script's name says that it tests, and not that it writes."""
    flag = re.sub("[:_]", "-", script)
    may_write = re.search(_REWRITING_NAME, flag) or _REPORTING_NAME.search(flag) or "snap" in script
    return bool(re.fullmatch(_TEST_SCRIPT, script)) and not may_write


@parsed(
    "-C -f --directory --file", only=f"{_DRY_RUN} -j -k -s -p -B --silent --no-print-directory", attached="-j"
)
def _make(arguments: Arguments) -> Use:
    if arguments.has(_DRY_RUN):
        return LOOK
    goals = [goal for goal in arguments.operands if not goal.isdigit()]
    if goals and all(map(_only_tests, goals)):
        return TESTS
    return unknown(*goals)


def _tox(words: Words, stdin: Stream) -> Use:
    own = words[: words.index("--")] if "--" in words else words
    arguments = split(own, "-e -s")  # environments such as `format` or `docs` write
    is_test = all(map(_TEST_ENVIRONMENT.fullmatch, arguments.values("-e -s")))
    if (
        not is_test
        or set(arguments.operands) - {"run", "r"}
        or arguments.other_than("-e -s -q -v -p -l --current-env")
    ):
        return UNKNOWN
    return _PYTEST(words[len(own) :], stdin)


def _build_tool(words: Words, stdin: Stream) -> Use:
    """Maven and Gradle, which take several goals."""
    goals = split(words, "-pl -tests -f -p", clusters=False).operands
    if goals and all(goal.rpartition(":")[2] == "test" for goal in goals):
        return RunnerRule(unsafe="", clusters=False)(words, stdin)
    return unknown(*goals)


def _with_init(words: Words, stdin: Stream) -> Use:
    """A runner whose subcommand `init` writes the files of a new setup."""
    return writes_some("init") if "init" in words else _JAVASCRIPT(words, stdin)


def _task(words: Words, stdin: Stream) -> Use:
    """A task runner, given a task whose name says that it tests. `-run` may be Go's, and is no `-u`."""
    if words:
        return _script(words, stdin, RunnerRule(clusters=False))
    return UNKNOWN


def _cargo(words: Words, stdin: Stream) -> Use:
    if words and words[0].startswith("+"):  # a toolchain
        return runs(["cargo", *words[1:]])
    return Wrapper("-q -v -V --quiet --locked --offline --frozen --list", program="cargo")(words, stdin)


_PYTEST = RunnerRule("-k -m -p -c -o -r -n -W --override-ini", unsafe="--debug --pastebin")


# No option makes these write.
_ONLY_LOOK = (
    "ruff: rule, config, linter, version, analyze graph",
    "pyflakes, pycodestyle, pydocstyle, vulture, shellcheck, yamllint, hadolint, pipdeptree",
    "uv: python list, python find, tool list, cache dir",
    "poetry: show, check, env info, env list",
    "conda|mamba|micromamba: list, info, env list, activate, deactivate",
    "pyenv: versions, version, which, activate, shell",
    "npm|pnpm|yarn: ls, list, view, info, outdated, why, root, config get, config list",
    "npm: ll, explain, show, prefix, query, search, pkg get",
    "cargo: tree, metadata, version, locate-project, pkgid, search, verify-project",
    "rustup: show, toolchain list",
    "gem: list, env",
    "dpkg-query",
    "brew: list, info",
    "docker|podman: ps, images, logs, inspect, version, info, image ls, container ls, compose ps, "
    "compose logs",
)
TABLE = table(
    {
        **dict.fromkeys(_ONLY_LOOK, Program()),
        "ruff check": _ruff_check,
        "ruff format": _formatter(needs="--check --diff", valued=_RUFF_VALUED),
        "black": _formatter(needs="--check --diff -c --code", valued="-l -t --line-length --exclude"),
        "isort": _isort,
        "autopep8, yapf, autoflake, docformatter, clang-format": _formatter(unsafe="-i --in-place"),
        "prettier": _formatter(unsafe="-w --write --cache"),
        "eslint, stylelint": _formatter(
            valued="-c -f --ext --format --rule --suppress-rule",
            unsafe="--fix --init --cache --suppress-all --suppress-rule --prune-suppressions",
            outputs="-o --output-file",
        ),
        "codespell": _formatter(valued="-L -S", unsafe="-w -i --write-changes --interactive"),
        "rustfmt, cargo fmt": _formatter(needs="--check", unsafe="--print-config"),
        "gofmt, goimports, gofumpt, shfmt": Program(
            unsafe="-w -write -cpuprofile", otherwise=rewrites, style="go"
        ),
        "mypy": _mypy,
        "tsc": _tsc,
        "pyright, basedpyright": Program(unsafe="--createstub --writebaseline"),
        "flake8": Program(outputs="--output-file"),
        "pylint": Program(unsafe="--output --init-hook --output-format", style="exact"),
        "bandit": Program(outputs="-o --output"),
        "golangci-lint run": Program(only="-v --timeout"),
        "pip": Wrapper("-q -v -V --disable-pip-version-check --no-cache-dir --isolated", program="pip"),
        "pip|uv pip: list, show, freeze, check, tree, inspect, debug, index versions, config list, "
        "config get, cache dir, cache list, cache info": Program(unsafe="--log --log-file --local-log"),
        "uv tree": Program(needs="--frozen --locked"),
        "uv lock": Program(needs="--check --dry-run --locked"),
        "npm": Wrapper("-s -v --silent", valued="-w --workspace", folder="--prefix", program="npm"),
        "pnpm": Wrapper(
            "-s -r --silent --recursive",
            valued="-F --filter",
            folder="-C --dir",
            program="pnpm",
            alone=UNKNOWN,
        ),
        "yarn": Wrapper("-s --silent", folder="--cwd", program="yarn", alone=UNKNOWN),
        "npm pack": Program(needs="--dry-run", only="--json"),
        "cargo: check, clippy": _cargo_check,
        "cargo fix, go fmt, go fix": rewrites_some,
        "rustc": Program(needs="-V --explain --print", only="-v", operands=1),
        "go: version, doc, list, vet, mod graph, mod why, mod verify": Program(
            unsafe="-mod -toolexec -vettool -fix", style="go"
        ),
        "go env": Program(unsafe="-w -u", style="go"),
        "go mod tidy": Program(needs="-diff", style="go"),
        "java|ruby|php: -v, -V, -version": Program(only="-v", operands=0),
        "ruby -c, php -l": Program(only="-w"),
        "gcc, g++, cc, clang": _compiler,
        "bundle: list, show, info": Program(only="--paths --name-only"),
        "apt: list, show, search, policy": Program(only="--installed --upgradable -a"),
        "apt-cache: show, search, policy, depends, rdepends": Program(only="-n"),
        "dpkg: -l, -L, -s, -S, --list, --listfiles, --status": Program(only="--no-pager"),
        "kubectl: get, describe, logs, explain, version": Program(
            unsafe="--profile --profile-output --log-file"
        ),
        "pytest, py.test": _PYTEST,
        "python -m: unittest, doctest, nose, nose2": RunnerRule("-k -s -p -t"),
        "python manage.py|./manage.py|django-admin|python -m django|hatch: test": RunnerRule("-k -p -v"),
        "jest, ava, jasmine, tap, npm t, node --test": _JAVASCRIPT,
        "npm|pnpm|yarn|bun|deno|playwright|react-scripts: test": _JAVASCRIPT,
        "npm|pnpm|yarn|bun: run, run-script": _script,
        "vitest, mocha": _with_init,
        "just, task, rake, mise run, hatch run, composer": _task,
        "go test": RunnerRule(
            "-run -bench -skip", unsafe="-o -c -trace -fuzz -exec -toolexec -mod -u", clusters=False
        ),
        "cargo": _cargo,
        "cargo: test, t, nextest run, nextest list": RunnerRule(
            "-p -j -F -E", unsafe="--config --target-dir"
        ),
        "rspec": RunnerRule("-e -t -f", unsafe="-o --out"),
        "phpunit, vendor/bin/phpunit, ctest, dotnet test, mix test, swift test": RunnerRule(
            unsafe="-O -o --output --output-log --logger --log-teamcity"
        ),
        "make": _make,
        "tox, nox": _tox,
        "mvn, ./mvnw, gradle, ./gradlew": _build_tool,
    }
)
