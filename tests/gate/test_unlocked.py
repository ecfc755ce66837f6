import pytest

PATCH = "*** Begin Patch\n*** Update File: {}\n*** Move to: {}\n@@\n-a\n+b\n*** End Patch"


@pytest.fixture
def agent(start):
    return start().unlock("alone.py", "docs/new.md")


@pytest.mark.parametrize(
    ("name", "args", "runs"),
    [
        ("Edit", {"file_path": "alone.py"}, True),
        ("Edit", {"file_path": "shop.py"}, False),
        ("Write", {"file_path": "../alone.py"}, False),
        ("Write", {"file_path": ".git/config"}, False),
        ("create_directory", {"path": "docs"}, True),
        ("delete", {"file_path": "pay"}, False),
        ("move_file", {"source": "alone.py", "destination": "docs/new.md"}, True),
        ("move_file", {"source": "shop.py", "destination": "alone.py"}, False),
        ("move_file", {"source": "alone.py", "destination": "shop.py"}, False),
        ("copy_file", {"source_path": "shop.py", "destination_path": "alone.py"}, True),
        ("apply_patch", {"input": PATCH.format("alone.py", "docs/new.md")}, True),
        ("apply_patch", {"input": PATCH.format("alone.py", "shop.py")}, False),
        ("apply_batch_patch", {"edits": [{"path": "alone.py"}, {"path": "shop.py"}]}, False),
        ("exec_command", {"cmd": "touch alone.py", "workdir": "pay"}, False),
        ("deploy", {}, True),
        ("Task", {"prompt": "go on"}, True),
    ],
)
def test_tools_keep_to_the_plan(agent, name, args, runs):
    assert agent.reaches(name, **args) == runs


@pytest.mark.parametrize(
    "line",
    [
        "echo x >> alone.py 2>/dev/null",
        "sed -i '' s/a/b/ alone.py",
        "cd pay && sed -i s/a/b/ ../alone.py",
        "mkdir -p docs pay && cat > docs/new.md <<'EOF'\nrm shop.py\nEOF",
        "cp shop.py alone.py",
        "cp /somewhere/new.md docs/",
        "rm al*.py",
        "chmod +x alone.py",
        "python make.py",
        "rm $(cat list.txt)",
        "git commit -am 'a > b'",
        "ruff format .",
    ],
)
def test_lines_that_keep_to_it_or_hide_their_targets_run(agent, line):
    assert agent.reaches("bash", command=line)


@pytest.mark.parametrize(
    "line",
    [
        "python make.py > shop.py",
        "sed -i s/a/b/ alone.py shop.py",
        "sed -i.bak s/a/b/ alone.py",
        "ls | tee alone.py shop.py",
        "cd pay; touch alone.py",
        "rm *.py",
        "rm -r pay",
        "mv alone.py pay",
        "mv shop.py alone.py",
        "cp -r pay docs",
        "for f in alone shop; do echo >> $f.py; done",
        "sudo bash -c 'rm shop.py'",
        "echo x >> ~/.bashrc",
        "git checkout -- .",
        "black shop.py",
        f"apply_patch <<'EOF'\n{PATCH.format('shop.py', 'alone.py')}\nEOF",
        "git apply <<'EOF'\n--- a/shop.py\n+++ b/shop.py\nEOF",
        "rm shop.py; echo ${x@P}",
    ],
)
def test_lines_that_stray_are_refused(agent, line):
    assert not agent.reaches("bash", command=line)


def test_a_planned_file_that_has_become_a_link_out_is_refused(agent, root):
    (root / "docs").symlink_to(root.parent)
    assert "outside the project" in agent.call("write_file", path="docs/new.md").text


def test_a_folder_may_go_when_all_its_files_are_planned(start):
    assert start().unlock("tests/test_fees.py").reaches("bash", command="rm -r tests")


def test_scratch_folders_are_free_once_unlocked(start, root):
    agent = start(scratch=[root.parent, "build"])
    assert not agent.reaches("write_file", path="build/x")
    assert "lists no file" in agent.submit({"../try.py": "create"}).text
    agent.unlock("alone.py", "../try.py")
    assert agent.reaches("write_file", path="build/x")
    assert agent.reaches("bash", command="echo > ../other.py")
    for path in ("shop.py", ".git/config", "../other/.git/config", ".."):
        assert not agent.reaches("bash", command=f"rm -r {path}")


def test_a_plan_unlocks_nothing_in_its_own_turn(start):
    agent = start()
    agent.submit({"new.py": "create"}, turn=0)
    assert not agent.reaches("write_file", 0, path="new.py")
    assert not agent.reaches("bash", 0, command="python make.py")
    assert agent.reaches("write_file", 1, path="new.py")


def test_an_amendment_replaces_the_plan_and_adds_from_the_next_turn(agent):
    assert not agent.submit({"alone.py": "edit", "new.py": "create"}, turn=5).is_error
    assert agent.reaches("write_file", 5, path="alone.py")
    assert not agent.reaches("write_file", 5, path="new.py")
    assert agent.reaches("write_file", 6, path="new.py")
    assert not agent.reaches("write_file", 6, path="docs/new.md")


def test_a_rejected_amendment_leaves_the_plan_standing(agent):
    assert "still stands" in agent.submit({"shop.py": "edit"}).text
    assert agent.reaches("write_file", path="alone.py")
    assert not agent.reaches("write_file", path="shop.py")


def test_a_file_made_under_the_plan_needs_no_read_in_an_amendment(agent):
    agent.really("mkdir docs && echo text > docs/new.md")
    assert not agent.submit({"docs/new.md": "extend"}).is_error


def test_the_host_can_lock_again(agent):
    agent.gate.lock(agent.dispatch)
    assert agent.gate.plan(agent.dispatch) is None
    assert not agent.reaches("write_file", path="alone.py")
    assert "has not been read" in agent.submit({"alone.py": "edit"}).text


def test_caches_need_no_plan(start, root):
    (root / "tests/__pycache__").mkdir()
    (root / "tests/__pycache__/test_fees.pyc").touch()
    agent = start().unlock("tests/test_fees.py")
    assert agent.reaches("bash", command="rm -rf tests/__pycache__ .pytest_cache")
    assert agent.reaches("bash", command="rm -r tests")


def test_a_deleted_file_may_stay_in_an_amendment_or_leave_it(agent):
    agent.really("rm alone.py")
    assert not agent.submit({"alone.py": "delete", "new.py": "create"}).is_error
    assert not agent.submit({"new.py": "create"}).is_error
