"""The shared scenario under each framework's real loop."""

import pytest

from tests.adapters import hosts
from tests.adapters.scenario import Scenario


@pytest.mark.parametrize("host", hosts.HOSTS, ids=lambda host: host.__name__)
def test_the_scenario(host, provider, tmp_path):
    scenario = Scenario(tmp_path)
    provider.play(scenario)
    host(provider, scenario.pipeline(), scenario.tools, is_async=False).run()
    scenario.check(provider.results())
