"""What the hooks do alike in every host."""

import json
import re
import subprocess
import sys

import pytest

LONG = "".join(f"line {n} of the log\n" for n in range(3000))
PLAN = """agentsensors submit_impact_plan '[{"path": "new.py", "change": "create it"}]'"""


def stop(hooks):
    return hooks.text(hooks.send("AfterAgent" if hooks.host == "gemini" else "Stop"))


def test_an_ordinary_call_and_an_unknown_event_get_an_empty_reply(hooks):
    assert [hooks.before("rm old.py"), hooks.after("rm old.py"), hooks.send("Notification")] == [{}] * 3


def test_the_start_hook_describes_the_commands_once(hooks):
    assert "agentsensors read_output HANDLE" in hooks.text(hooks.send("SessionStart", source="startup"))
    assert hooks.send("SessionStart", source="resume") == {}


def test_a_cut_is_read_back_with_the_command_in_its_marker(hooks):
    cut = hooks.both("./report", LONG)
    assert len(cut) < 20_000 and "line 1500 of" not in cut
    command = re.search(r"`(agentsensors read_output \w+)`", cut)[1]
    assert "line 1500 of the log" in hooks.both(f"{command} --search 'line 1500'")
    assert "Send it alone" in hooks.both(f"{command} | head")


def test_a_plan_opens_its_own_conversation_only(hooks):
    hooks.configure("gate = true")
    assert "agentsensors submit_impact_plan '[" in hooks.both("touch new.py")
    hooks.both(PLAN)
    hooks.send("BeforeModel" if hooks.host == "gemini" else "PostToolBatch")
    assert hooks.before("touch new.py") == {}
    assert hooks.is_refusal(hooks.before("touch new.py", session_id="two"))
    assert hooks.is_refusal(hooks.before("touch new.py", agent_id="helper"))


def test_paths_follow_the_shell_into_a_folder(hooks):
    hooks.configure("gate = true")
    (hooks.root / "sub").mkdir()
    hooks.both(PLAN)
    hooks.send("BeforeModel" if hooks.host == "gemini" else "PostToolBatch")
    assert hooks.is_refusal(hooks.before("touch new.py", cwd=str(hooks.root / "sub")))
    assert hooks.before("touch ../new.py", cwd=str(hooks.root / "sub")) == {}


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_after_compaction_the_recap_comes_once(hooks):
    hooks.execute("echo x=1 > edited.py")
    hooks.send("PreCompact", trigger="manual")
    assert "Files edited: edited.py" in hooks.both("cat edited.py", "x=1")
    assert hooks.both("ls", "edited.py") == ""


def test_the_stop_hook_objects_until_the_gate_gives_way(hooks):
    hooks.execute("echo x=1 > new.py")
    assert stop(hooks) == ""
    hooks.configure("verify.max_objections = 2")
    (hooks.root / "test_a.py").write_text("def test_a(): ...")
    hooks.execute("echo x=1 > newer.py")
    assert ["newer.py" in stop(hooks) for _ in range(3)] == [True, True, False]


def test_a_changed_call_is_never_approved_and_never_runs_unchanged(hooks):
    hooks.use_pipeline(
        "def quiet(call, context):\n"
        "    return (yield attrs.evolve(call, args={'command': call.args['command'] + ' -q'}))\n"
        "pipeline = Pipeline(quiet)"
    )
    reply = hooks.before("make")
    assert "allow" not in [reply.get("decision"), reply["hookSpecificOutput"].get("permissionDecision")]
    assert hooks.is_refusal(reply) if hooks.host == "codex" else '"make -q"' in json.dumps(reply)


def test_a_halt_refuses_before_the_tool_and_stops_the_host_after_it(hooks):
    hooks.use_pipeline(
        "def halt(call, context):\n"
        "    if call.args['command'] == 'late': yield call\n"
        "    raise Halt('Enough.')\n"
        "pipeline = Pipeline(halt)"
    )
    assert hooks.both("early") == "Enough."
    hooks.before("late")
    assert hooks.after("late", "output").items() >= {"continue": False, "stopReason": "Enough."}.items()


def test_a_call_is_still_under_way_between_its_hooks(hooks):
    hooks.use_pipeline(
        "def watch(call, context):\n"
        "    others = context.state.get('busy')\n"
        "    context.state.set('busy', True)\n"
        "    try: return ToolResult('Busy.') if others else (yield call)\n"
        "    finally: context.state.set('busy', others)\n"
        "pipeline = Pipeline(watch)"
    )
    hooks.before("first")
    assert hooks.both("second") == "Busy."
    hooks.after("first")
    assert hooks.both("third") == ""


@pytest.mark.parametrize("host", ["codex"])
def test_hooks_that_run_at_once_lose_no_call(hooks):
    command = [sys.executable, "-m", "agentsensors"]
    workers = [subprocess.Popen([*command, "hook", "codex"], stdin=subprocess.PIPE) for _ in range(6)]
    for n, worker in enumerate(workers):
        with worker.stdin as stdin:
            payload = hooks.payload("PostToolUse", **hooks.call(f"echo {n}"), tool_response="text")
            stdin.write(json.dumps(payload).encode())
    assert [worker.wait() for worker in workers] == [0] * 6
    ledger = subprocess.run([*command, "ledger", "--json"], capture_output=True, check=True).stdout
    assert json.loads(ledger)["tools"]["Bash"]["calls"] == 6


@pytest.mark.parametrize("options", ["", "gate = true"])
def test_the_printed_settings_start_the_hook(hooks, options):
    hooks.configure(options)
    _, output, advice = hooks.run(b"", "--print-settings", "--root", str(hooks.root))
    event = "BeforeTool" if hooks.host == "gemini" else "PreToolUse"
    [hook] = json.loads(output)["hooks"][event][0]["hooks"]
    assert f".{hooks.host}/" in advice
    assert (hook.get("onFailure") == "block" or "exit 2" in hook["command"]) == bool(options)
    (hooks.root / "json.py").write_text("raise SystemExit('the project was imported')")
    payload = json.dumps(hooks.payload(event, **hooks.call("touch new.py"))).encode()
    done = subprocess.run(hook["command"], shell=True, input=payload, cwd=hooks.root, capture_output=True)
    assert hooks.is_refusal(json.loads(done.stdout)) == bool(options)


@pytest.mark.parametrize("host", ["claude"])
def test_a_hook_with_nothing_to_do_loads_only_what_it_needs(hooks):
    """Imports are nearly all of its time, which `benchmarks/hooks.py` measures."""
    call = {"tool_name": "Read", "tool_input": {"file_path": "a.py"}, "tool_response": "x = 1"}
    code = "from agentsensors._cli import main; import sys; main(['hook', 'claude']); print('', *sys.modules)"
    payload = json.dumps(hooks.payload("PostToolUse", **call))
    done = subprocess.run([sys.executable, "-c", code], input=payload, capture_output=True, text=True)
    reply, *modules = done.stdout.split()
    slow = r"libcst|asyncio|subprocess|typing_extensions|\._runs|\._clusterer\.(?!middleware)|\._gate\b"
    slow += r"|_effects\.shell|\.fields"
    assert (reply, [name for name in modules if re.search(slow, name)]) == ("{}", [])


@pytest.mark.parametrize("host", ["codex", "gemini"])
def test_a_gate_that_dies_in_silence_still_gives_a_reason_to_refuse(hooks):
    hooks.configure("gate = true")
    _, output, _ = hooks.run(b"", "--print-settings", "--root", str(hooks.root))
    event = "BeforeTool" if hooks.host == "gemini" else "PreToolUse"
    [hook] = json.loads(output)["hooks"][event][0]["hooks"]
    dying = hook["command"].replace(sys.executable, "false")
    done = subprocess.run(dying, shell=True, capture_output=True, text=True)
    assert done.returncode == 2 and "the call was not run" in done.stderr


def test_a_small_result_is_left_alone(hooks):
    assert hooks.both("grep -rn x .", "".join(f"./a.py:{n}:    x  = {n}\n" for n in range(60))) == ""


def test_observing_changes_nothing_and_the_ledger_shows_what_would_have_been(hooks):
    hooks.configure("gate = true\nverify = true\nobserve = true")
    replies = [
        hooks.send("SessionStart", source="startup"),
        hooks.before("pytest"),
        hooks.before("touch a.py"),
    ]
    replies += [hooks.after("touch a.py"), hooks.before("cat log"), hooks.after("cat log", LONG)]
    assert replies == [{}] * 6 and stop(hooks) == ""
    ledger = subprocess.run([sys.executable, "-m", "agentsensors", "ledger", "--json"], capture_output=True)
    tally = json.loads(ledger.stdout)["tools"][hooks.shell]
    assert tally["refused"] == 1 and tally["tokens_out"] < tally["tokens_in"]


@pytest.mark.parametrize("host", ["gemini"])
def test_a_later_conversation_starts_with_the_memory_and_the_advice_on_pipes(hooks):
    hooks.configure("memory = true")
    assert "earlier work" not in hooks.text(hooks.send("SessionStart", source="startup"))
    hooks.both("python -m pytest", "=== test session starts ===\n=== 3 passed in 0.10s ===")
    later = hooks.text(hooks.send("SessionStart", source="startup", session_id="two"))
    assert "python -m pytest" in later and "without piping" in later
    assert "earlier work" not in hooks.text(hooks.send("SessionStart", source="compact"))


@pytest.mark.parametrize("host", ["gemini"])
def test_a_word_from_the_user_restarts_the_count_and_our_objection_does_not(hooks):
    hooks.configure("verify = true")
    (hooks.root / "test_a.py").write_text("def test_a(): ...")
    hooks.execute("echo x=1 > new.py")
    for _ in range(4):
        hooks.both("./check", "refused\nExit Code: 1")
    hooks.send("BeforeAgent", prompt=stop(hooks))
    assert hooks.is_refusal(hooks.before("./check"))
    hooks.send("BeforeAgent", prompt="The database is up.")
    assert hooks.before("./check") == {}


def test_the_gate_says_how_to_declare_a_reading_mcp_tool(hooks):
    hooks.configure("gate = true")
    call = {"tool_name": "mcp__tracker__ticket", "tool_input": {"id": 1}}
    setting = re.search(r"(tools\S+ = \S+) under \[tool.agentsensors\]", hooks.both("", **call))[1]
    hooks.configure(f"gate = true\n{setting}")
    assert hooks.before("", **call) == {}
