"""Report files: JUnit XML from any runner, and the JSON of pytest-json-report, jest, vitest and mocha."""

import json
import re
from collections import Counter
from typing import Any, TypeAlias
from xml.etree import ElementTree

import attrs

from agentsensors._runs.frames import Frame, Raised, stack_in
from agentsensors._runs.model import Failure, Phase, Run, failure_at, python_failure
from agentsensors._runs.outcomes import combine, counted, output_tail, up_to
from agentsensors._runs.runners.javascript import read_error

_Json: TypeAlias = dict[str, Any]

_XML_OPENING = re.compile(r"(?:<\?xml[^>]{0,200}+>\s*+)?(?:<!DOCTYPE (?!html)|<testsuite|<testrun\b)")
_TAG = re.compile(r"</?test(?:suites?|run)\b[^<>]*+>|<!\[CDATA\[(?s:.*?)(?:\]\]>|\Z)")
# GoogleTest, CTest and Eclipse mark a case that did not run by an attribute, and not by an element.
_NOT_RUN = {"notrun", "disabled", "skipped", "suppressed", "ignored", "pending", "untested"}
_FAILED = {"fail", "failed", "failure", "error"}
_PYTHON = r'\nE   |File ".*", line \d'
_PHASES: dict[str, Phase] = {
    "collection failure": "collect",
    "failed on setup": "setup",
    "failed on teardown": "teardown",
}


_JAVA_LIBRARY = (
    r"(?:javax?|jdk|(?:com\.)?sun|kotlin\w*|scala|groovy|junit|io\.(?:kotest|mockk)|com\.google\.common"
    r"|(?:worker\.)?org\.(?:junit|opentest4j|testng|spockframework|scalatest|assertj|hamcrest|mockito|gradle"
    r"|codehaus\.groovy|apache\.maven|springframework))\."
)
# A class loader or a module may come first, as in `app//` and `java.base/`. Kotlin's names hold spaces.
_JAVA_FRAME = (
    rf"\n\s*+at (?>(?:[\w.@-]*+/){{0,2}})(?!{_JAVA_LIBRARY})"
    r"([\w$.]++[^(\n]*+)\(([\w$-]++\.\w++):(\d{1,9})\)"
)
_JAVA = r"\n[ \t]*+at .*\.(?:java|kt|scala|groovy):\d++\)"
_JAVA_STACK = r"\n\s*+at [\w$]"
_JAVA_CAUSE = r"\n\s*+(?:Caused by|Suppressed): "


_JSON_OPENING = (
    r'\n(?=\{\s*+"(?:created": ?[\d.]++,\s*+"duration"|num(?:Failed|Total)TestSuites"'
    r'|stats": ?\{\s*+"suites"))'
)
_STAGES: tuple[Phase, ...] = ("setup", "call", "teardown")


def read_junit(text: str) -> Run | None:
    runs, around, position = [], [], 0
    while (opening := _XML_OPENING.search(text, position)) and text.find("<testsuite", opening.start()) >= 0:
        around.append(text[position : opening.start()])
        # It ends where the outermost suite closes. Suites nest, and what tests print may hold tags.
        depth, position = 0, len(text)
        for tag in _TAG.finditer(text, opening.start()):
            if tag[0].startswith("</"):
                depth -= 1
            elif not tag[0].endswith(("/>", "]]>")):
                depth += 1
            if depth <= 0:
                position = tag.end()
                break
        runs.append(_read_document(text[opening.start() : position]))
    return combine(runs, [*around, text[position:]])


def without_expected(text: str) -> str:
    """A document that parses has no line that its reader did not see."""
    run = read_junit(text)
    return run.other_output if run else text


def _read_document(xml: str) -> Run:
    if "<!ENTITY" in xml.partition("<testsuite")[0]:  # entities can expand without bound
        return Run(
            "junit", "incomplete", notes="The XML declares entities (<!ENTITY>), so it was refused unread."
        )
    try:
        root = ElementTree.fromstring(re.sub(r"\A<\?[^>]*+>\s*", "", xml))
    except (ElementTree.ParseError, ValueError) as error:
        return Run("junit", "incomplete", notes=f"The JUnit XML is cut off or damaged: {error}.")
    failures, passed, flaky = [], [], []
    counts: Counter[str] = Counter()
    # A suite has errors of its own when its set-up fails.
    suites = [root, *root.iterfind(".//testsuite")]
    for case in (*root.iter("testcase"), *suites):
        states = {case.get(key, "").lower() for key in ("status", "result")} | {child.tag for child in case}
        if any(skip.get("type") in ("pytest.xfail", "todo") for skip in case.iterfind("skipped")):
            continue
        if problems := [child for child in case if child.tag in ("failure", "error")]:
            failures += [_failure(case, problem) for problem in problems]
            counts.update(problem.tag for problem in problems)
        elif case.tag != "testcase":
            continue
        elif states & _FAILED:
            failures.append(_failure(case, case))
        elif states & _NOT_RUN or case.get("ignored") == "true":
            counts["skipped"] += 1
        else:
            passed.append(_name(case, ()))
            if states & {"flakyFailure", "flakyError"}:
                flaky.append(passed[-1])
    return counted(
        "junit",
        {"passed": len(passed), "skipped": counts["skipped"]},
        failures,
        broken=any(suite.get(key, "").strip("0") for suite in suites for key in ("failures", "errors")),
        failed=len(failures) - counts["error"],
        errors=counts["error"],
        notes=flaky and [f"Passed only when run again: {', '.join(flaky)}"],
        passed_tests=passed,
    )


def _failure(case: ElementTree.Element, problem: ElementTree.Element) -> Failure:
    summary = problem.get("message", "")
    body = "\n" + (problem.text or summary)
    phase: Phase = next((phase for start, phase in _PHASES.items() if summary.startswith(start)), "call")
    is_python = re.search(_PYTHON, body)
    if re.search(_JAVA, body):
        final, *chain = (
            _java_exception(part, case.get("classname", ""))
            for part in re.split(_JAVA_CAUSE, body, maxsplit=8)
        )
        failure = failure_at("", *final, chain[::-1])
    elif is_python:
        failure = python_failure(body, "", phase)
    else:
        failure = read_error(body, "", phase, file=case.get("file"))
    output = output_tail("\n".join(case.findtext(tag, "") for tag in ("system-out", "system-err")))
    # Some tools put only the stack or the place in the element, and the reason in its attribute.
    is_said = is_python or "".join(summary.split())[-20:] in "".join(body[:100_000].split())
    message = failure.message
    if not (is_said and message):
        message = f"{summary}\n{message}".strip()
    return attrs.evolve(failure, test=_name(case, failure.frames), output=output, message=message)


def _name(case: ElementTree.Element, frames: tuple[Frame, ...]) -> str:
    """The test's name: a pytest node id, if a frame shows which part of the dotted class name is the file."""
    owner, name = case.get("classname", ""), case.get("name", "")
    for file in (case.get("file", ""), *(frame.file for frame in frames)):
        module = file.removesuffix(".py").replace("/", ".")
        if file.endswith(".py") and f"{owner or name}.".startswith(f"{module}."):
            if not owner:
                return file
            return f"{file}{owner[len(module) :].replace('.', '::')}::{name}"
    return "::".join(filter(None, dict.fromkeys([owner, name])))


def _java_exception(text: str, test_class: str) -> Raised:
    """A frame has a file's name but no folder, so only its package can show that it is a library's."""
    frames = stack_in(text, _JAVA_FRAME)
    organisation = ".".join(test_class.split(".")[:-1][:2]) + "."
    own = [frame for frame in frames if frame.function.startswith(organisation)]
    return Raised(own or frames, up_to(_JAVA_STACK, text).strip())


def read_json_reports(text: str) -> Run | None:
    if not (opening := re.search(_JSON_OPENING, text)):
        return None
    try:
        report, end = json.JSONDecoder().raw_decode(text, opening.end())
    except (ValueError, RecursionError):
        return Run("json", "incomplete", notes="The JSON report is cut off or damaged.", other_output=text)
    try:
        run = {"created": _pytest, "stats": _mocha}.get(next(iter(report)), _jest)(report)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return None  # JSON that only starts like a report
    return combine([run], [text[: opening.start()], text[end:]])


def _pytest(report: _Json) -> Run:
    counts = Counter({word: int(count) for word, count in report["summary"].items()})
    status, tests = report["exitcode"], report.get("tests", ())
    unloaded = [
        _stage_failure(one, "collect", one)
        for one in report.get("collectors", ())
        if one["outcome"] == "failed"
    ]
    failures = [
        _stage_failure(test, stage, test[stage])
        for test in tests
        for stage in _STAGES
        if test.get(stage, {}).get("outcome") == "failed"
    ]
    return counted(
        "pytest-json-report",
        counts,
        unloaded + failures,
        finished=status not in (2, 3) or unloaded,
        has_failed=counts["error"] or (status == 1 and not unloaded),
        broken=status == 4,
        errors=counts["error"] + len(unloaded),
        root=str(report["root"]).replace("\\", "/"),
        passed_tests=[str(test["nodeid"]) for test in tests if test["outcome"] == "passed"],
        partial="deselected" in counts or counts["collected"] != counts["total"],
    )


def _stage_failure(test: _Json, phase: Phase, stage: _Json) -> Failure:
    output = output_tail(stage.get("stdout", "") + stage.get("stderr", ""))
    failure = python_failure(f"\n{stage.get('longrepr', '')}", str(test["nodeid"]), phase, output)
    if failure.frames or not (crash := stage.get("crash")):
        return failure
    frames = [Frame(entry["path"], entry["lineno"]) for entry in stage.get("traceback") or [crash]]
    return failure_at(failure.test, frames, str(crash["message"]), phase=phase, output=output)


def _mocha(report: _Json) -> Run:
    failures = [
        read_error(test["err"].get("stack", ""), str(test["fullTitle"]), file=test.get("file"))
        for test in report["failures"]
    ]
    passed_tests = [str(test["fullTitle"]) for test in report["passes"]]
    counts = {"passed": len(passed_tests), "failed": len(failures), "skipped": len(report["pending"])}
    return counted("mocha", counts, failures, passed_tests=passed_tests)


def _jest(report: _Json) -> Run:
    failures, passed_tests = [], []
    for file in report["testResults"]:
        path, tests = str(file["name"]), file["assertionResults"]
        for test in tests:
            name = str(test["fullName"]).strip()
            if test["status"] == "passed":
                passed_tests.append(name)
            elif test["status"] == "failed":
                messages = dict.fromkeys(test["failureMessages"] or [""])
                failures += [read_error(message, name, file=path) for message in messages]
        if file["status"] == "failed" and not tests:
            failures.append(read_error(file["message"], path, "collect", file=path))
    return counted(
        "jest",
        {
            "passed": len(passed_tests),
            "failed": int(report["numFailedTests"]),
            "skipped": int(report["numPendingTests"]),
        },
        failures,
        finished=not report.get("wasInterrupted"),
        has_failed=not (report["success"] or failures),
        passed_tests=passed_tests,
    )
