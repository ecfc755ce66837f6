import pytest

from benchmarks.faults.small import small_cases


@pytest.mark.parametrize("flags", [(), ("-p", "agentsensors.pytest_plugin")], ids=["log", "traced"])
@pytest.mark.parametrize("case", small_cases(), ids=lambda case: case.id)
def test_a_small_project_gets_its_plain_causes(project, case, flags):
    case.write(project.root)
    assert project.roots(project.pytest(*flags)) == list(case.causes.items())


def test_calls_that_one_signature_rejects_are_one_cluster_wherever_they_stand(project):
    shop = "def price(item, tax):\n    return item\n"
    tests = "import shop\n"
    for name in ("cart", "bill"):
        shop += f"def {name}():\n    return price(1)\n"
        tests += f"def test_{name}():\n    shop.{name}()\n"
    project.write({"shop.py": shop, "test_shop.py": tests})
    assert [count for _, count in project.roots(project.pytest())] == [2]
