"""Follows a conversation for the pipeline: its turns, the user's prompts, its end, and dropped history.

Everything is kept in `dispatch.host_state`, so it lasts as the rest of the state does.

Hosts summarise, trim and clear history in many ways, and few of them say so. But they all show in the next
request: a tool result that was there before is missing, or has another size. A sub-agent that inherits its
parent's state looks the same, since its history has none of the parent's results. Only the results since the
last `forget` are watched, because earlier ones no longer count as shown.

A loop of the user's own shows us replies and no requests. There, all that can be noticed is what the
provider says that it dropped, and a reply that comes again.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from agentsensors import Dispatcher, Middleware
from agentsensors.adapters._wire import field

# The id of the first call that is watched, and the number and checksum of the results from there on.
_FIRST_CALL, _SEEN = "first_call", "seen"
_RECAP = "recap"
_OBJECTION = "objection"
_ENDED = "ended"
# With a call's id: the length of a result that no request has had yet.
_DELIVERED = "delivered "
# How many calls a loop has answered since the provider's last summary, and how many of them are forgotten.
_ANSWERED, _FORGOTTEN = "answered", "forgotten"
_LATEST_CALLS = "latest_calls"
_MOST_CALLS = 200

Shown = tuple[str, int | None] | None
"""A part of a request: a result's call id and length, if it is text, or `None` for the provider's summary."""


def declares(middleware: Iterable[Middleware], member: str) -> bool:
    """Whether any of the middleware has that member, and it is true."""
    return any(getattr(one, member, False) for one in middleware)


def check_needs_no_history(middleware: Iterable[Middleware], host: str) -> None:
    """Raises `ValueError` for a middleware that refers to earlier results, as `RepeatFilter` does."""
    if declares(middleware, "needs_history"):
        raise ValueError(
            f"RepeatFilter cannot be used with {host}, where nothing tells it which results the model still "
            "has. Take it out of the pipeline, or `repeats` out of the settings."
        )


def objection(dispatch: Dispatcher) -> str | None:
    """`dispatch.objection()`, for a model that wants to finish."""
    text = dispatch.objection()
    dispatch.host_state.set(_OBJECTION, text and text[:40])
    return text


def notice_prompt(dispatch: Dispatcher, text: object) -> None:
    """A message has come in the user's role. If it holds our own objection, nobody has spoken."""
    ours = dispatch.host_state.get(_OBJECTION)
    if not ours or ours not in str(text):
        dispatch.new_prompt()


def watch_from(dispatch: Dispatcher, call_ids: Sequence[str | None]) -> None:
    """Note the calls of a model's reply. Watching starts at the first, unless it already has."""
    if call_ids and dispatch.host_state.get(_FIRST_CALL) is None:
        dispatch.host_state.set(_FIRST_CALL, call_ids[0])


def note_delivery(dispatch: Dispatcher, call_id: str | None, text: str) -> None:
    """Have the next request checked for all of `text`, which the host may shorten on the way."""
    if call_id and dispatch.host_state.get(_FIRST_CALL) and declares(dispatch.middleware, "needs_history"):
        dispatch.host_state.set(_DELIVERED + call_id, len(text))


def notice_compaction(dispatch: Dispatcher, request: Iterable[Shown]) -> None:
    """Call `dispatch.forget()` unless a request still holds every watched result, whole and in order."""
    state = dispatch.host_state
    is_whole = True
    history = []
    for shown in request:
        if shown:
            history.append(shown)
        else:
            history.clear()
    for key in state.keys():  # noqa: SIM118
        if key.startswith(_DELIVERED):
            length = dict(history).get(key.removeprefix(_DELIVERED), 0)
            is_whole &= length is None or length >= state.get(key)
            state.discard(key)
    if (first := state.get(_FIRST_CALL)) is None:
        return
    count, checksum = state.get(_SEEN, [0, _checksum([])])
    # Some providers use one id again and again, so there may be several places to try.
    for start, (call_id, _) in enumerate(history):
        if is_whole and call_id == first and _checksum(history[start : start + count]) == checksum:
            state.set(_SEEN, [len(history) - start, _checksum(history[start:])])
            return
    forget(dispatch)


def is_summary(part: Any) -> bool:
    """Whether a block or item is the provider's own summary, which takes the place of all before it."""
    return bool(field(part, "type") == "compaction")


def follow_reply(
    dispatch: Dispatcher, parts: Sequence[Any], call_ids: list[str], *, is_final: bool, cleared: int = 0
) -> str | None:
    """Follow one reply in a loop of the user's own.

    Args:
        dispatch: The conversation.
        parts: The reply's blocks or items.
        call_ids: Those of its calls.
        is_final: Whether the model wants to finish, if it makes no call.
        cleared: How many of the oldest results the provider left out of the request.

    Returns:
        What to send as the user: a recap after the answers, or an objection to finishing.
    """
    state = dispatch.host_state
    if state.get(_ENDED):  # so only the user can have made the model go on
        state.set(_ENDED, None)
        dispatch.new_prompt()
    answered = state.get(_ANSWERED, 0)
    forgotten = state.get(_FORGOTTEN, 0)
    if any(map(is_summary, parts)):
        forget(dispatch)
        answered = forgotten = 0
    elif cleared > forgotten:  # every later reply reports the same results as cleared again
        forget(dispatch)
        answered = forgotten = max(answered, cleared)
    state.set(_ANSWERED, answered + len(call_ids))
    state.set(_FORGOTTEN, forgotten)
    if declares(dispatch.middleware, "needs_history"):
        latest = state.get(_LATEST_CALLS, [])
        if any(one in latest for one in call_ids):  # a retry or a rewind, so the first answer is gone
            forget(dispatch)
        state.set(_LATEST_CALLS, (latest + call_ids)[-_MOST_CALLS:])
    if call_ids:
        return take_recap(dispatch)
    text = objection(dispatch) if is_final else None
    state.set(_ENDED, is_final and not text)
    return text


def forget(dispatch: Dispatcher) -> None:
    """Have the pipeline forget what was shown, and keep its recap for the requests to come."""
    state = dispatch.host_state
    state.set(_RECAP, dispatch.forget() or None)
    state.set(_FIRST_CALL, None)
    state.set(_SEEN, None)


def recap(dispatch: Dispatcher) -> str:
    """The message that tells the model what still held at the last `forget`. It is empty if nothing did."""
    if text := dispatch.host_state.get(_RECAP):
        return f"[Earlier tool results are no longer in view. This still holds:\n{text}]"
    return ""


def recap_position(dispatch: Dispatcher, messages: Sequence[Any], id_field: str) -> int:
    """Where the recap was first shown, so that prompt caches hold: at the first call that is watched.

    A message has its calls under `tool_calls`, or is a call itself. `id_field` is where a call has its id.
    """
    first = dispatch.host_state.get(_FIRST_CALL)
    for index, message in enumerate(messages):
        if first and any(
            field(call, id_field) == first for call in field(message, "tool_calls") or [message]
        ):
            return index
    return len(messages)


def take_recap(dispatch: Dispatcher) -> str:
    """As `recap`, but only once, for a host that keeps it in the history."""
    text = recap(dispatch)
    dispatch.host_state.set(_RECAP, None)
    return text


def _checksum(results: Iterable[Any]) -> int:
    return zlib.crc32(ascii([(call_id, length or 0) for call_id, length in results]).encode())
