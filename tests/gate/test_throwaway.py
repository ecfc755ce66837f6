"""What may be written before a plan, to reproduce a bug."""

import pytest

from tests.gate.conftest import hidden


@pytest.fixture
def agent(start):
    return start(explore="audit")


@pytest.mark.parametrize(
    "path",
    [
        "repro.py",
        "reproduce_issue2.py",
        "check_fee.sh",
        "test_bug.py",
        "tests/test_repro.py",
        "repro/app/a.py",
    ],
)
def test_a_new_file_named_as_an_experiment_is_one(agent, path):
    assert "Taken as throw-away" in agent.call("write_file", path=path).text


@pytest.mark.parametrize(
    "path", ["refunds.py", "pay/check.py", "tests/test_refunds.py", "conftest.py", "fix.md", "report.py"]
)
def test_any_other_new_file_is_a_first_edit(agent, path):
    assert not agent.reaches("write_file", path=path)


def test_a_file_of_the_users_is_never_throw_away(agent, root):
    (root / "scratch").mkdir()
    for path in ("repro.py", "scratch/ideas.md"):
        (root / path).write_text("The user's.\n")
        assert not agent.reaches("write_file", path=path)
    assert not agent.reaches("bash", command="rm -r scratch")


def test_a_repro_script_is_written_run_rewritten_and_removed(agent, root):
    assert "42" in agent.really("echo 'echo 42' > repro.sh && sh repro.sh").text
    assert agent.really("sed -i s/42/43/ repro.sh; sh repro.sh").text == "43\n"
    agent.unlock("alone.py").really("rm repro.sh")
    assert not (root / "repro.sh").exists()


def test_what_a_script_makes_under_such_a_name_holds_nothing(agent):
    assert (
        "Taken as throw-away: repro_site."
        in agent.really(hidden("mkdir repro_site; touch repro_site/a")).text
    )
    assert agent.reaches("bash", command="./build.sh > repro_site/log")


@pytest.mark.parametrize(
    "code",
    [
        "open('alone.py', 'w').write('')",
        'path = "alone.py"\nwith open(path, mode="a") as file: pass',
        "file = pathlib.Path('alone.py')\nfile.write_text('')",
        "Path('pay/../alone.py').write_bytes(b'')",
    ],
)
def test_running_a_script_that_rewrites_a_project_file_is_an_edit(agent, code):
    at_once = agent.call("bash", command=f"cat > fix.py <<'EOF'\n{code}\nEOF\npython3 fix.py")
    assert "fix.py would rewrite alone.py" in at_once.text
    assert agent.reaches("write_file", path="fix.py", content=code)
    assert not agent.reaches("bash", command="cd . && python -u ./fix.py")
    assert agent.reaches("bash", command="cat fix.py; python other.py")
    assert agent.unlock("alone.py").reaches("bash", command="python fix.py")


def test_a_script_that_reads_the_project_and_writes_elsewhere_is_none(agent):
    agent.call("write_file", path="repro.py", content="open('alone.py', 'w')")
    agent.call("write_file", path="repro.py", content="open('out.txt', 'w').write(open('alone.py').read())")
    assert agent.reaches("bash", command="python repro.py")


@pytest.mark.parametrize(("explore", "runs"), [("refuse", False), ("audit", True)])
def test_files_outside_the_project_and_in_scratch(start, root, explore, runs):
    agent = start(explore=explore, scratch="work")
    for path in (root.parent / "a.py", root.parent / "clone/.git/HEAD", "work/a.py"):
        assert agent.reaches("write_file", path=str(path)) == runs


@pytest.mark.parametrize("path", ["/etc/hosts", "/opt/.profile", ".git/config", "../.git/config", ".."])
def test_settings_and_repositories_around_the_project_are_not_throw_away(agent, path):
    assert not agent.reaches("write_file", path=path)
