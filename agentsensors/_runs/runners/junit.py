"""JUnit XML, as most runners can write it."""

import re
from xml.etree import ElementTree

import attrs

from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Phase, Run, python_failure
from agentsensors._runs.outcomes import combine, output_tail, verdict_of
from agentsensors._runs.stacks.java import is_java_trace, java_failure
from agentsensors._runs.stacks.javascript import read_error

_OPENING = re.compile(r"(?:<\?xml[^>]{0,200}+>\s*+)?(?:<!DOCTYPE (?!html)|<testsuite|<testrun\b)")
_TAG = re.compile(r"<(/?)test(?:suites?|run)\b[^<>]*+>|<!\[CDATA\[")
# GoogleTest, CTest and Eclipse mark a case that did not run by an attribute, and not by an element.
_NOT_RUN = {"notrun", "disabled", "skipped", "suppressed", "ignored", "pending", "untested"}
_FAILED = {"fail", "failed", "failure", "error"}
_PYTHON = re.compile(r'\nE   |File ".*", line \d')
_PHASES: dict[str, Phase] = {
    "collection failure": "collect",
    "failed on setup": "setup",
    "failed on teardown": "teardown",
}


def read(text: str, exit_code: int | None) -> Run | None:
    runs, around, position = [], [], 0
    while (opening := _OPENING.search(text, position)) and text.find("<testsuite", opening.start()) >= 0:
        around.append(text[position : opening.start()])
        position = _end_of_document(text, opening.start())
        runs.append(_read_one(text[opening.start() : position]))
    return combine(runs, [*around, text[position:]]) if runs else None


def without_expected(text: str) -> str:
    """A document that parses has no line that its reader did not see."""
    rest = read(text, None)
    return rest.other_output if rest else text


def _end_of_document(text: str, position: int) -> int:
    """Where the outermost suite closes. Suites nest, and what tests print may hold tags."""
    depth = 0
    while tag := _TAG.search(text, position):
        position = tag.end()
        if tag[1] is None:
            end = text.find("]]>", position)
            position = len(text) if end < 0 else end
            continue
        depth += -1 if tag[1] else not tag[0].endswith("/>")
        if depth <= 0:
            return position
    return len(text)


def _read_one(xml: str) -> Run:
    if "<!ENTITY" in xml.partition("<testsuite")[0]:  # entities can expand without bound
        return Run(
            "junit", "incomplete", notes="The XML declares entities (<!ENTITY>), so it was refused unread."
        )
    try:
        root = ElementTree.fromstring(xml.partition("?>")[2].lstrip() if xml.startswith("<?") else xml)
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
    unloaded = sum(failure.phase == "collect" for failure in failures)
    suites = (root, *root.iter("testsuite"))
    is_declared_bad = any(suite.get(key, "").strip("0") for suite in suites for key in ("failures", "errors"))
    flaky = [
        _name(case, ()) for case in root.iter("testcase") if any(one.tag.startswith("flaky") for one in case)
    ]
    return Run(
        "junit",
        verdict_of(failed=len(failures) > unloaded, broken=unloaded or is_declared_bad, ran=passed),
        passed=len(passed),
        failed=len(failures) - errors,
        errors=errors,
        skipped=skipped,
        failures=failures,
        notes=[f"Passed only when run again: {', '.join(flaky)}"] if flaky else [],
        passed_tests=passed,
    )


def _failure(case: ElementTree.Element, problem: ElementTree.Element) -> Failure:
    summary = problem.get("message", "")
    body = "\n" + (problem.text or summary)
    phase: Phase = next((phase for start, phase in _PHASES.items() if summary.startswith(start)), "call")
    if is_java_trace(body):
        failure = java_failure(body, case.get("classname", ""))
    elif _PYTHON.search(body):
        failure = python_failure(body, "", phase)
    else:
        failure = read_error(body, "", phase, file=case.get("file"))
    output = output_tail("\n".join(case.findtext(tag, "") for tag in ("system-out", "system-err")))
    # Some tools put only the stack or the place in the element, and the reason in its attribute.
    is_said = _PYTHON.search(body) or "".join(summary.split())[-20:] in "".join(body[:100_000].split())
    message = failure.message if is_said and failure.message else f"{summary}\n{failure.message}".strip()
    return attrs.evolve(failure, test=_name(case, failure.frames), output=output, message=message)


def _name(case: ElementTree.Element, frames: tuple[Frame, ...]) -> str:
    """The test's name: a pytest node id, if a frame shows which part of the dotted class name is the file."""
    owner, name = case.get("classname", ""), case.get("name", "")
    for file in (case.get("file", ""), *(frame.file for frame in frames)):
        module = file.removesuffix(".py").replace("/", ".")
        if file.endswith(".py") and f"{owner or name}.".startswith(f"{module}."):
            return f"{file}{owner[len(module) :].replace('.', '::')}::{name}" if owner else file
    return f"{owner}::{name}" if owner and owner != name else name
