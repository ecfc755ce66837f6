"""OutputFilter's speed beside headroom's LogCompressor, its growth, its worst inputs and its size.

    python -m benchmarks.filter_speed [speed] [growth] [hostile] [size]

The logs come from real pytest. The first run makes them and installs headroom (541 MB) in the cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agentsensors import OutputFilter, Pipeline, ToolCall, ToolResult
from benchmarks.support import CACHE, cpu_seconds, headroom_environment, headroom_python

MEGABYTE = 10**6
CAUSES = ("unsupported currency", "tier_discount", "ZeroDivisionError")

_SHOP = """
import logging

log = logging.getLogger("shop")


def audit(batch, rows):
    for row in range(rows):
        log.debug("AUDIT_TRACE batch=%d row=%d status=SETTLED amount=%d", batch, row, batch * row)


def validate(currency):
    if currency not in ("EUR", "USD"):
        raise ValueError(f"unsupported currency {currency}")


def settle(currency, amount, parts):
    validate(currency)
    return {"tier_discount": 0 if amount % 4 == 1 else amount // 10, "share": amount // parts}
"""
_CASCADE = """
import pytest
import shop


@pytest.mark.parametrize("batch", range(2668))
def test_settle(batch):
    shop.audit(batch, 52)
    currency = "JPY" if batch % 4 == 0 else "EUR"
    settled = shop.settle(currency, 1000 + batch, 0 if batch % 4 == 2 else 3)
    assert settled["tier_discount"] == (1000 + batch) // 10
"""
_FOUR_ASSERTIONS = (
    'assert shop.settle("EUR", 15001, 3)["tier_discount"] == 1500',
    'assert shop.settle("EUR", 100, 3)["share"] == 34',
    'assert f"{10:.2f};EUR" == "10.00,EUR"',
    'assert sorted(shop.settle("USD", 8, 2)) == ["fee", "tier_discount"]',
)
_PASSING = """
import pytest
import shop


@pytest.mark.parametrize("batch", range(76))
def test_settles_in_full(batch):
    shop.audit(batch, 3)
"""
_HEADROOM = """
import sys, time
from headroom.transforms.log_compressor import LogCompressor, LogCompressorConfig
text, times = open(sys.argv[1]).read(), []
for _ in range(2):
    started = time.process_time()
    shown = LogCompressor(LogCompressorConfig(enable_ccr=False)).compress(text).compressed
    times.append(time.process_time() - started)
print(min(times), shown)
"""


def filtered(log: str) -> str:
    """What the model reads, through a whole new pipeline and its store."""
    dispatch = Pipeline(OutputFilter()).wrap(lambda call: ToolResult(log, exit_code=1))
    return dispatch(ToolCall("bash", {"command": "pytest"})).text


def pytest_log(tests: str, *flags: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shop.py").write_text(_SHOP)
        Path(folder, "test_shop.py").write_text(tests)
        command = [sys.executable, "-m", "pytest", "--log-level=DEBUG", *flags]
        environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "80"}
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout


def cascade_log() -> Path:
    """About 10 MB, with 2,001 failures of three causes."""
    path = CACHE / "cascade-10mb.txt"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(pytest_log(_CASCADE))
    return path


def speed() -> bool:
    log = cascade_log().read_text()
    command: list[str | Path] = [headroom_python(), "-c", _HEADROOM, cascade_log()]
    reply = subprocess.run(command, env=headroom_environment(), capture_output=True, text=True, check=True)
    seconds, _, theirs = reply.stdout.partition(" ")
    ours, shown = cpu_seconds(partial(filtered, log), repeats=15), filtered(log)
    print(f"speed: {len(log) / MEGABYTE:.1f} MB, {log.count(' - ')} failures")
    for name, time, text in (("headroom", float(seconds), theirs), ("agentsensors", ours, shown)):
        rate, kept = len(log) / MEGABYTE / time, sum(cause in text for cause in CAUSES)
        print(
            f"  {name:13}{time * 1000:7.0f} ms {rate:6.1f} MB/s {len(text):6} characters, {kept} of 3 causes"
        )
    print(f"  {float(seconds) / ours:.0f} times faster (bar: 45)")
    return float(seconds) / ours >= 45 and all(cause in shown for cause in CAUSES)


def resized(log: str, megabytes: int) -> str:
    """The log with its failure entries and their summary lines repeated, or cut, to about that size."""
    entries = log.index("\n___")
    rule = log.rindex("\n=", 0, log.index(" short test summary info "))
    lines, counts = log.index("\nFAILED ", rule), log.rindex("\n=")

    def stretch(part: str, separator: str) -> str:
        whole, rest = divmod(len(part) * megabytes * MEGABYTE // len(log), len(part))
        return part * whole + part[: max(part.rfind(separator, 0, rest), 0)]

    body, summary = stretch(log[entries:rule], "\n___"), stretch(log[lines:counts], "\n")
    return log[:entries] + body + log[rule:lines] + summary + log[counts:]


def growth() -> bool:
    """Speed and peak memory, which counts the input itself, from 1 MB to 100 MB."""
    rates, peaks = [], []
    for megabytes in (1, 10, 100):
        log = resized(cascade_log().read_text(), megabytes)
        rates.append(len(log) / MEGABYTE / cpu_seconds(partial(filtered, log)))
        tracemalloc.start()
        filtered(log)
        peaks.append(1 + tracemalloc.get_traced_memory()[1] / len(log))
        tracemalloc.stop()
        print(f"growth: {megabytes:3} MB at {rates[-1]:.0f} MB/s, peak {peaks[-1]:.1f} times the input")
    return max(peaks) <= 4 and rates[-1] >= rates[0] / 2


def hostile() -> bool:
    """A 2 MB line alone, and at several places in a sample of each runner's output."""
    cases = Path(__file__).parent.parent / "tests/runs/data/logs"
    samples = {path.parent.name.partition("-")[0]: path for path in sorted(cases.glob("*/output.txt"))[::-1]}
    samples["pytest"] = cases / "pytest-default/output.txt"
    times = {}
    for filler in ("=", " ", "\x1b[", "\x1b", "\x1b[1;", "_ ", "\r", "a", "1", "."):
        line = filler * (2 * MEGABYTE // len(filler))
        times[filler, "alone"] = cpu_seconds(partial(filtered, line), repeats=1)
        for runner, path in samples.items():
            lines = path.read_text().split("\n")
            for index in (1, len(lines) // 2, len(lines) - 3):
                log = "\n".join([*lines[:index], line, *lines[index:]])
                times[filler, f"{runner}:{index}"] = cpu_seconds(partial(filtered, log), repeats=1)
    filler, place = worst = max(times, key=times.__getitem__)
    print(f"hostile: the slowest of {len(times)} logs took {times[worst]:.2f} s ({filler!r} at {place})")
    return times[worst] < 1


def size() -> bool:
    failing = "".join(
        f"\n\ndef test_contract_{index}():\n    shop.audit({index}, 148)\n    {assertion}\n"
        for index, assertion in enumerate(_FOUR_ASSERTIONS)
    )
    log = pytest_log(_PASSING + failing, "-vv", "--tb=long", "--color=yes")
    shown = filtered(log)
    kept = sum(assertion.replace('"', '\\"') in shown for assertion in _FOUR_ASSERTIONS)
    ratio = len(log) / len(shown)
    print(
        f"size: {len(log):,} characters to {len(shown):,}, {ratio:.1f} times (bar: 40), {kept}/4 assertions"
    )
    return ratio >= 40 and kept == 4


def main() -> int:
    parts: dict[str, Callable[[], bool]] = {
        "speed": speed,
        "growth": growth,
        "hostile": hostile,
        "size": size,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    results = [parts[name]() for name in parser.parse_args().parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
