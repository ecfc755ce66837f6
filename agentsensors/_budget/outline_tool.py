"""The tool `read_outline`."""

import posixpath
from collections.abc import Callable
from typing import Any

from agentsensors._budget.outlines import find_blocks, interface, language_of, opens_a_block
from agentsensors._protocol import ToolResult
from agentsensors._source.files import MAX_FILE_BYTES, decode_source
from agentsensors._text.wording import clip
from agentsensors._workspace.paths import OutOfBounds, project_path
from agentsensors._workspace.protocol import Workspace, WorkspaceError
from agentsensors._workspace.roots import Root, as_workspace, existing_root

_SKIPPED = ("*/.*", "*/__pycache__", "*/node_modules", "*/site-packages", "*/vendor")
_MOST_FILES = 200
_COMFORTABLE_LENGTH = 10_000
_LONGEST_LINE = 300


def outline_tool(root: Root) -> Callable[[str], ToolResult]:
    """Make the tool `read_outline`, which shows the interface of a file or a package under `root`.

    Raises:
        ValueError: `root` is no folder.
    """
    workspace = as_workspace(existing_root(root))

    # `Any`, since pydantic-ai warns of a return type for which it has no schema.
    def read_outline(path: str) -> Any:
        """Show the signatures and first doc lines of a source file or a folder, with their line numbers.

        It costs far less than reading the files. Read the lines that you need before you edit them.

        Args:
            path: A file or a folder, relative to the project's root.
        """
        try:
            return ToolResult(_outline(workspace, path))
        except (LookupError, OutOfBounds, WorkspaceError) as error:
            return ToolResult(f"Error: {str(error).rstrip('.')}.", is_error=True)

    return read_outline


def _outline(workspace: Workspace, path: str) -> str:
    (info,) = workspace.stat([path or "."])
    relative = project_path(path, info)
    if info.kind == "folder":
        return _of_folder(workspace, relative)
    if info.kind != "file":
        raise LookupError(f"{relative} is no file or folder")
    if not language_of(relative):
        raise LookupError(f"{relative} is not in a language that has outlines. Read it instead")
    data = workspace.read([relative], limit=MAX_FILE_BYTES + 1).get(relative)
    if problem := _problem(data):
        raise LookupError(f"{relative} {problem}")
    return "".join(_of_file(relative, data))


def _of_folder(workspace: Workspace, folder: str) -> str:
    """The fullest of three forms that is comfortable to read: interfaces, top-level definitions, or names."""
    entries = workspace.walk(folder or ".", skip=_SKIPPED)
    names = [name for name, kind in entries.items() if kind == "file" and language_of(name)]
    if not names:
        raise LookupError(f"{folder or '.'} holds no source files")
    # Files near the top say most about a package.
    names.sort(key=lambda name: (name.count("/"), name))
    paths = sorted(posixpath.normpath(posixpath.join(folder, name)) for name in names[:_MOST_FILES])
    contents = workspace.read(paths, limit=MAX_FILE_BYTES + 1)
    files = [_of_file(path, contents.get(path)) for path in paths]
    more = f"[{len(names) - len(paths):,} deeper files left out.]\n" if names[_MOST_FILES:] else ""
    whole = "\n".join(map("".join, files))
    if len(whole) <= _COMFORTABLE_LENGTH:
        return whole + more
    top = "\n".join(heading + "".join(filter(_is_top, rows)) for heading, *rows in files)
    if len(top) <= 2 * _COMFORTABLE_LENGTH:
        return f"{top}{more}[Top-level definitions only. Outline a file for the rest.]"
    headings = "".join(heading for heading, *_ in files)
    return f"{headings}{more}[Names only. Outline a file or a smaller folder for the rest.]"


def _problem(data: bytes | None) -> str:
    if data is None:
        return "cannot be read"
    if len(data) > MAX_FILE_BYTES:
        return f"is over {MAX_FILE_BYTES >> 20} MB. Search it instead"
    return "is not UTF-8 text. Read it instead" if b"\0" in data else ""


def _of_file(path: str, data: bytes | None) -> list[str]:
    """A heading, and then each line of the interface behind its number."""
    if _problem(data):
        return [f"{path} (too large or unreadable)\n"]
    lines = decode_source(data).removesuffix("\n").split("\n") if data else []
    places = interface(lines, find_blocks(lines, language_of(path) or "other"))
    rows = (f"{at + 1}\t{clip(lines[at], _LONGEST_LINE)}\n" for at in places)
    return [f"{path} ({len(lines):,} lines)\n", *rows]


def _is_top(row: str) -> bool:
    line = row.partition("\t")[2]
    return opens_a_block(line) and line[0] not in " \t)]}"
