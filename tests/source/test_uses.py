import pytest

from agentsensors._source.files import Files
from agentsensors._source.uses import Uses

JOBS = "LIMIT = 3\ndef go(): pass\nclass Job:\n def pause(self): pass\n def copy(self): pass\n"


@pytest.fixture
def uses(tmp_path, put):
    def uses(files, description):
        put({"pkg/__init__.py": "from .jobs import go", "pkg/jobs.py": JOBS} | files)
        found = Uses(Files(tmp_path))
        return [
            site
            for sites in found.of("pkg/jobs.py", found.named("pkg/jobs.py", description))
            for site in sites
        ]

    return uses


def test_real_uses_come_with_their_lines_the_most_coupled_first(uses):
    files = {
        "pkg/heavy.py": "from . import jobs\njobs.go()\njobs.go()",
        "pkg/lazy.py": "def f():\n    from pkg import go as run\n    run()",
        "pkg/quoted.py": '"""\nfrom pkg.jobs import go\n"""',
        "pkg/typed.py": "if TYPE_CHECKING:\n    from pkg.jobs import go",
        "pkg/unrelated.py": "from other.jobs import go\ngo()",
        "tests/test_jobs.py": "from pkg.jobs import go\ngo(); go(); go()",
        ".venv/user.py": "from pkg.jobs import go",
    }
    assert [(one.scope.file, one.line, one.text.strip()) for one in uses(files, "rename go")] == [
        ("pkg/heavy.py", 2, "jobs.go()"),
        ("pkg/heavy.py", 3, "jobs.go()"),
        ("pkg/__init__.py", 1, "from .jobs import go"),
        ("pkg/lazy.py", 3, "run()"),
    ]


def test_a_method_is_used_by_calls_and_overrides_and_not_by_its_class(uses):
    files = {
        "a.py": "from pkg.jobs import Job\nJob().pause()\nclass Slow(Job):\n def pause(self): pass",
        "b.py": "import signal\ndef f(job):\n job.pause()\n signal.pause()\n job.copy()",
        "c.py": "from pkg.jobs import Job\nJob()",
    }
    found = uses(files, "Job.pause and Job.copy: take a reason")
    assert [(one.word, one.scope.file, one.line) for one in found] == [
        ("pause", "a.py", 2),
        ("pause", "a.py", 4),
        ("pause", "b.py", 3),
    ]


def test_a_method_that_another_class_has_too_is_not_guessed(uses):
    assert uses({"a.py": "class Player:\n def pause(self): pass\ndef f(x): x.pause()"}, "pause") == []


def test_a_description_that_names_nothing_means_the_whole_module(uses):
    found = uses({"a.py": "from pkg.jobs import LIMIT\nprint(LIMIT)", "b.py": "import pkg.jobs"}, "tidy up")
    assert {one.scope.file for one in found} == {"a.py", "b.py", "pkg/__init__.py"}


def test_a_file_that_was_read_before_is_read_again_once_it_is_written(uses, monkeypatch):
    monkeypatch.setattr("agentsensors._source.files._SETTLED_NANOSECONDS", 0)
    assert "pkg.go()" in [one.text for one in uses({"a.py": "import pkg\npkg.go()"}, "go")]
    assert "pkg.go(1)" in [one.text for one in uses({"a.py": "import pkg\npkg.go(1)"}, "go")]
