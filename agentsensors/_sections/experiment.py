"""The outcome of an experiment as it stands in a log: plain sentences, then the same as packed data."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from agentsensors._sections.packing import Readable, pack, unpack

TITLE = "agentsensors confirm"

Kind: TypeAlias = Literal["confirmed", "preexisting", "new", "flaky", "passes alone", "in order", "undecided"]

_NAMES_SHOWN = 3
_REMARKS = {
    "preexisting": "they fail with the last commit's code too",
    "new": "they are new or changed tests, and fail both with and without your other changes",
    "flaky": "they are flaky: reruns of the same code both passed and failed",
    "passes alone": "they pass when rerun alone, so they are flaky or another test breaks them",
    "in order": "an uncommitted edit is the cause: without the edits they pass, if earlier tests run first",
    "undecided": "they still fail with your Python edits put back, but ",
}


class Culprit(NamedTuple):
    """An edit, as a report shows it.

    Attributes:
        file: A POSIX path relative to the top of the checkout.
        line: The most suspect changed line, or where the deleted code was.
        name: What was changed, such as `Batch.total`, or `""` for code that has no name.
        code: The source at `line`.
        diff: Some of the changed lines, each behind a `-` or a `+`.
    """

    file: str
    line: int
    name: str
    code: str
    diff: Sequence[str]

    @property
    def label(self) -> str:
        return self.name or self.file


class Finding(NamedTuple):
    """What the experiment showed about some of the failures.

    Attributes:
        tests: Node ids, as the log's summary prints them.
        changes: For `"confirmed"`: the tests pass once all of these are put back.
        partners: Further edits without which `changes` would not have made them fail.
        obstacle: For `"undecided"`: what could not be put back.
    """

    kind: Kind
    tests: Sequence[str]
    changes: Sequence[Culprit] = ()
    partners: Sequence[Culprit] = ()
    obstacle: str = ""


class Outcome(NamedTuple):
    """One session's experiment.

    Attributes:
        root: The top of the checkout.
        note: Why it stopped early or never started, or `""`.
    """

    root: str = ""
    findings: Sequence[Finding] = ()
    note: str = ""


def describe(finding: Finding, count: int = 0) -> str:
    """The finding as a clause. That of a confirmed cause counts `count` failures."""
    if finding.kind != "confirmed":
        return _REMARKS[finding.kind] + finding.obstacle
    subject = "this failure goes" if count == 1 else f"these {count} failures go"
    text = f"{subject} away without your {_changes_to(finding.changes)}"
    return (
        f"{text}; it only fails together with your {_changes_to(finding.partners)}"
        if finding.partners
        else text
    )


def names_of(changes: Sequence[Culprit]) -> str:
    """Such as `parse, Lexer.next and 2 more`."""
    labels = list(dict.fromkeys(change.label for change in changes))
    if len(labels) > _NAMES_SHOWN + 1:
        labels[_NAMES_SHOWN:] = [f"{len(labels) - _NAMES_SHOWN} more"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


def _changes_to(changes: Sequence[Culprit]) -> str:
    return f"change{'s' * (len(changes) > 1)} to {names_of(changes)}"


def write_section(outcome: Outcome) -> Iterator[str]:
    for finding in outcome.findings:
        count = len(finding.tests)
        lead = "Confirmed" if finding.changes else f"{count} of the failing tests"
        yield f"{lead}: {describe(finding, count)}."
        yield f"  e.g. {finding.tests[0]}"
        for change in finding.changes[:_NAMES_SHOWN]:
            yield f"  in {change.file}:{change.line}"
            yield from (f"    {line}" for line in change.diff)
    if outcome.note:
        yield outcome.note
    yield from pack([outcome.root, list(map(_finding_row, outcome.findings)), Readable(outcome.note)])


def _finding_row(finding: Finding) -> list[object]:
    changes, partners = (
        [[*one[:3], Readable(one.code), list(map(Readable, one.diff))] for one in edits]
        for edits in (finding.changes, finding.partners)
    )
    return [finding.kind, list(map(Readable, finding.tests)), changes, partners, finding.obstacle]


def read_sections(text: str) -> Iterator[Outcome]:
    """The outcome of each session whose section is whole."""
    for data in unpack(text):
        with contextlib.suppress(ValueError, TypeError):
            root, findings, note = data
            yield Outcome(root, [_finding(*row) for row in findings], note)


def _finding(kind: Kind, tests: list[str], changes: Any, partners: Any, obstacle: str) -> Finding:
    if kind not in get_args(Kind):  # from a later release
        raise ValueError(kind)
    changes, partners = (
        tuple(Culprit._make([*row, tuple(diff)]) for *row, diff in rows) for rows in (changes, partners)
    )
    return Finding(kind, tests, changes, partners, obstacle)
