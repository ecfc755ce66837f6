"""Notices when results that the model was shown have left its context, and has the pipeline forget them.

Hosts summarise, trim and clear history in many ways, and few of them say so. But they all show in the next
request: a tool result that was there before is missing, or has another size. A sub-agent that inherits its
parent's state looks the same, since its history has none of the parent's results.

Only the results since the last `forget` are watched, because earlier ones no longer count as shown.

A loop of the user's own shows us replies and no requests. There, all that can be noticed is what the
provider says that it dropped.
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from agentsensors import Dispatcher
from agentsensors.adapters._wire import field

# The id of the first call that is watched, and the number and checksum of the results from there on.
_FIRST_CALL, _SEEN = "first_call", "seen"
_RECAP = "recap"
# How many calls a loop has answered since the provider's last summary, and how many of them are forgotten.
_ANSWERED, _FORGOTTEN = "answered", "forgotten"


class Shown(NamedTuple):
    """A tool result in a request to the model."""

    call_id: str
    length: int


def watch_from(dispatch: Dispatcher, call_id: str | None) -> None:
    """Note the first call of a model's reply. Watching starts there, unless it already has."""
    state = dispatch.host_state
    if state.get(_FIRST_CALL) is None:
        state.set(_FIRST_CALL, call_id)


def first_watched_call(dispatch: Dispatcher) -> str | None:
    """The call before whose reply the recap belongs. Until there is one, it belongs at the end."""
    call_id: str | None = dispatch.host_state.get(_FIRST_CALL)
    return call_id


def notice_compaction(dispatch: Dispatcher, history: Sequence[Shown]) -> None:
    """Call `dispatch.forget()` unless `history` still holds every watched result, whole and in order."""
    state = dispatch.host_state
    if (first := state.get(_FIRST_CALL)) is None:
        return
    count, checksum = state.get(_SEEN, [0, _checksum([])])
    # Some providers use one id again and again, so there may be several places to try.
    for start in (index for index, shown in enumerate(history) if shown.call_id == first):
        if _checksum(history[start : start + count]) == checksum:
            state.set(_SEEN, [len(history) - start, _checksum(history[start:])])
            return
    forget(dispatch)


def is_summary(part: Any) -> bool:
    """Whether a block or item is the provider's own summary, which takes the place of all before it."""
    return bool(field(part, "type") == "compaction")


def follow_reply(dispatch: Dispatcher, parts: Sequence[Any], calls: int, cleared: int = 0) -> str | None:
    """Call `dispatch.forget()` if a reply says that the provider dropped results that count as shown.

    Args:
        dispatch: The conversation.
        parts: The reply's blocks or items.
        calls: How many calls the reply has.
        cleared: How many of the oldest results the provider left out of the request.

    Returns:
        The recap to send with the answers, once. After a reply without calls, it waits for the next.
    """
    state = dispatch.host_state
    answered, forgotten = state.get(_ANSWERED, 0), state.get(_FORGOTTEN, 0)
    if any(map(is_summary, parts)):
        forget(dispatch)
        answered = forgotten = 0
    elif cleared > forgotten:  # every later reply reports the same results as cleared again
        forget(dispatch)
        answered = forgotten = max(answered, cleared)
    state.set(_ANSWERED, answered + calls)
    state.set(_FORGOTTEN, forgotten)
    if text := recap(dispatch) if calls else None:
        state.set(_RECAP, None)
    return text


def forget(dispatch: Dispatcher) -> None:
    """Have the pipeline forget what was shown, and keep its recap for the requests to come."""
    state = dispatch.host_state
    state.set(_RECAP, dispatch.forget() or None)
    state.set(_FIRST_CALL, None)
    state.set(_SEEN, None)


def recap(dispatch: Dispatcher) -> str | None:
    """The message that tells the model what still held at the last `forget`, if anything did."""
    text = dispatch.host_state.get(_RECAP)
    return f"[Earlier tool results are no longer in view. This still holds:\n{text}]" if text else None


def _checksum(results: Sequence[Shown]) -> int:
    return zlib.crc32(ascii([tuple(one) for one in results]).encode())
