"""Groups failures by what the log itself shows. Nothing here reads source or guesses."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TypeAlias, TypeVar

from agentsensors._clusterer.paths import Paths
from agentsensors._clusterer.words import MESSAGE_LENGTH, MISFIT_CALL, headline, template
from agentsensors._runs.frames import Frame, is_library_path
from agentsensors._runs.model import Failure
from agentsensors._source.files import is_test_path

T = TypeVar("T")

Group: TypeAlias = list[Failure]
"""Failures that crash at one place, get one message from one library frame, or fail one check of one test."""

# A shorter message, such as "KeyError: 'id'", turns up twice by chance.
_DISTINCTIVE_LENGTH = 20
_MAX_ERRORS_SOUGHT = 100
# What tells the cases of one test apart, as in `test_sum[3]` or `test_example_017`.
_CASE = re.compile(r"\[.*|_\d+$", re.DOTALL)


def group_failures(failures: Sequence[Failure], paths: Paths) -> list[Group]:
    """Each failure in exactly one group, the largest first. One that echoes another's error comes last."""
    originals = _echoes(failures, paths)
    joined: dict[Hashable, Hashable] = {}

    def leader(fact: Hashable) -> Hashable:
        while fact in joined:
            fact = joined[fact]
        return fact

    placed = []
    for failure in sorted(failures, key=lambda one: id(one) in originals):
        first, *others = _facts(originals.get(id(failure), failure), paths)
        placed.append((failure, first))
        for other in others:
            if leader(first) != leader(other):
                joined[leader(first)] = leader(other)
    groups = defaultdict(list)
    for failure, fact in placed:
        groups[leader(fact)].append(failure)
    return sorted(groups.values(), key=len, reverse=True)


def _facts(failure: Failure, paths: Paths) -> Iterator[Hashable]:
    """Failures that have any of these in common are one group."""
    own, crash, message = own_frames(failure, paths), crash_frame(failure, paths), headline(failure)
    if not own:
        yield template(failure)
        return
    if crash and crash.file.endswith(".py"):
        yield crash.file, crash.line, _exception(failure)
    elif crash:  # in other languages one type, such as `Error`, serves for everything
        yield crash.file, crash.line, template(failure)
    elif is_verdict(failure) and failure.phase == "call" and own[0].file.endswith(".py"):
        yield _CASE.sub("", failure.test.partition(" ")[0]), own[0].line, failure.exception
    else:
        yield own[-1].file, own[-1].line, failure.exception
    if not is_verdict(failure) and len(message) >= _DISTINCTIVE_LENGTH:
        if innermost := library_frame(failure, paths):
            yield innermost.file, innermost.line, message
        # A missing name, or a signature that has changed, fails at each place that uses it.
        elif failure.phase == "collect" or MISFIT_CALL.search(message):
            yield message


def _exception(failure: Failure) -> str:
    """The type that was raised. For an exception group, that of its first member."""
    if failure.exception.endswith("ExceptionGroup") and failure.causes:
        return failure.causes[0].partition(":")[0].rpartition(".")[2]
    return failure.exception


def in_turn(rows: Iterable[Sequence[T]]) -> list[T]:
    """The first item of each row, then the second of each, and so on."""
    return [item for column in zip_longest(*rows) for item in column if item is not None]


def is_verdict(failure: Failure) -> bool:
    """Whether a check failed, as opposed to an error being raised. `pytest.fail` raises `Failed`."""
    return failure.exception in ("", "AssertionError", "Failed")


def all_frames(failure: Failure) -> Sequence[Frame]:
    """The stack, outermost first. That of an exception group goes on into its first member."""
    frames = failure.frames
    if failure.exception.endswith("ExceptionGroup"):
        frames += failure.cause_frames
    # The reader's own pick may be no frame at all, such as the place of a syntax error.
    if failure.file and not any((one.file, one.line) == (failure.file, failure.line) for one in frames):
        return (*frames, Frame(failure.file, failure.line or 0, code=failure.assertion))
    return frames


def own_frames(failure: Failure, paths: Paths) -> list[Frame]:
    """The frames outside libraries, with paths relative to the root."""
    frames = [
        one for one in all_frames(failure) if paths.in_project(one.file) or not is_library_path(one.file)
    ]
    if not frames and failure.file:
        frames = [Frame(failure.file, failure.line or 0, code=failure.assertion)]
    return [Frame(paths.shown(one.file), one.line, one.function, one.code) for one in frames]


def crash_frame(failure: Failure, paths: Paths) -> Frame | None:
    """The innermost frame that is neither a library's nor a test's."""
    return next((one for one in reversed(own_frames(failure, paths)) if not is_test_path(one.file)), None)


def library_frame(failure: Failure, paths: Paths) -> Frame | None:
    """The frame that raised an error, if it is a library's. A failed check in one does not count."""
    for frame in all_frames(failure)[-1:]:
        if is_library_path(frame.file) and not (paths.in_project(frame.file) or is_verdict(failure)):
            return frame
    return None


def _echoes(failures: Sequence[Failure], paths: Paths) -> dict[int, Failure]:
    """By `id` of a failure that shows only a trace of another's error, that other.

    Under `pytest | tail` most failures keep only the start of their message. And a helper such as click's
    `CliRunner` catches an error, so that the test's assertion merely quotes it.
    """
    whole = [failure for failure in failures if all_frames(failure)]
    by_test = {_CASE.sub("", failure.test): failure for failure in whole}
    crashes = {headline(one): one for one in reversed(whole) if one.exception and crash_frame(one, paths)}
    sought = list(crashes.items())[-_MAX_ERRORS_SOUGHT:]
    errors = {text.partition(": ")[2]: failure for text, failure in sought}

    def original(failure: Failure) -> Failure | None:
        if not all_frames(failure):
            start, sibling = headline(failure).removesuffix("..."), by_test.get(_CASE.sub("", failure.test))
            if sibling and (failure.exception == sibling.exception or headline(sibling).startswith(start)):
                return original(sibling) or sibling
            alike = [other for text, other in sought if start and text.startswith(start)]
            if len(alike) == 1:
                return alike[0]
        elif not crash_frame(failure, paths):
            for text, other in errors.items():
                if len(text) >= _DISTINCTIVE_LENGTH and text in failure.message[:MESSAGE_LENGTH]:
                    return other
        return None

    return {id(failure): other for failure in failures if (other := original(failure))}
