"""A trial's process: it loads other text than the disk holds, and runs each batch of tests in a fork.

It reads `request.json` in the folder that it is given, and appends a line of JSON to `results` for each
test that it runs and each batch that it finishes. Only `trials` starts it.

The import system is patched, not extended, because pytest's import modes and `runpy` make their own
loaders and never ask `sys.meta_path`. The process is thrown away afterwards, so nothing is restored.
"""

from __future__ import annotations

import gc
import json
import linecache
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Collection, Generator, Mapping
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

# Options of pytest and its common plugins that write reports, wait for a person, or choose tests by history.
_SWITCHED_OFF = (
    *(
        "xmlpath",
        "htmlpath",
        "report_log",
        "resultlog",
        "json_report",
        "allure_report_dir",
        "pastebin",
        "debug",
    ),
    *("usepdb", "trace", "lf", "stepwise", "stepwise_skip", "stepwise_reset", "maxfail", "looponfail"),
    *("testmon", "update_snapshots", "snapshot_update", "benchmark_json", "benchmark_autosave"),
)
_dumps, _write = json.dumps, os.write  # a test may patch them


def key_of(node: Any) -> str:
    """A test's or a file's id with an absolute path. A node id's own path depends on the arguments."""
    _, separator, name = node.nodeid.partition("::")
    return f"{getattr(node, 'path', None) or node.fspath}{separator}{name}"


def can_fork() -> bool:
    """A fork has no other threads, so a server that a conftest started in one would be missing."""
    return hasattr(os, "fork") and threading.active_count() == 1


def main(path: str) -> None:
    folder = Path(path)
    request = json.loads((folder / "request.json").read_bytes())
    if hasattr(os, "fork"):
        _end_with_parent(folder)
    overlay = Overlay(request["texts"], request["others"])
    overlay.install()
    import pytest

    trial = _Trial(request, folder / "results", overlay)
    for hook in (_Trial.pytest_load_initial_conftests, _Trial.pytest_cmdline_main, _Trial.pytest_runtestloop):
        pytest.hookimpl(tryfirst=True)(hook)
    for wrapper in (_Trial.pytest_make_collect_report, _Trial.pytest_runtest_makereport):
        pytest.hookimpl(hookwrapper=True)(wrapper)
    pytest.main(request["arguments"], plugins=[trial])


def _end_with_parent(folder: Path) -> None:
    """Leave a process that kills this group when standard input closes, as it does if the parent dies."""
    if os.fork() == 0:
        os.read(0, 1)
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


class _Trial:
    def __init__(self, request: dict[str, Any], results: Path, overlay: Overlay) -> None:
        self._request = request
        self._in_order = "in_order" in request
        self._overlay = overlay
        self._writer = os.open(results, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._reader = results.open("rb")
        self._collected: dict[str, str] = {}
        self._states: set[str] = set()
        self._error = ""

    def pytest_load_initial_conftests(self) -> None:
        # Plugins start processes as they load, as trio does to find a library. Those run none of the project.
        self._overlay.escapes[:] = filter(None, self._overlay.escapes)

    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        for name in _SWITCHED_OFF:
            if getattr(config.option, name, None):
                setattr(config.option, name, None)
        config.option.log_file = os.devnull
        config.option.tbstyle = "native"  # pytest's own styles parse each file of a traceback
        if not self._in_order:
            files = [test.partition("::")[0] for batch in self._request["batches"] for test in batch]
            config.args = list(dict.fromkeys(files))

    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._collected[key_of(collector)] = report.outcome

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        if (yield).get_result().failed and call.excinfo:
            self._error = self._error or call.excinfo.typename

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._states.add(report.outcome)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {key_of(item): item for item in session.items}
        settled: set[str] = set()
        gc.freeze()  # or each fork's first collection would copy all of memory
        for batch in self._request["batches"]:
            tests = [test for test in batch if test not in settled]
            for test in tests:
                if test not in items:  # a file that had failed to load, or a test that is not there
                    self._record(test, self._collected.get(test, "missing"))
            chosen = {test: items[test] for test in tests if test in items}
            if self._in_order:
                last = max((index for index, test in enumerate(items) if test in chosen), default=-1)
                chosen = dict(list(items.items())[: last + 1])
            is_last = self._in_order or (bool(chosen) and not can_fork())
            if is_last:
                self._run(chosen)
            elif chosen:
                self._run_in_fork(chosen)
            # Repeats are there to doubt the expected result. Any other result stands at once.
            rows = [row for row in map(json.loads, self._reader.readlines()) if row]
            settled |= set(tests) - {test for test, state, *_ in rows if state == self._request["expected"]}
            _write(self._writer, b"[]\n")
            if is_last:
                break
        return True

    def _run_in_fork(self, items: dict[str, pytest.Item]) -> None:
        sys.stdout.flush()
        if pid := os.fork():
            os.waitpid(pid, 0)
            return
        try:
            # Half of a change can loop for ever where neither side does.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(round(10 + 10 * sum(map(self._request["seconds"].get, items))))
            self._run(items)
        finally:
            os._exit(0)

    def _run(self, items: dict[str, pytest.Item]) -> None:
        following = [*items.values(), None][1:]
        for (test, item), next_item in zip(items.items(), following, strict=True):
            self._states, self._error = set(), ""
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            state = next((one for one in ("failed", "skipped", "passed") if one in self._states), "skipped")
            self._record(test, state, self._error)

    def _record(self, test: str, state: str, error: str = "") -> None:
        _write(self._writer, _dumps([test, state, error, self._overlay.escapes[:1]]).encode() + b"\n")


_STARTS_A_PROCESS = frozenset({"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"})
# multiprocessing raises no audit event when it starts a fresh interpreter, but it imports one of these.
_SPAWNERS = ("multiprocessing.popen_spawn", "multiprocessing.popen_forkserver")
_PATH_HELPERS = ("os", "pathlib", "glob", "genericpath", "posixpath", "ntpath", "contextlib")
# These look at every file of a folder, and the overlay corrects what they find.
_MACHINERY = ("_pytest", "importlib", "_frozen_importlib_external", "linecache", "inspect", "agentsensors")


class Overlay:
    """Other text for some Python files.

    Args:
        texts: By real path. `None` hides a file, and a file that is not on disk appears.
        others: Changed files and folders that stay as they are.

    Attributes:
        escapes: Ways in which the uncommitted changes may still have reached the tests: each path that was
            read, listed or looked for on disk, and `""` if another process was started.
    """

    def __init__(self, texts: Mapping[str, str | None], others: Collection[str]) -> None:
        self.escapes: list[str] = []
        self._texts = dict(texts)
        self._contents = {path: Path(path).read_bytes() for path in texts if Path(path).exists()}
        self._watched = {*texts, *others}
        self._folders = tuple(path + os.sep for path in others if Path(path).is_dir())
        # An added module is hidden from imports, but is still on the disk.
        self._visible = {*others, *(path for path, text in texts.items() if text is None)}
        self._listed = {str(Path(path).parent): path for path in sorted(self._visible)}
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
        if self._watched:
            sys.addaudithook(self._audit)
        if self._visible:
            self._watch_stat()

    def _watch_stat(self) -> None:
        """`os.stat`, on which `exists` and its like rest, raises no audit event."""
        stat = os.stat

        def our_stat(path: Any, *arguments: Any, **options: Any) -> os.stat_result:
            real = _real_path(path)
            if (real in self._visible or real.startswith(self._folders)) and _is_asked_by_project():
                self.escapes.append(real)
            return stat(path, *arguments, **options)

        os.stat = our_stat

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
            path = _real_path(arguments[0])
            if (path in self._watched or path.startswith(self._folders)) and not is_only_written:
                self.escapes.append(path)
        elif event in ("os.listdir", "os.scandir"):
            changed = self._listed.get(_real_path(arguments[0] or "."))
            if changed and _is_asked_by_project():
                self.escapes.append(changed)


def _real_path(path: object) -> str:
    """Nothing for a file descriptor."""
    return os.path.realpath(os.fsdecode(path)) if isinstance(path, str | bytes | os.PathLike) else ""


def _is_asked_by_project() -> bool:
    """Whether the hook that calls this was set off by other code than pytest's or Python's own."""
    frames = traceback.walk_stack(sys._getframe(2))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
    asker = next((name for name in packages if name not in _PATH_HELPERS), "")
    return not asker.startswith(_MACHINERY)
