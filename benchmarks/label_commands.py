"""Run each shell line of a file in a fresh scratch repository, and check or set its `writes`.

The lines really run, so give it only lines that keep to their own folder.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.support import REPOSITORY

_SETUP = r"""
git init -q -b main . && git config user.name Test && git config user.email test@example.com
mkdir -p src/app tests docs data build empty
printf 'import os\n\nRATE = 3\n\n\ndef total(x):\n    return x*RATE  # TODO\n' > src/app/core.py
printf 'from app.core import total\n\n\ndef show(x):\n    print(total(x))\n' > src/app/view.py
printf 'def test_total():\n    assert True\n' > tests/test_core.py
printf '# App\n\nIt totals.\n' > README.md
printf 'b\na\nb\n' > words.txt; printf 'ERROR one\nINFO two\n' > a.log; printf 'INFO three\n' > b.log
printf 'id,name,cents\n1,tea,250\n2,jam,90\n' > data/items.csv
printf '{"name": "app", "version": "1.0.0", "scripts": {"build": "touch out"}}\n' > package.json
printf 'name: app\n' > data/app.yaml; printf '[project]\nname = "app"\n' > pyproject.toml
printf 'all:\n\ttouch out\nclean:\n\trm a.log\n' > Makefile; printf 'touch out\n' > run.sh
echo old > build/old.o; echo notes > docs/notes.md; echo -i > flags.txt; echo 'w out' > edit.sed
sqlite3 data/app.db 'create table items(id); insert into items values (1)'
echo packed > packed.txt; tar czf pack.tgz packed.txt; zip -q pack.zip packed.txt; gzip packed.txt
git add -A && git commit -qm First && git tag v1 && git branch other
echo more >> README.md && git commit -qam Second
echo stashed >> words.txt && git stash -q
echo patched >> docs/notes.md && git diff > fix.patch && git checkout -q docs
echo dirty >> README.md; git remote add origin ../nowhere
"""
_CACHES = {"__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache"}


def _bash(line: str, folder: Path) -> subprocess.CompletedProcess[bytes]:
    home = {"HOME": str(folder.parent), "npm_config_update_notifier": "false", "npm_config_offline": "true"}
    return subprocess.run(
        ["bash", "-c", line],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "PIP_DISABLE_PIP_VERSION_CHECK": "1", **home},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=60,
    )


def _snapshot(folder: Path) -> dict[object, object]:
    """Every file's mode and bytes. Git refreshes its index even to read, so that counts by its entries."""
    entries: dict[object, object] = {"index": _bash("git ls-files --stage", folder).stdout}
    for path in folder.rglob("*"):
        if _CACHES.isdisjoint(path.parts) and path != folder / ".git/index":
            entries[path] = path.lstat().st_mode, path.is_file() and path.read_bytes()
    return entries


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="?", type=Path, default=REPOSITORY / "tests/effects/data/more_commands.jsonl"
    )
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.cases.read_text().splitlines()]
    wrong = 0
    with tempfile.TemporaryDirectory() as scratch:
        template, folder = Path(scratch, "template"), Path(scratch, "repository")
        template.mkdir()
        _bash(f"set -e\n{_SETUP}", template).check_returncode()
        shutil.copytree(template, folder)
        before = _snapshot(folder)
        for row in rows:
            status = _bash(row["command"], folder).returncode
            writes = _snapshot(folder) != before
            if status == 127 or row.setdefault("writes", writes) != writes:
                print(f"{'not installed' if status == 127 else f'writes is {writes}'}: {row['command']!r}")
                wrong += 1
            if writes:
                shutil.rmtree(folder)
                shutil.copytree(template, folder)
    args.cases.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    print(f"{len(rows) - wrong}/{len(rows)} labels hold")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
