"""Test runners. They run the project's code, and are trusted unless an option asks for files."""

import re

import attrs

from agentsensors._effects.shell.rules import (
    LOOK,
    TESTS,
    UNKNOWN,
    Stream,
    Subcommands,
    Use,
    doubt,
    runs,
    split,
    table,
    writes,
    writes_some,
)
from agentsensors._effects.shell.words import Words

# Plugins add options without end, so these two go by what an option's name says.
# With the first kind, a run rewrites the project's own snapshots, fixtures or tests.
_REWRITING_NAME = re.compile(
    r"update|regen|bless|accept|approve|overwrite|rewrite|record|golden|inline-snapshot|-(?:fix|write|init)(?![a-z])",
    re.IGNORECASE,
)
# With the second, it leaves a report or a profile, which may well be outside the project or ignored.
_REPORTING_NAME = re.compile(
    r"save|store|junit|html|xml|cover\w|profile|-(?:cov|json-report|report-log|resultlog|basetemp)(?![a-z])"
    r"|-(?:out|output|log|report|results?)-?(?:file|dir|path)|logfile|destination|alluredir|generate"
    r"|reporter-option",
    re.IGNORECASE,
)
# A project's own runner: Django's `tests/runtests.py`, SymPy's `bin/test`, `./run_tests.sh`, `script/test`.
_OWN_RUNNER = re.compile(
    r"(?:.*/)?(?:run[_-]?tests?(?:\.(?:py|sh))?|(?:bin|scripts?)/(?:doc)?tests?(?:\.(?:py|sh))?)"
)
_TEST_SCRIPT = re.compile(r"(?:tests?|check)(?:[:_-][\w:-]+)?")
_TEST_ENVIRONMENT = re.compile(r"(?:py[\w.-]*|tests?|unit)(?:,(?:py[\w.-]*|tests?|unit))*")


@attrs.frozen
class Runner:
    """A test runner.

    Attributes:
        valued: Flags that take a value.
        unsafe: Flags that may write, beyond those whose names say so.
        clusters: Whether `-ab` is `-a -b`.
    """

    valued: str = ""
    unsafe: str = attrs.field(default="-u", kw_only=True)
    clusters: bool = attrs.field(default=True, kw_only=True)

    def __call__(self, words: Words, stdin: Stream) -> Use:
        # What follows `--` goes to the runner behind a script, as in `npm test -- -u`.
        kept = [word for word in words if word != "--"]
        arguments = split(kept, f"{self.valued} --basetemp", clusters=self.clusters, abbreviates=False)
        options = [(flag, value) for flag, value in arguments.options if not flag.startswith("--no-")]
        unsafe = arguments.find(self.unsafe)
        for flag, _ in options:
            if flag == unsafe == "-u" or _REWRITING_NAME.search(flag):
                return attrs.evolve(writes_some(flag), runs_tests=True)
        if emptied := arguments.values("--basetemp"):  # pytest deletes all that is in this folder
            return Use("unknown", "--basetemp", targets=writes(emptied, how="entry").targets, runs_tests=True)
        culprits = [
            *filter(None, [unsafe]),
            *(flag for flag, value in options if _asks_for_files(flag, value)),
            *(word for word in arguments.operands if word.startswith("@")),  # a file of further options
        ]
        use = Use("unknown", culprits[0]) if culprits else doubt(arguments) or LOOK
        return attrs.evolve(use, runs_tests=True)


def _asks_for_files(flag: str, value: str) -> bool:
    if flag in ("-o", "--override-ini"):
        return bool(re.match(r"addopts=.|log_file|cache_dir", value))
    if flag in ("--reporter", "--reporters"):
        return bool(_REPORTING_NAME.search(value))
    return bool(_REPORTING_NAME.search(flag))


_JAVASCRIPT = Runner("-t -g -c --testNamePattern --grep --reporter", unsafe="-u -O --output --clearCache")


def test_script(words: Words, stdin: Stream) -> Use | None:
    """The use of a project's own test runner, if `words` start with one."""
    if words and _OWN_RUNNER.fullmatch(words[0]):
        return Runner("-k -v -p")(words[1:], stdin)
    return None


def _script(words: Words, stdin: Stream, runner: Runner = _JAVASCRIPT) -> Use:
    """`npm run NAME`, for a name that says it tests."""
    words = [word for word in words if word not in ("-s", "--silent")]
    if not words:
        return LOOK
    if _TEST_SCRIPT.fullmatch(words[0]) and words[0].startswith("test") and not _is_writing_script(words[0]):
        return runner(words[1:], stdin)
    return Use("unknown", words[0])


def _is_writing_script(name: str) -> bool:
    flag = re.sub("[:_]", "-", name)
    return bool(_REWRITING_NAME.search(flag) or _REPORTING_NAME.search(flag)) or "snap" in name


def _make(words: Words, stdin: Stream) -> Use:
    valued = "-C -f --directory --file"
    arguments = split(words, valued, attached="-j")
    dry = "-n -q --dry-run --just-print --question"
    if flag := arguments.other_than(f"{valued} {dry} -j -k -s -p -B --silent --no-print-directory"):
        return Use("unknown", flag)
    if arguments.has(dry):
        return LOOK
    goals = [goal for goal in arguments.operands if not goal.isdigit()]
    if goals and all(_TEST_SCRIPT.fullmatch(goal) and not _is_writing_script(goal) for goal in goals):
        return TESTS
    return Use("unknown", " ".join(goals))


def _tox(words: Words, stdin: Stream) -> Use:
    own = words[: words.index("--")] if "--" in words else words
    arguments = split(own, "-e -s")  # environments such as `format` or `docs` write
    is_test = all(_TEST_ENVIRONMENT.fullmatch(name) for name in arguments.values("-e -s"))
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
        return Runner(unsafe="", clusters=False)(words, stdin)
    return Use("unknown", " ".join(goals))


def _with_init(words: Words, stdin: Stream) -> Use:
    """A runner whose subcommand `init` writes the files of a new setup."""
    if "init" in words:
        return writes_some("init")
    return _JAVASCRIPT(words, stdin)


def _task(words: Words, stdin: Stream) -> Use:
    """A task runner, given a task whose name says that it tests. `-run` may be Go's, and is no `-u`."""
    if words:
        return _script(words, stdin, Runner(clusters=False))
    return UNKNOWN


def _cargo(words: Words, stdin: Stream) -> Use:
    if words and words[0].startswith("+"):  # a toolchain
        return runs(["cargo", *words[1:]])
    return Subcommands("cargo", "-q -v -V --quiet --locked --offline --frozen --list", alone=True)(
        words, stdin
    )


_PYTEST = Runner("-k -m -p -c -o -r -n -W --override-ini", unsafe="--debug --pastebin")

TABLE = table(
    {
        "pytest, py.test": _PYTEST,
        "python -m: unittest, doctest, nose, nose2": Runner("-k -s -p -t"),
        "python manage.py|./manage.py|django-admin|python -m django|hatch: test": Runner("-k -p -v"),
        "jest, ava, jasmine, tap": _JAVASCRIPT,
        "npm|pnpm|yarn|bun|deno|playwright|react-scripts: test": _JAVASCRIPT,
        "npm t, node --test": _JAVASCRIPT,
        "npm|pnpm|yarn|bun: run, run-script": _script,
        "vitest, mocha": _with_init,
        "just, task, rake, mise run, hatch run, composer": _task,
        "go test": Runner(
            "-run -bench -skip", unsafe="-o -c -trace -fuzz -exec -toolexec -mod -u", clusters=False
        ),
        "cargo": _cargo,
        "cargo: test, t, nextest run, nextest list": Runner("-p -j -F -E", unsafe="--config --target-dir"),
        "rspec": Runner("-e -t -f", unsafe="-o --out"),
        "phpunit, vendor/bin/phpunit, ctest, dotnet test, mix test, swift test": Runner(
            unsafe="-O -o --output --output-log --logger --log-teamcity"
        ),
        "make": _make,
        "tox, nox": _tox,
        "mvn, ./mvnw, gradle, ./gradlew": _build_tool,
    }
)
