"""unittest, and Django's runner, which is built on it."""

import re
from collections import Counter

from agentsensors._runs.frames import captured
from agentsensors._runs.model import Failure, Phase, Run, python_failure
from agentsensors._runs.outcomes import (
    Summary,
    blocks,
    count_unloaded,
    counted,
    output_tail,
    printed,
    read_each,
    requested,
    unfinished,
    up_to,
)

# Django prints these to standard output and the tests to standard error, so in a pipe they come out of
# order, even after the summary. They tell nothing of where a run starts or ends.
_DJANGO = (
    r"\n(?:(?:Creating|Using existing|Destroying|Preserving|Cloning) test database|Found \d+ test\(s\)"
    r"|System check identified no|Testing against Django|Importing application|Skipping setup of unused"
    r"|Operations to perform:|Synchronizing apps without|Running migrations:"
    r"| ++(?:Synchronize unmigrated|Apply all migrations|Creating table"
    r"|Running deferred SQL|No migrations to)"
    r"|  Applying \S+\.\.\. OK).*+"
)
_NAME = r"(\w++) \(([\w.]++)\)"
# A test's line under -v, with the first line of its docstring; or the dots; or the first failure.
_START = (
    rf"\n(?:{_NAME}(?:\n.*)? \.\.\.(?!\S)|[.FEsxu]++(?:\n?\Z|\n(?:[-=]{{70}}|Std(?:out|err):))"
    rf"|={{70}}\n[A-Z ]++: |(?:FAIL|ERROR): {_NAME}|Slowest test durations\n)"
)
# grep drops the blank line between the two lines of the summary, and `tail -1` drops the first.
_SUMMARY = (
    r"\n(?:(?:-{70}\n)?Ran (\d{1,9}) tests? in [\d.]++s\n++|(?=FAILED \([a-z ]++=\d))"
    r"(OK|FAILED|NO TESTS RAN)(?: \((.*)\)|(?=\n)|\Z)"
)
# `tail` may have cut off the rule above the first heading.
_HEADING = (
    r"(?:\n={70}|\A(?=(?:\n.++){1,2}?\n-{70}\nTraceback))\n(FAIL|ERROR|UNEXPECTED SUCCESS): (.*+)"
    r"(?:(?:\n(?!={70}).*+)??\n-{70})?"
)
_DURATIONS = r"\nSlowest test durations\n-{70}(?:\n\d.*+)*"
# What the runner itself prints as tests run. Under -v, a test's first print follows its name on the line.
_PROGRESS = (
    rf"(?m)\n(?:[.FEsxu]++$|(?:.* \.\.\. )?(?:ok|FAIL|ERROR|skipped '.*+|expected failure)$"
    rf"| *+{_NAME}(?:$| (?!\.\.\. ).*+))|(?<=\n){_NAME} \.\.\. "
)
_PASSED = rf"\n{_NAME}(?:\n.*)? \.\.\. ok\b"
_MARKS = r"\n([.FEsxu]++)\Z"
_VERBOSE_PASS = r"(?m)(?:\n| \.\.\. )ok$"
_BUFFERED = r"\n\nStd(?:out|err):\n"
_FIXTURES: dict[str, Phase] = {
    "setUpClass": "setup",
    "setUpModule": "setup",
    "tearDownClass": "teardown",
    "tearDownModule": "teardown",
}


def read_unittest(text: str) -> Run | None:
    return read_each(re.sub(_DJANGO, "", text), _START, _SUMMARY, _read_one)


def _read_one(text: str, summary: Summary) -> Run:
    durations = "".join(re.findall(_DURATIONS, text))
    text = re.sub(_DURATIONS, "", text)
    failures = [_failure(heading, body) for heading, body in blocks(text, _HEADING)]
    opening = up_to(_HEADING, text)
    passed_tests = [_dotted(*name) for name in re.findall(_PASSED, opening)]
    if summary is None:
        notes = []
        if opening.rstrip().endswith("\nKeyboardInterrupt"):
            stopped = python_failure(opening[opening.rfind("Traceback (most") :], "")
            notes = [f"KeyboardInterrupt at {stopped.file}:{stopped.line}"]
        return unfinished("unittest", opening, failures, notes, passed_tests=passed_tests)
    counts = Counter(
        {name: int(count) for name, count in re.findall(r"(\w[a-z ]*+)=(\d{1,9})", summary[3] or "")}
    )
    ran, skipped = int(summary[1] or 0), counts["skipped"]
    bad = counts["failures"] + counts["errors"] + counts["unexpected successes"]
    # Subtests count once each among the failures, and a failed class fixture is not among the tests run.
    tests = {failure.test.partition(" ")[0] for failure in failures if failure.phase in ("call", "collect")}
    unsuccessful = len(tests) if len(failures) >= bad else bad
    passed = max(ran - skipped - counts["expected failures"] - unsuccessful, 0)
    if skipped:  # a skipped class or module is not among the tests run either, so the progress knows better
        shown = captured(re.search(_MARKS, opening)).count(".") or len(re.findall(_VERBOSE_PASS, opening))
        passed = max(passed, min(shown, ran - unsuccessful))
    if "\nStdout:\n" in opening:  # -b repeats it under each failure
        opening = ""
    return counted(
        "unittest",
        {"failed": counts["failures"], "skipped": skipped},
        failures,
        has_failed=summary[2] == "FAILED" and not 0 < bad <= count_unloaded(failures),
        ran=passed or ran > skipped,
        passed=passed if summary[1] else None,
        errors=counts["errors"],
        notes=printed(re.sub(_PROGRESS, "", opening), ran) + requested(durations.split("\n")),
        passed_tests=passed_tests,
    )


def _failure(heading: re.Match[str], body: str) -> Failure:
    test = re.sub(f"^{_NAME}", lambda name: _dotted(*name.groups()), heading[2])
    if heading[1] == "UNEXPECTED SUCCESS":
        return Failure(test, message="Unexpected success: the test is marked as an expected failure.")
    phase = _FIXTURES.get(heading[2].partition(" ")[0], "call")
    if "unittest.loader._FailedTest" in heading[2]:
        test, phase = heading[2].partition(" ")[0], "collect"
    traceback, *output = re.split(_BUFFERED, body.partition("\n" + "-" * 70)[0])
    return python_failure(traceback, test, phase, output_tail("\n".join(output)))


def _dotted(method: str, owner: str) -> str:
    # Before Python 3.11, the brackets hold only the class.
    return f"{owner.removesuffix(f'.{method}')}.{method}"
