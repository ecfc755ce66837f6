"""Everyday mistakes in real applications: `python -m benchmarks.faults.applications`.

Each case makes one uncommitted mistake outside a function's body, such as a setting, a URL, a template or a
rename, and runs the application's own tests. The log is clustered twice: with the mistake as the only edit,
and among four edits that fail no test. No weight is fitted on these cases, which are model-written.

  first  the largest cluster's first place is in the edited file, within three lines of the edit
  one    all failures are in one cluster
"""

import os
import subprocess
import sys
import tomllib
import venv
from collections import defaultdict
from pathlib import Path
from typing import Any

from agentsensors import FailureClusterer, parse_run
from benchmarks.faults.cases import CASES, Checkout, write_anew
from benchmarks.support import CACHE, release

BAR = 80
NEAR = 3


def apply(root: Path, edit: dict[str, str]) -> int:
    """Make an edit and return its line. One without `old` deletes the file."""
    path = root / edit["file"]
    if "old" not in edit:
        path.unlink()
        return 0
    text = path.read_text(encoding="utf-8")
    write_anew(path, text.replace(edit["old"], edit["new"], 1).encode())
    return text[: text.index(edit["old"])].count("\n") + 1


def checkout_of(application: dict[str, Any]) -> Checkout:
    folder = CACHE / "applications" / application["project"]
    if found := next(folder.glob("*/.git"), None):
        return Checkout(application["project"], found.parent)
    checkout = Checkout(
        application["project"], release(application["project"], application["version"], folder)
    )
    for name, text in application.get("files", {}).items():
        (checkout.root / name).parent.mkdir(exist_ok=True)
        (checkout.root / name).write_text(text, encoding="utf-8")
    checkout.commit_as_release()
    return checkout


def log_of(application: dict[str, Any], name: str, root: Path) -> str:
    """The tests' output, kept between runs. Each application has an environment of its own."""
    saved = CACHE / "logs" / application["project"] / f"{name}.txt"
    if not saved.exists():
        python = CACHE / "environments" / application["project"] / "bin/python"
        if not python.exists():
            venv.create(python.parents[1], with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *application["requirements"]], check=True)
        command = [python, "-m", "pytest", "-p", "no:cacheprovider", "--tb=native", *application["arguments"]]
        env = {
            key: value for key, value in os.environ.items() if key not in ("CI", "PYTHONDONTWRITEBYTECODE")
        }
        done = subprocess.run(command, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode == 0:
            sys.exit(f"{name} fails no test")
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(done.stdout)
    return saved.read_text(encoding="utf-8")


def judge(root: Path, log: str, file: str, line: int) -> dict[str, bool]:
    run = parse_run(log, exit_code=1)
    clusters = FailureClusterer(root).cluster(run) if run else []
    places = max(clusters, key=lambda one: len(one.failures)).locations[:1] if clusters else ()
    return {
        "first": any(place.file == file and abs(place.line - line) <= NEAR for place in places),
        "one": len(clusters) == 1,
    }


def main() -> bool:
    rows = defaultdict(list)
    for path in sorted((CASES / "applications").glob("*.toml")):
        application = tomllib.loads(path.read_text(encoding="utf-8"))
        checkout = checkout_of(application)
        for name, mistake in application["mistakes"].items():
            checkout.reset()
            line = apply(checkout.root, mistake)
            log = log_of(application, name, checkout.root)
            rows["alone"].append(judge(checkout.root, log, mistake["file"], line))
            for edit in application["harmless"]:
                apply(checkout.root, edit)
            rows["among others"].append(judge(checkout.root, log, mistake["file"], line))
            print(application["project"], name, *(own[-1] for own in rows.values()), flush=True)
    is_short = False
    for mode, own in rows.items():
        first, one = (100 * sum(row[key] for row in own) / len(own) for key in ("first", "one"))
        print(f"{mode}, {len(own)} cases: first {first:.0f}% (bar: {BAR}%), one {one:.0f}%")
        is_short |= first < BAR
    return is_short


if __name__ == "__main__":
    sys.exit(main())
