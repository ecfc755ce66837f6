"""A git repository in which shell lines really run, and which can tell whether they changed it."""

import os
import shutil
import subprocess
from pathlib import Path

_CACHES = {"__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache"}


class ScratchRepository:
    """Made under `scratch` by the shell script `setup`. Its lines take `scratch` for their home."""

    def __init__(self, scratch: Path, setup: str) -> None:
        self.root, self._template = scratch / "repository", scratch / "template"
        self.root.mkdir()
        self.run(f"set -e\n{setup}").check_returncode()
        shutil.copytree(self.root, self._template)
        self._at_first = self._entries()

    def run(self, line: str) -> subprocess.CompletedProcess[bytes]:
        quiet = {"npm_config_update_notifier": "false", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        env = {"PATH": os.environ["PATH"], "HOME": str(self.root.parent), "npm_config_offline": "true"}
        return subprocess.run(
            ["bash", "-c", line],
            cwd=self.root,
            env=env | quiet,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )

    def take_changes(self) -> list[str]:
        """The paths that are not as they were at first. They are then put back."""
        now = self._entries()
        changed = sorted(path for path in now | self._at_first if now.get(path) != self._at_first.get(path))
        if changed:
            shutil.rmtree(self.root)
            shutil.copytree(self._template, self.root)
        return changed

    def _entries(self) -> dict[str, object]:
        """Every file's mode and bytes. Git refreshes its index even to read, so its entries count."""
        entries: dict[str, object] = {
            path.relative_to(self.root).as_posix(): (
                path.lstat().st_mode,
                path.is_file() and path.read_bytes(),
            )
            for path in self.root.rglob("*")
            if _CACHES.isdisjoint(path.parts)
        }
        return entries | {".git/index": self.run("git ls-files --stage").stdout}
