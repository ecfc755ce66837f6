"""The speed of the token estimate, the growth of cutting time, and memory over many large results.

Exits 1 unless the estimate is twice as fast as tiktoken, cutting is linear, and memory is flat.
"""

import json
import sys
import tracemalloc
from collections.abc import Callable
from functools import partial

from agentsensors import Pipeline, TokenBudget, ToolCall, ToolResult, estimate_tokens
from benchmarks.support import cpu_seconds, o200k

MEGABYTE = 1_000_000
_RESULTS = 10_000
_RESULT_SIZE = 100_000


def log(size: int) -> str:
    """A coloured service log in which one line in fifty is an error."""
    info = "\x1b[32mINFO\x1b[0m 12:{:02}:07 settlement.batch settled {} transactions for merchant m{:x}\n"
    error = "\x1b[31mERROR\x1b[0m 12:{:02}:07 settlement.batch could not settle batch {} of merchant m{:x}\n"
    lines = ((info if n % 50 else error).format(n % 60, n, n * 7919) for n in range(size // 70))
    return "".join(lines)[:size]


def records(size: int) -> str:
    rows = ({"id": n, "merchant": f"m{n:08}", "note": "settled in full " * 3} for n in range(size // 100))
    return json.dumps({"rows": list(rows), "status": "partial"})


_INPUTS: dict[str, tuple[str, Callable[[int], str]]] = {
    "log": ("build", log),
    "log of errors": ("build", lambda size: log(size).replace("INFO", "FAIL")),
    "one line": ("build", lambda size: log(size).replace("\n", " ")),
    "JSON": ("query", records),
    "file": ("read_file", log),
}


def estimate_is_fast() -> bool:
    text = log(10 * MEGABYTE)
    ours, theirs = (cpu_seconds(partial(count, text)) for count in (estimate_tokens, o200k()))
    print(f"10 MB log: estimate {ours:.2f} s, tiktoken {theirs:.2f} s, {theirs / ours:.1f} times as fast")
    short = cpu_seconds(lambda: [estimate_tokens("Wrote 212 bytes to settlement.py") for _ in range(10_000)])
    print(f"32 characters: {short * 100:.1f} microseconds")
    return theirs >= 2 * ours


def cutting_is_linear() -> bool:
    is_linear = True
    for kind, (tool, make) in _INPUTS.items():
        seconds = [_seconds_to_cut(tool, make(size * MEGABYTE)) for size in (1, 10, 100)]
        print(f"cutting 1, 10 and 100 MB, {kind}: " + ", ".join(f"{one:.2f} s" for one in seconds))
        is_linear &= seconds[2] <= 20 * seconds[1]  # quadratic work would take 100 times as long
    return is_linear


def _seconds_to_cut(tool: str, text: str) -> float:
    dispatch = Pipeline(TokenBudget()).wrap(lambda call: ToolResult(text))
    return cpu_seconds(partial(dispatch, ToolCall(tool)), repeats=1 if len(text) > 20 * MEGABYTE else 3)


def memory_is_flat() -> bool:
    body = log(_RESULT_SIZE)
    dispatch = Pipeline(TokenBudget(per_result=200)).wrap(lambda call: ToolResult(f"{call.id}\n{body}"))
    held = {}
    tracemalloc.start()
    for number in range(1, _RESULTS + 1):
        dispatch(ToolCall("read_file" if number % 10 else "build", id=str(number)))
        if number in (_RESULTS // 10, _RESULTS):
            held[number] = tracemalloc.get_traced_memory()[0] / MEGABYTE
    tracemalloc.stop()
    print("memory after " + ", ".join(f"{n:,} results of 100 kB: {size:.1f} MB" for n, size in held.items()))
    return held[_RESULTS] <= 1.1 * held[_RESULTS // 10]


if __name__ == "__main__":
    sys.exit(not all([estimate_is_fast(), cutting_is_linear(), memory_is_flat()]))
