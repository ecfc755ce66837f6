"""Run each shell line of a file in a fresh scratch repository, and check or set its `writes`.

The lines really run, so give it only lines that keep to their own folder.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.scratch_repository import ScratchRepository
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="?", type=Path, default=REPOSITORY / "tests/effects/data/more_commands.jsonl"
    )
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.cases.read_text().splitlines()]
    wrong = 0
    with tempfile.TemporaryDirectory() as scratch:
        repository = ScratchRepository(Path(scratch), _SETUP)
        for row in rows:
            status = repository.run(row["command"]).returncode
            writes = bool(repository.take_changes())
            if status == 127 or row.setdefault("writes", writes) != writes:
                print(f"{'not installed' if status == 127 else f'writes is {writes}'}: {row['command']!r}")
                wrong += 1
    args.cases.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    print(f"{len(rows) - wrong}/{len(rows)} labels hold")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
