"""The JSON reports of pytest-json-report, and of jest, vitest and mocha."""

import json
import re
from typing import Any

from agentsensors._runs.cleaning import without_escapes
from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Phase, Run, failure_at, python_failure
from agentsensors._runs.outcomes import combine, output_tail, verdict_of
from agentsensors._runs.stacks.javascript import read_error

_OPENING = re.compile(
    r'\n(?=\{\s*+"(?:created": ?[\d.]++,\s*+"duration"|num(?:Failed|Total)TestSuites"'
    r'|stats": ?\{\s*+"suites"))'
)
_STAGES: tuple[Phase, ...] = ("setup", "call", "teardown")


def read(text: str, exit_code: int | None) -> Run | None:
    opening = _OPENING.search(text)
    if opening is None:
        return None
    try:
        report, end = json.JSONDecoder().raw_decode(text, opening.end())
    except (ValueError, RecursionError):
        return Run("json", "incomplete", notes="The JSON report is cut off or damaged.", other_output=text)
    try:
        run = (_pytest if "created" in report else _mocha if "stats" in report else _jest)(report)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return None  # JSON that only starts like a report
    return combine([run], [text[: opening.start()], text[end:]])


def _pytest(report: dict[str, Any]) -> Run:
    counts, status, tests = report["summary"], report["exitcode"], report.get("tests", ())
    unloaded = [
        python_failure(f"\n{collector['longrepr']}", str(collector["nodeid"]), "collect")
        for collector in report.get("collectors", ())
        if collector["outcome"] == "failed"
    ]
    failures = [
        _stage_failure(str(test["nodeid"]), stage, test[stage])
        for test in tests
        for stage in _STAGES
        if test.get(stage, {}).get("outcome") == "failed"
    ]
    passed, failed, errors, skipped = (
        int(counts.get(key, 0)) for key in ("passed", "failed", "error", "skipped")
    )
    return Run(
        "pytest-json-report",
        verdict_of(
            finished=status not in (2, 3) or bool(unloaded),
            failed=failures or failed or errors or (status == 1 and not unloaded),
            broken=unloaded or status == 4,
            ran=passed,
        ),
        passed=passed,
        failed=failed,
        errors=errors + len(unloaded),
        skipped=skipped,
        failures=unloaded + failures,
        root=str(report["root"]).replace("\\", "/"),
        passed_tests=[str(test["nodeid"]) for test in tests if test["outcome"] == "passed"],
        partial="deselected" in counts or counts.get("collected") != counts.get("total"),
    )


def _stage_failure(test: str, phase: Phase, stage: dict[str, Any]) -> Failure:
    output = output_tail(stage.get("stdout", "") + stage.get("stderr", ""))
    failure = python_failure(f"\n{stage.get('longrepr', '')}", test, phase, output)
    if failure.frames or not (crash := stage.get("crash")):
        return failure
    frames = [Frame(entry["path"], int(entry["lineno"])) for entry in stage.get("traceback") or [crash]]
    return failure_at(test, frames, str(crash["message"]), phase=phase, output=output)


def _mocha(report: dict[str, Any]) -> Run:
    failures = [
        read_error(
            without_escapes(test["err"].get("stack", "")), str(test["fullTitle"]), file=test.get("file")
        )
        for test in report["failures"]
    ]
    passed_tests = [str(test["fullTitle"]) for test in report["passes"]]
    return Run(
        "mocha",
        verdict_of(failed=failures, ran=passed_tests),
        passed=len(passed_tests),
        failed=len(failures),
        skipped=len(report["pending"]),
        failures=failures,
        passed_tests=passed_tests,
    )


def _jest(report: dict[str, Any]) -> Run:
    failures, unloaded, passed_tests = [], [], []
    for file in report["testResults"]:
        path, tests = str(file["name"]), file["assertionResults"]
        passed_tests += [str(test["fullName"]).strip() for test in tests if test["status"] == "passed"]
        failures += [
            read_error(without_escapes(message), str(test["fullName"]).strip(), file=path)
            for test in tests
            if test["status"] == "failed"
            for message in dict.fromkeys(test["failureMessages"] or [""])
        ]
        if file["status"] == "failed" and not tests:
            unloaded.append(read_error(without_escapes(file["message"]), path, "collect", file=path))
    is_failed = failures or not (report["success"] or unloaded)
    return Run(
        "jest",
        verdict_of(
            finished=not report.get("wasInterrupted"), failed=is_failed, broken=unloaded, ran=passed_tests
        ),
        passed=len(passed_tests),
        failed=int(report["numFailedTests"]),
        errors=len(unloaded),
        skipped=int(report["numPendingTests"]),
        failures=unloaded + failures,
        passed_tests=passed_tests,
    )
