import pytest

from agentsensors import Catalogue, Pipeline, ToolCall, ToolRule, VerifyGate


def effects(line, pipeline=None):
    return (pipeline or Pipeline()).open().effects(ToolCall("bash", {"command": line}))


@pytest.mark.parametrize(
    "line",
    [
        "touch app/migrations/1.py",
        "touch ./app//migrations/1.py",
        "touch /srv/shop/app/migrations/1.py",
        "touch ../shop/app/migrations/1.py",
        "touch app/views/../migrations/old/1.py",
        "cd app && echo >migrations/1.py",
        "rm -rf app/migrations",
        "rm -rf app/",
        "rm app/*/1.py",
        "rm -r a*",
        "mv app/migrations /tmp",
        "cp 1.py app/migrations",
        "cp -r old/migrations app",
        "find . -name '*.py' -delete",
        "git checkout .",
        "black app",
    ],
)
def test_every_spelling_touches(line):
    assert effects(line).touches("app/migrations/*")


@pytest.mark.parametrize(
    "line",
    [
        "cat app/migrations/1.py",
        "cp app/migrations/1.py /tmp/",
        "touch app/models.py app/migrations.py other/app/migrations/1.py",
        "mkdir app",
        "cp models.py app",
        "rm -r app/views b*",
        "git add .",
        "python make.py",
    ],
)
def test_other_places_do_not(line):
    assert not effects(line).touches("app/migrations/*")


@pytest.mark.parametrize(
    ("glob", "line", "expected"),
    [
        ("*.lock", "rm web/yarn.lock", True),
        ("*.lock", "rm *.py", False),
        ("*.lock", "rm yarn.*", True),
        ("app/**/secret.py", "rm -r app/deep", True),
        ("app/**/secret.py", "touch app/secret.py", True),
        ("docs", "touch docs/a/b.md", True),
    ],
)
def test_globs_are_read_as_git_reads_them(glob, line, expected):
    assert effects(line).touches(glob) == expected


def test_with_a_root_an_absolute_path_has_one_reading(tmp_path):
    def watcher(call, context):
        return (yield call)

    watcher.watches = tmp_path
    assert effects(f"rm -rf {tmp_path}", Pipeline(watcher)).touches("app/*")
    assert not effects(f"touch {tmp_path}/web/app/a.js", Pipeline(watcher)).touches("app/*")


def test_a_rule_knows_where_its_tool_works():
    tools = {
        "save": ToolRule("write", paths="name", folder="app"),
        "run": ToolRule("shell", commands="line", cwd="where"),
    }
    dispatch = Pipeline(catalogue=Catalogue(tools=tools)).open()
    assert dispatch.effects(ToolCall("save", {"name": "a.py"})).writes == ("app/a.py",)
    assert dispatch.effects(ToolCall("run", {"line": "rm a.py", "where": "app"})).writes == ("app/a.py",)


def test_a_rule_for_an_argument_that_the_tool_lacks_is_reported_once(caplog):
    def move(origin: str, goal: str) -> str:
        """Move a file."""

    catalogue = Catalogue(tools={"move": ToolRule("write", paths=["origin", "gaol"]), "peek": "read"})
    dispatch = Pipeline(VerifyGate(), catalogue=catalogue).wrap(lambda call: "", tools=[move])
    for _ in range(2):
        dispatch(ToolCall("peek", {"target": "a.py"}))
    moved, peeked = caplog.messages
    assert "gaol" in moved and "target" in peeked


def test_the_steps_of_a_line_keep_their_order_and_folders():
    steps = effects("cd api && A=1 timeout 9 pytest -q >log; sed -i s/a/b/ x.py").steps
    assert [(step.words[:1], step.runs_tests, step.writes) for step in steps] == [
        ((), False, ("./api/log",)),
        (("pytest",), True, ()),
        (("sed",), False, ("./api/x.py",)),
    ]
    assert (steps[1].folder, steps[1].settings) == ("./api", ("A=1",))


@pytest.mark.parametrize("arguments", ["--basetemp=src", "-q '--basetemp' src"])
def test_a_test_tools_arguments_are_judged_as_in_a_line(arguments):
    assert Pipeline().open().effects(ToolCall("run_tests", {"arguments": arguments})).touches("src/a.py")
