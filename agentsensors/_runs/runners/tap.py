"""TAP, as node --test, mocha, vitest and tape print it."""

import re
from collections.abc import Iterator
from textwrap import dedent

from agentsensors._runs.model import Failure, Run
from agentsensors._runs.outcomes import combine, unfinished
from agentsensors._runs.runners.node import node_run, with_load_errors
from agentsensors._runs.runners.spans import blocks
from agentsensors._runs.stacks.javascript import read_error

_FIRST = re.compile(r"\n(?:TAP version \d|(?: *+# Subtest: | *+(?:not )?ok \d|# tests \d))")
# The last test, plan or count, with the indented lines below it.
_LAST = re.compile(
    r"\n(?: *+(?:not )?ok \d|1\.\.\d|# (?:tests|pass|fail|duration_ms|Error:|end of coverage) |\}|Bail out!)"
    r".*+(?:\n .*+|\n++  .*+)*"
)
_POINT = re.compile(r"\n( *+)(not )?ok \d++(?: -)? ?(.*+)")
_DIRECTIVE = re.compile(r"(?i) # (?:(skip)|(todo)|time=)")
_TO_DO = re.compile(r"(?i)\n( *+)not ok .* # todo.*+(?:\n++\1  .*+)*")
_PLAN = re.compile(r"\n1\.\.(\d{1,9})")
_COUNT = re.compile(r"\n# (pass|fail|cancelled|skipped) ++(\d{1,9})")
# node passes on what tests print as comments, among its own for titles, coverage and counts.
_COMMENT = re.compile(
    r"\n# (?!Subtest: |-{9}|.*\|.*\||\w+ of coverage report"
    r"|(?:tests|suites|pass|fail|cancelled|skipped|todo|duration_ms) ++\d)(.*+)"
)
_FIELD = re.compile(r"\n( *+)(error|message|name|stack|at|location|expected|actual):(.*+(?:\n++\1 .*+)*)")


def read(text: str, exit_code: int | None) -> Run | None:
    runs, around = [], []
    for part in re.split(r"(?=\nTAP version \d)", text):
        if first := _FIRST.search(part):
            end = max((last.end() for last in _LAST.finditer(part, first.start())), default=len(part))
            runs.append(_read_one(part[first.start() : end]))
            part = part[: first.start()] + part[end:]
        around.append(part)
    return combine(runs, around) if runs else None


def without_expected(text: str) -> str:
    """A test that is marked as a to-do may fail."""
    return _TO_DO.sub("", text)


def _read_one(text: str) -> Run:
    name = "node" if "# Subtest: " in text or "\n# suites " in text else "tap"
    tests = list(_tests(text))
    comments = "\n" + "\n".join(_COMMENT.findall(text)) if name == "node" else ""
    failures = with_load_errors(
        [_failure(test, body) for test, outcome, body in tests if outcome == "fail"], comments
    )
    stated = {word: int(count) for word, count in _COUNT.findall(text)}
    plan = _PLAN.search(text)
    points = sum(not point[1] for point in _POINT.finditer(text))
    is_finished = (
        "fail" in stated if name == "node" else plan and (int(plan[1]) <= points or "pass" in stated)
    )
    if not is_finished or "\nBail out!" in text:
        return unfinished(name, text, failures)
    counted = {word: sum(outcome == word for _, outcome, _ in tests) for word in ("pass", "fail", "skipped")}
    counts = counted | stated
    if "\nnot ok" in text and not failures and "# todo" not in text.lower():  # a parent failed by itself
        counts["fail"] = counts["fail"] or 1
    passed_tests = [test for test, outcome, _ in tests if outcome == "pass"]
    return node_run(name, counts, failures, passed_tests, output=comments, ending=text)


def _tests(text: str) -> Iterator[tuple[str, str, str]]:
    """The name, outcome and diagnostics of each test, but for parents that only sum up their subtests."""
    previous_depth = 0
    for point, body in blocks(text, _POINT):
        title, depth = point[3], len(point[1])
        directive = _DIRECTIVE.search(title)
        follows_subtests = depth < previous_depth and "failureType: 'hookFailed'" not in body
        is_parent = follows_subtests or title.endswith(" {") or "failureType: 'subtestsFailed'" in body
        has_own_error = point[2] and "failureType: 'testCodeFailure'" in body
        previous_depth = 0 if "}" in body[-12:] else depth
        if (directive and directive[2]) or (is_parent and not has_own_error):
            continue
        outcome = "skipped" if directive and directive[1] else "fail" if point[2] else "pass"
        yield title[: directive.start() if directive else None].replace("\\#", "#"), outcome, body


def _failure(test: str, body: str) -> Failure:
    if not body.lstrip().startswith("---"):
        return read_error(body.partition("\n#")[0], test)
    fields: dict[str, str] = {}
    for _, key, value in _FIELD.findall(body.replace("error:\n", "\n")):
        first, _, rest = value.strip(" ").partition("\n")
        text = dedent(rest) if first in ("", "|-", "|", ">-") else _unquoted(first)
        fields.setdefault(key, text)
    message = fields.get("error") or fields.get("message") or ""
    if not message and "expected" in fields:
        message = f"expected: {fields['expected']}\nactual: {fields.get('actual')}"
    lines = (fields.get("stack") or fields.get("at", "")).split("\n")
    stack = "".join(f"\n at {line.strip().removeprefix('at ')}" for line in lines if line)
    error = f"{fields['name']}: {message}" if "name" in fields else message
    return read_error(error + stack, test, file=fields.get("location", "").rsplit(":", 2)[0] or None)


def _unquoted(value: str) -> str:
    return value[1:].removesuffix(value[0]) if value.startswith(("'", '"')) else value
