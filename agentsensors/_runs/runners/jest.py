"""jest, with its default and verbose reporters."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re

from agentsensors._runs.model import Run
from agentsensors._runs.outcomes import (
    Summary,
    blocks,
    counted,
    counts_in,
    describe,
    read_each,
    tables,
    unfinished,
    with_refusal,
)
from agentsensors._runs.runners.javascript import TICKED, crossed, read_error

_FILE = r" ?(?:PASS|FAIL) ++(?:\S++ ++)?(\S+\.[cm]?[jt]sx?)(?: \(.*\))?$"
_START = rf"(?m)\n(?:{_FILE}|  console\.\w+$|  ● |No tests found)"
# jest does not end a line that a test left open, so a file's result may start in the middle of one.
_GLUED = r"(?:PASS|FAIL)(?<=\S....) \S+\.[cm]?[jt]sx?(?: \(.{1,40}\))?(?=\n)"
# The counts of files, which `tail` or grep may drop, and of tests; or why there were none.
_SUMMARY = (
    r"\n(?:(?:Test Suites: (.*+)\n)?Tests: ++(\d.* total)(?:\n(?:Snapshots:|Time:|Seed:|Ran all test).*+)*"
    r"|No tests found(?:,| related).*+(?:\n(?:Run with|In |  |Pattern: ).*+)*)"
)
_HEADING = rf"(?m)\n(?:{_FILE}|  ● (.++)|Summary of all failing tests|-{{5,}}+\|.*+)"
_GATE = r"\n(Jest: .*threshold.*+| › \d+ snapshots? .*obsolete.*+)"
_LOGGED = r"\n *+console\.\w+\n((?: {4}.*+\n|\n(?= {4}))+)"
_SAID = r"(?m)^ ++(?!at )(.++)"
_ADVICE = r"Jest encountered an unexpected token(?s:.{0,3000}?)Details:\s*+"
_REFUSAL = (
    r"\n● ((?:Validation Error|Unrecognized CLI Parameters?):[^●]{0,3000}?)"
    r"\n *+(?:Configuration|CLI Options) Documentation:\s++https://jestjs\S++"
)
_NOT_LOADED = "Test suite failed to run"
_NOT_TESTS = (" ", "Cannot log after tests are done", "Validation ", "Deprecation Warning")


def read_jest(text: str) -> Run | None:
    text = re.sub(_GLUED, r"\n\g<0>", text)
    run = read_each(text, _START, _SUMMARY, _read_one)
    return with_refusal("jest", _REFUSAL, run, text, read_error)


def without_expected(text: str) -> str:
    """A test that passes may log anything."""
    return re.sub(_LOGGED, "\n", text)


def _read_one(text: str, summary: Summary) -> Run:
    failures, notes, file = [], [], None
    for heading, body in blocks(text, _HEADING):
        file, title = heading[1] or file, heading[2] or ""
        if title == _NOT_LOADED:
            failures.append(read_error(re.sub(_ADVICE, "", body), file or title, "collect", file=file))
        elif title.startswith(_NOT_TESTS):
            notes.append(describe(read_error(title + body)))
        elif title not in ("", "Console"):
            failures.append(read_error(body, title, file=file))
    failures = list(dict.fromkeys(failures))  # a long run lists its failures again at the end
    if summary is None:
        return unfinished("jest", text, failures or crossed(text), notes)
    if not summary[2]:
        return Run("jest", "empty", passed=0, failed=0, notes=summary[0].strip())
    suites, tests = map(counts_in, summary.groups(""))
    gates = re.findall(_GATE, text)
    threshold_missed = "Jest: " in "".join(gates)
    return counted(
        "jest",
        tests,
        failures,
        # A file that did not load is not among the tests, so a green run needs the count of files.
        finished=suites or tests["failed"] or threshold_missed,
        has_failed=threshold_missed,
        broken=suites["failed"],
        notes=[*gates, *notes, *tables(text)],
        output="\n".join(re.findall(_SAID, "".join(re.findall(_LOGGED, text)))),
        passed_tests=TICKED.findall(text),
        partial=" of " in (summary[1] or ""),
    )
