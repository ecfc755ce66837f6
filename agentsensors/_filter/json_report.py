"""A run as compact JSON, at several levels of detail.

Empty keys are left out, and so is a count that the log cannot tell. Expected failures, reruns, to-dos and
deselected tests are in no count. Beside the fields of a `Failure`, an entry has `called_from`, the project's
frames above the failing one, and `also` and `other_errors`, further tests and messages of its group.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs

from agentsensors._runs.diagnostics import is_within
from agentsensors._runs.excerpts import excerpt, grouped_by
from agentsensors._runs.frames import own_frames
from agentsensors._runs.model import Failure, Requested, Run
from agentsensors._runs.notes import OTHER_OUTPUT, run_notes, short_message, short_output
from agentsensors._text.fitting import Fits, largest_that_fits
from agentsensors._text.wording import clip, one_line

_Fields: TypeAlias = dict[str, Any]


class _Detail(NamedTuple):
    """Characters for each part of an entry, and how many of its other tests and causes it names."""

    message: int
    context: int
    names: int
    notes: int
    requested: int
    names_every_function: bool = False


_DETAILS = (
    _Detail(message=0, context=0, names=0, notes=200, requested=200),
    _Detail(message=120, context=0, names=2, notes=600, requested=2000),
    _Detail(message=300, context=120, names=4, notes=2000, requested=10**6),
    _Detail(message=640, context=320, names=9, notes=10**6, requested=10**6),
)
_NAMING_DETAILS: Sequence[_Detail] = (
    *_DETAILS[:2],
    *(one._replace(names_every_function=True) for one in _DETAILS[1:]),
)
_COMFORTABLE_LENGTH = 12_000  # beyond it, detail gives way even without a budget
_SCREENFUL = 2000
_WARNING_LENGTH = 200
_REMOVED = "filtered_noise_chars_removed"
_PACKED = r"(?m)^@.*\n?"  # the same findings again, for the clusterer
_LISTED_APART = 12
_MAX_ENTRIES = 200
_SOURCE_LENGTH = 160


def short_form(
    run: Run, raw: str, handle: str | None, fits: Fits, *, whole_under: int, mixes_output: bool
) -> str | None:
    """The fullest report that `fits`, or the log itself if that is shorter. `None` if nothing fits."""
    notes = run_notes(run, keep_other_output=mixes_output)
    groups, details = _grouped(run.failures), _NAMING_DETAILS
    if not whole_under:
        groups, details = groups[:_MAX_ENTRIES], _DETAILS
    report = _JsonReport(run, notes, handle, len(raw), groups, details)
    if run.verdict != "passed" and is_within(raw, whole_under):
        text = raw + _warning(run, is_long=False)
    else:
        other = [note for note in notes if whole_under and mixes_output and note.startswith(OTHER_OUTPUT)]
        own = attrs.evolve(report, notes=[note for note in notes if note not in other])
        text = "\n\n".join([own.comfortable(), *other])
        if len(text) >= len(raw):
            text = raw + _warning(run, is_long=len(raw) > _SCREENFUL)
    if fits(text):
        return text
    return largest_that_fits(report.render, report.sizes, fits)


def _warning(run: Run, *, is_long: bool) -> str:
    """The verdict, for a log that passes whole and is long or could be mistaken for a good run."""
    is_plain = run.verdict == "passed" or (run.failures and run.verdict != "incomplete")
    if is_plain and not is_long:
        return ""
    note = "" if is_plain else one_line("".join(run.notes[:1]), _WARNING_LENGTH)
    while len(line := json.dumps(_filled({"verdict": run.verdict, "note": note}))) >= _WARNING_LENGTH:
        note = note[:-1]
    return f"\n{line}"


@attrs.frozen
class _JsonReport:
    """Renders at a size from `sizes`. Going down, it gives up detail first and then failures.

    Attributes:
        groups: The failures of each entry that may be listed.
        details: The levels of detail, from the least.
    """

    run: Run
    notes: Sequence[str]
    handle: str | None
    raw_length: int
    groups: list[list[Failure]]
    details: Sequence[_Detail]

    @property
    def sizes(self) -> range:
        return range(len(self.groups) + len(self.details))

    def comfortable(self) -> str:
        """All the entries, with as much detail as leaves the report easy to read."""
        length = _COMFORTABLE_LENGTH + sum(len(note) for note in self.notes if isinstance(note, Requested))
        sizes = self.sizes[-3:] if self.details is _NAMING_DETAILS else self.sizes[-4:]
        return largest_that_fits(self.render, sizes, lambda text: len(text) <= length) or self.render(
            sizes[0]
        )

    def render(self, size: int) -> str:
        detail, shown = self.details[max(size - len(self.groups), 0)], self.groups[:size]
        summary = _summary(self.run) | {_REMOVED: 0}
        notes = []
        for note in self.notes:
            room = detail.requested if isinstance(note, Requested) else detail.notes
            notes.append(excerpt(note, room // len(self.notes) + 80))
        fields = {
            "summary": summary,
            "failures": [self._entry(group, detail) for group in shown],
            "experiment": excerpt(re.sub(_PACKED, "", self.run.experiment).strip(), detail.notes),
            "failures_not_shown": len(self.run.failures) - sum(map(len, shown)),
            "notes": notes,
            "full_output": self.handle,
        }
        removed = self.raw_length - len(_compact(fields)) + 1
        summary[_REMOVED] = max(removed - len(str(removed - len(str(removed)))), 0)  # its own digits count
        return _compact(fields)

    def _entry(self, group: list[Failure], detail: _Detail) -> _Fields:
        first = group[0]
        entry: _Fields = {
            "test": excerpt(first.test, 300),
            "file": self._relative(first.file or ""),
            "line": first.line,
        }
        if first.phase != "call":
            entry["phase"] = first.phase
        if len(group) > 1:
            entry["count"] = len(group)
        if not detail.message:
            return _filled({**entry, "error": clip(first.message.partition("\n")[0], 60)})
        variants = list(dict.fromkeys(failure.message for failure in group))[1:]
        entry |= {
            "assertion": clip(first.assertion, _SOURCE_LENGTH),
            "expected_vs_actual": first.expected_vs_actual,
            "error": self._relative(short_message(first.message, detail.message)),
            "causes": [
                self._relative(short_message(one, detail.message // 3))
                for one in first.causes[: detail.names]
            ],
            "also": _other_tests(group, detail),
            "other_errors": [short_message(one, 100) for one in variants[: detail.names // 2]],
        }
        if detail.context:
            # The project's frames above the failing one: the outermost, and the two nearest.
            places = (f"{self._relative(one.file)}:{one.line}" for one in own_frames(first.frames)[::-1])
            callers = list(dict.fromkeys(places))[:-1]
            entry |= {
                "called_from": callers[:1] + callers[1:][-2:],
                "variables": excerpt(first.variables, detail.context),
                "output": short_output(first.output, detail.context),
            }
        return _filled(entry)

    def _relative(self, text: str) -> str:
        if root := (self.run.root or "").rstrip("/"):
            return re.sub(rf"(?:^|(?<=[( ])){re.escape(root)}/(?=[^\s:]{{1,200}}(?::\d|\Z))", "", text)
        return text


def _summary(run: Run) -> _Fields:
    summary: _Fields = {"verdict": run.verdict}
    if run.runs > 1:
        summary["runs"] = run.runs
    if run.passed is not None:
        summary |= _filled({"total": run.total + (run.skipped or 0)}) | {"passed": run.passed}
    if run.failed is not None:
        summary["failed"] = run.failed
    return summary | _filled({"errors": run.errors, "skipped": run.skipped})


def _grouped(failures: Sequence[Failure]) -> list[list[Failure]]:
    """Identical failures together; or, if that leaves many, all that raise one exception at one place."""
    groups = grouped_by(
        failures, lambda one: (one.file, one.line, one.phase, one.message or one.test, one.causes)
    )
    if len(groups) > _LISTED_APART:
        return list(grouped_by(failures, lambda one: (_place(one), one.phase, one.exception)).values())
    return list(groups.values())


def _place(failure: Failure) -> str:
    if failure.line:
        return f"{failure.file}:{failure.line}"
    return re.sub(r"\d+", "0", failure.message[:80]) or failure.test


def _other_tests(group: list[Failure], detail: _Detail) -> list[str]:
    """The names of an entry's tests after the first, without the file that they share with it."""
    names = [one.test for one in group[1 : detail.names + 1]]
    if detail.names_every_function:
        named = {name.partition("[")[0] for name in (group[0].test, *names)}
        names += dict.fromkeys(name for one in group if (name := one.test.partition("[")[0]) not in named)
    file = group[0].test.partition("::")[0]
    return [excerpt(name.removeprefix(f"{file}::"), 120) for name in names]


def _filled(fields: _Fields) -> _Fields:
    return {key: value for key, value in fields.items() if value}


def _compact(fields: _Fields) -> str:
    return json.dumps(_filled(fields), ensure_ascii=False, separators=(",", ":"))
