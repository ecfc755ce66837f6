"""`affected_tests` and its tool: the tests that reach a project's changes, as pytest arguments."""

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from agentsensors._impact.changes import Extent, Impact, ReachMap, labels
from agentsensors._impact.links import ANYTHING
from agentsensors._impact.suite import Collected
from agentsensors._protocol import ToolResult
from agentsensors._source.files import Files, decode_source
from agentsensors._text.syntax import on_deep_stack
from agentsensors._text.wording import listed
from agentsensors._workspace import git
from agentsensors._workspace.paths import is_cache
from agentsensors._workspace.protocol import MAX_ENTRIES, Workspace, WorkspaceError
from agentsensors._workspace.roots import Root, as_workspace, existing_root

_MAX_FILES = 20_000
# Node ids give way to their files past this many, so that the command line stays within the system's limit.
_MAX_ARGUMENTS = 5_000
# The model has to copy the tool's command, so that is kept short.
_MAX_TOLD_ARGUMENTS = 40
_MAX_REASONS = 8
_FIRST = 5


class AffectedTests(list[str]):
    """A list of pytest arguments, the most direct first, which also says why it holds them.

    It is empty only if nothing changed but comments or prose. pytest then runs all tests, as ever.

    Attributes:
        reasons: Sentences on what changed, and on what widened the selection.
        is_everything: Whether no test could be ruled out.
    """

    def __init__(
        self, arguments: Iterable[str] = (), reasons: Iterable[str] = (), *, is_everything: bool = False
    ) -> None:
        super().__init__(arguments)
        self.reasons = tuple(dict.fromkeys(reasons))
        self.is_everything = is_everything


@on_deep_stack
def affected_tests(
    root: Root, changed: Iterable[str | os.PathLike[str]] | None = None, *, since: str = "HEAD"
) -> AffectedTests:
    """The tests that a change can affect, as pytest arguments from `root`. In doubt, a test is selected.

    Args:
        root: The project's folder, or its `Workspace`.
        changed: Files or folders, any part of which may have changed. By default, git is asked which files
            differ from `since`, and only the definitions that differ count.
        since: The commit, branch or tag to compare with.

    Raises:
        ValueError: `root` is no folder, `since` is unknown to git, or a path is outside the project.
        WorkspaceError: The workspace failed.
    """
    workspace = as_workspace(existing_root(root))
    commit = git.commit_of(workspace, since) if since != "HEAD" else since
    if commit is None:
        raise ValueError(f"since must be a commit, branch or tag, and git knows none called {since!r}.")
    files = Files(workspace)
    if len(files.entries) >= MAX_ENTRIES or len(files.paths) > _MAX_FILES:
        return _whole_suite(f"The project has over {_MAX_FILES:,} Python files or {MAX_ENTRIES:,} in all.")
    paths = _differing(workspace, commit) if changed is None else _given(files, changed)
    if paths is None:
        return _whole_suite("The project is not in git, so what changed is unknown. Name the changed files.")
    if not paths:
        return AffectedTests([], ["No file has changed."])
    # What lies in a hidden folder or in build output is no part of the index, and so counts as data.
    before = git.committed(workspace, files.sources_among(paths), commit)
    project = ReachMap(files, {path: decode_source(data) for path, data in before.items()})
    if not project.tests:
        return _whole_suite("No pytest or unittest tests were found, so none can be ruled out.")
    is_whole = changed is not None
    return selection(project, [one for path in paths for one in project.impacts(path, is_whole=is_whole)])


def affected_tests_tool(root: Root) -> Callable[..., ToolResult]:
    """Make the tool `find_affected_tests`, which gives the model `affected_tests` as a command, with reasons.

    Raises:
        ValueError: `root` is no folder.
    """
    workspace = as_workspace(existing_root(root))

    # `Any`, since pydantic-ai warns of a return type for which it has no schema.
    def find_affected_tests(changed: list[str] | None = None) -> Any:
        """Find the Python tests that your changes can affect. Gives a pytest command, and runs nothing.

        Args:
            changed: Files or folders. Leave it out for the uncommitted changes, which is more exact.
        """
        try:
            return ToolResult(_told(affected_tests(workspace, changed or None)))
        except (ValueError, TypeError, WorkspaceError) as error:
            return ToolResult(f"{error}\nNo test is ruled out.", is_error=True)

    return find_affected_tests


def selection(project: ReachMap, found: Sequence[Impact]) -> AffectedTests:
    """The tests that some impacts lead to."""
    targets = [target for impact in found for target in impact.targets]
    reasons = [impact.reason for impact in sorted(found, key=lambda impact: impact.extent < Extent.ALL)]
    extent = max(impact.extent for impact in found)
    if extent is Extent.NONE:
        return AffectedTests([], reasons)
    wanted, opened = project.reaching(targets), project.reaching([ANYTHING])
    if extent is Extent.ALL:
        wanted = -1
    elif not wanted:
        wanted = -1
        reasons.append("No test is seen to reach the change. That rules none out, so all are taken.")
    elif extent is Extent.OPEN and opened & ~wanted:
        wanted |= opened
        sources: list[Any] = project.graph.sources[ANYTHING]
        reasons.append(
            "Some code starts a process, or finds code by a computed name or through a framework, and so "
            f"may run any: {labels(filter(project.bits.get, sources))}. Its tests are added."
        )
    # Every node on a way to a target, the nearest first. The tests among them may include some too many.
    near = [node for node in project.graph.leading_to(targets, project.bits) if isinstance(node, Collected)]
    chosen = [test for test in dict.fromkeys(near + project.tests) if project.bits[test] & wanted]
    if project.unseen_tests:
        reasons.append(
            "Doctests and tests from custom collectors are added, since their code is not followed."
        )
    arguments = _arguments(chosen, project.tests) + project.unseen_tests
    arguments = [f"./{one}" if one.startswith(("-", "@")) else one for one in dict.fromkeys(arguments)]
    return AffectedTests(arguments, reasons, is_everything=len(chosen) == len(project.tests))


def _arguments(chosen: list[Collected], tests: list[Collected]) -> list[str]:
    """The fewest node ids that name the chosen tests, in their order."""
    left_out = [test.path for test in set(tests) - set(chosen) if test.is_function]
    partial = {path[:depth] for path in left_out for depth in (1, 2)} - {test.path for test in chosen}
    paths = dict.fromkeys(
        next(test.path[:depth] for depth in (1, 2, 3) if test.path[:depth] not in partial) for test in chosen
    )
    depth = 3 if len(paths) <= _MAX_ARGUMENTS else 1
    return ["::".join(path[:depth]) for path in paths]


def _told(tests: AffectedTests) -> str:
    files = list(dict.fromkeys(one.partition("::")[0] for one in tests))
    if not tests:
        advice = "No test was singled out. If you expected some, name the files or run the whole suite."
    elif tests == ["."]:
        advice = "Run the whole suite."
    elif tests.is_everything or len(files) > _MAX_TOLD_ARGUMENTS:
        extent = "Any test" if tests.is_everything else f"Tests in {len(files):,} files"
        advice = f"{extent} may be affected, so run the whole suite."
        if len(tests) > _FIRST:
            advice += f" For a quick first check:\n{shlex.join(['pytest', *tests[:_FIRST]])}"
    else:
        command = shlex.join(["pytest", *(tests if len(tests) <= _MAX_TOLD_ARGUMENTS else files)])
        advice = f"Run these from the project's root. The most direct come first.\n{command}"
    return f"{advice}\n\nWhy:\n- " + listed(tests.reasons, _MAX_REASONS, separator="\n- ")


def _whole_suite(reason: str) -> AffectedTests:
    return AffectedTests(["."], [reason], is_everything=True)


def _differing(workspace: Workspace, commit: str) -> list[str] | None:
    status = git.status(workspace)
    if status is None:
        return None
    older = git.changed_between(workspace, commit, status.head) if commit != "HEAD" else []
    return sorted(path for path in {*status.paths, *older} if not is_cache(path))


def _given(project: Files, changed: Iterable[str | os.PathLike[str]]) -> list[str]:
    workspace = project.workspace
    names = [os.fspath(one) for one in ([changed] if isinstance(changed, str | os.PathLike) else changed)]
    paths = []
    for name, info in zip(names, workspace.stat(names), strict=True):
        if info.relative is None:
            raise ValueError(
                f"changed must hold paths in the project, and {name!r:.200} is not in {workspace.root}."
            )
        folder = f"{info.relative}/".removeprefix("./")
        inside = [
            path for path, kind in project.entries.items() if kind != "folder" and path.startswith(folder)
        ]
        paths += inside or [info.relative]
    return sorted(set(paths))
