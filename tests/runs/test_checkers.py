"""What real checkers print, and which calls count as their runs."""

from pathlib import Path

import pytest

from agentsensors import Pipeline, ToolCall, ToolResult
from agentsensors._runs.checkers import read_diagnostics
from agentsensors._runs.diagnostics import compare
from tests.runs.support import DATA, RUNS, each_line

OUTPUTS = {path.stem: path.read_text() for path in sorted(Path(DATA, "checkers").glob("*.txt"))}
# The lines of all diagnostics, then the first error's code and message, and the end of the other output.
EXPECTED = {
    "mypy": ([9, 13, 13, 17, 18, 18], 'attr-defined "Order" has no attribute "total"', "source file)"),
    "mypy-pretty": ([9, 13, 13, 17, 18, 18], 'attr-defined "Order" has no attribute "total"', "source file)"),
    "pyright": (
        [9, 13, 13, 17, 18, 18, 18, 18],
        'reportAttributeAccessIssue Cannot access attribute "total" for class "Order"',
        "1 information",
    ),
    "ruff": ([1, 13, 17, 18], "F401 `os` imported but unused", "`--fix`."),
    "ruff-colour": ([1, 13, 17, 18], "F401 `os` imported but unused", "`--fix`."),
    "ruff-concise": ([1, 13, 17, 18], "F401 `os` imported but unused", "`--fix`."),
    "ruff-syntax": (
        [1, 1],
        "invalid-syntax Expected a parameter or the end of the parameter list",
        "errors.",
    ),
    "flake8": ([1, 13, 17, 18], "F401 'os' imported but unused", ""),
    "tsc": ([2, 3, 4, 5], "TS2339 Property 'total' does not exist on type 'Order'.", "> tsc"),
    "tsc-pretty": ([2, 3, 4, 5], "TS2339 Property 'total' does not exist on type 'Order'.", "cart.ts:2"),
    "eslint": ([1, 2, 3, 1], "no-undef 'total' is not defined", "(3 errors, 1 warning)"),
    "cargo": ([1, 3, 4, 5, 6], "E0609 no field `total` on type `&Order`: unknown field", "emitted"),
    "cargo-short": ([1, 3, 4, 5, 6], "E0609 no field `total` on type `&Order`: unknown field", "emitted"),
    "clippy": ([1, 1, 1], "unneeded `return` statement", "s"),
    "go-build": ([5, 6, 7], "order.Total undefined (type Order has no field or method Total)", "# shop"),
    "go-vet": ([5], "order.Total undefined (type Order has no field or method Total)", "# shop"),
    "go-vet-findings": ([5], "fmt.Printf format %s has arg n of wrong type int", ""),
    "gcc": ([2, 2, 4, 4, 2, 5], "\u2018struct order\u2019 has no member named \u2018total\u2019", "Error 1"),
    "clang": ([2, 4, 4], "no member named 'total' in 'struct order'", "3 errors generated."),
    "javac": ([3, 4, 4, 5], "cannot find symbol: variable total", "4 errors"),
}


def run_of(command, text, exit_code=1, tool="bash"):
    runs = []

    def observer(call, context):
        result = yield call
        runs.append(context.checker_run(result))
        return result

    dispatch = Pipeline(observer).wrap(lambda call: ToolResult(text, exit_code=exit_code))
    dispatch(ToolCall(tool, {"command": command} if command else {}))
    return runs[0]


@pytest.mark.parametrize("name", EXPECTED)
def test_real_output_is_read(name):
    lines, message, ending = EXPECTED[name]
    diagnostics, other = read_diagnostics(OUTPUTS[name])
    first = next((one for one in diagnostics if one.severity == "error"), diagnostics[0])
    assert [one.line for one in diagnostics] == lines
    assert first.key[1] == message
    assert other.endswith(ending)
    assert "|" not in other and "^" not in other


@pytest.mark.parametrize(
    "decorate",
    [
        each_line(lambda line: f"{line}\r"),
        each_line(lambda line: f"2026-03-01T10:11:12.1234567Z {line}"),
        lambda text: "\ufeff" + text.rstrip("\n"),
    ],
)
def test_line_ends_and_prefixes_change_nothing(decorate):
    changed = [
        name for name, text in OUTPUTS.items() if read_diagnostics(decorate(text)) != read_diagnostics(text)
    ]
    assert changed == []


@pytest.mark.parametrize("name", EXPECTED)
def test_a_tail_gives_no_wrong_diagnostic(name):
    lines = OUTPUTS[name].splitlines(keepends=True)
    whole = {(one.file, one.line) for one in read_diagnostics(OUTPUTS[name])[0]}
    for start in range(len(lines)):
        cut = read_diagnostics("".join(lines[start:]))[0]
        assert {(one.file, one.line) for one in cut if one.severity != "note"} <= whole


def test_one_heading_with_two_labels_is_two_messages():
    assert len({one.message for one in read_diagnostics(OUTPUTS["cargo"])[0] if one.code == "E0308"}) == 2


def test_the_next_commands_output_is_no_part_of_a_diagnostic():
    assert read_diagnostics(OUTPUTS["flake8"] + "   12 cart.py\n M tax.py\n")[1] == "   12 cart.py\n M tax.py"


@pytest.mark.parametrize(
    ("command", "checkers"),
    [
        ("python -m mypy cart.py 2>&1 | tail -40", ("mypy",)),
        ("make lint", ("mypy",)),
        ("./ci.sh > out.log; cat out.log", ("mypy",)),
        ("cat mypy.log", None),
        ("grep -rn error mypy.log", None),
        ("mypy cart.py | grep total", None),
        ("git show HEAD:lint.txt", None),
        ("python setup.py --version; cat saved.log", None),
    ],
)
def test_only_a_call_that_may_start_a_checker_is_its_run(command, checkers):
    run = run_of(command, OUTPUTS["mypy"])
    assert (run and tuple(run.scope)) == checkers


@pytest.mark.parametrize(
    "text",
    ["app.py:12: UserWarning: old\n", "2026/03/01 main.go:12: started\n", "12:30:01 error  no route\n"],
)
def test_log_lines_are_no_diagnostics(text):
    assert read_diagnostics(text)[0] == []


def test_what_tests_print_is_not_read_but_what_stops_them_compiling_is():
    printed = RUNS["pytest-default"].replace(
        "pricing.py:7: KeyError\n", f"pricing.py:7: KeyError\n{OUTPUTS['mypy']}"
    )
    assert run_of("python -m pytest", printed) is None
    assert run_of("cargo test", OUTPUTS["cargo"], 101).errors[0].checker == "cargo test"


@pytest.mark.parametrize(
    ("first", "name", "then", "text", "exit_code", "is_fixed"),
    [
        ("npx tsc", "tsc", "tsc --noEmit", "", 0, True),
        ("npx tsc", "tsc", "npm run check", "> shop@1.0.0 check\n> tsc\n", 0, True),
        ("npx tsc", "tsc", "cd /srv/shop && npx tsc | head -20", "", 0, True),
        ("make", "gcc", "make -j4", "cc -c cart.c\n", 0, True),
        ("mypy cart.py", "mypy", "mypy .", "Success: no issues found\n", 0, True),
        ("cargo check", "cargo", "cargo test", RUNS["cargo-default"], 101, True),
        ("mypy cart.py", "mypy", "mypy tax.py", "Success: no issues found\n", 0, False),
        ("mypy cart.py", "mypy", "ruff check", "All checks passed!\n", 0, False),
        ("mypy cart.py", "mypy", "mypy cart.py", OUTPUTS["mypy-syntax"], 2, False),
        ("ruff check", "ruff", "ruff check --select I .", "All checks passed!\n", 0, False),
        ("mypy . && ruff check", "ruff", "mypy . && ruff check", OUTPUTS["mypy"], 1, False),
        ("cd web && tsc", "tsc", "cd api && tsc", "", 0, False),
        ("npx tsc", "tsc", "npx tsc > out.log; echo done", "done\n", 0, False),
        ("cargo check", "cargo", "cargo check 2>&1 | head -1", "    Checking shop\n", 0, False),
        ("cargo test", "cargo", "cargo build", "", 0, False),
        ("make", "gcc", "make clean", "rm cart.o\n", 0, False),
    ],
)
def test_an_error_is_fixed_only_by_a_run_that_checked_for_it(first, name, then, text, exit_code, is_fixed):
    before = compare([], run_of(first, OUTPUTS[name]))
    after = compare(before.known, run_of(then, text, exit_code))
    assert before.new
    assert after.fixed == (len(before.new) if is_fixed else 0)
    assert is_fixed or all(entry in after.known for entry in before.known)


def test_a_checker_that_did_not_start_is_no_clean_run():
    assert run_of("tsc | tail -5", "sh: tsc: command not found\n", 0) is None


def test_a_users_own_tool_clears_what_it_reported():
    known = compare([], run_of("", OUTPUTS["tsc"], tool="typecheck")).known
    assert compare(known, run_of("", "", 0, tool="deploy")).known == known
    assert compare(known, run_of("", "", 0, tool="typecheck")).known == []


def test_an_error_that_moved_is_left_and_a_further_copy_is_new():
    def again(line):
        return f'cart.py:{line}: error: Name "f" already defined on line {line - 5}  [no-redef]\n'

    known = compare([], run_of("mypy .", again(10))).known
    comparison = compare(known, run_of("mypy .", again(13) + again(40)))
    assert ([one.line for one in comparison.left], [one.line for one in comparison.new]) == ([13], [40])


def test_the_label_of_a_package_stays_with_its_paths():
    text = "".join(f"[{name}] src/a.ts(1,2): error TS1: no\n" for name in ("web", "api"))
    assert [one.file for one in read_diagnostics(text)[0]] == ["[web] src/a.ts", "[api] src/a.ts"]


def test_a_linter_behind_a_task_runner_is_not_cleared_by_the_compiler():
    text = (
        "[lint:go] $ golangci-lint run ./...\n[lint:fmt] Finished\n"
        "[lint:go] cart.go:9:2: Errors unhandled (gosec)\n[lint:go] \tos.Remove(name)\n[lint:go] \t^\n"
    )
    run = run_of("mise run lint", text)
    assert list(map(str, run.errors)) == ["cart.go:9: gosec Errors unhandled"]
    known = compare([], run).known
    assert compare(known, run_of("go build ./...", "", 0)).known == known
    assert compare(known, run_of("git add -A && mise run lint", "0 issues.\n", 0)).known == []
