"""Undoes what terminals, shells and CI systems do to a log."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace

# `re.sub` holds every piece of its result at once, which takes many times the text's size.
_CHUNK = 1 << 20
_SAMPLE = 2000
# Unused control characters stand for these two moves of the cursor once all escapes are gone.
_UP, _ERASE = "\x1e", "\x1f"

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_STAMP = rf"(?:\d{{4}}-\d\d-\d\d[T ])?{_TIME}"
_PREFIXES = (
    rf"(?:[^\t\n]{{1,99}}+\t[^\t\n]{{1,99}}+\t\ufeff?)?{_STAMP}(?: \d\d[OE]\+?| std(?:out|err) [FP])?",  # CI
    rf"\[{_STAMP}\]",  # Jenkins
    rf"[A-Z][a-z][a-z] [ \d]\d {_TIME}",  # ts
    r"[A-Za-z][\w.-]{0,80}+ {1,40}+\|",  # docker compose
    r"#\d{1,4} \d{1,6}\.\d{1,3}",  # docker build
    r"\[(?!gw\d)[\w./@:-]{1,80}\]",  # concurrently and kubectl, but not xdist
    r"[\w./@-]{1,80}+[: ]test(?::[\w-]{1,40})?:",  # turbo, pnpm
)


@cache
def _patterns() -> SimpleNamespace:
    return SimpleNamespace(
        escape=re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]?|\][^\x07\x1b\n]*+\x07?|[()][0-B]|[=>78M\\])?"),
        colour=re.compile(r"\x1b\[[0-9;]*+m"),
        cursor_up=re.compile(r"\x1b\[(\d{0,2})[AF]"),
        erase=re.compile(r"\x1b\[(?:2K|(?<=\r..)0?K)"),
        redraw=re.compile(r"\x1b\[[01]?G"),
        prefix=re.compile("\n(?:" + "|".join(f"({prefix})" for prefix in _PREFIXES) + r")(?: |(?=\n)|\Z)"),
    )


def clean(text: str) -> str:
    """The text as a terminal would show it, without colour or a prefix that its lines share."""
    if "\0" in text[:8]:  # UTF-16 that was decoded as UTF-8
        text = text.replace("\0", "").lstrip("\ufffd\xff\xfe")
    text = text.removeprefix("\ufeff")
    if "\x1b" in text or "\r" in text:
        text = "".join(map(_as_shown, _chunks(text)))
    if _is_padded(text):
        text = "".join("\n".join(line.rstrip(" ") for line in chunk.split("\n")) for chunk in _chunks(text))
    for _ in range(3):  # CI stamps what docker has already prefixed
        if (prefix := _shared_prefix(text)) is None:
            break
        text = "".join(prefix.sub("\n", "\n" + chunk)[1:] for chunk in _chunks(text))
    return text


def _is_padded(text: str) -> bool:
    """Whether its lines are filled with spaces to a console's width."""
    return text.count(" \n", 0, _SAMPLE) > max(0.8 * text.count("\n", 0, _SAMPLE), 3)


def _chunks(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK) + 1 or len(text)
        yield text[start:end]
        start = end


def _as_shown(text: str) -> str:
    text = "".join(_patterns().colour.split(text))  # faster than `sub`
    if "\x1b" in text:  # rarer than colour, and slower to undo
        text = _patterns().cursor_up.sub(lambda found: f"\r{_UP * int(found[1] or 1)}{_ERASE}", text)
        text = _patterns().erase.sub(f"\r{_ERASE}", _patterns().redraw.sub("\r", text))
        text = _patterns().escape.sub("", text)
    text = text.replace("\r\n", "\n")
    if "\r" not in text:
        return text
    if text.count("\r") > 1 and "\n" not in text:  # carriage returns are this log's line ends
        return text.replace("\r", "\n").replace(_UP, "").replace(_ERASE, "")
    lines: list[str] = []
    for line in text.split("\n"):
        del lines[max(len(lines) - line.count(_UP), 0) :]  # a status display is drawn over its last state
        lines.append(line.rpartition(_ERASE)[2].rstrip("\r").rpartition("\r")[2])
    return "\n".join(lines)


def _shared_prefix(text: str) -> re.Pattern[str] | None:
    """The kind of prefix that most lines at both ends of the text have."""
    sample = "\n" + (text if len(text) < 2 * _SAMPLE else text[:_SAMPLE] + text[-_SAMPLE:])
    is_prefixed = _patterns().prefix.match
    probes = (0, sample.rfind("\n", 0, len(sample) // 2), sample.rfind("\n", 0, -1))
    if not any(is_prefixed(sample, max(probe, 0)) for probe in probes):
        return None
    kinds = Counter(found.lastindex or 0 for found in _patterns().prefix.finditer(sample))
    kind, lines = kinds.most_common(1)[0]
    if lines < 0.6 * (sample.count("\n") - sample.endswith("\n")):
        return None
    return re.compile(rf"\n{_PREFIXES[kind - 1]}(?: |(?=\n)|\Z)")
