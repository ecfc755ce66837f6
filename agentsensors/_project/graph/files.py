"""The Python files under a root: which exist, what they hold, and which one a module name means."""

import io
import os
import posixpath
import re
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

MAX_FILE_BYTES = 2 * 2**20
MAX_ENTRIES = 200_000

_SKIPPED_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages", "dist-packages"})
_SKIPPED_AT_TOP = frozenset({"build", "dist", "target"})
_TEST_PATH = re.compile(
    r"(?:^|/)(?:tests|__tests__)/|^(?:test|testing|spec)/"
    r"|(?:^|/)(?:test_[^/]*|tests?|conftest)\.py$|_test\.(?:py|go)$|\.(?:test|spec)\.[cm]?[jt]sx?$"
)


def is_test_path(path: str) -> bool:
    """Whether a POSIX path relative to the root holds tests or their helpers."""
    return _TEST_PATH.search(path) is not None


def decode_source(data: bytes) -> str:
    """Source text as Python numbers its lines, honouring a BOM and a coding line."""
    try:
        text = data.decode(tokenize.detect_encoding(io.BytesIO(data).readline)[0], "replace")
    except (SyntaxError, LookupError):
        text = data.decode("utf-8", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Files:
    """A snapshot of the Python files under a root. No other file is ever read."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._texts: dict[str, str] = {}
        self._modules: dict[tuple[str, str], str | None] = {}

    @cached_property
    def paths(self) -> frozenset[str]:
        """POSIX paths relative to the root, leaving out hidden folders, environments and build output."""
        return frozenset(self._walk())

    def text(self, path: str) -> str:
        """A file's source, or nothing if it is unlisted, unreadable or too large."""
        if path not in self._texts:
            self._texts[path] = self.read(path)
        return self._texts[path]

    def read(self, path: str) -> str:
        """As `text`, without keeping it."""
        if path not in self.paths:
            return ""
        try:
            with (self.root / path).open("rb") as file:
                return "" if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES else decode_source(file.read())
        except OSError:
            return ""

    def named(self, name: str) -> list[str]:
        """The paths whose last part is `name`."""
        return self._by_name.get(name, [])

    def module(self, dotted: str, importer: str = "") -> str | None:
        """The file of an absolute or relative module name, as the file `importer` would find it.

        A namespace package gives the `__init__.py` that it lacks.
        """
        key = (dotted, posixpath.dirname(importer))
        if key not in self._modules:
            self._modules[key] = self._find_module(*key)
        return self._modules[key]

    def submodule(self, package: str, name: str) -> str | None:
        return self.module(f".{name}", package) if package.endswith("__init__.py") else None

    def modules(self, dotted: str) -> list[str]:
        """Every file whose path ends as the module name does."""
        stem = "/" + dotted.replace(".", "/")
        return sorted(
            path for path in self.paths if f"/{path}".endswith((f"{stem}.py", f"{stem}/__init__.py"))
        )

    def _find_module(self, dotted: str, folder: str) -> str | None:
        name = dotted.lstrip(".")
        if dots := len(dotted) - len(name):
            bases = [*_upwards(folder)][dots - 1 : dots]
        else:
            bases = [base for base in _upwards(folder) if not self._is_package(base)] + self._source_roots
        stems = [posixpath.join(base, *name.split(".")).rstrip("/") for base in bases]
        for stem in stems:
            for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py"):
                if path in self.paths:
                    return path
        return next((posixpath.join(stem, "__init__.py") for stem in stems if stem in self._folders), None)

    def _is_package(self, folder: str) -> bool:
        return posixpath.join(folder, "__init__.py") in self.paths

    @cached_property
    def _source_roots(self) -> list[str]:
        packages = {posixpath.dirname(path) for path in self.named("__init__.py")}
        parents = {posixpath.dirname(package) for package in packages} - packages
        parents |= {
            folder for folder in self._folders if posixpath.basename(folder) in ("src", "lib")
        } - packages
        usable = [parent for parent in parents if not is_test_path(f"{parent}/")]
        return ["", *sorted(usable, key=lambda parent: (parent.count("/"), parent))]

    @cached_property
    def _folders(self) -> frozenset[str]:
        return frozenset(
            above for folder in set(map(posixpath.dirname, self.paths)) for above in _upwards(folder)
        )

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in sorted(self.paths):
            paths[path.rpartition("/")[2]].append(path)
        return paths

    def _walk(self) -> Iterator[str]:
        folders, seen = [""], 0
        for folder in folders:  # grows as it goes: breadth first, so that the limit cuts the deepest
            try:
                entries = sorted(os.scandir(self.root / folder), key=lambda entry: entry.name)
            except OSError:
                continue
            names = {entry.name for entry in entries}
            is_output = folder[:-1] in _SKIPPED_AT_TOP and "__init__.py" not in names
            if is_output or (folder and not names.isdisjoint(("pyvenv.cfg", "conda-meta"))):
                continue
            for entry in entries:
                if entry.name.endswith(".py") and self._is_own_file(entry):
                    yield folder + entry.name
                elif entry.is_dir(follow_symlinks=False) and not (
                    entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS
                ):
                    folders.append(f"{folder}{entry.name}/")
            if (seen := seen + len(entries)) > MAX_ENTRIES:
                return

    def _is_own_file(self, entry: os.DirEntry[str]) -> bool:
        if not entry.is_symlink():
            return entry.is_file()
        target = Path(os.path.realpath(entry))
        return target.is_relative_to(self.root) and target.is_file()


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while folder:
        yield (folder := posixpath.dirname(folder))
