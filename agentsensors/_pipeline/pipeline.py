"""An ordered, shareable stack of middleware."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from agentsensors._effects.catalogue import Catalogue
from agentsensors._pipeline.conversation import Conversation, Stack
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._pipeline.drivers import Handler
from agentsensors._pipeline.layers import Middleware, to_layers
from agentsensors._pipeline.state import ConversationState
from agentsensors._pipeline.store import MemoryStore, Store
from agentsensors._tools.specs import ToolLike, to_specs
from agentsensors._tools.toolbox import Toolbox

T = TypeVar("T")


@attrs.frozen(init=False, eq=False)
class Pipeline:
    """Middleware in order, the first outermost. It holds no conversation's state, so share it freely.

    Args:
        middleware: Middleware, or pipelines whose middleware take their place.
        catalogue: What your own tools and programs do. Nested pipelines' entries are added to it.
        store: Where cut outputs go. By default, the first store given to a nested pipeline, or memory.
        observe: Let every call run and every result pass as it is, and offer no further tools. The ledger
            and the log show what would have happened. Redactors still redact.

    Raises:
        TypeError: An item is no middleware.
        ValueError: Two middleware declare one name, the order would lose information or undo a
            redaction, or only some of the middleware observe.
    """

    middleware: tuple[Middleware, ...]
    catalogue: Catalogue = attrs.field(repr=False)
    store: Store = attrs.field(repr=False)
    observe: bool
    _given_store: Store | None = attrs.field(repr=False)
    _stack: Stack = attrs.field(repr=False)

    def __init__(
        self,
        *middleware: "Middleware | Pipeline",
        catalogue: Catalogue | None = None,
        store: Store | None = None,
        observe: bool = False,
    ) -> None:
        flat = [
            one for item in middleware for one in (item.middleware if isinstance(item, Pipeline) else [item])
        ]
        layers = to_layers(flat)
        nested = [item for item in middleware if isinstance(item, Pipeline)]
        catalogues = [*(inner.catalogue for inner in reversed(nested)), catalogue or Catalogue()]
        merged = Catalogue(
            tools={name: rule for one in catalogues for name, rule in one.tools.items()},
            programs={name: kind for one in catalogues for name, kind in one.programs.items()},
        )
        stores = [store, *(inner._given_store for inner in nested)]
        given = next((one for one in stores if one is not None), None)
        store = MemoryStore() if given is None else given
        observe = observe or _inherits_observing(middleware)
        self.__attrs_init__(tuple(flat), merged, store, observe, given, Stack(layers, store, observe))

    def find(self, kind: type[T]) -> T:
        """The outermost middleware of a class, as in `pipeline.find(PlanLockGate).lock(dispatch)`.

        Raises:
            LookupError: There is none.
        """
        for middleware in self.middleware:
            if isinstance(middleware, kind):
                return middleware
        names = ", ".join(layer.name for layer in self._stack.layers) or "no middleware"
        raise LookupError(f"The pipeline has no {kind.__name__}. It has {names}.")

    def bind(
        self,
        tools: Iterable[ToolLike] | Mapping[str, Callable[..., Any]],
        *,
        state: Mapping[str, Any] | None = None,
    ) -> Dispatcher:
        """Start a conversation over plain functions, sync or async.

        Unknown tools, bad arguments and a tool's exceptions become error results.

        Args:
            tools: Functions, `ToolSpec`s that have a function, or a mapping of names to functions.
            state: What `Dispatcher.state()` returned, to resume that conversation.

        Raises:
            StateError: `state` is damaged or comes from a newer release.
        """
        specs = to_specs(tools)
        return Dispatcher(self._conversation(state), specs, toolbox=Toolbox(specs))

    def wrap(
        self, function: Handler, *, tools: Iterable[ToolLike] = (), state: Mapping[str, Any] | None = None
    ) -> Dispatcher:
        """Start a conversation over a `ToolCall -> ToolResult` function, whose exceptions pass through.

        Args:
            function: Runs a call, sync or async.
            tools: The specs of the tools that it runs: `ToolSpec`s, or OpenAI, Anthropic or MCP mappings.
            state: As for `bind`.
        """
        return Dispatcher(self._conversation(state), to_specs(tools), handler=function)

    def open(self, *, tools: Iterable[ToolLike] = (), state: Mapping[str, Any] | None = None) -> Dispatcher:
        """Start a conversation whose tools the host runs, through `Dispatcher.relay` or `Dispatcher.begin`.

        Called directly, the dispatcher answers the pipeline's own tools, such as `read_output`.

        Args:
            tools: As for `wrap`.
            state: As for `bind`.
        """
        return Dispatcher(self._conversation(state), to_specs(tools), toolbox=Toolbox(()))

    def _conversation(self, state: Mapping[str, Any] | None) -> Conversation:
        return Conversation(self._stack, self.catalogue, ConversationState(state))


def _inherits_observing(items: Sequence[Middleware | Pipeline]) -> bool:
    """A pipeline around one that observes does so too, unless that would switch a middleware off."""
    others = [item for item in items if not (isinstance(item, Pipeline) and item.observe)]
    if len(others) == len(items):
        return False
    if not all(getattr(item, "redacts", False) for item in others):
        raise ValueError("A whole pipeline observes or none of it. Give observe=True to the outermost one.")
    return True
