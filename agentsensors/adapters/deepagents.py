"""For deepagents: LangChain's middleware, taught its virtual paths, exit codes, sub-agents and sandboxes."""

import re
from functools import partial
from pathlib import PurePath
from typing import Any

import attrs

from agentsensors import Dispatcher, LocalWorkspace, Pipeline, ShellWorkspace, ToolCall, ToolResult, Workspace
from agentsensors.adapters._hosting import needs
from agentsensors.adapters._wire import Arguments, field

with needs("deepagents>=0.7.32", extra="deepagents"):
    import deepagents
    from deepagents.backends import FilesystemBackend, LocalShellBackend
    from deepagents.backends.protocol import BackendProtocol, SandboxBackendProtocol
    from deepagents.backends.utils import validate_path
    from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT

    from agentsensors.adapters.langchain import AnyMiddleware, HookMiddleware, middleware_of
    from agentsensors.adapters.langchain._tools import MessageRelay

__all__ = ["create_deep_agent", "middleware", "workspace"]

# The argument that holds a path, for each of deepagents' file tools.
_PATH_ARGUMENTS = {
    **dict.fromkeys(("read_file", "write_file", "edit_file", "delete"), "file_path"),
    **dict.fromkeys(("ls", "glob", "grep"), "path"),
}
# A caller's middleware of these names replaces deepagents' own, in the built-in sub-agent too. Our copy of
# that sub-agent must keep them, or it would get back the tools that the caller took away.
_INHERITED = {
    f"{name}Middleware"
    for name in ("Filesystem", "Summarization", "PatchToolCalls", "Skills", "AnthropicPromptCaching")
}
# What `execute` puts after a command's output: a line from LocalShellBackend, and one from the tool.
_EXIT_LINES = re.compile(
    r"(?:\n\nExit code: -?\d+)?\n\[Command (?:succeeded|failed) with exit code -?\d+\]\Z"
)
_STDERR_MARK = re.compile(r"^\[stderr\] ", re.MULTILINE)


def create_deep_agent(pipeline: Pipeline, model: Any, tools: Any = None, **options: Any) -> Any:
    """As `deepagents.create_deep_agent`, with the pipeline in the agent and in its sub-agents.

    That includes the built-in `general-purpose` one. A sub-agent that is already compiled, or runs on a
    server, is left as it is.
    """
    make_relay = partial(_DeepRelay, options.get("backend"))
    given = list(options.get("middleware", ()))
    subagents = list(options.get("subagents") or ())
    # deepagents gives its built-in sub-agent no added middleware, but lets a namesake take its place.
    if all(spec["name"] != GENERAL_PURPOSE_SUBAGENT["name"] for spec in subagents):
        inherited = [one for one in given if one.name in _INHERITED]
        subagents.insert(0, {**GENERAL_PURPOSE_SUBAGENT, "middleware": inherited})
        if options.get("skills"):
            subagents[0]["skills"] = options["skills"]

    for index, spec in enumerate(subagents):
        if not spec.keys() & {"runnable", "graph_id"}:
            ours = HookMiddleware(pipeline, make_relay)  # no objection: it would be to the parent's edits
            subagents[index] = {**spec, "middleware": [*spec.get("middleware", ()), ours]}
    options |= {"subagents": subagents, "middleware": [*given, middleware_of(pipeline, make_relay)]}
    return deepagents.create_deep_agent(model, tools, **options)


def middleware(pipeline: Pipeline, *, backend: BackendProtocol | None = None) -> AnyMiddleware:
    """The pipeline as a middleware for one deep agent or sub-agent.

    Args:
        pipeline: The pipeline. Its root should be `workspace(backend)`.
        backend: The agent's backend. Without it, file paths are taken to start at a virtual `/` that is
            the project's root, as `FilesystemBackend` and `LocalShellBackend` have them by default.
    """
    return middleware_of(pipeline, partial(_DeepRelay, backend))


def workspace(backend: BackendProtocol, root: str | None = None) -> Workspace:
    """A backend's files, to give to a pipeline as its `root`.

    Args:
        backend: A sandbox, a backend on this machine's disk, or a composite whose default is one of those.
        root: The project's absolute path, where the backend's commands start. A sandbox is asked for it
            if it is not given.

    Raises:
        TypeError: The backend keeps its files where no command can reach them.
        ValueError: A sandbox did not say where its commands start.
    """
    main = field(backend, "default") or backend  # a composite's
    if isinstance(main, FilesystemBackend):
        return LocalWorkspace(root or main.cwd)
    if not isinstance(main, SandboxBackendProtocol):
        raise TypeError(
            f"A {type(main).__name__} has no files on a disk. Use a sandbox or a FilesystemBackend."
        )

    def run(line: str) -> ToolResult:
        response = main.execute(line)
        return ToolResult(response.output, exit_code=response.exit_code)

    return ShellWorkspace(run, root or run("pwd").text.strip())


class _DeepRelay(MessageRelay):
    """Shows the pipeline the project's paths and a command's own output, and leaves deepagents its own."""

    def __init__(
        self, backend: Any, dispatch: Dispatcher, call: ToolCall, *more: Any, **options: Any
    ) -> None:
        self._main = field(backend, "default") or backend
        self._routes = tuple(getattr(backend, "routes", ()))
        self._is_virtual = self._main is None or (
            isinstance(self._main, FilesystemBackend) and self._main.virtual_mode
        )
        self._asked = call.args
        args = dict(call.args)
        if (name := _PATH_ARGUMENTS.get(call.name)) in args:
            args[name] = self._project_path(args[name])
        elif call.name == "submit_impact_plan" and isinstance(plan := args.get("module_plan"), list):
            args["module_plan"] = list(map(self._plan_entry, plan))
        super().__init__(dispatch, attrs.evolve(call, args=args), *more, **options)

    def arguments(self, call: ToolCall) -> Arguments:
        """The model's own, but for those that a middleware changed."""
        args = super().arguments(call)
        kept = args.keys() & self._asked.keys()
        return {**args, **{name: self._asked[name] for name in kept if args[name] == self.call.args[name]}}

    def read(self, native: Any) -> ToolResult:
        result = super().read(native)
        exit_code = field(native, "artifact", "exit_code")
        if self.call.name != "execute" or exit_code is None:
            return result
        text = _EXIT_LINES.sub("", result.text)
        # unittest and others report on stderr, and are not recognised behind this mark.
        if isinstance(self._main, LocalShellBackend | None):
            text = _STDERR_MARK.sub("", text)
        return attrs.evolve(result, text=text, exit_code=exit_code)

    def output(self, result: ToolResult) -> Any:
        # An untouched message already shows its exit code.
        if self.is_untouched(result, result.text):
            return self.native
        return super().output(result)

    def _project_path(self, path: Any) -> Any:
        """A path of the file tools, as the backend's shell would spell it."""
        try:
            absolute = validate_path(path)  # as the tool will: it even takes `a.py` to mean `/a.py`
        except (ValueError, TypeError, AttributeError):  # the tool will refuse it
            return path
        if not self._is_virtual or f"{absolute}/".startswith(self._routes):
            return absolute
        relative = absolute.lstrip("/") or "."
        return f"./{relative}" if relative.startswith("~") else relative

    def _plan_entry(self, entry: Any) -> Any:
        """A plan's paths may be the file tools' or the shell's, whichever the model saw last."""
        match entry:
            case {"path": str(path)} if self._is_virtual and path.startswith("/"):
                if self._main is None or not PurePath(path).is_relative_to(self._main.cwd):
                    return {**entry, "path": self._project_path(path)}
        return entry
