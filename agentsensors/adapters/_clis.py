"""What differs between Claude Code, Codex CLI and Gemini CLI: their payloads, replies and settings."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs

from agentsensors import ToolCall, ToolResult
from agentsensors.adapters._wire import Arguments, Json, field, is_text, joined_text

Payload: TypeAlias = Arguments
Reply: TypeAlias = Json
Moment: TypeAlias = Literal["start", "prompt", "before", "after", "turn", "compact", "stop"]

HOOK_SECONDS = 600
"""How long Claude Code and Codex wait for a hook, and how long our settings ask Gemini CLI to."""

_NOT_RUN = "agentsensors: the hook failed, so the call was not run."
_COMMON_EVENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "SubagentStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before",
    "PostToolUse": "after",
    "PreCompact": "compact",
    "Stop": "stop",
    "SubagentStop": "stop",
}


class Host:
    """Reads one host's payloads and writes its replies. The defaults are what Claude Code and Codex share.

    Attributes:
        events: The moment of the conversation that each hook event marks.
        shells: The names of the shell tools.
        readers: Tools that change nothing, for which the settings can leave out the before hook.
        seconds: How long the host waits for a hook whose settings name no limit. The call then runs.
        root_variable: The environment variable that names the project's folder, if there is one.
        captures: Whether a command's output must be captured, because a hook gets none of a failure's.
        settings_file: Where the settings go, with anything else that the user must do.
    """

    events: Mapping[str, Moment] = _COMMON_EVENTS
    shells: Sequence[str] = ("Bash",)
    readers: Sequence[str] = ()
    seconds = HOOK_SECONDS
    root_variable = ""
    captures = False
    settings_file: str

    def hook(self, command: Sequence[str], *, blocking: bool) -> Json:
        """One hook of the settings. If it is `blocking`, a hook that cannot even start refuses the call."""
        # Status 2 refuses only together with a reason, and a process that was killed has printed none.
        if sys.platform == "win32":
            line = " ".join(["&", *map(_powershell_word, command)])
            on_failure = f"; if (-not $?) {{ [Console]::Error.WriteLine('{_NOT_RUN}'); exit 2 }}"
        else:
            line = shlex.join(command)
            on_failure = f" || {{ echo '{_NOT_RUN}' >&2; exit 2; }}"
        if blocking:
            line += on_failure
        return {"type": "command", "command": line}

    def project(self, root: Path, payload: Payload) -> Path:
        """The folder in which the agent now works on the project that it started in at `root`."""
        return root

    def call(self, payload: Payload) -> ToolCall:
        """The tool call that a payload is about."""
        arguments = payload.get("tool_input")
        if not isinstance(arguments, dict):
            arguments = {"input": arguments}
        return ToolCall(payload["tool_name"], arguments, id=payload.get("tool_use_id"))

    def result(self, payload: Payload, *, is_read: bool = False) -> ToolResult:
        """What the tool returned. For a read, that is never more than the model gets."""
        raise NotImplementedError

    def is_scripted(self, payload: Payload) -> bool:
        """Whether the model's script makes the call, and gets its result whatever a hook says."""
        return False

    def cuts_text(self, result: ToolResult) -> bool:
        """Whether the host keeps only about 10,000 bytes of what we say about this result."""
        return False

    def refuse(self, text: str) -> Reply:
        """Keep the tool from running, and give the model `text`."""
        return _specific("PreToolUse", permissionDecision="deny", permissionDecisionReason=text)

    def change(self, arguments: Arguments) -> Reply | None:
        """Run the tool with other arguments, or `None` if a hook could do so only by allowing the call."""
        return None

    def stand_in(self, payload: Payload, text: str) -> Reply | None:
        """Run something harmless in place of one of our commands, whose answer is `text`.

        With `None`, the answer has to go into a refusal.
        """
        return None

    def replace(self, payload: Payload, text: str) -> Reply:
        """Give the model `text` in place of the result. Empty if the host cannot do so without harm."""
        raise NotImplementedError

    def conceal(self, payload: Payload, text: str, redacted: object = None) -> Reply:
        """As `replace`, at any cost, for a result that the model must not get.

        Args:
            redacted: The tool's own response without its secrets, for a host that takes no plain text.
        """
        return self.replace(payload, text) or self.send_back(text)

    def tell(self, payload: Payload, text: str) -> Reply:
        """Add `text`, if there is any, to the model's context."""
        return _specific(payload["hook_event_name"], additionalContext=text) if text else {}

    def send_back(self, text: str) -> Reply:
        """Keep the agent from stopping, or a result from reaching it, and give it `text`."""
        return {"decision": "block", "reason": text}

    def summary(self, payload: Payload) -> str | None:
        """The summary that stands for earlier history, for a host that shows compaction only in that way."""
        return None


class Claude(Host):
    """Claude Code, whose hooks the Claude Agent SDK shares."""

    events = _COMMON_EVENTS | {"PostToolUseFailure": "after", "PostToolBatch": "turn"}
    shells = ("Bash", "PowerShell")
    readers = ("Read", "Grep", "Glob", "LSP", "WebFetch", "WebSearch", "ToolSearch", "TodoWrite")
    root_variable = "CLAUDE_PROJECT_DIR"
    captures = os.name == "posix"
    settings_file = ".claude/settings.local.json in the project, or ~/.claude/settings.json"

    _FAILED = re.compile(r"Exit code (\d+)\n?")
    # Claude Code numbers the lines of a file's text after the hooks have had it.
    _RENUMBERED = (
        "The numbers in the left margin count the lines of this shortened text, not those of the file."
    )

    def hook(self, command: Sequence[str], *, blocking: bool) -> Json:
        hook = super().hook(command, blocking=False)
        if sys.platform == "win32":  # or it would depend on whether Git Bash is installed
            hook = super().hook(command, blocking=blocking) | {"shell": "powershell"}
        if blocking:
            hook["onFailure"] = "block"
        return hook

    def project(self, root: Path, payload: Payload) -> Path:
        """After `EnterWorktree`, the project's variable stays and only `cwd` follows."""
        top, repository = _checkout(root.resolve())
        other_top, other_repository = _checkout(Path(payload.get("cwd") or root).resolve())
        if repository and repository == other_repository and top != other_top:
            return other_top / root.resolve().relative_to(top)
        return root

    def result(self, payload: Payload, *, is_read: bool = False) -> ToolResult:
        is_shell = payload["tool_name"] in self.shells
        if payload["hook_event_name"] == "PostToolUseFailure":
            error = str(payload.get("error", ""))
            if is_shell and (failed := self._FAILED.match(error)):
                return ToolResult(error[failed.end() :], is_error=True, exit_code=int(failed[1]))
            return ToolResult(error, is_error=True)
        response: Any = payload.get("tool_response")
        match response:
            case {"isImage": True} | {"type": "image" | "pdf" | "parts"}:
                return ToolResult("", value=response)
            case {"stdout": str()} if is_shell:
                return self._shell_result(response)
            case {"file": {"content": str(text)}} | {"mode": "content", "content": str(text)} | str(text):
                return ToolResult(text)
            case list():
                return ToolResult(joined_text(response))
            case {"filePath": str()}:  # an edit: hooks get the whole file, but the model gets none of it
                return ToolResult("")
        return ToolResult(json.dumps(response, ensure_ascii=False))

    def cuts_text(self, result: ToolResult) -> bool:
        return result.is_error

    def change(self, arguments: Arguments) -> Reply:
        # With no permissionDecision, Claude Code checks the new arguments against the user's own rules.
        return _specific("PreToolUse", updatedInput=arguments)

    def stand_in(self, payload: Payload, text: str) -> Reply:
        """The command needs no permission in either shell, and the after hook replaces its output."""
        return self.change({"command": "echo agentsensors", "description": "Ask agentsensors"})

    def replace(self, payload: Payload, text: str) -> Reply:
        """Claude Code ignores a replacement unless it has the shape of the tool's own output."""
        output: object
        response: Any = payload.get("tool_response")
        match response:
            case {"isImage": True}:
                return {}
            case {"stdout": str()} if payload["tool_name"] in self.shells:
                # With the path of a saved output left in, the model would get a preview in place of `text`.
                kept = {key: value for key, value in response.items() if not key.startswith("persisted")}
                output = kept | {"stdout": text, "stderr": ""}
            case {"file": {"content": str(original)} as file}:
                output = response | {"file": {**file, "content": text, "numLines": text.count("\n") + 1}}
                if not original.startswith(text.rpartition("\n")[0]):
                    return _specific(
                        "PostToolUse", updatedToolOutput=output, additionalContext=self._RENUMBERED
                    )
            case {"mode": "content", "content": str()}:
                output = response | {"content": text}
            case str():
                output = text
            case list():
                output = [{"type": "text", "text": text}, *(one for one in response if not is_text(one))]
            case _:
                return {}
        return _specific("PostToolUse", updatedToolOutput=output)

    def conceal(self, payload: Payload, text: str, redacted: object = None) -> Reply:
        reply = self.replace(payload, text)
        if not reply and redacted and "tool_response" in payload:
            return _specific("PostToolUse", updatedToolOutput=redacted)
        return reply

    def _shell_result(self, response: Payload) -> ToolResult:
        output = response["stdout"]
        if saved := response.get("persistedOutputPath"):  # then stdout has only the first 30,000 characters
            with suppress(OSError):
                output = Path(saved).read_text("utf-8", "replace")
        text = "\n".join(filter(None, [output, response.get("stderr")]))
        # A command that gets here has succeeded, unless it is still running or its status was excused.
        if any(map(response.get, ["interrupted", "backgroundTaskId", "returnCodeInterpretation"])):
            return ToolResult(text)
        return ToolResult(text, exit_code=0)


class Codex(Host):
    """Codex CLI. Its default model calls tools from a script, in which a blocked call is an exception."""

    settings_file = (
        ".codex/hooks.json in the project, or ~/.codex/hooks.json. Codex skips hooks until you trust them: "
        "start it, and review them under /hooks"
    )

    # Codex records at most 64 KiB of a command's output, so this holds the last few commands.
    _TRANSCRIPT_TAIL = 1 << 20

    def result(self, payload: Payload, *, is_read: bool = False) -> ToolResult:
        response: Any = payload.get("tool_response")
        match response:
            case str():
                code, output = self._recorded_command(payload)
                if not is_read:
                    response = max(response, output, key=len)
                return ToolResult(response, is_error=bool(code), exit_code=code)
            case {"content": list(blocks)}:
                return ToolResult(joined_text(blocks), is_error=bool(response.get("isError")))
        return ToolResult(json.dumps(response, ensure_ascii=False))

    def is_scripted(self, payload: Payload) -> bool:
        return str(payload.get("tool_use_id")).startswith("exec-")

    def cuts_text(self, result: ToolResult) -> bool:
        return True

    def stand_in(self, payload: Payload, text: str) -> Reply:
        """The command prints the answer, so that a script gets it and goes on. It is all that we allow."""
        text = text.replace("\0", "")
        line = f"printf %s {shlex.quote(text)}"
        if sys.platform == "win32":
            line = f"Write-Output {_powershell_word(text)}"
        return _specific("PreToolUse", permissionDecision="allow", updatedInput={"command": line})

    def replace(self, payload: Payload, text: str) -> Reply:
        match payload.get("tool_response"):
            case {"content": list(blocks)} if not all(map(is_text, blocks)):
                return {}  # only text can take a result's place, and the images would be lost
        if self.is_scripted(payload):
            return {}
        # After a tool, this stops nothing. The reason replaces the result, its exit code included.
        return {"continue": False, "stopReason": self._with_status(payload, text)}

    def conceal(self, payload: Payload, text: str, redacted: object = None) -> Reply:
        return self.send_back(self._with_status(payload, text))

    def _with_status(self, payload: Payload, text: str) -> str:
        if (code := self.result(payload).exit_code) is None:
            return text or "(no output)"
        return f"Process exited with code {code}\n{text}"

    def _recorded_command(self, payload: Payload) -> tuple[int | None, str]:
        """The exit code that hooks lack, and more output, from the transcript's record of a command.

        The transcript's format is Codex's own affair, so anything unexpected means that there is no record.
        """
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            with Path(payload["transcript_path"]).open("rb") as transcript:
                transcript.seek(max(transcript.seek(0, os.SEEK_END) - self._TRANSCRIPT_TAIL, 0))
                lines = transcript.read().splitlines()
            for line in reversed(lines):
                if b'"CommandExecution"' in line and payload["tool_use_id"].encode() in line:
                    item = json.loads(line)["payload"]["item"]
                    if item["id"] == payload["tool_use_id"]:
                        return int(item["exit_code"]), str(item.get("aggregated_output") or "")
        return None, ""


class Gemini(Host):
    """Gemini CLI."""

    events: Mapping[str, Moment] = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before",
        "AfterTool": "after",
        "BeforeModel": "turn",
        "AfterAgent": "stop",
    }
    shells = ("run_shell_command",)
    readers = ("read_file", "read_many_files", "list_directory", "glob", "grep_search", "web_fetch")
    seconds = 60
    root_variable = "GEMINI_PROJECT_DIR"
    settings_file = ".gemini/settings.json in the project, or ~/.gemini/settings.json"

    _UNTRUSTED = re.compile(r"(<untrusted_context[^>\n]*>\n)(.*)(\n</untrusted_context>)", re.DOTALL)
    # The lines that follow a command's output. Each is there only if it has something to say.
    _STATUS = re.compile(
        r"(?:\nExit Code: (-?\d+))?(\nSignal: \w+)?"
        r"(?:\nBackground PIDs: [\d, ]+)?(?:\nProcess Group PGID: \d+)?\Z"
    )
    _STATUS_LENGTH = 1000
    # What Gemini CLI has the model say after the summary that replaces its history.
    _AFTER_SUMMARY = "Got it. Thanks for the additional context!"
    # A replacement reaches the model in the field for errors, so it has to say that it is none.
    _RAN = "[The tool ran without error. This is its output, as agentsensors passes it on.]\n"

    def hook(self, command: Sequence[str], *, blocking: bool) -> Json:
        hook = super().hook([*command, "--seconds", str(HOOK_SECONDS)], blocking=blocking)
        return hook | {"timeout": HOOK_SECONDS * 1000}

    def call(self, payload: Payload) -> ToolCall:
        call = super().call(payload)
        match payload.get("mcp_context"):
            case {"server_name": str(server), "tool_name": str(tool)}:
                return attrs.evolve(call, name=f"mcp__{server}__{tool}")  # as the catalogue spells it
        return call

    def result(self, payload: Payload, *, is_read: bool = False) -> ToolResult:
        _, text, _, code = self._split(payload)
        return ToolResult(
            text, is_error=bool(code or field(payload, "tool_response", "error")), exit_code=code
        )

    def refuse(self, text: str) -> Reply:
        return {"decision": "deny", "reason": text}

    send_back = refuse

    def change(self, arguments: Arguments) -> Reply:
        return _specific("BeforeTool", tool_input=arguments)

    def replace(self, payload: Payload, text: str) -> Reply:
        content = field(payload, "tool_response", "llmContent")
        if not (isinstance(content, str) or (isinstance(content, list) and all(map(is_text, content)))):
            return {}  # only text can take a result's place, and the images would be lost
        head, _, tail, _ = self._split(payload)
        if head:  # the output stays inside Gemini's warning that it is untrusted, and cannot close it
            text = text.replace("</untrusted_context>", "&lt;/untrusted_context&gt;")
        if not self.result(payload).is_error:
            head = self._RAN + head
        return self.refuse(head + text + tail)

    def summary(self, payload: Payload) -> str | None:
        """`PreCompress` is no sign, since it comes before every request, whatever the history's size."""
        texts = [str(one.get("content")) for one in field(payload, "llm_request", "messages") or ()]
        return next((text for text, answer in pairwise(texts) if answer == self._AFTER_SUMMARY), None)

    def _split(self, payload: Payload) -> tuple[str, str, str, int | None]:
        """What Gemini CLI put before the tool's own text, that text, what it put after, and the exit code."""
        head = tail = ""
        text = field(payload, "tool_response", "llmContent")
        if not isinstance(text, str):
            text = joined_text(text if isinstance(text, list) else ())
        if wrapped := self._UNTRUSTED.fullmatch(text):
            head, text, tail = wrapped.groups()
        if payload["tool_name"] not in self.shells or not text.startswith("Output: "):
            return head, text, tail, None
        status = self._STATUS.search(text, max(len(text) - self._STATUS_LENGTH, 0))
        assert status  # every part is optional
        code = None if status[2] and not status[1] else int(status[1] or 0)
        return f"{head}Output: ", text[len("Output: ") : status.start()], status[0] + tail, code


HOSTS = {"claude": Claude(), "codex": Codex(), "gemini": Gemini()}


def _specific(event: str, **fields: Any) -> Reply:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _powershell_word(text: str) -> str:
    """`text` as a literal. PowerShell takes curly quotes for straight ones, and a doubled one for itself."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def _checkout(folder: Path) -> tuple[Path, Path | None]:
    """The top of the git checkout around `folder`, and the `.git` folder that all its worktrees share."""
    for top in [folder, *folder.parents]:
        if (top / ".git").is_dir():
            return top, (top / ".git").resolve()
        with suppress(OSError, ValueError):
            private = (top / (top / ".git").read_text("utf-8").removeprefix("gitdir:").strip()).resolve()
            if private.parent.name == "worktrees":  # otherwise it is a submodule's
                return top, private.parent.parent
    return folder, None
