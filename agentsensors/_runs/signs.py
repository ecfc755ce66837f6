"""Tells which runners may have written a text, without loading their readers."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from functools import cache

# By module of `runners`: how a line starts that only this runner prints. There is one for each part of a
# log that `head`, `tail` or a crash may leave. The module's `read` has the last word.
_SIGNS = {
    "pytest": (
        r"=+ (?:test session starts|FAILURES|ERRORS|short test summary info) =|Test session starts \(",
        r"(?:=+ )?(?:\d+ [a-z]+, ){0,9}(?:\d+ [a-z ]{5,20}?|no tests ran) in \d[\d.]*+ ?s",  # the counts
        r"[.FEsxXRu,-]++ ++\[[ \d]{3}%\]",  # progress under -q
        r"[.FEsxX]*Fatal Python error|INTERNALERROR>",
        # Its reasons not to start.
        r"(?:Import)?Error while loading (?:conftest|plugin)",
        r"ERROR: usage: (?:py\.?test|__main__\.py|python[\d.]* -m pytest)",
        r"ERROR: (?:file or directory not found|Error importing plugin|Missing required plugins)",
        r"ERROR: .{0,400}'minversion' requires",
    ),
    "unittest": (
        r"Ran \d+ tests? in [\d.]+s\n|FAILED \((?:failures|errors)=\d",
        r"={70}\n(?:FAIL|ERROR): \w+ \(|test\w*+ \([\w.]++\) \.\.\.",
    ),
    "sympy": (r"=+ test process starts =|=* ?tests finished: \d+ passed, ",),
    "nextest": (r" Nextest run ID |(?:-{12}|─{12})\n ++Summary \[[ \d.]++s\] \d",),
    "cargo": (r"running \d+ tests?\n|test result: (?:ok|FAILED)\. |error: could not compile `",),
    "go": (
        r"=== RUN  |--- FAIL: ",
        r"(?:ok  |FAIL|\?   )[\t ]++\S++[\t ]++(?:\d++\.\d++s|\(cached\)|\[(?:no test|\w+ failed))",
        r'\{"Time":"[^"]++","Action":',
    ),
    "jest": (
        r" ?(?:PASS|FAIL) ++(?:\S++ ++)?\S+\.[cm]?[jt]sx?(?: \(.*\))?\n",  # a project's name may come first
        r"Test Suites: \d|Tests: {7}\d.{0,80} total",
        r"No tests found, exiting|  ●  process\.exit called|● (?:Validation Error|Unrecognized CLI)",
    ),
    "vitest": (r" (?:RUN|DEV)  v\d+\.\d|⎯+ (?:Failed Tests|Failed Suites|Startup Error) | Test Files  \S",),
    "mocha": (
        r"  \d+ passing \(\d| Exception during run: |Error: No test files found",
        r"\n\n  \w.*+\n(?:    .*+\n){0,5}? {4,40}+✔ ",  # it has no banner: a suite's title, then a tick
        r"\w{0,20}Error\b.*+(?:\n(?!\w*Error).*+){0,50}?\n    at (?:async )?Mocha\.loadFiles",
    ),
    "node": (r"ℹ tests \d| {0,2}+[✔✖] .*\(\d++\.\d++ms\)",),
    "tap": (r"TAP version \d|# tests \d++\n# (?:suites|pass) ",),
    "junit": (
        r"(?:<\?xml[^>]{0,200}+>\s{0,9}+)?"
        r"(?:<!DOCTYPE testsuite|(?:<!DOCTYPE .{0,999}?)?<test(?:suites?|run)[ >])",
    ),
    "json_reports": (  # by the first key of pytest-json-report, of jest and vitest, and of mocha
        r'\{\s{0,9}+"(?:created": ?[\d.]++,\s{0,9}+"duration"|num(?:Failed|Total)TestSuites"'
        r'|stats": ?\{\s{0,9}+"suites")',
    ),
}


@cache
def signs(without: frozenset[str] = frozenset()) -> re.Pattern[str]:
    """Finds a line of any runner but those named. The match's `lastgroup` is the runner's module."""
    each = [f"(?:{'|'.join(own)})(?P<{name}>)" for name, own in _SIGNS.items() if name not in without]
    # No sign is deeply indented or follows so many blank lines, which dismisses most lines at once.
    return re.compile(f"\n(?!   |\n\n\n)(?:{'|'.join(each) or '(?!)'})")
