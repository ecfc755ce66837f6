"""What tracing adds to five projects' suites, beside coverage.py: `python -m benchmarks.trace_overhead`.

It needs Python 3.12 or later. Times are the least CPU time of three runs, with bytecode cached.
"""

import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.faults.cases import TRACE
from benchmarks.support import CACHE, release

PROJECTS = {
    "h11": "0.16.0",
    "marshmallow": "4.4.0",
    "sqlparse": "0.6.1",
    "toolz": "1.2.0",
    "voluptuous": "0.16.0",
}
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "-o", "addopts=")
COMMANDS = {
    "plain": PYTEST,
    "traced": (*PYTEST, *TRACE),
    "coverage": ("-m", "coverage", "run", "--rcfile=contexts.ini", *PYTEST),
}


def seconds(tree: Path, arguments: tuple[str, ...]) -> float:
    env = os.environ | {
        "PYTHONPATH": f"{tree / 'src'}{os.pathsep}{tree}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], cwd=tree, env=env, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> bool:
    added: dict[str, list[float]] = {"traced": [], "coverage": []}
    for name, version in PROJECTS.items():
        tree = release(name, version, CACHE / "tree-overhead")
        (tree / "contexts.ini").write_text(f"[run]\nsource = {name}\ndynamic_context = test_function\n")
        seconds(tree, PYTEST)
        rounds = [{label: seconds(tree, command) for label, command in COMMANDS.items()} for _ in range(3)]
        best = {label: min(one[label] for one in rounds) for label in COMMANDS}
        for label, shares in added.items():
            shares.append(best[label] / best["plain"] - 1)
        extra = ", ".join(f"{label} {shares[-1]:+.0%}" for label, shares in added.items())
        print(f"{name}: {best['plain']:.2f} s; {extra}")
    traced, coverage = map(statistics.median, added.values())
    print(f"median: traced {traced:+.0%} (bar: +50%), coverage.py with per-test contexts {coverage:+.0%}")
    return traced > 0.5 or traced >= coverage


if __name__ == "__main__":
    sys.exit(main())
