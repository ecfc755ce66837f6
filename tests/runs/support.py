"""The recorded logs, and what a model is shown of one."""

from pathlib import Path

from agentsensors import OutputFilter, Pipeline, ToolCall, ToolResult
from benchmarks.score_logs import load

DATA = Path(__file__).parent / "data"
LOGS = {case.parent.name: load(case.parent) for case in sorted(DATA.glob("*/*/truth.json"))}
RUNS = {name: raw for name, (raw, truth) in LOGS.items() if truth["verdict"] != "not_a_test_run"}
RUNS |= {path.stem: path.read_bytes().decode() for path in sorted(DATA.glob("endings/*.txt"))}
PLAIN = {name: raw for name, raw in RUNS.items() if "\r" not in raw and len(raw) < 20_000}


def shown(command, log, exit_code):
    """What the model reads after a shell line printed the log."""
    dispatch = Pipeline(OutputFilter()).wrap(lambda call: ToolResult(log, exit_code=exit_code))
    return dispatch(ToolCall("bash", {"command": command})).text


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.removesuffix("\n").split("\n"))


def outline(run):
    """The verdict, the counts, and each failure's name and place."""
    return run and (
        run.verdict,
        run.passed,
        run.failed,
        [(one.test, one.file, one.line) for one in run.failures],
    )
