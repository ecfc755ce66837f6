"""mocha, with the reporters that end in its usual summary: spec, dot, list, min and progress."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections.abc import Iterator

from agentsensors._runs.model import Failure, Phase, Run
from agentsensors._runs.outcomes import combine, output_tail, printed, unfinished, verdict_of
from agentsensors._runs.runners.spans import blocks, read_each, with_refusal
from agentsensors._runs.stacks.javascript import describe_error, read_error

_START = re.compile(r"\n\n(?:  [.!,․]++\n|(?:  .*+\n){0,6}? {2,40}+(?:[✔✓√]|1\)) )")
_SUMMARY = re.compile(
    r"\n  (\d{1,9}) passing \(\d+\w+\)(?:\n  (\d{1,9}) pending)?"
    r"(?:\n  (\d{1,9}) failing((?s:.*?))(?=\n\n\n\n(?!  \d+\) )|\n  \d+ passing \(|\Z))?"
)
_HEADING = re.compile(r"\n  \d++\) ((?:.*+(?<!:)\n {5}){0,20}.*):(?=\n|\Z)")
_NUMBERED = re.compile(r"\n {2,}+\d++\) (.++)")
_TICKED = re.compile(r"\n ++[✔✓√] (.+?)(?: \(\d+ms\))?$", re.MULTILINE)
_NOT_LOADED = re.compile(r"\n Exception during run: (.*+(?:\n.++)*(?:\n\n.++(?:\n.++)*)?)")
_BARE_LOAD_ERROR = re.compile(
    r"\n((?:\S++\n.*+\n *+\^++\n\n)?\w*Error\b.*+(?:\n(?!    at ).*+){0,30}(?:\n    at .*+)+)"
)
_UNINDENTED = re.compile(r"\n\S.*+")
_NO_FILES = re.compile(r"\n(Error: No test files found.*+)")
_OWN_DIFF = re.compile(r"\n ++\+ expected - actual\n(?:(?! ++at ).*+\n)*")


def read(text: str, exit_code: int | None) -> Run | None:
    run = read_each(text, _START, _SUMMARY, _read_one)
    run = with_refusal("mocha", _NOT_LOADED, run, text, describe_error)
    if run is None and "Mocha.loadFiles" in text:  # older versions print only the error
        return with_refusal("mocha", _BARE_LOAD_ERROR, run, text, describe_error)
    if run is None and (found := _NO_FILES.search(text)):
        empty = Run("mocha", "empty", passed=0, failed=0, notes=found[1])
        return combine([empty], [text[: found.start()], text[found.end() :]])
    return run


def _read_one(text: str, summary: re.Match[str] | None) -> Run:
    named = [Failure(name) for name in _NUMBERED.findall(text)]
    # The number that failed comes last, so a log that is cut inside the summary looks green.
    is_cut = summary and not summary[3] and not summary.string.startswith("\n\n", summary.end())
    if summary is None or (is_cut and (named or re.search(r"\n  [.,․]*+!", text))):
        return unfinished("mocha", text, named)
    passed, skipped, failed = (int(count or 0) for count in summary.groups()[:3])
    failures = list(_failures(summary[4] or ""))
    return Run(
        "mocha",
        verdict_of(failed=failed, ran=passed),
        passed=passed,
        failed=failed,
        skipped=skipped,
        failures=failures + named[len(failures) : failed],
        notes=printed(output_tail("".join(_UNINDENTED.findall(text)))),
        passed_tests=_TICKED.findall(text),
    )


def _failures(text: str) -> Iterator[Failure]:
    for heading, body in blocks(text, _HEADING):
        test = " ".join(part.strip() for part in heading[1].split("\n"))
        phase: Phase = "setup" if '"before ' in test else "teardown" if '"after ' in test else "call"
        # node's assert puts a diff in the message, and mocha repeats it with the signs the other way round.
        error = _OWN_DIFF.sub("\n", body) if "+ actual - expected" in body else body
        yield read_error(error, test, phase)
