"""Takes apart a log in which CI, docker or a task runner put a prefix or a margin before each line.

Where the prefix names a package or a service, several commands ran at once and their lines are interleaved.
Read as one text, the summary of one would close the run of another, so each becomes a stream of its own.
"""

import re
from collections import Counter, defaultdict

from agentsensors._runs.cleaning import chunks, clean
from agentsensors._runs.signs import signs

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
    r"([\w./@-]{1,80}+[: ]test(?:[:-][\w:-]{0,40}\w)?|@[\w.-]{1,40}+/[\w.-]{1,40}+):",  # turbo, pnpm; lerna
)
_ANY_PREFIX = re.compile("\n(?:" + "|".join(_PREFIXES) + r")(?: |(?=\n)|\Z)")
_MARGIN = re.compile(r"^[ \t]*+(?=\S)", re.MULTILINE)


def streams(text: str) -> dict[str, str]:
    """What each command printed, cleaned, by its label. A plain log is one stream, with the label `""`."""
    return _split(clean(text), _MAX_NESTING)


def _split(text: str, depth: int) -> dict[str, str]:
    sample = "\n" + (text if len(text) < 2 * _SAMPLE else text[:_SAMPLE] + text[-_SAMPLE:])
    prefix = _shared_prefix(sample) if depth else None
    if prefix is None:
        return {"": _dedented(text)}
    by_label = _by_label(text, prefix)
    if "" in by_label and len(by_label) > 1 and not any(_has_sign(by_label[one]) for one in by_label if one):
        return {"": text}  # no runner is behind the prefix: it starts the lines that the tests logged
    if len(by_label.keys() - {""}) < 2 or len(by_label) > _MAX_LABELS:
        return _split("".join(prefix.sub("", chunk) for chunk in chunks(text)), depth - 1)
    return {
        f"{label} {inner}".strip(): stream
        for label, lines in by_label.items()
        for inner, stream in _split(lines, depth - 1).items()
    }


def _shared_prefix(sample: str) -> re.Pattern[str] | None:
    """The kind of prefix that most lines at both ends of the text have."""
    kinds = Counter(found.lastindex or 0 for found in _ANY_PREFIX.finditer(sample))
    for kind, lines in kinds.most_common(1):
        if 2 * lines >= sample.count("\n") - sample.endswith("\n"):
            return re.compile(rf"^{_PREFIXES[kind - 1]}(?: |$)", re.MULTILINE)
    return None


def _by_label(text: str, prefix: re.Pattern[str]) -> dict[str, str]:
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for chunk in chunks(text):
        for line in chunk.removesuffix("\n").split("\n"):
            found = prefix.match(line)
            lines[found[1] if found else ""].append(line[found.end() :] if found else line)
    return {label: "\n".join(own) + "\n" for label, own in lines.items()}


def _has_sign(text: str) -> bool:
    return any(signs().search("\n" + stream) for stream in _split(text, 1).values())


def _dedented(text: str) -> str:
    """The text without a margin that all its lines share, as in a quoted or nested log."""
    if not text[:_SAMPLE].lstrip("\n").startswith((" ", "\t")):
        return text
    margin = min((found[0] for found in _MARGIN.finditer(text)), key=len, default="")
    # mocha indents all its own lines by two spaces and vitest by one, so the margin may be that much less.
    widths = sorted({0, *range(max(len(margin) - 2, 0), len(margin) + 1)})
    ends = "\n" + text[:_SAMPLE] + text[-_SAMPLE:]
    width = max(widths, key=lambda width: len(signs().findall(ends.replace("\n" + margin[:width], "\n"))))
    return ("\n" + text).replace("\n" + margin[:width], "\n")[1:] if width else text
