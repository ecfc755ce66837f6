"""mocha, with the reporters that end in its usual summary: spec, dot, list, min and progress."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re

from agentsensors._runs.frames import captured
from agentsensors._runs.model import Failure, Phase, Run
from agentsensors._runs.outcomes import (
    Summary,
    blocks,
    counted,
    read_each,
    unfinished,
    with_refusal,
)
from agentsensors._runs.runners.javascript import TICKED, read_error

# It has no banner. After a blank line come its dots, or the titles of suites and then a test.
# The test's line may follow output that did not end its own.
_START = (
    r"\n\n(?:  [.!,․]++\n|(?:  .*+\n(?:.++\n){0,40}?(?:\S.{0,200}?)?)? {2,40}+(?:[✔✓√]|1\)) |  \S.*+\n    - )"
)
# The failures follow the counts, and end at three blank lines or at the next run's counts.
_SUMMARY = (
    r"\n  (\d{1,9}) passing \(\d+\w+\)(?:\n  (\d{1,9}) pending)?"
    r"(?:\n  (\d{1,9}) failing((?s:.*?))(?=\n\n\n\n(?!  \d+\) )|\n  \d+ passing \(|\Z))?"
)
# A failure's title has a line for each suite around the test, and ends with a colon.
_HEADING = r"\n  \d++\) ((?:.*+(?<!:)\n {5}){0,20}.*):(?=\n|\Z)"
_NUMBERED = r"\n(?:\S.{0,200}?  )? {2,}+\d++\) (.++)"
_NOT_LOADED = r"\n Exception during run: (.*+(?:\n.++)*(?:\n\n.++(?:\n.++)*)?)"
# An error with its stack, below the place, source and caret that node adds to a syntax error.
_BARE_LOAD_ERROR = r"\n((?:\S++\n.*+\n *+\^++\n\n)?\w*Error\b.*+(?:\n(?!    at ).*+){0,30}(?:\n    at .*+)+)"
# mocha indents its own lines. So does a printed object, between an unindented bracket and its partner.
_UNINDENTED = r"\n\S.*+(?:(?<=[{\[])(?:\n .*+){1,200}?(?=\n[}\]]))?"
_NO_FILES = r"\n(Error: No test files found.*+)"
_HOOKS: dict[str, Phase] = {"before": "setup", "after": "teardown"}
_OWN_DIFF = r"\n ++\+ expected - actual\n(?:(?! ++at ).*+\n)*"


def read_mocha(text: str) -> Run | None:
    run = with_refusal("mocha", _NOT_LOADED, read_each(text, _START, _SUMMARY, _read_one), text, read_error)
    if run is None and "Mocha.loadFiles" in text:  # older versions print only the error
        return with_refusal("mocha", _BARE_LOAD_ERROR, run, text, read_error)
    if run is None and (found := re.search(_NO_FILES, text)):
        return counted(
            "mocha", {}, [], notes=found.groups(), other_output=re.sub(_NO_FILES, "", text).strip("\n")
        )
    return run


def _read_one(text: str, summary: Summary) -> Run:
    named = list(map(Failure, re.findall(_NUMBERED, text)))
    # The number that failed comes last, so a log that is cut inside the summary looks green.
    is_cut = summary and not summary[3] and not summary.string.startswith("\n\n", summary.end())
    if summary is None or (is_cut and (named or re.search(r"\n  [.,․]*+!", text))):
        return unfinished("mocha", text, named)
    passed, skipped, failed = map(int, summary.groups("0")[:3])
    failures = [_failure(heading[1], body) for heading, body in blocks(summary[4] or "", _HEADING)]
    return counted(
        "mocha",
        {"passed": passed, "failed": failed, "skipped": skipped},
        failures + named[len(failures) : failed],
        output="".join(re.findall(_UNINDENTED, text)),
        passed_tests=TICKED.findall(text),
    )


def _failure(heading: str, body: str) -> Failure:
    test = re.sub(r"\n *", " ", heading)
    phase = _HOOKS.get(captured(re.search(r'"(before|after) ', test)), "call")
    # node's assert puts a diff in the message, and mocha repeats it with the signs the other way round.
    if "+ actual - expected" in body:
        body = re.sub(_OWN_DIFF, "\n", body)
    return read_error(body, test, phase)
