"""cargo test and cargo nextest.

cargo runs each test binary as a run of its own. nextest runs each test as a process, and quotes the output of
those that fail.
"""

import re

from agentsensors._runs.frames import Frame, captured, stack_in
from agentsensors._runs.model import CompilerOutput, Failure, Run, failure_at
from agentsensors._runs.outcomes import (
    Summary,
    blocks,
    combine,
    counted,
    counts_in,
    cut_off,
    known_to_fail,
    output_tail,
    printed_by,
    read_each,
    requested,
    unfinished,
    up_to,
)

_START = (
    r"\n(?: {5}Running (?:unittests |tests/|benches/|target/)| {3}Doc-tests |running \d+ tests?\n"
    r"|failures:\n|---- .+ stdout ----)"  # where `tail` cut into it
)
_BINARY = r"\n {5}Running (.*+)"
_BANNER = r"\nrunning \d+ tests?\n"
_SUMMARY = r"\ntest result: (ok|FAILED)\. (\d+ passed; \d+ failed; \d+ ignored.*+)"
# Under -q, only a test that fails has a line, in a form of its own.
_OUTCOME = r"\n(?:test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED)|(.+) --- FAILED)"
_REPORTS = r"\n(?:successes|failures):\n"
_LISTED = r"\nfailures:((?:\n    .++)+)"
_HEADING = r"\n---- (.+) stdout ----|\n(?:failures|successes):(?=\n)"
# What tests print may imitate the lines that start and end a run. Indenting disarms those.
_CAPTURED = r"\n---- .+ stdout ----(?s:.*?)(?=\n(?:failures|successes):\n    \S|\Z)"
_LOOKALIKE = r"\n(test result: |running \d)"
# The thread, its id if the version prints one, and the place. Before Rust 1.73 the message came first.
_PANIC = (
    r"\nthread '(.*?)' (?:\(\d+\) )?panicked at "
    r"(?:'((?s:.{0,4000}?))', )?((?:[A-Z]:)?[^\s:]++):(\d{1,9}):\d+:?"
)
_AFTER_MESSAGE = (
    r"\n(?:note: run with `RUST_BACKTRACE|stack backtrace:|test \S+ \.\.\. |FAILED\n|failures:\n)"
)
_FRAME = r"\n *+\d++: (?:.{18} - )?(.*+)\n *+at (?:\./)?(.+?):(\d{1,9}).*+"
_BACKTRACE = r"\n(?:note: .*RUST_BACKTRACE.*+|stack backtrace:(?:\n .*+)*)"
_PLACE = r"(?: at |--> )([^\s:]++):(\d{1,9})"
_UNEXPECTED_PANIC = r"\nnote: panic did not contain.*+(?:\n .*+)*"
# rustc's first line is followed by the indented source and advice, up to cargo's next `   Compiling`.
_SNIPPET = r"(?:\n(?:[ \d]|\.\.\.|help:|note:)(?!  ++[A-Z]).*+)*"
_DIAGNOSTIC = rf"\n(warning|error(?:\[E\d+\])?): .*+{_SNIPPET}"
_WARNING = rf"(\nwarning: .*+)\n ++--> ([^\s:]++:\d++).*+{_SNIPPET}"
_FAILED_OVERALL = r"\nerror: (?:(?:doc)?test failed, to rerun|\d+ targets? failed)"
_CHATTER = (
    rf"{_FAILED_OVERALL}.*+(?:\n    `.*+)*"
    r"|\nwarning: .* generated \d.*+"
    r"|\n(?:For more information about|Some errors have detailed|all doctests ran in) .*+"
)
# What the harness itself prints as tests run. With one thread, a test's first print follows its name.
_PROGRESS = (
    r"(?m)\n(?: ++(?:Running|Doc-tests) .*+|running \d+ tests?"
    r"|test .* \.\.\.(?: (?:ok|FAILED|ignored.*+|bench:.*+))?$"
    r"|.* --- FAILED|note: .*+|stack backtrace:|FAILED$|ok$|[.iF]++(?: \d+/\d+)?$)|(?<=\n)test \S++ \.\.\. "
)
_BENCHMARK = r"\ntest (.+ \.\.\. bench:.*+)"
_THREAD_ID = r"(?<=') \(\d++\)(?= (?:panicked|has overflowed))"  # differs between equal runs


# `  TRY 2 FAIL [ 0.004s] (3/9) binary test`, of which the try and the counter may be missing.
_STATUS = r" {1,12}+(?:TRY \d++ )?([A-Z][A-Z +-]{2,11}) \[[ \d.>]++s\] (?:\([ \d/─]++\) )?\S++ (.++)"
_NEXTEST_START = rf"\n(?:(?:─++\n)? Nextest run ID | ++Starting \d++ tests? across |{_STATUS})"
_NEXTEST_SUMMARY = (
    r"\n(?:[─-]++\n)? ++Summary \[[ \d.]++s\] (?P<unrun>\d++/)?\d++ tests? run: (?P<counts>.*+)"
    rf"(?P<listed>(?:\n{_STATUS})*)(?:\nerror: test run failed)?"
)
_NEXTEST_HEADING = rf"\n(?:{_STATUS}| ++Cancell?ing due to .*+)"
# Each test's process repeats cargo's own lines around the panic.
_HARNESS = (
    r"(?m)\n(?: *+(?:stdout|stderr|output) ─++|(?:-++|─++) .*+|running 1 test|test .* \.\.\. (?:FAILED)?$"
    r"|test result: .*+|failures:(?:\n    \S++$)?)"
)
_RETRIED = rf"\n ++TRY \d++ .*+(?:\n(?!{_STATUS}| ++Summary \[).*+)*"
_PASSING = ("PASS", "LEAK", "FLAKY")
_NO_OUTCOME = ("SKIP", "SLOW", "START", "RETRY", "DELAY", "TERMINATING")


def read_cargo(text: str) -> Run | None:
    text = re.sub(_THREAD_ID, "", text)
    text = re.sub(_CAPTURED, lambda captured: re.sub(_LOOKALIKE, r"\n \1", captured[0]), text)
    tests = read_each(text, _START, _SUMMARY, _read_one, banner=_BANNER, part=_BINARY)
    runs = []
    if tests:
        runs = [known_to_fail(tests) if re.search(_FAILED_OVERALL, text) else tests]
        text = f"\n{tests.other_output}"
    rest = re.sub(_CHATTER, "", text)
    if "\nerror: could not compile" in rest:
        errors = [found[0].strip() for found in re.finditer(_DIAGNOSTIC, rest) if found[1] != "warning"]
        runs.append(Run("cargo", "error", notes=CompilerOutput("\n\n".join(dict.fromkeys(errors)))))
        rest = re.sub(_DIAGNOSTIC, "", rest)
    return combine(runs, [re.sub(_WARNING, r"\1 (\2)", rest)])


def without_expected(text: str) -> str:
    """A test passes if it should panic or catches a panic, and --show-output quotes passing tests.

    nextest quotes the failed tries of a test that passed in the end.
    """
    *ended, rest = re.sub(_RETRIED, "", text).split("\ntest result: ok")
    for index, part in enumerate(ended):
        before, banner, running = part.partition("\nsuccesses:\n")[0].rpartition("\nrunning ")
        if banner:
            running = re.sub(_PANIC, "", running)
        ended[index] = before + banner + running
    return "".join([*ended, rest])


def _read_one(text: str, summary: Summary) -> Run:
    opening = up_to(_REPORTS, text)
    outcomes = re.findall(_OUTCOME, opening)
    reports = {heading[1]: body for heading, body in blocks(text, _HEADING) if heading[1]}
    # Under --nocapture, each panic is printed as it happens, by a thread with the test's name.
    live = {panic[1]: panic[0] + body for panic, body in blocks(opening, _PANIC)}
    # The closing list is surer than the live lines, to which a test's output may be glued.
    names = [name.strip() for listed in re.findall(_LISTED, text)[-1:] for name in listed.strip().split("\n")]
    if not (names and summary):
        names += [name or quiet for name, outcome, quiet in outcomes if outcome != "ok"]
    failures = [
        _read_panic(name, live.get(name, "") + reports.get(name, "")) for name in dict.fromkeys(names)
    ]
    passed_tests = [name for name, outcome, _ in outcomes if outcome == "ok"]
    if summary is None:
        notes = cut_off("" if reports else re.sub(_CHATTER, "", text))
        return unfinished("cargo", "", failures, notes, passed_tests=passed_tests)
    counts = counts_in(summary[2])
    live_output = re.sub(_PROGRESS, "", re.sub(_FRAME, "", _without_panics(opening, set(names))))
    shown_output = {name: re.sub(_BACKTRACE, "", said) for name, said in reports.items() if name not in names}
    return counted(
        "cargo",
        counts,
        failures,
        has_failed=summary[1] != "ok",
        ran=counts["measured"],
        skipped=counts["ignored"],
        output=live_output,
        notes=printed_by(shown_output) + requested(re.findall(_BENCHMARK, opening)),
        passed_tests=passed_tests,
        partial=counts["filtered out"] > 0,
    )


def _without_panics(text: str, tests: set[str]) -> str:
    """`text` without the panics of `tests`, which their failures show."""
    kept = [up_to(_PANIC, text)]
    for panic, body in blocks(text, _PANIC):
        if panic[1] not in tests:
            kept.append(panic[0] + body)
        elif after := re.search(_AFTER_MESSAGE, body):
            kept.append(body[after.start() :])
    return "".join(kept)


def _read_panic(name: str, report: str) -> Failure:
    """The failure of a test that printed `report`. Without a panic, all of that is the message."""
    panics = list(re.finditer(_PANIC, report))
    if not panics:
        return failure_at(name, [Frame(*place) for place in re.findall(_PLACE, report)[:1]], report.strip())
    # The test may have caught earlier panics, and its other threads' do not fail it.
    panic = next((one for one in reversed(panics) if one[1] == name), panics[0])
    rest = report[panic.end() :]
    message = panic[2] or up_to(_AFTER_MESSAGE, rest)
    return failure_at(
        name,
        stack_in(rest, _FRAME) or [Frame(panic[3], panic[4])],
        "".join([message.strip(), *re.findall(_UNEXPECTED_PANIC, rest)]),
        output=output_tail(re.sub(_BACKTRACE, "", report[: panic.start()])),
        exception="panic",
    )


def read_nextest(text: str) -> Run | None:
    return read_each(text, _NEXTEST_START, _NEXTEST_SUMMARY, _read_one_nextest)


def _read_one_nextest(text: str, summary: Summary) -> Run:
    # By name, so that a retry replaces the try before it.
    outcomes = {}
    for heading, body in blocks(captured(summary, "listed") + text, _NEXTEST_HEADING):
        if heading[1] and heading[1] not in _NO_OUTCOME:
            outcomes[heading[2]] = heading[1], body
    passed_tests, failures = [], []
    for test, (status, output) in outcomes.items():
        if status in _PASSING:
            passed_tests.append(test)
            continue
        if " ───" in output:  # newer versions indent what they quote
            output = output.replace("\n    ", "\n")
        failures.append(_read_panic(test, re.sub(_HARNESS, "", output).rstrip() or status))
    if summary is None:
        return unfinished("nextest", text, failures, passed_tests=passed_tests)
    counts = counts_in(summary["counts"])
    counts["failed"] += counts["timed out"] + counts["exec failed"]
    is_interrupted = "due to interrupt" in text or (summary["unrun"] and not counts["failed"])
    return counted(
        "nextest",
        counts,
        failures,
        finished=not is_interrupted,
        passed_tests=passed_tests,
        partial=bool(summary["unrun"]),
    )
