"""Finds the lines that tell of a failure, in any runner's words, whether or not a reader knows them.

A reader believes its runner's summary. But a log may hold more than that one run: lines of another runner,
of a run whose end is cut off, or behind a prefix that nobody undid. So a green verdict must answer for each.
"""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re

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
_TELLS_OF_FAILURE = re.compile("|".join(_FORMS))
# A test's name may hold any of those words, so the lines that start, pass or skip one do not count.
_NAMES_A_TEST = re.compile(
    r"\s*+(?:[✓✔√○↓▶﹣] |=== [A-Z]++ |--- (?:PASS|SKIP): |ok \d|# Subtest: |(?:PASSED|SKIPPED|XFAIL|XPASS) )"
    r"|.*(?: \.\.\. (?:ok$|skipped |ignored|expected failure)|\] (?:PASSED|SKIPPED|XFAIL|XPASS)\b)"
)
_LINE_LENGTH = 1000


def failure_lines_in(text: str) -> list[str]:
    """The lines of `text` that tell of a failed test, a crash or a broken build."""
    lines, end = [], 0
    text = f"\n{text}\n"
    while found := _CANDIDATE.search(text, end):
        start, end = text.rfind("\n", 0, found.start()) + 1, text.index("\n", found.start())
        line = text[start:end]
        # What is glued to a long line of output stands at its end.
        ends = line if len(line) <= 2 * _LINE_LENGTH else line[:_LINE_LENGTH] + line[-_LINE_LENGTH:]
        if _TELLS_OF_FAILURE.search(ends) and not _NAMES_A_TEST.match(ends):
            lines.append(line)
    return lines
