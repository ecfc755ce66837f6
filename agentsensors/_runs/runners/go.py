"""go test: plain, -v and -json. Each package is a run of its own."""

import json
import re
from collections import defaultdict

import attrs

from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Run, failure_at
from agentsensors._runs.outcomes import (
    combine,
    cut_off,
    describe,
    known_to_fail,
    output_tail,
    printed,
    verdict_of,
)
from agentsensors._runs.runners.spans import read_each

_START = re.compile(
    r"\n(?:=== RUN | *+--- FAIL: |(?:panic|fatal error): |runtime: goroutine |WARNING: DATA RACE"
    r"|goos: |testing: warning|PASS\n|FAIL\n(?=FAIL\t))"
)
_SUMMARY = re.compile(r"\n(ok|FAIL|\?) *+\t(\S++)(.*+)(?:\nFAIL(?=\n|\Z))?")
_FAILED_OVERALL = re.compile(r"\n(?:ok|\?|) *+\t\S.*+\nFAIL(?=\n|\Z)")
_MARKER = re.compile(r"=== (?:RUN|CONT|NAME|PAUSE) *+(\S*+)| *+--- (PASS|FAIL|SKIP): (\S++)|(?:PASS|FAIL)$")
_LOGGED = re.compile(r"^ *+([\w./-]++):(\d{1,9}):(?: |$)", re.MULTILINE)
_COMPLAINT = re.compile(r"(?i)\b(?:want|expected|unexpected|error|failed|mismatch|should)\b")
_PANIC = re.compile(r"\n(?:panic: |fatal error: |runtime: goroutine stack exceeds)")
_FRAME = re.compile(r"\n(?!created by)(\S.*)\([^(\n]*+\n\t(.+?):(\d{1,9})")
_BUILD_ERRORS = re.compile(r"\n# \S.*+(?:\n(?:\S++:\d.*+|\S*\.go:\d.*+|vet: .*+|package .*+|\t.*+|# .*+))+")
_EVENT = re.compile(r'\n(\{"(?:Time|Action|ImportPath)":.*+)')


def read(text: str, exit_code: int | None) -> Run | None:
    text = _events_as_text(text)
    errors = [found.strip() for found in _BUILD_ERRORS.findall(text)]
    run = read_each(_BUILD_ERRORS.sub("", text), _START, _SUMMARY, _read_one, are_parts=True)
    if run and errors:
        return combine([Run("go", "error", notes=errors), run], [run.other_output])
    return known_to_fail(run) if run and _FAILED_OVERALL.search(text) else run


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
    outcomes, said = _by_test(text.removesuffix(panic))
    leaves = _leaves(outcomes)
    passed, skipped = leaves["PASS"], len(leaves["SKIP"])
    failures = [_failure(name, said) for name in leaves["FAIL"]]
    # The testing package recovers a test's own panic to report it. Any other ends the process at once.
    is_recovered = bool(failures) and "[recovered" in panic.partition("\ngoroutine ")[0]
    if is_recovered:
        failures[-1] = _panicked(failures[-1].test, panic, failures[-1].message)
    notes = [describe(_panicked("", panic, ""))] if panic and not is_recovered else []

    word, package, remark = summary.groups() if summary else ("", "", "")
    is_unbuilt = remark.endswith(" failed]")
    is_vetoed = word == "FAIL" and "\nPASS\n" in text + "\n"  # by TestMain, as a leak check does
    # A package that fails for no reason that it reports has crashed, or has called os.Exit.
    is_explained = is_recovered if panic else is_unbuilt or is_vetoed or bool(failures)
    finished = word in ("ok", "?") or (word == "FAIL" and is_explained)
    if summary is None:
        notes += cut_off("" if failures or panic else text)
    elif not finished or is_unbuilt or is_vetoed or "coverage:" in remark:
        notes.append(" ".join([word, package, *remark.split()]) + ("" if finished or panic else text[-1000:]))

    is_verbose = "=== RUN" in text
    ran = word == "ok" and "[no tests to run]" not in remark and (passed or not skipped)
    return Run(
        "go",
        verdict_of(finished=finished, failed=failures or is_vetoed, broken=is_unbuilt, ran=ran),
        passed=len(passed) if is_verbose else None,
        failed=len(failures),
        skipped=skipped if is_verbose else None,
        failures=failures,
        notes=[*notes, *printed("\n".join(said[""]) if finished else "")],
        passed_tests=passed,
        partial=bool(panic) or not finished,
    )


def _leaves(outcomes: list[tuple[str, str]]) -> defaultdict[str, list[str]]:
    """The tests by outcome, but for parents that only repeat a subtest's."""
    repeated = {(parent, outcome) for name, outcome in outcomes for parent in _parents(name)}
    leaves: defaultdict[str, list[str]] = defaultdict(list)
    for name, outcome in outcomes:
        if (name, outcome) not in repeated:
            leaves[outcome].append(name)
    return leaves


def _by_test(text: str) -> tuple[list[tuple[str, str]], defaultdict[str, list[str]]]:
    """Each test's outcome, and its lines, which follow whichever marker last named it."""
    outcomes = []
    said: defaultdict[str, list[str]] = defaultdict(list)
    test = ""
    for line in text.split("\n"):
        if marker := _MARKER.match(line):
            test = marker[1] or marker[3] or ""
            if marker[2]:
                outcomes.append((test, marker[2]))
        elif line and not line.startswith(("testing: warning: no tests", "coverage: ", "exit status ")):
            said[test].append(line)
    return outcomes, said


def _parents(name: str) -> list[str]:
    parts = name.split("/", 20)
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def _failure(name: str, said: defaultdict[str, list[str]]) -> Failure:
    """t.Log and t.Error look alike, so the failure is the first line that complains, or else the last."""
    text = "\n".join(said[name])
    logged = list(_LOGGED.finditer(text))
    above = [line for parent in _parents(name) for line in said[parent][-5:]]
    if not logged:
        return Failure(name, message=text.strip(), output=output_tail("\n".join(above)))
    ends = [*(found.start() for found in logged[1:]), len(text)]
    complaints = (
        found for found, end in zip(logged, ends, strict=True) if _COMPLAINT.search(text, found.end(), end)
    )
    first = next(complaints, logged[-1])
    margin = len(first[0]) - len(first[0].lstrip())
    return Failure(
        name,
        first[1],
        int(first[2]),
        message=text[first.end() :].replace("\n" + " " * margin, "\n").replace("\n    ", "\n").strip(),
        frames=[Frame(first[1], int(first[2]))],
        output=output_tail("\n".join([*above, text[: first.start()]])),
    )


def _panicked(name: str, panic: str, output: str) -> Failure:
    message, _, stacks = panic.partition("\ngoroutine ")
    message = message.partition("\nruntime stack:")[0]
    frames = [Frame(file, int(line), function) for function, file, line in reversed(_FRAME.findall(stacks))]
    failure = failure_at(name, frames, message.strip(), output=output_tail(output))
    return attrs.evolve(failure, exception="panic")
