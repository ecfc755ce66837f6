"""In a trial's process: makes Python load other text than the disk holds, and notes what escapes that.

The import system is patched, not extended, because pytest's import modes and `runpy` make their own
loaders and never ask `sys.meta_path`. The process is thrown away afterwards, so nothing is restored.
"""

import linecache
import os
import sys
from collections.abc import Collection, Mapping
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import cache_from_source, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import Any

_STARTS_A_PROCESS = frozenset({"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"})
# multiprocessing raises no audit event when it starts a fresh interpreter, but it imports one of these.
_SPAWNERS = ("multiprocessing.popen_spawn", "multiprocessing.popen_forkserver")


class Overlay:
    """Other text for some Python files.

    Args:
        texts: By real path. `None` hides a file, and a file that is not on disk appears.
        others: Changed files and folders that stay as they are.

    Attributes:
        escapes: Ways in which the uncommitted changes may still have reached the tests: each path that was
            read from disk, and `""` if another process was started.
    """

    def __init__(self, texts: Mapping[str, str | None], others: Collection[str]) -> None:
        self.escapes: list[str] = []
        self._texts = dict(texts)
        self._contents = {path: Path(path).read_bytes() for path in texts if Path(path).exists()}
        self._watched = {*texts, *others}
        self._folders = tuple(path + os.sep for path in others if Path(path).is_dir())
        self._is_busy = False

    def install(self) -> None:
        get_code, find_spec = SourceFileLoader.get_code, FileFinder.find_spec

        def get_our_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if (text := self._text_of(loader.path)) is None:
                return get_code(loader, name)
            # Without a time, the entry is never checked against the disk. `inspect` and tracebacks use it.
            linecache.cache[loader.path] = (len(text), None, text.splitlines(keepends=True), loader.path)
            return compile(text, loader.path, "exec", dont_inherit=True)

        def find_our_spec(finder: FileFinder, name: str, target: Any = None) -> ModuleSpec | None:
            return self._correct(find_spec(finder, name, target), name, finder.path)

        SourceFileLoader.get_code = get_our_code  # type: ignore[method-assign, assignment]
        FileFinder.find_spec = find_our_spec  # type: ignore[method-assign, assignment]
        sys.path_hooks.append(self._finder_of_deleted_folder)
        sys.path_importer_cache.clear()
        loaded = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
        self.escapes += [path for path in loaded if path in self._texts]
        self._keep_from_pytest()
        if self._watched:
            sys.addaudithook(self._audit)

    def _keep_from_pytest(self) -> None:
        """pytest reads the modules whose assertions it rewrites straight from the disk."""
        from _pytest.assertion.rewrite import AssertionRewritingHook

        find_spec = AssertionRewritingHook.find_spec

        def find_our_spec(hook: Any, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
            spec = find_spec(hook, name, path, target)
            if spec and spec.origin and self._text_of(spec.origin) is not None:
                return PathFinder.find_spec(name, path)
            return spec

        AssertionRewritingHook.find_spec = find_our_spec  # type: ignore[method-assign, assignment]

    def _text_of(self, path: str) -> str | None:
        """The text for a file, or for a copy of it such as tox installs."""
        real = Path(os.path.realpath(path))
        if str(real) in self._texts:
            return self._texts[str(real)]
        for original, content in self._contents.items():
            if content and original.endswith(os.sep + str(Path(*real.parts[-2:]))):
                self._is_busy = True
                is_copy = real.is_file() and real.read_bytes() == content
                self._is_busy = False
                if is_copy:
                    return self._texts[original]
        return None

    def _correct(self, spec: ModuleSpec | None, name: str, folder: str) -> ModuleSpec | None:
        """What a search of `folder` would have found with added files gone and deleted ones back."""
        stem = Path(os.path.realpath(folder), name.rpartition(".")[2])
        for path in map(str, (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))):
            if self._texts.get(path) is not None and path not in self._contents:
                return spec_from_file_location(name, path)
        if not (spec and spec.origin and self._texts.get(os.path.realpath(spec.origin), "") is None):
            return spec
        if spec.submodule_search_locations is None:
            return None
        namespace = ModuleSpec(name, None)  # a folder without its `__init__.py`
        namespace.submodule_search_locations = spec.submodule_search_locations
        return namespace

    def _finder_of_deleted_folder(self, folder: str) -> FileFinder:
        if not any(path.startswith(folder + os.sep) for path in self._texts):
            raise ImportError(folder)
        return FileFinder(folder)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _STARTS_A_PROCESS or (event == "import" and arguments[0].startswith(_SPAWNERS)):
            self.escapes.append("")
        elif event in ("open", "sqlite3.connect") and not self._is_busy:
            is_only_written = event == "open" and arguments[2] & os.O_WRONLY
            if isinstance(arguments[0], str | bytes | os.PathLike) and not is_only_written:
                path = os.path.realpath(os.fsdecode(arguments[0]))
                if path in self._watched or path.startswith(self._folders):
                    self.escapes.append(path)


def cache_bytecode_in(folder: Path) -> None:
    """Let trials share the bytecode that the session was told not to write, since compiling is slow."""
    get_code, usual = SourceFileLoader.get_code, sys.pycache_prefix

    def get_our_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        # Installed packages came with bytecode, which lies in the usual place.
        sys.pycache_prefix, sys.dont_write_bytecode = usual, True
        try:
            if Path(cache_from_source(loader.path)).exists():
                return get_code(loader, name)
        finally:
            sys.pycache_prefix, sys.dont_write_bytecode = str(folder), False
        return get_code(loader, name)

    SourceFileLoader.get_code = get_our_code  # type: ignore[method-assign, assignment]
    sys.pycache_prefix, sys.dont_write_bytecode = str(folder), False
