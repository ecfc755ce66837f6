"""Remembers across conversations how a project's tests are run, and which commands do not work there."""

import json
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._pipeline.history import recorded
from agentsensors._progress.attempts import fingerprint
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult, logger
from agentsensors._tools.returns import reports_failure
from agentsensors._workspace.protocol import FileChange

_FORMAT = 1
_MOST_FACTS = 5
_LONGEST = 200
_TESTS = "tests"

# What a shell or `python -m` prints when it cannot start a program.
_NOT_FOUND = re.compile(
    r"(?m)(?:command not found: |python[\d.]*: No module named )([\w.+-]+)"
    r"|sh: (?:[\w ]+: )*([\w.+-]+): (?:command )?not found"
    r"|^([\w.+-]+): command not found"
)
_NO_MODULE = re.compile(r"No module named '[\w.]+'")
_PART = re.compile(r"""(?:'[^']*+'|"[^"]*+"|\\.|>&|[^;&|()\n'"])+""")
_REDIRECT = re.compile(r" \d?>>? ?\S+")
# An absolute `cd` leads to the project's own folder, which may move.
_SETS_UP = re.compile(r"cd [^/]|(?:source|\.|export|conda activate|nvm use) ")
_LAUNCHER = re.compile(r"(?:\w+=… )*[\w./~$+-]+(?: -m [\w.]+| run \w+)?(?!\S)")
# The value of a variable, of an option that is named for a secret, and a password in an address.
_VALUE = re.compile(
    r"""(?i)((?<![\w-])[a-z_]\w*="""
    r"""|(?<!\S)--?[\w.-]*(?:token|secret|pass|pwd|key|auth|cred|dsn|header)[\w.-]*[= ])"""
    r"""(?:'[^']*'|"[^"]*"|\\.|\S)+|(://)[^\s/]*(?=@)"""
)


def _absolute(path: str | PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


@attrs.frozen
class ProjectMemory:
    """Keeps up to five observed facts in a file, and gives them to later conversations as a briefing.

    A fact is the test command that worked, or a command that failed for the environment's sake, with the one
    that then worked. A later run that contradicts a fact replaces it. No call or result is changed.

    Attributes:
        path: The file, one for each project. It is JSON that only its owner can read, and it holds no
            variable's value and nothing that a redactor removes. If it is damaged, a warning is logged and
            it is left as it is.
    """

    path: Path = attrs.field(converter=_absolute)

    on_fault: ClassVar[str] = "pass"
    intercepts: ClassVar[frozenset[str]] = frozenset()

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        if context.reached_tool and context.effects(call).commands:
            yield Offload(self._learn, call, result, context)
        return result

    def briefing(self) -> str:
        """The facts in a few lines, or `""`. Ask once, at the start, so that the prompt never changes."""
        facts = self._read()[1]
        return "\n- ".join(["Seen in earlier work on this project:", *facts.values()]) if facts else ""

    def _read(self) -> tuple[bytes, dict[str, str] | None]:
        """The file's bytes, and its sentences by their subjects, or `None` if it is damaged."""
        try:
            data = self.path.read_bytes()
            saved = json.loads(data or '{"format": 1, "facts": {}}')  # empty while it is being made
            if saved["format"] != _FORMAT or set(map(type, saved["facts"].values())) - {str}:
                raise ValueError(f"it is not in format {_FORMAT}")
        except FileNotFoundError:
            return b"", {}
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            logger.warning("ProjectMemory cannot read %s (%r). Mend or delete it.", self.path, error)
            return b"", None
        return data, saved["facts"]

    def _learn(self, call: ToolCall, result: ToolResult, context: Context) -> None:
        from agentsensors._workspace.local import LocalWorkspace

        lessons = dict(_lessons(call, result, context))
        while lessons:
            data, facts = self._read()
            if facts is None or (revised := _revised(facts, lessons)) == facts:
                return
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)
            text = json.dumps({"format": _FORMAT, "facts": revised}, indent=2) + "\n"
            # This is atomic, and declines if another conversation has written since the file was read.
            if LocalWorkspace(self.path.parent).write([FileChange(self.path.name, data, text.encode())]):
                return


def _lessons(call: ToolCall, result: ToolResult, context: Context) -> Iterator[tuple[str, str | None]]:
    """What the call has shown: a sentence by its subject, or `None` for a launcher that is seen to work."""
    state, effects, run = context.state, context.effects(call), context.test_run(result)
    text = context.original(result).text
    text = context.redact(text) if "not found" in text or "No module" in text else ""
    missing = set(map("".join, _NOT_FOUND.findall(text)))
    runners = {step.words[0] for step in effects.steps if step.runs_tests}
    # After an edit, another command may have worked because of the edit.
    stumbles = {} if recorded(call, result, context).edited else state.get("stumbles", {})
    # Tests that fail have still run, unless all fail for want of a module.
    has_tested = run and run.verdict in ("passed", "failed") and (run.passed or not text)
    line = context.redact("\n".join(effects.commands)).replace(f"cd {context.root}/", "cd ./")
    for spelled, launcher, words in _commands(line):
        # A command takes the place of another if both run tests, or if both have the same arguments.
        if runners.intersection(words):
            job, advice, has_worked = _TESTS, spelled, has_tested
        else:
            job, advice = str(fingerprint(words[1:] or words)), launcher
            has_worked = not (text or reports_failure(result))
        if absent := missing.intersection(launcher.split()):
            stumbles[launcher] = [job, f"`{launcher}` failed: {min(absent)} was not found."]
            yield launcher, stumbles[launcher][1]
        elif has_worked:
            for failed, (its_job, sentence) in list(stumbles.items()):
                if its_job == job:
                    del stumbles[failed]
                    yield failed, f"{sentence} Then `{advice}` worked."
            stumbles.pop(launcher, None)
            yield launcher, None
            if job == _TESTS:
                yield _TESTS, f"Tests ran with `{spelled}`."
        elif job == _TESTS and (module := _NO_MODULE.search(text)):
            # The code may be at fault, so this is a fact only once another command has worked.
            stumbles[launcher] = [job, f"`{launcher}` failed: {module[0]}."]
    state.set("stumbles", dict(list(stumbles.items())[-_MOST_FACTS:]))


def _revised(facts: dict[str, str], lessons: dict[str, str | None]) -> dict[str, str]:
    """The facts with the lessons, the latest last. The test command is the last to give way."""
    for subject, sentence in lessons.items():
        if sentence and subject != _TESTS:  # what has failed is no longer advised
            advice = re.compile(rf" ?(?:Then|Tests ran with) `{re.escape(subject)}(?: [^`]*)?`.*")
            facts = {one: advice.sub("", facts[one]) for one in facts}
        if not (sentence and facts.get(subject, "").startswith(sentence)):
            facts = {one: facts[one] for one in facts if one != subject} | {subject: sentence or ""}
    kept = sorted(filter(facts.get, facts), key=lambda subject: subject == _TESTS)
    return {subject: facts[subject] for subject in kept[-_MOST_FACTS:]}


def _commands(line: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each command of a line: its text, its text up to the program (its *launcher*), and its words.

    Both texts start with what set up the environment, as in `source venv/bin/activate && python -m pytest`.
    They are as the agent typed them, so no variable is expanded, and they hold no values.
    """
    setup = ""
    for part in _PART.findall(line.partition("<<")[0]):
        text = _VALUE.sub(r"\1\2…", _REDIRECT.sub("", part)).strip()
        launcher = _LAUNCHER.match(text)
        if _SETS_UP.match(text):
            setup += f"{text} && "
        elif launcher and len(setup + text) < _LONGEST:
            yield setup + text, setup + launcher[0], text.split()
