"""The questions that the plan gate asks of a project's source."""

from agentsensors._source.files import is_test_path
from agentsensors._source.uses import Uses


class Project(Uses):
    """A project as it is now."""

    def files_of(self, dotted: str) -> list[str]:
        return self.files.meant_by(dotted)

    def importers(self, path: str, *, limit: int | None = None, change: str = "") -> list[str]:
        uses = self.of(path, self.named(path, change), among=lambda file: not is_test_path(file))
        return list(dict.fromkeys(one.file for one in uses))[:limit]

    def importer_count(self, path: str) -> int:
        return len(self.importers(path))
