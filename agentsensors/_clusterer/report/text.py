"""Writes a run's clusters for the model: every failing test and each distinct failure, as far as they fit."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from agentsensors._clusterer.cluster import Cluster, Findings, Location
from agentsensors._pipeline.history import Progress
from agentsensors._runs.excerpts import excerpt
from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Run
from agentsensors._runs.notes import failure_lines, short_output
from agentsensors._source.files import is_test_path
from agentsensors._text.wording import clip, listed, plural


class Verbosity(NamedTuple):
    """How much a report says about each cluster.

    Attributes:
        in_full: How many distinct failures come with their place and whole message.
        message: The characters of such a message.
        lines: How many distinct failures get a line at least. Of the rest, only the tests are named.
        names: How many test functions one list names.
        extras: How many further suspects, callers and other messages are shown.
    """

    in_full: int
    message: int
    lines: int
    names: int
    extras: int


_VERBOSITIES = (
    Verbosity(in_full=3, message=600, lines=30, names=40, extras=4),
    Verbosity(in_full=2, message=400, lines=30, names=40, extras=4),
    Verbosity(in_full=1, message=300, lines=30, names=40, extras=4),
    Verbosity(in_full=1, message=200, lines=12, names=40, extras=3),
    Verbosity(in_full=0, message=0, lines=12, names=40, extras=2),
    Verbosity(in_full=0, message=0, lines=4, names=40, extras=2),
    Verbosity(in_full=0, message=0, lines=4, names=6, extras=2),
    Verbosity(in_full=0, message=0, lines=1, names=1, extras=0),
)
_MAX_CLUSTERS = 40
_MAX_NAMED, _NAMES_IN_A_FLOOD = 40, 6
"""Past 40 failing test functions, nobody works through their names, so each list gives a few."""
_MAX_IN_CHAIN = 5
_LINE_LENGTH = 160
_BRIEF_LENGTH = 100
_CONFIDENCE = re.compile(r"^(?:confirmed|likely|a guess): ")

Stack = Callable[[Failure], Sequence[Frame]]
"""Gives a failure's frames in the project, outermost first, with paths from the root."""


def distinct_failures(failures: Iterable[Failure]) -> list[list[Failure]]:
    """Failures by their exception and the line that raised it. The first's group leads, then the largest."""
    groups: dict[Hashable, list[Failure]] = defaultdict(list)
    for failure in failures:
        place = failure.line or re.sub(r"\d+", "0", _first_line(failure))
        groups[failure.exception, failure.file, place].append(failure)
    first, *rest = groups.values()
    return [first, *sorted(rest, key=len, reverse=True)]


def since_last_run(progress: Progress | None) -> str:
    """Such as `Since earlier runs: 3 fixed, 1 new (test_total), 2 still failing.`"""
    if progress is None or progress.is_first:
        return ""
    counts = {
        "fixed": progress.fixed,
        f"new ({listed([name.rpartition('::')[2] for name in progress.new], 3)})": progress.new,
        "still failing": progress.left,
        "perhaps skipped or deleted": progress.removed,
        "not seen in this run": progress.unknown,
    }
    parts = [f"{len(tests)} {label}" for label, tests in counts.items() if tests]
    return f"Since earlier runs: {', '.join(parts)}." if parts else ""


@attrs.frozen
class CauseReport:
    """A failing run's report.

    Attributes:
        notes: Facts about the run as a whole.
        progress: What has changed since the runs before, or `""`.
    """

    run: Run
    findings: Findings
    stack: Stack
    notes: Sequence[str]
    progress: str

    def beside_log(self) -> str:
        """What a log that is shown whole does not say, and is known for likely or sure."""
        lines = [self.progress]
        for cluster in self.findings.clusters:
            if _is_cause(cluster):
                tests, root = _TestNames().of(cluster.failures, 3), _named(cluster.locations[0])
                lines.append(
                    f"{cluster.confidence.capitalize()} cause of {tests}: {root} ({_reason(cluster)})"
                )
            lines += [clip(note, 2 * _LINE_LENGTH) for note in cluster.notes]
        return "\n".join(filter(None, dict.fromkeys(lines)))

    def versions(self, handle: str | None) -> Iterator[str]:
        """Ever shorter reports. Detail goes first, then the smallest clusters."""
        count = min(len(self.findings.clusters), _MAX_CLUSTERS)
        for verbosity in _VERBOSITIES[:-2]:
            yield self._write(verbosity, count, handle)
        # With many small clusters, naming every test tells more than a heading for each does.
        for fewer in (20, 10, 5):
            if fewer < count:
                yield self._write(_VERBOSITIES[-3], fewer, handle)
        yield self._write(_VERBOSITIES[-2], count, handle)
        for fewer in range(count, -1, -1):
            yield self._write(_VERBOSITIES[-1], fewer, handle)

    def _write(self, verbosity: Verbosity, count: int, handle: str | None) -> str:
        clusters = self.findings.clusters
        if len(set(map(_test_function, self.run.failures))) > _MAX_NAMED:
            verbosity = verbosity._replace(names=min(verbosity.names, _NAMES_IN_A_FLOOD))
        by_weight = sorted(clusters, key=lambda one: (one.confidence != "confirmed", -len(one.failures)))
        shown = {cluster.id for cluster in by_weight[:count]}
        notes = excerpt("\n".join(self.notes), 300 + 2 * verbosity.message)
        blocks = [[self._headline(), self.progress, notes]]
        blocks += [list(self._paragraph(one, verbosity)) for one in clusters if one.id in shown]
        if rest := [failure for cluster in by_weight[count:] for failure in cluster.failures]:
            groups = plural(len(clusters) - count, "smaller group")
            blocks.append([f"{groups}, {_unexplained(rest, _TestNames(), verbosity)}"])
        footer = list(self.findings.caveats)
        if handle:
            footer.append(f'Raw log: read_output("{handle}").')
        blocks.append([" ".join(filter(None, footer))])
        return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in blocks)))

    def _headline(self) -> str:
        clusters = self.findings.clusters
        causes = list(filter(_is_cause, clusters))
        found = []
        if causes:
            # Two clusters may name one function.
            functions = {(one.locations[0].file, one.locations[0].symbol or one.id) for one in causes}
            found.append(plural(len(functions), "root cause"))
        if unknown := len(clusters) - len(causes):
            found.append(f"{plural(unknown, 'group')} of failures")
        text = f"{self.run.totals()}: {' and '.join(found)}"
        if self.run.verdict == "incomplete":
            text = f"Incomplete run, {text}"
        if self.findings.is_chain:
            text += ", upstream first"
            modules = {root.symbol.partition(".")[0]: None for one in causes for root in one.locations[:1]}
            if len(modules) == len(clusters) <= _MAX_IN_CHAIN:
                text += f" ({' -> '.join(modules)})"
        if any(cause.confidence == "likely" for cause in causes):
            text += '. "Likely" is not proved.'
        return text

    def _paragraph(self, cluster: Cluster, verbosity: Verbosity) -> Iterator[str]:
        unit = "file" if cluster.failures[0].phase == "collect" else "test"
        size = plural(len(cluster.failures), unit)
        suspects = list(cluster.locations)
        if _is_cause(cluster):
            root = suspects.pop(0)
            yield f"{cluster.id} {_named(root)}  impacts {size}, {cluster.confidence}: {_reason(cluster)}"
            if verbosity.extras:
                lines = cluster.change or filter(None, [root.code])
                yield from (f"    {clip(line, _LINE_LENGTH)}" for line in lines)
        else:
            yield f"{cluster.id} {size}, cause unknown"
        yield from (f"  {clip(note, 2 * _LINE_LENGTH)}" for note in cluster.notes)
        names, groups = _TestNames(), distinct_failures(cluster.failures)
        for alike in groups[: verbosity.in_full]:
            yield f"- {names.of(alike, verbosity.names)}"
            yield from (f"  {line}" for line in self._in_full(alike, verbosity))
        yield from self._in_brief(groups[verbosity.in_full : verbosity.lines], names, verbosity)
        if rest := [failure for alike in groups[verbosity.lines :] for failure in alike]:
            yield f"- {_unexplained(rest, names, verbosity)}"
        if list(map(_file_and_line, suspects)) != [self._place(cluster.failures[0])]:  # else it tells nothing
            yield _other_suspects(cluster, suspects, verbosity)
        if cluster.change and not _is_cause(cluster) and verbosity.extras:
            yield "  Uncommitted edit to the first:"
            yield from (f"    {clip(line, _LINE_LENGTH)}" for line in cluster.change)

    def _in_full(self, alike: Sequence[Failure], verbosity: Verbosity) -> Iterator[str]:
        example = alike[0]
        frames = self.stack(example)
        callers = list(dict.fromkeys(f"{_file_and_line(one)} {one.function}".strip() for one in frames[:-1]))
        if len(callers) > verbosity.extras:
            callers[1 : 1 - verbosity.extras] = ["…"]
        if callers:
            yield f"via {' > '.join(callers)}"
        lines = failure_lines(example, length=verbosity.message)
        if example.file:
            yield f"at {self._place(example)}  {clip(example.assertion, _LINE_LENGTH)}".strip()
            del lines[0]
        # Two long values are cut down to where they differ, which may lose how the message starts.
        if lines and not lines[0].startswith(_first_line(example)[:50]):
            yield clip(_first_line(example), 60)
        yield from lines
        if not any(line.startswith("| ") for line in lines):  # it may have printed something to be seen
            yield from (
                f"| {line}" for line in short_output(example.output, verbosity.message // 2).splitlines()
            )
        if arguments := re.findall(r"^(?!self = )\w+ = [^<].*", example.variables, re.MULTILINE):
            yield f"with {clip(', '.join(arguments), verbosity.message // 2)}"
        others = Counter(_first_line(one) for one in alike if _first_line(one) != _first_line(example))
        if others:
            counted = [f"{count}x {clip(text, _BRIEF_LENGTH)}" for text, count in others.most_common()]
            yield f"other messages: {listed(counted, verbosity.extras - 1, separator='; ')}"

    def _in_brief(
        self, groups: Sequence[Sequence[Failure]], names: "_TestNames", verbosity: Verbosity
    ) -> Iterator[str]:
        """A line for each group. Tests that fail on lines of their own with one message share a line."""
        by_text: dict[str, list[Failure]] = defaultdict(list)
        for alike in groups:
            text = clip(_first_line(alike[0]), _BRIEF_LENGTH) or "no message in the log"
            # jest gives the values further down than the first line.
            if alike[0].expected_vs_actual and not text.startswith(("assert ", "AssertionError")):
                text += f": {clip(alike[0].expected_vs_actual, _BRIEF_LENGTH)}"
            if others := len(set(map(_first_line, alike))) - 1:
                text += f" (and {plural(others, 'other message')})"
            if (place := self._place(alike[0])) and not is_test_path(place.partition(":")[0]):
                text += f" at {place}"
            by_text[text] += alike
        for text, failures in by_text.items():
            yield f"- {names.of(failures, verbosity.names)}: {text}"

    def _place(self, failure: Failure) -> str:
        return next(map(_file_and_line, reversed(self.stack(failure))), "")


class _TestNames:
    """Lists tests by function, as `test_a.py::test_x[1] (3 cases), test_y`. A file or class is named once."""

    def __init__(self) -> None:
        self._scope = ""

    def of(self, failures: Iterable[Failure], most: int) -> str:
        cases: dict[str, list[str]] = defaultdict(list)
        for failure in failures:
            function = _test_function(failure)
            cases[function].append(failure.test.removeprefix(function))
        # The example leads, and the others stand by file and class.
        example, *others = cases
        file = example.partition("::")[0]
        names = [
            example,
            *sorted(others, key=lambda one: (not one.startswith(file), one.rpartition("::")[0])),
        ]
        for index, function in enumerate(names[:most]):
            names[index] = clip(self._short(function), 200, tail=150)
            if function == example:
                names[index] += clip(cases[function][0], 60, tail=1)
            if len(cases[function]) > 1:
                names[index] += f" ({len(cases[function])} cases)"
        return listed(names, most)

    def _short(self, function: str) -> str:
        previous, (self._scope, _, name) = self._scope, function.rpartition("::")
        file, _, class_name = self._scope.partition("::")
        if self._scope == previous:
            return name
        if class_name and file == previous.partition("::")[0]:
            return f"{class_name}::{name}"
        return function


def _test_function(failure: Failure) -> str:
    """A pytest id without its parameters. Other runners' names may hold brackets of their own."""
    return failure.test.partition("[")[0] if "::" in failure.test else failure.test


def _is_cause(cluster: Cluster) -> bool:
    return cluster.confidence != "guess" and bool(cluster.locations)


def _reason(cluster: Cluster) -> str:
    return clip(_CONFIDENCE.sub("", cluster.evidence), 2 * _LINE_LENGTH)


def _other_suspects(cluster: Cluster, suspects: Sequence[Location], verbosity: Verbosity) -> str:
    if not _is_cause(cluster):
        label, most = "Guesses", verbosity.extras + 1
    elif cluster.confidence == "confirmed":
        label, most = "Also involved", verbosity.extras
    else:
        label, most = "Less likely", verbosity.extras
    places = ", ".join(map(_named, suspects[:most])).replace("  ", " ")
    return f"  {label}: {places}" if places else ""


def _unexplained(failures: Sequence[Failure], names: _TestNames, verbosity: Verbosity) -> str:
    """Says which failures have no line of their own."""
    types = Counter(failure.exception or "other" for failure in failures)
    counted = listed([f"{count}x {name}" for name, count in types.most_common()], verbosity.extras + 1)
    return f"messages not shown ({counted}): {names.of(failures, verbosity.names)}"


def _named(location: Location) -> str:
    return f"{clip(location.symbol, 80)}  {_file_and_line(location)}".strip()


def _file_and_line(place: Location | Frame) -> str:
    return f"{clip(place.file, _LINE_LENGTH, tail=100)}:{place.line}".removesuffix(":0")


def _first_line(failure: Failure) -> str:
    line = failure.message[:2000].strip().partition("\n")[0]
    return line.replace("AssertionError: assert ", "assert ", 1)
