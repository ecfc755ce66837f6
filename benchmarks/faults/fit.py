"""Fit the clusterer's weights on all cases, and check them: `python -m benchmarks.faults.fit ACTION`.

  write     fit, and rewrite agentsensors/_causes/weights.py
  projects  score each project under weights fitted on all the others
  clues     the same with one clue left out at a time, to see what each is worth (hours)

Each case runs once, with a trace. The first use takes about ten minutes for that.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import attrs
import numpy as np
from scipy.optimize import minimize

from agentsensors._causes import weights as weights_module
from agentsensors._causes.weighing import STATIC, TRACED, Model
from benchmarks.faults.cases import CASES, read_cases
from benchmarks.faults.loss import Loss
from benchmarks.faults.measures import summary
from benchmarks.faults.samples import Sample, samples_of

# A weight may only take the sign that its clue's meaning gives it. Clues not named here point at a suspect.
AGAINST = {
    *("cause", "doubt", "only_after_crash", "only_describes", "only_raises", "passes_elsewhere"),
    *("passing_tests", "raises_in_other_tests", "straight_and_passing", "surely_passing_tests"),
}
EITHER = {
    *("always_entered", "branches", "crash_deliberate", "crash_on_none", "crash_other", "decides"),
    *("link", "never_passes", "size", "skips_block"),
}
# The loss can hide edits only from the priors, so a weight for this would leak them into its other view.
UNFITTED = {"edited_and_reached"}
# The loss prices a missed cause like a needless one. With a trace, splitting more readily costs little.
TRACED_CAUSE_DISCOUNT = 2.0
HEADER = '''"""The clues' weights in log odds, without and with a trace.

`python -m benchmarks.faults.fit write` writes this file.
"""
'''


def fit(samples: Sequence[Sample], without: Collection[str] = (), start: Model | None = None) -> Model:
    """The samples are all traced, or none is. A `start` that was fitted on them saves most of the time."""
    traced = samples[0].traced
    model = TRACED if traced else STATIC
    loss, discount = Loss(samples, model), TRACED_CAUSE_DISCOUNT * traced
    bounds = [(0, 0) if name in {*UNFITTED, *without} else _bounds(name) for name in loss.names]
    options = {"maxiter": 200, "ftol": 1e-5, "maxcor": 40}
    first = np.array([start.weights.get(name, 0) if start else 0.0 for name in loss.names])
    first[loss.names.index("cause")] -= discount if start else 0
    found = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    weights = dict(zip(loss.names, found.x.tolist(), strict=True))
    weights["cause"] += discount
    return attrs.evolve(
        model, weights={name: round(one, 2) for name, one in weights.items() if round(one, 2)}
    )


def _bounds(name: str) -> tuple[int | None, int | None]:
    return (None, 0) if name in AGAINST else (None, None) if name in EITHER else (0, None)


def write(models: dict[str, Model]) -> None:
    tables = [
        f"{title} = {{\n"
        + "".join(f'    "{name}": {weight},\n' for name, weight in model.weights.items())
        + "}\n"
        for title, model in models.items()
    ]
    Path(weights_module.__file__).write_text("\n".join([HEADER, *tables]), encoding="utf-8")


def leave_projects_out(
    samples: Sequence[Sample], without: Collection[str] = (), starts: dict[str, Model] | None = None
) -> dict[str, Model]:
    """Print the scores. Returns, by project, the model that was fitted without it."""
    models = {}
    scored = {case.project for case in read_cases(CASES / "scored")}
    modes = (
        {"traced": False, "traced and edits": True} if samples[0].traced else {"log": False, "edits": True}
    )
    rows = defaultdict(list)
    for project in sorted({sample.case.project for sample in samples}):
        others = [sample for sample in samples if sample.case.project != project]
        model = models[project] = fit(others, without, starts[project] if starts else None)
        own = [sample for sample in samples if sample.case.project == project]
        for mode, with_edits in modes.items():
            judged = [sample.judge(model, with_edits=with_edits) for sample in own]
            rows[mode, "all"] += judged
            rows[mode, "scored"] += judged if project in scored else []
    for (mode, group), judged in rows.items():
        title = ", ".join([mode, group, f"{len(judged)} cases", *(f"no {name}" for name in without)])
        print(f"{title}: {summary(judged)}", flush=True)
    return models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["write", "projects", "clues"])
    action = parser.parse_args().action
    static, traced = zip(*map(samples_of, read_cases(CASES)), strict=True)
    if untraced := [sample.case.id for sample in traced if not sample.traced]:
        sys.exit(f"These logs have no trace: {', '.join(untraced)}")
    if action == "write":
        write({"STATIC": fit(static), "TRACED": fit(traced)})
        return
    for samples, model in ((static, STATIC), (traced, TRACED)):
        starts = leave_projects_out(samples)
        for name in sorted(model.weights.keys() - {"cause", "link"}) if action == "clues" else ():
            leave_projects_out(samples, [name], starts)


if __name__ == "__main__":
    main()
