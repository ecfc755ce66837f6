"""Chooses the model for a scene.

The fitted weights come from real projects, where failing tests reach dozens of functions and one fault
surfaces in many. Among a handful, the obvious suspect is usually right and one more cause costs the
reader little, so there they give way to plain ones, which are set by reasoning and not fitted.
"""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import attrs

from agentsensors._causes.ranking import weights

_FEW_FUNCTIONS, _MANY_FUNCTIONS = 15, 35


@attrs.frozen
class Model:
    """The clues' weights, and how much symptoms count. They are far from independent, so more add ever less.

    Attributes:
        kind_damping: Of `n` tests that fail in one way, each counts `1 / n ** kind_damping`.
        total_damping: The same for all symptoms together.
        edge: As in `Scores`.
    """

    weights: Mapping[str, float]
    kind_damping: float
    total_damping: float
    edge: float

    def shares(self, symptoms: Sequence[tuple[Hashable, Hashable]]) -> list[float]:
        """How much each symptom counts, given its kind and its test."""
        per_test = Counter(symptoms)
        per_kind = Counter(kind for kind, _ in per_test)
        raw = [1 / per_test[kind, test] / per_kind[kind] ** self.kind_damping for kind, test in symptoms]
        scale = sum(raw) ** self.total_damping
        return [share / scale for share in raw]


_PLAIN_WEIGHTS = {
    "cause": -2.2,
    "link": 6.0,
    "doubt": -1.0,
    "ran": 2.0,
    # A crash belongs to its innermost frame, unless it is about a None from elsewhere.
    "crash_unknown_name": 8.0,
    "crash_deliberate": 3.5,
    "crash_bad_call": 3.5,
    "crash_other": 3.5,
    "crash_on_none": 0.5,
    "raised_the_cause": 4.0,
    "raises_in_other_tests": -1.5,
    "only_after_crash": -4.0,
    "feeds_crash": 1.0,
    "feeds_none": 1.0,
    # A wrong value belongs to its producer, or to a helper that all its producers share.
    "feeds_assertion": 3.0,
    "feeds_and_never_passes": 3.8,
    "file_in_test_file": 0.5,
    "raises_what_never_came": 2.0,
    "compares_lookalikes": 4.0,
    "sets_attribute_read": 0.5,
    "builds_lacking_object": 5.0,
    "name_in_test_name": 0.4,
    "name_in_test_code": 0.4,
    "name_in_message": 0.4,
    "literal_in_message": 0.5,
    "failing_share": 1.5,
    "passes_own_tests": 1.0,
    "passes_elsewhere": -1.2,
    "decides": 0.2,
    "branches": 0.2,
    "discards_value": 1.5,
    "returns_on_other_paths": 1.5,
    "returns_nothing_yet_used": 1.5,
    "loses_result_and_none_seen": 3.0,
    "arguments_swapped": 1.5,
    "passes_swapped_arguments": 3.5,
    "edited": 2.5,
    "edited_line": 0.5,
    "edited_and_reached": 1.0,
}
_PLAIN = Model(_PLAIN_WEIGHTS, kind_damping=0.5, total_damping=0, edge=0)
STATIC = Model(weights.STATIC, kind_damping=0.5, total_damping=0.6, edge=0.6)
TRACED = Model(weights.TRACED, kind_damping=0.6, total_damping=0.5, edge=0.6)


def model_for(function_count: int, *, traced: bool) -> Model:
    return blend(TRACED if traced else STATIC, function_count)


def blend(fitted: Model, function_count: int) -> Model:
    """The plain model among few suspect functions, the fitted one among many, and a mixture between."""
    between = math.log(_MANY_FUNCTIONS / max(function_count, 1)) / math.log(_MANY_FUNCTIONS / _FEW_FUNCTIONS)
    plainness = min(max(between, 0.0), 1.0)

    def mix(own: float, plain: float) -> float:
        return (1 - plainness) * own + plainness * plain

    names = {*fitted.weights, *_PLAIN.weights}
    return Model(
        {name: mix(fitted.weights.get(name, 0), _PLAIN.weights.get(name, 0)) for name in names},
        mix(fitted.kind_damping, _PLAIN.kind_damping),
        mix(fitted.total_damping, _PLAIN.total_damping),
        mix(fitted.edge, _PLAIN.edge),
    )
