import json
import stat
import subprocess
import sys

import attrs
import pytest

from agentsensors import Pipeline, ProjectMemory, ToolCall, ToolResult, standard_pipeline

GREEN = ToolResult("....\n4 passed in 0.10s\n", exit_code=0)
FINE = ToolResult("", exit_code=0)
NO_MODULE = ToolResult(
    "ImportError while loading conftest '/p/conftest.py'.\nE   ModuleNotFoundError: No module named 'app'\n",
    exit_code=4,
)


def absent(program):
    return ToolResult(f"bash: line 1: {program}: command not found\n", exit_code=127)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "notes" / "memory.json"


def converse(path, *steps, others=()):
    """The facts that the next conversation is told."""
    dispatch = Pipeline(ProjectMemory(path), *others).open()
    for line, result in steps:
        assert dispatch.relay(ToolCall("bash", {"command": line}), lambda _, given=result: given) == result
    return [line[2:] for line in Pipeline(ProjectMemory(path)).open().briefing().splitlines()[1:]]


def test_it_keeps_a_stumble_with_what_then_worked(path):
    steps = [("pytest -q", absent("pytest")), ("ls", FINE), ("python -m pytest -q 2>&1 | tail -5", GREEN)]
    assert converse(path, *steps) == [
        "`pytest` failed: pytest was not found. Then `python -m pytest -q` worked.",
        "Tests ran with `python -m pytest -q`.",
    ]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert json.loads(path.read_text())["format"] == 1


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("line", ["no-such-tool -q", f"{sys.executable} -m no_such_module"])
def test_it_reads_what_real_shells_print(path, shell, line):
    done = subprocess.run([shell, "-c", line], capture_output=True, text=True)
    assert "was not found" in converse(path, (line, ToolResult(done.stderr, exit_code=done.returncode)))[0]


def test_another_program_pairs_only_if_it_did_the_same_job(path):
    steps = [("python app.py", absent("python")), ("cat notes.md", FINE), ("python3 app.py", FINE)]
    assert converse(path, *steps) == ["`python` failed: python was not found. Then `python3` worked."]


@pytest.mark.parametrize("fix", ["source venv/bin/activate && pytest", "uv run pytest", "cd api && pytest"])
def test_the_same_program_may_work_in_another_environment(path, fix):
    assert converse(path, ("pytest", absent("pytest")), (fix, GREEN))[0].endswith(f"Then `{fix}` worked.")


def test_a_missing_module_counts_only_if_another_command_works_with_no_edit(path):
    assert converse(path, ("pytest", NO_MODULE)) == []
    assert (
        len(converse(path, ("pytest", NO_MODULE), ("touch app.py", FINE), ("python -m pytest", GREEN))) == 1
    )
    assert (
        "No module named 'app'. Then" in converse(path, ("pytest", NO_MODULE), ("python -m pytest", GREEN))[0]
    )


@pytest.mark.parametrize(
    "step",
    [
        ("cat build.log", absent("pytest")),
        ("echo 'pytest; ls'", absent("pytest")),
        ("cat old.log", GREEN),
        ("pytest nowhere", ToolResult("ERROR: file or directory not found: nowhere\n", exit_code=4)),
        ("make", ToolResult("a.c:1: error: oops", exit_code=2)),
    ],
)
def test_what_says_nothing_of_the_environment_is_no_fact(path, step):
    assert converse(path, step) == []
    assert not path.exists()


def test_a_fact_that_a_later_run_contradicts_is_replaced(path):
    converse(path, ("pytest", absent("pytest")), ("bin/test", GREEN))
    assert converse(path, ("pytest -x", GREEN)) == ["Tests ran with `pytest -x`."]
    assert converse(path, ("pytest", absent("pytest"))) == ["`pytest` failed: pytest was not found."]


def test_the_same_stumble_again_keeps_its_remedy(path):
    before = converse(path, ("pytest", absent("pytest")), ("bin/test", GREEN))
    assert converse(path, ("pytest", absent("pytest"))) == before


def test_it_keeps_five_facts_and_the_test_command_among_them(path):
    facts = converse(path, ("pytest", GREEN), *[(f"tool{n} x", absent(f"tool{n}")) for n in range(9)])
    assert len(facts) == 5 and "tool8" in facts[-2] and "pytest" in facts[-1]


@pytest.mark.parametrize(
    "line",
    [
        "TOKEN=hunter2 pytest",
        "A='x hunter2' B=\"hunter2; x\" pytest",
        "export KEY=hunter2 && pytest --db $KEY",
        "KEY=$(echo hunter2) pytest",
        "env KEY=hunter2 pytest",
        "npm test -- KEY=hunter2",
        "pytest --api-key hunter2 --password=hunter2",
        "pytest --url postgres://me:hunter2@db/x",
        "echo hunter2 > key; pytest",
        "pytest --who sk-hunter2",
    ],
)
def test_it_stores_no_secret(path, line):
    def hide(call, context):
        result = yield call
        return attrs.evolve(result, text=result.text.replace("sk-hunter2", "[key]"))

    hide.redacts = True
    assert converse(path, (line, GREEN), others=[hide])
    assert "hunter2" not in path.read_text()


@pytest.mark.parametrize(
    "text", ['{"format": 1, "fa', "[]", '{"format": 2, "facts": {}}', '{"format": 1, "facts": {"a": 1}}']
)
def test_a_damaged_file_is_reported_and_left_alone(path, text, caplog):
    path.parent.mkdir()
    path.write_text(text)
    assert converse(path, ("pytest", GREEN)) == []
    assert path.read_text() == text and str(path) in caplog.text


def test_parallel_conversations_lose_no_fact(path):
    script = (
        "import sys; from agentsensors import *\n"
        "_, path, name = sys.argv; call = ToolCall('bash', {'command': name})\n"
        "Pipeline(ProjectMemory(path)).open().relay(call, lambda _: f'sh: 1: {name}: not found')"
    )
    children = [subprocess.Popen([sys.executable, "-c", script, path, f"tool{n}"]) for n in range(4)]
    assert not any(child.wait() for child in children)
    assert len(converse(path)) == 4


def test_the_standard_pipeline_keeps_each_projects_memory_apart_and_outside_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    one, other = tmp_path / "a/app", tmp_path / "b/app"
    for root in (one, other):
        root.mkdir(parents=True)
    dispatch = standard_pipeline(one, memory=True).wrap(lambda call: "...\n3 passed in 0.02s\n")
    dispatch(ToolCall("bash", {"command": "python -m pytest"}))

    assert "python -m pytest" in standard_pipeline(one, memory=True).open().briefing()
    assert "python -m pytest" not in standard_pipeline(other, memory=True).open().briefing()
    assert "python -m pytest" not in standard_pipeline(one).open().briefing()
    assert list(one.iterdir()) == []
