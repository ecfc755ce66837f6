import pytest

from agentsensors import PlanLockGate
from tests.gate.conftest import Agent, hidden, run_in


@pytest.fixture(params=["refuse", "audit"])
def agent(request, repository):
    (repository / ".gitignore").write_text("notes.md\n")
    return Agent(repository, explore=request.param, protect=["tests/**", "notes.md"], scratch="tests")


def test_no_plan_changes_a_protected_file(agent):
    agent.read("notes.md")
    assert "notes.md is protected" in agent.submit({"notes.md": "reword"}).text
    assert not agent.submit({"notes.md": "no change", "new.py": "create"}).is_error


def test_no_tool_or_line_does(agent, root):
    (root / "spec").symlink_to("notes.md")
    agent.unlock("alone.py")
    for path in ("notes.md", "NOTES.md", "spec", "tests/conftest.py", "pay/../tests/test_fees.py"):
        assert "is protected" in agent.call("write_file", path=path).text
    for line in ("rm -r tests", "mv tests old", "sed -i 1d tests/*.py", "black tests", "cp alone.py tests/"):
        assert "is protected" in agent.call("bash", command=line).text


def test_a_script_that_does_is_reported_and_no_plan_excuses_it(agent):
    agent.unlock("alone.py")
    assert agent.really(hidden("mkdir tests/__pycache__; touch tests/__pycache__/a.pyc")).text == ""
    told = agent.really(hidden("echo > tests/test_fees.py; touch tests/conftest.py")).text
    assert "tests/conftest.py (protected), tests/test_fees.py (protected)" in told
    assert "submit_impact_plan" not in told
    assert not agent.reaches("bash", command=hidden("true"))
    agent.really("git checkout tests/test_fees.py && rm tests/conftest.py")
    assert agent.reaches("bash", command=hidden("true"))
    assert not agent.reaches("write_file", path="tests/test_fees.py")


def test_one_that_git_ignores_is_reported_and_stops_nothing(agent, root):
    run_in(root, "git rm -q --cached notes.md; git add -A; git commit -qm Ignore")
    agent.unlock("alone.py")
    assert "notes.md (protected)" in agent.really(hidden("echo ran >> notes.md")).text
    assert agent.reaches("bash", command=hidden("true"))


@pytest.mark.parametrize(
    ("pattern", "covered", "free"),
    [
        ("tests", "tests/deep/a.py", "tests_old/a.py"),
        ("**/*.snap", "a.snap", "a.snapshot"),
        ("app/[id].tsx", "app/[id].tsx", "app/page.tsx"),
        ("*.md", "new.md", "pay/new.md"),
        ("./pay/*/spec.py", "pay/a/spec.py", "pay/spec.py"),
    ],
)
def test_what_a_glob_covers(start, pattern, covered, free):
    agent = start(protect=pattern)
    assert "is protected" in agent.submit({covered: "create"}).text
    assert not agent.submit({free: "create"}).is_error


@pytest.mark.parametrize("options", [{"protect": "../spec/**"}, {"protect": [""]}, {"explore": "watch"}])
def test_a_bad_option_is_named(root, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PlanLockGate(root, **options)
