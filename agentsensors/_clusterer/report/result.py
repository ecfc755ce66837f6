"""Puts together what the model reads after a failing run: the log or its report, and then source."""

import re
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import attrs

from agentsensors._clusterer.cluster import Cluster
from agentsensors._clusterer.find import find_clusters
from agentsensors._clusterer.groups import own_frames
from agentsensors._clusterer.report.source import (
    Snippet,
    SnippetReader,
    by_file,
    listing,
    wanted_places,
    within,
)
from agentsensors._clusterer.report.text import CauseReport, since_last_run
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.history import Progress
from agentsensors._protocol import ToolCall, ToolResult
from agentsensors._runs.excerpts import excerpt
from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, Requested, Run
from agentsensors._runs.notes import run_notes
from agentsensors._source.files import Files, is_test_path
from agentsensors._text.estimate import estimate_tokens
from agentsensors._text.fitting import Fits
from agentsensors._text.json_text import add_to_json, parse_json

if TYPE_CHECKING:
    from agentsensors._clusterer.middleware import FailureClusterer

# The promises are 1,000 and 3,500 tokens by a real tokenizer, so these leave room for the estimate's error.
_ALONE_TOKENS, _TOTAL_TOKENS = 820, 3_000
_REPORT_TOKENS, _SOURCE_TOKENS = 1_700, 2_000
_ASKED_FOR_LENGTH = 3_000
_MAX_REMEMBERED = 200
_PICKS_AN_END = re.compile(r"\|\s*(?:head|tail)\b")
_PACKED = re.compile(r"^(?:=+ agentsensors trace =+\r?\n)?@1\r?\n(?:@.*\n)*", re.MULTILINE)


@attrs.frozen
class FailingResult:
    """The parts of a failing run's result, which `render` puts together within a limit.

    Attributes:
        log: The output, if it is to stay whole.
        asked_for: What other commands of the line printed, and what a flag asked for, such as coverage.
        snippets: Source that the model has not been given, the most useful first. `None` if none is wanted.
        unchanged: Source that it has been given.
    """

    context: Context
    report: CauseReport
    log: str
    asked_for: str
    snippets: Sequence[Snippet] | None
    unchanged: Sequence[Snippet]

    def render(self, handle: str | None, fits: Fits) -> str | None:
        """The fullest text that fits. Source gives way first, then the report's detail."""
        if self.log and fits(text := self._with_source(self.log, self.report.beside_log(), "", fits)):
            return text
        limit = _ALONE_TOKENS if self.snippets is None else _REPORT_TOKENS
        # What was asked for follows the report uncut, unless a limit further out forbids that.
        with_notes = attrs.evolve(self.report, notes=[*self.report.notes, self.asked_for])
        for report, ending in ((self.report, self.asked_for), (with_notes, "")):
            for text in report.versions(handle):
                if estimate_tokens(text) <= limit and fits(_joined(text, ending)):
                    return self._with_source(text, "", ending, fits)
        return None

    def remember(self, delivered: ToolResult) -> None:
        """Note the source that reached the model, so that it does not come again."""
        state, rows = self.context.state, set(delivered.text.split("\n"))
        keys = [
            snippet.key
            for snippet in self.snippets or ()
            if rows.issuperset(f"{number}\t{line}" for number, line in snippet.lines.items())
        ]
        if keys:
            with state.atomic():
                state.set("shown", [*_shown_keys(self.context), *keys][-_MAX_REMEMBERED:])

    def _with_source(self, text: str, remark: str, ending: str, fits: Fits) -> str:
        room = min(_SOURCE_TOKENS, _TOTAL_TOKENS - estimate_tokens(text + remark + ending))
        chosen = within(self.snippets or (), room)
        while True:
            whole = _followed_by(text, _joined(remark, listing(chosen, self.unchanged), ending))
            if not chosen or fits(whole):
                break
            chosen.pop()
        shown = self.context.scratch.setdefault("shown_source", {})
        for snippet in self.snippets or ():  # a longer text may have been offered before
            shown.pop(snippet.file, None)
        shown |= {file: list(lines.values()) for file, lines in by_file(chosen).items()}
        return whole


def explain_failures(
    call: ToolCall,
    result: ToolResult,
    run: Run,
    context: Context,
    progress: Progress | None,
    options: "FailureClusterer",
) -> ToolResult:
    """The result for the model, or `result` itself if there is nothing to tell."""
    files, whole_under = Files(options.root), options.whole_under
    words, effects, original = _call_words(call.args), context.effects(call), context.original(result)
    findings = find_clusters(run, files, words)
    has_clues = any(cluster.locations or cluster.failures[0].message for cluster in findings.clusters)
    # Bare names of tests give nothing to fold by.
    if not findings.clusters or (not has_clues and result is original):
        return result
    findings.clusters = [_redacted(cluster, context) for cluster in findings.clusters]

    @cache
    def stack(failure: Failure) -> Sequence[Frame]:
        return own_frames(failure, findings.paths[failure.root or run.root])

    notes, asked_for = run_notes(run, keep_other_output=effects.mixes_output), ""
    if effects.mixes_output or options.source:
        asked_for = "\n".join(note for note in notes if isinstance(note, Requested))
        notes = [note for note in notes if not isinstance(note, Requested)]
    if not effects.mixes_output:
        asked_for = excerpt(asked_for, _ASKED_FOR_LENGTH)
    if whole_under and any(map(_PICKS_AN_END.search, effects.commands)):
        whole_under = max(whole_under, _REPORT_TOKENS)  # the agent chose these lines
    log = _whole_log(result, original, whole_under)

    snippets, unchanged = None, []
    if options.source:
        found = SnippetReader(files, context.redact).snippets(wanted_places(findings.clusters, stack))
        known, new = _shown_keys(context), [one for one in found if not _is_test_in(log, one)]
        snippets = [one for one in new if one.key not in known]
        unchanged = [one for one in new if one.key in known]

    report = CauseReport(
        run, findings, stack, notes, since_last_run(_against_old_state(progress, run, context))
    )
    parts = FailingResult(context, report, log, asked_for, snippets, unchanged)
    context.on_delivery(parts.remember)
    return context.shorten(result, parts.render)


def _against_old_state(progress: Progress | None, run: Run, context: Context) -> Progress | None:
    """State from 0.2.0 has the failures of its last run under `last_run`, as hashes of `file.py::name`."""
    saved = context.state.get("last_run")
    context.state.discard("last_run")
    match saved:
        case {"causes": list(causes)} if progress and progress.is_first:
            old, left, new = {test for _, tests in causes for test in tests}, {}, []
            for failure in run.failures:
                key = zlib.crc32(re.sub(r"^[^:]*/(?=[^/]*::)", "", failure.test).encode(errors="replace"))
                if key in old:
                    left[key] = failure.test
                else:
                    new.append(failure.test)
            unknown = tuple(map(str, old - set(left)))
            progress = Progress(new=tuple(new), left=tuple(left.values()), unknown=unknown)
    return progress


def _call_words(args: Mapping[str, Any]) -> list[str]:
    """The words of a call's arguments, up to any pipe. They may name the folder that the tests ran in."""
    values = [value for name, value in args.items() if name != "description"]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [word for item in items if isinstance(item, str) for word in item.partition(" | ")[0].split()]


def _redacted(cluster: Cluster, context: Context) -> Cluster:
    """The cluster without secrets in what it took from the project's files."""

    def lines(texts: Sequence[str]) -> tuple[str, ...]:
        return tuple(context.redact("\n".join(texts)).splitlines()) if any(texts) else ()

    roots = [attrs.evolve(root, code="".join(lines([root.code]))) for root in cluster.locations[:1]]
    return attrs.evolve(
        cluster,
        locations=(*roots, *cluster.locations[1:]),
        evidence=" ".join(lines([cluster.evidence])),
        change=lines(cluster.change),
        notes=lines(cluster.notes),
    )


def _whole_log(result: ToolResult, original: ToolResult, whole_under: int) -> str:
    """The output without the plugin's packed data, or `""` if it is too long to keep."""
    text = result.text if original.text in result.text else original.text
    text = _PACKED.sub("", text) if whole_under else ""
    is_short = len(text) < 50 * whole_under and estimate_tokens(text) < whole_under
    return text if is_short else ""


def _is_test_in(log: str, snippet: Snippet) -> bool:
    """Whether pytest has printed this test already. Other code comes again, for its line numbers."""
    return is_test_path(snippet.file) and f"def {snippet.name.rpartition('.')[2]}(" in log


def _shown_keys(context: Context) -> list[int]:
    keys = context.state.get("shown")
    return keys if isinstance(keys, list) else []


def _followed_by(text: str, addition: str) -> str:
    if not addition:
        return text
    if parse_json(text) is not None:  # a log in the tool's own JSON
        return add_to_json(text, "diagnosis", addition)
    return text.removesuffix("\n") + f"\n\n{addition}"


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
