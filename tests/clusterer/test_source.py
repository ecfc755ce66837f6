"""The source that follows a report, and short logs that stay whole."""

import json
import re

import attrs
import pytest

from agentsensors import FailureClusterer, Pipeline, TokenBudget, ToolCall, estimate_tokens, standard_pipeline
from agentsensors.testing import RecordingTool

KEY = "sk-" + "Ab3dEf6h" * 4
FILES = {
    "stay.py": """
        DAYS = {"night": 1}
        UNUSED = 0


        def nights(count, unit):
            return count * DAYS[unit]
    """,
    "test_stay.py": """
        import pytest
        from stay import nights

        @pytest.mark.parametrize("n", range(40))
        def test_weeks(n):
            assert nights(n, "week") == 7 * n
    """,
}
PYTEST = ToolCall("bash", {"command": "pytest"})


@pytest.fixture
def stay(project):
    return project.write(FILES)


def standard(project, log, *more):
    return Pipeline(standard_pipeline(project.root, gate=False), *more).wrap(RecordingTool(log))


def hiding(pattern):
    def hide(call, context):
        result = yield call
        return attrs.evolve(result, text=re.sub(pattern, "[key]", result.text))

    hide.redacts = True
    return hide


def test_a_report_brings_the_function_its_constants_and_a_test_with_true_numbers(stay):
    text = standard(stay, stay.pytest())(PYTEST).text
    assert (
        '==> stay.py <==\n1\tDAYS = {"night": 1}\n…\n5\tdef nights(count, unit):\n6\t    return count' in text
    )
    assert '\n6\t    assert nights(n, "week") == 7 * n' in text
    assert "UNUSED" not in text and estimate_tokens(text) < 500


def test_a_short_log_loses_only_the_packed_trace(stay):
    log = stay.pytest("-x", "-p", "agentsensors.pytest_plugin")
    text = standard(stay, log)(PYTEST).text
    own = [line for line in log.splitlines() if not re.match(r"@|=+ agentsensors trace", line)]
    assert text.splitlines()[: len(own)] == own
    assert "5\tdef nights" in text and "\tdef test_weeks" not in text and "read_output" not in text


def test_a_short_log_in_json_stays_json(stay):
    log = stay.pytest("-x")
    fields = json.loads(standard(stay, json.dumps({"stdout": log, "exit_code": 1}))(PYTEST).text)
    assert fields["stdout"] == log and "def nights" in fields["diagnosis"]


def test_source_comes_again_only_once_it_has_changed_or_is_forgotten(stay):
    dispatch = standard(stay, stay.pytest())
    dispatch(PYTEST)
    again = dispatch(PYTEST).text
    assert "\tdef " not in again and "Shown before and unchanged: nights, test_weeks." in again
    stay.replace("stay.py", '"night": 1', '"night": 2')
    changed = dispatch(PYTEST).text
    assert "\tdef nights" in changed and "\tdef test_weeks" not in changed
    dispatch.forget()
    assert "\tdef test_weeks" in dispatch(PYTEST).text


def test_source_that_a_budget_cut_is_not_taken_for_shown(stay):
    seen = []

    def spy(call, context):
        result = yield call
        seen.append(context.scratch["shown_source"])
        return result

    log, clusterer = stay.pytest(), FailureClusterer(stay.root, source=True)
    limit = estimate_tokens(Pipeline(clusterer).wrap(RecordingTool(log))(PYTEST).text) - 10
    dispatch = Pipeline(spy, TokenBudget(per_result=limit), clusterer).wrap(RecordingTool(log))
    assert "\tdef test_weeks" not in dispatch(PYTEST).text
    assert list(seen[0]) == ["stay.py"] and "def nights(count, unit):" in seen[0]["stay.py"]
    assert "\tdef test_weeks" in dispatch(PYTEST).text


def test_no_part_of_a_secret_survives_a_clipped_line(stay):
    log = stay.pytest()
    for width in range(60, 240, 12):
        line = f"    return DAYS[unit] or dict(note='{'n' * width}', key='{KEY}', more='{'m' * 200}')"
        stay.write({"stay.py": f"DAYS = {{}}\nA = B = 0\n\n\ndef nights(count, unit):\n{line}\n"})
        text = standard(stay, log, hiding(r"sk-\w{32}"))(PYTEST).text
        assert "def nights" in text and KEY[:6] not in text


def test_a_secret_of_several_lines_leaves_the_numbers_true(stay):
    stay.replace("stay.py", '{"night": 1}', '{"key": """BEGIN\nhush\nEND"""}')
    text = standard(stay, stay.pytest(), hiding(r"(?s)BEGIN.*?END"))(PYTEST).text
    assert "hush" not in text and "2\t[redacted]" in text and "7\tdef nights" in text


def test_a_huge_function_is_shown_around_its_line(stay):
    padding = "".join(f"    step_{n} = count + {n}\n" for n in range(2000))
    stay.replace("stay.py", "    return count", f"{padding}    return count")
    text = standard(stay, stay.pytest("--tb=short"))(PYTEST).text
    assert "\n5\tdef nights(count, unit):\n…\n" in text and "\n2006\t    return count" in text
    assert estimate_tokens(text) < 3500


def test_a_function_that_was_called_wrongly_is_shown_though_no_frame_is_in_it(project):
    shop = """
        class Cart:
            def total(self, items):
                return sum(items)


        def checkout(carts):
            return [cart.total([1], tax=2) for cart in carts.values()]
    """
    test = "from shop import *\n\ndef test_checkout():\n    checkout(dict(a=Cart()))\n"
    shop_project = project.write({"shop.py": shop, "test_shop.py": test})
    text = standard(shop_project, shop_project.pytest())(PYTEST).text
    assert "\n2\t    def total(self, items):\n3\t        return sum(items)" in text
