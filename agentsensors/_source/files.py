"""The Python files under a root: which exist, what they hold, and which one a module name means."""

import importlib.util
import posixpath
import re
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property, lru_cache

from agentsensors._workspace.local import LocalWorkspace
from agentsensors._workspace.paths import SKIP_ALL_BUT_SOURCE
from agentsensors._workspace.roots import Root, as_workspace

MAX_FILE_BYTES = 2 * 2**20
# One round trip to another machine costs more than reading many files there.
_READ_AHEAD = 300
# Some file systems keep times to two seconds, so a file this young can change and keep its time.
_SETTLED_NANOSECONDS = 2_000_000_000

# Stands for the text of a larger file. It does not parse, so nobody takes that file for an empty one.
_TOO_LARGE = "\0"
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
        return importlib.util.decode_source(data)
    except (SyntaxError, LookupError, UnicodeError):
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", "replace"))


class Files:
    """A snapshot of the Python files under a root. No other file is ever read."""

    def __init__(self, root: Root) -> None:
        self.workspace = as_workspace(root)
        self.root = self.workspace.root
        self._fetched: dict[str, bytes] = {}
        self._texts: dict[str, str] = {}
        self._find_modules = cache(self._search)  # a cache that ends with the snapshot

    def with_texts(self, texts: Mapping[str, str | None]) -> "Files":
        """The snapshot with some files replaced, as by their older texts. `None` takes a file away."""
        other = Files(self.workspace)
        other.entries, other._fetched = self.entries, self._fetched
        other.paths = frozenset(path for path in {*self.paths, *texts} if texts.get(path, "") is not None)
        other._texts = self._texts | {path: text or "" for path, text in texts.items()}
        return other

    @cached_property
    def entries(self) -> dict[str, str]:
        """As `Workspace.walk`, without what is in hidden folders, environments and build output."""
        entries = self.workspace.walk(skip=[*SKIP_ALL_BUT_SOURCE, *(f"/{name}/*" for name in _BUILD_OUTPUT)])
        for name in _BUILD_OUTPUT:
            if f"{name}/__init__.py" in entries:  # a package that only has such a name
                inside = self.workspace.walk(name, skip=SKIP_ALL_BUT_SOURCE)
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
        if self.entries.get(path) == "file":
            return True
        # The listing leaves out what is in hidden folders and behind links.
        return path.partition("/")[0] in self.entries and bool(self._own_files([path]))

    def sources_among(self, changed: Iterable[str]) -> list[str]:
        """The Python files that are listed or gone. Any other lies in a hidden folder or in build output."""
        sources = sorted(path for path in changed if path.endswith(".py"))
        unlisted = self.workspace.read([path for path in sources if path not in self.paths], limit=1)
        return [path for path in sources if path not in unlisted]

    def text(self, path: str) -> str:
        """A file's source, or nothing if it is unlisted or unreadable."""
        if path not in self._texts:
            data = self._fetch(path) if path in self.paths else b""
            self._texts[path] = _TOO_LARGE if len(data) > MAX_FILE_BYTES else decode_source(data)
        return self._texts[path]

    def read_all(self) -> None:
        """Fetch every file, in one round trip. A local file is read again only if it was written since."""
        if isinstance(self.workspace, LocalWorkspace):
            settled = time.time_ns() - _SETTLED_NANOSECONDS
            for path, stamp in self.workspace.stamps([*self.paths - self._fetched.keys()]).items():
                if max(stamp) < settled and self.entries.get(path) == "file":
                    self._fetched[path] = _settled_bytes(self.workspace, path, *stamp)
        self._read(sorted(self.paths - self._fetched.keys()))

    def containing(self, words: Collection[str]) -> list[str]:
        """The files whose bytes hold any of some words, even as part of a longer one."""
        self.read_all()
        encoded = [word.encode() for word in words]
        return [path for path in self.paths if any(map(self._fetched[path].__contains__, encoded))]

    def modules(self, dotted: str, importer: str = "") -> list[str]:
        """The files that an absolute or relative module name may mean in `importer`, the likeliest first.

        A namespace package gives the `__init__.py` that it lacks.
        """
        found, guesses = self._find_modules(dotted, importer.rpartition("/")[0])
        return found or guesses

    def module(self, dotted: str, importer: str = "") -> str | None:
        """The likeliest of `modules`, or `None` if that would be a toss-up."""
        found, guesses = self._find_modules(dotted, importer.rpartition("/")[0])
        if len(guesses) == 1 and not is_test_path(guesses[0]):
            return guesses[0]
        return next(iter(found), None)

    def meant_by(self, dotted: str) -> list[str]:
        """The files that a person may mean by a module's name, or by its last parts."""
        found, exact = self.paths & self._ending_as(dotted).keys(), self.module(dotted)
        return [exact] if exact in found and "." in dotted else sorted(found)

    def _ending_as(self, dotted: str) -> dict[str, str]:
        """Every module whose path ends as a name does, with the folder that is left before that."""
        stem = "/" + dotted.replace(".", "/")
        paths = [*self.by_name[f"{posixpath.basename(stem)}.py"], *self._folders]
        return {
            path if path in self.paths else f"{path}/__init__.py": whole.removesuffix(stem)[1:]
            for path in paths
            if (whole := f"/{path}".removesuffix(".py")).endswith(stem)
        }

    def _search(self, dotted: str, folder: str) -> tuple[list[str], list[str]]:
        """The files that the project's layout gives a module name, or else those that it may have."""

        def nearness(path: str) -> int:
            return len(posixpath.commonpath([path, folder]))

        name = dotted.lstrip(".")
        if dots := len(dotted) - len(name):
            bases = [*upwards(folder)][dots - 1 : dots]
        else:
            bases = [base for base in upwards(folder) if not self._is_package(base)]
            bases += sorted(self._source_roots, key=nearness, reverse=True)
        stems = {posixpath.join(base, *name.split(".")).rstrip("/"): base for base in bases}
        files = {
            path: base
            for stem, base in stems.items()
            for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py")
            if path in self.paths
        }
        # Two services may each have a package of one name, and a file means its own service's.
        for first in files.values():
            return [path for path, base in files.items() if nearness(base) >= nearness(first)], []
        namespaces = [posixpath.join(stem, "__init__.py") for stem in stems if stem in self._folders]
        top, _, rest = name.partition(".")
        if namespaces or dots or top in sys.stdlib_module_names:
            return namespaces, []
        if top == self.root.name:  # the root itself is the package
            return self._search(f".{rest}", "")
        # A setting such as `pythonpath` may add any folder, but a package's modules go by its name.
        found = [path for path, base in self._ending_as(name).items() if not self._is_package(base)]
        found = [path for path in found if path in self.paths or rest]  # any folder would do for one word
        ranks = {path: (not is_test_path(path), nearness(path)) for path in sorted(found)}
        return [], [path for path in ranks if ranks[path] == max(ranks.values())]

    def _is_package(self, folder: str) -> bool:
        return posixpath.join(folder, "__init__.py") in self.paths

    @cached_property
    def _source_roots(self) -> list[str]:
        packages = set(map(posixpath.dirname, self.by_name["__init__.py"]))
        parents = set(map(posixpath.dirname, packages))
        parents.update(folder for folder in self._folders if posixpath.basename(folder) in ("src", "lib"))
        usable = [parent for parent in parents - packages if not is_test_path(f"{parent}/")]
        return ["", *sorted(usable, key=lambda parent: (parent.count("/"), parent))]

    @cached_property
    def _folders(self) -> frozenset[str]:
        return frozenset(above for path in self.paths for above in upwards(posixpath.dirname(path)))

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """The paths by their last part. Any other name gives none."""
        paths = defaultdict(list)
        for path in sorted(self.paths):
            paths[path.rpartition("/")[2]].append(path)
        return paths

    def _own_files(self, paths: list[str]) -> list[str]:
        infos = zip(paths, self.workspace.stat(paths), strict=True)
        return [path for path, info in infos if info.kind == "file" and info.relative]

    def _fetch(self, path: str) -> bytes:
        """A file's bytes. From another machine its neighbours come too, since they are likely to be next."""
        if path not in self._fetched:
            batch = [path]
            if not isinstance(self.workspace, LocalWorkspace):
                unread = sorted(self.paths - self._fetched.keys())
                batch = sorted(unread, key=lambda other: -len(posixpath.commonprefix([path, other])))
            self._read(batch[:_READ_AHEAD])
        return self._fetched[path]

    def _read(self, paths: list[str]) -> None:
        if paths:
            self._fetched |= dict.fromkeys(paths, b"") | self.workspace.read(paths, limit=MAX_FILE_BYTES + 1)


@lru_cache(maxsize=8192)
def _settled_bytes(workspace: LocalWorkspace, path: str, *stamp: int) -> bytes:
    return workspace.read([path], limit=MAX_FILE_BYTES + 1).get(path, b"")


def upwards(folder: str) -> Iterator[str]:
    """A folder and those above it: "a/b", "a", ""."""
    yield folder
    while folder:
        yield (folder := folder.rpartition("/")[0])
