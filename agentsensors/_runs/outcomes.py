"""What all readers share: finding each run in a log, and the steps from findings to a `Run`."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, get_args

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


ReadOne: TypeAlias = Callable[[str, re.Match[str] | None], Run]
"""Reads one run from its text up to its summary, and that summary, which is `None` if the log has none."""


def counts_in(text: str) -> dict[str, int]:
    """`{"failed": 2, "passed": 1}` for `2 failed, 1 passed`."""
    return {word.removesuffix(" in"): int(number) for number, word in _COUNT.findall(text)}


def output_tail(text: str) -> str:
    """The last lines of what a test printed."""
    if len(text) > _OUTPUT_KEPT:
        text = text[-_OUTPUT_KEPT:]
        text = text[max(text.find("\n", 0, -1), 0) :]
    return text.strip()


def cut_off(last_output: str) -> list[str]:
    """The notes for a run without an end. What it printed last may tell why."""
    if tail := output_tail(last_output):
        return [_CUT_OFF, f"It ends with:\n{tail}"]
    return [_CUT_OFF]


def unfinished(
    runner: str, text: str, failures: Sequence[Failure], notes: Sequence[str] = (), **fields: Any
) -> Run:
    """A run whose `text` has no summary. Its end is quoted unless failures or notes tell more."""
    if failures or notes:
        text = ""
    return Run(
        runner, "incomplete", failures=failures, notes=[*notes, *cut_off(text)], partial=True, **fields
    )


def counted(
    runner: str,
    counts: Mapping[str, int],
    failures: Sequence[Failure],
    *,
    finished: bool = True,
    gate_failed: object = False,
    broken: object = False,
    **fields: Any,
) -> Run:
    """A run with a summary, whose `counts` are of the tests that `passed`, `failed` and were `skipped`.

    A file that did not load is an error, and no failed test.
    """
    passed, failed, skipped = (counts.get(word, 0) for word in ("passed", "failed", "skipped"))
    unloaded = count_unloaded(failures)
    is_failed = failed or gate_failed or len(failures) > unloaded
    verdict = verdict_of(finished=finished, failed=is_failed, broken=broken or unloaded, ran=passed)
    fields = {"passed": passed, "failed": failed, "errors": unloaded, "skipped": skipped} | fields
    return Run(runner, verdict, failures=failures, **fields)


def count_unloaded(failures: Iterable[Failure]) -> int:
    """How many of the failures are of files that did not load."""
    return [failure.phase for failure in failures].count("collect")


def printed(output: str, tests: int | None = None) -> list[str]:
    """The note, if any, for output that belongs to no failure. `tests` is how many may have printed it."""
    if not (output := output.strip()):
        return []
    note = f"Printed while tests ran:\n{output}"
    if tests is not None and tests <= _FEW_TESTS and len(output) <= _READABLE_LENGTH:
        return [Requested(note)]
    return [note]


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
    own = [frame for frame in reversed(failure.frames) if not is_library_path(frame.file)]
    places = dict.fromkeys(f"{one.file}:{one.line}" for one in [failure, *own] if one.file)  # type: ignore[attr-defined]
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
    if failed:
        return "failed"
    if broken:
        return "error"
    return "passed" if ran else "empty"


def known_to_fail(run: Run) -> Run:
    """A run whose last line says that it failed, even if `tail` has left only parts that passed."""
    if not is_green(run):
        return run
    return attrs.evolve(run, verdict="failed", notes=(_FAILURE_CUT, *run.notes), partial=True)


def combine(runs: Sequence[Run], other_output: Iterable[str] = ()) -> Run | None:
    """Several runs of one output as one, or `None` for none. Counts add up, and the worst verdict stands."""
    if not runs:
        return None
    # Blank lines before a part stay, since they are all that marks the start of mocha's output.
    around = "\n".join(text.removeprefix("\n").rstrip("\n") for text in other_output if text.strip())
    return Run(
        "+".join(dict.fromkeys(run.runner for run in runs)),
        min((run.verdict for run in runs), key=get_args(Verdict).index),
        **{name: _total(runs, name) for name in ("passed", "failed", "errors", "skipped")},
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


def _total(runs: Sequence[Run], name: str) -> Any:
    known = [count for run in runs if (count := getattr(run, name)) is not None]
    return sum(known) if known else None


def read_each(
    text: str,
    start: re.Pattern[str],
    summary: re.Pattern[str],
    read_one: ReadOne,
    *,
    banner: re.Pattern[str] | None = None,
    part: re.Pattern[str] | None = None,
) -> Run | None:
    """All the runs in `text` as one, with the text between them as its other output.

    Args:
        text: The output.
        start: Finds a line of a run. The first after a summary starts the next run.
        summary: Finds the end of a run.
        read_one: Reads each.
        banner: Finds a line that each run prints once, so that a second shows that the first crashed.
        part: Given if one command prints several, as `go test` does for its packages. Finds each one's name.
    """
    runs, around, position, is_cut = [], [], 0, False
    for closing in [*summary.finditer(text), None]:
        end, after = closing.span() if closing else (len(text), len(text))
        opening = start.search(text, position, end)
        begin = opening.start() if opening else end
        around.append(text[position:begin])
        if banner:
            for restart in list(banner.finditer(text, begin, end))[1:]:
                runs.append(read_one(text[begin : restart.start()], None))
                begin = restart.start()
        if opening or closing:
            runs.append(read_one(text[begin:end], closing))
            is_cut = closing is None
        position = after
    run = combine(runs, around)
    if run is None or part is None:
        return run
    if is_cut:
        run = attrs.evolve(run, verdict="incomplete")
    # A command reports each of its parts once, so one that comes again shows another run.
    return attrs.evolve(run, runs=max(Counter(part.findall(text)).values(), default=1))


def with_refusal(
    runner: str, refusal: re.Pattern[str], run: Run | None, text: str, read: Callable[[str, str], Failure]
) -> Run | None:
    """`run`, which was read from `text`, and an error if `refusal` finds why the runner would not start."""
    runs = []
    if run:
        runs, text = [run], f"\n{run.other_output}"
    if found := refusal.search(text):
        return combine(
            [*runs, crashed(runner, read(found[1], ""))], [text[: found.start()], text[found.end() :]]
        )
    return run


def blocks(text: str, heading: re.Pattern[str]) -> Iterator[tuple[re.Match[str], str]]:
    """Each heading, with the text from it to the next."""
    headings = list(heading.finditer(text))
    ends = [found.start() for found in headings[1:]]
    for found, end in zip(headings, [*ends, len(text)], strict=False):
        yield found, text[found.end() : end]
