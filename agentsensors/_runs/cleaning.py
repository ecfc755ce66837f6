"""Undoes what terminals, CI and task runners do to a log.

A terminal adds colour, redraws lines, and pads them. CI and docker put a prefix before each line. Where the
prefix names a package or a service, several commands ran at once and their lines are interleaved, so each
becomes a stream of its own.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from agentsensors._runs.signs import signs

# `re.sub` and `split` hold every piece of their result at once, which takes many times the text's size.
_CHUNK = 1 << 20

_COLOUR = r"\x1b\[[0-9;]*+m"
# A control sequence, a hyperlink or title, a choice of character set, or a one-letter command (ECMA-48).
ESCAPE = r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]?|\][^\x07\x1b\n]*+\x07?|[()][0-B]|[=>78M\\])?"
_CURSOR_UP = r"\x1b\[(\d{0,2})[AF]"
_ERASE_LINE = r"\x1b\[(?:2K|(?<=\r..)0?K)"
_TO_FIRST_COLUMN = r"\x1b\[[01]?G"
# In XML a carriage return ends a line, and to redraw the line would erase the tag before it.
_RETURN_IN_XML = r"<(?:system-out|system-err|failure|error)\b[^\r\n]{0,9999}+\r(?!\n)"
# Unused control characters stand for these two moves of the cursor once all escapes are gone.
_UP, _ERASE = "\x1e", "\x1f"
# A line that was copied from a web page has only no-break spaces. Elsewhere, and after a digit, as in a
# formatted amount, one may be the very difference that a test found.
_COPIED_LINE = r"(?m)^ *+(?=(?>[^\n ]*?(?<!\d)\xa0){2})[^\n ]++$"


_PADDED_END = r"\n(?<=[ \t]\n)"  # splitting only at these is much faster than at every line
_SAMPLE = 2000
_MAX_NESTING = 3  # CI stamps what docker has already prefixed
_MAX_LABELS = 500  # beyond this, they number the lines

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_STAMP = rf"(?:\d{{4}}-\d\d-\d\d[T ])?{_TIME}"
# The one group of each is the label, which tells whose line it is.
_PREFIXES = (
    rf"([^\t\n]{{1,99}}+)\t[^\t\n]{{1,99}}+\t\ufeff?{_STAMP}",  # gh run view: job, step, time
    rf"(){_STAMP}(?: \d\d[OE]\+?| std(?:out|err) [FP])?",  # GitHub, GitLab, containerd
    rf"()\[{_STAMP}\]",  # Jenkins
    rf"()[A-Z][a-z][a-z] [ \d]\d {_TIME}",  # ts
    r"([A-Za-z][\w.-]{0,80}+) {1,40}+\|",  # docker compose, foreman
    r"(#\d{1,4}) \d{1,6}\.\d{1,3}",  # docker build
    r"(\[(?!gw\d)[\w./@:-]{1,80}\]):?",  # concurrently, yarn, mise and kubectl, but not xdist
    r"([\w./@-]{1,80}+[: ](?:test|lint|build|typecheck)(?:[:-][\w:-]{0,40}\w)?"  # turbo, pnpm
    r"|@[\w.-]{1,40}+/[\w.-]{1,40}+):",  # lerna
)
_ANY_PREFIX = "\n(?:" + "|".join(_PREFIXES) + r")(?: |(?=\n)|\Z)"
_DIAGNOSTIC = r"(?m)^\S++(?<=[\d)]:) (?:error|warning)\b|^\S+:\d++:\d++: "
_MARGIN = r"(?m)^[ \t]*+(?=\S)"


def clean(text: str) -> str:
    """The text as a wide terminal would show it, without colour or spaces at the ends of lines."""
    text = without_escapes(text.removeprefix("\ufeff"))
    if "\xa0" in text:
        text = re.sub(_COPIED_LINE, lambda line: line[0].replace("\xa0", " "), text)
    pieces = (re.split(_PADDED_END, text[chunk]) for chunk in chunks(text))
    return "".join("\n".join(piece.rstrip(" \t") for piece in chunk) for chunk in pieces)


def without_escapes(text: str) -> str:
    """The text without colour, and with only the last state of each line that was redrawn."""
    if "\x1b" not in text and "\r" not in text:
        return text
    ends_lines = re.search(_RETURN_IN_XML, text) is not None or ("\n" not in text and text.count("\r") > 1)
    return "".join(_as_shown(text[chunk], ends_lines) for chunk in chunks(text))


def chunks(text: str, length: int = _CHUNK) -> Iterator[slice]:
    """The text's pieces of whole lines, each of about `length` characters."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + length) + 1 or len(text)
        yield slice(start, end)
        start = end


def _as_shown(text: str, return_ends_lines: bool) -> str:
    text = re.sub(_COLOUR, "", text)
    if "\x1b" in text:  # rarer than colour, and slower to undo
        text = re.sub(_CURSOR_UP, lambda found: f"\r{_UP * int(found[1] or 1)}{_ERASE}", text)
        text = re.sub(ESCAPE, "", re.sub(_ERASE_LINE, f"\r{_ERASE}", re.sub(_TO_FIRST_COLUMN, "\r", text)))
    text = text.replace("\r\n", "\n")
    if "\r" not in text:
        return text
    if return_ends_lines:
        return text.replace("\r", "\n").replace(_UP, "").replace(_ERASE, "")
    lines: list[str] = []
    for line in text.split("\n"):
        del lines[max(len(lines) - line.count(_UP), 0) :]  # a status display is drawn over its last state
        lines.append(line.rpartition(_ERASE)[2].rstrip("\r").rpartition("\r")[2])
    return "\n".join(lines)


def streams(text: str) -> dict[str, str]:
    """What each command printed, cleaned, by its label. A plain log is one stream, with the label `""`."""
    return _split(clean(text), _MAX_NESTING)


def with_label(label: str, text: str) -> str:
    """The lines of a stream, each behind its label again."""
    if not label:
        return text
    return "\n".join(f"{label} {line}" for line in text.split("\n") if line)


def _split(text: str, depth: int) -> dict[str, str]:
    if not depth or (prefix := _shared_prefix(_both_ends(text))) is None:
        return {"": _dedented(text)}
    by_label = _by_label(text, prefix)
    if "" in by_label and len(by_label) > 1 and not any(_has_sign(by_label[one]) for one in by_label if one):
        return {"": text}  # no tool is behind the prefix: it starts the lines that the tests logged
    if len(by_label.keys() - {""}) < 2 or len(by_label) > _MAX_LABELS:
        return _split("".join(prefix.sub("", text[chunk]) for chunk in chunks(text)), depth - 1)
    return {
        f"{label} {inner}".strip(): stream
        for label, lines in by_label.items()
        for inner, stream in _split(lines, depth - 1).items()
    }


def _both_ends(text: str) -> str:
    return "\n" + text[:_SAMPLE] + text[max(len(text) - _SAMPLE, _SAMPLE) :]


def _shared_prefix(sample: str) -> re.Pattern[str] | None:
    """The kind of prefix that most lines at both ends of the text have."""
    kinds = Counter(found.lastindex or 0 for found in re.finditer(_ANY_PREFIX, sample))
    for kind, lines in kinds.most_common(1):
        if 2 * lines >= sample.count("\n") - sample.endswith("\n"):
            return re.compile(rf"(?m)^{_PREFIXES[kind - 1]}(?: |$)")
    return None


def _by_label(text: str, prefix: re.Pattern[str]) -> dict[str, str]:
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for chunk in chunks(text):
        for line in text[chunk].removesuffix("\n").split("\n"):
            if found := prefix.match(line):
                lines[found[1]].append(line[found.end() :])
            else:
                lines[""].append(line)
    return {label: "\n".join(own) + "\n" for label, own in lines.items()}


def _has_sign(text: str) -> bool:
    """Whether a runner or a checker wrote some of `text`."""
    streams = _split(text, 1).values()
    return any(signs().search("\n" + stream) or re.search(_DIAGNOSTIC, stream) for stream in streams)


def _dedented(text: str) -> str:
    """The text without a margin that all its lines share, as in a quoted or nested log."""
    if not text[:_SAMPLE].lstrip("\n").startswith((" ", "\t")):
        return text
    margin = min((found[0] for found in re.finditer(_MARGIN, text)), key=len, default="")
    # mocha indents all its own lines by two spaces and vitest by one, so the margin may be that much less.
    widths = sorted({0, *range(max(len(margin) - 2, 0), len(margin) + 1)})
    ends = _both_ends(text)
    width = max(widths, key=lambda width: len(signs().findall(ends.replace("\n" + margin[:width], "\n"))))
    return ("\n" + text).replace("\n" + margin[:width], "\n")[1:]
