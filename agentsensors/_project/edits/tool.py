"""The tool `apply_batch_patch`."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typing_extensions import TypedDict

from agentsensors._core.calls import ToolResult
from agentsensors._project.edits import text, transaction
from agentsensors._project.edits.paths import OutOfBounds, existing_folder, locate
from agentsensors._project.edits.text import BadEdit
from agentsensors._project.edits.transaction import Change, NotRestored
from agentsensors._tools.arguments import ArgumentError, convert

# Between reading a file and replacing it, no other batch may run, whichever tool object it came through.
_ONE_AT_A_TIME = threading.Lock()


class Edit(TypedDict):
    """One change to one file."""

    path: Annotated[str, "The file, relative to the project's root."]
    old: Annotated[str | None, "Text that is in the file exactly once, or null to create the file."]
    new: Annotated[str | None, "The text to put in its place, or null to delete the whole file."]


def batch_patch_tool(root: str | os.PathLike[str]) -> Callable[[list[Edit]], ToolResult]:
    """Make the tool `apply_batch_patch`, which edits files under `root`, all or nothing.

    Raises:
        ValueError: `root` is no folder.
    """
    folder = existing_folder(root)

    # `Any`, since pydantic-ai warns of a return type for which it has no schema.
    def apply_batch_patch(edits: list[Edit]) -> Any:
        """Replace text in files, create files and delete files. If any edit fails, nothing is changed.

        Args:
            edits: The edits, applied in order. A null `old` creates a file, and a null `new` deletes the
                whole file. To remove only the old text, give an empty `new`.
        """
        try:
            checked = convert(list[Edit], edits, "edits")
            with _ONE_AT_A_TIME:
                return _apply(folder, checked)
        except NotRestored as error:
            return ToolResult(f"Error: the batch stopped half way: {error}. Tell the user.", is_error=True)
        except (ArgumentError, OSError) as error:
            return _nothing_changed([str(error)])

    return apply_batch_patch


def _apply(root: Path, edits: list[Edit]) -> ToolResult:
    changes: dict[str, Change] = {}
    problems = [] if edits else ["There are no edits"]
    for number, edit in enumerate(edits, 1):
        try:
            _add(root, edit, changes)
        except (BadEdit, OutOfBounds, OSError) as error:
            problems.append(f"Edit {number}, {edit['path']}: {error}")
    changes = {path: change for path, change in changes.items() if change.after != change.before}
    if problems := problems or list(_faults(root, changes)):
        return _nothing_changed(problems)
    transaction.apply(list(changes.values()))
    outcomes = [f"{_verb(change)} {path}" for path, change in changes.items()]
    return ToolResult(f"Applied: {', '.join(outcomes) or 'the files were already so'}.")


def _add(root: Path, edit: Edit, changes: dict[str, Change]) -> None:
    name, old, new = locate(root, edit["path"]), edit["old"], edit["new"]
    if name not in changes:
        path = root / name
        if path.exists() and not path.is_file():
            raise BadEdit("it is not a file")
        data = path.read_bytes() if path.exists() else None
        changes[name] = Change(path, data, data)
    change = changes[name]
    if old is None and new is not None:
        if change.after is not None:
            wanted = "the old text" if change.after else 'an old of "", since it is empty'
            raise BadEdit(f"the file exists. To change it, give {wanted}")
        change.after = text.create(new)
    elif change.after is None:
        raise BadEdit("there is no such file" + ("" if new is None else ". To create it, give a null old"))
    elif new is not None:
        change.after = text.replace(change.after, old or "", new)
    elif (root / edit["path"]).is_symlink():
        raise BadEdit(f"it is a link to {name}. To delete that file, give its own path")
    else:
        if old:
            text.replace(change.after, old, "")  # only to check that the model knows what it deletes
        change.after = None


def _faults(root: Path, changes: dict[str, Change]) -> Iterator[str]:
    """What would be wrong once every edit was made."""
    for name, change in changes.items():
        if change.after is None:
            continue
        for folder in Path(name).parents:
            if folder.as_posix() in changes or (root / folder).is_file():
                yield f"{name}: {folder.as_posix()} is a file, not a folder"
        error = text.syntax_error(change.after) if name.endswith((".py", ".pyi", ".pyw")) else None
        if error and (change.before is None or not text.syntax_error(change.before)):
            yield f"{name} would not parse: {error}"


def _verb(change: Change) -> str:
    return "created" if change.before is None else "deleted" if change.after is None else "changed"


def _nothing_changed(problems: Iterable[str]) -> ToolResult:
    listed = "".join(f"- {problem}.\n" for problem in problems)
    return ToolResult(
        f"Error: no file was changed.\n{listed}Mend this and send the whole batch again.", is_error=True
    )
