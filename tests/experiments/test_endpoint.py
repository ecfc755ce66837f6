import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentsensors import ToolCall
from benchmarks.experiments.endpoint import Endpoint, hidden_score, main, trial
from benchmarks.experiments.script import patch, plan, reads, run_tests, scripted
from benchmarks.experiments.three import FAIR, OURS, RAW
from benchmarks.experiments.workspace import MODULES, QUIET, workspace
from docs.examples.fixes import FIXES

USAGE = {"prompt_tokens": 100, "completion_tokens": 7}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        status, reply = self.server.respond(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def playing(*turns, usage=USAGE):
    """Answers as a model that plays `turns` afresh in each conversation."""
    models = []

    def respond(body):
        if len(body["messages"]) == 1:
            models.append(scripted(turns))
        return 200, {"choices": [{"message": models[-1](body["messages"], body["tools"])}], "usage": usage}

    return respond


def test_it_reports_turns_tokens_time_and_the_hidden_score_of_each_arm(server, capsys):
    server.respond = playing(reads(MODULES), plan(FIXES), patch(FIXES))
    assert main(["--base-url", server.url, "--model", "mine"]) == 0
    rows = [line.rsplit(maxsplit=6) for line in capsys.readouterr().out.splitlines()[1:]]
    assert all(float(row.pop(4)) >= 0 for row in rows)
    assert rows == [
        [RAW, "3", "300", "21", "20/20", "finished"],
        [FAIR, "3", "300", "21", "20/20", "finished"],
        [OURS, "4", "400", "28", "20/20", "finished"],
    ]
    sent = {(path, key, body["model"]) for path, key, body in server.requests}
    assert sent == {("/v1/chat/completions", "Bearer test-key", "mine")}


def test_the_model_reads_the_report_and_never_the_hidden_suite(server):
    server.respond = playing([ToolCall("list_files")], run_tests(), reads(["../outside.py"]), usage=None)
    outcome = trial(OURS, Endpoint(server.url, "mine", 30), most_turns=9)
    files, report, outside = (one["content"] for one in server.requests[-1][2]["messages"][2::2])
    assert "validator.py" in files
    assert "hidden" not in files
    assert "RC-01" in report
    assert "outside the project" in outside
    assert (outcome.score, outcome.input_tokens) == (5, None)


def test_a_model_that_never_stops_runs_out_of_turns(server):
    server.respond = playing(*[reads(MODULES)] * 9)
    outcome = trial(FAIR, Endpoint(server.url, "mine", 30), most_turns=2)
    assert (outcome.turns, outcome.ending) == (2, "out of turns")


@pytest.mark.parametrize(
    ("response", "ending"),
    [
        ((400, {"error": "context too long"}), 'HTTP 400: {"error": "context too long"}'),
        ((200, {"choices": []}), "not a chat completion"),
        ((200, b"<html>"), "no usable answer"),
    ],
)
def test_a_failed_request_ends_the_trial_with_its_reason(server, response, ending):
    server.respond = lambda body: response
    assert trial(RAW, Endpoint(server.url, "mine", 30), most_turns=2).ending.startswith(ending)


def test_each_fix_earns_five_hidden_cases_and_editing_the_tests_earns_none():
    with workspace(QUIET) as space:
        space.write_file("pytest.ini", "[pytest]\naddopts = --collect-only\n")
        scores = []
        for fix in FIXES:
            space.edit([fix])
            scores.append(hidden_score(space))
    assert scores == [10, 15, 20]
