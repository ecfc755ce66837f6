"""Score `ImpactCheck` on real changes of interface between releases: `python -m benchmarks.affected.callers`.

  found   One file, or one function whose parameters differ, is taken from an older release, and the library's
          own tests run. Each line outside that code at which a call, an import or a name then fails is a
          caller. This is the share of them that is told.
  silent  A whole release is upgraded, callers and all, so nothing is broken. This is the share of the files
          with a changed interface of which nothing is said.

Exits 1 under 80% found or 97% silent. The tests' failures are kept between runs.
"""

import ast
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from subprocess import TimeoutExpired

from agentsensors import LocalWorkspace
from agentsensors._impact.breaks import Break, review
from benchmarks.faults.cases import CASES, Case, Checkout, read_cases
from benchmarks.faults.swapping import functions, published, span, swapped
from benchmarks.support import CACHE, LARGE_PROJECT

_FOUND, _SILENT = 0.80, 0.97
_FAILURES = CACHE / "callers"
# The innermost frame of a traceback, and an error that a change of interface raises there.
_CALLER = re.compile(
    r'File "(?P<file>[^"]+)", line (?P<line>\d+), in .*\n(?:    .*\n)*'
    r"(?:TypeError: [\w.]+\(\) (?:missing|takes|got)|ImportError: cannot import name '(?P<imported>\w+)'"
    r"|AttributeError: .* has no attribute '(?P<attribute>\w+)'|NameError: name '(?P<name>\w+)')"
)


def _libraries() -> Iterator[tuple[Checkout, Case, list[str]]]:
    """Each library, with the older releases that its regressions come from."""
    cases = (one for one in read_cases(CASES / "regressions") if one.project != LARGE_PROJECT[0])
    for _, group in groupby(cases, lambda case: case.project):
        first, *_ = own = list(group)
        older = sorted({fault["from"] for case in own for fault in case.faults})
        yield Checkout.of(first.project, first.version, CACHE / "trees-callers"), first, older


def _older_files(checkout: Checkout, version: str) -> dict[str, str]:
    """An older release's source, by the paths that the checkout would give it."""
    prefix = "src/" if (checkout.root / "src").is_dir() else ""
    return {prefix + name: text for name, text in published(checkout.project, version).items()}


def _signatures(text: str) -> dict[str, object]:
    return {
        name: (re.findall(r"arg='(\w+)'", ast.dump(node.args)), len(node.args.defaults))
        for name, node in functions(text).items()
    }


def _changed_files(checkout: Checkout, older: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """The files, tests apart, whose functions or parameters differ, each with its older and present text."""
    for file, old in sorted(older.items()):
        if (checkout.root / file).exists() and "test" not in file:
            new = (checkout.root / file).read_text(encoding="utf-8")
            if _signatures(old) != _signatures(new):
                yield file, old, new


def _swaps(old: str, new: str) -> Iterator[tuple[str, str, range]]:
    """A name for each change, the file's text with it, and the lines that it brought."""
    yield "file", old, range(sys.maxsize)
    before, after = _signatures(old), _signatures(new)
    for name in sorted(before.keys() & after.keys()):
        if before[name] != after[name]:
            text = swapped(new, old, name)
            first, last = span(functions(text)[name])
            yield name, text, range(first, last + 1)


def _failing_lines(checkout: Checkout, case: Case, key: str, original: str) -> set[tuple[str, int]]:
    saved = _FAILURES / f"{key}.json"
    if not saved.exists():
        options = ["-q", "--tb=native", "--continue-on-collection-errors", "--maxfail=100"]
        log = ""
        with suppress(TimeoutExpired):  # a change that makes the tests hang shows no caller
            log = checkout.pytest([*options, *case.arguments], timeout=90).stdout.decode(errors="replace")
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(json.dumps(_native(log)), encoding="utf-8")
    found = set()
    for one in _CALLER.finditer(json.loads(saved.read_text(encoding="utf-8"))):
        path, word = checkout.root / one["file"], one["imported"] or one["attribute"] or one["name"] or ""
        if path.is_relative_to(checkout.root) and path.exists() and word in original:
            found.add((path.relative_to(checkout.root).as_posix(), int(one["line"])))
    return found


def _native(log: str) -> str:
    """pytest shows a failed import in its short style, whatever `--tb` says. This makes it a native one."""
    log = re.sub(r"^(\S+\.py):(\d+): in ", r'  File "\1", line \2, in ', log, flags=re.MULTILINE)
    return re.sub(r"^E   ", "", log, flags=re.MULTILINE)


def _is_told(root: Path, file: str, line: int, breaks: list[Break]) -> bool:
    """Whether a break lies in the innermost statement that holds a line."""
    nodes = [one for one in ast.walk(ast.parse((root / file).read_bytes())) if isinstance(one, ast.stmt)]
    spans = [range(one.lineno, (one.end_lineno or 0) + 1) for one in nodes if not hasattr(one, "body")]
    lines = min((one for one in spans if line in one), key=len, default=range(line, line + 1))
    return any(one.file == file and one.line in lines for one in breaks)


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")
    # Python trusts bytecode whose source has the same size and the same time, to the second.
    os.utime(path, (0, zlib.crc32(text.encode()) >> 2))


def _found(checkout: Checkout, case: Case, version: str, seen: set[str]) -> Iterator[bool]:
    for file, old, new in _changed_files(checkout, _older_files(checkout, version)):
        for name, text, brought in _swaps(old, new):
            if text in seen:
                continue
            seen.add(text)
            _write(checkout.root / file, text)
            try:
                key = "-".join([case.project, version, file.replace("/", "."), name])
                failing = _failing_lines(checkout, case, key, new)
                callers = [place for place in sorted(failing) if place[0] != file or place[1] not in brought]
                breaks = review(LocalWorkspace(checkout.root), {file: new}, [])[0] if callers else []
                for place in callers:
                    yield (is_told := _is_told(checkout.root, *place, breaks))
                    if not is_told:
                        print("missed:", key, *place, flush=True)
            finally:
                _write(checkout.root / file, new)


def _silent(checkout: Checkout, version: str) -> Iterator[bool]:
    older = _older_files(checkout, version)
    breaks, _ = review(LocalWorkspace(checkout.root), older, [])
    for one in breaks:
        print("false alarm:", checkout.project, version, one.told, flush=True)
    for _, old, _ in _changed_files(checkout, older):
        yield not any(re.search(rf"\b{one.word}\b", old) for one in breaks)


def main() -> bool:
    found: list[bool] = []
    silent: list[bool] = []
    for checkout, case, versions in _libraries():
        if sys.argv[1:] and case.project not in sys.argv[1:]:
            continue
        seen: set[str] = set()
        for version in versions:
            found += _found(checkout, case, version, seen)
            silent += _silent(checkout, version)
        print(
            case.project,
            f"found {sum(found)} of {len(found)}, silent {sum(silent)} of {len(silent)}",
            flush=True,
        )
    found_share, silent_share = sum(found) / len(found), sum(silent) / len(silent)
    print(f"found {found_share:.1%} of {len(found)}, silent for {silent_share:.1%} of {len(silent)}")
    return found_share < _FOUND or silent_share < _SILENT


if __name__ == "__main__":
    sys.exit(main())
