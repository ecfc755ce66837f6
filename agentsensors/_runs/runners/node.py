"""node --test with its spec and dot reporters, and TAP as it, mocha, vitest and tape print it."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections import Counter
from collections.abc import Iterator
from textwrap import dedent

from agentsensors._runs.frames import captured
from agentsensors._runs.model import Failure, Run
from agentsensors._runs.outcomes import (
    Summary,
    blocks,
    combine,
    count_unloaded,
    counted,
    read_each,
    tables,
    unfinished,
)
from agentsensors._runs.runners.javascript import read_error

_DURATION = r" \(\d++(?:\.\d++)?ms\)"
# A suite, a test, or the place, source and caret of a syntax error in a file that did not load.
_START = rf"\n(?:▶ | *+[✔✖﹣] .*{_DURATION}|\S+:\d++\n.*+\n *+\^++\n\n)"
# The counts, any coverage, and then the failures again, which here have their files.
_SUMMARY = (
    r"\nℹ tests \d++((?:\nℹ \w++ [\d.]++)*\nℹ duration_ms [\d.]++)(?:\nℹ .*+)*"
    r"(?:\n\n✖ failing tests:((?:\n(?:test at |[✖⚠] | |(?=\n)).*+)*))?"
)
_DOTS = r"\n[.X]++\n\nFailed tests:\n"  # this reporter prints no counts
_HEADING = rf"(?m)\n(?: *+([▶✔✖﹣⚠ℹ]) (.+?)(?:{_DURATION})?( # .*+)?$|test at (.+):\d++:\d++)"
_UNINDENTED = r"\n(?![▶✔✖﹣⚠])(?:\S| ++ℹ ).*+"
_FILE = r"\S+\.[cm]?[jt]sx?"
_UNCAUGHT = r"\n((?:\S++\n.*+\n *+\^++\n++)?\w*Error\b.*+(?:\n(?!Node\.js v).*+){0,60})\nNode\.js v"
_GATE = r"\n[ℹ#] (Error: [\d.]++% \w++ coverage does not meet.*+)"
_TO_DO = r"\n *+✖ (?:failing tests:|.*ms\) # .*+)|\n( *+)not ok .* # (?i:todo).*+(?:\n++\1  .*+)*"
_ONLY_A_PARENT = r"'?\d+ subtests? failed"


_FIRST = r"\n(?:TAP version \d|(?: *+# Subtest: | *+(?:not )?ok \d|# tests \d))"
# The last test, plan or count, with the indented lines below it.
_LAST = re.compile(
    r"\n(?: *+(?:not )?ok \d|1\.\.\d|# (?:tests|pass|fail|duration_ms|Error:|end of coverage) |\}|Bail out!)"
    r".*+(?:\n .*+|\n++  .*+)*"
)
_POINT = r"\n( *+)(not )?ok \d++(?: -)? ?(.*+)"
_DIRECTIVE = r"(?i) # (skip|todo|time=)"
_PLAN = r"\n1\.\.(\d{1,9})"
_COUNT = r"\n[#ℹ] (pass|fail|cancelled|skipped) ++(\d{1,9})"
# node passes on what tests print as comments, among its own for titles, coverage and counts.
_COMMENT = (
    r"\n# (?!Subtest: |-{9}|.*\|.*\||\w+ of coverage report"
    r"|(?:tests|suites|pass|fail|cancelled|skipped|todo|duration_ms) ++\d)(.*+)"
)
_FIELD = r"\n( *+)(error|message|name|stack|at|location|expected|actual):(.*+(?:\n++\1 .*+)*)"


def read_node(text: str) -> Run | None:
    if (dots := re.search(_DOTS, text)) and not re.search(_SUMMARY, text):
        failures = list(_failures(text[dots.end() :]))
        return Run("node", "failed", failures=failures, other_output=text[: dots.start()])
    return read_each(text, _START, _SUMMARY, _read_one)


def without_expected(text: str) -> str:
    """A test that is marked as a to-do may fail."""
    return re.sub(_TO_DO, "", text)


def _read_one(text: str, summary: Summary) -> Run:
    failures = _with_load_errors(list(_failures(captured(summary, 2) or text)), text)
    if summary is None:
        return unfinished("node", text, failures)
    passed_tests = [heading[2] for heading in re.finditer(_HEADING, text) if heading[1] == "✔"]
    output = "".join(re.findall(_UNINDENTED, text))
    return _node_run("node", _stated(summary[1]), failures, passed_tests, output, summary[0])


def _stated(text: str) -> dict[str, int]:
    return {word: int(count) for word, count in re.findall(_COUNT, text)}


def _node_run(
    name: str,
    stated: dict[str, int],
    failures: list[Failure],
    passed_tests: list[str],
    output: str,
    ending: str,
) -> Run:
    """The run for the counts that node's reporters end with. A failed gate is named in that `ending`."""
    gates, unloaded, counts = re.findall(_GATE, ending), count_unloaded(failures), Counter(stated)
    counts.update(passed=counts["pass"], failed=max(counts["fail"] + counts["cancelled"] - unloaded, 0))
    if unloaded:
        output = ""  # their errors show it
    return counted(
        name,
        counts,
        failures,
        has_failed=gates,
        output=output,
        notes=gates + tables(ending),
        passed_tests=passed_tests,
    )


def _with_load_errors(failures: list[Failure], output: str) -> list[Failure]:
    """A file that cannot load only says "test failed". Its error is among what the processes printed."""
    errors = iter(re.findall(_UNCAUGHT, output))
    for index, failure in enumerate(failures):
        if re.fullmatch(_FILE, failure.test[-200:]) and (error := next(errors, None)):
            failures[index] = read_error(error, failure.test, "collect", file=failure.test)
    return failures


def _failures(text: str) -> Iterator[Failure]:
    file, parents = None, set()
    for heading, body in blocks(text, _HEADING):
        mark, name, directive, declared = heading.groups()
        file = declared or file
        if mark == "▶":
            parents.add(name)
        elif mark == "✖" and not directive and name != "failing tests:":
            failure = read_error(body, name, file=file)
            if not re.match(_ONLY_A_PARENT, failure.message) and (failure.message or name not in parents):
                yield failure


def read_tap(text: str) -> Run | None:
    runs, around = [], []
    for part in re.split(r"(?=\nTAP version \d)", text):
        if first := re.search(_FIRST, part):
            end = max((last.end() for last in _LAST.finditer(part, first.start())), default=len(part))
            runs.append(_read_one_tap(part[first.start() : end]))
            part = part[: first.start()] + part[end:]
        around.append(part)
    return combine(runs, around)


def _read_one_tap(text: str) -> Run:
    tests = list(_tap_tests(text))
    stated = _stated(text)
    if "# Subtest: " in text or "\n# suites " in text:
        name, comments = "node", "\n" + "\n".join(re.findall(_COMMENT, text))
        is_finished = "fail" in stated
    else:
        name, comments, plan = "tap", "", captured(re.search(_PLAN, text))
        points = len(re.findall(r"\n(?:not )?ok \d", text))
        is_finished = plan != "" and (int(plan) <= points or "pass" in stated)
    failed = [_tap_failure(test, body) for test, outcome, body in tests if outcome == "fail"]
    failures = _with_load_errors(failed, comments)
    if not is_finished or "\nBail out!" in text:
        return unfinished(name, text, failures)
    counts = {**Counter(outcome for _, outcome, _ in tests), **stated}
    if "\nnot ok" in text and not failures and "# todo" not in text.lower():  # a parent failed by itself
        counts["fail"] = counts.get("fail") or 1
    passed_tests = [test for test, outcome, _ in tests if outcome == "pass"]
    return _node_run(name, counts, failures, passed_tests, comments, text)


def _tap_tests(text: str) -> Iterator[tuple[str, str, str]]:
    """The name, outcome and diagnostics of each test, but for parents that only sum up their subtests."""
    previous_depth = 0
    for point, body in blocks(text, _POINT):
        title, depth = point[3], len(point[1])
        directive = captured(re.search(_DIRECTIVE, title)).lower()
        follows_subtests = depth < previous_depth and "failureType: 'hookFailed'" not in body
        is_parent = follows_subtests or title.endswith(" {") or "failureType: 'subtestsFailed'" in body
        has_own_error = point[2] and "failureType: 'testCodeFailure'" in body
        previous_depth = 0 if "}" in body[-12:] else depth
        if directive == "todo" or (is_parent and not has_own_error):
            continue
        outcome = "pass"
        if directive == "skip":
            outcome = "skipped"
        elif point[2]:
            outcome = "fail"
        yield re.split(_DIRECTIVE, title)[0].replace("\\#", "#"), outcome, body


def _tap_failure(test: str, body: str) -> Failure:
    if not body.lstrip().startswith("---"):
        return read_error(body.partition("\n#")[0], test)
    fields: dict[str, str] = {}
    for _, key, value in re.findall(_FIELD, body.replace("error:\n", "\n")):
        first, _, rest = value.strip(" ").partition("\n")
        if first in ("", "|-", "|", ">-"):
            fields.setdefault(key, dedent(rest))
        else:
            fields.setdefault(key, re.sub(r"""^(['"])(.*?)\1?$""", r"\2", first))
    message = fields.get("error") or fields.get("message") or ""
    if not message and "expected" in fields:
        message = f"expected: {fields['expected']}\nactual: {fields.get('actual')}"
    lines = (fields.get("stack") or fields.get("at", "")).split("\n")
    stack = "".join(f"\n at {line.strip().removeprefix('at ')}" for line in lines if line)
    if "name" in fields:
        message = f"{fields['name']}: {message}"
    return read_error(message + stack, test, file=fields.get("location", "").rsplit(":", 2)[0] or None)
