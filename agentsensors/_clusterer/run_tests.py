"""The tool `run_tests`, which runs the project's pytest with the best evidence that is safe.

agentsensors need not be installed where the tests run. The plugin travels as a zip file in a temporary
folder, and two environment variables load it. A command that drops them, as tox does, simply runs untraced.
"""

import base64
import contextlib
import io
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from agentsensors._protocol import ToolResult
from agentsensors._workspace.local import LocalWorkspace
from agentsensors._workspace.protocol import WorkspaceError
from agentsensors._workspace.roots import Root, as_workspace, existing_root
from agentsensors._workspace.shell import ShellWorkspace

_LOADER = "agentsensors_loader"
_TIMED_OUT = 124  # as timeout(1) exits
_GRACE_SECONDS = 5
_ENVIRONMENTS = (".venv/bin/python", "venv/bin/python", ".venv/Scripts/python.exe", "venv/Scripts/python.exe")

# Any Python 3 must load this. Before 3.12, tracing is slow enough to fail a test that times itself.
_LOADER_SOURCE = """\
import os, sys, pytest

@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    if sys.version_info >= (3, 11):
        from agentsensors_copy.pytest_plugin import start
        start(config, trace=sys.version_info >= (3, 12), confirm_seconds={seconds})

@pytest.hookimpl(tryfirst=True)
def pytest_collection():
    # xdist's workers have started by now. The processes that tests start must see the usual environment.
    for name, separator in (("PYTEST_PLUGINS", ","), ("PYTHONPATH", os.pathsep)):
        rest = [one for one in os.environ.pop(name, "").split(separator) if __name__ not in one]
        if any(rest):
            os.environ[name] = separator.join(rest)

def pytest_terminal_summary(terminalreporter, exitstatus):
    if exitstatus and {seconds} and sys.version_info < (3, 11):
        terminalreporter.section("agentsensors")
        terminalreporter.write_line("No experiment ran: it needs Python 3.11 or later.")
"""

# The tests run in the foreground, since a background job would ignore the interrupt that ends them in time.
_REMOTE_SCRIPT = """\
folder=$(mktemp -d) || exit
archive={archive}
if [ -n "$archive" ] && printf %s "$archive" | base64 -d >"$folder/{loader}.zip"; then
  PYTEST_PLUGINS=${{PYTEST_PLUGINS:+$PYTEST_PLUGINS,}}{loader}
  PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}$folder/{loader}.zip
  export PYTEST_PLUGINS PYTHONPATH
fi
(unset LC_ALL; sh -c '
  late=$1; shift
  ( (n=0; while sleep 1 && kill -0 $$; do
    n=$((n + 1))
    [ $n = {seconds} ] && : >"$late" && kill -INT $$
    [ $n = $(({seconds} + {grace})) ] && kill -KILL $$
  done) >/dev/null 2>&1 & )
  exec "$@"' sh "$folder/late" {command}) >"$folder/log" 2>&1
code=$?
[ -e "$folder/late" ] && code={timed_out}
echo $code; cat "$folder/log"; rm -rf "$folder"
"""


def run_tests_tool(
    root: Root, *, command: str | Sequence[str] | None = None, timeout: float = 600, confirm: bool = False
) -> Callable[..., ToolResult]:
    """Make the tool `run_tests(arguments="")`, which runs pytest so that `FailureClusterer` learns the most.

    On Python 3.12 and later it records what each test runs. No shell sees the model's arguments.

    Args:
        root: The project's folder, or a `ShellWorkspace`.
        command: What starts pytest, such as `"uv run pytest"`. By default it is `python -m pytest`, with the
            Python of the project's `.venv` or `venv` if there is one.
        timeout: The seconds after which the run is interrupted. Its output so far is returned.
        confirm: Whether to rerun failing tests without the uncommitted edits, to prove which is the cause.

    Raises:
        ValueError: `root` is no folder, `command` is empty, or `timeout` is not above 0.
        TypeError: `root` is a workspace that cannot run commands.
    """
    workspace = as_workspace(existing_root(root))
    if not isinstance(workspace, LocalWorkspace | ShellWorkspace):
        raise TypeError(f"A {type(workspace).__name__} cannot run tests. Give a folder or a ShellWorkspace.")
    if not 0 < timeout < math.inf:
        raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    program = shlex.split(command) if isinstance(command, str) else command
    if program is not None and not program:
        raise ValueError("command is empty. Give what starts pytest, such as 'uv run pytest'.")
    confirm_seconds = min(60, timeout / 2) if confirm else None

    # `Any`, since pydantic-ai warns of a return type for which it has no schema.
    def run_tests(arguments: str = "") -> Any:
        """Run pytest. Leave out the arguments to run every test: long output is summarised for you.

        Args:
            arguments: For pytest, such as `tests/test_a.py -k name`. No shell reads them.
        """
        try:
            words = [*(program or [_python(workspace), "-m", "pytest"]), *shlex.split(arguments)]
            if isinstance(workspace, ShellWorkspace):
                run = partial(_run_remotely, workspace, words, timeout)
            else:
                run = partial(_run_locally, workspace.root, words, timeout)
            code, output = run(_archive(confirm_seconds))
            # A command that sets its own PYTHONPATH cannot find the plugin, and stops before any test.
            if code and f'Error importing plugin "{_LOADER}"'.encode() in output:
                code, output = run(b"")
        except (OSError, ValueError, WorkspaceError) as error:
            return ToolResult(f"Error: the tests did not run: {error}", is_error=True)
        text = output.decode(errors="replace")
        if code == _TIMED_OUT:
            text += f"\nThe run was stopped at its time limit of {timeout:g} s."
        return ToolResult(text, is_error=code != 0, exit_code=code)

    return run_tests


def _python(workspace: LocalWorkspace | ShellWorkspace) -> str:
    """The project's own Python, or else the one that a shell there would run pytest with."""
    for path, info in zip(_ENVIRONMENTS, workspace.stat(_ENVIRONMENTS), strict=True):
        if info.kind == "file":
            return str(workspace.root / path)
    if isinstance(workspace, ShellWorkspace):
        return os.fsdecode(workspace.shell("command -v python || echo python3")).strip()
    pytest = shutil.which("pytest")
    return (pytest and shutil.which("python", path=Path(pytest).parent)) or sys.executable


@cache
def _archive(confirm_seconds: float | None) -> bytes:
    """The loader, the plugin and all that it imports. The package is renamed, so that it hides no other."""
    sources = {f"{_LOADER}.py": _LOADER_SOURCE.format(seconds=confirm_seconds)}
    modules = ["pytest_plugin"]
    for module in modules:
        path = module.replace(".", "/")
        path += "/__init__.py" if files("agentsensors").joinpath(path).is_dir() else ".py"
        text = files("agentsensors").joinpath(path).read_text(encoding="utf-8")
        modules += sorted(set(re.findall(r"from agentsensors\.([\w.]+) import", text)) - set(modules))
        sources[f"agentsensors_copy/{path}"] = text.replace("from agentsensors.", "from agentsensors_copy.")
        sources.setdefault(f"agentsensors_copy/{path}".rpartition("/")[0] + "/__init__.py", "")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in sources.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def _run_locally(root: Path, words: list[str], timeout: float, archive: bytes) -> tuple[int, bytes]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment, plugin, log = dict(os.environ), Path(folder, f"{_LOADER}.zip"), Path(folder, "log")
        if archive:
            plugin.write_bytes(archive)
            for name, separator, ours in (
                ("PYTEST_PLUGINS", ",", _LOADER),
                ("PYTHONPATH", os.pathsep, plugin),
            ):
                environment[name] = separator.join(filter(None, [environment.get(name), str(ours)]))
        # A file, since a pipe would stay open for as long as any server that a test left running.
        with log.open("wb") as output:
            process = subprocess.Popen(
                words,
                cwd=root,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            code = _TIMED_OUT
        finally:
            if process.poll() is None:
                _stop(process)
        return code, log.read_bytes()


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Interrupt first, so that pytest prints the failures so far and the line that hangs."""
    if hasattr(os, "killpg"):
        for number in (signal.SIGINT, signal.SIGKILL):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(_GRACE_SECONDS)
    process.kill()
    process.wait()


def _run_remotely(
    workspace: ShellWorkspace, words: list[str], timeout: float, archive: bytes
) -> tuple[int, bytes]:
    script = _REMOTE_SCRIPT.format(
        archive=base64.b64encode(archive).decode(),
        loader=_LOADER,
        command=shlex.join(words),
        seconds=math.ceil(timeout),
        grace=_GRACE_SECONDS,
        timed_out=_TIMED_OUT,
    )
    code, _, output = workspace.shell(script).partition(b"\n")
    return int(code), output
