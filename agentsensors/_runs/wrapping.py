"""Joins the lines that a terminal broke at its edge, as in a log read from tmux or pasted from a screen.

No line of such a text is wider than the edge. But runners also fill lines to the width on purpose, so a full
line is joined to the next only if that one does not start the way that lines of their own do.
"""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from itertools import pairwise

_MAX_LENGTH = 1 << 20  # more than a screen's history holds
_USUAL_WIDTHS = (60, 72, 80, 100, 120, 132, 160, 200)
# A ruled title, or a progress line with its percentage at the edge.
_FULL_BY_DESIGN = re.compile(r"([-=_!⎯―*#]).*\1$|.*(?:%\]|\d/\d++\]|\[OK\]|\[FAIL\])$")
_LINE_START = re.compile(
    r"$|\s\s|\t|[-=_!⎯]{3}"  # blank, indented or ruled
    r"| ?[-+E>#ℹ✔✖✓×❯▶](?: |$)| at "  # a runner's mark, a diff's sign or a frame
    r"|(?:SUB)?FAIL|ERROR|PASS|SKIP|XFAIL|XPASS|(?:ok|not ok|test) |\d+ (?:passed|failed|errors?|skipped)\b"
    r"|(?:cachedir|rootdir|configfile|testpaths|plugins): |collect(?:ed|ing) "  # pytest's header
    r"|\S+\.\w{1,4}(?::\d+:|::)|\S+\.py [.FEsx]"  # a place in a file, or a test file's progress
)


def unwrapped(text: str) -> str:
    """The text with each broken line whole again. One that shows no edge is returned as it is."""
    if len(text) > _MAX_LENGTH:
        return text
    lines = text.split("\n")
    width = max(map(len, lines))
    is_padded = 2 * text.count(" \n") > len(lines) - lines.count("")
    if is_padded or width < _USUAL_WIDTHS[0]:
        return text
    broken: set[int] = set()
    for index, (line, rest) in enumerate(pairwise(lines)):
        # Between two full rows of a long line, as of JSON, there is no telling how a row starts.
        if len(line) == width and (_continues(line, rest) or (len(rest) == width and index - 1 in broken)):
            broken.add(index)
    # Some line is always the longest, so it takes several unlike ones to show an edge, unless the runner
    # has drawn a rule up to it.
    shapes = {re.sub(r"\d", "0", lines[index]) for index in broken}
    is_ruled = any(len(line) == width and line.startswith("===") for line in lines)
    if len(shapes) < (1 if is_ruled else 2 if width in _USUAL_WIDTHS else 4):
        return text
    return "".join(line if index in broken else line + "\n" for index, line in enumerate(lines))[:-1]


def _continues(line: str, rest: str) -> bool:
    if rest and line[-1] in "-=_ " and not rest.strip(line[-1]):
        return True  # the end of a ruled line
    if line.endswith(" ") and rest.startswith(" ") and rest.endswith("%]"):
        return True
    is_same_kind = line[:6] == rest[:6]  # as two rows of a table or of a log are
    return not (is_same_kind or _FULL_BY_DESIGN.match(line.rstrip()) or _LINE_START.match(rest))
