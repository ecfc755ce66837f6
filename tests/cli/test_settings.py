import argparse
import sys

import pytest

from agentsensors import DirectoryStore, ToolCall, standard_pipeline
from agentsensors._cli import UsageError, settings
from agentsensors._cli.filter import Viewer


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])

    def load(text=None, pipeline=None, *, root=tmp_path, store=None):
        if text is not None:
            (tmp_path / "pyproject.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return settings.load_pipeline(argparse.Namespace(root=str(root), pipeline=pipeline), store)

    yield load
    sys.modules.pop("own_sensors", None)


def by_name(pipeline):
    return {type(one).__name__: one for one in pipeline.middleware}


@pytest.mark.parametrize("text", [None, "", "[tool.agentsensors]", "[broken by the agent"])
def test_the_default_is_the_sensors_without_the_gate(load, text):
    names = by_name(load(text)).keys()
    assert names >= {"TokenBudget", "FailureClusterer", "OutputFilter"} and "PlanLockGate" not in names


def test_a_middleware_is_switched_on_or_off_or_given_options(load):
    pipeline = load(
        "[tool.agentsensors]\nclusterer = false\ngate.scratch = ['tmp']\nbudget.per_result = 500\n"
        "tools.deploy = 'write'\nprograms.'kubectl get' = 'search'"
    )
    found = by_name(pipeline)
    assert "FailureClusterer" not in found
    assert (found["PlanLockGate"].scratch, found["TokenBudget"].per_result) == (("tmp",), 500)
    assert pipeline.catalogue.classify(ToolCall("deploy")).kind == "write"
    assert pipeline.catalogue.programs == {"kubectl get": "search"}


def test_a_file_saved_on_windows_reads_the_same(load):
    assert "PlanLockGate" in by_name(load(b"\xef\xbb\xbf[tool.agentsensors]\r\ngate = true\r\n"))
    with pytest.raises(UsageError, match="UTF-8"):
        load("[tool.agentsensors]\ngate = true".encode("utf-16"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gaet = true", "no key 'gaet'. Its keys: budget, "),
        ("budget.per-result = 5", " per_result, "),
        ("gate = 'false'", "must be true, false or a table"),
        ("gate.allow_tests = 'false'", "allow_tests in pyproject.toml must be true or false"),
        ("budget.per_result = 0", "per_result must be at least 1"),
        ("budget.total = 'many'", "total must be a whole number"),
        ("tools.deploy = 'wirte'", "'deploy' needs a rule"),
        ("tools = 3", "must be a table"),
        ("gate = ", "cannot be read as TOML"),
        ("gate.approve = 'own_sensors:approve'", "no key 'approve'"),
        ("memory.path = '/elsewhere'", "no key 'path'"),
        ("pipeline = 'own_sensors:pipeline'", "cannot name code"),
    ],
)
def test_a_wrong_setting_is_named_and_no_code_is_imported(load, tmp_path, line, message):
    (tmp_path / "own_sensors.py").write_text("raise SystemExit('imported')")
    with pytest.raises(UsageError, match=message):
        load(f"[tool.agentsensors]\n{line}")


def test_the_user_can_name_a_pipeline_or_a_function_of_the_root(load, tmp_path):
    (tmp_path / "own_sensors.py").write_text(
        "from agentsensors import *\nplain = Pipeline(OutputFilter())\n"
        "lasting = Pipeline(store=DirectoryStore('mine'))\n"
        "def made(root): return Pipeline(PlanLockGate(root))\nnumber = 3"
    )
    store = DirectoryStore(tmp_path)
    assert load("[tool.agentsensors]\nwrong = 1", "own_sensors:plain", store=store).store is store
    assert load(None, "own_sensors:lasting", store=store).store is not store
    assert list(by_name(load(None, "own_sensors:made"))) == ["PlanLockGate"]
    for reference, message in [
        ("own_sensors", "MODULE:NAME"),
        ("own_sensors:number", "must give a Pipeline"),
        ("own_sensors:absent", "has no attribute 'absent'"),
        ("absent:x", "No module named 'absent'"),
    ]:
        with pytest.raises(UsageError, match=message):
            load(None, reference)


def test_one_output_meets_only_the_test_sensors(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.agentsensors]\ngate = true")
    viewer = Viewer(argparse.Namespace(root=str(tmp_path), pipeline=None, json=False))
    assert list(by_name(viewer._sensors)) == ["FailureClusterer", "OutputFilter"]


def test_a_missing_root_is_an_error(load, tmp_path):
    with pytest.raises(UsageError, match="nowhere is not a folder"):
        load(root=tmp_path / "nowhere")


def test_the_settings_are_the_keywords_of_the_standard_pipeline(load, tmp_path):
    table = load("[tool.agentsensors]\nverify = true\nimpact = false\nbudget.per_result = 500\nmemory = true")
    own = standard_pipeline(
        tmp_path, gate=False, verify=True, impact=False, budget={"per_result": 500}, memory=True
    )
    assert repr(table) == repr(own)
