"""The project's tasks. Each sets up what it needs in `.venv`, so Python 3.11 or later is all it takes.

python tasks.py example          the settlement example
python tasks.py check            lint, types, layers and tests
python tasks.py core             the tests that need no framework, under whichever Python runs this
python tasks.py recipes          the manual's recipes, on their real hosts and a PostgreSQL server
python tasks.py clis             the hooks, in the real Claude Code, Codex CLI and Gemini CLI; needs npm
python tasks.py oldest           the adapters' tests, on the oldest frameworks that we support
python tasks.py bench NAME ...   a benchmark or scorer, such as `overhead` or `faults log`
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# These tasks need other versions of packages that `check` uses, so each has an environment of its own.
SUFFIX = f"-{sys.argv[1]}" if sys.argv[1:2] in (["recipes"], ["oldest"]) else ""
ENVIRONMENT = ROOT / f".venv{sys.version_info.major}{sys.version_info.minor}{SUFFIX}"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
NEED_FRAMEWORKS = ("tests/adapters", "tests/docs/test_integration_pages.py")
CLIS = ("@anthropic-ai/claude-code", "@openai/codex", "@google/gemini-cli")
# These hosts' floors are the versions that `check` tests.
NOT_IN_OLDEST = ("mcp", "test_claude_agent_sdk.py", "test_deepagents.py", "test_shell.py")


def run(program: str, *arguments: str) -> None:
    print("$", program, *arguments, flush=True)
    env = {**os.environ, "PATH": os.pathsep.join([str(SCRIPTS), os.environ.get("PATH", "")])}
    if status := subprocess.run([SCRIPTS / program, *arguments], cwd=ROOT, env=env).returncode:
        sys.exit(status)


def install(*groups: str) -> None:
    if not SCRIPTS.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "pip>=25.1")  # the first with dependency groups
    run(
        "python",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--editable",
        ".",
        *(f"--group={name}" for name in groups),
    )


def install_clis() -> None:
    npm = shutil.which("npm") or sys.exit("This task needs Node.js, with npm on the PATH.")
    folder = ENVIRONMENT / "clis"
    subprocess.run([npm, "install", "--no-audit", "--no-fund", "--prefix", folder, *CLIS], check=True)
    os.environ["AGENTSENSORS_CLIS"] = str(folder / "node_modules" / ".bin")


def main(arguments: list[str]) -> None:
    match arguments:
        case ["example"]:
            install("example")
            run("python", "docs/examples/root_causes.py")
        case ["check", *options]:
            install("test", "lint", "frameworks")
            run("ruff", "check")
            run("ruff", "format", "--check")
            run("mypy")
            run("lint-imports")
            run("pytest", "-q", "-n", "auto", *options)
        case ["core", *options]:
            install("test")
            run("pytest", "-q", "-n", "auto", *(f"--ignore={path}" for path in NEED_FRAMEWORKS), *options)
        case ["recipes", *options]:
            install("test", "recipes")
            run("pytest", "-q", "-rs", "tests/recipes", *options)
        case ["clis", *options]:
            install("test")
            install_clis()
            run("pytest", "-q", "tests/cli/hook/test_real_clis.py", *options)
        case ["oldest", *options]:
            install("test", "oldest")
            ignored = [f"--ignore=tests/adapters/{name}" for name in NOT_IN_OLDEST]
            run("pytest", "-q", "tests/adapters", *ignored, *options)
        case ["bench", name, *options]:
            install("bench")
            run("python", "-m", f"benchmarks.{name}", *options)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("agentsensors needs Python 3.11 or later.")
    main(sys.argv[1:])
