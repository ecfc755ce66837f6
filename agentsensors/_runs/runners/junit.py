"""JUnit XML, as most runners can write it."""

import re
from xml.etree import ElementTree

import attrs

from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Phase, Run, failure_at, python_failure
from agentsensors._runs.outcomes import combine, output_tail, verdict_of
from agentsensors._runs.stacks.javascript import read_error

_OPENING = re.compile(r"(?:<\?xml[^>]{0,200}+>\s*+)?(?:<!DOCTYPE (?!html)|<testsuite)")
_ROOT = re.compile(r"<(testsuites?)\b[^<>]*+>")
_JAVA_FRAME = re.compile(
    r"\n\s*+at (?!(?:java|jdk|sun|org\.junit|org\.opentest4j)\b)(\S+?)\((\w++\.\w++):(\d{1,9})\)"
)
_PYTHON = re.compile(r'\nE   |File ".*", line \d')
_PHASES: dict[str, Phase] = {
    "collection failure": "collect",
    "failed on setup": "setup",
    "failed on teardown": "teardown",
}


def read(text: str, exit_code: int | None) -> Run | None:
    runs, around, position = [], [], 0
    while (opening := _OPENING.search(text, position)) and text.find("<testsuite", opening.start()) >= 0:
        root = _ROOT.search(text, opening.start())
        closing = f"</{root[1]}>" if root and not root[0].endswith("/>") else "/>"
        end = text.find(closing, root.start()) if root else -1
        around.append(text[position : opening.start()])
        position = len(text) if end < 0 else end + len(closing)
        runs.append(_read_one(text[opening.start() : position]))
    return combine(runs, [*around, text[position:]]) if runs else None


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
    for case in root.iter("testcase"):
        problems = [child for child in case if child.tag in ("failure", "error")]
        if (skip := case.find("skipped")) is not None:
            skipped += skip.get("type") not in ("pytest.xfail", "todo")
        elif problems:
            failures += [_failure(case, problem) for problem in problems]
            errors += sum(problem.tag == "error" for problem in problems)
        else:
            passed.append(_name(case, ()))
    unloaded = sum(failure.phase == "collect" for failure in failures)
    is_declared_bad = any(one.get(key, "0") != "0" for one in (root, *root) for key in ("failures", "errors"))
    return Run(
        "junit",
        verdict_of(failed=len(failures) > unloaded, broken=unloaded or is_declared_bad, ran=passed),
        passed=len(passed),
        failed=len(failures) - errors,
        errors=errors,
        skipped=skipped,
        failures=failures,
        passed_tests=passed,
    )


def _failure(case: ElementTree.Element, problem: ElementTree.Element) -> Failure:
    summary = problem.get("message", "")
    body = "\n" + (problem.text or summary)
    phase: Phase = next((phase for start, phase in _PHASES.items() if summary.startswith(start)), "call")
    if frames := [Frame(file, int(line), name) for name, file, line in reversed(_JAVA_FRAME.findall(body))]:
        failure = failure_at("", frames, body.partition("\n\tat ")[0].strip())
    elif _PYTHON.search(body):
        failure = python_failure(body, "", phase)
    else:
        failure = read_error(body, "", phase, file=case.get("file"))
    output = output_tail("\n".join(case.findtext(tag, "") for tag in ("system-out", "system-err")))
    return attrs.evolve(
        failure, test=_name(case, failure.frames), output=output, message=failure.message or summary
    )


def _name(case: ElementTree.Element, frames: tuple[Frame, ...]) -> str:
    """The test's name: a pytest node id, if a frame shows which part of the dotted class name is the file."""
    owner, name = case.get("classname", ""), case.get("name", "")
    for file in (case.get("file", ""), *(frame.file for frame in frames)):
        module = file.removesuffix(".py").replace("/", ".")
        if file.endswith(".py") and f"{owner or name}.".startswith(f"{module}."):
            return f"{file}{owner[len(module) :].replace('.', '::')}::{name}" if owner else file
    return f"{owner}::{name}" if owner and owner != name else name
