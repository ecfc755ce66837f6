"""What each mode measures in one run. A score is a share, so each adds to a part and to a whole."""

from collections import Counter
from collections.abc import Iterable, Sequence

import attrs

from agentsensors import LoopBreaker, PlanLockGate, VerifyGate, estimate_tokens, parse_run, standard_pipeline
from benchmarks.replay.runs import Call, RecordedRun, conversation, play

# An edit that is made blind is charged a read of this many lines on each side, and the tokens of the call.
_LINES_AROUND = 30
_TOKENS_OF_A_CALL = 50
_REPEATS = 5


@attrs.define
class Tally:
    """The shares so far, and a line for each miss."""

    parts: Counter[str] = attrs.Factory(Counter)
    wholes: Counter[str] = attrs.Factory(Counter)
    misses: list[str] = attrs.Factory(list)

    def add(self, score: str, part: int, whole: int = 1) -> None:
        self.parts[score] += part
        self.wholes[score] += whole

    def shares(self) -> dict[str, float]:
        return {score: 100 * self.parts[score] / whole for score, whole in self.wholes.items() if whole}

    def __str__(self) -> str:
        shares = self.shares().items()
        return ", ".join(f"{score} {share:.1f}% of {self.wholes[score]:,}" for score, share in shares)


def context(run: RecordedRun, tally: Tally) -> None:
    played = play(standard_pipeline(run.root, gate=False), run.calls)
    score_context(run, (one.text for one in played), tally)


def score_context(run: RecordedRun, texts: Iterable[str], tally: Tally) -> None:
    """Score `texts` as what the model gets in place of the run's results."""
    recorded: list[str] = []
    shown: list[str] = []
    for number, (call, text) in enumerate(zip(run.calls, texts, strict=True)):
        tokens = estimate_tokens(call.text)
        tally.add("saved", tokens - estimate_tokens(text), tokens)
        if sources := _sources(call, recorded):
            is_blind = False
            for need, source in sources.items():
                if not any(need in one for one in shown):
                    shown.append(_surroundings(source, need))
                    tally.add("saved", -estimate_tokens(shown[-1]) - _TOKENS_OF_A_CALL, 0)
                    tally.misses.append(f"{run.id} call {number} was not shown: {need}")
                    is_blind = True
            tally.add("blind", is_blind)
        recorded.append(call.text)
        shown.append(text)


def _sources(edit: Call, recorded: Sequence[str]) -> dict[str, str]:
    """Each line of an edit's old text that the recorded model had got, and the last result with it."""
    lines = [need for need in edit.needs if "\n" not in need]
    found = {need: next((text for text in reversed(recorded) if need in text), None) for need in lines}
    return {need: text for need, text in found.items() if text}


def _surroundings(text: str, fragment: str) -> str:
    lines = text.split("\n")
    at = next(number for number, line in enumerate(lines) if fragment in line)
    return "\n".join(lines[max(at - _LINES_AROUND, 0) : at + _LINES_AROUND])


def verdicts(run: RecordedRun, tally: Tally) -> None:
    for number, call in enumerate(run.calls):
        if call.outcome:
            parsed = parse_run(call.text, exit_code=call.exit_code)
            verdict = parsed.verdict if parsed else None
            is_right = ("failed" if verdict in ("error", "incomplete") else verdict) == call.outcome
            tally.add("right", is_right)
            if call.outcome == "failed":
                tally.add("green", verdict in ("passed", "empty"))
            if not is_right:
                tally.misses.append(f"{run.id} call {number}: {verdict}, not {call.outcome}")


def gate(run: RecordedRun, tally: Tally) -> None:
    is_stopped = False
    for call, _, has_run in play(PlanLockGate(run.root, explore="audit"), _complete(run)):
        if call.kind == "edit" or call.creates:
            if call.path:
                tally.add("leaked", has_run)
            break
        tally.add("refused", not has_run)
        if not has_run:
            is_stopped = True
            tally.misses.append(f"{run.id} refused: {call.args!r:.160}")
    tally.add("stopped", is_stopped)


def loops(run: RecordedRun, tally: Tally) -> None:
    calls = _complete(run)
    is_flagged = any(_interferences(calls))
    tally.add("flagged", is_flagged)
    if is_flagged:
        tally.misses.append(f"{run.id} was flagged")
    if at := next((number for number, call in enumerate(calls) if number and call.is_error), None):
        again = [attrs.evolve(calls[at], turn=calls[at].turn + step) for step in range(1, _REPEATS + 1)]
        tally.add("caught", any(_interferences(calls[: at + 1] + again)[at + 1 :]))


def verify(run: RecordedRun, tally: Tally) -> None:
    gate = VerifyGate()
    dispatch, answer = conversation(gate)
    has_edited = has_tested = is_current = False
    for call in _complete(run):
        if call.kind == "edit":
            has_edited, is_current = True, False
        if call.outcome or call.kind == "test":
            has_tested = is_current = True
        answer(call)
    if has_edited:
        ending = "tested" if is_current else "stale" if has_tested else "untested"
        objection = gate.objection(dispatch)
        tally.add(ending, bool(objection))
        if bool(objection) == is_current:
            tally.misses.append(f"{run.id} ended {ending}: {objection}")


def _interferences(calls: Sequence[Call]) -> list[bool]:
    return [not has_run or text != call.text for call, text, has_run in play(LoopBreaker(), calls)]


def _complete(run: RecordedRun) -> list[Call]:
    return [call for call in run.calls if not call.withheld]
