"""Clusters from the log alone: for other languages, unreadable source, and code that fails to load."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable

from agentsensors._clusterer.cluster import Cluster, Location, qualified
from agentsensors._clusterer.evidence.paths import Paths
from agentsensors._clusterer.evidence.tracebacks import crash_frame, own_frames
from agentsensors._clusterer.evidence.wording import headline, template
from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure
from agentsensors._source.files import is_test_path

# pytest explains an assertion with lines such as `where 0 = total(...)` or `where 0 = <bound method A.f of`.
_PRODUCER = re.compile(r"where .{0,400}? = (?:<(?:function|bound method) )?([A-Za-z_][\w.]*)(?:\(| at | of )")
_BUILTIN_PRODUCERS = frozenset(
    {"len", "str", "list", "sorted", "set", "isinstance", "repr", "int", "sum", "all", "any"}
)
_NOT_FOUND = ("ModuleNotFoundError", "ImportError")


def clusters_by_frames(failures: Iterable[Failure], paths: Paths) -> list[Cluster]:
    """Failures fold by their innermost frame in the project, and by their message."""
    groups: dict[Hashable, list[Failure]] = defaultdict(list)
    for failure in failures:
        groups[_key(failure, paths)].append(failure)
    return [_cluster(group, paths) for group in groups.values()]


def _site(failure: Failure, paths: Paths) -> Frame | None:
    return crash_frame(failure, paths) or next(reversed(own_frames(failure, paths)), None)


def _key(failure: Failure, paths: Paths) -> Hashable:
    site = _site(failure, paths)
    if failure.phase == "collect" and failure.exception in _NOT_FOUND:
        return headline(failure)  # each test file asks for the same missing name on a line of its own
    if site is None:
        return template(failure)
    if is_test_path(site.file):
        return _producer(failure) or (site.file, site.line, failure.exception)
    # In Python, the frame and the exception's type say enough; elsewhere a frame is often a shared helper.
    return site.file, site.line, failure.exception if site.file.endswith(".py") else template(failure)


def _producer(failure: Failure) -> str:
    """The function that pytest's `where` lines name as the source of the asserted value."""
    names = _PRODUCER.findall(failure.message[:2000])
    return next((str(name) for name in names if name not in _BUILTIN_PRODUCERS), "")


def _cluster(failures: list[Failure], paths: Paths) -> Cluster:
    site = _site(failures[0], paths)
    if site is None:
        evidence = "same message" if failures[0].message else "the log does not say why"
        return Cluster("", tuple(failures), (), evidence=evidence)
    function = "" if site.function.startswith("<") else site.function
    symbol = qualified(site.file, function) if function and site.file.endswith(".py") else function
    evidence = "fails to load here" if failures[0].phase == "collect" else "same place in the traceback"
    if is_test_path(site.file) and (producer := _producer(failures[0])):
        evidence = f"the asserted value came from {producer}"
    root = Location(site.file, site.line, symbol, code=site.code)
    # Code that fails to load was given no bad argument. Any other frame may only be where a fault shows.
    is_likely = failures[0].phase == "collect" and not is_test_path(site.file)
    return Cluster(
        "", tuple(failures), (root,), evidence=evidence, confidence="likely" if is_likely else "guess"
    )
