"""Other ways to spend less context. Each gives the texts that the model would get for a run's results."""

import json
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from agentsensors import FailureClusterer, OutputFilter, Pipeline, RepeatFilter, TokenBudget
from benchmarks.replay.runs import RecordedRun, play
from benchmarks.support import headroom_environment, headroom_python, o200k

_END = 5_000


def head_and_tail(run: RecordedRun) -> list[str]:
    """Both ends of a long result, as mini-swe-agent keeps them."""
    texts = (call.text for call in run.calls)
    return [text if len(text) <= 2 * _END else f"{text[:_END]}\n[cut]\n{text[-_END:]}" for text in texts]


def headroom(mode: str, run: RecordedRun) -> list[str]:
    calls = [{"turn": one.turn, "name": one.name, "args": one.args, "text": one.text} for one in run.calls]
    process = _headroom_process()
    assert process.stdin and process.stdout
    print(json.dumps([mode, calls]), file=process.stdin, flush=True)
    if not (reply := process.stdout.readline()):
        raise RuntimeError(f"headroom stopped on the run {run.id}")
    texts: list[str] = json.loads(reply)
    return texts


@cache
def _headroom_process() -> subprocess.Popen[str]:
    """One for all runs, as it is slow to start. It ends when our exit closes its input."""
    o200k()  # headroom counts with tiktoken, which then finds its vocabulary without the network
    command: list[str | Path] = [headroom_python(), "-P", Path(__file__).with_name("with_headroom.py")]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=headroom_environment(), text=True)


def repeat_filter(run: RecordedRun) -> list[str]:
    return [one.text for one in play(RepeatFilter(), run.calls)]


def default_budget(run: RecordedRun) -> list[str]:
    pipeline = Pipeline(TokenBudget(), FailureClusterer(run.root), OutputFilter())
    return [one.text for one in play(pipeline, run.calls)]


PEERS: dict[str, Callable[[RecordedRun], list[str]]] = {
    "repeats": repeat_filter,
    "budget": default_budget,
    "head-and-tail": head_and_tail,
    "headroom": partial(headroom, "default"),
    "headroom-agent": partial(headroom, "agent"),
}
