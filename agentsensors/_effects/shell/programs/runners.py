"""Test runners. They run the project's code, and are trusted unless an option asks for files."""

import re

import attrs

from agentsensors._effects.shell.rules import (
    LOOK,
    TESTS,
    UNKNOWN,
    Arguments,
    Stream,
    Use,
    Wrapper,
    parsed,
    runs,
    split,
    table,
    unknown,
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
_REPORTING_VALUE = re.compile(
    rf"(?:-o|--override-ini) (?:addopts=.|log_file|cache_dir)|--reporters? .*(?i:{_REPORTING_NAME.pattern})"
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
    unsafe: str = "-u"
    clusters: bool = True

    def __call__(self, words: Words, stdin: Stream) -> Use:
        # What follows `--` goes to the runner behind a script, as in `npm test -- -u`.
        kept = [word for word in words if word != "--"]
        rule = parsed(f"{self.valued} --basetemp", clusters=self.clusters, abbreviates=False)(self._judge)
        return attrs.evolve(rule(kept, stdin), runs_tests=True)

    def _judge(self, arguments: Arguments) -> Use:
        options = [(flag, value) for flag, value in arguments.options if not flag.startswith("--no-")]
        unsafe = arguments.find(self.unsafe)
        for flag, value in options:
            if flag == unsafe == "-u" or _REWRITING_NAME.search(flag):
                return writes_some(flag)
            if _REPORTING_NAME.search(flag) or _REPORTING_VALUE.match(f"{flag} {value}"):
                unsafe = unsafe or flag
        if unsafe := unsafe or next((word for word in arguments.operands if word.startswith("@")), None):
            # `@` starts a file of further options. pytest deletes all that is in its `--basetemp`.
            return Use("unknown", unsafe, targets=writes(arguments.values("--basetemp"), how="entry").targets)
        return LOOK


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
    if words[0].startswith("test") and _only_tests(words[0]):
        return runner(words[1:], stdin)
    return unknown(words[0])


def _only_tests(script: str) -> bool:
    """Whether a script's name says that it tests, and not that it writes."""
    flag = re.sub("[:_]", "-", script)
    may_write = _REWRITING_NAME.search(flag) or _REPORTING_NAME.search(flag) or "snap" in script
    return bool(_TEST_SCRIPT.fullmatch(script)) and not may_write


@parsed("-C -f --directory --file", attached="-j")
def _make(arguments: Arguments) -> Use:
    dry = "-n -q --dry-run --just-print --question"
    if flag := arguments.other_than(
        f"{dry} -C -f --directory --file -j -k -s -p -B --silent --no-print-directory"
    ):
        return unknown(flag)
    if arguments.has(dry):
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
        return Runner(unsafe="", clusters=False)(words, stdin)
    return unknown(*goals)


def _with_init(words: Words, stdin: Stream) -> Use:
    """A runner whose subcommand `init` writes the files of a new setup."""
    return writes_some("init") if "init" in words else _JAVASCRIPT(words, stdin)


def _task(words: Words, stdin: Stream) -> Use:
    """A task runner, given a task whose name says that it tests. `-run` may be Go's, and is no `-u`."""
    if words:
        return _script(words, stdin, Runner(clusters=False))
    return UNKNOWN


def _cargo(words: Words, stdin: Stream) -> Use:
    if words and words[0].startswith("+"):  # a toolchain
        return runs(["cargo", *words[1:]])
    return Wrapper("-q -v -V --quiet --locked --offline --frozen --list", program="cargo")(words, stdin)


_PYTEST = Runner("-k -m -p -c -o -r -n -W --override-ini", unsafe="--debug --pastebin")

TABLE = table(
    {
        "pytest, py.test": _PYTEST,
        "python -m: unittest, doctest, nose, nose2": Runner("-k -s -p -t"),
        "python manage.py|./manage.py|django-admin|python -m django|hatch: test": Runner("-k -p -v"),
        "jest, ava, jasmine, tap, npm t, node --test": _JAVASCRIPT,
        "npm|pnpm|yarn|bun|deno|playwright|react-scripts: test": _JAVASCRIPT,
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
