"""Tells which runners may have written a text, and which of its lines tell of a failure, without a reader.

A reader believes its runner's summary. But a log may hold more than that one run: lines of another runner,
of a run whose end is cut off, or behind a prefix that nobody undid. So a green verdict must answer for each
line that tells of a failure.
"""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from functools import cache

# By reader: how a line starts that only this runner prints. There is one for each part of a
# log that `head`, `tail` or a crash may leave. The reader has the last word.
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


# Every form below holds one of these, which spares most lines the full search.
_CANDIDATE = re.compile(
    r"[Ff]ail|rror|not ok|panic|dumped|[✖✕✗✘×●]|FAIL|ERROR|E   |[FE][.FEsxX]*+(?:\n| ++\[)"
)
# No form needs the start of a line, since a prefix or a test's unfinished line may stand before it.
_FORMS = (
    # The word in capitals, but not as part of XFAIL or of a constant's name.
    r"(?<![A-Z_])(?:SUB)?FAIL(?:ED|URES?)?(?![\w=]|:? ++0\b)",
    # A count that is not zero, as in "2 failed, 1 passed". A sentence such as "after 3 failed attempts"
    # goes on where a summary stops.
    r"(?<!\w)(?<!\d\.)[1-9]\d*+ (?:(?:tests?|specs?|suites?) )?fail(?:ed|ing|ures?|s)?"
    r"(?:$|[,;.)]| [(|]| in \d| out of )",
    # The same behind a label, as in "Failures: 2" and "# fail 2"; then the counts of errors.
    r"(?:\b(?<!expected )(?:[Ff]ailures|Errors)(?:: ++|=\"?)|(?:^|[,-] )\s*+Failed: ++|[#ℹ] fail ++)[1-9]",
    r"\b[1-9]\d*+ errors? in \d++\.\d++s|  Errors  [1-9]",
    # The mark of one failed test in TAP and in JavaScript's runners. eslint puts one before its warnings too.
    r"not ok \d|(?:[✖✕✗✘]|(?<!\w )×) (?!\d+ problems? \(0 errors)|● (?:.* › |Test suite failed)",
    # The same in JUnit XML and in `go test -json`.
    r"<failure[ >/]|<error[ >/]|\"Action\":\"fail\"",
    # pytest's and unittest's: the line of an assertion, an error outside a test, a letter among the dots.
    r"(?:^|(?<=[:|>\]\dZ] )|(?<=\.\.))E {3,}+\S",
    r"\.\.\. ERROR$|ERROR:? (?:\S+\.py\b(?!:\d)|\w+ \(\w+\.[\w.]+\))|::\S+ ERROR\b|= ERRORS =",
    r"(?:^|\.py )[.sxX]*+[FE][.FEsxX]*+(?: ++\[ *\d+%\]|(?<=[. ].)|(?<=\.))$",
    # A crash, or code that does not compile.
    r"(?<![\w:])panic: |' (?:\(\d+\) )?panicked at |Fatal Python error|\(core dumped\)"
    r"|error: could not compile",
)
_TELLS_OF_FAILURE = "|".join(_FORMS)
# A test's name may hold any of those words, so the lines that start, pass or skip one do not count.
_NAMES_A_TEST = (
    r"\s*+(?:[✓✔√○↓▶﹣] |=== [A-Z]++ |--- (?:PASS|SKIP): |ok \d|# Subtest: |(?:PASSED|SKIPPED|XFAIL|XPASS) )"
    r"|.*(?: \.\.\. (?:ok$|skipped |ignored|expected failure)|\] (?:PASSED|SKIPPED|XFAIL|XPASS)\b)"
)
_LINE_LENGTH = 1000


@cache
def signs(without: frozenset[str] = frozenset()) -> re.Pattern[str]:
    """Finds a line of any runner but those named. The match's `lastgroup` names its reader."""
    each = [f"(?:{'|'.join(own)})(?P<{name}>)" for name, own in _SIGNS.items() if name not in without]
    # No sign is deeply indented or follows so many blank lines, which dismisses most lines at once.
    return re.compile(f"\n(?!   |\n\n\n)(?:{'|'.join(each) or '(?!)'})")


def failure_lines_in(text: str) -> list[str]:
    """The lines of `text` that tell of a failed test, a crash or a broken build."""
    lines, end = [], 0
    text = f"\n{text}\n"
    while found := _CANDIDATE.search(text, end):
        start, end = text.rfind("\n", 0, found.start()) + 1, text.index("\n", found.start())
        line = text[start:end]
        ends = line[:_LINE_LENGTH] + line[_LINE_LENGTH:][-_LINE_LENGTH:]  # a mark may be glued to a long line
        if re.search(_TELLS_OF_FAILURE, ends) and not re.match(_NAMES_A_TEST, ends):
            lines.append(line)
    return lines
