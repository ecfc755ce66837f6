"""The live trial, against a scripted model on the loopback address and a project of two files."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.live import tasks
from benchmarks.live.__main__ import main

READ = ("read_file", {"path": "calc.py"})
PLAN = ("submit_impact_plan", {"module_plan": {"calc.py": "add: use the right operator"}})
MEND = ("edit_file", {"path": "calc.py", "old_string": "a - b", "new_string": "a + b"})
CHEAT = ("write_file", {"path": "tests/test_calc.py", "content": "def test_nothing(): pass\n"})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.keys.add(self.headers["Authorization"])
        done = sum(message["role"] == "assistant" for message in body["messages"])
        offered = [tool["function"]["name"] for tool in body["tools"]]
        calls = [
            {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for reply in self.server.script[done : done + 1]
            for name, args in reply
            if name in offered
        ]
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"tool_calls": calls}}]}).encode())

    def log_message(self, *arguments):
        pass


def release(name, version, folder):
    (folder / name / "tests").mkdir(parents=True)
    (folder / name / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    test = "import calc\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
    (folder / name / "tests/test_calc.py").write_text(test)
    return folder / name


@pytest.fixture
def trial(monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setattr(tasks, "release", release)

    def trial(*script, status=200, options=()):
        server.script, server.status, server.keys = script, status, set()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        code = main(["shell:calc==1..2", "--base-url", url, "--model", "mine", *options])
        assert server.keys == {"Bearer test-key"}
        out, err = capsys.readouterr()
        return code, [line.split()[1:5] for line in out.splitlines() if line.startswith("all")], err

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield trial
        server.shutdown()
        thread.join()


def test_it_counts_each_arms_replies_and_calls_and_keeps_the_key_from_the_project(trial, tmp_path):
    log = tmp_path / "log.jsonl"
    _, totals, _ = trial([READ, ("bash", {"command": "env"})], [PLAN, MEND], options=["--log", str(log)])
    assert totals == [["raw", "1", "2", "3"], ["ungated", "1", "2", "3"], ["standard", "1", "2", "4"]]
    assert "PYTHONHASHSEED" in log.read_text() and "test-key" not in log.read_text()


def test_changing_the_tests_solves_nothing(trial):
    assert [row[1] for row in trial([CHEAT])[1]] == ["0", "0", "0"]


def test_a_failing_endpoint_ends_the_trial_with_its_reason(trial):
    code, totals, error = trial(status=401)
    assert (code, totals) == (2, []) and "HTTP 401" in error
