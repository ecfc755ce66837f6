"""`agentsensors hook HOST`: answer one hook of Claude Code, Codex CLI or Gemini CLI."""

import argparse
import atexit
import gc
import json
import logging
import os
import shlex
import sys
from contextlib import redirect_stdout, suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from agentsensors import Dispatcher, PendingCall, Pipeline, StateError
from agentsensors._cli import UsageError, settings
from agentsensors._cli.conversations import SavedConversation
from agentsensors.adapters._hooks.capture import WITHHELD, Capture, write_prelude
from agentsensors.adapters._hooks.host import Host, Payload, Reply
from agentsensors.adapters._hooks.session import Session

logger = logging.getLogger("agentsensors")

# To these hosts, 2 refuses the call, and any other failing status is a warning after which the call runs.
_REFUSE, _WARN = 2, 1
# Under the wrong host's name, a gate would pass every call as an event that it does not know.
_OTHERS_BEFORE = {"PreToolUse", "BeforeTool"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=["claude", "codex", "gemini"])
    parser.add_argument("--print-settings", action="store_true", help="print the host's settings to paste")
    settings.add_options(parser, root_help="the folder in which the host was started")
    parser.set_defaults(root=None)
    parser.add_argument("--captured", type=int, help=argparse.SUPPRESS)  # the status of a captured command


def main(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    host: Host = getattr(
        import_module(f"agentsensors.adapters._hooks.{options.host}"), options.host.title()
    )()
    if options.print_settings:
        return _print_settings(host, options)
    # Python's last search for garbage would take a fifth of a hook's time, while the agent waits.
    atexit.register(gc.freeze)
    payload = _read_payload(host, options)
    session = None
    try:
        with redirect_stdout(sys.stderr):  # a print in a user's middleware would spoil the reply
            session = _SavedSession(host, payload, options)
            reply = session.run(payload)
    except (Exception, SystemExit) as error:
        return _failed(host, payload, session, error, is_captured=options.captured is not None)
    sys.stdout.buffer.write(reply.encode(errors="replace"))
    return 0


class _SavedSession(Session):
    """A conversation that lives in files, because each hook is a new process."""

    records: SavedConversation

    def __init__(self, host: Host, payload: Payload, options: argparse.Namespace) -> None:
        self.host, self._payload, self._options = host, payload, options
        self._main = SavedConversation(options.host, payload["session_id"])
        # A sub-agent has a context of its own, and has seen nothing of what its parent has.
        agent = payload.get("agent_id")
        self.records = (
            SavedConversation(options.host, f"{payload['session_id']}-{agent}") if agent else self._main
        )

    def run(self, payload: Payload) -> str:
        """What to print for this hook."""
        env_file = os.environ.get("CLAUDE_ENV_FILE")
        if env_file and (self._options.host, payload["hook_event_name"]) == ("claude", "SessionStart"):
            with Path(env_file).open("a", encoding="utf-8") as file:
                file.write(write_prelude(self.capture_folder()))
        if self._options.captured is None:
            reply = json.dumps(self.answer(payload))
        else:
            reply = self.captured(payload, self._options.captured)
        if "dispatch" in vars(self):  # a hook that never needed the pipeline has nothing to save
            self.records.save(self.dispatch.state())
        return reply

    @cached_property
    def root(self) -> Path:
        if given := self._options.root or os.environ.get(self.host.root_variable):
            return settings.project_root(given)
        # A payload's folder follows the agent's shell, so the first one is kept.
        first = self._payload.get("workspace_cwd") or self._payload.get("cwd") or "."
        try:
            if kept := self._main.get("root"):
                return Path(kept)
            self._main.put("root", str(Path(first).absolute()))
        except OSError:  # which the hook will meet again, once it knows whether there is a gate
            pass
        return settings.project_root(first)

    @cached_property
    def pipeline(self) -> Pipeline:
        if self._options.pipeline:
            return settings.import_pipeline(self._options.pipeline, self.root, self.records.store)
        try:
            table = settings.read_table(self.root)
            pipeline = settings.build_pipeline(table, self.root, self.records.store)
        except UsageError as error:
            # An agent that breaks pyproject.toml halfway through an edit must still be able to mend it.
            if (last_good := self._main.get("settings")) is None:
                raise
            logger.warning("%s The settings from before are used.", error)
            return settings.build_pipeline(last_good, self.root, self.records.store)
        with suppress(OSError):
            if self._main.get("settings") != table:
                self._main.put("settings", table)
        return pipeline

    @cached_property
    def dispatch(self) -> Dispatcher:
        return self.pipeline.open(state=self.records.load())

    @property
    def only_senses(self) -> bool:
        """Whether it is certain that nothing in the pipeline guards a call."""
        try:
            return not _guards(self.pipeline, self._options)
        except (Exception, SystemExit):
            return False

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
        command = shlex.join(["/usr/bin/env", *kept, *_command(self._options, self.root), "--captured"])
        return f'printf %s {shlex.quote(json.dumps(payload))} | {command} "$1"'


def _read_payload(host: Host, options: argparse.Namespace) -> Payload:
    advice = f"To set up the hook, run: agentsensors hook {options.host} --print-settings"
    try:
        payload = json.loads(
            b"" if sys.stdin.isatty() else sys.stdin.buffer.read().decode("utf-8-sig", "replace")
        )
    except (ValueError, RecursionError) as error:
        raise UsageError(f"A hook reads JSON from standard input ({error}). {advice}") from error
    fields = payload if isinstance(payload, dict) else {}
    is_about_a_call = host.events.get(str(fields.get("hook_event_name"))) in ("before", "after")
    for name in ["hook_event_name", "session_id", *["tool_name"] * is_about_a_call]:
        if not isinstance(fields.get(name), str):
            raise UsageError(f"The hook's JSON has no {name}. {advice}")
    if "tool_name" in fields and fields["hook_event_name"] in _OTHERS_BEFORE - host.events.keys():
        raise UsageError(
            f"{options.host} sends no {fields['hook_event_name']}. Name the host that runs this hook."
        )
    return fields


def _failed(
    host: Host, payload: Payload, session: _SavedSession | None, error: BaseException, *, is_captured: bool
) -> int:
    """Gates fail closed and sensors fail open, and neither in silence."""
    cause = str(error) if isinstance(error, UsageError | OSError) else f"{type(error).__name__}: {error}"
    message = f"agentsensors: the hook failed. {cause}"
    moment = None if is_captured else host.events.get(payload["hook_event_name"])
    if moment == "before" and not (session and session.only_senses):
        print(f"{message}\nThe call was not run. Tell the user.", file=sys.stderr)
        return _REFUSE
    print(message, file=sys.stderr)
    if moment is None:
        return _WARN
    reply: Reply = {"systemMessage": message}
    with suppress(Exception, SystemExit):
        if moment == "after" and session and session.redacts:
            reply |= session.withhold(payload, WITHHELD)
    print(json.dumps(reply))
    return 0


def _print_settings(host: Host, options: argparse.Namespace) -> int:
    root = options.root and settings.project_root(options.root)
    # Loading the pipeline now shows a mistake to the user, and not to the agent at its first call.
    pipeline = settings.load_pipeline(argparse.Namespace(root=root or ".", pipeline=options.pipeline))
    command = shlex.join(_command(options, root))
    hooks = {
        event: [{"hooks": [host.hook(command, blocking=moment == "before" and _guards(pipeline, options))]}]
        for event, moment in host.events.items()
    }
    print(json.dumps({"hooks": hooks}, indent=2))
    print(f"Add this to {host.settings_file}.", file=sys.stderr)
    return 0


def _guards(pipeline: Pipeline, options: argparse.Namespace) -> bool:
    """Any middleware of the user's own may be a gate."""
    return bool(options.pipeline) or any(type(one).__name__ == "PlanLockGate" for one in pipeline.middleware)


def _command(options: argparse.Namespace, root: Path | None) -> list[str]:
    # Hooks run in the project's folder. Without -P, a module there could stand in for one that we import.
    command = [sys.executable, "-P", "-m", "agentsensors", "hook", options.host]
    command += ["--root", str(root)] if root else []
    return command + (["--pipeline", options.pipeline] if options.pipeline else [])
