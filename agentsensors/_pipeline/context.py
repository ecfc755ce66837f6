"""What a middleware is given along with a call."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import attrs

from agentsensors._effects.catalogue import Catalogue
from agentsensors._effects.effects import Effects
from agentsensors._pipeline.exchange import Exchange
from agentsensors._pipeline.read_output import READ_OUTPUT
from agentsensors._pipeline.state import State
from agentsensors._pipeline.store import Outputs
from agentsensors._protocol import ToolCall, ToolResult, logger
from agentsensors._text.fitting import Fits, Render

if TYPE_CHECKING:
    from agentsensors._runs.diagnostics import CheckerRun
    from agentsensors._runs.model import Run
    from agentsensors._workspace.changes import Changes


@attrs.define(eq=False)
class Context:
    """What a middleware may use while it handles one call. The built-in middleware use nothing else.

    Attributes:
        state: This middleware's own part of the conversation's state.
        store: Keeps text that the middleware cuts, for `read_output`.
    """

    state: State
    store: Outputs
    _call: ToolCall
    _exchange: Exchange

    @property
    def catalogue(self) -> Catalogue:
        """Knows the tools by name. For what a call does, shell lines included, use `effects`."""
        return self._exchange.catalogue

    @property
    def root(self) -> PurePath | None:
        """The folder of the project that the pipeline watches, on its own machine."""
        workspace = self._exchange.workspace
        return workspace.root if workspace else None

    @property
    def scratch(self) -> dict[str, Any]:
        """Shared by all middleware for this one call, then dropped."""
        return self._exchange.scratch

    @property
    def reached_tool(self) -> bool:
        """After the yield: whether the call got to its tool, or a middleware further in answered it."""
        return self._exchange.reached_tool

    def effects(self, call: ToolCall) -> Effects:
        """What `call` reads, writes and runs. It is worked out once, whoever asks."""
        return self._exchange.effects(call)

    def test_run(self, result: ToolResult) -> "Run | None":
        """The test run in this call's `result`, or `None` if it holds none.

        The log is parsed once, whoever asks, and the answer holds after a middleware further in has
        shortened it. Reading a log from a file is no run. A long log takes time, so prefer
        `run = yield Offload(context.test_run, result)`.
        """
        return self._exchange.test_run(self._call, result)

    def checker_run(self, result: ToolResult) -> "CheckerRun | None":
        """As `test_run`, for the diagnostics of a compiler, a type checker or a linter."""
        return self._exchange.checker_run(self._call, result)

    def changes(self, result: ToolResult | None) -> "Changes":
        """After the yield: the project's files that changed while this call ran.

        They are seen through the root that some middleware declares as `watches`, once a call, whoever
        asks. Without one they are what the call shows, and `is_sure` is false. Call this through `Offload`.

        Args:
            result: The result that came from further in, or `None` if the tool raised.
        """
        return self._exchange.changes(result)

    def redact(self, text: str) -> str:
        """`text` as the pipeline's redactors leave it. Call this through `Offload`.

        Use it on what you add from the project's files or keep on disk, before you clip it.
        """
        return self._exchange.redact(self._call, text)

    def original(self, result: ToolResult) -> ToolResult:
        """`result` as it was before middleware further in shortened it, or itself if none did."""
        return self._exchange.trace_back(result).original

    def shorten(self, result: ToolResult, short: str | Render) -> ToolResult:
        """Save the whole of `result` for `read_output`, and return it with a shorter text.

        For a test run, what is saved is the runner's log. A store may be slow, so call this through
        `Offload`. The middleware must declare `cuts = True`.

        Args:
            result: The result that came from further in.
            short: The text to show, to which a marker with the handle is added. Or a function
                `render(handle, fits)` that words its own marker, and returns its fullest text for which
                `fits(text)` is true, or `None`. It is asked again if a limit further out needs less.
                The handle is `None` if the store failed.

        Returns:
            The shorter result. It is `result` itself if `render` gave `None`, or if `short` is a text and
            the store failed, so that nothing is lost.

        Raises:
            ValueError: No middleware of the pipeline declares `cuts`, so there is no `read_output`.
        """
        if not self._exchange.can_read_back:
            raise ValueError(f"Declare cuts = True on the middleware, so that {READ_OUTPUT} is offered.")
        handle = self._exchange.save(result, self.store)
        render = partial(_with_marker, short, len(result.text)) if isinstance(short, str) else short
        text = render(handle, lambda _: True)
        if text is None:
            return result
        self._exchange.offer(text, partial(render, handle))
        if text == result.text:
            return result
        return attrs.evolve(result, text=text)

    def refit(self, result: ToolResult, fits: Fits) -> ToolResult | None:
        """Ask whoever shortened `result` for its fullest form that `fits`. They know best what to drop.

        Returns:
            That form, with any text that has been added around it since. `None` if nobody shortened the
            result, if it has been rewritten since, or if no form fits.
        """
        try:
            text = self._exchange.refit(result.text, fits)
        except Exception:  # the fault of another middleware, which the caller can do without
            logger.exception("The result of %s could not shorten itself", self._call.name)
            return None
        if text is None:
            return None
        return attrs.evolve(result, text=text)

    def on_delivery(self, listener: Callable[[ToolResult], None]) -> None:
        """Call `listener` with the result that the model gets, once the outermost middleware has returned."""
        self._exchange.listeners.append(listener)


def _with_marker(short: str, whole_length: int, handle: str | None, fits: Fits) -> str | None:
    cut = max(whole_length - len(short), 0)
    marker = f'[{cut:,} of {whole_length:,} characters cut. Read them with {READ_OUTPUT}("{handle}").]'
    text = f"{short.removesuffix(chr(10))}\n{marker}" if short else marker
    return text if handle and fits(text) else None
