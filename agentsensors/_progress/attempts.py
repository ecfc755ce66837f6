"""The latest edits of a conversation, and what the tests and checkers said after each."""

import re
import zlib

from agentsensors._pipeline.context import Context
from agentsensors._pipeline.history import spelled
from agentsensors._pipeline.state import State
from agentsensors._protocol import ToolCall, ToolResult
from agentsensors._text.wording import listed, one_line

_MOST_EDITS = 16
_MOST_ATTEMPTS = 6
# Of a large run's failures, a sample is enough to show whether a cause has gone.
_MOST_FAILURES = 200
# Arguments in which a model explains a call. It words them anew each time.
_COMMENTS = ("description", "explanation", "justification", "instruction", "thought", "reason")
_NEW_TEXT = ("new_string", "new_str", "new_text", "newText", "new")
# A patch marks its lines with a sign, which its inverse turns round.
_TOKEN = re.compile(r"\\+n[-+]?|(\w+|[^\s\\'\"])")


def fingerprint(value: object) -> int:
    """A short number that says whether two calls, edits or results are the same."""
    return zlib.crc32(str(value).encode(errors="replace"))


def meant(call: ToolCall) -> list[object]:
    """The call's name and arguments, without the model's comments."""
    return [call.name, *sorted(str(item) for item in call.args.items() if item[0] not in _COMMENTS)]


def add_edit(call: ToolCall, paths: list[str], result: ToolResult, context: Context) -> bool:
    """Remember an edit, and say whether its file is going back and forth.

    It is if this very edit was made before, and the last one went back too. So one undo is no loop,
    and nor is the return to a version with which the tests passed.
    """
    changes, state = context.changes(result), context.state
    # An edit and its inverse hold the same words in another order, as do a file's fingerprints around them.
    edit = str([changes[path][:2] for path in paths] if changes.is_sure else meant(call))
    made, words = fingerprint(edit), fingerprint(sorted(filter(None, _TOKEN.findall(edit))))
    told = f"edited {listed(paths, 3)}"
    for name in filter(call.args.get, _NEW_TEXT):
        told += f" to `{one_line(context.redact(str(call.args[name])), 60)}`"
    if context.effects(call).commands:
        told = f"ran `{spelled(call, context)}`"
    edits = state.get("edits", [])
    same_file = [one for one in edits if one["paths"] == paths[:20]]
    goes_back = any(one["words"] == words for one in same_file) and same_file[-1]["call"] != made
    latest = {"call": made, "words": words, "paths": paths[:20], "told": told, "tests": None, "passed": False}
    state.set("edits", [*edits, latest | {"back": goes_back}][-_MOST_EDITS:])
    state.add("edited")
    passed = [one["passed"] for one in same_file if one["call"] == made]
    return bool(goes_back and same_file[-1].get("back")) and passed not in ([], [True])


def add_runs(result: ToolResult, context: Context) -> int:
    """Remember the runs in a result. If one ends a round of edits, return how many have fixed nothing."""
    state, run, checked, rounds = context.state, context.test_run(result), context.checker_run(result), 0
    if run and (run.failures or run.verdict == "passed"):  # an empty or broken run says nothing of the causes
        # A new wrong value is still the same failure.
        failing = {
            f"{one.test} {one.exception} {one.file}": f"{one.test}: {one.message}" for one in run.failures
        }
        rounds = _add_round(state, "", failing)
    if checked and (checked.errors or state.get(f"{checked.command} failing")):
        failing = {str(error.key): str(error) for error in checked.errors}
        rounds = _add_round(state, f"{checked.command} ", failing) or rounds
    return rounds


def _add_round(state: State, kind: str, failures: dict[str, str]) -> int:
    edits = state.get("edits", [])
    if edits and (edits[-1]["tests"] is None or (edits[-1]["passed"] and failures)):
        told = "it passed"
        if failures:
            told = f"{len(failures)} failed, first {one_line(min(failures.values()), 200)}"
        edits[-1].update(tests=told, passed=not failures)
        state.set("edits", edits)
    failing, before = set(map(fingerprint, failures)), state.get(f"{kind}failing", [])
    follows_edit = state.get(f"{kind}at", 0) != state.total("edited")
    rounds: int = state.get(f"{kind}rounds", 0)
    # While stuck, the older failures stay the measure, so that breaking more and mending it is no gain.
    if not (before and failing.issuperset(before)):
        state.set(f"{kind}failing", sorted(failing)[:_MOST_FAILURES])
        rounds, follows_edit = 0, follows_edit and bool(failing) and not before
    if follows_edit:
        rounds += 1
    state.set(f"{kind}rounds", rounds)
    state.set(f"{kind}at", state.total("edited"))
    return rounds if follows_edit else 0


def attempts(state: State) -> list[str]:
    """The latest attempts under a heading, each in a line: some edits, and the run after them."""
    lines, told = [], []
    for edit in state.get("edits", []):
        told.append(edit["told"])
        if edit["tests"]:
            lines.append(f"{listed(told, 3)}; then {edit['tests']}")
            told = []
    lines += [f"{one}; not tested" for one in told]
    numbered = [f"{number}. {line}" for number, line in enumerate(lines[-_MOST_ATTEMPTS:], 1)]
    return ["Your attempts so far:", *numbered] if lines else []
