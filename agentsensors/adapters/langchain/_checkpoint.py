"""Keeps a conversation's state in a graph's own state."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated, Any, NotRequired

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from typing_extensions import TypedDict

from agentsensors import Dispatcher, Pipeline
from agentsensors.adapters._hosting import STATE_KEY, Saved
from agentsensors.hosting import merge_state, state_changes

_CHANGES = "changes"


def as_update(changed: Saved) -> dict[str, Any]:
    """The update of a graph's state that merges `changed` into it."""
    return {STATE_KEY: {_CHANGES: changed}}


def _reduce(saved: Saved, update: Saved) -> Saved:
    # A subgraph returns its whole state, and a host may pass one in. Merged, it would count twice.
    is_changes = isinstance(update, dict) and _CHANGES in update
    return merge_state(saved, update[_CHANGES]) if is_changes else update


class PipelineState(TypedDict):
    """A base for the state of a graph that has a `tool_node`.

    Attributes:
        agentsensors: What `Dispatcher.state()` gives. Writing such a value replaces it.
    """

    agentsensors: NotRequired[Annotated[dict[str, Any], _reduce]]


@contextmanager
def conversation(
    pipeline: Pipeline, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig
) -> Iterator[Dispatcher]:
    """Open a thread's state between runs, as for `gate.lock(dispatch)`. Changes are saved to the thread.

    Args:
        pipeline: The pipeline that the graph uses.
        graph: An agent or compiled graph that has a checkpointer.
        config: Names the thread.
    """
    dispatch = pipeline.open(state=graph.get_state(config).values.get(STATE_KEY) or None)
    before = dispatch.state()
    yield dispatch
    if (after := dispatch.state()) != before:
        graph.update_state(config, as_update(state_changes(before, after)))


@asynccontextmanager
async def aconversation(
    pipeline: Pipeline, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig
) -> AsyncIterator[Dispatcher]:
    """As `conversation`, for an async checkpointer."""
    dispatch = pipeline.open(state=(await graph.aget_state(config)).values.get(STATE_KEY) or None)
    before = dispatch.state()
    yield dispatch
    if (after := dispatch.state()) != before:
        await graph.aupdate_state(config, as_update(state_changes(before, after)))
