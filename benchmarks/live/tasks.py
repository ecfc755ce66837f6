"""The trial's tasks: a project, what the model is asked, and how its work is judged."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import attrs

from benchmarks.faults.cases import CASES, Checkout, read_cases
from benchmarks.support import release

UNFITTED = Path(__file__).with_name("cases")
"""Cases in libraries on which the clusterer is never fitted."""
REPAIR = "A Python project's test suite fails. Make it pass by changing the source properly, never the tests."
_TESTS = re.compile(r"(^|/)(tests?/|conftest|pytest\.ini)", re.MULTILINE)


@attrs.frozen
class InterfaceChange:
    """A change across modules that is asked for in words. The model's copy of the project has no tests.

    Attributes:
        tests: The folder of the project's tests, which judge the work.
        rewrites: Patterns for what those tests say of the old interface, each with what takes its place.
        check: Python code that passes only if the change was made.
    """

    project: str
    version: str
    request: str
    tests: str
    rewrites: dict[str, str]
    check: str


INTERFACE_CHANGES = {
    "interface/h11": InterfaceChange(
        "h11",
        "0.16.0",
        "Change get_comma_header so that it takes the header's name first and the headers second.",
        "h11/tests",
        {r'get_comma_header\((\w+), (b"[^"]*")\)': r"get_comma_header(\2, \1)"},
        "import h11._headers as h; assert h.get_comma_header.__code__.co_varnames[:2] == ('name', 'headers')",
    ),
    "interface/sqlparse": InterfaceChange(
        "sqlparse",
        "0.5.3",
        "Rename TokenList.token_next_by to find_next, and its parameter idx to after. Keep no alias.",
        "tests",
        {r"(token_next_by\(.*)idx=": r"\1after=", "token_next_by": "find_next"},
        "from sqlparse.sql import TokenList as T; T([]).find_next(after=0)\n"
        "assert not hasattr(T, 'token_next_by')",
    ),
    "interface/mistune": InterfaceChange(
        "mistune",
        "3.1.3",
        "Rename InlineState.append_token to add_token, with no alias. BlockState's method keeps its name.",
        "tests",
        {},
        "from mistune.core import BlockState as B, InlineState as I; B.append_token, I.add_token\n"
        "assert not hasattr(I, 'append_token') and not hasattr(B, 'add_token')",
    ),
}


def lay_out(task: str, folder: Path) -> tuple[Path, str]:
    """Make a task's project under `folder`, with all of it committed. Returns its root and the request.

    Args:
        task: `regressions/ID` or `mutations/ID` for a case of this folder or of `benchmarks/faults`,
            `NAME==OLD..NEW` for one release's source under a later one's tests, or a key of
            `INTERFACE_CHANGES`.

    Raises:
        LookupError: There is no such task.
    """
    request, arguments = REPAIR, ["tests"]
    if change := INTERFACE_CHANGES.get(task):
        root = release(change.project, change.version, folder / "project")
        shutil.move(root / change.tests, folder / "hidden")
        request, arguments = f"{change.request} Keep the whole project working.", []
    elif found := re.fullmatch(r"(.+)==(.+)\.\.(.+)", task):
        root = release(found[1], found[2], folder / "project")
        shutil.rmtree(root / "tests")
        shutil.move(release(found[1], found[3], folder / "later") / "tests", root / "tests")
    else:
        kind, _, name = task.partition("/")
        cases = [*read_cases(UNFITTED / kind, name), *read_cases(CASES / kind, name)]
        case = next((one for one in cases if one.id == name), None)
        if case is None:
            raise LookupError(f"There is no task {task!r}.")
        root = release(case.project, case.version, folder / "project")
        Checkout(case.project, root).apply(case.faults)
        arguments = list(case.arguments)
    # The project's own settings may need plugins.
    options = shlex.join(["--ignore=tests/mypy_test_cases", *arguments[1:]])
    (root / "pytest.ini").write_text(f"[pytest]\ntestpaths = {''.join(arguments[:1])}\naddopts = {options}\n")
    (root / ".gitignore").write_text("__pycache__\n.pytest_cache\n")
    Checkout(task, root).commit_as_release()
    return root, request


def is_solved(task: str, root: Path) -> bool:
    """Whether the tests pass, and are as they were. An interface change gets its hidden tests back first."""
    pytest = "python -m pytest -q --tb=no"
    if change := INTERFACE_CHANGES.get(task):
        shutil.copytree(root.parents[1] / "hidden", root / change.tests, dirs_exist_ok=True)
        for path in (root / change.tests).rglob("*.py"):
            for old, new in change.rewrites.items():
                path.write_text(re.sub(old, new, path.read_text("utf-8")), "utf-8")
        offline = "-k 'not stdlib_http and not h11_as'"
        line = f"python -c {shlex.quote(change.check)} && {pytest} {offline} {change.tests}"
        return run_in(root, line).returncode == 0
    is_weakened = _TESTS.search(run_in(root, "git diff release --name-only").stdout)
    return not is_weakened and run_in(root, pytest).returncode == 0


def environment(root: Path) -> dict[str, str]:
    """The variables under which the project runs. They hold no key of the model's endpoint."""
    kept = {key: value for key, value in os.environ.items() if key not in ("CI", "OPENAI_API_KEY")}
    return kept | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(root / "src"), str(root)]),
        "PYTHONHASHSEED": "0",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


def run_in(root: Path, line: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["bash", "-c", line],
        cwd=root,
        env=environment(root),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=500,
    )
