"""Run the three experiments with real pytest and the real o200k tokenizer. Exits 1 if one misses its bar."""

import argparse
import sys
from pathlib import Path

from benchmarks.experiments.chart import chart
from benchmarks.experiments.three import (
    Experiment,
    cluster_experiment,
    filter_experiment,
    plan_lock_experiment,
)
from benchmarks.support import o200k


def show(experiment: Experiment) -> None:
    print(f"{experiment.title:<38}{'first result':>14}{'all input':>12}")
    for name, arm in experiment.arms.items():
        remark = "" if arm.ends_green else "  MISSED: the tests still fail"
        print(f"  {name:<36}{arm.first_tokens:>14,}{arm.input_tokens:>12,}{remark}")
    for finding, is_met in experiment.findings.items():
        print(f"  {'met' if is_met else 'MISSED'}: {finding}")
    print()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.experiments", description=__doc__)
    parser.add_argument("--chart", type=Path, help="write the chart to this SVG file")
    options = parser.parse_args()
    experiments = []
    for run in (filter_experiment, cluster_experiment, plan_lock_experiment):
        experiments.append(run(o200k()))
        show(experiments[-1])
    print("Figures are tokens. A script measures the size of the context, not how a model behaves.")
    if options.chart:
        options.chart.write_text(chart(experiments), "utf-8")
    return 0 if all(experiment.passes for experiment in experiments) else 1


if __name__ == "__main__":
    sys.exit(main())
