"""cargo nextest, which runs each test as a process and quotes the output of those that fail."""

import re

from agentsensors._runs.model import Failure, Run
from agentsensors._runs.outcomes import counts_in, unfinished, verdict_of
from agentsensors._runs.runners.cargo import read_panic
from agentsensors._runs.runners.spans import blocks, read_each

# `  TRY 2 FAIL [ 0.004s] (3/9) binary test`, of which the try and the counter may be missing.
_STATUS = r" {1,12}+(?:TRY \d++ )?([A-Z][A-Z +-]{2,11}) \[[ \d.>]++s\] (?:\([ \d/─]++\) )?\S++ (.++)"
_START = re.compile(rf"\n(?:(?:─++\n)? Nextest run ID | ++Starting \d++ tests? across |{_STATUS})")
_SUMMARY = re.compile(
    r"\n(?:[─-]++\n)? ++Summary \[[ \d.]++s\] (?P<unrun>\d++/)?\d++ tests? run: (?P<counts>.*+)"
    rf"(?P<listed>(?:\n{_STATUS})*)(?:\nerror: test run failed)?"
)
_HEADING = re.compile(rf"\n(?:{_STATUS}| ++Cancell?ing due to .*+)")
# Each test's process repeats cargo's own lines around the panic.
_HARNESS = re.compile(
    r"\n(?: *+(?:stdout|stderr|output) ─++|(?:-++|─++) .*+|running 1 test|test .* \.\.\. (?:FAILED)?$"
    r"|test result: .*+|failures:(?:\n    \S++$)?)",
    re.MULTILINE,
)
_RETRIED = re.compile(rf"\n ++TRY \d++ .*+(?:\n(?!{_STATUS}| ++Summary \[).*+)*")
_PASSING = ("PASS", "LEAK", "FLAKY")
_NO_OUTCOME = ("SKIP", "SLOW", "START", "RETRY", "DELAY", "TERMINATING")


def read(text: str, exit_code: int | None) -> Run | None:
    return read_each(text, _START, _SUMMARY, _read_one)


def without_expected(text: str) -> str:
    """The tries of a test that passed in the end, each with the output that it quotes."""
    return _RETRIED.sub("", text)


def _read_one(text: str, summary: re.Match[str] | None) -> Run:
    # By name, so that a retry replaces the try before it.
    outcomes = {test: (status, "") for status, test in _HEADING.findall(summary["listed"] if summary else "")}
    for heading, body in blocks(text, _HEADING):
        if heading[1] and heading[1] not in _NO_OUTCOME:
            outcomes[heading[2]] = heading[1], body
    passed_tests = [test for test, (status, _) in outcomes.items() if status in _PASSING]
    failures = [
        _failure(test, status, body)
        for test, (status, body) in outcomes.items()
        if status not in _PASSING + _NO_OUTCOME
    ]
    if summary is None:
        return unfinished("nextest", text, failures, passed_tests=passed_tests)
    counts = counts_in(summary["counts"])
    failed = sum(counts.get(word, 0) for word in ("failed", "timed out", "exec failed"))
    is_interrupted = "due to interrupt" in text or (summary["unrun"] and not failed)
    return Run(
        "nextest",
        verdict_of(finished=not is_interrupted, failed=failed, ran=counts.get("passed")),
        passed=counts.get("passed", 0),
        failed=failed,
        skipped=counts.get("skipped", 0),
        failures=failures,
        passed_tests=passed_tests,
        partial=bool(summary["unrun"]),
    )


def _failure(test: str, status: str, output: str) -> Failure:
    report = _HARNESS.sub("", output.replace("\n    ", "\n") if " ───" in output else output)
    return read_panic(test, report if report.strip() else status)
