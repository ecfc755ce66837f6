"""The tool `apply_batch_patch`."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Any

import attrs
from typing_extensions import TypedDict

from agentsensors._patch import text
from agentsensors._patch.text import BadEdit
from agentsensors._protocol import ToolResult
from agentsensors._tools.parameters import ArgumentError, convert
from agentsensors._workspace.paths import OutOfBounds, project_path
from agentsensors._workspace.protocol import FileChange, PathInfo, Workspace, WorkspaceError
from agentsensors._workspace.roots import Root, as_workspace, existing_root

_RETRY_SECONDS = 20


class PatchEdit(TypedDict):
    """One change to one file."""

    path: Annotated[str, "The file, relative to the project's root."]
    old: Annotated[str | None, "Text that is in the file exactly once, or null to create the file."]
    new: Annotated[str | None, "The text to put in its place, or null to delete the whole file."]


def batch_patch_tool(
    root: Root, *, encodings: Mapping[str, str] | None = None
) -> Callable[[list[PatchEdit]], ToolResult]:
    """Make the tool `apply_batch_patch`, which edits files under `root`, all or nothing.

    Args:
        root: The project's folder, or its `Workspace`.
        encodings: The encodings of files that declare none and are not UTF-8, as in `{"*.ini": "gbk"}`.
            The first pattern that matches a file's path from the root counts, and `*` matches slashes too.

    Raises:
        ValueError: `root` is no folder.
        LookupError: An encoding is unknown.
    """
    declared = dict(encodings or {})
    for encoding in declared.values():
        "a".encode(encoding)
    workspace = as_workspace(existing_root(root))

    # `Any`, since pydantic-ai warns of a return type for which it has no schema.
    def apply_batch_patch(edits: list[PatchEdit]) -> Any:
        """Replace text in files, create files and delete files. If any edit fails, nothing is changed.

        Args:
            edits: The edits, applied in order. A null `old` creates a file, and a null `new` deletes the
                whole file. To remove only the old text, give an empty `new`.
        """
        try:
            return _apply(workspace, convert(list[PatchEdit], edits, "edits"), declared)
        except (ArgumentError, OSError, WorkspaceError) as error:
            return _nothing_changed([str(error).rstrip(".")])

    return apply_batch_patch


def _apply(workspace: Workspace, edits: list[PatchEdit], encodings: Mapping[str, str]) -> ToolResult:
    """Apply the edits. If another writer gets in between, apply them to what it wrote."""
    deadline = time.monotonic() + _RETRY_SECONDS
    overtaken: list[str] = []
    while time.monotonic() < deadline or not overtaken:
        changes, problems = _plan(workspace, edits, encodings)
        if problems:
            return _nothing_changed(overtaken + problems)
        try:
            if not changes or workspace.write(changes):
                outcomes = [f"{_verb(change)} {change.path}" for change in changes]
                return ToolResult(f"Applied: {', '.join(outcomes) or 'the files were already so'}.")
        except WorkspaceError as error:
            return ToolResult(
                f"Error: the batch may have stopped half way: {str(error).rstrip('.')}. "
                "Read the files before you edit them again, and tell the user.",
                is_error=True,
            )
        overtaken = ["A file was changed by something else meanwhile"]
    return _nothing_changed(overtaken)


def _plan(
    workspace: Workspace, edits: list[PatchEdit], encodings: Mapping[str, str]
) -> tuple[list[FileChange], list[str]]:
    """The change to each file, and all that is wrong with the edits. Nothing is written."""
    infos = workspace.stat([edit["path"] for edit in edits])
    contents = workspace.read([info.relative for info in infos if info.relative and info.kind == "file"])
    changes: dict[str, FileChange] = {}
    problems = [] if edits else ["There are no edits"]
    for number, (edit, info) in enumerate(zip(edits, infos, strict=True), 1):
        try:
            name = project_path(edit["path"], info)
            if info.kind != "missing" and name not in contents:
                raise BadEdit("it cannot be read" if info.kind == "file" else "it is not a file")
            change = changes.get(name) or FileChange(name, contents.get(name), contents.get(name))
            encoding = next((encodings[one] for one in encodings if fnmatchcase(name, one)), "UTF-8")
            changes[name] = attrs.evolve(change, after=_edited(change.after, edit, info, encoding))
        except (BadEdit, OutOfBounds) as error:
            problems.append(f"Edit {number}, {edit['path']}: {error}")
    made = [change for change in changes.values() if change.after != change.before]
    return made, problems or [*_files_in_the_way(workspace, made), *_syntax_errors(made)]


def _edited(data: bytes | None, edit: PatchEdit, info: PathInfo, encoding: str) -> bytes | None:
    """A file's bytes after one edit, where `None` is no file."""
    old, new = edit["old"], edit["new"]
    if old is None and new is not None:
        if data is not None:
            wanted = "the old text" if data else 'an old of "", since it is empty'
            raise BadEdit(f"the file exists. To change it, give {wanted}")
        return text.create(new, encoding)
    if data is None:
        raise BadEdit("there is no such file" + ("" if new is None else ". To create it, give a null old"))
    if new is not None:
        return text.replace(data, old or "", new, encoding)
    if info.is_link:
        raise BadEdit(f"it is a link to {info.relative}. To delete that file, give its own path")
    if old:
        text.replace(data, old, "", encoding)  # only to check that the model knows what it deletes
    return None


def _files_in_the_way(workspace: Workspace, changes: list[FileChange]) -> Iterator[str]:
    new = [change.path for change in changes if change.before is None]
    needs = [(path, str(folder)) for path in new for folder in PurePosixPath(path).parents[:-1]]
    for (path, folder), info in zip(needs, workspace.stat([folder for _, folder in needs]), strict=True):
        if folder in new or info.kind == "file":
            yield f"{path}: {folder} is a file, not a folder"


def _syntax_errors(changes: list[FileChange]) -> Iterator[str]:
    """A file that did not parse before may stay so, since mending it can take several batches."""
    for change in changes:
        if change.after is not None and change.path.endswith((".py", ".pyi", ".pyw")):
            error = text.syntax_error(change.after)
            if error and (change.before is None or not text.syntax_error(change.before)):
                yield f"{change.path} would not parse: {error}"


def _verb(change: FileChange) -> str:
    if change.before is None:
        return "created"
    return "deleted" if change.after is None else "changed"


def _nothing_changed(problems: Iterable[str]) -> ToolResult:
    listed = "".join(f"- {problem}.\n" for problem in problems)
    return ToolResult(
        f"Error: no file was changed.\n{listed}Mend this and send the whole batch again.", is_error=True
    )
