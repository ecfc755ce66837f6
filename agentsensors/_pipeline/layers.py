"""What a middleware declares about itself, and which orders of middleware are safe."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from agentsensors._pipeline.chain import Layer
from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, ToolCall


class Middleware(Protocol):
    """Any callable that handles a call as a generator.

    It may also have any of these members:

    - `name`: the key of its state, which no other in the pipeline may have. Without one, the key is
      the name of its function or class.
    - `on_fault`: `"pass"` or `"refuse"`. Without it, a fault refuses the call if the call has not yet
      been passed inward, and lets the result through if it has.
    - `cuts`: true if it shortens results and saves the rest, so that `read_output` is offered.
    - `parses`: true if it needs a tool's whole output, so that nothing inside it may cut blindly.
    - `redacts`: true if what it removes from a result must never be shown or stored. Nothing inside it
      may cut or parse, and a fault in it withholds the result.
    - `runners`: readers of further test runners, which `context.test_run` then uses for everyone.
    - `watches`: the project's root or workspace, in which `context.changes` then looks for everyone.
    - `intercepts`: the kinds of tool whose calls it must see before they run. Without it, all of them.
      A host whose hooks are costly may show it other calls only afterwards.
    - `count(text)`: the token counter for the ledger to use.
    - `tools(offered, context)`: returns the tool specs to show the model, given those from further in.
    - `on_forget(context)`: the host has dropped history. It may return a few lines of what still holds.
    - `on_prompt(context)`: the user has spoken.
    - `objection(dispatch)`: why the agent may not finish yet, or `None`.
    - `briefing()`: a few fixed lines for the start of a conversation.
    """

    def __call__(self, call: ToolCall, context: Context, /) -> Flow: ...


def name_of(middleware: Middleware) -> str:
    """The name that a middleware declares, or else that of its function or class."""
    named = getattr(middleware, "func", middleware)  # a functools.partial is named after its function
    return str(getattr(middleware, "name", None) or getattr(named, "__name__", type(named).__name__))


def to_layers(middleware: Sequence[Middleware]) -> tuple[Layer, ...]:
    """The middleware as layers, the first outermost.

    Raises:
        TypeError: An item is no middleware.
        ValueError: Two middleware declare one name, or the order is unsafe.
    """
    layers: list[Layer] = []
    namesakes: Counter[str] = Counter()
    for one in middleware:
        if isinstance(one, type):
            raise TypeError(f"Pipeline takes instances: write {one.__name__}(...), not {one.__name__}.")
        if not callable(one):
            raise TypeError(f"A middleware is a callable (call, context) -> Flow, not {one!r:.80}.")
        name = name_of(one)
        namesakes[name] += 1
        # Closures from one factory share a name but not a state. The first keeps the plain name.
        layer = _layer(one, name if namesakes[name] == 1 else f"{name}#{namesakes[name]}")
        for outer in layers:
            is_declared = getattr(outer.middleware, "name", None) or getattr(one, "name", None)
            if is_declared and name_of(outer.middleware) == name:
                raise ValueError(f"Two middleware are named {name}; give one another name=.")
            _check_order(outer, layer)
        layers.append(layer)
    return tuple(layers)


def _layer(middleware: Middleware, name: str) -> Layer:
    cuts, parses, redacts = (bool(getattr(middleware, one, False)) for one in ("cuts", "parses", "redacts"))
    on_fault: Any = getattr(middleware, "on_fault", None)
    # A misspelt policy refuses too: failing open could show what a redactor was meant to hide.
    if redacts or on_fault not in (None, "pass"):
        on_fault = "refuse"
    return Layer(middleware, name, on_fault, cuts, parses, redacts)


def _check_order(outer: Layer, inner: Layer) -> None:
    if outer.redacts and (inner.cuts or inner.parses):
        raise ValueError(
            f"{inner.name} would clip and store output before {outer.name} has redacted it. "
            f"List {outer.name} after {inner.name}."
        )
    if outer.parses and inner.cuts and not inner.parses:
        raise ValueError(
            f"{inner.name} would cut output before {outer.name} has read it. "
            f"List {inner.name} before {outer.name}."
        )
