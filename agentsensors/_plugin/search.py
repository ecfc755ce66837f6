"""Decides which trials to run, and what they show.

The search takes a small, varied sample of the failures and runs each of them alone, several times. For each
one that fails reliably it finds, by delta debugging, the fewest edits without which the test passes. The
failures outside the sample are then run in bulk against those answers. What is left gives the next sample.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from agentsensors._plugin.edits import EditRanking, UncommittedEdit
from agentsensors._plugin.trials import TrialResult, Trials
from agentsensors._sections.experiment import Kind

_SAMPLE = 16
_RIDERS = 5
"""How many other tests share a trial that is likely to tell nothing about them."""
_MIN_REPEATS, _MAX_REPEATS, _RUNS_PER_TRIAL = 2, 5, 48


class Failed(NamedTuple):
    """How a test failed in the session.

    Attributes:
        error: The exception's type.
        place: Where it was raised.
        seconds: What one run of it alone should take.
    """

    error: str
    place: str
    seconds: float


class Conclusion(NamedTuple):
    """What was shown about a test. The fields are those of `Finding`."""

    kind: Kind
    edits: tuple[UncommittedEdit, ...] = ()
    partners: tuple[UncommittedEdit, ...] = ()
    obstacle: str = ""


class EditSearch:
    """One experiment.

    Args:
        trial_seconds: About how long the tests of one trial may take.

    Attributes:
        verdicts: By test. They hold even if `run` was cut short.
    """

    def __init__(
        self, failures: Mapping[str, Failed], suspects: EditRanking, trials: Trials, trial_seconds: float
    ) -> None:
        self.verdicts: dict[str, Conclusion] = {}
        self._untested = dict(failures)
        self._failures = failures
        self._suspects = suspects
        self._trials = trials
        self._trial_seconds = trial_seconds
        self._results: dict[tuple[frozenset[UncommittedEdit], str], TrialResult] = {}
        self._open: list[str] = []
        self._unchecked: dict[str, Conclusion] = {}
        self._repeats = _MIN_REPEATS

    @property
    def undone(self) -> int:
        """How many failures have not had all of their trials."""
        return len(self._untested) + len(self._unchecked)

    def run(self) -> None:
        """Fill `verdicts`.

        Raises:
            LimitReached: From a trial.
        """
        while self._untested:
            known = set((self.verdicts | self._unchecked).values())
            self._take_sample()
            while self._open:
                self._explain(self._open[0])
            found = dict.fromkeys((self.verdicts | self._unchecked).values())
            self._extend([verdict for verdict in found if verdict not in known])
        self._check_in_order()

    def _check_in_order(self) -> None:
        """Clear the edits only of tests that also fail among the others. Alone, one may lack its set-up."""
        for kind, edits in (("preexisting", self._suspects.edits), ("new", self._suspects.in_source)):
            tests = [test for test, verdict in self._unchecked.items() if verdict.kind == kind]
            for test, result in self._trials.run_in_order(edits, tests).items():
                verdict = self._unchecked.pop(test)
                if result.state == "passed":
                    self.verdicts[test] = Conclusion("in order")
                elif result.state in ("failed", "missing"):
                    self.verdicts[test] = verdict

    def _take_sample(self) -> None:
        """Open the most varied failures that there is time for, if they fail alone as they did before."""
        kinds: Counter[object] = Counter()
        turns = {}
        for test, failed in self._untested.items():
            broad = (failed.error, self._suspects.ran(test))
            kinds.update([broad, (broad, failed.place)])
            turns[test] = (kinds[broad, failed.place], kinds[broad], failed.seconds > self._trial_seconds)
        sample, seconds = list[str](), 0.0
        for test in sorted(turns, key=turns.__getitem__)[:_SAMPLE]:
            if not sample or (seconds + self._failures[test].seconds) * _MIN_REPEATS <= self._trial_seconds:
                sample.append(test)
                seconds += self._failures[test].seconds
        affordable = min(_RUNS_PER_TRIAL // len(sample), int(self._trial_seconds / max(seconds, 0.001)))
        self._repeats = max(_MIN_REPEATS, min(_MAX_REPEATS, affordable))
        self._open = sample
        self._keep_reliable(self._alone((), sample))

    def _keep_reliable(self, results: Mapping[str, TrialResult]) -> None:
        """Close the tests that did not fail, with nothing put back, as they had in the session."""
        for test, result in results.items():
            if result.state in ("passed", "flaky"):
                self._close(test, Conclusion("flaky" if result.state == "flaky" else "passes alone"))
            elif (result.state, result.error) != ("failed", self._failures[test].error):
                self._close(test, None)

    def _explain(self, test: str) -> None:
        """Close `test`, and every open test that has the same cause."""
        everything = self._suspects.order(test, self._untested)
        source = [edit for edit in everything if edit in self._suspects.in_source]
        # Tests are put back last, since a change to a test can make it pass without mending anything.
        # The first suspect alone is the usual answer, unless the test is known to fail without every edit.
        known = self._results.get((frozenset(everything), test))
        needed = []
        attempts = [source, everything]
        if not (known and known.state == "failed"):
            attempts.insert(0, source[:1])
        for edits in attempts:
            if test in self._passing(self._open, edits):
                needed = self._fewest(test, edits)
                break
        if test not in self._open:  # it has turned out to be flaky
            return
        if needed and not any(map(self._suspects.is_a_test, needed)):
            self._confirm(test, needed, source)
            return
        before, without_source = self._result(test, everything), self._result(test, source)
        is_new = bool(needed) or (before.state == "missing" and source != everything)
        if is_new and without_source.state in ("failed", "missing"):
            obstacle, verdict = without_source.obstacle, Conclusion("new")
        elif before.state == "failed":
            obstacle, verdict = self._why_not_old(test, before), Conclusion("preexisting")
        else:
            self._close(test, None)
            return
        self._close(test, Conclusion("undecided", obstacle=obstacle) if obstacle else verdict)

    def _why_not_old(self, test: str, before: TrialResult) -> str:
        """Why a failure with every edit put back does not clear the edits, or `""` if it does."""
        if before.error != self._failures[test].error:
            return before.obstacle or f"with another error, {before.error}"
        return before.obstacle

    def _fewest(self, test: str, edits: list[UncommittedEdit]) -> list[UncommittedEdit]:
        """Given that `test` passes without `edits`, a part of them that is enough, and has none to spare."""
        needed: list[UncommittedEdit] = []
        while edits and not self._passes(test, needed):
            # The shortest prefix that is enough ends in an edit that is needed. The edits are in order of
            # suspicion, so the prefix is grown by doubling before it is halved.
            too_few, enough = 0, len(edits)
            while enough - too_few > 1:
                count = min(2 * too_few or 1, (too_few + enough) // 2)
                if self._passes(test, needed + edits[:count]):
                    enough = count
                else:
                    too_few = count
            needed, edits = [edits[enough - 1], *needed], edits[: enough - 1]
        return needed

    def _confirm(self, test: str, needed: list[UncommittedEdit], source: list[UncommittedEdit]) -> None:
        tests = self._passing(self._open, needed)
        for spared in needed:  # a test that needs only some of these edits has another cause
            simpler = self._passing([one for one in tests if one != test], set(needed) - {spared})
            tests = [one for one in tests if one not in simpler]
        partners: dict[str, list[UncommittedEdit]] = {one: [] for one in tests}
        others = [edit for edit in source if edit not in needed]
        # If the test also passes with only `needed` left in, those edits do no harm by themselves.
        while others and self._passes(test, others):
            found = self._fewest(test, others)
            for one in self._passing(tests, found):
                partners[one] += found
            others = [edit for edit in others if edit not in found]
        # A last run with nothing put back shows that it was the edit that made them pass, and not time.
        # The file of `test` is loaded by itself, which rules out another file's import too.
        neighbours = [one for one in tests if one.partition("::")[0] == test.partition("::")[0]]
        for group in (neighbours, [one for one in tests if one not in neighbours]):
            self._keep_reliable(self._trials.run((), [[one] for one in group]))
        if test in self._open:
            added = self._suspects.added_for(test, needed)
            for one in tests:
                self._close(
                    one, Conclusion("confirmed", tuple(needed), tuple(dict.fromkeys(partners[one] + added)))
                )

    def _extend(self, verdicts: list[Conclusion]) -> None:
        """Give each verdict to the untested failures that behave alike when they run in bulk."""
        confirmed = [one for one in verdicts if one.kind == "confirmed"]
        wanted = sorted(confirmed, key=lambda one: (len(one.edits), len(one.partners)))
        wanted += [one for one in verdicts if one.kind == "preexisting"]
        failing = list(self._in_bulk(list(self._untested), (), "failed")) if wanted else []
        for verdict in wanted:
            tests = [test for test in failing if test in self._untested]
            if not (tests and verdict.edits):
                before = self._in_bulk(tests, self._suspects.edits, "failed")
                alike = [test for test, result in before.items() if not self._why_not_old(test, result)]
            else:
                # With so few runs, a test must also have run the edit, where a trace can show that.
                traced = {
                    edit for edit in verdict.edits if edit in self._suspects.ran(self._witness(verdict))
                }
                tests = [test for test in tests if traced <= self._suspects.ran(test)]
                alike = list(self._in_bulk(tests, verdict.edits, "passed"))
            for test in alike:
                self._decide(test, verdict)

    def _witness(self, verdict: Conclusion) -> str:
        return next(test for test, own in self.verdicts.items() if own == verdict)

    def _in_bulk(
        self, tests: list[str], edits: Collection[UncommittedEdit], state: str
    ) -> dict[str, TrialResult]:
        """The tests that end in `state` when they share a process, forwards and backwards."""
        results = self._trials.run(edits, [tests, tests[::-1]])
        return {test: result for test, result in results.items() if result.state == state}

    def _passes(self, test: str, edits: Collection[UncommittedEdit]) -> bool:
        return self._result(test, edits).state == "passed"

    def _result(self, test: str, edits: Collection[UncommittedEdit]) -> TrialResult:
        if (frozenset(edits), test) not in self._results:
            # A process costs more than a test, so other open tests ride along.
            riders = [one for one in self._open if one != test]
            self._passing([test, *(riders if len(edits) == 1 else riders[:_RIDERS])], edits)
        return self._results[frozenset(edits), test]

    def _passing(self, tests: Sequence[str], edits: Collection[UncommittedEdit]) -> list[str]:
        tests, key = list(tests), frozenset(edits)
        for test, result in self._alone(
            key, [one for one in tests if (key, one) not in self._results]
        ).items():
            if result.state == "flaky":
                self._close(test, Conclusion("flaky"))
        return [test for test in tests if self._results[key, test].state == "passed"]

    def _alone(self, edits: Collection[UncommittedEdit], tests: Sequence[str]) -> Mapping[str, TrialResult]:
        # A test's repeats follow each other, so one that passes every other time is always caught.
        batches = [[test] for test in tests for _ in range(self._repeats)]
        results = self._trials.run(edits, batches)
        self._results.update(((frozenset(edits), test), result) for test, result in results.items())
        return results

    def _close(self, test: str, verdict: Conclusion | None) -> None:
        if test in self._open:
            self._open.remove(test)
            self._decide(test, verdict)

    def _decide(self, test: str, verdict: Conclusion | None) -> None:
        del self._untested[test]
        if verdict and verdict.kind in ("preexisting", "new"):
            self._unchecked[test] = verdict
        elif verdict:
            self.verdicts[test] = verdict
