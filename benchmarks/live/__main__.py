"""Let a model behind an OpenAI-compatible endpoint do each task with and without the pipeline.

The model's commands and code really run, with your rights: use a container. The key, if the endpoint needs
one, is read from OPENAI_API_KEY. Exits 1 if an arm misses its bar, and 2 if the endpoint fails.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.live.tasks import is_solved, lay_out
from benchmarks.live.trial import ARMS, KITS, Endpoint, EndpointError, converse

TASKS = (
    *("shell:regressions/tomlkit-00", "shell:regressions/jinja2-01", "shell:mutations/jinja2-00"),
    *("shell:tomlkit==0.12.0..0.13.2", "shell:jinja2==3.1.4..3.1.6"),
    *("plain:regressions/jinja2-00", "plain:regressions/tomlkit-01"),
    *("plain:mutations/tomlkit-00", "plain:jinja2==3.1.2..3.1.4"),
)
AT_MOST = {"ungated": {"replies": 1.0, "tokens": 0.85}, "standard": {"replies": 1.1, "tokens": 0.9}}
COLUMNS = ("solved", "replies", "calls", "tokens")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, metavar="KIT:TASK", help=f"such as {TASKS[0]}")
    parser.add_argument("--base-url", required=True, help="the address before /chat/completions")
    parser.add_argument("--model", required=True)
    parser.add_argument("--max-replies", type=int, default=45, help="in one conversation (default: 45)")
    parser.add_argument("--log", type=Path, help="a file that gains each conversation as a line of JSON")
    options = parser.parse_args(arguments)
    if wrong := [task for task in options.tasks if task.partition(":")[0] not in KITS]:
        parser.error(f"a task starts with shell: or plain:, and {wrong[0]} does not")
    model = Endpoint(options.base_url, options.model, os.environ.get("OPENAI_API_KEY", "").strip())
    totals: dict[str, Counter[str]] = {arm: Counter() for arm in ARMS}
    print(_row("task", "arm", COLUMNS))
    try:
        for task in options.tasks:
            for arm in ARMS:
                totals[arm].update(figures := _trial(model, task, arm, options))
                print(_row(task, arm, [figures[column] for column in COLUMNS]), flush=True)
    except (EndpointError, LookupError) as error:
        print(error, file=sys.stderr)
        return 2
    for arm, total in totals.items():
        print(_row("all", arm, [total[column] for column in COLUMNS]))
    raw = totals["raw"]
    is_met = all(
        totals[arm]["solved"] >= raw["solved"] and totals[arm][column] <= bar * raw[column]
        for arm, bars in AT_MOST.items()
        for column, bar in bars.items()
    )
    return int(not is_met)


def _trial(model: Endpoint, task: str, arm: str, options: argparse.Namespace) -> Counter[str]:
    kit, _, name = task.partition(":")
    with tempfile.TemporaryDirectory() as folder:
        root, request = lay_out(name, Path(folder))
        figures, messages = converse(model, root, request, arm, kit, options.max_replies)
        figures["solved"] = int(is_solved(name, root))
    if options.log:
        with options.log.open("a", encoding="utf-8") as log:
            print(json.dumps({"task": task, "arm": arm, **figures, "messages": messages}), file=log)
    return figures


def _row(task: str, arm: str, cells: Sequence[object]) -> str:
    return f"{task:<38}{arm:<10}" + "".join(f"{cell:>9}" for cell in cells)


if __name__ == "__main__":
    sys.exit(main())
