import json
import re
from pathlib import Path

import pytest

from agentsensors import (
    FailureClusterer,
    OutputFilter,
    Pipeline,
    TokenBudget,
    ToolCall,
    ToolResult,
    estimate_tokens,
    parse_run,
)
from agentsensors.testing import RecordingTool

CAUSES = [("RC-01", "validator.py", 94), ("RC-02", "settlement.py", 82), ("RC-03", "statement.py", 46)]


def summary(clusters):
    return [(cluster.id, cluster.locations[0].file, len(cluster.failures)) for cluster in clusters]


@pytest.mark.parametrize(
    "flags", ["", "--tb=short", "--tb=native", "-q", "-v", "-p agentsensors.pytest_plugin"]
)
def test_222_failures_are_three_causes_upstream_first(example, flags):
    project, _ = example
    log = project.pytest(*flags.split())
    assert summary(project.clusters(log)) == CAUSES
    report = project.report(log)
    assert report.startswith("222 failed, 278 passed: ") and "upstream first" in report
    assert estimate_tokens(report) < 1000
    assert all(name in report for name in ("validate_txns", "tier_discount", "format_line"))
    assert "at tests/test_settlement.py:39  assert " in report


def test_other_faults_in_the_same_places_give_the_same_three_modules(settlement):
    settlement.replace("settlement.py", "gross > threshold", "gross - 1 >= threshold")
    settlement.replace("statement.py", '",".join', '" ".join')
    assert summary(settlement.clusters(settlement.pytest("--tb=short"))) == CAUSES


@pytest.mark.parametrize("count", [10, 200])
@pytest.mark.parametrize("flags", ["--tb=short", "--tb=short -p agentsensors.pytest_plugin"])
def test_padding_with_functions_that_no_test_reaches_changes_nothing(settlement, count, flags):
    helpers = "".join(f"def helper_{n}():\n    return None\n\n\n" for n in range(count))
    settlement.replace("settlement.py", "def settle_batch(", f"{helpers}def settle_batch(")
    settlement.write({"unused.py": helpers})
    assert summary(settlement.clusters(settlement.pytest(*flags.split()))) == CAUSES


def test_the_example_script_prints_the_raw_size_and_the_report(project):
    output = project.python(str(Path(__file__).parents[2] / "docs/examples/root_causes.py"))
    assert re.match(r"pytest printed \d{3},\d{3} characters", output)
    assert re.findall(r"(RC-\d+) .*?(\d+) tests", output) == [(name, str(n)) for name, _, n in CAUSES]


def through(log, *middleware):
    return Pipeline(*middleware).wrap(RecordingTool(ToolResult(log, exit_code=1)))


def test_the_sensors_work_in_either_order_and_the_log_can_be_read_back(example):
    project, log = example
    clusterer = FailureClusterer(project.root)
    for sensors in [(clusterer, OutputFilter()), (OutputFilter(), clusterer)]:
        dispatch = through(log, *sensors)
        report = dispatch(ToolCall("run_tests"))
        assert (report.text, report.exit_code) == (project.report(log), 1)
        handle = re.search(r'read_output\("(\w+)"\)', report.text)[1]
        assert dispatch(ToolCall("read_output", {"handle": handle})).text.startswith(log[:5000])


def test_a_tight_budget_drops_detail_before_causes(example):
    project, log = example
    text = through(log, TokenBudget(per_result=400), FailureClusterer(project.root))(
        ToolCall("run_tests")
    ).text
    assert estimate_tokens(text) <= 400
    assert all(name in text and file in text for name, file, _ in CAUSES)


def test_a_file_that_holds_a_log_is_not_clustered(example):
    project, log = example
    dispatch = through(log, FailureClusterer(project.root))
    assert dispatch(ToolCall("read_file", {"path": "run.log"})).text == log
    assert dispatch(ToolCall("bash", {"command": "cat run.log"})).text == log


def test_without_source_it_clusters_from_the_tracebacks(example, tmp_path):
    _, log = example
    clusters = FailureClusterer(tmp_path / "absent").cluster(parse_run(log, 1))
    assert summary(clusters)[0] == CAUSES[0]
    assert sum(len(cluster.failures) for cluster in clusters) == 222
    assert len(clusters) == 5


@pytest.mark.parametrize(("foreign", "slash"), [("/app", "/"), ("C:\\Users\\dev\\pay", "\\")])
def test_paths_from_another_machine_map_onto_the_root(example, foreign, slash):
    project, _ = example
    log = project.pytest("--tb=native").replace(str(project.root), foreign)
    log = log.replace("/tests/", f"{slash}tests{slash}").replace("/validator", f"{slash}validator")
    assert summary(project.clusters(log)) == CAUSES
    assert summary(project.clusters(re.sub("rootdir: .*", "", log))) == CAUSES


def test_all_500_failing_is_still_a_short_report(settlement):
    settlement.replace("validator.py", "seen = set()", "seen = sets()")
    settlement.replace("settlement.py", "// 10_000", "// 1_000")
    log = settlement.pytest("--tb=short")
    assert settlement.roots(log) == [("validator.validate_txns", 482), ("settlement.processing_fee", 18)]
    assert estimate_tokens(settlement.report(log)) < 1000


def test_a_rerun_says_what_was_fixed_and_what_is_new(example, settlement):
    logs = [example[1]]
    settlement.replace("settlement.py", "gross > threshold", "gross >= threshold")
    settlement.replace("validator.py", "<= 0", "< 0")
    logs += [settlement.pytest("--tb=short", "tests/test_validator.py"), settlement.pytest("--tb=short")]
    pipeline, state, reports = Pipeline(FailureClusterer(example[0].root)), None, []
    for log, arguments in zip(logs, ["", "tests/test_validator.py", ""], strict=True):
        dispatch = pipeline.wrap(RecordingTool(log), state=state)
        reports.append(dispatch(ToolCall("run_tests", {"arguments": arguments})).text)
        state = json.loads(json.dumps(dispatch.state()))
    assert "Since" not in reports[0]
    assert "fixed" not in reports[1]
    assert "212 not seen in this run" in reports[1]
    assert re.search(r"82 fixed, 14[01] still failing", reports[2])
