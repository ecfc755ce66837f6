"""Reads the output of compilers, type checkers and linters, by its shape and not by the tool.

The place comes first for mypy, pyright, flake8, tsc, go, gcc, clang and javac:

    shop/cart.py:12: error: "Order" has no attribute "total"  [attr-defined]

An arrow follows the heading for rustc, clippy and ruff:

    error[E0609]: no field `total` on type `&Order`
      --> src/cart.rs:12:7

Rows follow the file's name for eslint:

    /shop/cart.js
      12:7  error  'total' is not defined  no-undef
"""

import json
import posixpath
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._protocol import ToolResult
from agentsensors._runs.cleaning import streams, with_label
from agentsensors._runs.diagnostics import CheckerRun, Diagnostic, Severity
from agentsensors._runs.model import CompilerOutput, Run
from agentsensors._tools.returns import find_log


class _Layout(NamedTuple):
    """A heading, a line that belongs to it, and the checker, unless the file's suffix has to tell."""

    heading: str
    body: str
    checker: str = ""


_FILE = r"(?P<file>(?:[A-Za-z]:)?[^\s:\"'][^:\"\n]{0,400}?\.[\w+]{1,8})"
_PLACE = rf"{_FILE}[:(](?P<line>\d{{1,9}})(?:[:,](?P<column>\d{{1,9}}))?(?::\d++:\d++)?\)?"
_GO_PLACE = rf"(?=\S{{1,400}}\.go:\d++:\d){_PLACE}"
_SEVERITY = r"(?:fatal )?(?P<severity>error|warning|note|information)(?:\[(?P<code>[\w-]++)\])?"
_TYPESCRIPT = r"(?P<severity>error|warning) (?P<code>TS\d++): (?P<message>.*+)"
_RULE = r"(?P<code>[A-Z]{1,6}\d{1,4}|[a-z]++(?>(?:-[a-z]++)+)(?=:)):? (?:\[\*\] )?(?P<message>.*+)"
# Under --pretty, mypy wraps a message. It ends with the code, above the source and its carets.
_WRAPPED = r"(?:.*+\n(?! |\S++ (?:error|note):)){1,20}?.*+(?<=\])(?=\n {4}.*+\n ++\^)"
# A line of source with carets under it, the carets, or a line of a numbered snippet.
_SNIPPET = r".++\n[ \t]*+[~^][ ~^]*+\n|[ \t]*+[~^][ ~^]*+\n|[ \d]++\|| ++= help: "
_INDENTED = rf"\t|  |{_SNIPPET}"
_SHAPES = (
    _Layout(rf"{_PLACE}: {_TYPESCRIPT}", _INDENTED, "tsc"),
    _Layout(rf"{_PLACE} - {_TYPESCRIPT}", r"[ \t\n]|\d++[ \n]|\.\.\.", "tsc"),  # --pretty has blank lines
    _Layout(rf" *+{_PLACE} - {_SEVERITY}: (?P<message>.*+)", _INDENTED, "pyright"),
    _Layout(rf"{_PLACE}: {_SEVERITY}:(?: |(?=\n))(?P<message>{_WRAPPED}|.*+)", _INDENTED),
    # Without a severity, only the suffix and a column tell a heading from a logger's line.
    _Layout(rf"(?=.{{1,400}}\.pyi?:\d++:\d){_PLACE}: {_RULE}", _SNIPPET, "ruff"),
    _Layout(rf"{_GO_PLACE}: (?P<message>\S.*) \((?P<code>[a-z]\w++)\)(?=\n)", _SNIPPET, "golangci"),
    _Layout(rf"(?:vet: )?{_GO_PLACE}: (?P<message>\S.*+)", r"\t"),
    _Layout(rf"{_SEVERITY}: (?P<message>.*+)\n *+--> {_PLACE}", r"."),
    _Layout(rf"{_RULE}\n *+--> {_PLACE}", r".", "ruff"),
    _Layout(
        r" ++(?P<line>\d{1,9}):(?P<column>\d{1,9}) ++(?P<severity>error|warning)  ++"
        r"(?P<message>\S++(?: \S++)*)(?:  ++(?P<code>\S++))?(?=\n)",
        r"(?!)",
        "eslint",
    ),
)
# Every heading matches this, which spares most texts and most lines the search for each shape.
_MAY_BE_HEADING = re.compile(r"\n(?:(?:vet: |[A-Z]:)?[^:\n]{0,420}+(?::\d|(?<=\d\)):)|.*+\n *+--> )")
# What stands above a heading: a file's name alone, or gcc's way to the place.
_FILE_ALONE = re.compile(r"(?:[A-Za-z]:)?[^\s:][^:\n]{0,400}\.\w{1,8}(?=\n ++\S*\d:\d)")
_LEAD_IN = re.compile(
    r"(?:(?:\S++ (?:note: )?(?:In|At) .*:|(?:In file included| ++) ?from \S++|\S++ {3}required .*+)\n){0,50}"
)
# The rule at the end of a message, as mypy, gcc and pyright put it, or at its start, as javac does.
_CODE = r"(?m)(?:  ?\[([a-z][\w-]++|-W[^\]\s]++)\]| \((report\w++)\))$|^\[([a-z-]++)\] "
# What tells two findings with one heading apart: rustc's label, javac's symbol, or tsc's first reason.
_DETAIL = (
    r"\n[ \d]*+\|[ |_-]*+\^++[ -]*+(?!help:)(\w.*+)|\n  symbol: ++(.*+)|\A.*+\n  ([A-Z].*+)(?!\n[ \t]*+[~^])"
)
# The checkers that print alike, by suffix or by shape. The first stands unless the command names another.
_ALIKE = {
    ".py": ("mypy",),
    ".pyi": ("mypy",),
    ".rs": ("cargo build", "cargo clippy", "cargo test"),
    ".go": ("go build", "go vet", "go test"),
    ".java": ("javac",),
    "ruff": ("ruff", "flake8"),
}
_SEVERITIES: dict[str, Severity] = {"warning": "warning", "note": "note", "information": "note"}

# A command that starts a checker. The name of the group that matches is the checker's.
_STARTS_CHECKER = (
    r"(?:\S*/)?(?:(?:python[\d.]*+ -m|npx|yarn|pnpm) )?(?:(?P<mypy>d?mypy)|(?P<pyright>(?:based)?pyright)"
    r"|(?P<ruff>ruff check)|(?P<flake8>flake8)|(?P<tsc>(?:vue-)?tsc)|(?P<eslint>eslint)|(?P<javac>javac)"
    r"|(?P<golangci>golangci-lint run)"
    r"|(?P<cc>(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?:-\d++)?)|(?P<go_build>go (?:build|install|run))"
    r"|(?P<go_vet>go vet)|(?P<go_test>go test)|(?P<cargo_build>rustc|cargo (?:\+\S++ )?(?:build|check|run))"
    r"|(?P<cargo_clippy>cargo (?:\+\S++ )?clippy)|(?P<cargo_test>cargo (?:\+\S++ )?(?:test|nextest)))"
    r"(?!\S)(?!.* --(?:version|help|explain|showConfig)\b)"
)
# Any other program that we do not know may run checkers, but these only fetch or install.
_FETCHES = r"(?:git|gh|curl|wget|pip[\d.]*|conda|apt-get|source)\b"
_SCRIPT_BANNER = r"(?m)(?:^>|\$|&&) ([^&\n]*+)"  # npm, yarn and mise print what they run
_SOME_RULES = r" --(?:select|ignore|rule|quiet|disable-error-code)(?![\w-])"
# Its findings go to a file, and a later command hides its exit code.
_HIDES_OUTPUT = r"> ?[^&\s][^\n;|]{0,400}+(?:;|\|\|)"
_PICKS_LINES = r"(?<!\|)\|&? *+(?:[ef]?grep|rg|sed|awk|cut|sort|uniq|wc|jq)\b"
_KEEPS_AN_END = r"\|&? *+(?:head|tail)\b(?: ++(?:-n ?|--lines[= ]|-)(\d{1,9}))?"
_GAVE_UP = (
    r"errors prevented further checking|too many errors|only showing the first|compilation terminated"
    r"|\d (?:characters|chars|tokens|lines|bytes) (?:truncated|elided)"
)
_TROUBLE = r"(?i)(?<!\b0 )\berror|not found|no such file|no module named|traceback|\bfailed\b"


def read_checker_run(
    result: ToolResult, effects: Effects, test_run: Run | None = None, tool: str = ""
) -> CheckerRun | None:
    """The checker's run in the result of a call with these effects, or `None` if it holds none.

    Lines that a search picked, or that a file holds, are no run. A script that succeeds without
    diagnostics is a clean run of no known checker.

    Args:
        result: The result as the tool gave it.
        effects: What the call does.
        test_run: The test run in the result. What its tests printed is not read.
        tool: The tool's name, which stands for the command if the call has none.
    """
    line = "\n".join(effects.commands)
    if effects.picks_lines or re.search(_PICKS_LINES, line):
        return None
    started = {}
    for step in effects.steps:
        command = " ".join(step.words)
        is_script = step.runs_tests or (
            step.may_write and not step.writes and not re.match(_FETCHES, command)
        )
        if is_script or re.match(_STARTS_CHECKER, command):
            started[command] = step.folder
    if not _scope(started) and ((line and not started) or set(effects.reads) - set(effects.writes)):
        return None
    log = find_log(result)
    text = log.text
    if test_run:
        compiled = [note for note in test_run.notes if isinstance(note, CompilerOutput)]
        text = "\n\n".join([*compiled, test_run.other_output])
    scope = _scope([*re.findall(_SCRIPT_BANNER, text[:2000]), *started])
    diagnostics, other = read_diagnostics(text, scope)
    if log.exit_code or result.is_error or re.search(_TROUBLE, other):
        # Only a checker that reported is sure to have run, and the compiler of tests that ran.
        has_compiled = test_run and test_run.verdict == "failed"
        ran = {one.checker for one in diagnostics} | {name for name in scope if has_compiled and " " in name}
        if not ran:
            return None
        scope = {name: paths for name, paths in scope.items() if name in ran or name.endswith(" build")}
    if log.other_fields:
        other += f"\nOther fields of the result: {json.dumps(log.other_fields, ensure_ascii=False)}"
    return CheckerRun(
        diagnostics=tuple(diagnostics),
        other_output=other,
        exit_code=log.exit_code,
        command=" && ".join(" ".join(_without_flags(one)) for one in started) or tool,
        folder=posixpath.normpath(next(iter(started.values()), ".")),
        scope={one.checker: (".",) for one in diagnostics} | scope,
        partial=_is_partial(line, log.text),
    )


def _scope(commands: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The paths that each checker among the commands is given."""
    scope: dict[str, tuple[str, ...]] = {}
    for command in commands:
        if found := re.match(_STARTS_CHECKER, command):
            name = str(found.lastgroup).replace("_", " ")
            operands = _without_flags(command[found.end() :]) or ["."]
            if re.search(_SOME_RULES, command):
                operands = []
            paths = tuple(posixpath.normpath(one.replace("/...", "")) for one in operands)
            scope[name] = scope.get(name, ()) + paths
            if " " in name:  # `go vet` and `cargo test` compile the code first
                scope.setdefault(f"{name.split()[0]} build", paths)
    return scope


def _without_flags(command: str) -> list[str]:
    return [word for word in command.partition(" -- ")[0].split() if not word.startswith("-")]


def _is_partial(line: str, text: str) -> bool:
    """Whether the checker gave up, or `head`, `tail` or a redirection may have kept findings from us."""
    if re.search(_HIDES_OUTPUT, line) and not _MAY_BE_HEADING.search(f"\n{text}"):
        return True
    limits = [int(count or 10) for count in re.findall(_KEEPS_AN_END, line)]
    return any(text.count("\n") + 1 >= limit for limit in limits) or re.search(_GAVE_UP, text) is not None


def read_diagnostics(text: str, named: Collection[str] = ()) -> tuple[list[Diagnostic], str]:
    """The diagnostics in `text`, and the lines that belong to none.

    Args:
        text: The output as it came, with any colour and line prefixes.
        named: The checkers that are known to have run, which tells apart those that print alike.
    """
    read = {label: _read_stream(f"\n{stream}\n", named) for label, stream in streams(text).items()}
    diagnostics = [(label, one) for label, (found, _) in read.items() for one in found]
    other = "\n".join(with_label(label, rest) for label, (_, rest) in read.items() if rest)
    if len(dict(diagnostics)) < 2:
        return [one for _, one in diagnostics], other
    # A path means nothing without its package.
    return [
        attrs.evolve(one, file=f"{label} {one.file}", text=f"{label} {one.text}")
        for label, one in diagnostics
    ], other


def _read_stream(text: str, named: Collection[str]) -> tuple[list[Diagnostic], str]:
    if not _MAY_BE_HEADING.search(text):
        return [], text.strip("\n")
    diagnostics, other = [], []
    start, file = 1, ""
    while start < len(text):
        end = text.index("\n", start)
        if found := _heading_at(text, start, file):
            shape, heading = found
            end = _end_of_body(text, shape, heading)
            diagnostics.append(_diagnostic(shape, heading, text[start:end].rstrip(), file, named))
            if text.startswith("\n\n", end):  # the blank line that parts it from the next
                end += 1
        elif _FILE_ALONE.match(text, start) and _heading_at(text, end + 1, text[start:end]):
            file = text[start:end]
        else:
            other.append(text[start:end])
        start = end + 1
    return diagnostics, "\n".join(other).strip("\n")


def _heading_at(text: str, start: int, file: str) -> tuple[_Layout, re.Match[str]] | None:
    """The heading on the line at `start` or below its lead-in. A row of eslint's needs a `file` above it."""
    if lead_in := _LEAD_IN.match(text, start):
        start = lead_in.end()
    if _MAY_BE_HEADING.match(text, start - 1):
        for shape in _SHAPES:
            if (heading := re.compile(shape.heading).match(text, start)) and (
                file or shape.checker != "eslint"
            ):
                return shape, heading
    return None


def _end_of_body(text: str, shape: _Layout, heading: re.Match[str]) -> int:
    """Where the last line ends that belongs to a heading. The notes that follow it are part of it."""
    end = text.index("\n", heading.end())
    while end + 1 < len(text):
        if found := _heading_at(text, end + 1, ""):
            note = found[1]
            if note.groupdict().get("severity") != "note" or found[0] is not shape:
                break
            # In Python, a note on another line stands by itself, as a revealed type does.
            if ".py" in note["file"] and note.group("file", "line") != heading.group("file", "line"):
                break
            end = note.start()
        elif not re.compile(shape.body).match(text, end + 1):
            break
        end = text.index("\n", end + 1)
    return end


def _diagnostic(
    shape: _Layout, heading: re.Match[str], text: str, file: str, named: Collection[str]
) -> Diagnostic:
    fields = heading.groupdict("")
    message, code = fields["message"].replace("\n", " ").strip(), fields.get("code", "")
    if not code and (found := re.search(_CODE, message) or re.search(_CODE, text)):
        code, message = found[found.lastindex or 0], message.replace(found[0], "")
    if detail := re.search(_DETAIL, text):
        message = f"{message.rstrip('.:')}: {detail[detail.lastindex or 0]}"
    if "file" not in fields:
        text = f"{file} {' '.join(text.split())}"
    file = fields.get("file", file).replace("\\", "/").removeprefix("./")
    alike = _ALIKE.get(shape.checker or posixpath.splitext(file)[1], (shape.checker or "cc",))
    checker = next((name for name in reversed(alike) if name in named), alike[0])
    severity = _SEVERITIES.get(fields.get("severity", ""), "error")
    column = int(fields["column"] or 0) or None
    return Diagnostic(checker, file, int(fields["line"]), column, severity, code, message, text)
