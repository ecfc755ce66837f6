"""Writes the clusters for the model, in as much detail as fits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs

from agentsensors._clusterer.cluster import Cluster, Findings, Location
from agentsensors._clusterer.evidence.wording import headline, template
from agentsensors._runs.excerpts import clip, excerpt
from agentsensors._runs.failure_lines import failure_lines
from agentsensors._runs.model import Failure, Run
from agentsensors._source.files import is_test_path


class _Detail(NamedTuple):
    message: int
    """Characters of the example's message. With none, a cause takes one line."""
    suspects: int
    other_errors: int
    notes: int
    """Characters of the notes on the run as a whole."""
    changed_lines: int = 0


_DETAILS = (
    _Detail(message=600, suspects=4, other_errors=3, notes=1200, changed_lines=8),
    _Detail(message=240, suspects=4, other_errors=3, notes=600, changed_lines=6),
    _Detail(message=120, suspects=2, other_errors=2, notes=400, changed_lines=2),
    _Detail(message=80, suspects=1, other_errors=1, notes=300),
    _Detail(message=0, suspects=0, other_errors=0, notes=300),
)
_MAX_CAUSES_SHOWN = 40
_MAX_CAUSES_IN_CHAIN = 5
_MAX_KINDS = 10


@attrs.frozen
class CauseReport:
    """A failing run's report.

    Attributes:
        notes: Facts about the run as a whole.
        handle: Where `read_output` finds the log, if it was stored.
        progress: What has changed since the run before, if there was one.
    """

    run: Run
    findings: Findings
    notes: Sequence[str]
    handle: str | None
    progress: str = ""

    def largest_that_fits(self, fits: Callable[[str], bool]) -> str | None:
        """Detail goes first, then the smallest causes."""
        return next(filter(fits, self._versions()), None)

    def _versions(self) -> Iterator[str]:
        count = min(len(self.findings.clusters), _MAX_CAUSES_SHOWN)
        # With many causes, the longest messages would crowd a report that is still within its limit.
        for detail in _DETAILS[count > 2 :]:
            yield self._write(detail, count)
        for fewer in range(count - 1, -1, -1):
            yield self._write(_DETAILS[-1], fewer)

    def _write(self, detail: _Detail, count: int) -> str:
        clusters = self.findings.clusters
        largest = {one.id for one in sorted(clusters, key=lambda one: -len(one.failures))[:count]}
        shown = [cluster for cluster in clusters if cluster.id in largest]
        head = [self._headline(), self.progress, excerpt("\n".join(self.notes), detail.notes)]
        if detail.message:
            body = ["\n".join(_paragraph(cluster, detail)) for cluster in shown]
        else:
            body = ["\n".join(map(_one_line, shown))]
        return "\n\n".join(filter(None, ["\n".join(filter(None, head)), *body, self._footer(shown, detail)]))

    def _headline(self) -> str:
        run, clusters = self.run, self.findings.clusters
        counts = {
            "failed": run.failed if run.failed or run.errors else len(run.failures),
            "error" if run.errors == 1 else "errors": run.errors,
            "passed": run.passed,
            "skipped": run.skipped,
        }
        parts = ["Incomplete run"] if run.verdict == "incomplete" else []
        parts += [f"{count} {name}" for name, count in counts.items() if count]
        text = f"{', '.join(parts)}: {_count(len(clusters), 'root cause')}"
        if len(clusters) > 1:
            text += ", upstream first"
        if self.findings.is_chain and len(clusters) <= _MAX_CAUSES_IN_CHAIN:
            modules = [cluster.locations[0].symbol.partition(".")[0] for cluster in clusters]
            text += f" ({' -> '.join(modules)})" if len(set(modules)) == len(modules) else ""
        return text

    def _footer(self, shown: Sequence[Cluster], detail: _Detail) -> str:
        total, listed = len(self.run.failures), sum(len(cluster.failures) for cluster in shown)
        sentences = []
        if more := len(self.findings.clusters) - len(shown):
            sentences.append(
                f"{_count(more, 'smaller cause')} with {_count(total - listed, 'failure')} not shown."
            )
        if detail.message:
            sentences.append(f"Evidence: {', '.join(self.findings.sources)}.")
        sentences += filter(None, self.findings.caveats)
        if folded := listed - len(shown) * bool(detail.message):
            sentences.append(f"{_count(folded, 'traceback')} folded.")
        if self.handle:
            sentences.append(f'Full log: read_output("{self.handle}").')
        return " ".join(sentences)


def _paragraph(cluster: Cluster, detail: _Detail) -> Iterator[str]:
    example, root = cluster.failures[0], next(iter(cluster.locations), None)
    yield f"{_title(cluster)}, {cluster.evidence}"
    where, *message = failure_lines(_with_short_path(example), length=detail.message) or [""]
    if not example.file:
        where, message = "", [where, *message]
    is_at_root = root is not None and _is_at(example, root)
    if root and (root.code or is_at_root):
        code = example.assertion if is_at_root and example.assertion else root.code
        yield f"  {_place(root)}  {clip(code, 120)}".rstrip()
    yield from (f"    {clip(line, 120)}" for line in cluster.change[: detail.changed_lines])
    if len(cluster.change) > detail.changed_lines > 0:
        yield "    ..."
    yield from (f"  {clip(note, 200)}" for note in cluster.notes)
    if example.test:
        yield f"  e.g. {clip(example.test, 140)}"
    yield from (f"  {line}" for line in [where * (not is_at_root), *message] if line)
    if others := _other_errors(cluster.failures, detail.other_errors):
        yield f"  also folded here: {others}"
    if suspects := cluster.locations[1 : 1 + detail.suspects]:
        label = "involved" if cluster.confidence == "confirmed" else "suspect"
        yield f"  also {label}: " + ", ".join(f"{clip(one.symbol, 60)} {_place(one)}" for one in suspects)


def _with_short_path(failure: Failure) -> Failure:
    """A native traceback has the test file's absolute path, where the test's id has one that costs less."""
    own_file = failure.test.partition("::")[0]
    is_longer = failure.file is not None and failure.file.endswith(f"/{own_file}")
    return attrs.evolve(failure, file=own_file) if is_longer else failure


def _is_at(failure: Failure, place: Location) -> bool:
    file = failure.file or ""
    is_same_file = f"/{file}".endswith(f"/{place.file}") and (file == place.file or not is_test_path(file))
    return is_same_file and place.line == failure.line


def _one_line(cluster: Cluster) -> str:
    kinds = len({failure.exception for failure in cluster.failures})
    more = f" (+{_count(kinds - 1, 'other kind')} of error)" if kinds > 1 else ""
    message = clip(headline(cluster.failures[0]) or cluster.failures[0].test, 70)
    notes = "".join(f"; {clip(note, 120)}" for note in cluster.notes)
    return f"{_title(cluster)}, {cluster.confidence}: {message}{more}{notes}"


def _title(cluster: Cluster) -> str:
    where = [f"{clip(root.symbol, 80)}  {_place(root)}".strip() for root in cluster.locations[:1]]
    unit = "file" if cluster.failures[0].phase == "collect" else "test"
    return f"{cluster.id} {'  '.join([*where, 'impacts'])} {_count(len(cluster.failures), unit)}"


def _other_errors(failures: Sequence[Failure], limit: int) -> str:
    """What differs from the example. Past `limit` messages each type is still counted, so none is hidden."""
    example = failures[0]
    others = [
        one for one in failures if (one.exception, headline(one)) != (example.exception, headline(example))
    ]
    wording = headline
    if len(set(map(headline, others))) > limit:
        wording = template
        # That many assertions fail with other values goes without saying.
        others = [one for one in others if not one.exception == example.exception == "AssertionError"]
    groups = defaultdict(list)
    for failure in others:
        groups[failure.exception, wording(failure)].append(failure)
    # Each type gets a message before any gets a second.
    ranked, seen = [], Counter([example.exception])
    for (kind, _), group in sorted(groups.items(), key=lambda item: -len(item[1])):
        ranked.append((seen[kind], group))
        seen[kind] += 1
    ordered = [group for _, group in sorted(ranked, key=lambda pair: pair[0])]
    rest = Counter(failure.exception or "other" for group in ordered[limit:] for failure in group)
    kinds = rest.most_common()
    parts = [*map(_counted, ordered[:limit]), *(f"{count}x {kind}" for kind, count in kinds[:_MAX_KINDS])]
    if rare := kinds[_MAX_KINDS:]:
        parts.append(f"{sum(count for _, count in rare)} of {_count(len(rare), 'other type')}")
    return "; ".join(parts)


def _counted(alike: Sequence[Failure]) -> str:
    kind, message = alike[0].exception, headline(alike[0])
    is_named = kind in message or message.startswith("assert")
    text = clip(message if is_named else f"{kind} {message}".strip(), 70) or "other"
    return f"{len(alike)}x {'like ' * (len(set(map(headline, alike))) > 1)}{text}"


def _place(location: Location) -> str:
    return clip(location.file, 160) + (f":{location.line}" if location.line else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
