"""The steps from findings to a `Run` that all runners share."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import attrs

from agentsensors._runs.frames import is_library_path
from agentsensors._runs.model import Failure, Requested, Run, Verdict

_CUT_OFF = "The log ends before the run does: it was cut off, or the process was killed."
_FAILURE_CUT = "The run says that it failed, but the log lacks the part that did. Keep it whole."

_COUNT = re.compile(r"\b(\d{1,12}) ([a-z]+(?: [a-z]+)?)")
_OUTPUT_KEPT = 2000
# Whoever runs so few tests, or made so few print, means to read what they print, unless it is a flood.
_FEW_TESTS = 3
_READABLE_LENGTH = 8000
# Three or more rows with two bars each, and the ruled lines among them. node marks each line as a comment.
_TABLE = re.compile(r"(?:\n(?:[^|\n]*+\|[^|\n]*+\|.*+|[ℹ#] -{9,}+)){3,}")


def counts_in(text: str) -> dict[str, int]:
    """`{"failed": 2, "passed": 1}` for `2 failed, 1 passed`."""
    return {word.removesuffix(" in"): int(number) for number, word in _COUNT.findall(text)}


def output_tail(text: str, start: int = 0, end: int | None = None) -> str:
    """The last lines of what a test printed, which is `text[start:end]`."""
    end = len(text) if end is None else end
    if end - start > _OUTPUT_KEPT:
        start = max(text.find("\n", end - _OUTPUT_KEPT, end - 1), end - _OUTPUT_KEPT)
    return text[start:end].strip()


def cut_off(last_output: str) -> list[str]:
    """The notes for a run without an end. What it printed last may tell why."""
    tail = output_tail(last_output)
    return [_CUT_OFF, f"It ends with:\n{tail}"] if tail else [_CUT_OFF]


def unfinished(
    runner: str, text: str, failures: Sequence[Failure], notes: Sequence[str] = (), **fields: Any
) -> Run:
    """A run whose `text` has no summary. Its end is quoted unless failures or notes tell more."""
    notes = [*notes, *cut_off("" if failures or notes else text)]
    return Run(runner, "incomplete", failures=failures, notes=notes, partial=True, **fields)


def printed(output: str, tests: int | None = None) -> list[str]:
    """The note, if any, for output that belongs to no failure. `tests` is how many may have printed it."""
    if not (output := output.strip()):
        return []
    is_wanted = tests is not None and tests <= _FEW_TESTS and len(output) <= _READABLE_LENGTH
    return [(Requested if is_wanted else str)(f"Printed while tests ran:\n{output}")]


def printed_by(outputs: Mapping[str, str]) -> list[str]:
    """The note, if any, for what tests that did not fail printed, by the name of each."""
    shown = [f"{test}:\n{output.strip()}" for test, output in outputs.items() if output.strip()]
    output = "\n".join(shown)
    if len(shown) > _FEW_TESTS and len(output) > _OUTPUT_KEPT // 2:
        return [f"{len(shown)} tests that did not fail printed something, which only the full output has."]
    return printed(output, len(shown))


def requested(lines: Iterable[str]) -> list[str]:
    """The note, if any, for the rows of a table, without the ruled lines and the padding of its columns."""
    rows = [" ".join(line.split()) for line in lines if line.strip("-|_ ℹ#")]
    return [Requested("\n".join(rows))] if rows else []


def tables(text: str) -> list[str]:
    """A note for each table with bars between its columns, as JavaScript's coverage tools print."""
    found = (table.split("\n") for table in _TABLE.findall(text) if "---" in table[:20])
    return [note for rows in found for note in requested(row.lstrip("ℹ#") for row in rows)]


def describe(failure: Failure) -> str:
    """An error outside any test, for a note: its message, its places in the project, and its cause."""
    own = [f"{frame.file}:{frame.line}" for frame in failure.frames if not is_library_path(frame.file)]
    places = dict.fromkeys([f"{failure.file}:{failure.line}", *reversed(own)] if failure.file else [])
    causes = [f"caused by {cause}" for cause in failure.causes[:1]]
    return "\n".join([failure.message, *(f"at {place}" for place in list(places)[:3]), *causes])


def crashed(runner: str, error: Failure) -> Run:
    """The run of a runner that `error` kept from starting."""
    return Run(runner, "error", notes=describe(error), crash=attrs.evolve(error, phase="collect"))


def is_green(run: Run) -> bool:
    """Whether the verdict says that nothing went wrong."""
    return run.verdict in ("passed", "empty")


def verdict_of(*, finished: bool = True, failed: object, broken: object = False, ran: object) -> Verdict:
    """The verdict of one run, from whether any test or gate failed, anything did not load, any test ran."""
    if not finished:
        return "incomplete"
    return "failed" if failed else "error" if broken else "passed" if ran else "empty"


def known_to_fail(run: Run) -> Run:
    """A run whose last line says that it failed, even if `tail` has left only parts that passed."""
    if not is_green(run):
        return run
    return attrs.evolve(run, verdict="failed", notes=(_FAILURE_CUT, *run.notes), partial=True)


def combine(runs: Sequence[Run], other_output: Iterable[str] = ()) -> Run:
    """Several runs of one output as one: counts add up, and the worst verdict stands."""
    # Blank lines before a part stay, since they are all that marks the start of mocha's output.
    around = "\n".join(text.removeprefix("\n").rstrip("\n") for text in other_output if text.strip())
    return Run(
        "+".join(dict.fromkeys(run.runner for run in runs)),
        min((run.verdict for run in runs), key=get_args(Verdict).index),
        passed=_total(run.passed for run in runs),
        failed=_total(run.failed for run in runs),
        errors=_total(run.errors for run in runs),
        skipped=_total(run.skipped for run in runs),
        failures=_all_failures(runs),
        notes=[note for run in runs for note in run.notes],
        other_output=around,
        root=next((run.root for run in runs if run.root), None),
        passed_tests=[test for run in runs for test in run.passed_tests],
        progress={file: marks for run in runs for file, marks in run.progress.items()},
        partial=any(run.partial for run in runs),
        trace="\n".join(run.trace for run in runs if run.trace),
        experiment="\n".join(run.experiment for run in runs if run.experiment),
        crash=next((run.crash for run in runs if run.crash), None),
        runs=sum(run.runs for run in runs),
    )


def _all_failures(runs: Sequence[Run]) -> list[Failure]:
    """The whole has one root, so the failures of runs in different folders each remember their own."""
    if len({run.root for run in runs if run.root}) < 2:
        return [failure for run in runs for failure in run.failures]
    return [attrs.evolve(one, root=one.root or run.root) for run in runs for one in run.failures]


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
