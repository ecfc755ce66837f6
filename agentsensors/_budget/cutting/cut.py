"""What a cut is told of its text, what every cut offers, and the plainest of them."""

from typing import Literal, Protocol, TypeAlias

import attrs

from agentsensors._text.characters import range_end

SourceKind: TypeAlias = Literal["file", "lookup", "log"]

# Outlines, searches and diffs hold an object for each line, and logs and plain ranges do not.
LONGEST_STRUCTURED = 4_000_000


@attrs.frozen
class Source:
    """What the call tells about its result.

    Attributes:
        kind: `"file"` for the contents of files, of which whatever is kept must be verbatim. `"lookup"` for
            other output of a call that only looks, which may be a search. `"log"` for all else.
        paths: The files.
        is_wrapped: The files come inside the tool's own JSON.
    """

    kind: SourceKind
    paths: tuple[str, ...] = ()
    is_wrapped: bool = False

    @property
    def is_verbatim(self) -> bool:
        """Whether the result is a file itself, so that even JSON must stay as it is written."""
        return self.kind == "file" and not self.is_wrapped


class Cut(Protocol):
    """A text that has been read once, and can be rendered at any size."""

    def render(self, size: int) -> tuple[str, int]:
        """About `size` characters, and how many of the text's own they keep."""


@attrs.frozen
class StartCut:
    """Keeps the start of a text, verbatim."""

    _text: str

    def render(self, size: int) -> tuple[str, int]:
        end = range_end(self._text, 0, max(size, 0))
        return f"{self._text[:end]}[{len(self._text) - end:,} more characters cut]", end
