"""node --test, with its spec reporter. Its TAP reporter is read in `tap`."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections.abc import Iterator

from agentsensors._runs.model import Failure, Run
from agentsensors._runs.outcomes import cut_off, output_tail, printed, verdict_of
from agentsensors._runs.spans import blocks, read_each
from agentsensors._runs.stacks import read_error

_DURATION = r" \(\d++(?:\.\d++)?ms\)"
_START = re.compile(rf"\n(?:▶ | *+[✔✖﹣] .*{_DURATION}|\S+:\d++\n.*+\n *+\^++\n\n)")
_SUMMARY = re.compile(
    r"\nℹ tests \d++((?:\nℹ \w++ [\d.]++)*\nℹ duration_ms [\d.]++)(?:\nℹ .*+)*"
    r"(?:\n\n✖ failing tests:((?:\n(?:test at |[✖⚠] | |(?=\n)).*+)*))?"
)
_HEADING = re.compile(
    rf"\n(?: *+([▶✔✖﹣⚠ℹ]) (.+?)(?:{_DURATION})?( # .*+)?$|test at (.+):\d++:\d++)", re.MULTILINE
)
_UNINDENTED = re.compile(r"\n(?![▶✔✖﹣⚠])\S.*+")
_FILE = re.compile(r"\S+\.[cm]?[jt]sx?")
_UNCAUGHT = re.compile(r"\n(\w*Error\b.*+(?:\n(?!Node\.js v).*+){0,60})\nNode\.js v")
_ONLY_A_PARENT = re.compile(r"'?\d+ subtests? failed")


def read(text: str, exit_code: int | None) -> Run | None:
    return read_each(text, _START, _SUMMARY, _read_one)


def _read_one(text: str, summary: re.Match[str] | None) -> Run:
    failures = with_load_errors(list(_failures((summary and summary[2]) or text)), text)
    if summary is None:
        return Run(
            "node", "incomplete", failures=failures, notes=cut_off("" if failures else text), partial=True
        )
    counts = {word: int(count) for word, count in re.findall(r"ℹ (\w++) (\d{1,9})\n", summary[1])}
    passed_tests = [heading[2] for heading in _HEADING.finditer(text) if heading[1] == "✔"]
    is_shown = any(failure.phase == "collect" for failure in failures)
    output = "" if is_shown else output_tail("".join(_UNINDENTED.findall(text)))
    return node_run("node", counts, failures, passed_tests, output)


def node_run(
    name: str, counts: dict[str, int], failures: list[Failure], passed_tests: list[str], output: str
) -> Run:
    """The run for the counts that both of node's reporters end with."""
    unloaded = sum(failure.phase == "collect" for failure in failures)
    failed = max(counts.get("fail", 0) + counts.get("cancelled", 0) - unloaded, 0)
    return Run(
        name,
        verdict_of(failed=failed or len(failures) > unloaded, broken=unloaded, ran=counts.get("pass")),
        passed=counts.get("pass", 0),
        failed=failed,
        errors=unloaded,
        skipped=counts.get("skipped", 0),
        failures=failures,
        notes=printed(output),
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
