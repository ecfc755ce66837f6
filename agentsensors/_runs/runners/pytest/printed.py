"""What tests that did not fail printed: kept for the report, and not mistaken for failures."""

import re

from agentsensors._runs.outcomes import printed_by
from agentsensors._runs.runners.pytest.sessions import EXPECTED, Session, sessions
from agentsensors._runs.runners.spans import blocks

_TITLE = re.compile(r"\n_++ (?!_ )(.+) _++(?=\n)")
_CAPTURED = re.compile(r"\n-++ Captured .* -++(?=\n)")
_INNER_SESSION = re.compile(r"= test session starts =(?s:.{0,50000}?)\n=++ \d.* in [\d.]++s.*+")
_LOOKALIKE = re.compile(r"(?:FAILED|ERROR) [^\s:]++::.*+|::\S++ (?:FAILED|ERROR)\b")
# A test's id above a warning or after its duration, and the packed lines of our own plugin.
_NAMING = re.compile(r"\n(?:(?:[\d.]++s \w++ ++)?[^\s:]++::|@).*+")
# pytest shows no percentage when it does not capture, so the last test leaves a bare mark.
_ENDS_UNCAPTURED = re.compile(r"(?:[.sxX]|PASSED|SKIPPED|XFAIL|XPASS)\n*+\Z")


def passing_output(text: str, session: Session) -> list[str]:
    """The note for the section that -rP and -rA add."""
    passes = "".join(text[part.start : part.end] for part in session.sections if part.title == "PASSES")
    return printed_by({title[1]: _CAPTURED.sub("", body) for title, body in blocks(passes, _TITLE)})


def without_expected(text: str) -> str:
    """Takes out the sections on tests that did not fail, and what tests print in pytest's words under -s."""
    kept, position = [], 0
    for session in sessions(text):
        if session.counts is None:
            continue
        opening, *later = session.sections
        progress = text[opening.start : opening.end]
        # Without a banner, there is no telling a test's print from the end of an earlier run.
        if session.has_banner and "passed" in session.counts and _ENDS_UNCAPTURED.search(progress[-20:]):
            progress = _LOOKALIKE.sub("", _INNER_SESSION.sub("", progress))
        kept += [text[position : opening.start], progress]
        kept += [_NAMING.sub("", text[part.start : part.end]) for part in later if part.title not in EXPECTED]
        position = session.sections[-1].end
    return "".join([*kept, text[position:]])
