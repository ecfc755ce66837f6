"""The questions that the plan gate asks of a project's source."""

from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from agentsensors._source.files import Files
from agentsensors._text.syntax import on_deep_stack
from agentsensors._workspace.roots import Root

if TYPE_CHECKING:
    from agentsensors._source.importers import Importers


class Project:
    """A project as it is now. Parses are cached across snapshots, by the text that was parsed."""

    def __init__(self, root: Root) -> None:
        self._files = Files(root)

    def files_of(self, dotted: str) -> list[str]:
        """The files that a dotted module name may mean."""
        found, exact = self._files.modules(dotted), self._files.module(dotted)
        return [exact] if exact in found and "." in dotted else found

    @on_deep_stack
    def importers(self, path: str, *, limit: int | None = None, change: str = "") -> list[str]:
        """The non-test modules that import a file, also through re-exports, the most coupled first.

        If `change`, a description, names some of the file's definitions, only their users are given.
        """
        return list(islice(self._importers.affected_by(path, change), limit))

    @on_deep_stack
    def importer_count(self, path: str) -> int:
        """How many modules seem to import a file, from a text search. It may count too many."""
        return len(self._importers.of(path).candidates)

    @cached_property
    def _importers(self) -> "Importers":
        from agentsensors._source.importers import Importers  # loads libcst
        from agentsensors._source.names import Names

        return Importers(Names(self._files))
