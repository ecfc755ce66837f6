"""What a middleware is, what it may yield, and what it is given."""

from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeAlias

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.state import State
from agentsensors._effects.catalogue import Catalogue
from agentsensors._outputs.store import Outputs


@attrs.frozen(init=False)
class Offload:
    """Slow work for the driver to do: `value = yield Offload(function, *args)`.

    The sync driver calls the function in place. The async driver awaits a coroutine function and runs
    any other on a thread. An exception is raised at the `yield`.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.__attrs_init__(function, args)


Flow: TypeAlias = Generator[ToolCall | Offload, Any, ToolResult]
"""A middleware's handling of one call: yield the call, receive its result, return the answer."""

Pauses: TypeAlias = tuple[type[BaseException], ...]
"""A framework's signals, such as an interrupt, that no middleware may swallow."""


class Halt(Exception):
    """Raised by a middleware to stop the host's loop. No middleware further out can catch it."""


@attrs.define(eq=False)
class Context:
    """What a middleware may use while it handles one call.

    Attributes:
        state: This middleware's own part of the conversation's state.
        catalogue: Says what a call does.
        store: Keeps text that the middleware cuts, for `read_output`.
        scratch: Shared by all middleware for this one call, then dropped.
    """

    state: State
    catalogue: Catalogue
    store: Outputs
    scratch: dict[str, Any]
    _listeners: list[Callable[[ToolResult], None]]

    def on_delivery(self, listener: Callable[[ToolResult], None]) -> None:
        """Call `listener` with the result that the model gets, once the outermost middleware has returned."""
        self._listeners.append(listener)


class Middleware(Protocol):
    """Any callable that handles a call as a generator.

    It may also have any of these members:

    - `name`: the key of its state, which no other in the pipeline may have. Without one, the key is
      the name of its function or class.
    - `tools(offered, context)`: returns the tool specs to show the model, given those from further in.
    - `cuts`: true if it saves text to the store, so that `read_output` is offered.
    - `parses`: true if it needs a tool's whole output, so that nothing inside it may cut blindly.
    - `count(text)`: the token counter for the ledger to use.
    - `on_fault`: `"pass"` or `"refuse"`. Without it, a fault refuses the call if the call has not yet
      been passed inward, and lets the result through if it has.
    """

    def __call__(self, call: ToolCall, context: Context, /) -> Flow: ...


def name_of(middleware: Middleware) -> str:
    """The key under which a middleware's state is saved."""
    named = getattr(middleware, "func", middleware)  # a functools.partial is named after its function
    return str(getattr(middleware, "name", None) or getattr(named, "__name__", type(named).__name__))
