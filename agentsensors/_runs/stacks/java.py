"""Reads a stack trace of the Java virtual machine, as JUnit reports quote it."""

import re

from agentsensors._runs.frames import Frame
from agentsensors._runs.model import Failure, failure_at

# A class loader or a module may come first, as in `app//` and `java.base/`. Kotlin's names hold spaces.
_FRAME = re.compile(r"\n\s*+at (?:[\w.@-]*+/){0,2}([\w$.]++[^(\n]*+)\(([\w$-]++\.\w++):(\d{1,9})\)")
_STACK = re.compile(r"\n\s*+at [\w$]")
_CAUSE = re.compile(r"\n\s*+(?:Caused by|Suppressed): ")
_LIBRARIES = (
    *("java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin", "scala.", "groovy.", "org.codehaus.groovy."),
    *("junit.", "org.junit.", "org.opentest4j.", "org.testng.", "org.spockframework.", "org.scalatest."),
    *("org.assertj.", "org.hamcrest.", "org.mockito.", "io.kotest.", "io.mockk.", "com.google.common."),
    *("org.gradle.", "worker.org.gradle.", "org.apache.maven.", "org.springframework."),
)


def is_java_trace(text: str) -> bool:
    return _FRAME.search(text) is not None


def java_failure(text: str, test_class: str) -> Failure:
    """The failure that `text` shows. The test's class tells which packages are the project's."""
    final, *chain = _CAUSE.split(text, maxsplit=8)
    causes = [(_message(part), _own_frames(part, test_class)) for part in reversed(chain)]
    return failure_at(
        "",
        _own_frames(final, test_class),
        _message(final),
        causes=[
            message + "".join(f" ({one.file}:{one.line})" for one in own[-1:]) for message, own in causes
        ],
        cause_frames=causes[0][1] if causes else (),
    )


def _message(text: str) -> str:
    return _STACK.split(text, maxsplit=1)[0].strip()


def _own_frames(text: str, test_class: str) -> list[Frame]:
    """A frame has a file's name but no folder, so only its package can show that it is a library's."""
    frames = [Frame(file, int(line), method) for method, file, line in reversed(_FRAME.findall(text))]
    organisation = ".".join(test_class.split(".")[:-1][:2]) + "."
    own = [frame for frame in frames if frame.function.startswith(organisation)]
    return own or [frame for frame in frames if not frame.function.startswith(_LIBRARIES)]
