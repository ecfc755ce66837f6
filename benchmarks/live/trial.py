"""One conversation of a model with one task."""

import json
import os
import shlex
import subprocess
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import attrs

from agentsensors import Pipeline, estimate_tokens, run_tests_tool, standard_pipeline
from agentsensors.adapters.openai import answer, chat_tools
from benchmarks.live.tasks import environment, run_in

ARMS = ("raw", "ungated", "standard")
KITS = ("shell", "plain")
# Hosts keep only the ends of a longer result.
_LONGEST_RESULT = 28_000

Message = dict[str, Any]


class EndpointError(Exception):
    """The endpoint refused a request, or did not answer with a chat completion."""


@attrs.frozen
class Endpoint:
    """A model behind OpenAI's Chat Completions."""

    base_url: str
    model: str
    key: str = attrs.field(default="", repr=False)
    timeout: float = 600

    def __call__(self, messages: list[Message], tools: list[Any]) -> Message:
        url = f"{self.base_url.rstrip('/')}/chat/completions"
        body = json.dumps({"model": self.model, "messages": messages, "tools": tools}).encode()
        try:
            request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
            if self.key:
                request.add_unredirected_header("Authorization", f"Bearer {self.key}")
            with urllib.request.urlopen(request, timeout=self.timeout) as response:
                return {"content": "", **json.load(response)["choices"][0]["message"], "role": "assistant"}
        except urllib.error.HTTPError as error:
            raise EndpointError(f"HTTP {error.code}: {error.read(200).decode(errors='replace')}") from error
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise EndpointError(f"no chat completion from {url}: {error!r}") from error


def converse(
    model: Endpoint, root: Path, request: str, arm: str, kit: str, most_replies: int
) -> tuple[Counter[str], list[Message]]:
    """Let the model work until it calls no tool. Returns its figures and the conversation."""
    pipeline = Pipeline() if arm == "raw" else standard_pipeline(root, gate=arm == "standard")
    dispatch = pipeline.bind(_tools(root, arm, kit))
    messages: list[Message] = [{"role": "user", "content": request}]
    figures: Counter[str] = Counter()
    while figures["replies"] < most_replies:
        messages.append(reply := model(messages, chat_tools(dispatch, strict=False)))
        with mock.patch.dict(os.environ, environment(root), clear=True):  # for `run_tests_tool`
            results = [result | {"content": _ends(result["content"])} for result in answer(dispatch, reply)]
        if not results:
            break
        messages += results
        tokens = sum(estimate_tokens(result["content"]) for result in results)
        figures.update(replies=1, calls=len(results), tokens=tokens)
    return figures, messages


def _ends(text: str) -> str:
    if (excess := len(text) - _LONGEST_RESULT) <= 0:
        return text
    half = _LONGEST_RESULT // 2
    return f"{text[:half]}\n... [{excess} characters truncated] ...\n{text[-half:]}"


def _tools(root: Path, arm: str, kit: str) -> list[Callable[..., Any]]:
    def bash(command: str) -> subprocess.CompletedProcess[str]:
        """Run a shell command in the project's root."""
        return run_in(root, command)

    def grep(pattern: str, path: str = ".") -> subprocess.CompletedProcess[str]:
        """Search the project's files for an extended regular expression."""
        return run_in(root, shlex.join(["git", "grep", "--untracked", "-nIE", "-e", pattern, "--", path]))

    def run_tests(arguments: str = "") -> subprocess.CompletedProcess[str]:
        """Run pytest, with these arguments if any."""
        return run_in(root, shlex.join(["python", "-m", "pytest", *shlex.split(arguments)]))

    def read_file(path: str, offset: int = 1, limit: int = 2000) -> str:
        """Read a file, with line numbers."""
        lines = (root / path).read_text("utf-8").split("\n")[max(offset - 1, 0) :][:limit]
        return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, max(offset, 1)))

    def edit_file(path: str, old_string: str, new_string: str) -> str:
        """Replace text that occurs exactly once in a file."""
        text = (root / path).read_text("utf-8")
        if text.count(old_string) != 1:
            raise ValueError(f"old_string occurs {text.count(old_string)} times")
        (root / path).write_text(text.replace(old_string, new_string), "utf-8")
        return f"Edited {path}"

    def write_file(path: str, content: str) -> str:
        """Create or overwrite a file."""
        (root / path).write_text(content, "utf-8")
        return f"Wrote {path}"

    if kit == "shell":
        return [bash, read_file, edit_file, write_file]
    return [grep, run_tests if arm == "raw" else run_tests_tool(root), read_file, edit_file, write_file]
