"""Finds where and why a Go test failed, in what it logged, in a panic or in a report of a data race."""

import re
from collections.abc import Mapping, Sequence

import attrs

from agentsensors._runs.frames import Frame, is_library_path
from agentsensors._runs.model import Failure, failure_at
from agentsensors._runs.outcomes import output_tail

RACE = re.compile(r"\n={18}\nWARNING: DATA RACE((?:\n(?!={18}).*+)*)(?:\n={18})?")
_ACCESS = re.compile(r"\n((?:Previous )?(?:[Aa]tomic )?(?:[Rr]ead|[Ww]rite)) at 0x.*+((?:\n .*+)*)")
# A call, then its place on a line of its own.
_FRAME = re.compile(r"\n *+(?!created by)(\S.*)\([^(\n]*+\n[\t ]++(.+?):(\d{1,9})")
_LOGGED = re.compile(r"^ *+([\w./-]++):(\d{1,9}):(?: |$)", re.MULTILINE)
_COMPARES = re.compile(r"(?i)\b(?:want|got|expected|actual)\b.*\b(?:want|got|expected|actual)\b|Error Trace:")
_COMPLAINS = re.compile(r"(?i)\b(?:want|expected|unexpected|error|failed|mismatch|should|must|missing)\b")
_HELPER_FILE = re.compile(
    r"(?i)helper|util|common|setup|fixture|harness|support|mock|fake|testenv|^main_test"
)
_TRACE = re.compile(r"Error Trace:((?:\s++\S+\.go:\d{1,9})+)")  # testify's stack, innermost first


def parents(name: str) -> list[str]:
    """The tests that a subtest is part of."""
    parts = name.split("/", 20)
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def read_failure(name: str, said: Mapping[str, list[str]], races: Sequence[Failure]) -> Failure:
    """The failure of a test, from the lines that each test logged or printed and its package's races."""
    text = "\n".join(said.get(name, ()))
    above = [line for parent in parents(name) for line in said.get(parent, [])[-5:]]
    logged = list(_LOGGED.finditer(text))
    ends = [*(found.start() for found in logged[1:]), len(text)]
    ranks = [_rank(found, end, name) for found, end in zip(logged, ends, strict=False)]
    if races and "race detected during" in text and not any(complains for _, complains, *_ in ranks):
        function = name.partition("/")[0]
        race = next((one for one in races if f".{function}" in one.output), races[0])
        return attrs.evolve(race, test=name, output="")
    if not logged:
        return Failure(name, message=text.strip(), output=output_tail("\n".join(above)))
    chosen = logged[ranks.index(max(ranks))]
    margin = len(chosen[0]) - len(chosen[0].lstrip())
    message = text[chosen.end() :].replace("\n" + " " * margin, "\n").replace("\n    ", "\n").strip()
    frame = Frame(chosen[1], int(chosen[2]))
    if trace := _TRACE.match(message):  # its outermost frame is the test's, even if a helper asserted
        file, _, line = trace[1].split()[-1].rpartition(":")
        frame = Frame(file.rpartition("/")[2], int(line))
    output = output_tail("\n".join([*above, text[: chosen.start()]]))
    return Failure(name, frame.file, frame.line, message=message, frames=[frame], output=output)


def _rank(found: re.Match[str], end: int, test: str) -> tuple[bool, int, bool, int]:
    """t.Log and t.Error look alike, so this guesses which logged line failed the test: the highest.

    Helpers log what a program printed, words of trouble included, so a line in the test's own file comes
    first, unless the helper's compares two values. Then comes the first that complains, or else the last.
    """
    file, said = found[1], found.string[found.end() : min(end, found.end() + 2000)]
    is_own = file.endswith("_test.go") and not _HELPER_FILE.search(file)
    first_line = said.lstrip().partition("\n")[0][:400]
    complains = bool(_COMPARES.search(first_line) or _COMPLAINS.search(first_line)) + bool(
        _COMPLAINS.search(said)
    )
    is_named_after = file.removesuffix("_test.go").replace("_", "") in test.lower()
    return is_own or bool(_COMPARES.search(first_line)), complains, is_named_after, -end if complains else end


def panicked(name: str, panic: str, output: str) -> Failure:
    """The failure that a panic and its stacks show."""
    message, _, stacks = panic.partition("\ngoroutine ")
    message = message.partition("\nruntime stack:")[0]
    failure = failure_at(name, _frames(stacks), message.strip(), output=output_tail(output))
    return attrs.evolve(failure, exception="panic")


def read_race(report: str) -> Failure:
    """A data race, placed at the later of its two accesses. Its `output` is the whole report."""
    accesses = [(kind, _frames(stack)) for kind, stack in _ACCESS.findall(report)]
    lines = ["DATA RACE"]
    for kind, frames in accesses:
        own = [frame for frame in reversed(frames) if not is_library_path(frame.file)] or frames[-1:]
        places = (f"{frame.file}:{frame.line} in {frame.function.rpartition('/')[2]}" for frame in own[:2])
        lines.append(f"{kind} at " + ", called from ".join(places))
    return failure_at("", accesses[0][1] if accesses else [], "\n".join(lines), output=report)


def _frames(stack: str) -> list[Frame]:
    return [Frame(file, int(line), function) for function, file, line in reversed(_FRAME.findall(stack))]
