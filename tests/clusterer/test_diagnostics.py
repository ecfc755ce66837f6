"""A checker's errors under the edits that cause them, and from one run to the next."""

import json
import subprocess

import pytest

from agentsensors import FailureClusterer, OutputFilter, Pipeline, ToolCall, ToolResult


def edited(root, file, old, new, **others):
    """A checkout in which `file` has changed from `old` to `new` since the last commit."""
    for name, text in {file: old, **others}.items():
        (root / name).write_text(text)
    commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm start"
    subprocess.run(commit, shell=True, cwd=root, check=True)
    (root / file).write_text(new)
    return root


def checker(root, *middleware):
    outputs = []
    dispatch = Pipeline(FailureClusterer(root), OutputFilter(), *middleware).wrap(lambda call: outputs.pop())

    def run(output, command="make check", exit_code=1):
        outputs.append(ToolResult(output, exit_code=exit_code))
        return dispatch(ToolCall("bash", {"command": command})).text

    return run


@pytest.mark.parametrize(
    ("file", "line", "error"),
    [
        ("a.py", "    def total(self):", 'b.py:3: error: "Order" has no attribute "total"'),
        ("a.py", "        self.total = 0", 'b.py:3: error: "Order" has no attribute "total"'),
        ("a.ts", "  readonly total?: number;", "b.tsx(3,1): error TS2339: Property 'total' does not exist."),
        ("a.ts", "  total(): number {", "b.ts(3,1): error TS2339: Property 'total' does not exist."),
        ("a.ts", "export const total = () => 1;", "b.ts(3,1): error TS2305: No exported member 'total'."),
        ("a.rs", "    pub(crate) total: u64,", "error: no field `total`\n --> b.rs:3:1"),
        ("a.rs", "    total(u64),", "error: no variant `Op::total`\n --> b.rs:3:1"),
        ("a.go", '\ttotal int `json:"sum"`', "./b.go:3:1: o.total undefined (type Order has no field total)"),
        ("a.go", "func total() int {", "./b.go:3:1: undefined: total"),
        ("a.h", "unsigned long *total(void);", "b.c:3:1: error: implicit declaration of function 'total'"),
        (
            "A.java",
            "  public int total = 0;",
            "B.java:3: error: cannot find symbol\n  symbol:   variable total",
        ),
    ],
)
def test_a_renamed_definition_is_named_in_any_language(tmp_path, file, line, error):
    root = edited(tmp_path, file, f"\n{line}\n", f"\n{line.replace('total', 'cents')}\n")
    text = checker(root)(f"{error}\n")
    assert text.startswith(error)
    assert f"edit of `total` at {file}:2 bears on 1 error:\n  - {line.strip()}\n  + " in text


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("a.ts", "  return total(1);"),
        ("a.ts", "  total(1);"),
        ("a.ts", "  const total = 1;"),
        ("a.ts", "// total: 1"),
        ("a.py", "def total(n=1):"),
    ],
)
def test_a_use_a_local_a_comment_or_another_language_is_no_cause(tmp_path, file, line):
    root = edited(tmp_path, file, line, line.replace("1", "2"))
    error = "b.ts(3,1): error TS2304: Cannot find name 'total'.\n"
    assert checker(root)(error) == error


def test_a_new_parameter_takes_the_calls_and_leaves_the_unrelated_error(tmp_path):
    old = "export function price(\n  order: Order,\n) {}\n"
    root = edited(
        tmp_path, "a.ts", old, old.replace(",\n", ",\n  rate: number,\n"), **{"b.ts": "price(o);\n" * 90}
    )
    errors = "".join(f"b.ts({n},1): error TS2554: Expected 2 arguments, but got 1.\n" for n in range(1, 91))
    caused, _, others = checker(root)(f"c.ts(1,1): error TS2322: Wrong type.\n{errors}").partition(
        "The others:"
    )
    assert "`price` at a.ts:3 bears on 90 errors" in caused and "90 times" in caused
    assert "TS2322" in others


def test_a_rerun_says_what_is_new_fixed_and_left(tmp_path):
    run = checker(tmp_path)
    assert "since" not in run("a.py:1: error: gone\na.py:5: error: moved\n")
    assert run("a.py:9: error: moved\nb.py:2: error: fresh\n").endswith(
        "[Errors since the last run: 1 new (b.py:2), 1 fixed (gone), 1 left (a.py:9).]"
    )
    assert "2 fixed" in run("", exit_code=0)
    assert run("", exit_code=0) == ""


def test_a_result_in_json_stays_json(tmp_path):
    root = edited(tmp_path, "a.py", "LIMIT = 1\n", "MOST = 1\n")
    reply = {"stdout": 'b.py:3: error: Name "LIMIT" is not defined\n', "exit_code": 1}
    assert "`LIMIT`" in json.loads(checker(root)(json.dumps(reply)))["checker"]


def test_the_edited_line_passes_through_a_redactor(tmp_path):
    class Redact:
        redacts = True

        def __call__(self, call, context):
            result = yield call
            return ToolResult(result.text.replace("hunter2", "***"), exit_code=result.exit_code)

    root = edited(tmp_path, "a.py", "KEY = 'hunter2'\n", "TOKEN = 'hunter2'\n")
    text = checker(root, Redact())('b.py:3: error: Name "KEY" is not defined\n')
    assert "KEY = '***'" in text and "hunter2" not in text
