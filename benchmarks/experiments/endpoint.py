"""Let a model behind an OpenAI-compatible endpoint mend the settlement example, without and with middleware.

The tests run whatever code the model writes, with your rights: use a container. The key, if the endpoint
needs one, is read from OPENAI_API_KEY. Exits 1 if the endpoint gave no reply at all.
"""

import argparse
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from typing import Any

import attrs

from agentsensors import FailureClusterer, OutputFilter, Pipeline, PlanLockGate, TokenBudget
from benchmarks.experiments.agent import Agent, Message
from benchmarks.experiments.three import FAIR, OURS, RAW
from benchmarks.experiments.workspace import QUIET, VERBOSE, Workspace, workspace

HIDDEN_CASES = 20


class EndpointError(Exception):
    """The endpoint refused a request, or did not answer with a chat completion."""


@attrs.define
class Endpoint:
    """A model, with the turns and the tokens that the server has reported for it."""

    base_url: str
    model: str
    timeout: float
    turns: int = 0
    usages: list[dict[str, Any]] = attrs.Factory(list)

    def __call__(self, messages: list[Message], tools: list[Any]) -> Message:
        match self._post({"model": self.model, "messages": messages, "tools": tools}):
            case {"choices": [{"message": dict(message)}, *_]} as completion:
                self.turns += 1
                self.usages.append(completion.get("usage") or {})
                return {"content": "", **message, "role": "assistant"}
            case other:
                raise EndpointError(f"not a chat completion: {other!r:.200}")

    def tokens(self, kind: str) -> int | None:
        """The total of one field of `usage`, or `None` if a reply lacked it."""
        counts = [usage[kind] for usage in self.usages if isinstance(usage.get(kind), int)]
        return sum(counts) if len(counts) == self.turns else None

    def _post(self, body: dict[str, Any]) -> Any:
        url = f"{self.base_url.rstrip('/')}/chat/completions"
        try:
            request = urllib.request.Request(
                url, json.dumps(body).encode(), {"Content-Type": "application/json"}
            )
            if key := os.environ.get("OPENAI_API_KEY", "").strip():
                request.add_unredirected_header("Authorization", f"Bearer {key}")
            with urllib.request.urlopen(request, timeout=self.timeout) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            reason = " ".join(error.read(200).decode(errors="replace").split())
            raise EndpointError(f"HTTP {error.code}: {reason}") from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise EndpointError(f"no usable answer from {url}: {error}") from error


@attrs.frozen
class Trial:
    """One conversation with the model."""

    arm: str
    turns: int
    input_tokens: int | None
    output_tokens: int | None
    seconds: float
    score: int
    ending: str

    def __str__(self) -> str:
        tokens = [
            "unknown" if count is None else f"{count:,}" for count in (self.input_tokens, self.output_tokens)
        ]
        return _row(
            self.arm, self.turns, *tokens, f"{self.seconds:.1f}", f"{self.score}/{HIDDEN_CASES}", self.ending
        )


def trial(arm: str, endpoint: Endpoint, *, most_turns: int) -> Trial:
    with workspace(QUIET if arm == FAIR else VERBOSE) as space:
        sensors = Pipeline(
            PlanLockGate(space.root), TokenBudget(), FailureClusterer(space.root), OutputFilter()
        )
        agent = Agent((sensors if arm == OURS else Pipeline()).bind(space.tools()))
        started = time.monotonic()
        try:
            ending = "finished" if agent.run(endpoint, most_turns=most_turns) else "out of turns"
        except EndpointError as error:  # such as a raw log that overflows the context, which is a finding too
            ending = str(error)
        seconds = time.monotonic() - started
        tokens = endpoint.tokens("prompt_tokens"), endpoint.tokens("completion_tokens")
        return Trial(arm, endpoint.turns, *tokens, seconds, hidden_score(space), ending)


def hidden_score(space: Workspace) -> int:
    """How many hidden cases the project's modules pass, away from any tests or settings that were edited."""
    with workspace(("-q", "--tb=no", "-rp", "--noconftest")) as judge:
        judge.use_only("test_hidden.py")
        for module in judge.root.glob("*.py"):
            module.unlink()
        for module in space.root.glob("*.py"):
            shutil.copy(module, judge.root)
        try:
            return len(re.findall(rb"^PASSED tests.test_hidden", judge.run_tests().stdout, re.MULTILINE))
        except subprocess.TimeoutExpired:
            return 0


def _row(arm: str, *cells: object) -> str:
    return f"{arm:<22}" + "".join(f"{cell:>11}" for cell in cells[:-1]) + f"  {cells[-1]}"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.experiments.endpoint", description=__doc__)
    parser.add_argument("--base-url", required=True, help="the address before /chat/completions")
    parser.add_argument("--model", required=True)
    parser.add_argument("--repeats", type=int, default=1, help="conversations for each arm (default: 1)")
    parser.add_argument("--max-turns", type=int, default=30, help="in one conversation (default: 30)")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for one reply (default: 600)")
    options = parser.parse_args(arguments)
    print(_row("arm", "turns", "tokens in", "tokens out", "seconds", "hidden", "ending"))
    replies = 0
    for arm in (RAW, FAIR, OURS) * options.repeats:
        endpoint = Endpoint(options.base_url, options.model, options.timeout)
        print(trial(arm, endpoint, most_turns=options.max_turns), flush=True)
        replies += endpoint.turns
    return 0 if replies else 1


if __name__ == "__main__":
    sys.exit(main())
