"""go test: plain, -v and -json. Each package is read as a run of its own."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs

from agentsensors._runs.frames import Frame, captured, own_frames, stack_in
from agentsensors._runs.model import CompilerOutput, Failure, Run, failure_at
from agentsensors._runs.outcomes import (
    Summary,
    blocks,
    combine,
    counted,
    cut_off,
    describe,
    known_to_fail,
    output_tail,
    printed,
    printed_by,
    read_each,
    requested,
)

_START = (
    r"\n(?:=== RUN | *+--- FAIL: |(?:panic|fatal error): |runtime: goroutine |={18}\nWARNING: DATA RACE"
    r"|goos: |testing: warning|PASS\n|FAIL\n(?=FAIL\s))"
)
# The word, the package and a remark. The time between them is left out, so that equal runs read the same.
# A terminal may have made spaces of the tabs.
_SUMMARY = (
    r"\n(ok(?=  )|FAIL|\?)[ \t]++(\S++)[ \t]++(?:\d++\.\d++s|\(cached\)|(?=\[(?:no test|\w+ failed)))(.*+)"
    r"(?:\nFAIL(?=\n|\Z))?"
)
_PACKAGE = r"\n(?:ok  |FAIL)[ \t]++(\S++)[ \t]"
_FAILED_OVERALL = r"\n(?:ok  |\?   |\t| {8})[ \t]*+\S.*+\nFAIL(?=\n|\Z)"
# go does not end a line that a test left open, so its own may start in the middle. An indented line is the
# text of a t.Log, which may quote anything.
_GLUED = (
    r"(?m)(\n[^\s].{0,999}?)(--- (?:PASS|FAIL|SKIP): \S++ \([\d.]++s\)$|=== RUN   \S++$"
    r"|FAIL\t\S++\t[\d.]++s$|    \w++\.go:\d++: )"
)
_MARKER = re.compile(r"=== (?:RUN|CONT|NAME|PAUSE) *+(\S*+)|( *+)--- (PASS|FAIL|SKIP): (\S++)|(?:PASS|FAIL)$")
_SAYS_NOTHING = re.compile(r"$|testing: warning: no tests|exit status |(?:coverage|goos|goarch|pkg|cpu): ")
# The last word of the tests. If a package fails after PASS, TestMain has vetoed it, as a leak check does.
_GAVE_VERDICT = r"\n(?:PASS(?=\n|\Z)|FAIL(?=(?:\n(?s:.{0,34}))?\Z))"
_PANIC = r"\n(?:panic: |fatal error: |runtime: goroutine stack exceeds)(?s:.*+)"
# "# package", then the lines of the compiler or of vet.
_BUILD_ERRORS = r"\n# \S.*+(?:\n(?:\S++:\d.*+|\S*\.go:\d.*+|vet: .*+|package .*+|\t.*+|# .*+))+"
_EVENT = r'\n(\{"(?:Time|Action|ImportPath)":.*+)'
_LISTING = r"\n(?:Test|Benchmark|Example|Fuzz)\w*+\nok  "  # a run would say PASS between them
# A benchmark's name, and its result. What it prints parts the two.
_BENCHMARK = r"\n(Benchmark\S*+(?=\n)|(?:Benchmark\S*+)?[ \t]++\d++[ \t]++[\d.]++ \S{1,40}/op.*+)"
_ANNOUNCED = r"\n(Benchmark\S*+)(?=\n\1)"  # under -v, just above its result
_LOGGED = r'\n {4,}+[\w./-]++:\d++:.*+(?:\n {8}.*+)*|"Output":"(?: {4}|=== |--- PASS).*+'


_RACE = r"\n={18}\nWARNING: DATA RACE((?:\n(?!={18}).*+)*)(?:\n={18})?"
_ACCESS = r"\n((?:Previous )?(?:[Aa]tomic )?(?:[Rr]ead|[Ww]rite)) at 0x.*+((?:\n .*+)*)"
# A call, then its place on a line of its own.
_FRAME = r"\n *+(?!created by)(\S.*)\([^(\n]*+\n[\t ]++(.+?):(\d{1,9})"
_LOGGED_PLACE = r"(?m)^ *+([\w./-]++):(\d{1,9}):(?: |$)"
_COMPARES = r"(?i)\b(?:want|got|expected|actual)\b.*\b(?:want|got|expected|actual)\b|Error Trace:"
_COMPLAINS = r"(?i)\b(?:want|expected|unexpected|error|failed|mismatch|should|must|missing)\b"
_HELPER_FILE = r"(?i)helper|util|common|setup|fixture|harness|support|mock|fake|testenv|^main_test"
_TRACE = r"Error Trace:(?:\s++(?:\S*/)?([^\s/]+\.go):(\d{1,9}))+"


def read_go(text: str) -> Run | None:
    text = re.sub(_GLUED, r"\1\n\2", _events_as_text(text))
    if re.search(_LISTING, text) and "\nFAIL" not in text:
        return None
    errors = "".join(re.findall(_BUILD_ERRORS, text)).strip()
    run = read_each(re.sub(_BUILD_ERRORS, "", text), _START, _SUMMARY, _read_one, part=_PACKAGE)
    if run and errors:
        return combine([Run("go", "error", notes=CompilerOutput(errors), runs=0), run], [run.other_output])
    if run and re.search(_FAILED_OVERALL, text):
        return known_to_fail(run)
    return run


def without_expected(text: str) -> str:
    """A test that passes may log anything."""
    return re.sub(_LOGGED, "", text)


def _events_as_text(text: str) -> str:
    """-json as the -v output that it wraps, one package after another."""
    packages: defaultdict[str, list[str]] = defaultdict(list)
    current: dict[str, object] = {}
    for line in re.findall(_EVENT, text):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            packages[""].append("=== RUN  \n")  # a line cut short, so a run without its end
            continue
        package, test = str(event.get("Package", "#build")), event.get("Test", "")
        if event.get("Action") == "start" or (test and current.get(package) != test):
            packages[package].append(f"=== RUN {test}\n")
        current[package] = test
        packages[package].append(str(event.get("Output", "")))
    outputs = ["".join(parts) for parts in packages.values()]
    outputs.sort(key=lambda output: not re.search(_SUMMARY, "\n" + output))  # unfinished packages last
    return "\n".join([re.sub(_EVENT, "", text), *outputs])


def _read_one(text: str, summary: Summary) -> Run:
    panic = captured(re.search(_PANIC, text), 0)
    races = [_read_race(report) for report in re.findall(_RACE, text)]
    outcomes, said = _by_test(re.sub(_BENCHMARK, "", re.sub(_RACE, "", text.removesuffix(panic))))
    passed, skipped = _leaves(outcomes, "PASS"), len(_leaves(outcomes, "SKIP"))
    failures = [_read_failure(name, said, races) for name in _leaves(outcomes, "FAIL")]
    # The testing package recovers a test's own panic to report it. Any other ends the process at once.
    is_recovered = failures and "[recovered" in panic.partition("\ngoroutine ")[0]
    notes = []
    if is_recovered:
        failures[-1] = _panicked(failures[-1].test, panic, failures[-1].message)
    elif panic:
        notes.append(describe(_panicked("", panic, "")))
    notes += [race.message for race in races if not any(race.message in one.message for one in failures)]

    word, package, remark = summary.groups() if summary else ("", "", "")
    is_unbuilt = remark.endswith(" failed]")
    is_failed = failures or (word == "FAIL" and re.search(_GAVE_VERDICT, text))
    # A package that fails for no reason that it reports has crashed, or has called os.Exit.
    is_explained = is_recovered or (not panic and (is_unbuilt or is_failed))
    finished = is_explained if word == "FAIL" else summary
    if summary is None:
        notes += cut_off("" if failures or panic else text)
    elif word == "FAIL" and not (finished and failures):
        notes.append(" ".join([word, package, *remark.split()]) + ("" if finished or panic else text[-1000:]))
    if "coverage:" in remark:
        notes += requested([f"{package} {remark}"])
    notes += requested(re.findall(_BENCHMARK, re.sub(_ANNOUNCED, "", text)))
    if finished:
        notes += printed("\n".join(said[""]), len(outcomes) or sys.maxsize)  # uncounted without -v
        notes += printed_by(
            {name: "\n".join(map(str.strip, said[name])) for name, outcome in outcomes if outcome != "FAIL"}
        )

    is_verbose = "=== RUN" in text  # only -v names the tests that did not fail
    is_empty = "no tests to run" in remark + text[:200] and "/op" not in text
    return counted(
        "go",
        {"failed": len(failures)},
        failures,
        finished=finished,
        has_failed=is_failed,
        broken=is_unbuilt,
        ran=word == "ok" and not is_empty and (passed or not skipped),
        passed=len(passed) if is_verbose else None,
        skipped=skipped if is_verbose else None,
        notes=notes,
        passed_tests=passed,
        partial=bool(panic) or not finished,
    )


def _leaves(outcomes: list[tuple[str, str]], wanted: str) -> list[str]:
    """The tests with an outcome, but for parents that only sum up their subtests."""
    parents = {one for name, outcome in outcomes if wanted in (outcome, "PASS") for one in _parents(name)}
    return [name for name, outcome in outcomes if outcome == wanted and name not in parents]


def _by_test(text: str) -> tuple[list[tuple[str, str]], defaultdict[str, list[str]]]:
    """Each test's outcome, and its lines, which follow whichever marker last named it."""
    outcomes = []
    said: defaultdict[str, list[str]] = defaultdict(list)
    test = ""
    for line in text.split("\n"):
        marker = _MARKER.match(line)
        # Each level of subtests is indented by four spaces. A deeper outcome is one that a test quotes.
        if marker and len(marker[2] or "") <= 4 * line.count("/"):
            test = marker[1] or marker[4] or ""
            if marker[3]:
                outcomes.append((test, marker[3]))
        elif not _SAYS_NOTHING.match(line):
            said[test].append(line)
    return outcomes, said


def _parents(name: str) -> list[str]:
    """The tests that a subtest is part of."""
    parts = name.split("/", 20)
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def _read_failure(name: str, said: Mapping[str, list[str]], races: Sequence[Failure]) -> Failure:
    """The failure of a test, from the lines that each test logged or printed and its package's races."""
    text = "\n".join(said.get(name, ()))
    above = [line for parent in _parents(name) for line in said.get(parent, [])[-5:]]
    logged = {_rank(found, body[:2000], name): found for found, body in blocks(text, _LOGGED_PLACE)}
    if races and "race detected during" in text and not any(complains for _, complains, *_ in logged):
        function = name.partition("/")[0]
        race = next((one for one in races if f".{function}" in one.output), races[0])
        return attrs.evolve(race, test=name, output="")
    if not logged:
        return Failure(name, message=text.strip(), output=output_tail("\n".join(above)))
    chosen = logged[max(logged)]
    margin = len(chosen[0]) - len(chosen[0].lstrip())
    message = text[chosen.end() :].replace("\n" + " " * margin, "\n").replace("\n    ", "\n").strip()
    # testify's outermost frame is the test's, even if a helper asserted.
    place = re.match(_TRACE, message) or chosen
    output = output_tail("\n".join([*above, text[: chosen.start()]]))
    return failure_at(name, [Frame(place[1], place[2])], message, output=output, exception="")


def _rank(found: re.Match[str], said: str, test: str) -> tuple[bool, int, bool, int]:
    """t.Log and t.Error look alike, so this guesses which logged line failed the test: the highest.

    Helpers log what a program printed, words of trouble included, so a line in the test's own file comes
    first, unless the helper's compares two values. Then comes the first that complains, or else the last.
    """
    file, end = found[1], found.end()
    is_own = file.endswith("_test.go") and not re.search(_HELPER_FILE, file)
    first_line = said.lstrip().partition("\n")[0][:400]
    compares = bool(re.search(_COMPARES, first_line))
    complains = 2 if compares or re.search(_COMPLAINS, first_line) else len(re.findall(_COMPLAINS, said)[:1])
    is_named_after = file.removesuffix("_test.go").replace("_", "") in test.lower()
    return is_own or compares, complains, is_named_after, -end if complains else end


def _panicked(name: str, panic: str, output: str) -> Failure:
    """The failure that a panic and its stacks show."""
    message, _, stacks = panic.partition("\ngoroutine ")
    message = message.partition("\nruntime stack:")[0]
    return failure_at(
        name, stack_in(stacks, _FRAME), message.strip(), output=output_tail(output), exception="panic"
    )


def _read_race(report: str) -> Failure:
    """A data race, placed at the later of its two accesses. Its `output` is the whole report."""
    accesses = [(kind, stack_in(stack, _FRAME)) for kind, stack in re.findall(_ACCESS, report)]
    lines = ["DATA RACE"]
    for kind, frames in accesses:
        own = own_frames(frames) or frames[-1:]
        places = (f"{frame.file}:{frame.line} in {frame.function.rpartition('/')[2]}" for frame in own[:2])
        lines.append(f"{kind} at " + ", called from ".join(places))
    return failure_at("", accesses[0][1] if accesses else [], "\n".join(lines), output=report)
