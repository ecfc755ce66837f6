"""deepagents with its own tools and backends."""

import asyncio
import json
import subprocess

import deepagents
import pytest
from deepagents.backends import CompositeBackend, FilesystemBackend, LocalShellBackend, StateBackend
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from agentsensors import OutputFilter, Pipeline, PlanLockGate, ShellWorkspace
from agentsensors.adapters.deepagents import create_deep_agent, middleware, workspace
from tests.adapters.hosts import chat_model
from tests.adapters.policies import Forgetful, swallow
from tests.adapters.scenario import ENVIRONMENT, Scenario

ASK = {"messages": ["main"]}


class DeepScenario(Scenario):
    top = ""

    def shell(self, command):
        return "execute", {"command": command}

    def read(self, path):
        return "read_file", {"file_path": f"{self.top}/{path}"}

    def write(self, path, content):
        old = (self.root / path).read_text()
        return "edit_file", {"file_path": f"{self.top}/{path}", "old_string": old, "new_string": content}


class Sandbox(BaseSandbox):
    """Stands for a remote machine: all that it offers is a shell and file transfer."""

    id = "test"

    def __init__(self, folder):
        self.folder = folder

    def execute(self, command, *, timeout=None):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, shell=True, cwd=self.folder, env=ENVIRONMENT, **options)
        return ExecuteResponse(done.stdout, done.returncode)

    def upload_files(self, files):
        for path, content in files:
            (self.folder / path).write_bytes(content)
        return [FileUploadResponse(path) for path, _ in files]

    def download_files(self, paths):
        return [FileDownloadResponse(path, (self.folder / path).read_bytes()) for path in paths]


def local_shell(root, **options):
    return LocalShellBackend(root, env=ENVIRONMENT, max_output_bytes=10**7, **options)


def plan(*paths):
    return "submit_impact_plan", {"module_plan": [{"path": path, "change": "create it"} for path in paths]}


def write(path):
    return "write_file", {"file_path": path, "content": "x"}


@pytest.mark.parametrize(("make_backend", "is_async"), [(local_shell, False), (Sandbox, True)])
def test_the_scenario(provider, tmp_path, make_backend, is_async):
    scenario = DeepScenario(tmp_path)
    files = workspace(backend := make_backend(scenario.root))
    if make_backend is Sandbox:
        scenario.top = str(scenario.root)
        assert isinstance(files, ShellWorkspace)
    agent = create_deep_agent(scenario.pipeline(files), chat_model(provider), backend=backend)
    provider.play(scenario)
    asyncio.run(agent.ainvoke(ASK)) if is_async else agent.invoke(ASK)
    scenario.check(provider.results())


@pytest.mark.parametrize("planned", ["/new.py", "new.py", "{root}/new.py"])
def test_a_plan_may_spell_a_path_as_the_file_tools_or_the_shell_do(provider, tmp_path, planned):
    provider.script([plan(planned.format(root=tmp_path))], [write("/other.py"), write("/new.py")])
    backend = FilesystemBackend(tmp_path)
    create_deep_agent(Pipeline(PlanLockGate(tmp_path)), chat_model(provider), backend=backend).invoke(ASK)
    assert [path.name for path in tmp_path.iterdir()] == ["new.py"]


def test_the_middleware_alone_expects_virtual_paths(provider, tmp_path):
    provider.script([plan("/new.py")], [write("/new.py")])
    layers = [middleware(Pipeline(PlanLockGate(tmp_path)))]
    backend = FilesystemBackend(tmp_path)
    deepagents.create_deep_agent(chat_model(provider), backend=backend, middleware=layers).invoke(ASK)
    assert (tmp_path / "new.py").exists()


def test_real_paths_and_other_routes_are_not_taken_for_virtual_ones(provider, tmp_path):
    seen = []

    def watch(call, context):
        seen.append(call.args["file_path"])
        return (yield call)

    routed = CompositeBackend(FilesystemBackend(tmp_path), {"/memories/": StateBackend()})
    for backend, paths in [
        (routed, ["/memories/a.md", "/~b.md"]),
        (FilesystemBackend(tmp_path, virtual_mode=False), [f"{tmp_path}/c.md"]),
    ]:
        provider.script(*([write(path)] for path in paths))
        create_deep_agent(Pipeline(watch), chat_model(provider), backend=backend).invoke(ASK)
    assert seen == ["/memories/a.md", "./~b.md", f"{tmp_path}/c.md"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.md", "~b.md"]


@pytest.mark.parametrize("name", ["general-purpose", "helper"])
def test_a_sub_agent_keeps_to_its_parents_plan_and_has_seen_nothing(provider, tmp_path, name):
    helper = {"name": "helper", "description": "Helps.", "system_prompt": "Help."}
    pipeline = Pipeline(PlanLockGate(tmp_path), memory := Forgetful())
    agent = create_deep_agent(
        pipeline, chat_model(provider), backend=FilesystemBackend(tmp_path), subagents=[helper]
    )
    provider.script(
        [plan("/new.py")], [("task", {"description": "sub", "subagent_type": name})], [write("/a")]
    )
    provider.script([write("/other.py"), write("/new.py")], name="sub")
    agent.invoke(ASK)
    assert [path.name for path in tmp_path.iterdir()] == ["new.py"]
    assert memory.times == 1 and "The plan stands." in json.dumps(provider.requests["sub"][0])
    assert "The plan stands." not in json.dumps(provider.requests["main"])


def test_the_built_in_sub_agent_gets_no_tool_that_the_caller_took_away(provider, tmp_path):
    backend = FilesystemBackend(tmp_path)
    read_only = deepagents.FilesystemMiddleware(backend=backend, tools=["read_file"])
    provider.script([("task", {"description": "sub", "subagent_type": "general-purpose"})])
    create_deep_agent(Pipeline(), chat_model(provider), backend=backend, middleware=[read_only]).invoke(ASK)
    assert list(provider.tools("sub")) == ["read_file"]


def test_a_middleware_gets_a_commands_own_output_and_exit_code(provider, tmp_path):
    seen = []

    def watch(call, context):
        seen.append(result := (yield call))
        return result

    provider.script([("execute", {"command": "echo oh >&2; exit 3"})])
    create_deep_agent(Pipeline(watch, swallow), chat_model(provider), backend=local_shell(tmp_path)).invoke(
        ASK
    )
    assert (seen[0].text, seen[0].exit_code) == ("oh", 3)
    assert provider.results() == ["[stderr] oh\n\nExit code: 3\n[Command failed with exit code 3]"]


def test_a_run_that_reports_on_stderr_is_filtered(provider, tmp_path):
    tests = "".join(f"    def test_{n}(self): self.assertTrue({n})\n" for n in range(60))
    (tmp_path / "test_it.py").write_text(f"import unittest\nclass It(unittest.TestCase):\n{tests}")
    provider.script([("execute", {"command": "python -m unittest -v"})])
    create_deep_agent(Pipeline(OutputFilter()), chat_model(provider), backend=local_shell(tmp_path)).invoke(
        ASK
    )
    (report,) = provider.results()
    assert "test_0" in report and "test_59" not in report


def test_files_that_live_in_the_graphs_state_are_no_workspace():
    with pytest.raises(TypeError, match="StateBackend has no files on a disk"):
        workspace(StateBackend())
