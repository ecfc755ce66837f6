"""vitest, with its default, verbose, dot and agent reporters."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections.abc import Iterator

from agentsensors._runs.excerpts import grouped_by
from agentsensors._runs.frames import captured
from agentsensors._runs.model import Failure, Phase, Run
from agentsensors._runs.outcomes import (
    Summary,
    blocks,
    counted,
    counts_in,
    describe,
    output_tail,
    printed_by,
    read_each,
    unfinished,
    up_to,
    with_refusal,
)
from agentsensors._runs.runners.javascript import TICKED, crossed, read_error

_START = r"\n(?: (?:RUN|DEV)  v\d\S*+ ?(.*+)|⎯++ (?:Failed|Unhandled) | FAIL  \S++ [>\[])"
_BANNER = r"\n RUN  v\d"
# The counts of files, of tests and of errors outside tests; or why there were none.
_SUMMARY = (
    r"\n(?: Test Files  (.*+)\n ++Tests  (.*(?:\)|no tests))((?:\n ++(?:Type )?Errors  .*+)*)"
    r"(?:\n ++(?:Start at|Duration) .*+)*"
    r"|No test files found, exiting.*+(?:\s++(?:filter|include|exclude|projects):.*+)*)"
)
_HEADING = r"\n(?: FAIL  (.++)|⎯++ (.+) ⎯++|⎯++(?:\[\d+/\d+\]⎯*+)?)"
_LOGGED = re.compile(r"\nstd(?:out|err) \| (.++)((?:\n(?! [✓❯×] | Test Files |⎯).++)+)")
# vitest indents its own lines. These bypassed its console, as a global set-up's or a child process's do.
_UNINDENTED = r"\n(?![·x*-]++\n|std(?:out|err) \|)\S.*+"
_REFUSAL = r"\n⎯++ Startup Error ⎯++((?:\n.++)+)"
_BENCHMARKS = r"\n ++name ++hz ++min "
_ORIGIN = r"\n(?:This error originated in|The latest test that might've caused the error is) (\".*\")"
_ADVICE = r"\n(?:This error originated in|The latest test that|- The error was|- If the error|  VITEST_).*+"
_UNHANDLED = ("Unhandled Rejection", "Uncaught Exception", "Unhandled Error", "Startup Error")


def read_vitest(text: str) -> Run | None:
    if re.search(_BENCHMARKS, text) and "\n Test Files  " not in text:
        return None  # `vitest bench` prints only its tables, and no summary
    run = read_each(text, _START, _SUMMARY, _read_one, banner=_BANNER)
    return with_refusal("vitest", _REFUSAL, run, text, read_error)


def without_expected(text: str) -> str:
    """A test that passes may log anything."""
    return _LOGGED.sub("", text)


def _read_one(text: str, summary: Summary) -> Run:
    failures = list(_failures(text))
    notes = []
    for heading, body in blocks(text, _HEADING):
        if heading[2] in _UNHANDLED:  # an error that no test caught
            note = f"{heading[2]}: {describe(read_error(re.sub(_ADVICE, '', body)))}"
            if origin := " > ".join(re.findall(_ORIGIN, body)):
                note += f"\nwhile running {origin}"
            notes.append(note)
    root = captured(re.match(_START, text)).replace("\\", "/") or None
    if summary is None:
        return unfinished("vitest", text, failures or crossed(text), notes, root=root)
    if not summary[2]:
        return Run("vitest", "empty", passed=0, failed=0, notes=summary[0].strip(), root=root)
    failed = {failure.test for failure in failures}
    opening = _LOGGED.sub("", up_to(_HEADING, text)) if root else ""
    return counted(
        "vitest",
        counts_in(summary[2]),
        failures,
        has_failed=notes or counts_in(summary[3]),
        broken="failed" in summary[1],
        notes=notes + printed_by({test: said for test, said in _logged(text).items() if test not in failed}),
        output="".join(re.findall(_UNINDENTED, opening)),
        root=root,
        passed_tests=TICKED.findall(text),
    )


def _logged(text: str) -> dict[str, str]:
    """What each test printed, which comes in a block for each stream and each pause."""
    by_test = grouped_by(_LOGGED.finditer(text), lambda block: block[1])
    return {test: "".join(block[2] for block in own) for test, own in by_test.items()}


def _failures(text: str) -> Iterator[Failure]:
    logged = _logged(text)
    names: list[str] = []
    phase: Phase = "call"
    for heading, body in blocks(text, _HEADING):
        if heading[2]:
            phase = "setup" if heading[2].startswith("Failed Suites") else "call"
        if heading[1]:
            names.append(heading[1].strip())
            if not body.strip() and heading.end() + len(body) < len(text):
                continue  # tests with the same error are listed together above it
        for name in names:
            test = re.sub(r" \[ .* \]$", "", name)  # a file that did not load is named twice
            file = test.partition(" > ")[0].rpartition(" ")[2]
            output = output_tail(logged.get(name, ""))
            yield read_error(body, test, phase if test == name else "collect", file=file, output=output)
        names = []
