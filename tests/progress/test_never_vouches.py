"""Over random edits, stashes, commits and runs, the gate is never content while a test fails."""

import os
import random
import subprocess

import pytest

from agentsensors import VerifyGate
from tests.progress.conftest import Agent, environment

NAMES = ("one", "two")
SEEDS = int(os.environ.get("SEEDS", "12"))
# unittest starts several times as fast as pytest.
RUN = "python -S -m unittest"


def random_line(draw):
    name, other = draw.sample(NAMES, 2)
    edit = f"sed -i 's/return .*/return {draw.choice(['0', '1', '2 - 1'])}/' {name}.py"
    write = draw.choice([edit, edit, f"echo {edit!r} | sh", f"git checkout -q {name}.py"])
    run = draw.choice([RUN, RUN, f"{RUN} test_{name}", f"{RUN} test_{other}.py", f"{RUN} -k {other}"])
    git = draw.choice(
        ["git stash -q", "git stash pop -q", "git commit -qam wip", f"git stash push {name}.py"]
    )
    shapes = [write, write, run, run, run, git, f"{write}; {run}", f"{run}; {write}", f"{git}; {run}"]
    return draw.choice(
        [*shapes, f"{run}; {git}", f"git stash; {run}; git stash pop", f"{edit}; {run}; {write}"]
    )


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_gate_is_never_content_while_a_test_fails(tmp_path, seed):
    for name in NAMES:
        (tmp_path / f"{name}.py").write_text("def value():\n    return 1\n")
        case = f"class Case(unittest.TestCase):\n  def test_{name}(self): assert {name}.value() == 1\n"
        (tmp_path / f"test_{name}.py").write_text(f"import unittest, {name}\n{case}")
    setup = "git init -q; git config user.name t; git config user.email t@example.com"
    subprocess.run(
        f"{setup}; git add .; git commit -qm a", shell=True, cwd=tmp_path, env=environment(), check=True
    )
    agent, draw, lines = Agent(tmp_path, VerifyGate(tmp_path, max_objections=99)), random.Random(seed), []

    for _ in range(10):
        lines.append(random_line(draw))
        agent.run(lines[-1])
        sources = "".join((tmp_path / f"{name}.py").read_text() for name in NAMES)
        if "return 0" in sources or "<<<" in sources:
            assert agent.dispatch.objection(), "\n".join(lines)

    # Nor does it hold on to anything once the work is mended and tested.
    for name in NAMES:
        agent.call("write_file", path=f"{name}.py", content="def value():\n    return 1 + 0\n")
    agent.run(RUN)
    assert agent.dispatch.objection() is None, "\n".join(lines)
