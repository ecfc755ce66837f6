import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import TokenBudget, estimate_tokens

FILE = "".join(f"{n:6}\t{'def f():' if n % 20 == 1 else f'    x = g({n})'}\n" for n in range(1, 401))
SEARCH = "".join(f"src/part_{n // 9}.py:{n}:    rate = {n}\n" for n in range(400))
DIFF = "--- a/a.py\n+++ b/a.py\n@@ -0,0 +1,500 @@\n" + "".join(f"+rate = {n}\n" for n in range(500))
RESULTS = {"cat -n a.py": FILE, "grep -rn rate .": SEARCH, "git diff": DIFF, "./build": FILE}


def by_command(call):
    return RESULTS[call.args["command"]]


def test_line_numbers_lose_their_padding_and_nothing_else(session):
    text = session(FILE, compact=True, per_result=9000).text("read_file", path="a.py")
    assert text.split("\n") == [line.lstrip(" ") for line in FILE.split("\n")]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("table.py", "".join(f"    {n}: 'row {n}',\n" for n in range(400))),
        ("golden.py", f'EXPECTED = """\\\n{FILE}"""\n'),
        ("golden.txt", FILE),
    ],
    ids=["dict", "string", "data"],
)
def test_a_files_own_numbers_keep_their_spaces(session, path, text):
    assert session(text, compact=True, per_result=9000).text("read_file", path=path) == text


def test_a_small_file_and_a_range_are_never_compacted(session):
    small = FILE[: FILE.index("    61\t")]
    assert session(small, compact=True).text("read_file", path="a.py") == small
    assert session(FILE, compact=True, per_result=9000).text("read_file", path="a.py", limit=400) == FILE


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("read_file", {"path": "a.py", "offset": 1, "limit": 400}),
        ("str_replace_editor", {"command": "view", "path": "a.py", "view_range": [1, 400]}),
        ("bash", {"command": "nl -ba a.py | sed -n '1,400p'"}),
        ("bash", {"command": "git show HEAD:a.py | head -n 400"}),
        ("bash", {"command": "tail -400 server.log"}),
        ("bash", {"command": "awk 'NR<=400' a.py"}),
    ],
)
def test_a_range_that_the_agent_named_has_its_own_limit(session, tool, args):
    talk = session(FILE, per_result=300, per_kind={"range": 9000, "file": 300})
    assert talk.text(tool, **args) == FILE
    assert estimate_tokens(talk.text("read_file", path="a.py")) <= 300


def test_each_kind_has_its_own_limit(session):
    talk = session(by_command, per_result=300, per_kind={"file": 1200, "diff": 900, "search": 600})
    tokens = [estimate_tokens(talk.text("bash", command=command)) for command in RESULTS]
    assert tokens[1] in range(301, 601) and tokens[2] in range(601, 901) and tokens[3] <= 300
    assert session(FILE, per_result=300, per_kind={"file": 9000}).text("read_file", path="a.py") == FILE


def test_a_limit_for_a_tool_comes_before_one_for_a_kind(session):
    talk = session(FILE, per_tool={"read_file": 100}, per_kind={"file": 9000})
    assert estimate_tokens(talk.text("read_file", path="a.py")) <= 100


def test_a_limit_for_a_kind_holds_for_a_short_result_too(session):
    assert estimate_tokens(session(SEARCH[:390], per_kind={"search": 60}).text("grep", pattern="rate")) <= 60


@pytest.mark.parametrize(("limits", "message"), [({"log": 5}, "per_kind takes"), ({"file": 0}, "at least 1")])
def test_a_bad_limit_for_a_kind_is_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        TokenBudget(per_kind=limits)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(list(RESULTS)), st.integers(150, 1500), st.booleans())
def test_every_cut_fits_and_reads_back_exactly(session, command, limit, compact):
    talk = session(by_command, per_result=limit, per_tool={"read_output": 9000}, compact=compact)
    text = talk.text("bash", command=command)
    assert estimate_tokens(text) <= limit
    handle = re.findall(r'read_output\("(\w+)', text)[0]
    assert "".join(talk.pages(handle)) == RESULTS[command]
