"""Replay recorded runs of coding agents through the middleware. Exits 1 if a score misses its bar.

context   standard_pipeline(root, gate=False)
  saved     tool-result tokens spared, less those of reading again
  blind     edits whose old text the recorded model had got, and this one is not shown
verdicts  parse_run, on the test runs whose summary states an outcome
  right     runs given that verdict, where `error` and `incomplete` count as failed
  green     failed runs read as passed or empty
gate      PlanLockGate(root, explore="audit"), up to each run's first edit
  refused   other calls that are refused
  stopped   runs that have such a call
  leaked    first edits that reach their tool
loops     LoopBreaker()
  flagged   runs in which it refuses or changes any call
  caught    runs in which it does so when a failing call is made five more times
verify    VerifyGate(), which is asked at the end of each run that edits. The share of objections in runs that
  stale     edited after their last test run
  untested  never ran tests
  tested    ran tests after their last edit

A replay cannot show how a model would have gone on, so `saved` says nothing of turns, cost or success.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.replay import scores
from benchmarks.replay.peers import PEERS
from benchmarks.replay.runs import read_runs

_MODES = {name: getattr(scores, name) for name in ("context", "verdicts", "gate", "loops", "verify")}
_HALVES = {"tuning": 0, "held-out": 1}
_AT_LEAST = {"saved": 30, "right": 96, "caught": 98}
_AT_MOST = {"blind": 5, "green": 0, "stopped": 5, "refused": 1, "leaked": 7, "flagged": 8}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=_MODES)
    parser.add_argument("folder", type=Path, help="the runs, as benchmarks/replay/runs.py describes them")
    parser.add_argument("--half", choices=_HALVES, help="only every second run")
    parser.add_argument(
        "--beside", nargs="+", choices=PEERS, default=[], help="also score these, for context"
    )
    parser.add_argument("--misses", action="store_true", help="list each miss")
    options = parser.parse_args(arguments)
    if options.beside and options.mode != "context":
        parser.error("--beside goes with the mode context")

    ours, theirs = scores.Tally(), {name: scores.Tally() for name in options.beside}
    try:
        for run in read_runs(options.folder, _HALVES.get(options.half)):
            _MODES[options.mode](run, ours)
            for name, tally in theirs.items():
                scores.score_context(run, PEERS[name](run), tally)
    except ValueError as error:
        parser.error(str(error))
    if not ours.shares():
        parser.error(f"{options.folder} has no runs with anything to score")

    if options.misses:
        print(*ours.misses, sep="\n")
    for name, tally in {options.mode: ours, **theirs}.items():
        print(f"{name}: {tally}")
    shares = ours.shares().items()
    return int(
        any(not _AT_LEAST.get(score, 0) <= share <= _AT_MOST.get(score, 100) for score, share in shares)
    )


if __name__ == "__main__":
    sys.exit(main())
