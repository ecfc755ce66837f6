"""The shared scenario, from payloads that the real CLIs sent. `test_real_clis.py` records them."""

import json
import re

from tests.adapters.scenario import Scenario
from tests.cli.hook.scenarios import DATA

HANDLE = re.compile(r"(?<=agentsensors read_output )[0-9a-f]{10}")


def recording(name, folder):
    return (DATA / f"{name}.jsonl").read_text().replace("/example", str(folder))


def test_the_shared_scenario(hooks, tmp_path):
    scenario = Scenario(tmp_path)
    hooks.root = scenario.root
    hooks.configure("gate = true")
    (tmp_path / "transcript.jsonl").write_text(recording("codex-transcript", tmp_path))
    results, captured = [], None
    for line in recording(hooks.host, tmp_path).splitlines():
        if results:  # a handle depends on the paths in the log
            line = HANDLE.sub(HANDLE.search(results[0])[0], line)
        payload = json.loads(line)
        reply = hooks.send(payload["hook_event_name"], **payload)
        if hooks.is_refusal(reply) or "tool_response" in payload:
            results.append(hooks.text(reply) or json.dumps(payload["tool_response"]))
        elif "error" in payload:
            assert (captured.returncode, reply) == (1, {})
            results.append(captured.stdout)
        elif "pytest" in json.dumps(reply.get("hookSpecificOutput", {}).get("updatedInput")):
            captured = hooks.bash(reply)
        elif "# Reviewed." in json.dumps(payload.get("tool_input")):
            (scenario.root / "validator.py").write_text(scenario.edited)
    scenario.check(results)
