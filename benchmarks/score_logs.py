"""Score the log readers on real runner output.

A case is a folder with output.txt and truth.json. It is right when the verdict, counts, names and places
match, and the text that the model reads is short, states the verdict and keeps every listed fragment.
A failed or broken run that is read as passed or empty is a false green. Exits 1 unless all are right.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentsensors import OutputFilter, Pipeline, Run, ToolCall, ToolResult, parse_run

CASES = Path(__file__).parent.parent / "tests/runs/data/logs"
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_MOST_LISTED = 10  # past this many failures the report may fold them, so only the parse is scored


def load(case: Path) -> tuple[str, dict[str, Any]]:
    """A case's raw output and its truth."""
    raw = (case / "output.txt").read_bytes().decode(errors="replace")
    return raw, json.loads((case / "truth.json").read_bytes())


def mistakes(raw: str, truth: dict[str, Any]) -> Iterator[str]:
    dispatch = Pipeline(OutputFilter()).wrap(lambda call: ToolResult(raw, exit_code=truth["exit_code"]))
    shown = dispatch(ToolCall("bash", {"command": truth["command"]})).text
    if truth["verdict"] == "not_a_test_run":
        if shown != raw:
            yield "rewrote output that is no test run"
        return
    run = parse_run(raw, exit_code=truth["exit_code"])
    verdict = run.verdict if run else None
    if verdict != truth["verdict"]:
        is_green = verdict == "passed" or (verdict == "empty" and truth["verdict"] != "passed")
        yield f"{'FALSE GREEN: ' if is_green else ''}verdict {verdict}, not {truth['verdict']}"
    if run:
        yield from _misread(run, truth)
    yield from _misshown(shown, raw, truth)


def _misread(run: Run, truth: dict[str, Any]) -> Iterator[str]:
    for name, count in truth["counts"].items():
        if (getattr(run, name) or 0) != count:
            yield f"{name} {getattr(run, name)}, not {count}"
    if truth["failures"] or truth["verdict"] == "passed":
        for failure in run.failures:
            if not any(want["test"] in failure.test for want in truth["failures"]):
                yield f"{failure.test} did not fail"
    for want in truth["failures"]:
        found = [failure for failure in run.failures if want["test"] in failure.test]
        if not found:
            yield f"no failure named {want['test']}"
        elif want["file"] and not any(
            (failure.file or "").endswith(want["file"]) and want["line"] in (None, failure.line)
            for failure in found
        ):
            yield f"{want['test']} not at {want['file']}:{want['line']}"


def _misshown(shown: str, raw: str, truth: dict[str, Any]) -> Iterator[str]:
    if len(shown) > min(len(raw) + 200, 2000 + 900 * len(truth["failures"])):
        yield f"{len(shown)} characters shown of {len(raw)}"
    if len(raw) > 3000 and not re.search(rf'"verdict": ?"{truth["verdict"]}"', shown):
        yield "verdict not shown"
    words = _visible(shown)
    listed = truth["failures"] if len(truth["failures"]) <= _MOST_LISTED else []
    for fragment in truth["must_keep"] + [kept for want in listed for kept in want["must_keep"]]:
        if fragment not in words:
            yield f"lost {fragment!r}"


def _visible(text: str) -> str:
    """A result's words, without JSON escapes or colour."""
    try:
        return "\n".join(_strings(json.loads(text)))
    except ValueError:
        return _COLOUR.sub("", text)


def _strings(value: object) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _strings(item)]
    return [str(value)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", type=Path, default=CASES)
    parser.add_argument("--only", default="", help="a prefix of case names, such as pytest")
    args = parser.parse_args()
    cases = sorted(path.parent for path in args.cases.glob(f"{args.only}*/truth.json"))
    wrong = {case.name: found for case in cases if (found := list(mistakes(*load(case))))}
    for name, found in wrong.items():
        print(f"{name}: {'; '.join(found[:4])}")
    false_green = sum(found[0].startswith("FALSE GREEN") for found in wrong.values())
    print(f"{len(cases) - len(wrong)}/{len(cases)} logs right, {false_green} false green")
    return 1 if wrong or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
