"""What the experiment concludes, in real checkouts under real pytest."""

import re
import shutil

import attrs
import pytest

from agentsensors import FailureClusterer, parse_run
from agentsensors._sections.experiment import read_sections, write_section
from agentsensors._sections.trace import read_section

BREAK_TAX = ("n * RATE", "n * RATE + 1")
BREAK_LABEL = ('"cart"', '"basket"')
HARMLESS = ("n + tax(n)", "tax(n) + n")


def test_independent_faults_come_apart_and_a_harmless_edit_is_not_named(shop):
    shop.edit("shop.py", BREAK_TAX, BREAK_LABEL, HARMLESS)
    clusters = {cluster.locations[0].symbol: cluster for cluster in shop.confirm().confirmed}
    assert set(clusters) == {"shop.tax", "shop.Cart.label"}
    tax = clusters["shop.tax"]
    assert [(place.file, place.line, place.code) for place in tax.locations] == [
        ("shop.py", 5, "return n * RATE + 1")
    ]
    assert [failure.test for failure in tax.failures] == ["test_shop.py::test_total"]
    assert (tax.confidence, tax.change) == ("confirmed", ("- return n * RATE", "+ return n * RATE + 1"))
    assert "Confirmed: this failure goes away without your change to tax." in shop.log


def test_failures_that_the_experiment_did_not_reach_join_their_confirmed_cause(project):
    tests = "import pytest\nfrom shop.prices import tax\n"
    tests += "@pytest.mark.parametrize('n', [1, 2, 3])\ndef test_tax(n):\n    assert tax(n) == 2 * n\n"
    project.commit(
        {"shop/__init__.py": "", "shop/prices.py": "def tax(n):\n    return n * 2\n", "test_tax.py": tests}
    )
    project.edit("shop/prices.py", ("n * 2", "n * 3"))
    project.confirm()
    run = parse_run(project.log, 1)
    (outcome,) = read_sections(run.experiment)
    (finding,) = outcome.findings
    stopped_early = outcome._replace(findings=[finding._replace(tests=finding.tests[:1])])
    run = attrs.evolve(run, experiment="\n".join(write_section(stopped_early)))
    (cluster,) = FailureClusterer(project.root).cluster(run)
    assert (cluster.locations[0].symbol, len(cluster.failures)) == ("prices.tax", 3)
    assert cluster.evidence == (
        "confirmed: this failure goes away without your change to tax; 2 more, not proved, point here too"
    )


def test_a_test_that_two_faults_break_names_both(shop):
    shop.edit("shop.py", BREAK_TAX, ("n + tax(n)", "n + tax(n) + 5"))
    assert sorted(shop.verdicts()["test_total"]) == ["shop.Cart.total", "shop.tax"]


def test_edits_that_only_fail_together_are_named_together(project):
    project.commit(
        {
            "lock.py": "def front():\n    return True\n\ndef back():\n    return True\n",
            "test_lock.py": "from lock import *\n\ndef test_safe():\n    assert front() or back()\n",
        }
    )
    project.write({"lock.py": "def front():\n    return False\n\ndef back():\n    return False\n"})
    assert sorted(project.verdicts()["test_safe"]) == ["lock.back", "lock.front"]
    assert "only fails together with" in project.log


def test_a_committed_fault_is_preexisting(shop):
    shop.edit("shop.py", BREAK_LABEL)
    shop.commit({})
    assert shop.verdicts() == {"test_label": ""}
    assert "No experiment ran: nothing is uncommitted" in shop.log
    shop.edit("shop.py", BREAK_TAX)
    shop.git("add", ".")
    assert shop.verdicts() == {"test_label": "preexisting", "test_total": ["shop.tax"]}


def test_new_and_changed_tests_that_fail_on_both_sides_are_told_as_that(shop):
    shop.edit("shop.py", BREAK_TAX, ("class Cart", "def fee():\n    return 0\n\n\nclass Cart"))
    shop.edit("test_shop.py", ("import shop", "import shop\nfrom shop import fee"), ('== "cart"', '== "bag"'))
    shop.write({"test_fee.py": "from shop import fee\n\ndef test_fee():\n    assert fee() == 1\n"})
    verdicts = shop.verdicts()
    assert verdicts["test_total"] == ["shop.tax"]
    assert "new or changed" in verdicts["test_fee"] and verdicts["test_label"] == verdicts["test_fee"]


@pytest.mark.parametrize(
    ("edits", "causes"),
    [
        ([("RATE = 2", "import os\nRATE = 3"), HARMLESS], ["shop.RATE"]),
        ([("def tax(n):\n    return n * RATE\n", "")], ["shop.tax"]),
        (
            [("    def label", "    def __getattribute__(self, _):\n        return 1\n\n    def label")],
            ["shop.Cart.__getattribute__"],
        ),
        ([("return n * RATE", "return rate(n)\n\n\ndef rate(n):\n    return n")], ["shop.tax", "shop.rate"]),
    ],
    ids=["constant", "deleted-function", "added-method", "added-helper"],
)
def test_edits_outside_a_functions_body(shop, edits, causes):
    shop.edit("shop.py", *edits)
    assert shop.verdicts()["test_total"] == causes


def test_a_file_that_does_not_load_is_confirmed_too(shop):
    shop.edit("shop.py", ("def tax(n):", "def tax(n)"))
    assert shop.verdicts(status=2) == {"test_shop.py": ["shop"]}


def test_a_deleted_package_and_an_added_module_are_put_back(project):
    tests = "def test_old():\n    import old.deep\n\ndef test_new():\n    from colorsys import rgb_to_hls\n"
    project.commit({"old/__init__.py": "", "old/deep.py": "", "test_it.py": tests})
    shutil.rmtree(project.root / "old")
    project.write({"colorsys.py": "shadows = True\n"})
    verdicts = project.verdicts()
    assert verdicts["test_new"] == ["colorsys"] and "deep" in verdicts["test_old"]


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_an_edited_fixture_is_a_cause(project, mode):
    project.commit(
        {
            "pytest.ini": "",
            "tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef size():\n    return 1\n",
            "tests/test_it.py": "def test_size(size):\n    assert size == 1\n",
        }
    )
    project.edit("tests/conftest.py", ("return 1", "return 2"))
    assert project.verdicts(f"--import-mode={mode}", folder="tests") == {"test_size": ["conftest.size"]}


def test_an_edit_in_a_submodule_and_an_installed_copy_are_put_back(project):
    project.commit({"lib/calc.py": "def one():\n    return 1\n", "lib/__init__.py": ""}, folder="lib")
    project.commit({"test_it.py": "from lib.calc import one\n\ndef test_one():\n    assert one() == 1\n"})
    project.edit("lib/calc.py", ("1", "2"))
    installed = project.root.with_name("site-packages")
    shutil.copytree(project.root / "lib", installed / "lib", ignore=shutil.ignore_patterns(".git"))
    assert project.verdicts("-o", f"pythonpath={installed}", "--import-mode=append") == {
        "test_one": ["calc.one"]
    }


UNRELIABLE = """
import os, pathlib, pytest, shop

seen = []

def runs(name):
    path = pathlib.Path(os.environ["COUNTS"], name)
    path.write_text(path.read_text() + "." if path.exists() else ".")
    shop.tax(1)
    return len(path.read_text())

def test_every_other_time():
    assert runs("a") % 2 == 0

def test_until_warm():
    assert runs("b") > 6

@pytest.mark.parametrize("n", range(4))
def test_first_only(n):
    seen.append(shop.tax(n))
    assert len(seen) == 1
"""


def test_nothing_is_confirmed_on_a_test_that_is_flaky_or_passes_alone(shop, tmp_path):
    shop.commit({"test_unreliable.py": UNRELIABLE})
    shop.env["COUNTS"] = str(tmp_path)
    shop.edit("shop.py", BREAK_TAX)
    verdicts = shop.verdicts()
    assert verdicts.pop("test_total") == ["shop.tax"]
    assert len(verdicts) == 5 and all("flaky" in remark for remark in verdicts.values())


def test_a_change_that_cannot_be_put_back_is_never_called_preexisting(project):
    tests = """
        import pathlib, subprocess, sys

        def test_data():
            assert pathlib.Path("rate.txt").read_text() == "2"

        def test_script():
            assert subprocess.run([sys.executable, "tool.py"]).returncode == 0

        def test_old():
            assert False
    """
    project.commit({"rate.txt": "2", "tool.py": "exit(0)\n", "test_it.py": tests})
    project.write({"rate.txt": "3", "tool.py": "exit(1)\n"})
    verdicts = project.verdicts()
    assert "rate.txt" in verdicts["test_data"] and "another process" in verdicts["test_script"]
    assert verdicts["test_old"] == "preexisting"


def test_a_test_that_needs_an_earlier_one_is_not_cleared_by_failing_alone(shop):
    tests = """
        import shop
        cart = []
        def test_fill():
            cart.append(1)
        def test_sum():
            assert shop.tax(sum(cart)) == 2
    """
    shop.commit({"test_cart.py": tests})
    shop.edit("shop.py", BREAK_TAX)
    assert "an uncommitted edit is the cause" in shop.verdicts("test_cart.py")["test_sum"]


@pytest.mark.parametrize(
    ("check", "changes"),
    [
        ("len(os.listdir('data')) == 2", {"data/b.txt": None}),
        ("len(list(Path('data').glob('*'))) == 2", {"data/c.json": "{}"}),
        ("not Path('data/lock').exists()", {"data/lock": ""}),
        ("len(list(pkgutil.iter_modules(['data']))) == 1", {"data/a.py": None}),
        ("'TODO' not in Path('data/a.py').read_text()", {"data/a.py": "x = 1  # TODO\n"}),
    ],
    ids=["deleted-file", "added-file", "added-marker", "deleted-module", "comment"],
)
def test_a_change_that_a_test_sees_on_the_disk_is_not_cleared(project, check, changes):
    tests = f"import os, pkgutil\nfrom pathlib import Path\ndef test_it():\n    assert {check}\n"
    project.commit({"data/a.py": "x = 1\n", "data/b.txt": "", "test_it.py": tests})
    ((name, text),) = changes.items()
    if text is None:
        (project.root / name).unlink()
    else:
        project.write(changes)
    assert f"{name} could not be put back" in project.verdicts()["test_it"]


def test_a_deleted_conftest_is_not_cleared(project):
    conftest = "import pytest\n@pytest.fixture\ndef size():\n    return 1\n"
    project.commit({"conftest.py": conftest, "test_it.py": "def test_size(size):\n    assert size\n"})
    (project.root / "conftest.py").unlink()
    assert "conftest.py could not be put back" in project.verdicts()["test_size"]


def test_an_old_failure_is_told_beside_new_files_but_not_if_its_error_has_changed(shop):
    shop.edit("shop.py", BREAK_LABEL, BREAK_TAX)
    shop.commit({})
    shop.write({"notes.log": "", "try_it.py": "print(1)\n"})
    shop.edit("shop.py", ('"basket"', "basket"))
    verdicts = shop.verdicts()
    assert verdicts["test_total"] == "preexisting" and "another error" in verdicts["test_label"]


def test_packed_data_holds_no_source_and_no_parameters(shop):
    tests = "import pytest, shop\n@pytest.mark.parametrize('key', ['sk-one'])\n"
    shop.commit({"test_key.py": f"{tests}def test_key(key):\n    assert shop.tax(1) == 2\n"})
    shop.edit("shop.py", ("n * RATE", f"'{'long ' * 22}sk-two{'x' * 30}'"))
    shop.confirm("test_key.py")
    run = parse_run(re.sub(r"sk-one|sk-twox{30}", "[key]", shop.log), 1)
    carried = repr([read_section(run.trace), *read_sections(run.experiment)])
    assert "sk-" not in carried + run.experiment and "test_key[[key]]" in carried and "long [key]" in carried


def test_git_says_why_it_will_not_read_a_checkout(shop):
    shop.edit("shop.py", BREAK_TAX)
    shop.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    assert "another user owns it" in shop.confirm().note


def test_a_process_that_a_plugin_starts_as_it_loads_hides_no_old_failure(shop):
    shop.commit(
        {"busy.py": "import os\nos.system('true')\n", "test_old.py": "def test_old():\n    assert 0\n"}
    )
    shop.edit("shop.py", BREAK_TAX)
    assert shop.verdicts("-p", "busy", "test_old.py") == {"test_old": "preexisting"}


def test_failures_beyond_the_sample_are_rerun_in_bulk(shop):
    many = """
        import pytest, shop

        @pytest.mark.parametrize("n", range(60))
        def test_tax(n):
            assert shop.tax(n) == 2 * n and n < 40
    """
    shop.commit({"test_many.py": many})
    shop.edit("shop.py", BREAK_TAX)
    verdicts = shop.verdicts("--tb=line", "-rf", "test_many.py")
    assert verdicts == {f"test_tax[{n}]": ["shop.tax"] if n < 40 else "preexisting" for n in range(60)}


def test_under_xdist_and_with_a_thread_that_a_fork_would_lose(shop):
    conftest = """
        import pytest, threading, time

        server = threading.Thread(target=time.sleep, args=(100,), daemon=True)
        server.start()

        @pytest.fixture(autouse=True)
        def needs_server():
            assert server.is_alive()
    """
    shop.commit({"conftest.py": conftest})
    shop.edit("shop.py", BREAK_TAX)
    assert shop.verdicts("-p", "xdist.plugin", "-n1") == {"test_total": ["shop.tax"]}
