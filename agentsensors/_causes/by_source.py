"""Clusters from the ranking model, when the failures lead into readable Python source."""

from collections.abc import Mapping, Sequence

from agentsensors._causes.by_frames import qualified
from agentsensors._causes.cluster import Cluster, Findings, Location
from agentsensors._causes.evidence.context import FailureContext
from agentsensors._causes.evidence.flows import upstream_pairs
from agentsensors._causes.evidence.paths import Paths
from agentsensors._causes.evidence.symptoms import Symptom
from agentsensors._causes.evidence.wording import headline
from agentsensors._causes.ranking.clues.clue import PRIOR, Suspect
from agentsensors._causes.ranking.clues.code import edited_variables
from agentsensors._causes.ranking.scores import Evidence
from agentsensors._causes.ranking.search import Cause, find_causes
from agentsensors._causes.ranking.weighing import model_for
from agentsensors._core.parsing import on_deep_stack
from agentsensors._project.graph.files import Files
from agentsensors._project.graph.outline import Definition
from agentsensors._runs import Failure, Run

_MAX_LOCATIONS = 5
_WORTH_NAMING = 0.002
_LIKELY = 0.5
_MAX_REASONS = 2
_ASSERTIONS = ("", "AssertionError", "Failed")
_REASONS = {
    "edited": "it has uncommitted edits",
    "discards_value": "it computes a value and drops it",
    "returns_on_other_paths": "it returns nothing on one path",
    "returns_nothing_yet_used": "it returns nothing, yet its result is used",
    "arguments_swapped": "it passes arguments in swapped order",
    "crash_behind_misplaced_arguments": "it passes an argument in another's place",
    "builds_lacking_object": "it builds the object that lacks the attribute",
    "never_passes": "only failing tests ran this line",
    "feeds_assertion": "it feeds the asserted value",
    "feeds_crash": "it feeds the line that raises",
    "sets_attribute_read": "it sets an attribute that the failing line reads",
    "near_crash": "it leads to the line that raises",
    "raised_the_cause": "it raised the chained exception",
    "ran_last": "it ran just before the failure",
    "ran_last_before_crash": "it ran just before the failure",
    "feeds_arguments": "it feeds the failing call",
}


@on_deep_stack
def clusters_by_source(
    run: Run, failures: Sequence[Failure], files: Files, paths: Paths, *, with_edits: bool
) -> Findings:
    """The failures that the source explains. The others are in no cluster."""
    scene = FailureContext(run, failures, files, paths, with_edits=with_edits)
    evidence = Evidence(scene)
    model = model_for(evidence.function_count, traced=scene.trace is not None)
    causes = find_causes(evidence.scores(model))
    roots = [evidence.suspects[cause.suspects[0][0]].definition for cause in causes]
    return Findings(
        [_Writer(evidence, model.weights, cause).cluster() for cause in causes],
        upstream_pairs(scene, roots),
        ["call graph", *["git edits"] * bool(scene.edited), *["trace"] * bool(scene.trace)],
        ["The work limit was hit, so distant code went unread."] * scene.names.was_limited,
    )


class _Writer:
    """Puts one cause into places and words."""

    def __init__(self, evidence: Evidence, table: Mapping[str, float], cause: Cause) -> None:
        self._evidence = evidence
        self._scene = evidence.scene
        self._table = table
        self._cause = cause
        self._mask = sum(1 << index for index in cause.symptoms)

    def cluster(self) -> Cluster:
        suspects = [
            self._evidence.suspects[n] for n, chance in self._cause.suspects if chance >= _WORTH_NAMING
        ]
        root = self._evidence.suspects[self._cause.suspects[0][0]]
        symptoms = [self._scene.symptoms[index] for index in self._cause.symptoms]
        symptoms.sort(key=lambda one: (not _raises_in(one, root.definition), -len(one.failures)))
        locations = [place for suspect in suspects or [root] for place in self._locations(suspect)]
        failures = tuple(failure for symptom in symptoms for failure in symptom.failures)
        return Cluster(
            "",
            failures,
            tuple(dict.fromkeys(locations))[:_MAX_LOCATIONS],
            evidence=self._why(root, symptoms),
            confidence="likely" if self._cause.suspects[0][1] >= _LIKELY else "guess",
        )

    def _locations(self, suspect: Suspect) -> list[Location]:
        """The function's suspect line, after that of any edited variable that makes it suspect."""
        function, edited = suspect.definition, self._scene.edited
        variables = [] if function in edited else edited_variables(self._scene, function)
        return [
            *(self._at(one, edited[one][0]) for one in variables),
            self._at(function, self._line(suspect)),
        ]

    def _at(self, definition: Definition, line: int) -> Location:
        line = min(max(line, definition.line), definition.end)
        code = self._scene.names.files.text(definition.file).split("\n", line)[line - 1].strip()
        return Location(definition.file, line, qualified(definition.file, definition.name), code=code)

    def _line(self, suspect: Suspect) -> int:
        votes: dict[int, float] = {}
        for clue in self._evidence.about(suspect):
            if clue.line and (clue.symptoms == PRIOR or clue.symptoms & self._mask):
                # What is odd about the code itself points at a line better than a frame does.
                weight = 1000 * self._table.get(clue.name, 0) if clue.symptoms == PRIOR else 1
                votes[clue.line] = votes.get(clue.line, 0) + weight * (1 + (clue.name == "crash_line"))
        if votes and max(votes.values()) > 0:
            return max(votes, key=votes.__getitem__)
        function = suspect.definition
        if f"{function.short_name}() " in headline(self._scene.symptoms[self._cause.symptoms[0]].example):
            return function.line  # the call does not fit its signature
        steps = self._scene.names.facts(function).steps[1:]
        ran = [step for step in steps if not suspect.lines or function.start + step.offset in suspect.lines]
        decisive = [step for step in ran if step.kind in ("branch", "return")] or ran
        if len(decisive) == 1 or (decisive and suspect.lines):
            return function.start + decisive[0].offset
        return suspect.lines[0] if suspect.lines else function.line

    def _why(self, root: Suspect, symptoms: list[Symptom]) -> str:
        total = sum(len(symptom.failures) for symptom in symptoms)
        raised = sum(len(one.failures) for one in symptoms if _raises_in(one, root.definition))
        if raised == total:
            return "all raise here" if total > 1 else "it raises here"
        found = {
            clue.name
            for clue in self._evidence.about(root)
            if clue.strength > 0.2 and (clue.symptoms == PRIOR or clue.symptoms & self._mask)
        }
        if "feeds_assertion" in found and symptoms[0].example.exception not in _ASSERTIONS:
            found = found - {"feeds_assertion"} | {"feeds_crash"}
        reasons = [f"{raised} raise here"] * bool(raised) + [
            text for name, text in _REASONS.items() if name in found
        ]
        certainty = "likely" if self._cause.suspects[0][1] >= _LIKELY else "a guess"
        return (
            f"{certainty}: {'; '.join(list(dict.fromkeys(reasons))[:_MAX_REASONS]) or 'these tests reach it'}"
        )


def _raises_in(symptom: Symptom, function: Definition) -> bool:
    return symptom.crash is not None and symptom.crash.definition is function
