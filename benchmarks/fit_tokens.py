"""Fit the weights of `estimate_tokens` and rewrite agentsensors/_outputs/token_weights.py.

A fifth of the corpus is held out, and its error is printed by kind. The scored texts play no part.
"""

import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agentsensors._text.estimate import UNITS_PER_TOKEN, views
from benchmarks.support import REPOSITORY, o200k
from benchmarks.token_corpus import Sample, corpus

Array = NDArray[np.float64]

TABLES = ("Bytes", "Pairs of classes", "Pairs of letters", "Triples of classes", "Unicode blocks", "GB 2312")
_RIDGE = 2e-7
_TOLERATED_ERROR = 0.08


def code_counts(text: str) -> Array:
    counts = np.zeros((len(TABLES), 256))
    for table, codes in enumerate(views(text)):
        counts[table] = np.bincount(np.frombuffer(codes, np.uint8), minlength=256)
    return counts.ravel()


def fit(shares: Array) -> Array:
    """Whole weights from 0 to 255 that bring each row's weighted sum near 1.

    Rows that fit badly count for less in the next round, so that freak texts do not bend the rest.
    """
    floor = np.zeros(shares.shape[1])
    floor[:256] = 1  # no byte is free, so no text is, however unlike the corpus
    floor[[*range(1, 9), *range(14, 27), *range(28, 32)]] = UNITS_PER_TOKEN  # control codes never merge
    weights, trust = floor.copy(), np.ones(len(shares))
    for _ in range(5):
        trusted = shares.T * trust
        gram, target = trusted @ shares + _RIDGE * np.eye(len(weights)), trusted.sum(axis=1)
        for _ in range(200):
            _descend(weights, gram, target, floor, whole=False)
        trust = _TOLERATED_ERROR / np.maximum(abs(shares @ weights - 1), _TOLERATED_ERROR)
    for _ in range(10):
        _descend(weights, gram, target, floor, whole=True)
    return weights


def _descend(weights: Array, gram: Array, target: Array, floor: Array, *, whole: bool) -> None:
    """One sweep of coordinate descent on the normal equations."""
    for at, row in enumerate(gram):
        best = min(max(weights[at] + (target[at] - row @ weights) / row[at], floor[at]), 255)
        weights[at] = round(best) if whole else best


def module_text(weights: Array) -> str:
    lines = ['"""What each code costs in `estimate_tokens`. Written by `python -m benchmarks.fit_tokens`."""']
    lines += ["", "WEIGHTS = ("]
    for title, table in zip(TABLES, weights.astype(np.uint8).reshape(-1, 8, 32), strict=True):
        rows = [f'        "{row.tobytes().hex()}"' for row in table]
        lines += [f"    # {title}", "    bytes.fromhex(", *rows, "    ),"]
    return "\n".join([*lines, ")", ""])


def report(samples: list[Sample], errors: Array) -> None:
    by_kind: dict[str, list[float]] = defaultdict(list)
    for (kind, _), error in zip(samples, 100 * errors, strict=True):
        by_kind[kind].append(error)
    for kind, signed in by_kind.items():
        print(f"{kind:<18}bias {statistics.median(signed):+5.1f}%  worst {max(signed, key=abs):+4.0f}%")
    median, p95 = np.percentile(abs(100 * errors), [50, 95])
    print(f"{len(samples)} held-out texts: median error {median:.1f}%, p95 {p95:.1f}%")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        samples = corpus(Path(folder))
    print(f"{len(samples)} texts, {sum(len(text) for _, text in samples):,} characters")
    count = o200k()
    shares = np.array([code_counts(text) / (count(text) * UNITS_PER_TOKEN) for _, text in samples])
    weights = fit(np.delete(shares, np.s_[::5], axis=0))
    report(samples[::5], shares[::5] @ weights - 1)
    (REPOSITORY / "agentsensors/_outputs/token_weights.py").write_text(module_text(weights), "utf-8")


if __name__ == "__main__":
    main()
