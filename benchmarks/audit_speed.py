"""Time what the gate adds to an opaque line on a checkout of Django. The audit's bar is 100 ms.

Times are the median CPU time of this process and its children, so git and the launcher count.
"""

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentsensors import Pipeline, PlanLockGate, ShellWorkspace, ToolCall
from benchmarks.support import release

BAR_MS = 100
# A commit of this size would start a collection in the background, and disturb the timing.
_SETTINGS = "-c user.name=T -c user.email=t@example.com -c gc.auto=0 -c maintenance.auto=false"
_COMMIT = f"git init -q && git add -A && git {_SETTINGS} commit -qm First"
_UNCOMMITTED = "for file in django/db/models/*.py; do echo >> $file; done"


def cpu_ms() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (time.process_time() + children.ru_utime + children.ru_stime)


def line_ms(pipeline: Pipeline, root: Path) -> tuple[float, float]:
    """The first line, and the median of the later ones."""
    dispatch = pipeline.wrap(lambda call: bash(call.args["command"], root))
    times = []
    for _ in range(16):
        started = cpu_ms()
        result = dispatch(ToolCall("bash", {"command": "eval true"}))
        times.append(cpu_ms() - started)
        if result.text.strip():
            raise SystemExit(f"The line did not simply run: {result.text}")
    return times[0], statistics.median(times[1:])


def bash(line: str, root: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["bash", "-c", line], cwd=root, capture_output=True, text=True)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        root = release("django", "5.2.7", Path(folder, "project"))
        print(f"{sum(path.is_file() for path in root.rglob('*')):,} files")
        time.sleep(2)  # checksums are kept only for files that have stopped changing
        bash(f"{_COMMIT} && {_UNCOMMITTED}", root).check_returncode()
        _, bare = line_ms(Pipeline(), root)

        def added_ms(title: str, gate: PlanLockGate) -> float:
            first, later = line_ms(Pipeline(gate), root)
            print(f"{title}: {later - bare:.0f} ms a line, {first - bare:.0f} ms for the first")
            return later - bare

        remote = ShellWorkspace(lambda line: bash(line, root), root)
        with_git = added_ms("audit", PlanLockGate(root, explore="audit"))
        added_ms(
            "audit, protecting tests/auth_tests",
            PlanLockGate(root, explore="audit", protect="tests/auth_tests"),
        )
        added_ms("audit through a ShellWorkspace", PlanLockGate(remote, explore="audit"))
        added_ms("sandbox", PlanLockGate(root, explore="sandbox"))
        shutil.rmtree(root / ".git")
        without_git = added_ms("audit without git", PlanLockGate(root, explore="audit"))
    return int(max(with_git, without_git) > BAR_MS)


if __name__ == "__main__":
    sys.exit(main())
