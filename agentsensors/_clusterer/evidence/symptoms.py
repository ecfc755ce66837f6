"""Groups failures that look alike, and ties them to the project's source."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from agentsensors._clusterer.evidence.paths import Paths
from agentsensors._clusterer.evidence.tracebacks import all_frames
from agentsensors._clusterer.evidence.wording import template
from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure
from agentsensors._source.files import is_test_path
from agentsensors._source.names import Names
from agentsensors._source.outline import Definition
from agentsensors._source.tests import Tests

_MAX_FRAMES = 40
_UNITTEST_ID = re.compile(r"(?:(\w+) \()?([\w.]+)")


class Site(NamedTuple):
    """A stack frame inside one of the project's definitions."""

    definition: Definition
    line: int

    @property
    def is_test(self) -> bool:
        return is_test_path(self.definition.file)


class TestCase(NamedTuple):
    """A test function, and the class on which it runs."""

    function: Definition
    cls: Definition | None


@attrs.define(eq=False)
class Symptom:
    """Failures of one test function with one stack and one kind of message.

    Attributes:
        stack: The frames in the project's definitions, outermost first.
        origin: Where the exception that led to this one was raised.
    """

    failures: list[Failure]
    test: TestCase | None
    stack: tuple[Site, ...]
    origin: Site | None

    @property
    def example(self) -> Failure:
        return self.failures[0]

    @property
    def source(self) -> str:
        """The code of its test function, if that was found."""
        return self.test.function.source if self.test else ""

    @property
    def crash(self) -> Site | None:
        """The innermost frame that is not test code."""
        return next((site for site in reversed(self.stack) if not site.is_test), None)

    @property
    def kind(self) -> Hashable:
        """The same for symptoms that show nearly the same thing."""
        return (self.crash, self.example.exception) if self.crash else self.test or self.stack


class SymptomReader:
    """Finds the definitions that a log's frames and test ids stand for."""

    def __init__(self, names: Names, tests: Tests, paths: Paths) -> None:
        self._names = names
        self._tests = tests
        self._paths = paths
        self._sites: dict[Frame, Site | None] = {}
        self._cases: dict[str, TestCase | None] = {}

    def read(self, failures: Iterable[Failure], traced: Mapping[str, Hashable]) -> list[Symptom]:
        """`traced` tells apart, by test id, failures that ran different code."""
        symptoms: dict[Hashable, Symptom] = {}
        for failure in failures:
            stack, test = self._stack(all_frames(failure)), self.test_case(failure.test)
            if test is None and stack and stack[0].definition.short_name.startswith("test"):
                test = TestCase(stack[0].definition, stack[0].definition.owner)
            key = (test, stack, template(failure), traced.get(failure.test))
            if key not in symptoms:
                origins = [site for site in self._stack(failure.cause_frames) if not site.is_test]
                symptoms[key] = Symptom([], test, stack, origins[-1] if origins else None)
            symptoms[key].failures.append(failure)
        return list(symptoms.values())

    def test_case(self, test_id: str) -> TestCase | None:
        """The function behind a pytest or unittest id."""
        name = test_id.partition("[")[0]
        if name not in self._cases:
            file, *parts = name.partition(" (")[0].split("::") if "::" in name else self._unittest_parts(name)
            path = self._paths.in_project(file) if parts else None
            found = self._tests.find(path, [part.strip() for part in parts]) if path else None
            self._cases[name] = TestCase(*found) if found else None
        return self._cases[name]

    def _unittest_parts(self, name: str) -> list[str]:
        """From `test_x (module.Class.test_x)`, `test_x (module.Class)` or `module.Class.test_x`."""
        found = _UNITTEST_ID.match(name)
        parts = found[2].split(".") if found else []
        if found and found[1] and parts[-1] != found[1]:
            parts.append(found[1])
        return ["/".join(parts[:-2]) + ".py", *parts[-2:]] if len(parts) > 2 else [""]

    def _stack(self, frames: Sequence[Frame]) -> tuple[Site, ...]:
        if len(frames) > _MAX_FRAMES:
            frames = [*frames[: _MAX_FRAMES // 2], *frames[-_MAX_FRAMES // 2 :]]
        return tuple(filter(None, map(self._site, frames)))

    def _site(self, frame: Frame) -> Site | None:
        if frame not in self._sites:
            path = self._paths.in_project(frame.file)
            definition = self._names.outline(path).at(frame.line) if path else None
            # A namesake from outside the project, or a file rewritten since the run, lacks the printed code.
            printed = frame.code.split()[:1]
            is_ours = (
                definition and path and all(word[:12] in self._names.files.text(path) for word in printed)
            )
            self._sites[frame] = Site(definition, frame.line) if definition and is_ours else None
        return self._sites[frame]


def representatives(symptoms: Sequence[Symptom], limit: int) -> list[Symptom]:
    """The `limit` most varied symptoms, which take in the failures of the others that are like them."""
    seen: Counter[Hashable] = Counter()
    rank = {}
    for symptom in symptoms:
        likenesses = _likenesses(symptom)
        seen.update(likenesses)
        rank[symptom] = [seen[one] for one in likenesses]
    ordered = sorted(symptoms, key=rank.__getitem__)
    chosen = ordered[:limit]
    alike: dict[Hashable, Symptom] = {}
    for symptom in reversed(chosen):
        alike |= dict.fromkeys(_likenesses(symptom), symptom)
    for symptom in ordered[limit:]:
        if twin := next((alike[key] for key in _likenesses(symptom) if key in alike), None):
            twin.failures += symptom.failures
    return chosen


def _likenesses(symptom: Symptom) -> list[Hashable]:
    return [(symptom.kind, symptom.test), symptom.kind, (symptom.crash, _file(symptom))]


def _file(symptom: Symptom) -> str | None:
    return symptom.test.function.file if symptom.test else None
