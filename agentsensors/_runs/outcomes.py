"""What all readers share: finding each run in a log, and the steps from findings to a `Run`."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, TypeAlias, get_args

import attrs

from agentsensors._runs.frames import own_frames
from agentsensors._runs.model import Failure, Requested, Run, Verdict

_CUT_OFF = "The log ends before the run does: it was cut off, or the process was killed."
_FAILURE_CUT = "The run says that it failed, but the log lacks the part that did. Keep it whole."

_COUNT = r"\b(\d{1,12}) ([a-z]+(?: [a-z]+)?)"
_COUNTED = ("passed", "failed", "errors", "skipped", "runs")
_OUTPUT_KEPT = 2000
# Whoever runs so few tests, or made so few print, means to read what they print, unless it is a flood.
_FEW_TESTS = 3
_READABLE_LENGTH = 8000
# Three or more rows with two bars each, and the ruled lines among them. node marks each line as a comment.
_TABLE = r"(?:\n(?:[^|\n]*+\|[^|\n]*+\|.*+|[ℹ#] -{9,}+)){3,}"


Summary: TypeAlias = re.Match[str] | None
"""The lines that end a run, or `None` if the log lacks them."""


def counts_in(text: str) -> Counter[str]:
    """`{"failed": 2, "passed": 1}` for `2 failed, 1 passed`."""
    return Counter({word.removesuffix(" in"): int(number) for number, word in re.findall(_COUNT, text)})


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
    notes = [*notes, *cut_off("" if failures or notes else text)]
    return Run(runner, "incomplete", failures=failures, notes=notes, partial=True, **fields)


def counted(
    runner: str,
    counts: Mapping[str, int],
    failures: Sequence[Failure],
    *,
    finished: object = True,
    has_failed: object = False,
    broken: object = False,
    ran: object = False,
    output: str = "",
    notes: Iterable[str] = (),
    **fields: Any,
) -> Run:
    """A run with its verdict. A file that did not load is an error, and no failed test.

    Args:
        runner: Its name.
        counts: Of the tests that `passed`, `failed` and were `skipped`.
        failures: Those that the log names.
        finished: Whether it came to its end.
        has_failed: Whether something else failed, such as a coverage gate.
        broken: Whether something else did not load.
        ran: Whether tests ran that are not counted as passed.
        output: What tests printed as they ran.
        notes: Those of the run.
        fields: Those of `Run`. They come before the counts.
    """
    known = {word: counts.get(word, 0) for word in ("passed", "failed", "skipped")}
    unloaded = count_unloaded(failures)
    verdict: Verdict = "empty"
    if not finished:
        verdict = "incomplete"
    elif has_failed or known["failed"] or len(failures) > unloaded:
        verdict = "failed"
    elif broken or unloaded:
        verdict = "error"
    elif ran or known["passed"]:
        verdict = "passed"
    notes = [*notes, *printed(output, known["passed"] + max(known["failed"], len(failures)))]
    return Run(runner, verdict, failures=failures, notes=notes, **{**known, "errors": unloaded, **fields})


def count_unloaded(failures: Iterable[Failure]) -> int:
    """How many of the failures are of files that did not load."""
    return [failure.phase for failure in failures].count("collect")


def printed(output: str, tests: int) -> list[str]:
    """The note, if any, for output that belongs to no failure. `tests` is how many may have printed it."""
    if not (output := output.strip()):
        return []
    note = f"Printed while tests ran:\n{output}"
    if tests <= _FEW_TESTS and len(output) <= _READABLE_LENGTH:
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
    """The note, if any, for tables with bars between their columns, as JavaScript's coverage tools print."""
    found = "".join(table for table in re.findall(_TABLE, text) if "---" in table[:20])
    return requested(row.lstrip("ℹ#") for row in found.split("\n"))


def describe(failure: Failure) -> str:
    """An error outside any test, for a note: its message, its places in the project, and its cause."""
    places = [f"at {one.file}:{one.line}" for one in own_frames(failure.frames)]
    if failure.file:
        places.insert(0, f"at {failure.file}:{failure.line}")
    causes = [f"caused by {cause}" for cause in failure.causes[:1]]
    return "\n".join([failure.message, *list(dict.fromkeys(places))[:3], *causes])


def is_green(run: Run) -> bool:
    """Whether the verdict says that nothing went wrong."""
    return run.verdict in ("passed", "empty")


def known_to_fail(run: Run) -> Run:
    """A run whose last line says that it failed, even if `tail` has left only parts that passed."""
    if not is_green(run):
        return run
    return attrs.evolve(run, verdict="failed", notes=(_FAILURE_CUT, *run.notes), partial=True)


def combine(runs: Sequence[Run], other_output: Iterable[str] = ()) -> Run | None:
    """Several runs of one output as one, or `None` for none. Counts add up, and the worst verdict stands."""
    if not runs:
        return None

    def each(field: str) -> list[Any]:
        return [value for run in runs if (value := getattr(run, field)) is not None]

    failures = chain(*each("failures"))
    if len(set(each("root"))) > 1:  # the whole has one root, so each failure remembers its own
        failures = chain(attrs.evolve(one, root=one.root or run.root) for run in runs for one in run.failures)
    counts: dict[str, Any] = {name: sum(each(name)) for name in _COUNTED if each(name)}
    return Run(
        "+".join(dict.fromkeys(each("runner"))),
        min(each("verdict"), key=get_args(Verdict).index),
        **counts,
        failures=failures,
        notes=chain(*each("notes")),
        # Blank lines before a part stay, since they are all that marks the start of mocha's output.
        other_output="\n".join(text.removeprefix("\n").rstrip("\n") for text in other_output if text.strip()),
        root=next(iter(each("root")), None),
        passed_tests=chain(*each("passed_tests")),
        progress={file: marks for run in runs for file, marks in run.progress.items()},
        partial=any(each("partial")),
        trace="\n".join(each("trace")).strip(),
        experiment="\n".join(each("experiment")).strip(),
        crash=next(iter(each("crash")), None),
    )


def read_each(
    text: str,
    start: str,
    summary: str,
    read_one: Callable[[str, Summary], Run],
    *,
    banner: str = "",
    part: str = "",
) -> Run | None:
    """All the runs in `text` as one, with the text between them as its other output.

    Args:
        text: The output.
        start: Finds a line of a run. The first after a summary starts the next run.
        summary: Finds the end of a run.
        read_one: Reads each, from its text up to its summary.
        banner: Finds a line that each run prints once, so that a second shows that the first crashed.
        part: Given if one command prints several, as `go test` does for its packages. Finds each one's name.
    """
    runs, around, position, is_cut = [], [], 0, False
    for closing in [*re.finditer(summary, text), None]:
        end, after = closing.span() if closing else (len(text), len(text))
        opening = re.compile(start).search(text, position, end)
        begin = opening.start() if opening else end
        around.append(text[position:begin])
        if banner:
            for restart in list(re.compile(banner).finditer(text, begin, end))[1:]:
                runs.append(read_one(text[begin : restart.start()], None))
                begin = restart.start()
        if opening or closing:
            runs.append(read_one(text[begin:end], closing))
            is_cut = closing is None
        position = after
    run = combine(runs, around)
    if run is None or not part:
        return run
    if is_cut:
        run = attrs.evolve(run, verdict="incomplete")
    # A command reports each of its parts once, so one that comes again shows another run.
    return attrs.evolve(run, runs=max(Counter(re.findall(part, text)).values(), default=1))


def with_refusal(
    runner: str, refusal: str, run: Run | None, text: str, read: Callable[[str, str], Failure]
) -> Run | None:
    """`run`, which was read from `text`, and an error if `refusal` finds why the runner would not start."""
    if run:
        text = f"\n{run.other_output}"
    if not (found := re.search(refusal, text)):
        return run
    error = attrs.evolve(read(found[1], ""), phase="collect")
    crash = Run(runner, "error", notes=describe(error), crash=error)
    return combine([*filter(None, [run]), crash], [text[: found.start()], text[found.end() :]])


def blocks(text: str, heading: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each heading, with the text from it to the next."""
    for found, following in pairwise([*re.finditer(heading, text), None]):
        if found:
            yield found, text[found.end() : following and following.start()]


def up_to(pattern: str, text: str) -> str:
    """The text before the first match, or else all of it."""
    return re.split(pattern, text, maxsplit=1)[0]
