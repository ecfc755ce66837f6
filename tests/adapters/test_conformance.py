"""What holds under every framework, judged by what reaches the model over the wire."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import agents
import attrs
import pytest

import agentsensors
from agentsensors import Halt, Offload, Pipeline, TokenBudget, ToolResult, estimate_tokens
from tests.adapters import hosts
from tests.adapters.policies import Objector, count, deny, echo, swallow

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "settlement"
MODULES = ["validator.py", "settlement.py", "statement.py"]
ECHO = ("echo", {"text": "hi"})


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


@pytest.fixture(params=hosts.HOSTS, ids=lambda host: host.__name__)
def start(request, provider, is_async):
    return lambda pipeline, *tools: request.param(provider, pipeline, list(tools), is_async)


@pytest.fixture(scope="module")
def failing_project(tmp_path_factory):
    root = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("conformance") / "project")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--tb=short"], cwd=root, capture_output=True, text=True
    )
    return root, done.stdout


def test_the_scenario(start, provider, failing_project):
    root, log = failing_project
    written = []

    def read_file(path: str) -> str:
        """Read a file."""
        return (root / path).read_text()

    def write_file(path: str, content: str) -> str:
        """Write a file."""
        written.append(content)
        return "written"

    def run_tests() -> dict:
        """Run the tests."""
        return {"stdout": log, "exit_code": 1}

    def write(content):
        return ("write_file", {"path": "validator.py", "content": content})

    def read_back():
        handle = re.search(r"read_output\W+([0-9a-f]{10})", provider.results()[4])[1]
        return [("read_output", {"handle": handle, "search": "222 failed", "start_line": None})]

    gate = agentsensors.PlanLockGate(root)
    pipeline = Pipeline(gate, TokenBudget(), agentsensors.FailureClusterer(root), agentsensors.OutputFilter())
    host = start(pipeline, read_file, write_file, run_tests)
    plan = ("submit_impact_plan", {"module_plan": [{"path": path, "change": "fix it"} for path in MODULES]})
    provider.script(
        [write("too early")],
        [*(("read_file", {"path": path}) for path in MODULES), ("run_tests", {})],
        [plan, write("in the plan's turn")],
        [write("planned")],
        read_back,
    )
    host.run()
    early, *sources, report, _, racing, planned, page = provider.results()
    assert "submit_impact_plan" in early and racing != "written" and planned == "written"
    assert sources == [read_file(path) for path in MODULES]
    assert re.search(r"222 failed.*RC-01.*RC-02.*RC-03", report, re.DOTALL)
    assert log.splitlines()[-1] in page

    provider.script([write("another conversation")], read_back, name="other")
    host.run("other")
    assert "No output of this conversation" in provider.results("other")[1]

    provider.script([write("next run")])
    host.run()
    with host.open() as dispatch:
        assert sorted(gate.plan(dispatch)) == sorted(MODULES)
        assert dispatch.ledger().tools["write_file"].calls == 4
        gate.lock(dispatch)
    provider.script([write("locked again")])
    host.run()
    assert written == ["planned", "next run"]


def test_parallel_calls_share_one_total_which_the_host_can_reset(start, provider):
    budget = TokenBudget(per_result=400, total=1000)
    host = start(Pipeline(budget), echo)
    provider.script([("echo", {"text": f"word{n} " * 150}) for n in range(8)])
    host.run()
    sizes = [estimate_tokens(text) for text in provider.results()]
    assert len(sizes) == 8 and 0 < sum(size for size in sizes if size > 70) <= 1000
    with host.open() as dispatch:
        assert budget.remaining(dispatch) < 400 and dispatch.ledger().total.calls == 8
        budget.reset(dispatch)
    with host.open() as dispatch:
        assert budget.remaining(dispatch) == 1000


def test_each_reply_is_a_turn_of_its_own_and_no_count_is_lost(start, provider):
    turns = []

    def note(call, context):
        turns.append(call.turn)
        return (yield call)

    host = start(Pipeline(note, count), echo)
    provider.reuses_ids = not isinstance(host, hosts.AgentsSdk)  # which itself refuses a reused id
    for script in [[ECHO, ECHO], [ECHO, ECHO]], [[ECHO, ECHO]]:
        provider.script(*script)
        host.run()
    assert turns[::2] == turns[1::2] and len(set(turns)) == 3 and None not in turns
    assert sorted(provider.results()) == list("123456")


def test_a_middleware_may_change_the_arguments(start, provider):
    def rewrite(call, context):
        return (yield attrs.evolve(call, args={"text": call.args["text"] + "!"}))

    provider.script([ECHO])
    start(Pipeline(rewrite), echo).run()
    assert provider.results() == ["hi!"]


def test_repeated_refusals_are_evident_and_do_not_end_the_run(start, provider):
    provider.script([ECHO], [ECHO], [ECHO])
    start(Pipeline(deny), echo).run()
    request = json.dumps(provider.requests["main"][-1])
    assert len(re.findall(r'Error: locked|"locked", "is_error": true|error\\":\\"locked', request)) == 3


def test_a_failing_exit_code_is_evident(start, provider):
    def fail(call, context):
        return ToolResult((yield call).text, exit_code=2)

    provider.script([ECHO])
    start(Pipeline(fail), echo).run()
    assert provider.results() == ["hi\n[exit code 2]"]


@pytest.mark.parametrize(
    "host", [hosts.Chat, hosts.Responses, hosts.Messages, hosts.CreateAgent, hosts.ToolNode, hosts.PydanticAi]
)
def test_no_call_of_a_reply_that_was_cut_off_runs_and_each_is_answered(host, provider, is_async):
    provider.is_cut_off = True
    provider.script([ECHO, ECHO])
    host(provider, Pipeline(), [echo], is_async).run()
    assert ["token limit" in text for text in provider.results()] == [True, True]


def test_halt_stops_the_run(start, provider):
    def halt(call, context):
        raise Halt("enough")
        yield

    host = start(Pipeline(swallow, halt), echo)
    provider.script([ECHO])
    with pytest.raises(agents.UserError if isinstance(host, hosts.AgentsSdk) else Halt) as raised:
        host.run()
    assert isinstance(raised.value.__cause__ or raised.value, Halt) and len(provider.requests["main"]) == 1


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("deepagents", "deepagents", "deepagents"),
        ("langchain", "langchain_core", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
    ],
)
def test_a_missing_framework_gives_the_install_line(module, package, extra):
    code = f"import sys; sys.modules[{package!r}] = None; import agentsensors.adapters.{module}"
    message = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f'pip install "{extra}' in message and f"[{extra}] extra" in message


@pytest.mark.parametrize("host", [hosts.CreateAgent, hosts.AgentsSdk, hosts.PydanticAi])
def test_any_framework_takes_a_dispatchers_plain_functions(provider, host, tmp_path):
    gate = agentsensors.PlanLockGate(tmp_path)
    dispatch = Pipeline(gate, TokenBudget()).bind([echo])
    plan = ("submit_impact_plan", {"module_plan": [{"path": "new.py", "change": "create it"}]})
    provider.script([ECHO], [plan], [ECHO])
    host(provider, Pipeline(), list(dispatch.functions.values()), is_async=False).run()
    refused, _, echoed = provider.results()
    assert refused.startswith("Refused") and echoed == "hi" and gate.plan(dispatch) == {"new.py": "create it"}


def test_a_plan_and_its_edits_take_one_reply_however_slow_the_plan_is(start, provider, tmp_path):
    def slow(call, context):
        if call.name == "submit_impact_plan":
            yield Offload(time.sleep, 0.2)
        return (yield call)

    def write_file(path: str) -> str:
        """Write a file."""
        return "written"

    plan = ("submit_impact_plan", {"module_plan": [{"path": "new.py", "change": "create it"}]})
    write = ("write_file", {"path": "new.py"})
    provider.script([write, plan, write, ("write_file", {"path": "other.py"})])
    start(Pipeline(slow, agentsensors.standard_pipeline(tmp_path)), write_file).run()
    assert [text == "written" for text in provider.results()] == [False, False, True, False]


def test_the_shell_tool_advises_against_pipes(start, provider, tmp_path):
    def bash(command: str) -> str:
        """Run a command."""

    start(agentsensors.standard_pipeline(tmp_path), bash).run()
    assert "without piping" in provider.tools()["bash"]["description"]


@pytest.mark.parametrize(
    "kind", [one for one in hosts.HOSTS if one not in (hosts.ToolNode, hosts.WrappedTools)]
)
def test_an_objection_sends_the_model_back_and_is_no_word_from_the_user(kind, provider, is_async):
    # The Agents SDK is sent back only by the adapter's `run`, which is async.
    host = kind(provider, Pipeline(objector := Objector()), [echo], is_async or kind is hosts.AgentsSdk)
    provider.script([ECHO], [], [ECHO])
    host.run()
    assert re.search(r"Once\..*Twice\.", json.dumps(provider.requests["main"][-1]))
    assert len(provider.requests["main"]) == 5 and objector.prompts <= 1
    objector.prompts = 0
    provider.script([ECHO])
    host.run()
    assert objector.prompts == 1
