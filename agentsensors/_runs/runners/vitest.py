"""vitest, with its default, verbose, dot and agent reporters."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections.abc import Iterator

from agentsensors._runs.model import Failure, Phase, Run
from agentsensors._runs.outcomes import counts_in, output_tail, unfinished, verdict_of
from agentsensors._runs.runners.spans import blocks, read_each, with_refusal
from agentsensors._runs.stacks.javascript import describe_error, read_error

_START = re.compile(r"\n(?: (?:RUN|DEV)  v\d\S*+ ?(.*+)|⎯++ (?:Failed|Unhandled) | FAIL  \S++ [>\[])")
_BANNER = re.compile(r"\n RUN  v\d")
_SUMMARY = re.compile(
    r"\n(?: Test Files  (.*+)\n ++Tests  (.*(?:\)|no tests))((?:\n ++(?:Type )?Errors  .*+)*)"
    r"(?:\n ++(?:Start at|Duration) .*+)*"
    r"|No test files found, exiting.*+(?:\s++(?:filter|include|exclude|projects):.*+)*)"
)
_HEADING = re.compile(r"\n(?: FAIL  (.++)|⎯++ (.+) ⎯++|⎯++(?:\[\d+/\d+\]⎯*+)?)")
_LOGGED = re.compile(r"\nstd(?:out|err) \| (.++)((?:\n.++)+)")
_CROSSED = re.compile(r"\n ++× (.+?)(?: \d+ms)?$", re.MULTILINE)
_TICKED = re.compile(r"\n ++✓ (.+?)(?: \d+ms)?(?<!\))$", re.MULTILINE)
_REFUSAL = re.compile(r"\n⎯++ Startup Error ⎯++((?:\n.++)+)")
_UNHANDLED = ("Unhandled Rejection", "Uncaught Exception", "Unhandled Error", "Startup Error")


def read(text: str, exit_code: int | None) -> Run | None:
    run = read_each(text, _START, _SUMMARY, _read_one, banner=_BANNER)
    return with_refusal("vitest", _REFUSAL, run, text, describe_error)


def _read_one(text: str, summary: re.Match[str] | None) -> Run:
    failures = list(_failures(text))
    notes = [
        f"{heading[2]}: {describe_error(body)}"
        for heading, body in blocks(text, _HEADING)
        if heading[2] in _UNHANDLED
    ]
    opening = _START.match(text)
    root = opening[1].replace("\\", "/") if opening and opening[1] else None
    if summary is None:
        failures = failures or [Failure(name) for name in _CROSSED.findall(text)]
        return unfinished("vitest", text, failures, notes, root=root)
    if summary[1] is None:
        return Run("vitest", "empty", passed=0, failed=0, notes=summary[0].strip(), root=root)
    tests = counts_in(summary[2])
    unloaded = sum(failure.phase == "collect" for failure in failures)
    is_failed = tests.get("failed") or len(failures) > unloaded or notes or counts_in(summary[3])
    return Run(
        "vitest",
        verdict_of(failed=is_failed, broken="failed" in summary[1], ran=tests.get("passed")),
        passed=tests.get("passed", 0),
        failed=tests.get("failed", 0),
        errors=unloaded,
        skipped=tests.get("skipped", 0),
        failures=failures,
        notes=notes,
        root=root,
        passed_tests=_TICKED.findall(text),
    )


def _failures(text: str) -> Iterator[Failure]:
    logged = dict(_LOGGED.findall(text))
    names: list[str] = []
    phase: Phase = "call"
    for heading, body in blocks(text, _HEADING):
        if heading[2]:
            phase = "setup" if heading[2].startswith("Failed Suites") else "call"
        if heading[1]:
            names.append(heading[1].strip())
        if not body.strip() and heading[1] and heading.end() + len(body) < len(text):
            continue  # tests with the same error are listed together above it
        for name in names:
            test, bracket, _ = name.partition(" [ ") if name.endswith(" ]") else (name, "", "")
            file = test.partition(" > ")[0].rpartition(" ")[2]
            output = output_tail(logged.get(name, ""))
            yield read_error(body, test, "collect" if bracket else phase, file=file, output=output)
        names = []
