"""`ImpactCheck`, which tells the model what its edit broke elsewhere."""

from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.json_text import add_note
from agentsensors._text.wording import clip, listed, plural
from agentsensors._workspace.protocol import Workspace
from agentsensors._workspace.roots import Root, as_workspace, existing_root

if TYPE_CHECKING:
    from agentsensors._impact.breaks import Break

_MAX_SHOWN = 20
_MAX_LINE_LENGTH = 160


def _project(root: Root) -> Workspace:
    return as_workspace(existing_root(root))


@attrs.frozen
class ImpactCheck:
    """After a call that changed Python source, adds what that broke, each as `file:line` with its reason.

    It finds calls that no longer fit, coroutines that are not awaited, names that are gone, overrides that no
    longer fit, and files that no longer parse. It says only what it is sure of, and each thing once.
    `VerifyGate` objects to whatever is still broken at the end.

    Args:
        root: The project's folder, or its `Workspace`.

    Raises:
        ValueError: `root` is no folder.
    """

    root: Workspace = attrs.field(converter=_project)

    intercepts: ClassVar[frozenset[str]] = frozenset()

    @property
    def watches(self) -> Workspace:
        return self.root

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        note = yield Offload(self._check, result, context)
        if not note:
            return result
        return attrs.evolve(result, text=add_note(result.text, "_impact", note, verbatim=False))

    def _check(self, result: ToolResult, context: Context) -> str:
        changes = context.changes(result)
        paths = [path for path in changes if path.endswith(".py")]
        if not paths:
            return ""
        from agentsensors._impact.breaks import Break, review  # most calls never get here
        from agentsensors._source.files import decode_source

        old: dict[str, str | None] = {}
        for path in set(paths) - changes.checked_out:  # another commit's code is not the agent's edit
            if changes[path].how == "created":
                old[path] = None
            elif (source := changes.old_source(path)) is not None:
                old[path] = decode_source(source)
        state = context.state
        known = {key: Break(*state.get(key)) for key in state.keys()}  # noqa: SIM118 (no dict)
        new, standing = review(self.root, old, list(known.values()))
        lines = context.redact("\n".join(one.text for one in new)).split("\n")
        if len(lines) != len(new):  # a redactor took several lines for one secret
            lines = [context.redact(one.text) for one in new]
        with state.atomic():
            current = {one.key: one._replace(text="") for one in standing + new}
            for key in {*known, *current}:
                state.set(key, current.get(key))
            left = [Break(*state.get(key)) for key in state.keys()]  # noqa: SIM118
            sentence = f"Your edits left this broken:\n- {_listed([one.told for one in sorted(left)])}"
            state.shared("objections").set("impact", [sentence] if left else None)
        return _note([one._replace(text=line) for one, line in zip(new, lines, strict=True)], context)


def _note(breaks: "list[Break]", context: Context) -> str:
    entries = []
    for one in breaks:
        entries.append(f"{one.told}\n    {clip(one.text.strip(), _MAX_LINE_LENGTH)}".rstrip())
    for one in breaks[:_MAX_SHOWN]:
        context.scratch.setdefault("shown_source", {}).setdefault(one.file, []).append(one.text.strip())
    return f"This change broke {plural(len(breaks), 'place')}:\n- {_listed(entries)}" if breaks else ""


def _listed(entries: list[str]) -> str:
    return listed(entries, _MAX_SHOWN, separator="\n- ")
