"""What a tool call does, judged from the tool's name and arguments."""

import json
import os
import posixpath
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any, Literal, TypeAlias, get_args

import attrs

from agentsensors._effects.targets import patch_paths
from agentsensors._protocol import ToolCall, logger

Kind: TypeAlias = Literal["read", "search", "write", "shell", "test", "bookkeeping", "agent", "unknown"]
_Arguments: TypeAlias = Mapping[str, Any]
ProgramKind: TypeAlias = Literal["read", "search", "test", "write"]

_PATH_ARGUMENTS = (
    *("path", "file_path", "filepath", "filePath", "filename", "file_name", "file", "target_file"),
    *("absolute_path", "relative_path", "notebook_path", "paths", "files", "file_paths", "edits"),
)
_SOURCES = ("source", "source_path", "src", "old_path")
_DESTINATIONS = ("destination", "destination_path", "dst", "dest", "new_path")
_COMMAND_ARGUMENTS = ("command", "cmd", "commands")
_FOLDER_ARGUMENTS = ("workdir", "cwd", "dir_path", "directory", "working_directory")


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    return tuple(names)


@attrs.frozen
class Action:
    """What one call does.

    Attributes:
        kind: `"read"` shows files, `"search"` looks without showing them whole, `"write"` changes files,
            `"shell"` runs command lines, `"test"` runs tests, `"bookkeeping"` touches no file, and
            `"agent"` starts a sub-agent.
        paths: The files that it reads or writes, as the model spelled them.
        commands: The shell lines that it runs.
        cwd: The folder in which they run, if the call names one.
    """

    kind: Kind = attrs.field(validator=attrs.validators.in_(get_args(Kind)))
    paths: tuple[str, ...] = attrs.field(default=(), converter=_names, kw_only=True)
    commands: tuple[str, ...] = attrs.field(default=(), converter=_names, kw_only=True)
    cwd: str | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class ToolRule:
    """Declares a tool's kind and the arguments that hold its paths or its shell line.

    Attributes:
        kind: As for `Action`.
        paths: Names of the arguments that hold a path, a list of paths, or a list of `{"path": ...}`.
        commands: Names of the arguments that hold a shell line, or a list of lines.
        cwd: Names of the arguments that hold the folder in which the call works. For a shell or a test
            tool, the usual names count too.
        folder: Where the tool works otherwise, from the project's root.
    """

    kind: Kind = attrs.field(validator=attrs.validators.in_(get_args(Kind)))
    paths: tuple[str, ...] = attrs.field(default=_PATH_ARGUMENTS, converter=_names, kw_only=True)
    commands: tuple[str, ...] = attrs.field(default=_COMMAND_ARGUMENTS, converter=_names, kw_only=True)
    cwd: tuple[str, ...] = attrs.field(default=(), converter=_names, kw_only=True)
    folder: str = attrs.field(default="", converter=os.fspath, kw_only=True)

    def __call__(self, args: _Arguments) -> Action:
        is_shell = self.kind in ("shell", "test")
        folder = self.folder
        for name in self.cwd or (_FOLDER_ARGUMENTS if is_shell else ()):
            if args.get(name) and isinstance(args[name], str):
                folder = posixpath.join(folder, args[name])
                break
        if is_shell:
            lines = [line for name in args if name in self.commands for line in _lines(name, args[name])]
            return Action(self.kind, commands=lines, cwd=folder or None)
        paths = [path for name in args if name in self.paths for path in _paths(args[name])]
        return Action(self.kind, paths=[posixpath.join(folder, path) for path in paths])


Rule: TypeAlias = Callable[[_Arguments], Action]


def _paths(value: object) -> list[str]:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):  # some models send a list as JSON text
            return _paths(json.loads(value)) or [value]
    paths = []
    for item in items_of(value):
        paths += (
            [item[key] for key in item if key in _PATH_ARGUMENTS] if isinstance(item, Mapping) else [item]
        )
    return [str(path) for path in paths if isinstance(path, str | os.PathLike)]


def items_of(value: object) -> Sequence[Any]:
    """An argument that may be one item or a list of them, as a list."""
    if isinstance(value, list | tuple):
        return value
    return [value]


def _lines(argument: str, value: object) -> list[str]:
    if not isinstance(value, list | tuple):
        return [] if value is None else [str(value)]
    # Under a singular name, a list is the words of one command, unless it starts with a whole line.
    words = [_line(item) for item in value]
    is_argv = not argument.endswith("s") and words and " " not in words[0]
    return [shlex.join(words)] if is_argv else words


def _line(item: object) -> str:
    match item:
        case {"command": str(program), "args": list(arguments)} if arguments:
            return shlex.join([program, *map(str, arguments)])
        case {"command": str(line)}:
            return line
    return str(item)


_READ, _WRITE, _SHELL = ToolRule("read"), ToolRule("write"), ToolRule("shell")
_MOVE = ToolRule("write", paths=(*_PATH_ARGUMENTS, *_SOURCES, *_DESTINATIONS))


def _editor(args: _Arguments) -> Action:
    """Anthropic's editor, whose `command` is a verb. Without arguments it could be either kind."""
    if not args:
        return _UNKNOWN
    if args.get("command") == "view":
        return _READ(args)
    return _MOVE(args)


def _edit_file(args: _Arguments) -> Action:
    # Only the MCP server's tool of this name, which takes `edits`, has a dry run.
    if "edits" in args and args.get("dryRun") is True:
        return Action("search")
    return _WRITE(args)


def _patch(args: _Arguments) -> Action:
    items = [item for value in args.values() for item in items_of(value)]
    paths = [path for item in items if isinstance(item, str) for path in patch_paths(item)]
    operations = _paths(args.get("operation"))  # as OpenAI's built-in tool sends it
    return Action("write", paths=dict.fromkeys([*_WRITE(args).paths, *operations, *paths]))


def _bash(args: _Arguments) -> Action:
    action = _SHELL(args)
    if args.get("restart") is True and not any(action.commands):
        return Action("bookkeeping")
    return action


def _terminal(args: _Arguments) -> Action:
    """LangChain's shell runs its list as one script, so a `cd` holds for the lines after it."""
    action = _SHELL(args)
    if any(line.startswith("cd ") for line in action.commands):
        return attrs.evolve(action, commands=("\n".join(action.commands),))
    return action


def _read_many(args: _Arguments) -> Action:
    patterns = [*_paths(args.get("include")), *_paths(args.get("paths"))]
    return Action("read", paths=[f"{one}**" if one.endswith("/") else one for one in patterns])


def _typing(args: _Arguments) -> Action:
    """Codex types into a running process. Nothing at all is a poll, and Ctrl-C only stops it."""
    return Action("unknown" if args.get("chars") and args["chars"] != "\x03" else "bookkeeping")


_NAMES_BY_RULE: dict[Rule, str] = {
    _READ: (
        "Read NotebookRead read read_file read_text_file read_media_file read_multiple_files read_files "
        "view_file view_image open_file"
    ),
    _read_many: "read_many_files",
    ToolRule("search"): (
        "Grep Glob LS grep glob ls grep_search glob_search file_search search_files search_code "
        "search_codebase codebase_search search_file_content find_files list_directory "
        "list_directory_with_sizes list_dir list_files directory_tree get_file_info list_allowed_directories "
        "WebFetch WebSearch web_fetch web_search google_web_search visit_webpage LSP ListMcpResourcesTool "
        "ReadMcpResourceTool list_mcp_resources list_mcp_resource_templates read_mcp_resource "
        "list_code_definition_names find_affected_tests read_outline"
    ),
    _WRITE: (
        "Write Edit MultiEdit NotebookEdit write edit write_file write_to_file create_file append_file "
        "replace replace_in_file search_replace str_replace delete delete_file file_delete remove_file "
        "create_directory editor apply_batch_patch"
    ),
    _MOVE: "move_file rename_file",
    ToolRule("write", paths=_DESTINATIONS): "copy_file",
    _SHELL: (
        "Bash shell_command exec_command run_shell_command execute run_command run_commands "
        "run_shell run_bash run_terminal_cmd execute_command execute_bash"
    ),
    ToolRule("test"): "run_tests",
    ToolRule("bookkeeping"): (
        # Ours, Claude Code's, Codex's, Gemini CLI's, and those of the frameworks.
        "read_output submit_impact_plan "
        "TodoWrite TodoRead TaskCreate TaskUpdate TaskList TaskGet AskUserQuestion EnterPlanMode "
        "ExitPlanMode ToolSearch ListAgents ReportFindings ScheduleWakeup StructuredOutput "
        "EnterWorktree ExitWorktree TaskOutput TaskStop BashOutput KillShell "
        "update_plan request_user_input tool_search wait wait_agent list_agents list_agent_models "
        "collaborationwait_agent collaborationlist_agents collaborationlist_agent_models clocksleep "
        "clockcurr_time collaborationinterrupt_agent collaborationsend_message request_user_input_async "
        "send_message_to_user_async "
        "write_todos ask_user update_topic enter_plan_mode exit_plan_mode activate_skill complete_task "
        "list_background_processes get_internal_docs read_background_output "
        "think finish final_answer final_result search_tools read_todos task_tracker "
        "ask_followup_question attempt_completion compact_conversation "
        "transfer_to_agent exit_loop set_model_response load_memory load_artifacts"
    ),
    ToolRule("agent"): (
        "Agent Task Workflow task invoke_agent spawn_agent "
        "collaborationspawn_agent collaborationfollowup_task"
    ),
    _bash: "bash shell",
    _terminal: "terminal",
    _editor: "str_replace_based_edit_tool str_replace_editor",
    _edit_file: "edit_file",
    _patch: "apply_patch apply_diff",
    _typing: "write_stdin",
}
_KNOWN = {name: rule for rule, names in _NAMES_BY_RULE.items() for name in names.split()}
_UNKNOWN = Action("unknown")


def _rules(tools: Mapping[str, Kind | Rule]) -> Mapping[str, Rule]:
    for name, rule in tools.items():
        if not callable(rule) and rule not in get_args(Kind):
            raise ValueError(f"The tool {name!r} needs a rule or one of {get_args(Kind)}, not {rule!r}.")
    return MappingProxyType(
        {name: rule if callable(rule) else ToolRule(rule) for name, rule in tools.items()}
    )


def _programs(programs: Mapping[str, ProgramKind]) -> Mapping[str, ProgramKind]:
    for program, kind in programs.items():
        if not program.strip():
            raise ValueError("A program's name is blank. Give its first words, such as 'kubectl get'.")
        if kind not in get_args(ProgramKind):
            raise ValueError(f"The kind of {program!r} must be one of {get_args(ProgramKind)}, not {kind!r}.")
    return MappingProxyType(dict(programs))


@attrs.frozen(eq=False, kw_only=True)
class Catalogue:
    """Knows the tools of popular coding agents, and whatever you add. Your entries come first.

    Attributes:
        tools: By tool name: a kind, a `ToolRule`, or a function from the arguments to an `Action`.
        programs: The kind of a shell program, by its first words, such as `{"kubectl get": "search"}`.
    """

    tools: Mapping[str, Rule] = attrs.field(factory=dict, converter=_rules)
    programs: Mapping[str, ProgramKind] = attrs.field(factory=dict, converter=_programs)
    _warned: set[str] = attrs.field(factory=set, init=False, repr=False)

    def classify(self, call: ToolCall) -> Action:
        """What `call` does. `mcp__server__tool` is looked up in full, then as `tool`."""
        rule = self._rule(call.name)
        action = rule(call.args) if rule else _UNKNOWN
        if not (action.paths or action.commands):
            self.check(call.name, call.args, are_all=False)
        return action

    def check(self, tool: str, arguments: Collection[str], *, are_all: bool = True) -> None:
        """Log a warning, once, if a tool's rule looks for arguments that the tool does not have."""
        rule = self._rule(tool)
        if not (arguments and isinstance(rule, ToolRule)) or tool in self._warned:
            return
        names = rule.commands if rule.kind in ("shell", "test") else rule.paths
        lacking = []
        if rule.kind in ("read", "write", "shell") and set(names).isdisjoint(arguments):
            lacking = list(names[:3])
        elif are_all:  # the usual names are alternatives, but those that the user chose should all be there
            usual = (*_PATH_ARGUMENTS, *_SOURCES, *_DESTINATIONS, *_COMMAND_ARGUMENTS)
            lacking = sorted({*names, *rule.cwd}.difference(usual, arguments))
        if lacking:
            self._warned.add(tool)
            logger.warning(
                "The rule for %s looks for an argument such as %s, and the tool has %s, so no policy can see "
                "what it does. Name the right one in Catalogue(tools={%r: ToolRule(%r, ...)}).",
                tool,
                " or ".join(lacking),
                ", ".join(arguments),
                tool,
                rule.kind,
            )

    def knows(self, tool: str) -> bool:
        """Whether there is a rule for the tool of this name."""
        return self._rule(tool) is not None

    def _rule(self, tool: str) -> Rule | None:
        name = tool.split("__", 2)[-1] if tool.startswith("mcp__") else tool
        return self.tools.get(tool) or self.tools.get(name) or _KNOWN.get(name)
