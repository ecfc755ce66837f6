"""What all the middleware share while one call and its result pass through them."""

import json
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from agentsensors._effects.catalogue import Catalogue
from agentsensors._effects.effects import Effects, effects_of
from agentsensors._pipeline.chain import LayerRecord
from agentsensors._pipeline.store import Outputs
from agentsensors._protocol import Offload, ToolCall, ToolResult, logger
from agentsensors._text.fitting import Fits, Shorten
from agentsensors._tools.returns import find_log, reports_failure
from agentsensors._workspace.protocol import Workspace, WorkspaceError

if TYPE_CHECKING:
    from agentsensors._runs.diagnostics import CheckerRun
    from agentsensors._runs.model import Run, Runner
    from agentsensors._workspace.changes import Changes
    from agentsensors._workspace.watch import Snapshot


# mocha then runs nothing, and reports that every test has passed.
_DRY_RUN = re.compile(r"(?:mocha|test)\b[^;&|\n]{0,999} --dry-run\b")


class Origin(NamedTuple):
    """Where a result came from.

    Attributes:
        original: The result before it was shortened.
        additions: What other middleware have added around its short forms.
        lost: The name of a sensor whose report has been rewritten, so that the trail ends there.
    """

    original: ToolResult
    additions: tuple[str, ...] = ()
    lost: str | None = None


@attrs.define(eq=False)
class Exchange:
    """One call's shared facts. Each is worked out when it is first asked for."""

    catalogue: Catalogue
    runners: "Sequence[Runner]"
    can_read_back: bool
    workspace: Workspace | None
    redact: Callable[[ToolCall, str], str]
    reached_tool: bool = False
    records: list[LayerRecord] = attrs.Factory(list)
    scratch: dict[str, Any] = attrs.Factory(dict)
    listeners: list[Callable[[ToolResult], None]] = attrs.Factory(list)
    _sent: ToolCall | None = None
    _snapshot: "Snapshot | None" = None
    _changes: "Changes | None" = None
    _effects: list[tuple[ToolCall, Effects]] = attrs.Factory(list)
    _runs: "dict[tuple[str, int | None], Run | None]" = attrs.Factory(dict)
    _checks: "dict[tuple[str, int | None], CheckerRun | None]" = attrs.Factory(dict)
    _handles: dict[str, str | None] = attrs.Factory(dict)
    _offers: list[tuple[str, Shorten]] = attrs.Factory(list)

    def effects(self, call: ToolCall) -> Effects:
        for known, effects in self._effects:
            if known is call:
                return effects
        root = self.workspace.root.as_posix() if self.workspace else None
        effects = effects_of(call, self.catalogue, root)
        self._effects.append((call, effects))
        return effects

    def reach_tool(self, call: ToolCall) -> Generator[Offload, Any, None]:
        """Note that `call` goes to its tool now, and look at the files that it could change."""
        is_first, self.reached_tool = not self.reached_tool, True
        self._sent, self._changes = call, None
        if is_first and self.workspace:
            with suppress(Exception):  # a faulty rule, which whoever needs the call's effects will report
                if not (effects := self.effects(call)).is_read_only:
                    self._snapshot = yield Offload(_take_snapshot, self.workspace, effects)

    def changes(self, result: ToolResult | None) -> "Changes":
        if self._changes is None:
            self._changes = self._find_changes(result)
        return self._changes

    def _find_changes(self, result: ToolResult | None) -> "Changes":
        from agentsensors._workspace.changes import Changes, shown_changes

        if self._sent is None or (effects := self.effects(self._sent)).is_read_only:
            return Changes()
        if self.workspace and self._snapshot:
            from agentsensors._workspace.watch import changes_since

            try:
                return changes_since(self.workspace, self._snapshot)
            except WorkspaceError as error:
                logger.warning("What %s changed cannot be seen: %s", self._sent.name, error)
        return shown_changes(effects, has_failed=result is None or reports_failure(result))

    def trace_back(self, result: ToolResult) -> Origin:
        """Follow `result` inward through the middleware that shortened it.

        The trail holds while each short form is still there whole. Any other rewrite may be a redaction
        that nobody declared, and going behind it would bring back what it removed.
        """
        additions: list[str] = []
        for record in self.records:
            received, returned = record.received, record.returned
            if not (record.layer.cuts and received and returned):
                continue
            if received.text in (returned.text, result.text):  # it cut nothing, or the caller is past it
                continue
            before, found, after = result.text.partition(returned.text or "\0")
            if not found:
                return Origin(result, tuple(additions), record.layer.name if record.layer.parses else None)
            additions += filter(None, (before.strip(), after.strip()))
            result = received
        return Origin(result, tuple(additions))

    def test_run(self, call: ToolCall, result: ToolResult) -> "Run | None":
        effects = self.effects(call)
        if effects.is_read_only or effects.kind == "agent":
            return None
        original, additions, lost = self.trace_back(result)
        if not (original.text or self.runners):  # spares a hook the import of every reader
            return None
        key = (original.text, original.exit_code)
        if key not in self._runs:
            self._runs[key] = _read_run(original, effects, self.runners)
            if lost and self._runs[key] is None:
                logger.warning(
                    "A middleware rewrote the report of %s, so those listed before it see no test run in "
                    "the result of %s. List the one that rewrites after the sensors, or before all of them.",
                    lost,
                    call.name,
                )
        run = self._runs[key]
        if run and additions:
            return attrs.evolve(run, notes=(*run.notes, *additions))
        return run

    def checker_run(self, call: ToolCall, result: ToolResult) -> "CheckerRun | None":
        effects = self.effects(call)
        if effects.kind not in ("shell", "test", "unknown"):
            return None
        original = self.trace_back(result).original
        key = (original.text, original.exit_code)
        if key not in self._checks:
            from agentsensors._runs.checkers import read_checker_run

            self._checks[key] = read_checker_run(original, effects, self.test_run(call, original), call.name)
        return self._checks[key]

    def save(self, result: ToolResult, outputs: Outputs) -> str | None:
        """The handle of the result's text or, if it is a known run of tests or a checker, of its log."""
        original = self.trace_back(result).original
        key = (original.text, original.exit_code)
        is_run = self._runs.get(key) or self._checks.get(key)
        text = find_log(original).text if is_run else result.text
        if text not in self._handles:
            self._handles[text] = outputs.save(text)
        return self._handles[text]

    def handle_of(self, result: ToolResult) -> str | None:
        """The handle under which `save` kept a result, or else the first that it gave."""
        return self._handles.get(result.text) or next(iter(self._handles.values()), None)

    def offer(self, text: str, shorten: Shorten) -> None:
        """Say how `text`, a short form of this call's result, can be made shorter still."""
        self._offers.append((text, shorten))

    def refit(self, text: str, fits: Fits) -> str | None:
        offered, shorten = next(
            ((one, how) for one, how in reversed(self._offers) if one in text), ("", None)
        )
        if not (offered and shorten):
            return None
        before, _, after = text.partition(offered)
        if not (shorter := shorten(lambda form: fits(before + form + after))):
            return None
        self.offer(shorter, shorten)  # for a limit further out still
        return before + shorter + after

    def close(self) -> None:
        """Listeners and offers hold contexts, which hold this. Such a cycle would keep a huge log alive."""
        self.listeners.clear()
        self._offers.clear()


def _take_snapshot(workspace: Workspace, effects: Effects) -> "Snapshot | None":
    from agentsensors._workspace.watch import take_snapshot

    try:
        return take_snapshot(workspace, effects)
    except WorkspaceError as error:
        logger.warning("What a call changes cannot be seen: %s", error)
        return None


def _read_run(result: ToolResult, effects: Effects, runners: "Sequence[Runner]") -> "Run | None":
    """The run in the result of a call with these effects. Its log may be wrapped in the tool's own JSON."""
    if effects.picks_lines:
        return None  # after grep, no verdict can be trusted, and every line is one that the agent asked for
    if any(map(_DRY_RUN.search, effects.commands)):
        return None
    from agentsensors._runs.parse import parse_run

    log = find_log(result)
    run = parse_run(log.text, log.exit_code, runners=runners)
    if run is None:
        return None
    # Code that does not compile or start looks the same under `cargo build` or `manage.py migrate`.
    could_be_any_build = run.runner in ("cargo", "django") and run.verdict == "error" and run.passed is None
    if could_be_any_build and not effects.runs_tests:
        return None
    if log.other_fields:
        note = f"Other fields of the result: {json.dumps(log.other_fields, ensure_ascii=False)}"
        return attrs.evolve(run, notes=(*run.notes, note))
    return run
