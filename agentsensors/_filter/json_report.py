"""A run as compact JSON, at several levels of detail."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from agentsensors._runs.excerpts import clip, excerpt
from agentsensors._runs.failure_lines import short_message, short_output
from agentsensors._runs.frames import is_library_path
from agentsensors._runs.model import Failure, Requested, Run
from agentsensors._text.fitting import Fits, largest_that_fits


class _Detail(NamedTuple):
    """Characters for each part of an entry, and how many of its other tests and causes it names."""

    message: int
    context: int
    names: int
    notes: int
    requested: int


_DETAILS = (
    _Detail(message=0, context=0, names=0, notes=200, requested=200),
    _Detail(message=120, context=0, names=2, notes=600, requested=2000),
    _Detail(message=300, context=120, names=4, notes=2000, requested=10**6),
    _Detail(message=640, context=320, names=9, notes=10**6, requested=10**6),
)
_COMFORTABLE_LENGTH = 12_000  # beyond it, detail gives way even without a budget
_SCREENFUL = 2000
_WARNING_LENGTH = 200
_REMOVED = "filtered_noise_chars_removed"
_LISTED_APART = 12
_MAX_ENTRIES = 200
_SOURCE_LENGTH = 160


def short_form(run: Run, notes: list[str], raw: str, handle: str | None, fits: Fits) -> str | None:
    """The fullest report that `fits`, or the log itself if that is shorter. `None` if nothing fits."""
    report = JsonReport(run, notes, handle, len(raw))
    sizes = report.sizes_with_all_failures
    comfortable = _COMFORTABLE_LENGTH + sum(len(note) for note in notes if isinstance(note, Requested))
    text = largest_that_fits(report.render, sizes, lambda text: len(text) <= comfortable)
    text = text or report.render(sizes[0])
    text = text if len(text) < len(raw) else raw + _warning(run, raw)
    return text if fits(text) else largest_that_fits(report.render, report.sizes, fits)


def _warning(run: Run, raw: str) -> str:
    """The verdict, for a log that passes whole and is long or could be mistaken for a good run."""
    is_plain = run.verdict == "passed" or (run.failures and run.verdict != "incomplete")
    if is_plain and len(raw) <= _SCREENFUL:
        return ""
    note = "" if is_plain or not run.notes else " ".join(run.notes[0][:_SCREENFUL].split())

    def render(length: int) -> str:
        return "\n" + json.dumps({"verdict": run.verdict} | ({"note": note[:length]} if length else {}))

    sizes = range(min(len(note), _WARNING_LENGTH) + 1)
    return largest_that_fits(render, sizes, lambda text: len(text) <= _WARNING_LENGTH) or ""


class JsonReport:
    """Renders at a size from `sizes`. Going down, it gives up detail first and then failures."""

    def __init__(self, run: Run, notes: Sequence[str], handle: str | None, raw_length: int) -> None:
        self._run = run
        self._notes = notes
        self._handle = handle
        self._raw_length = raw_length
        # The lines that start with "@" say the same, packed for the clusterer.
        self._experiment = "\n".join(line for line in run.experiment.split("\n") if not line.startswith("@"))
        self._groups = _grouped(run.failures)
        self._listed = min(len(self._groups), _MAX_ENTRIES)
        self.sizes = range(self._listed + len(_DETAILS))
        self.sizes_with_all_failures = self.sizes[self._listed :]

    def render(self, size: int) -> str:
        detail = _DETAILS[max(size - self._listed, 0)]
        shown = self._groups[: min(size, self._listed)]
        run = self._run
        counts = {"passed": run.passed, "failed": run.failed, "errors": run.errors, "skipped": run.skipped}
        total = None if run.passed is None else sum(count or 0 for count in counts.values())
        always = {
            name: count
            for name, count in counts.items()
            if count or (count == 0 and name in ("passed", "failed"))
        }
        summary = _filled({"verdict": run.verdict, "total": total}) | always
        fields = {
            "summary": summary,
            "failures": [self._entry(group, detail) for group in shown],
            "experiment": excerpt(self._experiment, detail.notes),
            "failures_not_shown": len(run.failures) - sum(map(len, shown)),
            "notes": [self._note(note, detail) for note in self._notes],
            "full_output": self._handle,
        }
        summary[_REMOVED] = 0
        removed = self._raw_length - len(_compact(fields)) + 1
        summary[_REMOVED] = max(removed - len(str(removed - len(str(removed)))), 0)  # its own digits count
        return _compact(fields)

    def _note(self, note: str, detail: _Detail) -> str:
        room = detail.requested if isinstance(note, Requested) else detail.notes
        return excerpt(note, room // len(self._notes) + 80)

    def _entry(self, group: list[Failure], detail: _Detail) -> dict[str, Any]:
        first = group[0]
        entry: dict[str, Any] = {
            "test": clip(first.test, 300),
            "file": self._relative(first.file or ""),
            "line": first.line,
            "phase": first.phase if first.phase != "call" else None,
            "count": len(group) if len(group) > 1 else None,
        }
        if not detail.message:
            return _filled({**entry, "error": clip(first.message.partition("\n")[0], 60)})
        variants = [
            one for one in dict.fromkeys(failure.message for failure in group) if one != first.message
        ]
        entry |= {
            "assertion": clip(first.assertion, _SOURCE_LENGTH),
            "expected_vs_actual": first.expected_vs_actual,
            "error": self._relative(short_message(first.message, detail.message)),
            "causes": [
                self._relative(short_message(one, detail.message // 3))
                for one in first.causes[: detail.names]
            ],
            "also": [_short_name(one.test, first.test) for one in group[1 : detail.names + 1]],
            "other_errors": [short_message(one, 100) for one in variants[: detail.names // 2]],
        }
        if detail.context:
            entry |= {
                "called_from": self._callers(first),
                "variables": excerpt(first.variables, detail.context),
                "output": short_output(first.output, detail.context),
            }
        return _filled(entry)

    def _callers(self, failure: Failure) -> list[str]:
        """The project's frames above the failing one: the outermost, and the two nearest."""
        own = (frame for frame in failure.frames if not is_library_path(frame.file))
        places = [*dict.fromkeys(f"{self._relative(frame.file)}:{frame.line}" for frame in own)][:-1]
        return places[:1] + places[1:][-2:]

    def _relative(self, text: str) -> str:
        return self._root.sub("", text) if self._root else text

    @cached_property
    def _root(self) -> re.Pattern[str] | None:
        root = (self._run.root or "").rstrip("/")
        return (
            re.compile(rf"(?:^|(?<=[( ])){re.escape(root)}/(?=[^\s:]{{1,200}}(?::\d|\Z))") if root else None
        )


def _grouped(failures: Sequence[Failure]) -> list[list[Failure]]:
    """Identical failures together; or, if that leaves many, all that raise one exception at one place."""
    identical: dict[object, list[Failure]] = {}
    for failure in failures:
        key = (failure.file, failure.line, failure.phase, failure.message or failure.test, failure.causes)
        identical.setdefault(key, []).append(failure)
    if len(identical) <= _LISTED_APART:
        return list(identical.values())
    alike: dict[object, list[Failure]] = {}
    for group in identical.values():
        first = group[0]
        place = (
            (first.file, first.line) if first.line else re.sub(r"\d+", "0", first.message[:80]) or first.test
        )
        alike.setdefault((place, first.phase, first.exception), []).extend(group)
    return list(alike.values())


def _short_name(test: str, beside: str) -> str:
    """A test's name without the file that it shares with the entry's first."""
    file, separator, name = test.partition("::")
    return clip(name if separator and beside.startswith(file + separator) else test, 120)


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _compact(fields: dict[str, Any]) -> str:
    return json.dumps(_filled(fields), ensure_ascii=False, separators=(",", ":"))
