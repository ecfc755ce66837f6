"""The tool `find_affected_tests`."""

import shlex
from collections.abc import Callable
from typing import Any

from agentsensors._impact.selection import AffectedTests, affected_tests
from agentsensors._protocol import ToolResult
from agentsensors._workspace.protocol import WorkspaceError
from agentsensors._workspace.roots import Root, as_workspace, existing_root

# The model has to copy the command, so it is kept short.
_MAX_ARGUMENTS = 40
_MAX_REASONS = 8
_FIRST = 5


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


def _told(tests: AffectedTests) -> str:
    files = list(dict.fromkeys(one.partition("::")[0] for one in tests))
    if not tests:
        advice = "No test was singled out. If you expected some, name the files or run the whole suite."
    elif tests == ["."]:
        advice = "Run the whole suite."
    elif tests.is_everything or len(files) > _MAX_ARGUMENTS:
        extent = "Any test" if tests.is_everything else f"Tests in {len(files):,} files"
        advice = f"{extent} may be affected, so run the whole suite."
        if len(tests) > _FIRST:
            advice += f" For a quick first check:\n{shlex.join(['pytest', *tests[:_FIRST]])}"
    else:
        command = shlex.join(["pytest", *(tests if len(tests) <= _MAX_ARGUMENTS else files)])
        advice = f"Run these from the project's root. The most direct come first.\n{command}"
    reasons = [f"- {reason}" for reason in tests.reasons]
    if more := len(reasons[_MAX_REASONS:]):
        reasons[_MAX_REASONS:] = [f"- And {more} more."]
    return "\n".join([advice, "", "Why:", *reasons])
