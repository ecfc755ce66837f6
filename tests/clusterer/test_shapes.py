import pytest

from benchmarks.faults.small import small_cases


@pytest.mark.parametrize("flags", [(), ("-p", "agentsensors.pytest_plugin")], ids=["log", "traced"])
@pytest.mark.parametrize("case", small_cases(), ids=lambda case: case.id)
def test_a_small_project_gets_its_plain_causes(project, case, flags):
    case.write(project.root)
    assert project.roots(project.pytest(*flags)) == list(case.causes.items())
