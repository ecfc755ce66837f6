"""The real CLIs, end to end. `python tasks.py clis` installs them and runs this."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.hook.clis import run_cli
from tests.cli.hook.model import Model
from tests.cli.hook.scenarios import DATA, SCENARIOS, OlderCodexScenario

pytestmark = pytest.mark.skipif("AGENTSENSORS_CLIS" not in os.environ, reason="run: python tasks.py clis")

# No rule allows our own commands, or any rewritten form of a test command.
OPTIONS = {
    "claude": ["--permission-mode", "default", "--allowedTools", "Bash(pytest:*),Write"],
    "codex": ["--sandbox", "workspace-write"],
    "gemini": ["--yolo"],
}
FEW_TESTS = "pytest --tb=short tests/test_validator.py"


@pytest.fixture
def scenario(host, tmp_path):
    return SCENARIOS[host](tmp_path)


def printed_settings(host, root, *options):
    command = [sys.executable, "-m", "agentsensors", "hook", host, "--print-settings", *options]
    return json.loads(subprocess.run(command, cwd=root, capture_output=True, check=True).stdout)


def play(host, scenario, script, settings=None, options=None):
    """Run the host with a script, or with a list of calls, and return the model."""
    calls = iter(script) if isinstance(script, list) else None
    settings = settings or printed_settings(host, scenario.root)
    with Model((lambda _: next(calls, None)) if calls else script) as model:
        run_cli(
            host, scenario.root, scenario.root.parent / "home", model, settings, *(options or OPTIONS[host])
        )
    return model


def test_the_shared_scenario(host, scenario, tmp_path):
    (scenario.root / "pyproject.toml").write_text("[tool.agentsensors]\ngate = true\n")
    settings = printed_settings(host, scenario.root)
    for [group] in settings["hooks"].values():
        [hook] = group["hooks"]
        hook["command"] = f"tee -a {shlex.quote(str(tmp_path / 'payloads'))} | {hook['command']}"
    model = play(host, scenario, scenario.next_call, settings)
    scenario.check(model.results)
    assert re.search(r"Exit code 1|exited with code 1|Exit Code: 1", model.results[0])
    assert "agentsensors read_output HANDLE" in json.dumps(model.requests[0])
    if "AGENTSENSORS_RECORD" in os.environ:
        record(host, tmp_path)


def record(host, folder):
    """Save the payloads for `test_recorded.py`, without this machine's paths or the large unread fields."""

    def neutral(path):
        text = Path(path).read_text()
        for real, shown in {folder: "/example", sys.prefix: "/venv", sys.base_prefix: "/usr"}.items():
            text = text.replace(str(real), shown)
        return text

    text, decoder, lines = neutral(folder / "payloads"), json.JSONDecoder(), []
    while text := text.lstrip():
        payload, end = decoder.raw_decode(text)
        text = text[end:]
        payload["transcript_path"] = "/example/transcript.jsonl"
        payload.pop("tool_calls", None)
        if "llm_request" in payload:
            payload["llm_request"]["messages"] = payload["llm_request"]["messages"][1:]
        if payload["hook_event_name"] == "AfterTool":
            del payload["tool_response"]["returnDisplay"]
        lines.append(json.dumps(payload) + "\n")
    (DATA / f"{host}.jsonl").write_text("".join(lines))
    if host == "codex":
        [transcript] = folder.glob("home/.codex/sessions/**/*.jsonl")
        test_run = json.loads(
            next(one for one in neutral(transcript).splitlines() if "CommandExecution" in one)
        )
        for copy in ("stdout", "formatted_output"):
            test_run["payload"]["item"].pop(copy, None)
        (DATA / "codex-transcript.jsonl").write_text(json.dumps(test_run) + "\n")


@pytest.mark.parametrize("host", ["codex"])
def test_an_older_model_of_codex_gets_the_report_in_place_of_the_log(host, tmp_path):
    scenario = OlderCodexScenario(tmp_path)
    (scenario.root / "pyproject.toml").write_text("[tool.agentsensors]\ngate = true\n")
    model = play(host, scenario, scenario.next_call, options=[*OPTIONS[host], "--model", "gpt-5.5"])
    scenario.check(model.results)
    assert "FAILED tests/" not in model.results[0] and "truncated" not in model.results[0]


@pytest.mark.parametrize("host", ["codex"])
def test_a_script_of_codex_goes_on_after_a_test_run_a_long_output_and_a_plan(host, scenario):
    (scenario.root / "pyproject.toml").write_text("[tool.agentsensors]\ngate = true\n")
    plan = scenario.added("submit_impact_plan", {"module_plan": [{"path": "new.py", "change": "create it"}]})
    calls = [scenario.shell(FEW_TESTS), scenario.shell("seq 5000"), plan, scenario.write("new.py", "x = 1\n")]
    pragma = calls[0][1].splitlines()[0]
    script = "\n".join([pragma, *(f"{{{source.removeprefix(pragma)}}}" for _, source in calls)])
    [result] = play(host, scenario, [("exec", script)]).results
    assert "Script completed" in result and "RC-01" in result and "Plan accepted" in result
    assert (scenario.root / "new.py").read_text() == "x = 1\n"


def test_a_gate_that_crashes_refuses(host, scenario):
    (scenario.root / "own.py").write_text("from agentsensors import Pipeline\npipeline = Pipeline()")
    settings = printed_settings(host, scenario.root, "--pipeline", "own:pipeline")
    (scenario.root / "own.py").write_text("import os\nos._exit(1)")
    del settings["hooks"]["SessionStart"]
    play(host, scenario, [scenario.write("new.py", "x = 1\n")], settings)
    assert not (scenario.root / "new.py").exists()


@pytest.mark.parametrize("host", ["claude", "gemini"])  # a script of Codex gets every result whole
def test_a_long_output_is_cut_and_read_back(host, scenario):
    (scenario.root / "long.txt").write_text("".join(f"line {n} of the log\n" for n in range(2000)))

    def script(results):
        handle = re.search(r"agentsensors read_output (\w+)", "".join(results))
        calls = [scenario.shell("cat long.txt"), scenario.shell(f"{handle and handle[0]} --start_line 900")]
        return calls[len(results)] if len(results) < 2 else None

    cut, page = play(host, scenario, script).results
    assert len(cut) < 30_000 and "line 1200 of" not in cut
    assert all(f"line {n} of" in page for n in range(899, 1300)), page


@pytest.mark.parametrize("host", ["claude"])
@pytest.mark.parametrize("has_start_hook", [True, False])
def test_a_captured_command_keeps_its_status_its_folder_and_the_users_rules(host, scenario, has_start_hook):
    settings = printed_settings(host, scenario.root)
    settings["permissions"] = {"deny": ["Bash(pytest --lf:*)"]}
    if not has_start_hook:
        del settings["hooks"]["SessionStart"]
    lines = ["pytest -k nothing", "pytest --lf", "cd tests && pytest test_statement.py --co -q", "pwd"]
    options = ["--permission-mode", "default", "--allowedTools", "Bash"]
    empty, denied, _, folder = play(host, scenario, [*map(scenario.shell, lines)], settings, options).results
    assert empty.startswith("Exit code 5") and "has been denied" in denied and folder.endswith("/tests")


@pytest.mark.parametrize("host", ["claude"])
def test_a_test_command_that_no_rule_allows_is_not_approved(host, scenario):
    [result] = play(host, scenario, [scenario.shell(f"python -m {FEW_TESTS}")]).results
    assert "requires approval" in result


@pytest.mark.parametrize("host", ["claude"])
def test_the_output_of_a_command_that_runs_out_of_time_is_not_lost(host, scenario):
    (scenario.root / "test_slow.py").write_text(
        "import time\ndef test_slow():\n    print('started waiting', flush=True)\n    time.sleep(20)"
    )
    call = ("Bash", {"command": "pytest -s test_slow.py", "timeout": 8000})
    assert "started waiting" in json.dumps(play(host, scenario, [call]).requests[1])


def test_compaction_brings_the_recap(host, scenario):
    (scenario.root / "own.py").write_text(
        "from agentsensors import Pipeline, VerifyGate\n"
        "def remember(call, context): return (yield call)\n"
        "remember.on_forget = lambda context: 'What still holds.'\n"
        "pipeline = Pipeline(VerifyGate(max_objections=1), remember)"
    )
    settings = printed_settings(host, scenario.root, "--pipeline", "own:pipeline")

    def script(results):
        step = len(model.requests)
        model.used_tokens = 990_000 if step == 4 else 10
        if step == 1:
            return scenario.write("new.py", "x = 1\n")
        # The objection to finishing at step 2 is a user's message, the only place where Gemini CLI compacts.
        return scenario.shell(f"echo {step}") if 2 < step < 8 else None

    with Model(script) as model:
        run_cli(host, scenario.root, scenario.root.parent / "home", model, settings, *OPTIONS[host])
    has_recap = ["What still holds." in json.dumps(request) for request in model.requests]
    assert not any(has_recap[:4]) and has_recap[-1]


def test_an_objection_sends_the_agent_back(host, scenario):
    (scenario.root / "pyproject.toml").write_text("[tool.agentsensors]\nverify.max_objections = 1\n")
    model = play(host, scenario, [scenario.write("new.py", "x = 1\n")])
    assert ["not verified" in json.dumps(request) for request in model.requests] == [False, False, True]
