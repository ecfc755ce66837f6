"""Time the check of a plan on sympy, from cold, against `ast.parse` over the project. The bar is a half."""

import argparse
import ast
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from agentsensors import Pipeline, PlanLockGate, ToolCall
from agentsensors.testing import RecordingTool
from benchmarks.support import LARGE_PROJECT, cpu_seconds, release

BAR = 0.5
PLANS = {
    "a little-used module": ["sympy/crypto/crypto.py"],
    "a widely used module": ["sympy/core/symbol.py"],
    "the top package": ["sympy/__init__.py"],
    "three modules": ["sympy/core/expr.py", "sympy/solvers/solvers.py", "sympy/printing/latex.py"],
}


def check_once(root: Path, paths: list[str]) -> float:
    """The CPU time of this process's first plan, the import of libcst included."""
    dispatch = Pipeline(PlanLockGate(root)).wrap(RecordingTool())
    started = time.process_time()
    result = dispatch(ToolCall("submit_impact_plan", {"module_plan": dict.fromkeys(paths, "rename")}))
    seconds = time.process_time() - started
    if not all(f"imports {path}" in result.text for path in paths):
        raise SystemExit(f"The check named no importers:\n{result.text}")
    return seconds


def cold_seconds(root: Path, paths: list[str]) -> float:
    command = [sys.executable, "-m", __spec__.name, "--once", str(root), *paths]
    return min(float(subprocess.check_output(command)) for _ in range(3))


def parse_all(sources: list[bytes]) -> None:
    with warnings.catch_warnings(action="ignore"):
        for source in sources:
            ast.parse(source)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--once", nargs="+", metavar="PATH", help="time one plan: a root, then its files")
    if once := parser.parse_args().once:
        print(check_once(Path(once[0]), once[1:]))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        root = release(*LARGE_PROJECT, Path(folder, "project"))
        sources = [path.read_bytes() for path in root.rglob("*.py")]
        parsing = cpu_seconds(lambda: parse_all(sources), repeats=2)
        lines = sum(source.count(b"\n") for source in sources)
        print(f"ast.parse: {parsing:.2f} s for {lines:,} lines in {len(sources):,} files")
        ratios = []
        for name, paths in PLANS.items():
            seconds = cold_seconds(root, paths)
            ratios.append(seconds / parsing)
            print(f"{name}: {seconds:.2f} s, {ratios[-1]:.2f} of ast.parse")
    return int(max(ratios) > BAR)


if __name__ == "__main__":
    sys.exit(main())
