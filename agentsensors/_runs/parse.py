"""Finds which runners wrote a text, and holds their verdict against all else that is known."""

import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from types import ModuleType

import attrs

from agentsensors._runs.cleaning import streams, with_label
from agentsensors._runs.model import Run, Runner, python_failure
from agentsensors._runs.outcomes import combine, is_green, with_refusal
from agentsensors._runs.signs import failure_lines_in, signs

_MAX_LENGTH = 256 * 2**20
_END_LENGTH = 4 * 2**20
# The readers that are not in a module of their own name.
_MODULES = {"nextest": "cargo", "tap": "node", "junit": "reports", "json_reports": "reports"}
_KILLED = (124, 130, 134, 137, 139, 143)  # timeout(1), then 128 and a signal's number

# The last words of a command that ran the tests, or of a check beside them. A pipe hides their exit code.
_WRAPPER_FAILED = (
    r"(?m)^(?:\S{1,99}+ ){0,2}?"  # the label of a stream
    r"(?:g?make(?:\[\d+\])?: \*\*\* .*Error \d|  evaluation failed :\(|nox > Session \S+ failed"
    r"|npm (?:ERR!|error) |\W?ELIFECYCLE| ?ERR_PNPM_|error Command failed with exit code| ?ERROR  run failed"
    r"|ERROR task failed|##\[error\]Process completed with exit|.{0,200} exited with code [1-9]"
    r"|Node\.js v\d|ERROR: Coverage for .* does not meet|Coverage failure: )"
)
# Python prints the same above an error that it ignores as it shuts down.
_TRACEBACK = r"(?m)^(?!Exception ignored).*\n(Traceback \(most recent call last\):)"
_LAUNCHER = (
    r'\n(?:  File "[^"\n]{0,400}?(?:(?P<pytest>_pytest.config)|(?P<unittest>unittest.(?:loader|main)\.py)'
    r"|django.(?:core.management|test.runner|__init__))|SystemCheckError: )"
)
# All the tracebacks of a chain, or the report of Django's system checks.
_FATAL_ERROR = (
    r"(\nSystemCheckError: (?s:.*?)(?:\nSystem check identified \d.*+|\Z)"
    r"|\nTraceback \(most recent call last\):(?s:.*)\n  File .*+(?:\n.++)*)"
)
# What agents' hosts put in place of the output that they drop, such as "[312 lines truncated]".
_AFTER_A_CUT = 2_000_000  # far more than a host that cuts a log keeps of its end
_CUT_WORDS = ("truncated", "elided")
_CUT_MARK = re.compile(
    r"\d (?:characters|chars|tokens|lines|bytes) \w++$|(?<!Full )\b[Oo]utput (?:was )?\w++$"
)


def parse_run(text: str, exit_code: int | None = None, *, runners: Iterable[Runner] = ()) -> Run | None:
    """Read the output of a test command.

    Args:
        text: The output as it came, with any colour, line ends and line prefixes.
        exit_code: The command's status. With any but 0, the verdict is never `"passed"`.
        runners: Your own readers, in any order. Each gets the whole text, and the built-in ones then read
            what all of them left as `other_output`.

    Returns:
        The run, or all the runs in the text as one. `None` if the text is no test run, or if its runs are
        green but it has a line that tells of a failure, which none of them explains. A Rust compile error and
        a crash of Django at start-up count as runs, though other commands print the same. `pytest -qq` prints
        no counts, so it has `"passed"` only with an exit code.
    """
    unread = 0
    if len(text) > _MAX_LENGTH:
        unread = len(text) - 2 * _END_LENGTH
        text = f"{text[:_END_LENGTH]}\n{text[-_END_LENGTH:]}"
    runners = tuple(runners)
    runs, around, readings = [], [], []
    for label, stream in streams(text).items():
        own, stream = _read_with(runners, stream, exit_code)
        built_in, rest = _read_built_in(stream, exit_code)
        runs += [*own, *built_in.values()]
        readings.append((stream, built_in, rest))
        around.append(with_label(label, rest))
    if not (read := combine(runs, around)):
        text = "\n" + "\n".join(around)
        if launcher := re.search(_LAUNCHER, text):  # a Python runner died before it printed anything
            return with_refusal(launcher.lastgroup or "django", _FATAL_ERROR, None, text, python_failure)
        return None
    run = _held_against(_noting_gaps(read, text[-_AFTER_A_CUT:], unread), exit_code)
    if is_green(read):
        lines = [line for reading in readings for line in _unexplained(*reading)]
        # Once the exit code has made the verdict red, it is enough that the report will show those lines.
        if lines and (is_green(run) or not all(line in run.other_output for line in lines[:100])):
            return None
    return run


def _read_with(runners: Sequence[Runner], text: str, exit_code: int | None) -> tuple[list[Run], str]:
    """The runs that the user's readers find, and the lines that none of them claims."""
    found = dict.fromkeys(run for runner in runners if (run := runner(text, exit_code)))
    runs = sorted(found, key=lambda run: (run.runner, repr(run), run.other_output))
    if not runs:
        return [], text
    first, *others = (run.other_output.split("\n") for run in runs)
    left = set(first).intersection(*others)
    return runs, "\n".join(line for line in first if line in left)


def _read_built_in(text: str, exit_code: int | None) -> tuple[dict[str, Run], str]:
    """Each run by its reader's name, and the text that none claims.

    The first runner to show reads first, since its tests may print the output of others.
    """
    runs: dict[str, Run] = {}
    tried: frozenset[str] = frozenset()
    # A leading document whose code fences quote test runs is set apart.
    text, start = "\n" + text, 0
    while (sign := signs().search(text, start)) and text.count("\n```", start, sign.start()) % 2:
        if (closing := text.find("\n```", sign.start())) < 0:
            break
        start = closing + len("\n```")
    quoted, text = text[:start], text[start:]

    while sign := signs(tried).search(text):
        name = str(sign.lastgroup)
        tried |= {name}
        read = getattr(_module(name), f"read_{name}")
        # Only pytest can leave out its summary, and then needs the exit code to tell that it ended.
        if run := read(text, exit_code) if name == "pytest" else read(text):
            text = "\n" + run.other_output
            # After `pytest --junitxml=r.xml; cat r.xml`, the report is the same run again.
            last = next(reversed(runs.values()), None)
            if (
                last
                and _MODULES.get(name) == "reports"
                and (last.verdict, last.passed) == (run.verdict, run.passed)
            ):
                run = max(
                    runs.popitem()[1], run, key=lambda one: sum(len(each.frames) for each in one.failures)
                )
            runs[name] = run
    return runs, (quoted + text).lstrip("\n")


def _module(reader: str) -> ModuleType:
    return import_module(f"agentsensors._runs.runners.{_MODULES.get(reader, reader)}")


def _unexplained(text: str, readers: Iterable[str], outside_runs: str) -> list[str]:
    """The lines that tell of a failure, but for those that the readers of a green text expect in it."""
    # Passing tests often log a traceback. One outside every run is a command that crashed.
    crashes = re.findall(_TRACEBACK, "\n" + outside_runs)
    if not failure_lines_in(text):
        return crashes
    for name in readers:
        text = getattr(_module(name), "without_expected", str)("\n" + text)
    return failure_lines_in(text) + crashes


def _noting_gaps(run: Run, text: str, unread: int) -> Run:
    """The run with a note on what its log lacks. It is not green if the gap may hide a whole run."""
    # A parent of failed subtests may be counted without being named, so only a wide gap tells.
    if run.failures and run.broken > 2 * len(run.failures):
        note = (
            f"The log names only {len(run.failures)} of {run.broken} failures. Keep it whole to see the rest."
        )
        run = attrs.evolve(run, notes=(*run.notes, note))
    words = (found for word in _CUT_WORDS for found in re.finditer(word, text))
    cuts = [word.end() for word in words if _CUT_MARK.search(text, word.start() - 24, word.end())]
    if unread:
        note = f"The log is over the size limit, so {unread:,} characters in its middle were not read."
    elif not cuts:
        return run
    elif text[max(cuts) :].rstrip().count("\n") > 1:  # the end is there, and with it the runner's own verdict
        return attrs.evolve(run, notes=(*run.notes, "Part of the log was cut out."), partial=True)
    else:
        note = "The end of the output was cut off."
    if is_green(run):
        run = attrs.evolve(run, verdict="incomplete")
    return attrs.evolve(run, notes=(note, *run.notes), partial=True)


def _held_against(run: Run, exit_code: int | None) -> Run:
    verdict = run.verdict
    if is_green(run) and run.broken:
        verdict, note = "failed", "The summary is green, but the log shows failures."
    elif exit_code and verdict == "passed":
        verdict = "incomplete" if exit_code < 0 or exit_code in _KILLED else "failed"
        note = f"The log shows no failed test, but the command exited with {exit_code}."
    elif exit_code == 0 and verdict in ("failed", "error"):
        note = "The exit code is 0 although the run did not pass; a pipe or a later command may hide it."
    elif verdict == "passed" and re.search(_WRAPPER_FAILED, run.other_output):
        verdict, note = "failed", "The log shows no failed test, but a check or a command around them failed."
    else:
        return run
    return attrs.evolve(run, verdict=verdict, notes=(note, *run.notes))
