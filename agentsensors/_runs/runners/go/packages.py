"""Gives each package of a `go test` its verdict, counts and notes. Each is a run of its own."""

import json
import re
from collections import defaultdict

from agentsensors._runs.model import CompilerOutput, Run
from agentsensors._runs.outcomes import (
    combine,
    cut_off,
    describe,
    known_to_fail,
    printed,
    printed_by,
    requested,
    verdict_of,
)
from agentsensors._runs.runners.go.failures import RACE, panicked, parents, read_failure, read_race
from agentsensors._runs.runners.spans import read_each

_START = re.compile(
    r"\n(?:=== RUN | *+--- FAIL: |(?:panic|fatal error): |runtime: goroutine |={18}\nWARNING: DATA RACE"
    r"|goos: |testing: warning|PASS\n|FAIL\n(?=FAIL\s))"
)
# The word, the package and a remark. The time between them is left out, so that equal runs read the same.
# A terminal may have made spaces of the tabs.
_SUMMARY = re.compile(
    r"\n(ok(?=  )|FAIL|\?)[ \t]++(\S++)[ \t]++(?:\d++\.\d++s|\(cached\)|(?=\[(?:no test|\w+ failed)))(.*+)"
    r"(?:\nFAIL(?=\n|\Z))?"
)
_PACKAGE = re.compile(r"\n(?:ok  |FAIL)[ \t]++(\S++)[ \t]")
_FAILED_OVERALL = re.compile(r"\n(?:ok  |\?   |\t| {8})[ \t]*+\S.*+\nFAIL(?=\n|\Z)")
# go does not end a line that a test left open, so its own may start in the middle. An indented line is the
# text of a t.Log, which may quote anything.
_GLUED = re.compile(
    r"(\n[^\s].{0,999}?)(--- (?:PASS|FAIL|SKIP): \S++ \([\d.]++s\)$|=== RUN   \S++$"
    r"|FAIL\t\S++\t[\d.]++s$|    \w++\.go:\d++: )",
    re.MULTILINE,
)
_MARKER = re.compile(r"=== (?:RUN|CONT|NAME|PAUSE) *+(\S*+)|( *+)--- (PASS|FAIL|SKIP): (\S++)|(?:PASS|FAIL)$")
_SAYS_NOTHING = (
    "testing: warning: no tests",
    "coverage: ",
    "exit status ",
    "goos: ",
    "goarch: ",
    "pkg: ",
    "cpu: ",
)
_PANIC = re.compile(r"\n(?:panic: |fatal error: |runtime: goroutine stack exceeds)")
# "# package", then the lines of the compiler or of vet.
_BUILD_ERRORS = re.compile(r"\n# \S.*+(?:\n(?:\S++:\d.*+|\S*\.go:\d.*+|vet: .*+|package .*+|\t.*+|# .*+))+")
_EVENT = re.compile(r'\n(\{"(?:Time|Action|ImportPath)":.*+)')
_PASSING_OUTPUT = re.compile(r'"Output":"(?: {4}|=== |--- PASS).*+')
_LISTING = re.compile(r"\n(?:Test|Benchmark|Example|Fuzz)\w*+\nok  ")  # a run would say PASS between them
# A benchmark's name, and its result. What it prints parts the two.
_BENCHMARK = re.compile(r"\n(Benchmark\S*+(?=\n)|(?:Benchmark\S*+)?[ \t]++\d++[ \t]++[\d.]++ \S{1,40}/op.*+)")
_LOGGED = re.compile(r"\n {4,}+[\w./-]++:\d++:.*+(?:\n {8}.*+)*")


def read(text: str, exit_code: int | None) -> Run | None:
    text = _GLUED.sub(r"\1\n\2", _events_as_text(text))
    if _LISTING.search(text) and "\nFAIL" not in text:
        return None
    errors = [found.strip() for found in _BUILD_ERRORS.findall(text)]
    run = read_each(_BUILD_ERRORS.sub("", text), _START, _SUMMARY, _read_one, part=_PACKAGE)
    if run and errors:
        return combine(
            [Run("go", "error", notes=CompilerOutput("\n".join(errors)), runs=0), run], [run.other_output]
        )
    return known_to_fail(run) if run and _FAILED_OVERALL.search(text) else run


def without_expected(text: str) -> str:
    """A test that passes may log anything."""
    return _LOGGED.sub("", _PASSING_OUTPUT.sub("", text))


def _events_as_text(text: str) -> str:
    """-json as the -v output that it wraps, one package after another."""
    packages: defaultdict[str, list[str]] = defaultdict(list)
    current: dict[str, object] = {}
    for line in _EVENT.findall(text):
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
    outputs.sort(key=lambda output: not _SUMMARY.search("\n" + output))  # unfinished packages last
    return "\n".join([_EVENT.sub("", text), *outputs]) if outputs else text


def _read_one(text: str, summary: re.Match[str] | None) -> Run:
    crash = _PANIC.search(text)
    panic = text[crash.start() :] if crash else ""
    races = [read_race(report) for report in RACE.findall(text)]
    outcomes, said = _by_test(_BENCHMARK.sub("", RACE.sub("", text.removesuffix(panic))))
    leaves = _leaves(outcomes)
    passed, skipped = leaves["PASS"], len(leaves["SKIP"])
    failures = [read_failure(name, said, races) for name in leaves["FAIL"]]
    # The testing package recovers a test's own panic to report it. Any other ends the process at once.
    is_recovered = bool(failures) and "[recovered" in panic.partition("\ngoroutine ")[0]
    if is_recovered:
        failures[-1] = panicked(failures[-1].test, panic, failures[-1].message)
    notes = [describe(panicked("", panic, ""))] if panic and not is_recovered else []
    notes += [race.message for race in races if not any(race.message in one.message for one in failures)]

    word, package, remark = summary.groups() if summary else ("", "", "")
    is_unbuilt = remark.endswith(" failed]")
    is_vetoed = word == "FAIL" and "\nPASS\n" in text + "\n"  # by TestMain, as a leak check does
    is_failed = bool(failures) or is_vetoed or (word == "FAIL" and "\nFAIL\n" in text[-40:] + "\n")
    # A package that fails for no reason that it reports has crashed, or has called os.Exit.
    is_explained = is_recovered if panic else is_unbuilt or is_failed
    finished = word in ("ok", "?") or (word == "FAIL" and is_explained)
    if summary is None:
        notes += cut_off("" if failures or panic else text)
    elif word == "FAIL" and not (finished and failures):
        notes.append(" ".join([word, package, *remark.split()]) + ("" if finished or panic else text[-1000:]))
    notes += requested([f"{package} {remark}"] if "coverage:" in remark else [])
    benchmarks = _BENCHMARK.findall(text)
    is_parted = not all(line.startswith("Benchmark") for line in benchmarks)
    notes += requested(line for line in benchmarks if is_parted or "/op" in line)
    if finished:
        notes += printed("\n".join(said[""]), len(outcomes) or None)
        notes += printed_by(
            {name: "\n".join(map(str.strip, said[name])) for name, outcome in outcomes if outcome != "FAIL"}
        )

    is_verbose = "=== RUN" in text
    is_empty = "no tests to run" in remark + text[:200] and "/op" not in text
    return Run(
        "go",
        verdict_of(
            finished=finished,
            failed=is_failed,
            broken=is_unbuilt,
            ran=word == "ok" and not is_empty and (passed or not skipped),
        ),
        passed=len(passed) if is_verbose else None,
        failed=len(failures),
        skipped=skipped if is_verbose else None,
        failures=failures,
        notes=notes,
        passed_tests=passed,
        partial=bool(panic) or not finished,
    )


def _leaves(outcomes: list[tuple[str, str]]) -> defaultdict[str, list[str]]:
    """The tests by outcome, but for parents that only sum up their subtests."""
    summed_up = {
        (parent, word) for name, outcome in outcomes for parent in parents(name) for word in (outcome, "PASS")
    }
    leaves: defaultdict[str, list[str]] = defaultdict(list)
    for name, outcome in outcomes:
        if (name, outcome) not in summed_up:
            leaves[outcome].append(name)
    return leaves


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
        elif line and not line.startswith(_SAYS_NOTHING):
            said[test].append(line)
    return outcomes, said
