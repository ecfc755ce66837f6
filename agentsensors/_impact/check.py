"""`ImpactCheck`, which tells the model what its edit broke elsewhere."""

from functools import partial
from typing import ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.json_text import add_note
from agentsensors._text.wording import clip, listed, plural
from agentsensors._workspace.protocol import Workspace
from agentsensors._workspace.roots import Root, as_workspace, existing_root

_MAX_FILES = 200
_MAX_SHOWN = 20
_MAX_LINE_LENGTH = 160
_listed = partial(listed, most=_MAX_SHOWN, separator="\n- ")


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
        state = context.state
        known = state.keys()
        if not (paths or known):  # the user may have mended what is known, so that is checked after any call
            return ""
        # Most calls never get here, so they load no parser.
        from agentsensors._impact.breaks import Break, review
        from agentsensors._source.files import decode_source

        edited = set(paths) - changes.checked_out  # another commit's code is not the agent's edit
        if len(edited) > _MAX_FILES:
            return f"Over {_MAX_FILES} Python files changed, so their callers were not checked."
        old: dict[str, str | None] = {}
        for path in edited:
            if changes[path].how == "created":
                old[path] = None
            elif (source := changes.old_source(path)) is not None:
                old[path] = decode_source(source)
        new, standing = review(self.root, old, [Break(*fields) for fields in map(state.get, known) if fields])
        with state.atomic():
            # A parallel call may have told some meanwhile.
            new = [one for one in new if one.key in known or not state.get(one.key)]
            current = {one.key: one._replace(text="") for one in standing + new}
            for key in {*known, *current}:
                state.set(key, current.get(key))
            left = [Break(*fields).told for fields in sorted(map(state.get, state.keys()))]
            sentence = f"Your edits left this broken:\n- {_listed(left)}"
            state.shared("objections").set("impact", [sentence] if left else None)
        if not new:
            return ""
        entries = [one.told for one in new]
        for number, one in enumerate(new[:_MAX_SHOWN]):
            line = context.redact(one.text).strip()
            entries[number] += f"\n    {clip(line, _MAX_LINE_LENGTH)}"
            context.scratch.setdefault("shown_source", {}).setdefault(one.file, []).append(line)
        return f"This change broke {plural(len(new), 'place')}:\n- {_listed(entries)}"
