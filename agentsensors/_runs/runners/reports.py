"""Report files: JUnit XML from any runner, and the JSON of pytest-json-report, jest, vitest and mocha."""

import json
import re
from typing import Any
from xml.etree import ElementTree

import attrs

from agentsensors._runs.cleaning import without_escapes
from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Phase, Run, failure_at, python_failure
from agentsensors._runs.outcomes import combine, counted, output_tail
from agentsensors._runs.runners.javascript import read_error

_XML_OPENING = re.compile(r"(?:<\?xml[^>]{0,200}+>\s*+)?(?:<!DOCTYPE (?!html)|<testsuite|<testrun\b)")
_TAG = re.compile(r"<(/?)test(?:suites?|run)\b[^<>]*+>|<!\[CDATA\[(?s:.*?)(?:\]\]>|\Z)")
# GoogleTest, CTest and Eclipse mark a case that did not run by an attribute, and not by an element.
_NOT_RUN = {"notrun", "disabled", "skipped", "suppressed", "ignored", "pending", "untested"}
_FAILED = {"fail", "failed", "failure", "error"}
_PYTHON = re.compile(r'\nE   |File ".*", line \d')
_PHASES: dict[str, Phase] = {
    "collection failure": "collect",
    "failed on setup": "setup",
    "failed on teardown": "teardown",
}


# A class loader or a module may come first, as in `app//` and `java.base/`. Kotlin's names hold spaces.
_JAVA_FRAME = re.compile(r"\n\s*+at (?:[\w.@-]*+/){0,2}([\w$.]++[^(\n]*+)\(([\w$-]++\.\w++):(\d{1,9})\)")
_JAVA_STACK = re.compile(r"\n\s*+at [\w$]")
_JAVA_CAUSE = re.compile(r"\n\s*+(?:Caused by|Suppressed): ")
_JAVA_LIBRARIES = (
    *("java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin", "scala.", "groovy.", "org.codehaus.groovy."),
    *("junit.", "org.junit.", "org.opentest4j.", "org.testng.", "org.spockframework.", "org.scalatest."),
    *("org.assertj.", "org.hamcrest.", "org.mockito.", "io.kotest.", "io.mockk.", "com.google.common."),
    *("org.gradle.", "worker.org.gradle.", "org.apache.maven.", "org.springframework."),
)


_JSON_OPENING = re.compile(
    r'\n(?=\{\s*+"(?:created": ?[\d.]++,\s*+"duration"|num(?:Failed|Total)TestSuites"'
    r'|stats": ?\{\s*+"suites"))'
)
_STAGES: tuple[Phase, ...] = ("setup", "call", "teardown")


def read_junit(text: str, exit_code: int | None) -> Run | None:
    runs, around, position = [], [], 0
    while (opening := _XML_OPENING.search(text, position)) and text.find("<testsuite", opening.start()) >= 0:
        around.append(text[position : opening.start()])
        position = _end_of_document(text, opening.start())
        runs.append(_read_document(text[opening.start() : position]))
    return combine(runs, [*around, text[position:]])


def without_expected(text: str) -> str:
    """A document that parses has no line that its reader did not see."""
    rest = read_junit(text, None)
    return rest.other_output if rest else text


def _end_of_document(text: str, position: int) -> int:
    """Where the outermost suite closes. Suites nest, and what tests print may hold tags."""
    depth = 0
    for tag in _TAG.finditer(text, position):
        if tag[1] is None:
            continue
        if tag[1]:
            depth -= 1
        elif not tag[0].endswith("/>"):
            depth += 1
        if depth <= 0:
            return tag.end()
    return len(text)


def _read_document(xml: str) -> Run:
    if "<!ENTITY" in xml.partition("<testsuite")[0]:  # entities can expand without bound
        return Run(
            "junit", "incomplete", notes="The XML declares entities (<!ENTITY>), so it was refused unread."
        )
    try:
        root = ElementTree.fromstring(re.sub(r"\A<\?.*?\?>\s*", "", xml, flags=re.DOTALL))
    except (ElementTree.ParseError, ValueError) as error:
        return Run("junit", "incomplete", notes=f"The JUnit XML is cut off or damaged: {error}.")
    failures, passed, skipped, errors = [], [], 0, 0
    # A suite has errors of its own when its set-up fails.
    for case in (*root.iter("testcase"), *root.iter("testsuite")):
        problems = [child for child in case if child.tag in ("failure", "error")]
        states = {case.get(key, "").lower() for key in ("status", "result")}
        skip = case.find("skipped")
        if skip is not None and skip.get("type") in ("pytest.xfail", "todo"):
            continue
        if problems or (states & _FAILED and case.tag == "testcase"):
            failures += [_failure(case, problem) for problem in problems or [case]]
            errors += sum(problem.tag == "error" for problem in problems)
        elif case.tag == "testcase" and (
            skip is not None or states & _NOT_RUN or case.get("ignored") == "true"
        ):
            skipped += 1
        elif case.tag == "testcase":
            passed.append(_name(case, ()))
    suites = (root, *root.iter("testsuite"))
    is_declared_bad = any(suite.get(key, "").strip("0") for suite in suites for key in ("failures", "errors"))
    flaky = [
        _name(case, ()) for case in root.iter("testcase") if any(one.tag.startswith("flaky") for one in case)
    ]
    return counted(
        "junit",
        {"passed": len(passed), "skipped": skipped},
        failures,
        broken=is_declared_bad,
        failed=len(failures) - errors,
        errors=errors,
        notes=[f"Passed only when run again: {', '.join(flaky)}"] if flaky else [],
        passed_tests=passed,
    )


def _failure(case: ElementTree.Element, problem: ElementTree.Element) -> Failure:
    summary = problem.get("message", "")
    body = "\n" + (problem.text or summary)
    phase: Phase = next((phase for start, phase in _PHASES.items() if summary.startswith(start)), "call")
    if _JAVA_FRAME.search(body):
        failure = _java_failure(body, case.get("classname", ""))
    elif _PYTHON.search(body):
        failure = python_failure(body, "", phase)
    else:
        failure = read_error(body, "", phase, file=case.get("file"))
    output = output_tail("\n".join(case.findtext(tag, "") for tag in ("system-out", "system-err")))
    # Some tools put only the stack or the place in the element, and the reason in its attribute.
    is_said = _PYTHON.search(body) or "".join(summary.split())[-20:] in "".join(body[:100_000].split())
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


def _java_failure(text: str, test_class: str) -> Failure:
    """The failure that `text` shows. The test's class tells which packages are the project's."""
    final, *chain = _JAVA_CAUSE.split(text, maxsplit=8)
    causes = [(_java_message(part), _java_frames(part, test_class)) for part in reversed(chain)]
    return failure_at(
        "",
        _java_frames(final, test_class),
        _java_message(final),
        causes=[
            message + "".join(f" ({one.file}:{one.line})" for one in own[-1:]) for message, own in causes
        ],
        cause_frames=causes[0][1] if causes else (),
    )


def _java_message(text: str) -> str:
    return _JAVA_STACK.split(text, maxsplit=1)[0].strip()


def _java_frames(text: str, test_class: str) -> list[Frame]:
    """A frame has a file's name but no folder, so only its package can show that it is a library's."""
    frames = [Frame(file, int(line), method) for method, file, line in reversed(_JAVA_FRAME.findall(text))]
    organisation = ".".join(test_class.split(".")[:-1][:2]) + "."
    own = [frame for frame in frames if frame.function.startswith(organisation)]
    return own or [frame for frame in frames if not frame.function.startswith(_JAVA_LIBRARIES)]


def read_json_reports(text: str, exit_code: int | None) -> Run | None:
    opening = _JSON_OPENING.search(text)
    if opening is None:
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
    errors = int(counts.get("error", 0))
    return counted(
        "pytest-json-report",
        {word: int(count) for word, count in counts.items()},
        unloaded + failures,
        finished=status not in (2, 3) or bool(unloaded),
        gate_failed=errors or (status == 1 and not unloaded),
        broken=status == 4,
        errors=errors + len(unloaded),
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
    counts = {"passed": len(passed_tests), "failed": len(failures), "skipped": len(report["pending"])}
    return counted("mocha", counts, failures, passed_tests=passed_tests)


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
    return counted(
        "jest",
        {
            "passed": len(passed_tests),
            "failed": int(report["numFailedTests"]),
            "skipped": int(report["numPendingTests"]),
        },
        unloaded + failures,
        finished=not report.get("wasInterrupted"),
        gate_failed=not (report["success"] or unloaded),
        passed_tests=passed_tests,
    )
