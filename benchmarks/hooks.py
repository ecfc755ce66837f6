"""What a hook with nothing to do costs, beyond starting Python. Exits with 1 if any costs over 100 ms.

Each hook is a real process, started as the printed settings start it, in a conversation that has already
had 200 calls. The figure is the median CPU time of that process, less that of `python -c pass`.

It also measures both hooks around one script, with both gates, in a git project that has 50,000 untracked
files or one of 2 GB. That figure is all of their CPU time, git's included, and its bar is 1 s.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from agentsensors import ToolCall, ToolResult
from agentsensors._cli import settings
from agentsensors._cli.conversations import SavedConversation
from agentsensors._gate.submission import SUBMIT

BAR_MS = 100
SCRIPT_BAR_MS = 1000
GATES = "[tool.agentsensors]\ngate = true\nverify = true\n"
REPEATS = 15
EARLIER_CALLS = 200
SOURCE = "".join(f"setting_{n} = {n}\n" for n in range(60))


def payloads(root: Path, n: int) -> dict[str, tuple[str, dict[str, Any]]]:
    """One round of Claude Code's hooks. Each round has other calls, or they would be a loop."""
    path, text = str(root / f"new_{n}.py"), SOURCE.replace("setting", f"new_{n}")
    Path(path).write_text(text)
    read = {"tool_name": "Read", "tool_input": {"file_path": path}, "tool_use_id": f"read{n}"}
    line = f"git status --short && ls new_{n}.py"
    shell = {"tool_name": "Bash", "tool_input": {"command": line}, "tool_use_id": f"shell{n}"}
    change = {"file_path": path, "old_string": "= 1", "new_string": "= 2"}
    edit = {"tool_name": "Edit", "tool_input": change, "tool_use_id": f"edit{n}"}
    return {
        "Before a read": ("PreToolUse", read),
        "After a read": ("PostToolUse", read | {"tool_response": {"file": {"content": text}}}),
        "Before a command": ("PreToolUse", shell),
        "After a command": ("PostToolUse", shell | {"tool_response": {"stdout": f"new_{n}.py"}}),
        "Before an edit": ("PreToolUse", edit),
        "After an edit": ("PostToolUse", edit | {"tool_response": {"filePath": path}}),
        "End of a turn": ("PostToolBatch", {}),
    }


def converse(root: Path) -> None:
    """Read files, and have a plan accepted for those that the hooks will see edited."""
    saved = SavedConversation("claude", root.name)
    pipeline = settings.build_pipeline(settings.read_table(root), root, saved.store)
    dispatch = pipeline.wrap(lambda call: ToolResult(Path(call.args["file_path"]).read_text()))
    for n in range(EARLIER_CALLS):
        (path := root / f"old_{n}.py").write_text(SOURCE.replace("setting", path.stem))
        dispatch(ToolCall("Read", {"file_path": str(path)}))
    if any(spec.name == SUBMIT for spec in dispatch.tools):
        planned = [f"new_{n}.py" for n in range(REPEATS)]
        dispatch(ToolCall(SUBMIT, {"module_plan": dict.fromkeys(planned, "Add the new settings.")}))
    saved.save(dispatch.state())


def cpu_ms(arguments: list[str], data: str = "") -> tuple[float, str]:
    """The CPU time of a Python process, and what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, *arguments], input=data, capture_output=True, text=True, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime), done.stdout


def idle_hook_ms(root: Path, event: str, fields: dict[str, Any]) -> float:
    payload = {"hook_event_name": event, "session_id": root.name, "cwd": str(root), **fields}
    spent, reply = cpu_ms(["-P", "-m", "agentsensors", "hook", "claude"], json.dumps(payload))
    if reply != "{}":
        sys.exit(f"{event}: the hook had something to do. It said {reply}")
    return spent


def measure(root: Path, table: str) -> dict[str, float]:
    root.mkdir()
    (root / "pyproject.toml").write_text(table)
    converse(root)
    times = {"Stop": [idle_hook_ms(root, "Stop", {}) for _ in range(REPEATS)]}  # after an edit it objects
    for n in range(REPEATS):
        times.setdefault("Python", []).append(cpu_ms(["-c", "pass"])[0])
        for name, (event, fields) in payloads(root, n).items():
            times.setdefault(name, []).append(idle_hook_ms(root, event, fields))
    python = statistics.median(times.pop("Python"))
    print(f"Starting Python: {python:.0f} ms", file=sys.stderr)
    return {name: statistics.median(spent) - python for name, spent in times.items()}


def around_a_script(root: Path, *, files: int, size: int) -> tuple[float, float]:
    """The CPU time of the two hooks at a conversation's first script, and the median at later ones."""
    root.mkdir()
    (root / "pyproject.toml").write_text(GATES)
    (root / "script.py").write_text("print('ok')\n")
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in ["init"], ["add", "."], ["commit", "-m", "Start"]:
        subprocess.run([*git, *arguments], cwd=root, check=True, capture_output=True)
    for n in range(files):
        path = root / "data" / str(n // 500) / f"{n}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.truncate(path, size)
    times = []
    for n in range(6):
        call = {
            "tool_name": "Bash",
            "tool_input": {"command": f"python script.py {n}"},
            "tool_use_id": str(n),
        }
        before = idle_hook_ms(root, "PreToolUse", call)
        times.append(before + idle_hook_ms(root, "PostToolUse", call | {"tool_response": {"stdout": str(n)}}))
    return times[0], statistics.median(times[1:])


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
        plain = measure(Path(folder, "plain"), "")
        gated = measure(Path(folder, "gated"), GATES)
        scripts = {
            "50,000 untracked files": around_a_script(Path(folder, "many"), files=50_000, size=10),
            "one untracked file of 2 GB": around_a_script(Path(folder, "large"), files=1, size=2 << 30),
        }
    print("| Hook | Default settings | With both gates |\n|---|---|---|")
    for name in plain:
        print(f"| {name} | {plain[name]:.0f} ms | {gated[name]:.0f} ms |")
    for name, (first, later) in scripts.items():
        print(f"Around a script, beside {name}: {first:.0f} ms the first time, then {later:.0f} ms")
    slowest_script = max(map(max, scripts.values()))
    return int(max(*plain.values(), *gated.values()) > BAR_MS or slowest_script > SCRIPT_BAR_MS)


if __name__ == "__main__":
    sys.exit(main())
