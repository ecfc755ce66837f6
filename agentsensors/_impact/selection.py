"""`affected_tests`: reads the project, and turns the tests that reach its changes into pytest arguments."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

from agentsensors._impact.changes import Impact, impacts
from agentsensors._impact.links import ANYTHING
from agentsensors._impact.project import Snapshot, is_needed
from agentsensors._impact.suite import Test
from agentsensors._source.files import Files
from agentsensors._text.syntax import on_deep_stack
from agentsensors._workspace import git
from agentsensors._workspace.protocol import MAX_ENTRIES, Workspace
from agentsensors._workspace.roots import Root, as_workspace, existing_root
from agentsensors._workspace.snapshots import is_cache

_MAX_FILES = 20_000
# Node ids give way to their files past this many, so that the command line stays within the system's limit.
_MAX_ARGUMENTS = 5_000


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
    entries = Files(workspace).entries
    files = [path for path, kind in entries.items() if kind != "folder"]
    if len(entries) >= MAX_ENTRIES or sum(map(is_needed, files)) > _MAX_FILES:
        return _whole_suite(f"The project has over {_MAX_FILES:,} Python files or {MAX_ENTRIES:,} in all.")
    paths = _differing(workspace, commit) if changed is None else _given(workspace, changed, files)
    if paths is None:
        return _whole_suite("The project is not in git, so what changed is unknown. Name the changed files.")
    if not paths:
        return AffectedTests([], ["No file has changed."])
    contents = dict.fromkeys(files, b"") | workspace.read([path for path in files if is_needed(path)])
    before = git.committed(workspace, [path for path in paths if path.endswith(".py")], commit)
    return _select(contents, before, paths, workspace.root.name, is_whole=changed is not None)


@on_deep_stack
def _select(
    contents: dict[str, bytes], before: dict[str, bytes], paths: list[str], root_name: str, *, is_whole: bool
) -> AffectedTests:
    snapshot = Snapshot(contents, before, root_name)
    if not snapshot.tests:
        return _whole_suite("No pytest or unittest tests were found, so none can be ruled out.")
    found = [
        impact
        for path in paths
        for impact in impacts(path, snapshot, is_whole=is_whole, is_new=path not in before)
    ]
    return selection(snapshot, found)


def selection(snapshot: Snapshot, found: Sequence[Impact]) -> AffectedTests:
    """The tests that some impacts lead to."""
    targets = [target for impact in found for target in impact.targets]
    reasons = [impact.reason for impact in sorted(found, key=lambda impact: not impact.is_total)]
    if all(impact.is_inert for impact in found):
        return AffectedTests([], reasons)
    # Every node on a way to a target, the nearest first. The tests among them may include some too many.
    near = [node for node in snapshot.graph.leading_to(targets, snapshot.bits) if isinstance(node, Test)]
    wanted = snapshot.reaching(targets)
    if any(impact.is_total for impact in found):
        wanted = -1
    elif not wanted:
        wanted = -1
        reasons.append("No test is seen to reach the change. That rules none out, so all are taken.")
    elif snapshot.reaching([ANYTHING]) & ~wanted and not all(impact.is_local for impact in found):
        wanted |= snapshot.reaching([ANYTHING])
        reasons.append(
            "Tests that start a process or load code by its path are added, since they may run any."
        )
    chosen = [test for test in dict.fromkeys(near + snapshot.tests) if snapshot.bits[test] & wanted]
    if snapshot.unseen_tests:
        reasons.append(
            "Doctests and tests from custom collectors are added, since their code is not followed."
        )
    arguments = _arguments(chosen, snapshot.tests) + snapshot.unseen_tests
    arguments = [f"./{one}" if one.startswith(("-", "@")) else one for one in dict.fromkeys(arguments)]
    return AffectedTests(arguments, reasons, is_everything=len(chosen) == len(snapshot.tests))


def _arguments(chosen: list[Test], tests: list[Test]) -> list[str]:
    """The fewest node ids that name the chosen tests, in their order."""
    picked = set(chosen)
    named = {test.path for test in chosen}
    is_partial: dict[tuple[str, ...], bool] = defaultdict(bool)
    for test in tests:
        for depth in (1, 2) if test.is_function and test not in picked else ():
            is_partial[test.path[:depth]] = True

    def shortest(path: tuple[str, ...]) -> tuple[str, ...]:
        starts = (path[:depth] for depth in range(1, len(path) + 1))
        return next(start for start in starts if start in named or not is_partial[start])

    paths = list(dict.fromkeys(shortest(test.path) for test in chosen))
    return ["::".join(path if len(paths) <= _MAX_ARGUMENTS else path[:1]) for path in paths]


def _whole_suite(reason: str) -> AffectedTests:
    return AffectedTests(["."], [reason], is_everything=True)


def _differing(workspace: Workspace, commit: str) -> list[str] | None:
    status = git.status(workspace)
    if status is None:
        return None
    older = git.changed_between(workspace, commit, status.head) if commit != "HEAD" else []
    return sorted(path for path in {*status.paths, *older} if not is_cache(path))


def _given(workspace: Workspace, changed: Iterable[str | os.PathLike[str]], files: list[str]) -> list[str]:
    names = [os.fspath(one) for one in ([changed] if isinstance(changed, str | os.PathLike) else changed)]
    paths = []
    for name, info in zip(names, workspace.stat(names), strict=True):
        if info.relative is None:
            raise ValueError(
                f"changed must hold paths in the project, and {name!r:.200} is not in {workspace.root}."
            )
        inside = [file for file in files if info.relative == "." or file.startswith(f"{info.relative}/")]
        paths += inside or [info.relative]
    return sorted(set(paths))
