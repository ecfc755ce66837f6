"""cargo test: unit tests, integration tests and doctests, each binary a run of its own."""

import re

import attrs

from agentsensors._runs.frames import Frame
from agentsensors._runs.model import CompilerOutput, Failure, Run, failure_at
from agentsensors._runs.outcomes import (
    combine,
    counts_in,
    cut_off,
    known_to_fail,
    output_tail,
    printed,
    printed_by,
    requested,
    verdict_of,
)
from agentsensors._runs.runners.spans import blocks, read_each

_START = re.compile(
    r"\n(?: {5}Running (?:unittests |tests/|benches/|target/)| {3}Doc-tests |running \d+ tests?\n"
    r"|failures:\n|---- .+ stdout ----)"  # where `tail` cut into it
)
_BINARY = re.compile(r"\n {5}Running (.*+)")
_BANNER = re.compile(r"\nrunning \d+ tests?\n")
_SUMMARY = re.compile(r"\ntest result: (ok|FAILED)\. (\d+ passed; \d+ failed; \d+ ignored.*+)")
# Under -q, only a test that fails has a line, in a form of its own.
_OUTCOME = re.compile(
    r"\n(?:test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED)|(.+) --- FAILED)"
)
_LISTED = re.compile(r"\nfailures:((?:\n    .++)+)")
_HEADING = re.compile(r"\n---- (.+) stdout ----|\n(?:failures|successes):(?=\n)")
# What tests print may imitate the lines that start and end a run. Indenting disarms those.
_CAPTURED = re.compile(r"\n---- .+ stdout ----(?s:.*?)(?=\n(?:failures|successes):\n    \S|\Z)")
_LOOKALIKE = re.compile(r"\n(test result: |running \d)")
# The thread, its id if the version prints one, and the place. Before Rust 1.73 the message came first.
_PANIC = re.compile(
    r"\nthread '(.*?)' (?:\(\d+\) )?panicked at "
    r"(?:'((?s:.{0,4000}?))', )?((?:[A-Z]:)?[^\s:]++):(\d{1,9}):\d+:?"
)
_AFTER_MESSAGE = re.compile(
    r"\n(?:note: run with `RUST_BACKTRACE|stack backtrace:|test \S+ \.\.\. |FAILED\n|failures:\n)"
)
_FRAME = re.compile(r"\n *+\d++: (?:.{18} - )?(.*+)\n *+at (?:\./)?(.+?):(\d{1,9}).*+")
_BACKTRACE = re.compile(r"\n(?:note: .*RUST_BACKTRACE.*+|stack backtrace:(?:\n .*+)*)")
_PLACE = re.compile(r"(?: at |--> )([^\s:]++):(\d{1,9})")
_UNEXPECTED_PANIC = re.compile(r"\nnote: panic did not contain.*+(?:\n .*+)*")
# rustc's first line, then the indented source and advice, up to cargo's next `   Compiling`.
_DIAGNOSTIC = re.compile(
    r"\n(warning|error(?:\[E\d+\])?): .*+(?:\n(?:[ \d]|\.\.\.|help:|note:)(?!  ++[A-Z]).*+)*"
)
_FAILED_OVERALL = re.compile(r"\nerror: (?:(?:doc)?test failed, to rerun|\d+ targets? failed)")
_CHATTER = re.compile(
    rf"{_FAILED_OVERALL.pattern}.*+(?:\n    `.*+)*"
    r"|\n(?:For more information about|Some errors have detailed|all doctests ran in) .*+"
)
# What the harness itself prints as tests run. With one thread, a test's first print follows its name.
_PROGRESS = re.compile(
    r"\n(?: ++(?:Running|Doc-tests) .*+|running \d+ tests?"
    r"|test .* \.\.\.(?: (?:ok|FAILED|ignored.*+|bench:.*+))?$"
    r"|.* --- FAILED|note: .*+|stack backtrace:|FAILED$|ok$|[.iF]++(?: \d+/\d+)?$)|(?<=\n)test \S++ \.\.\. ",
    re.MULTILINE,
)
_BENCHMARK = re.compile(r"\ntest (.+ \.\.\. bench:.*+)")
_THREAD_ID = re.compile(r"(?<=') \(\d++\)(?= (?:panicked|has overflowed))")  # differs between equal runs


def read(text: str, exit_code: int | None) -> Run | None:
    text = _THREAD_ID.sub("", text)
    text = _CAPTURED.sub(lambda captured: _LOOKALIKE.sub(r"\n \1", captured[0]), text)
    tests = read_each(text, _START, _SUMMARY, _read_one, banner=_BANNER, part=_BINARY)
    if tests and _FAILED_OVERALL.search(text):
        tests = known_to_fail(tests)
    runs, rest = ([tests], "\n" + tests.other_output) if tests else ([], text)
    rest = _CHATTER.sub("", rest)
    if "\nerror: could not compile" in rest:
        errors = [found[0].strip() for found in _DIAGNOSTIC.finditer(rest) if found[1] != "warning"]
        runs.append(Run("cargo", "error", notes=CompilerOutput("\n\n".join(dict.fromkeys(errors)))))
        rest = _DIAGNOSTIC.sub("", rest)
    else:
        rest = _DIAGNOSTIC.sub(lambda found: _one_line(found[0]) if found[1] == "warning" else found[0], rest)
    return combine(runs, [rest]) if runs else None


def without_expected(text: str) -> str:
    """A test passes if it should panic or catches a panic, and --show-output quotes passing tests."""
    *ended, rest = text.split("\ntest result: ok")
    for index, part in enumerate(ended):
        before, banner, running = part.partition("\nsuccesses:\n")[0].rpartition("\nrunning ")
        ended[index] = before + banner + _PANIC.sub("", running) if banner else running
    return "".join([*ended, rest])


def _one_line(warning: str) -> str:
    place = _PLACE.search(warning)
    return "\n" + warning.split("\n")[1] + f" ({place[1]}:{place[2]})" if place else ""


def _read_one(text: str, summary: re.Match[str] | None) -> Run:
    opening = re.split(r"\n(?:successes|failures):\n", text, maxsplit=1)[0]
    outcomes = _OUTCOME.findall(opening)
    reports = {heading[1]: body for heading, body in blocks(text, _HEADING) if heading[1]}
    # Under --nocapture, each panic is printed as it happens, by a thread with the test's name.
    live = {panic[1]: panic[0] + body for panic, body in blocks(opening, _PANIC)}
    # The closing list is surer than the live lines, to which a test's output may be glued.
    names = [name.strip() for listed in _LISTED.findall(text)[-1:] for name in listed.strip().split("\n")]
    if not (names and summary):
        names += [name or quiet for name, outcome, quiet in outcomes if outcome != "ok"]
    failures = [read_panic(name, live.get(name, "") + reports.get(name, "")) for name in dict.fromkeys(names)]
    passed_tests = [name for name, outcome, _ in outcomes if outcome == "ok"]
    if summary is None:
        notes = cut_off("" if reports else _CHATTER.sub("", text))
        return Run(
            "cargo", "incomplete", failures=failures, notes=notes, passed_tests=passed_tests, partial=True
        )
    counts = counts_in(summary[2])
    live_output = _PROGRESS.sub("", _FRAME.sub("", _without_panics(opening, set(names))))
    shown_output = {name: _BACKTRACE.sub("", output) for name, output in reports.items() if name not in names}
    return Run(
        "cargo",
        verdict_of(failed=summary[1] != "ok" or failures, ran=counts.get("passed") or counts.get("measured")),
        passed=counts.get("passed"),
        failed=counts.get("failed"),
        skipped=counts.get("ignored"),
        failures=failures,
        notes=[
            *printed(live_output, counts.get("passed", 0) + len(failures)),
            *printed_by(shown_output),
            *requested(_BENCHMARK.findall(opening)),
        ],
        passed_tests=passed_tests,
        partial=bool(counts.get("filtered out")),
    )


def _without_panics(text: str, tests: set[str]) -> str:
    """`text` without the panics of `tests`, which their failures show."""
    first = _PANIC.search(text)
    kept = [text[: first.start()] if first else text]
    for panic, body in blocks(text, _PANIC):
        after = _AFTER_MESSAGE.search(body)
        kept.append(panic[0] + body if panic[1] not in tests else body[after.start() :] if after else "")
    return "".join(kept)


def read_panic(name: str, report: str) -> Failure:
    """The failure of a test that printed `report`. Without a panic, all of that is the message."""
    panics = list(_PANIC.finditer(report))
    if not panics:
        place = _PLACE.search(report)
        return failure_at(name, [Frame(place[1], int(place[2]))] if place else [], report.strip())
    # The test may have caught earlier panics, and its other threads' do not fail it.
    panic = next((one for one in reversed(panics) if one[1] == name), panics[0])
    rest = report[panic.end() :]
    message = panic[2] or _AFTER_MESSAGE.split(rest, maxsplit=1)[0]
    frames = [Frame(file, int(line), function) for function, file, line in reversed(_FRAME.findall(rest))]
    failure = failure_at(
        name,
        frames or [Frame(panic[3], int(panic[4]))],
        "".join([message.strip(), *_UNEXPECTED_PANIC.findall(rest)]),
        output=output_tail(_BACKTRACE.sub("", report[: panic.start()])),
    )
    return attrs.evolve(failure, exception="panic")
