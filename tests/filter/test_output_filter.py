import asyncio
import json

import pytest

from agentsensors import Failure, OutputFilter, Pipeline, Run, TokenBudget, ToolCall, ToolResult, parse_run
from agentsensors.testing import RecordingTool
from benchmarks.score_logs import CASES, load

FAILING = load(CASES / "pytest-default")[0]
PYTEST = ToolCall("bash", {"command": "pytest"})


def shown(reply, call=PYTEST, middleware=None, **options):
    return Pipeline(middleware or OutputFilter(), **options).wrap(RecordingTool(reply))(call).text


def cascade(places, failures):
    entries = "".join(
        f"{f' test_n[{n}] ':_^80}\nshop.py:{n % places + 1}: in pay\n    pay()\nE   KeyError: {n}\n"
        for n in range(failures)
    )
    return f"{' FAILURES ':=^80}\n{entries}{failures} failed in 1.00s\n"


def test_report_accounts_for_what_it_removed_and_the_log_reads_back():
    tool = RecordingTool(ToolResult(FAILING, is_error=True, exit_code=1, value=7))
    dispatch = Pipeline(OutputFilter()).wrap(tool)
    result = dispatch(PYTEST)
    report = json.loads(result.text)
    assert (result.is_error, result.exit_code, result.value) == (True, 1, 7)
    assert report["summary"]["filtered_noise_chars_removed"] == len(FAILING) - len(result.text)
    assert report["failures"][1]["expected_vs_actual"] == "expected 13500, got 15000"
    assert dispatch(ToolCall("read_output", {"handle": report["full_output"]})).text.startswith(FAILING)
    assert asyncio.run(dispatch.acall(PYTEST)) == result


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("read_file", {"path": "ci.log"}),
        ToolCall("Grep", {"pattern": "."}),
        ToolCall("bash", {"command": "cat ci.log | tail -500"}),
        ToolCall("Task"),
    ],
)
def test_log_that_is_only_looked_at_passes(call):
    assert shown(FAILING, call) == FAILING


def test_document_that_quotes_a_run_passes_whatever_the_tool():
    readme = f"# Shop\n\n```\n{FAILING}```\n"
    assert shown(readme, ToolCall("fetch_page")) == readme


def test_log_inside_a_dict_keeps_the_other_fields():
    report = json.loads(shown({"stdout": FAILING, "exit_code": 1, "timed_out": False}))
    assert report["summary"]["failed"] == 5
    assert "timed_out" in report["notes"][0]


def test_output_of_another_command_survives_whole():
    listing = "\n".join(f"row {n}" for n in range(900))
    call = ToolCall("bash", {"command": "cat rows.txt; pytest"})
    assert json.loads(shown(f"{listing}\n{FAILING}", call))["notes"] == [f"Other output:\n{listing}"]


def test_short_log_passes_with_a_warning_only_if_it_could_mislead():
    green = "..    [100%]\n2 passed in 0.01s\n"
    assert shown(ToolResult(green, exit_code=0)) == green
    warned = shown(ToolResult(green, exit_code=3))
    assert warned.startswith(green)
    assert "failed" in warned
    assert len(warned) <= len(green) + 200


def test_cascade_keeps_every_place_with_its_count():
    failures = json.loads(shown(cascade(places=5, failures=500)))["failures"]
    assert [(entry["line"], entry["count"]) for entry in failures] == [(line, 100) for line in range(1, 6)]
    assert failures[0]["other_errors"][0] == "KeyError: 5"


def test_failures_that_are_left_out_are_counted():
    report = json.loads(shown(cascade(places=900, failures=900)))
    assert len(report["failures"]) + report["failures_not_shown"] == 900


@pytest.mark.parametrize(("tokens", "all_named"), [(450, True), (130, False)])
def test_budget_takes_detail_before_failures(tokens, all_named):
    report = json.loads(shown(FAILING, middleware=Pipeline(TokenBudget(per_result=tokens), OutputFilter())))
    assert report["summary"]["verdict"] == "failed"
    assert len(report.get("failures", ())) + report.get("failures_not_shown", 0) == 6
    assert ("failures_not_shown" not in report) == all_named


def test_failed_store_promises_nothing():
    class FullDisk:
        def put(self, key, text):
            raise OSError("no space")

    assert "full_output" not in json.loads(shown(FAILING, store=FullDisk()))


def test_own_runner_comes_first():
    def checks(text, exit_code):
        return Run("checks", "failed", failed=1, failures=[Failure("boot", "boot.c", 3)])

    report = json.loads(shown(FAILING, middleware=OutputFilter(runners=[checks])))
    assert report["failures"] == [{"test": "boot", "file": "boot.c", "line": 3}]


def test_fault_in_a_runner_lets_the_result_through():
    assert shown(FAILING, middleware=OutputFilter(runners=[lambda text, exit_code: 1 / 0])) == FAILING


@pytest.mark.parametrize(("lines", "kept"), [(3, 3), (300, 1)])
def test_few_debug_lines_stay_and_a_flood_goes(lines, kept):
    flood = "".join(f"DEBUG {'step' if n % 2 else 'state'} {n}\n" for n in range(lines))
    log = FAILING.replace(
        "pricing.py:7: KeyError\n", f"pricing.py:7: KeyError\n--- Captured stdout call ---\n{flood}"
    )
    assert json.loads(shown(log))["failures"][2]["output"].count("DEBUG") == kept


def further(name):
    return load(CASES.with_name("further") / name)[0]


@pytest.mark.parametrize(
    ("command", "is_run"), [("cargo test", True), ("cargo build", False), ("cargo clippy --tests", False)]
)
def test_rust_compile_error_is_a_run_only_under_a_test_command(command, is_run):
    log = further("cargo-liberr")
    assert (shown(log, ToolCall("bash", {"command": command})) != log) == is_run


def test_changing_folder_does_not_make_noise_another_commands_output():
    call = ToolCall("bash", {"command": "cd lend && . venv/bin/activate && python -m unittest"})
    assert len(shown(further("unittest-loud"), call)) < 2000


def test_failing_run_only_counts_its_warnings_but_keeps_a_swallowed_exception():
    assert json.loads(shown(further("pytest-warn")))["notes"] == [
        "Exception in thread Thread-1 (boom): RuntimeError: worker died 31 (t/test_unr.py:3)",
        "Warnings: 1 DeprecationWarning",
    ]


def test_green_run_lists_its_warnings_without_long_paths_or_advice():
    warning = (
        "  /srv/env/site-packages/old/api.py:5: DeprecationWarning: use new. See https://example.org/new"
    )
    log = f"{'.' * 300} [100%]\n=== warnings summary ===\nt.py::test_a\n{warning}\n\n300 passed in 0.01s\n"
    assert json.loads(shown(log))["notes"] == ["Warnings:\nold/api.py:5: DeprecationWarning: use new"]


def test_members_of_an_aggregate_error_are_its_causes():
    causes = json.loads(shown(further("jest-more")))["failures"][2]["causes"]
    assert causes == ["first 1 (j/snap.test.js:4)", "second 2 (j/snap.test.js:4)"]


TURN_SAVING = OutputFilter(whole_under=1000)


def test_short_failing_log_stays_whole():
    log = cascade(places=2, failures=12)
    assert shown(log) != log
    assert shown(log, middleware=TURN_SAVING) == log


def test_long_log_names_every_failing_function():
    log = cascade(places=3, failures=300).replace("test_n[", "test_n").replace("] _", " __")
    text = shown(log, middleware=TURN_SAVING)
    assert [n for n in range(300) if f'test_n{n}"' not in text] == []


def test_what_another_command_printed_follows_a_summary_as_text():
    listing = 'a.py\t"quoted"\nb.py'
    log = f"{listing}\n" + f"{'.' * 72} [ 50%]\n" * 9 + "648 passed in 0.01s\n"
    text = shown(log, ToolCall("bash", {"command": "ls; pytest -q"}), TURN_SAVING)
    assert json.loads(text.partition("\n")[0])["summary"]["passed"] == 648
    assert text.endswith(listing)


@pytest.mark.parametrize("name", ["pytest-default", "go-plain", "cargo-default"])
def test_runs_that_are_added_up_are_counted(name):
    log = load(CASES / name)[0]
    assert (parse_run(log).runs, parse_run(log * 3).runs) == (1, 3)
    assert parse_run(log * 3).totals().endswith(" in 3 runs")
    assert json.loads(shown(log * 9))["summary"]["runs"] == 9
