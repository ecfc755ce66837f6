"""Chooses the weights for a scene.

The fitted weights come from real projects, where failing tests reach dozens of functions and one fault
surfaces in many. Among a handful, the obvious suspect is usually right and one more cause costs the
reader little, so there they give way to plain ones, which are set by reasoning and not fitted.
"""

import math

from agentsensors._causes import weights

_FEW_FUNCTIONS, _MANY_FUNCTIONS = 15, 35

_PLAIN = {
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
    "sets_attribute_read": 0.5,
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
    "edited": 1.0,
    "edited_and_reached": 1.5,
    "edited_line": 0.5,
}


def plainness(function_count: int) -> float:
    """From 1 among few suspect functions to 0 among many."""
    between = math.log(_MANY_FUNCTIONS / max(function_count, 1)) / math.log(_MANY_FUNCTIONS / _FEW_FUNCTIONS)
    return min(max(between, 0.0), 1.0)


def blend(fitted: dict[str, float], plain: float) -> dict[str, float]:
    return {name: (1 - plain) * fitted.get(name, 0) + plain * _PLAIN.get(name, 0) for name in fitted | _PLAIN}


def weights_for(function_count: int, *, traced: bool) -> dict[str, float]:
    return blend(weights.TRACED if traced else weights.STATIC, plainness(function_count))
