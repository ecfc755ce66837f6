"""Score `estimate_tokens` against recorded o200k_base counts.

Exits 1 when the median error is over 5% or the 95th percentile over 20%.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import attrs

from agentsensors import estimate_tokens
from benchmarks.support import REPOSITORY

CASES = REPOSITORY / "tests/text/data/tokens.jsonl"


@attrs.frozen
class Score:
    """Errors in percent, and the kind of text that is counted lowest."""

    median: float
    p95: float
    lowest: float
    lowest_kind: str

    @property
    def passes(self) -> bool:
        return self.median <= 5 and self.p95 <= 20

    def __str__(self) -> str:
        return (
            f"median {self.median:.1f}%, p95 {self.p95:.1f}%, lowest {self.lowest:+.0f}% ({self.lowest_kind})"
        )


def score(count: Callable[[str], float], cases: Path = CASES) -> Score:
    rows = [json.loads(line) for line in cases.read_text("utf-8").split("\n") if line]
    signed = sorted((100 * (count(row["text"]) / row["o200k"] - 1), row["kind"]) for row in rows)
    errors = [abs(error) for error, _ in signed]
    return Score(statistics.median(errors), statistics.quantiles(errors, n=20)[-1], *signed[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", type=Path, default=CASES)
    cases = parser.parse_args().cases
    ours = score(estimate_tokens, cases)
    print(f"estimate_tokens: {ours}")
    print(f"len / 4:         {score(lambda text: len(text) / 4, cases)}")
    return 0 if ours.passes else 1


if __name__ == "__main__":
    sys.exit(main())
