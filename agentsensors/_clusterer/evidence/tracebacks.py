"""A failure's frames in the project, and which failures only repeat another's traceback."""

from collections import defaultdict
from collections.abc import Sequence

from agentsensors._clusterer.evidence.paths import Paths
from agentsensors._clusterer.evidence.wording import MESSAGE_LENGTH, headline
from agentsensors._runs.frames import Frame, is_library_path
from agentsensors._runs.model import Failure
from agentsensors._source.files import is_test_path

# A shorter message, such as "'id'", turns up in another by chance.
_DISTINCTIVE_LENGTH = 20
_MAX_ERRORS_SOUGHT = 100


def all_frames(failure: Failure) -> Sequence[Frame]:
    """The stack, outermost first. That of an exception group goes on into its first member."""
    frames = failure.frames + (failure.cause_frames if failure.exception.endswith("ExceptionGroup") else ())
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


def echoes(failures: Sequence[Failure], paths: Paths) -> dict[int, list[Failure]]:
    """The failures that show no more than a trace of another's error, by the `id` of that other.

    Under `pytest | tail` most failures keep only the start of their message. And a helper such as click's
    `CliRunner` catches an error, so that the test's assertion merely quotes it. Ranked alone, either kind
    would become a second, wrong cause.
    """
    whole = [failure for failure in failures if all_frames(failure)]
    by_message = {headline(failure): failure for failure in reversed(whole) if failure.exception}
    by_test = {_test_function(failure): failure for failure in whole}
    sought = list(by_message.items())[-_MAX_ERRORS_SOUGHT:]
    errors = {text.partition(": ")[2]: failure for text, failure in sought if crash_frame(failure, paths)}
    errors = {text: failure for text, failure in errors.items() if len(text) >= _DISTINCTIVE_LENGTH}

    def original(failure: Failure) -> Failure | None:
        if all_frames(failure):
            message = failure.message[:MESSAGE_LENGTH]
            quoted = next((other for text, other in errors.items() if text in message), None)
            return None if quoted is None or crash_frame(failure, paths) else quoted
        start, sibling = headline(failure).removesuffix("..."), by_test.get(_test_function(failure))
        if sibling and (failure.exception == sibling.exception or headline(sibling).startswith(start)):
            return sibling
        # Two assertions can read alike, as `assert 0 == 1` does, and have nothing in common.
        alike = [other for text, other in sought if start and text.startswith(start)]
        return alike[0] if len(alike) == 1 and crash_frame(alike[0], paths) else None

    found = {id(failure): other for failure in failures if (other := original(failure))}
    followers = defaultdict(list)
    for failure in failures:
        if other := found.get(id(failure)):
            followers[id(found.get(id(other), other))].append(failure)
    return followers


def _test_function(failure: Failure) -> str:
    return failure.test.partition("[")[0]
