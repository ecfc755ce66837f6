"""`agentsensors hook HOST`: answer one hook of Claude Code, Codex CLI or Gemini CLI."""

import argparse
import atexit
import gc
import json
import os
import shlex
import sys
import threading
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from agentsensors import Dispatcher, PendingCall, Pipeline, StateError, ToolCall
from agentsensors._cli import UsageError, complain, settings
from agentsensors._cli.conversations import SavedConversation
from agentsensors.adapters._capture import WITHHELD, Capture, write_prelude
from agentsensors.adapters._clis import HOSTS, Host, Payload, Reply
from agentsensors.adapters._history import check_needs_no_history, declares
from agentsensors.adapters._hooks import HookSession, HostLimit
from agentsensors.adapters._wire import field

# To these hosts, 2 refuses the call, and any other failing status is a warning after which the call runs.
_REFUSE, _WARN = 2, 1
_BEFORE_EVENTS = {"PreToolUse", "BeforeTool"}
# A slow hook refuses this long before the host would give up on it and run the call.
_MARGIN_SECONDS = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("host", choices=list(HOSTS))
    parser.add_argument("--print-settings", action="store_true", help="print the host's settings to paste")
    settings.add_options(parser, root_help="the folder in which the host was started")
    parser.set_defaults(root=None)
    parser.add_argument("--captured", type=int, help=argparse.SUPPRESS)  # the status of a captured command
    parser.add_argument("--seconds", type=int, help=argparse.SUPPRESS)  # the time limit in the settings
    parser.add_argument("--without", default="", help=argparse.SUPPRESS)  # the hooks that they leave out


def main(options: Namespace) -> int:
    host = HOSTS[options.host]
    if options.print_settings:
        return _print_settings(host, options)
    # Python's last search for garbage would take a fifth of a hook's time, while the agent waits.
    atexit.register(gc.freeze)
    session = _SavedSession(host, _read_payload(host, options), options)
    watchdog = threading.Timer((options.seconds or host.seconds) - _MARGIN_SECONDS, session.give_up)
    watchdog.start()
    try:
        with redirect_stdout(sys.stderr):  # a print in a user's middleware would spoil the reply
            reply = session.run()
    except (Exception, SystemExit) as error:
        return session.fail(error)
    finally:
        watchdog.cancel()
    sys.stdout.buffer.write(reply.encode(errors="replace"))
    return 0


class _SavedSession(HookSession):
    """A conversation that lives in files, because each hook is a new process."""

    records: SavedConversation
    _guards = True  # until the settings are known

    def __init__(self, host: Host, payload: Payload, options: Namespace) -> None:
        self.host = host
        self._payload = payload
        self._options = options
        self.records = self._main = SavedConversation(options.host, payload["session_id"])
        if agent := payload.get("agent_id"):  # a sub-agent has seen nothing of what its parent has
            self.records = SavedConversation(options.host, f"{payload['session_id']}-{agent}")
        self._moment = host.events.get(payload["hook_event_name"])
        self._warnings: list[str] = []
        self._stdout = sys.stdout

    def run(self) -> str:
        """What to print for this hook."""
        env_file = os.environ.get("CLAUDE_ENV_FILE")
        if env_file and self._options.host == "claude" and self._payload["hook_event_name"] == "SessionStart":
            with Path(env_file).open("a", encoding="utf-8") as file:
                file.write(write_prelude(self.capture_folder()))
        if self._moment is None:
            return "{}"
        self.dispatch = self._open()
        if self._options.captured is not None:
            text = self.captured(self._payload, self._options.captured)
        else:
            reply = self.answer(self._payload)
            if self._warnings:
                reply.setdefault("systemMessage", f"agentsensors: {' '.join(self._warnings)}")
            text = json.dumps(reply)
        self.records.save(self.dispatch.state())
        return text

    def fail(self, error: BaseException) -> int:
        """Gates fail closed and sensors fail open, and neither in silence. Returns the exit status."""
        cause = str(error) if isinstance(error, UsageError | OSError) else f"{type(error).__name__}: {error}"
        message = f"agentsensors: the hook failed. {cause}"
        print(message, file=sys.stderr, flush=True)
        if self._options.captured is not None:
            return _WARN
        if self._moment == "before" and self._guards:
            print("The call was not run. Tell the user.", file=sys.stderr, flush=True)
            return _REFUSE
        reply: Reply = {"systemMessage": message}
        with suppress(Exception, SystemExit):
            if self._moment == "after" and declares(self._pipeline.middleware, "redacts"):
                reply |= self.host.conceal(self._payload, WITHHELD)
        print(json.dumps(reply), file=self._stdout, flush=True)
        return 0

    def give_up(self) -> None:
        os._exit(self.fail(TimeoutError("It ran out of time.")))

    def _open(self) -> Dispatcher:
        pipeline = self._pipeline
        left_out = set(self._options.without.split(",")) - {""}
        if self._moment == "start" and left_out.difference(_idle(self.host, pipeline, self._guards)):
            self._warnings.append("The pipeline now needs more hooks. Use --print-settings again.")
        try:
            check_needs_no_history(pipeline.middleware, "hooks")
        except ValueError as error:
            self._warnings.append(f"{error} It is left out.")
        middleware = [one for one in pipeline.middleware if not field(one, "needs_history")]
        if self.host.is_scripted(self._payload):
            # The script gets the whole result anyway, so a cut would only mislead the gate and the ledger.
            middleware = [one for one in middleware if field(one, "parses") or not field(one, "cuts")]
        pipeline = Pipeline(
            HostLimit(),
            *middleware,
            catalogue=pipeline.catalogue,
            store=pipeline.store,
            observe=pipeline.observe,
        )
        return pipeline.open(state=self.records.load())

    @cached_property
    def _pipeline(self) -> Pipeline:
        """Its settings are those of the folder where the host started, also in a worktree."""
        home = self._home()
        self.root = self.host.project(home, self._payload)
        with suppress(OSError, LookupError, TypeError):  # a call ends where it began, unless it removed that
            if (began := Path(self.records.get(self.key(self._payload))["root"])).is_dir():
                self.root = began
        if self._options.pipeline:
            return settings.import_pipeline(self._options.pipeline, home, self.root, self.records.store)
        try:
            table = settings.read_table(home)
            pipeline = settings.build_pipeline(table, self.root, self.records.store)
        except UsageError as error:
            # An agent that breaks pyproject.toml halfway through an edit must still be able to mend it.
            if (table := self._main.get("settings")) is None:
                raise
            complain(f"{error} The settings from before are used.")
            pipeline = settings.build_pipeline(table, self.root, self.records.store)
        self._guards = _has_gate(table)
        with suppress(OSError):
            if self._main.get("settings") != table:
                self._main.put("settings", table)
        return pipeline

    def _home(self) -> Path:
        if given := self._options.root or os.environ.get(self.host.root_variable):
            return settings.project_root(given)
        # A payload's folder follows the agent's shell, so the first one is kept.
        first = self._payload.get("workspace_cwd") or self._payload.get("cwd") or "."
        with suppress(OSError):  # which the hook will meet again, once it knows whether there is a gate
            if kept := self._main.get("root"):
                return Path(kept)
            self._main.put("root", str(Path(first).absolute()))
        return settings.project_root(first)

    def hold(self, pending: PendingCall) -> Any:
        # Were it collected before the state is saved, its middleware would clean up as if it had ended.
        self._waiting = pending
        return pending.save()

    def release(self, held: Any) -> PendingCall | None:
        try:
            return self.dispatch.resume(held)
        except StateError:  # the settings changed while the tool ran
            return None

    def capture_folder(self) -> Path:
        self._main.create()
        return self._main.folder

    def finisher(self, payload: Payload, capture: Capture) -> str:
        # The model's line may export any of these, and this process must still be started as a hook is.
        kept = [f"{name}={os.environ.get(name, '')}" for name in ("HOME", "XDG_CACHE_HOME", "PYTHONPATH")]
        command = shlex.join(["/usr/bin/env", *kept, *_command(self._options, self._home()), "--captured"])
        return f'printf %s {shlex.quote(json.dumps(payload))} | {command} "$1"'


def _read_payload(host: Host, options: Namespace) -> Payload:
    advice = f"To set up the hook, run: agentsensors hook {options.host} --print-settings"
    try:
        payload: Payload = json.loads(
            b"" if sys.stdin.isatty() else sys.stdin.buffer.read().decode("utf-8-sig", "replace")
        )
    except (ValueError, RecursionError) as error:
        raise UsageError(f"A hook reads JSON from standard input ({error}). {advice}") from error
    event = str(field(payload, "hook_event_name"))
    required = ["hook_event_name", "session_id"]
    if host.events.get(event) in ("before", "after"):
        required.append("tool_name")
    for name in required:
        if not isinstance(field(payload, name), str):
            raise UsageError(f"The hook's JSON has no {name}. {advice}")
    # Under the wrong host's name, a gate would pass every call as an event that it does not know.
    if "tool_name" in payload and event in _BEFORE_EVENTS - host.events.keys():
        raise UsageError(f"{options.host} sends no {event}. Name the host that runs this hook.")
    return payload


def _print_settings(host: Host, options: Namespace) -> int:
    root = settings.project_root(options.root or ".")
    # Loading the pipeline now shows a mistake to the user, and not to the agent at its first call.
    pipeline = settings.load_pipeline(Namespace(root=root, pipeline=options.pipeline))
    try:
        check_needs_no_history(pipeline.middleware, "hooks")
    except ValueError as error:
        raise UsageError(str(error)) from error
    # Any middleware of the user's own may be a gate.
    guards = bool(options.pipeline) or _has_gate(settings.read_table(root))
    command = _command(options, options.root and root)
    if idle := _idle(host, pipeline, guards):
        command += ["--without", ",".join(idle)]
    hooks: Reply = {
        event: [{"hooks": [host.hook(command, blocking=guards and moment == "before")]}]
        for event, moment in host.events.items()
        if event not in idle
    }
    if readers := [name for name in host.readers if name in idle]:
        (before,) = _BEFORE_EVENTS & hooks.keys()
        hooks[before][0]["matcher"] = f"^(?!(?:{'|'.join(readers)})$)"
    print(json.dumps({"hooks": hooks}, indent=2))
    print(f"Add this to {host.settings_file}.", file=sys.stderr)
    return 0


def _has_gate(table: settings.Table) -> bool:
    return table.get("gate", False) is not False and not table.get("observe")


def _idle(host: Host, pipeline: Pipeline, guards: bool) -> list[str]:
    """The events that no middleware needs, and the tools that none must see first. A hook is a process."""
    forgets = declares(pipeline.middleware, "on_forget")
    is_needed = {
        "prompt": declares(pipeline.middleware, "on_prompt"),
        "compact": forgets,
        # A gate tells one reply from the next. A host without a compaction event shows it in a request.
        "turn": guards or (forgets and "compact" not in host.events.values()),
        "stop": declares(pipeline.middleware, "objection"),
    }
    idle = [event for event, moment in host.events.items() if not is_needed.get(moment, True)]
    for tool in host.readers:
        kind = pipeline.catalogue.classify(ToolCall(tool)).kind
        if not any(kind in getattr(one, "intercepts", [kind]) for one in pipeline.middleware):
            idle.append(tool)
    return idle


def _command(options: Namespace, root: Path | None) -> list[str]:
    # Hooks run in the project's folder. Without -P, a module there could stand in for one that we import.
    command = [sys.executable, "-P", "-m", "agentsensors", "hook", options.host]
    if root:
        command += ["--root", str(root)]
    if options.pipeline:
        command += ["--pipeline", options.pipeline]
    return command
