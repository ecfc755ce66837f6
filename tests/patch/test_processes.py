"""Processes that edit one file lose none of each other's edits."""

import shutil
import subprocess
import sys

import pytest

EDITOR = """
import subprocess, sys
from agentsensors import ShellWorkspace, batch_patch_tool

name, root, path, tools, count = sys.argv[1:]
run = lambda line: subprocess.run(["sh", "-c", line], env={"PATH": tools}, capture_output=True, text=True)
patch = batch_patch_tool(ShellWorkspace(run, root) if tools else root)
print(flush=True)
input()
for number in range(int(count)):
    result = patch([{"path": path, "old": "end", "new": f"{name}{number} end"}])
    assert not result.is_error, result.text
"""


@pytest.mark.parametrize(
    ("kinds", "count"), [("local local", 100), ("local above", 100), ("posix posix", 8), ("local flock", 15)]
)
def test_no_applied_edit_is_lost(tmp_path, put, toolboxes, kinds, count):
    if "flock" in kinds and not shutil.which("flock"):
        pytest.skip("needs flock")
    put({"project/a.txt": "end"})
    places = {
        "local": [tmp_path / "project", "a.txt", ""],
        "above": [tmp_path, "project/a.txt", ""],
        "posix": [tmp_path / "project", "a.txt", toolboxes["posix"]],
        "flock": [tmp_path / "project", "a.txt", "/usr/bin:/bin"],
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    editors = [
        subprocess.Popen([sys.executable, "-c", EDITOR, name, *places[kind], str(count)], **pipes)
        for name, kind in zip("ab", kinds.split(), strict=True)
    ]
    for editor in editors:
        editor.stdout.readline()
    for editor in editors:
        editor.stdin.write(b"\n")
        editor.stdin.flush()
    for editor in editors:
        editor.communicate()
    assert [editor.returncode for editor in editors] == [0, 0]
    assert len(set((tmp_path / "project/a.txt").read_text().split())) == 2 * count + 1
