"""Each kind of workspace, over the same real folder."""

import os
import shutil
import subprocess

import pytest

from agentsensors import LocalWorkspace, ShellWorkspace

POSIX_TOOLS = "sh cat chmod cksum cp git head ln mkdir mv od readlink rm rmdir sleep tail tr wc"


class Shell:
    """A `run` for a real shell, which keeps the lines that it was given."""

    def __init__(self, path=None):
        self.lines = []
        self.env = path and {"PATH": str(path)}

    def __call__(self, line):
        self.lines.append(line)
        return subprocess.run(["sh", "-c", line], env=self.env, cwd="/", capture_output=True, text=True)


@pytest.fixture(scope="session")
def toolboxes(tmp_path_factory):
    """A folder of programs for each kind of machine."""
    usual = {name: shutil.which(name) for name in POSIX_TOOLS.split()}
    machines = {"posix": usual}
    if busybox := shutil.which("busybox"):
        applets = subprocess.check_output([busybox, "--list"], text=True).split()
        machines["busybox"] = dict.fromkeys(applets, busybox) | {"git": usual["git"]}
    if old_bash := shutil.which(os.environ.get("OLD_BASH", "bash-3.2")):  # the `sh` of macOS
        machines["bash-3.2"] = usual | {"sh": old_bash}
    folders = {"shell": None}
    for machine, programs in machines.items():
        folders[machine] = tmp_path_factory.mktemp("programs")
        for name, program in programs.items():
            (folders[machine] / name).symlink_to(program)
    return folders


@pytest.fixture
def shell():
    return Shell()


@pytest.fixture(params=["local", "shell", "posix", "busybox", "bash-3.2"])
def workspace(request, tmp_path, toolboxes):
    """A workspace whose root is `tmp_path`. "posix" has neither `base64` nor `flock`."""
    if request.param == "local":
        return LocalWorkspace(tmp_path)
    if request.param not in toolboxes:
        pytest.skip(f"needs {request.param}")
    return ShellWorkspace(Shell(toolboxes[request.param]), tmp_path)


@pytest.fixture
def put(tmp_path):
    """Writes files under `tmp_path`, from `{path: text or bytes}`."""

    def put(files):
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())

    return put


@pytest.fixture
def git(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path, check=True, capture_output=True)

    return git


@pytest.fixture
def commit(git):
    """Commits everything under `tmp_path`, or under a folder of it."""

    def commit(folder="."):
        for arguments in (["init"], ["add", "-A"], ["commit", "--allow-empty", "-m", "work"]):
            git("-C", folder, *arguments)

    return commit
