import pytest

from benchmarks.faults.small import small_cases

TRACE = ("-p", "agentsensors.pytest_plugin")
# In these, two faulty callers would explain the failures about as well as the one function behind them.
AMBIGUOUS = ("a-lost-result", "a-wrong-value", "an-attribute")


@pytest.mark.parametrize("flags", [(), TRACE], ids=["log", "traced"])
@pytest.mark.parametrize("case", small_cases(), ids=lambda case: case.id)
def test_a_small_project_gets_its_plain_causes(project, case, flags):
    case.write(project.root)
    log = project.pytest(*flags)
    if case.id.startswith(AMBIGUOUS):
        suspects = [{one.symbol for one in cluster.locations} for cluster in project.clusters(log)]
        assert len(suspects) <= 2 and all(own >= case.causes.keys() for own in suspects)
    else:
        assert project.roots(log) == list(case.causes.items())
