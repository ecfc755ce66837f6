"""The Python files under a root: which exist, what they hold, and which one a module name means."""

import io
import posixpath
import re
import sys
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from agentsensors._workspace.local import LocalWorkspace
from agentsensors._workspace.roots import Root, as_workspace

MAX_FILE_BYTES = 2 * 2**20
# One round trip to another machine costs more than reading many files there.
_READ_AHEAD = 300

_SKIPPED = ("*/.*", "*/__pycache__", "*/node_modules", "*/site-packages", "*/dist-packages")
_BUILD_OUTPUT = ("build", "dist", "target")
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

    def __init__(self, root: Root) -> None:
        self.workspace = as_workspace(root)
        self.root = self.workspace.root
        self._fetched: dict[str, bytes] = {}
        self._texts: dict[str, str] = {}
        self._modules: dict[tuple[str, str], str | None] = {}

    @cached_property
    def entries(self) -> dict[str, str]:
        """As `Workspace.walk`, without what is in hidden folders, environments and build output."""
        entries = self.workspace.walk(skip=[*_SKIPPED, *(f"/{name}/*" for name in _BUILD_OUTPUT)])
        for name in _BUILD_OUTPUT:
            if f"{name}/__init__.py" in entries:  # a package that only has such a name
                inside = self.workspace.walk(name, skip=_SKIPPED)
                entries |= {f"{name}/{path}": kind for path, kind in inside.items()}
            elif name in entries:
                entries = {path: kind for path, kind in entries.items() if not path.startswith(f"{name}/")}
        return entries

    @cached_property
    def paths(self) -> frozenset[str]:
        """The Python files among the entries, with the links that lead to a file of the project."""
        kinds = {path: kind for path, kind in self.entries.items() if path.endswith(".py")}
        links = [path for path in kinds if kinds[path] == "link"]
        return frozenset([path for path in kinds if kinds[path] == "file"] + self._own_files(links))

    @cached_property
    def repositories(self) -> list[str]:
        """The folders below the root that have a git repository of their own, each with its final slash."""
        return [path.removesuffix(".git") for path in self.entries if path.endswith("/.git")]

    def has(self, path: str) -> bool:
        """Whether a normalised path from the root leads to a file of the project, in any language."""
        nearest = next((above for above in _upwards(path) if above in self.entries), "")
        kind = self.entries.get(nearest)
        is_unlisted = kind == "link" or (kind == "folder" and nearest not in self._listed_folders)
        return bool(self._own_files([path])) if is_unlisted else nearest == path and kind == "file"

    def text(self, path: str) -> str:
        """A file's source, or nothing if it is unlisted, unreadable or too large."""
        if path not in self._texts:
            self._texts[path] = self.read(path)
        return self._texts[path]

    def read(self, path: str) -> str:
        """As `text`, without keeping it."""
        if path not in self.paths:
            return ""
        if isinstance(self.workspace, LocalWorkspace):
            data = self.workspace.read([path], limit=MAX_FILE_BYTES + 1).get(path, b"")
        else:
            data = self._fetch(path)
        return "" if len(data) > MAX_FILE_BYTES else decode_source(data)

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
            # Two services may each have a package of one name, and a file means its own service's.
            roots = sorted(self._source_roots, key=lambda root: -len(posixpath.commonpath([root, folder])))
            bases = [base for base in _upwards(folder) if not self._is_package(base)] + roots
        stems = [posixpath.join(base, *name.split(".")).rstrip("/") for base in bases]
        for stem in stems:
            for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py"):
                if path in self.paths:
                    return path
        if namespace := next((stem for stem in stems if stem in self._folders), None):
            return posixpath.join(namespace, "__init__.py")
        return None if dots else self._on_unknown_path(name, folder)

    def _on_unknown_path(self, name: str, folder: str) -> str | None:
        """The nearest file that a setting such as `pythonpath` could give this name. A tie gives none."""
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        stem, last = name.replace(".", "/"), name.rpartition(".")[2]
        found = [
            path
            for tail, file in ((f"/{stem}.py", f"{last}.py"), (f"/{stem}/__init__.py", "__init__.py"))
            for path in self.named(file)
            # A module inside a package is imported by the package's name, so this would be a namesake.
            if path.endswith(tail)
            and not self._is_package(path.removesuffix(tail))
            and not is_test_path(path)
        ]
        nearness = {path: len(posixpath.commonpath([path, folder])) for path in found}
        nearest = [path for path in found if nearness[path] == max(nearness.values())]
        return nearest[0] if len(nearest) == 1 else None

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

    @cached_property
    def _listed_folders(self) -> frozenset[str]:
        return frozenset(map(posixpath.dirname, self.entries))

    def _own_files(self, paths: list[str]) -> list[str]:
        infos = zip(paths, self.workspace.stat(paths), strict=True)
        return [path for path, info in infos if info.kind == "file" and info.relative]

    def _fetch(self, path: str) -> bytes:
        """A file's bytes. Its nearest neighbours come with it, since they are likely to be read next."""
        if path not in self._fetched:
            unread = sorted(self.paths - self._fetched.keys() - {path})
            unread.sort(key=lambda other: -len(posixpath.commonprefix([path, other])))
            batch = [path, *islice(unread, _READ_AHEAD)]
            self._fetched |= dict.fromkeys(batch, b"") | self.workspace.read(batch, limit=MAX_FILE_BYTES + 1)
        return self._fetched[path]


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while folder.strip("/"):
        yield (folder := posixpath.dirname(folder))
