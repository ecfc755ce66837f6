"""FailureClusterer on a large project, against `ast.parse` of it: `python -m benchmarks.cluster_speed`.

A fault goes into sympy, whose own tests then fail. A fresh process makes the report, which includes
importing libcst, and makes it again after an edit.
"""

import ast
import json
import resource
import subprocess
import sys
from pathlib import Path

from agentsensors import FailureClusterer, Pipeline, ToolCall, ToolResult
from benchmarks.support import CACHE, LARGE_PROJECT, REPOSITORY, cpu_seconds, release

FAULTY_FILE = "sympy/geometry/point.py"
FAULT = ("return sqrt(Add(*((a - b)**2", "return sqrt(Add(*((a + b)**2")
TESTS = [f"sympy/geometry/tests/test_{name}.py" for name in ("point", "line", "parabola", "util", "entity")]


def measure(root: Path, log: str) -> dict[str, object]:
    dispatch = Pipeline(FailureClusterer(root)).wrap(lambda call: ToolResult(log, exit_code=1))
    reports = []
    cold = cpu_seconds(lambda: reports.append(dispatch(ToolCall("run_tests")).text), repeats=1)
    reruns = []
    for number in range(3):
        with (root / FAULTY_FILE).open("a", encoding="utf-8") as file:
            file.write(f"\nEDIT = {number}\n")
        reruns.append(cpu_seconds(lambda: dispatch(ToolCall("run_tests")), repeats=1))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    return {"cold": cold, "rerun": min(reruns), "megabytes": megabytes, "report": reports[0]}


def main() -> bool:
    root = release(*LARGE_PROJECT, CACHE / "large-project")
    source = (root / FAULTY_FILE).read_text(encoding="utf-8")
    assert FAULT[0] in source
    (root / FAULTY_FILE).write_text(source.replace(*FAULT), encoding="utf-8")
    saved = CACHE / "large-project.log"
    if not saved.exists():
        saved.write_bytes(
            subprocess.run([sys.executable, "-m", "pytest", *TESTS], cwd=root, capture_output=True).stdout
        )
    command = [sys.executable, "-m", "benchmarks.cluster_speed", str(root), str(saved)]
    found = json.loads(subprocess.run(command, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE).stdout)
    sources = [path.read_bytes() for path in root.rglob("*.py")]
    baseline = cpu_seconds(lambda: all(map(ast.parse, sources)), repeats=1)
    print(found["report"], end="\n\n")
    print(f"ast.parse of {sum(text.count(10) for text in sources):,} lines: {baseline:.2f} s")
    print(f"cold report: {found['cold']:.2f} s, {found['cold'] / baseline:.0%} of that (bar: 50%)")
    print(f"after an edit: {found['rerun']:.2f} s, {found['rerun'] / found['cold']:.0%} of cold (bar: 20%)")
    print(f"peak memory: {found['megabytes']:.0f} MB (bar: 300)")
    return bool(
        found["cold"] > baseline / 2 or found["rerun"] > found["cold"] / 5 or found["megabytes"] > 300
    )


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(measure(Path(sys.argv[1]), Path(sys.argv[2]).read_text(encoding="utf-8"))))
    else:
        sys.exit(main())
