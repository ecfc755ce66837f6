"""Builds a case's broken source tree and runs the project's own tests on it."""

import json
import os
import subprocess
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from agentsensors import parse_run
from benchmarks.faults.swapping import functions, published, span, swapped
from benchmarks.support import CACHE, release

CASES = Path(__file__).parent / "cases"
LEFT_OUT_WEIGHTS = CACHE / "left-out-weights.json"
TRACE = ("-p", "agentsensors.pytest_plugin")

Edit = dict[str, Any]
"""A change to a `function` in a `file`.

A regression names the release that the function's text comes `from`. A mutation has a `line`, the byte
columns `start` and `end`, the `new` text for them, and the function's `span` of lines.
"""


def write_anew(path: Path, data: bytes) -> None:
    path.write_bytes(data)
    # Python trusts bytecode whose source has the same size and the same time, to the second.
    os.utime(path, (0, zlib.crc32(data) >> 2))


@attrs.frozen
class Checkout:
    """A project's source release as a git repository, which its cases take turns to edit."""

    project: str
    root: Path

    @classmethod
    def of(cls, project: str, version: str, folder: Path) -> "Checkout":
        """The release as it was published. It is unpacked once, so that its compiled tests are kept."""
        folder /= f"{project}-{version}"
        if found := next(folder.glob("*/.git/refs/tags/release"), None):
            checkout = cls(project, found.parents[3])
            checkout.reset()
            return checkout
        checkout = cls(project, release(project, version, folder))
        checkout.commit_as_release()
        return checkout

    def commit_as_release(self) -> None:
        for step in (["init"], ["add", "-Af"], ["commit", "-m", "release"], ["tag", "release"]):
            self.git(*step)

    def reset(self) -> None:
        self.git("reset", "--hard", "release")

    def git(self, *arguments: str) -> None:
        identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True)

    def apply(self, edits: Iterable[Edit]) -> None:
        for edit in edits:
            path = self.root / edit["file"]
            if "from" in edit:
                older = published(self.project, edit["from"])[edit["file"].removeprefix("src/")]
                data = swapped(path.read_text(encoding="utf-8"), older, edit["function"]).encode()
            else:
                lines = path.read_bytes().split(b"\n")
                old = lines[edit["line"] - 1]
                lines[edit["line"] - 1] = old[: edit["start"]] + edit["new"].encode() + old[edit["end"] :]
                data = b"\n".join(lines)
            write_anew(path, data)

    def pytest(self, arguments: Sequence[str], timeout: float = 300) -> subprocess.CompletedProcess[bytes]:
        unwanted = ("CI", "BUILD_NUMBER", "PYTHONDONTWRITEBYTECODE")
        env = {key: value for key, value in os.environ.items() if key not in unwanted} | {
            "PYTHONPATH": os.pathsep.join([str(self.root / "src"), str(self.root)]),
            "PYTHONHASHSEED": "0",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-o", "addopts=", *arguments]
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=self.root, env=env, timeout=timeout, **pipes)


@attrs.frozen
class Case:
    """One to three faults in one project.

    Attributes:
        kind: The folder that it is in: `mutations` or `regressions`.
        harmless: Edits that fail no test.
        committed: Those of the faults that git shows as old. The other edits are uncommitted.
        arguments: For pytest.
    """

    kind: str
    project: str
    version: str
    id: str
    faults: list[Edit]
    harmless: list[Edit]
    committed: list[Edit]
    arguments: Sequence[str]

    def checkout(self, folder: Path) -> Checkout:
        checkout = Checkout.of(self.project, self.version, folder)
        if self.committed:
            checkout.apply(self.committed)
            checkout.git("commit", "-am", "older faults")
        checkout.apply(self.harmless + [fault for fault in self.faults if fault not in self.committed])
        return checkout

    def faulty_texts(self, tree: Path) -> dict[str, str]:
        return {fault["file"]: (tree / fault["file"]).read_text(encoding="utf-8") for fault in self.faults}

    def fault_at(self, texts: Mapping[str, str], file: str, line: int) -> int | None:
        """The index of the fault whose function holds a place, given the `faulty_texts`."""
        for index, fault in enumerate(self.faults):
            if file == fault["file"]:
                first, last = fault.get("span") or span(functions(texts[file])[fault["function"]])
                if first <= line <= last:
                    return index
        return None

    def log(self) -> str:
        """pytest's output with a trace, kept between runs. Cases differ in their style of traceback."""
        saved = CACHE / "logs" / self.kind / f"{self.id}.txt"
        if not saved.exists():
            is_native = self.kind == "mutations" or int(self.id[-1]) % 3 == 2
            style = "--tb=native" if is_native else "--tb=short"
            done = self.checkout(CACHE / "trees-logs").pytest([style, *TRACE, *self.arguments])
            if done.returncode != 1:
                sys.exit(f"{self.id}: pytest exited {done.returncode}\n{done.stdout[-2000:]!r}")
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(done.stdout)
        return saved.read_bytes().decode(errors="replace")

    def owners(self) -> dict[str, int]:
        """The tests that fail with one of the faults alone and with no other alone, each with its index."""
        faults = defaultdict(list)
        for index, fault in enumerate(self.faults):
            for test in self._failing_alone(fault):
                faults[test].append(index)
        return {test: own[0] for test, own in faults.items() if len(own) == 1}

    def _failing_alone(self, fault: Edit) -> set[str]:
        """Most faults are a case of their own too, whose log is kept anyway."""
        name = f"{self.project}-alone-{zlib.crc32(json.dumps(fault).encode())}"
        unlisted = attrs.evolve(self, id=name, faults=[fault], harmless=[], committed=[])
        case = next(
            (one for one in read_cases(CASES / self.kind, self.project) if one.faults == [fault]), unlisted
        )
        run = parse_run(case.log(), exit_code=1)
        return {failure.test for failure in run.failures} if run else set()


def read_cases(folder: Path = CASES, prefix: str = "") -> Iterator[Case]:
    for path in sorted(folder.rglob("*.json")):
        project = json.loads(path.read_text(encoding="utf-8"))
        for case in project["cases"]:
            if case["id"].startswith(prefix):
                yield Case(
                    path.parent.name,
                    project["project"],
                    project["version"],
                    case["id"],
                    case["faults"],
                    case["harmless"],
                    _committed(case),
                    project.get("arguments", ()),
                )


def _committed(case: dict[str, Any]) -> list[Edit]:
    """A mutation says whether its faults are old. In every other regression with several, the last is."""
    faults: list[Edit] = case["faults"]
    if "faults_committed" in case:
        return faults if case["faults_committed"] else []
    return faults[-1:] if len(faults) > 1 and int(case["id"][-1]) % 2 else []


def write_cases(path: Path, header: dict[str, Any], cases: Iterable[dict[str, Any]]) -> None:
    """One case a line, so that a change to one is a small diff."""
    lines = ",\n".join(map(json.dumps, cases))
    path.write_text(f'{json.dumps(header)[:-1]}, "cases": [\n{lines}\n]}}\n', encoding="utf-8")
