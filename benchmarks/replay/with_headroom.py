"""Runs in headroom's own environment: a line of JSON with a run's calls in, and one with its results out.

Each turn's results are compressed as they arrive, with the history frozen, so that headroom works under our
own rule that earlier results are never rewritten. Its learned text model is off, since it needs a download.
"""

import json
import sys
from itertools import groupby
from typing import Any

from headroom import compress


def compressed(mode: str, calls: list[dict[str, Any]]) -> list[str]:
    history: list[dict[str, Any]] = [{"role": "user", "content": "Resolve the task in this repository."}]
    texts = []
    for _, group in groupby(enumerate(calls), lambda pair: pair[1]["turn"]):
        turn = {f"call_{number}": call for number, call in group}
        requests = [
            {
                "id": key,
                "type": "function",
                "function": {"name": one["name"], "arguments": json.dumps(one["args"])},
            }
            for key, one in turn.items()
        ]
        history.append({"role": "assistant", "content": "", "tool_calls": requests})
        results = [{"role": "tool", "tool_call_id": key, "content": one["text"]} for key, one in turn.items()]
        reply = compress(
            history + results,
            model="gpt-4o",
            mode=None if mode == "default" else mode,
            frozen_message_count=len(history),
            protect_recent=0,  # by default it would leave every new result alone
            kompress_model="disabled",
        )
        history += reply.messages[-len(results) :]
        texts += [message["content"] for message in history[-len(results) :]]
    return texts


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(compressed(*json.loads(line))), flush=True)
