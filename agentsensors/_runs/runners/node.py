"""node --test, with its spec and dot reporters. Its TAP reporter is read in `tap`."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections.abc import Iterator

from agentsensors._runs.model import Failure, Run
from agentsensors._runs.outcomes import printed, tables, unfinished, verdict_of
from agentsensors._runs.runners.spans import blocks, read_each
from agentsensors._runs.stacks.javascript import read_error

_DURATION = r" \(\d++(?:\.\d++)?ms\)"
# A suite, a test, or the place, source and caret of a syntax error in a file that did not load.
_START = re.compile(rf"\n(?:▶ | *+[✔✖﹣] .*{_DURATION}|\S+:\d++\n.*+\n *+\^++\n\n)")
# The counts, any coverage, and then the failures again, which here have their files.
_SUMMARY = re.compile(
    r"\nℹ tests \d++((?:\nℹ \w++ [\d.]++)*\nℹ duration_ms [\d.]++)(?:\nℹ .*+)*"
    r"(?:\n\n✖ failing tests:((?:\n(?:test at |[✖⚠] | |(?=\n)).*+)*))?"
)
_DOTS = re.compile(r"\n[.X]++\n\nFailed tests:\n")  # this reporter prints no counts
_HEADING = re.compile(
    rf"\n(?: *+([▶✔✖﹣⚠ℹ]) (.+?)(?:{_DURATION})?( # .*+)?$|test at (.+):\d++:\d++)", re.MULTILINE
)
_UNINDENTED = re.compile(r"\n(?![▶✔✖﹣⚠])(?:\S| ++ℹ ).*+")
_FILE = re.compile(r"\S+\.[cm]?[jt]sx?")
_UNCAUGHT = re.compile(
    r"\n((?:\S++\n.*+\n *+\^++\n++)?\w*Error\b.*+(?:\n(?!Node\.js v).*+){0,60})\nNode\.js v"
)
_GATE = re.compile(r"\n[ℹ#] (Error: [\d.]++% \w++ coverage does not meet.*+)")
_TO_DO = re.compile(r"\n *+✖ (?:failing tests:|.*ms\) # .*+)")
_ONLY_A_PARENT = re.compile(r"'?\d+ subtests? failed")


def read(text: str, exit_code: int | None) -> Run | None:
    if (dots := _DOTS.search(text)) and not _SUMMARY.search(text):
        failures = list(_failures(text[dots.end() :]))
        return Run("node", "failed", failures=failures, other_output=text[: dots.start()])
    return read_each(text, _START, _SUMMARY, _read_one)


def without_expected(text: str) -> str:
    """A test that is marked as a to-do may fail."""
    return _TO_DO.sub("", text)


def _read_one(text: str, summary: re.Match[str] | None) -> Run:
    failures = with_load_errors(list(_failures((summary and summary[2]) or text)), text)
    if summary is None:
        return unfinished("node", text, failures)
    counts = {word: int(count) for word, count in re.findall(r"ℹ (\w++) (\d{1,9})\n", summary[1])}
    passed_tests = [heading[2] for heading in _HEADING.finditer(text) if heading[1] == "✔"]
    output = "".join(_UNINDENTED.findall(text))
    return node_run("node", counts, failures, passed_tests, output=output, ending=summary[0])


def node_run(
    name: str,
    counts: dict[str, int],
    failures: list[Failure],
    passed_tests: list[str],
    *,
    output: str,
    ending: str,
) -> Run:
    """The run for the counts that node's reporters end with. A failed gate is named in that `ending`."""
    gates = _GATE.findall(ending)
    unloaded = sum(failure.phase == "collect" for failure in failures)
    failed = max(counts.get("fail", 0) + counts.get("cancelled", 0) - unloaded, 0)
    return Run(
        name,
        verdict_of(
            failed=failed or len(failures) > unloaded or gates, broken=unloaded, ran=counts.get("pass")
        ),
        passed=counts.get("pass", 0),
        failed=failed,
        errors=unloaded,
        skipped=counts.get("skipped", 0),
        failures=failures,
        # A load error is that output.
        notes=[*gates, *printed("" if unloaded else output, counts.get("pass", 0) + failed), *tables(ending)],
        passed_tests=passed_tests,
    )


def with_load_errors(failures: list[Failure], output: str) -> list[Failure]:
    """A file that cannot load only says "test failed". Its error is among what the processes printed."""
    errors = iter(_UNCAUGHT.findall(output))
    return [
        read_error(error, failure.test, "collect", file=failure.test)
        if _FILE.fullmatch(failure.test[-200:]) and (error := next(errors, None))
        else failure
        for failure in failures
    ]


def _failures(text: str) -> Iterator[Failure]:
    file, parents = None, set()
    for heading, body in blocks(text, _HEADING):
        mark, name, directive, declared = heading.groups()
        file = declared or file
        if mark == "▶":
            parents.add(name)
        elif mark == "✖" and not directive and name != "failing tests:":
            failure = read_error(body, name, file=file)
            if not _ONLY_A_PARENT.match(failure.message) and (failure.message or name not in parents):
                yield failure
