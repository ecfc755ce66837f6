"""SymPy's own runner: `bin/test` and `bin/doctest`."""

import re

from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Run, failure_at, python_failure
from agentsensors._runs.outcomes import (
    Summary,
    blocks,
    count_unloaded,
    counted,
    counts_in,
    read_each,
    requested,
    unfinished,
    up_to,
)

_BANNER = r"\n=++ test process starts =++"
# The banner, or where `tail` cut into the header, the progress lines or the failures.
_START = (
    rf"{_BANNER}|\n(?:random seed|hash randomization): |\n\S+\.py\[[\d?]|\ntest_\w++ (?:ok|[FEfsX])\b"
    r"|\n_{20,}+\n"
)
# It breaks its last line wherever a count would pass the terminal's edge.
_SUMMARY = (
    r"\n=* ?tests finished: ((?:\d++ [a-z ]++,\s++){1,9})in [\d.]++ seconds ?=*+(\nDO \*NOT\* COMMIT!)?"
)
_HEADING = r"\n(?:_{20,}+\n)?_*+ (\S+\.py(?:::?\w++)?|sympy\.[\w.]++|[a-z ]+ tests) ?_*+(?=\n)"
_PROGRESS = (
    r"(?m)\n(?:=++ test process.*+"
    r"|(?:executable|architecture|cache|ground types|numpy|random seed|hash rand\w+): .*+"
    r"|(?:\S+\.py\[[\d?]++\] ?)?(?:[.FEfsXwTK]*+|(?:test_\w++ )?(?:ok|[FEfXw])|test_\w++ .* [sw])"
    r"(?: ++(?:Failed to import ++)?\[(?:OK|FAIL)\])?$)"
)
_PASSED = r"\n(test_\w++) ok\b"
_DOCTEST = r'\nFile "(.+)", line (\d{1,9}), in .*+\nFailed example:\n *+(.*+)'


def read_sympy(text: str) -> Run | None:
    return read_each(text, _START, _SUMMARY, _read_one, banner=_BANNER)


def _read_one(text: str, summary: Summary) -> Run:
    parts = [(heading[1], body) for heading, body in blocks(text, _HEADING)]
    failures = [_failure(title, body) for title, body in parts if not title.endswith(" tests")]
    if summary is None:
        return unfinished("sympy", text, failures)
    counts = counts_in(summary[1])
    errors = counts["exceptions"]
    listed = "\n".join(f"{title}:{body}" for title, body in parts if title.endswith(" tests"))
    opening = up_to(_HEADING, text)
    return counted(
        "sympy",
        counts,
        failures,
        has_failed=errors > count_unloaded(failures) or (summary[2] and not errors),
        errors=errors,
        output=re.sub(_PROGRESS, "", opening),
        notes=requested(listed.split("\n")),
        passed_tests=re.findall(_PASSED, opening),
    )


def _failure(title: str, body: str) -> Failure:
    if example := re.match(_DOCTEST, body):
        frame = Frame(example[1], example[2], code=example[3])
        return failure_at(title, [frame], body[example.end() :].strip())
    # It writes one colon before the name of a test that raised, and in newer versions two if it failed.
    test = re.sub(r"\.py::?", ".py::", title)
    return python_failure(body, test, "call" if "::" in test else "collect")
