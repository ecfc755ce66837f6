"""Finds the lines of a log that are unlike all the others, though no word in them tells of trouble."""

import re
from collections import Counter

from agentsensors._budget.cutting.lines import chunks

# Numbers, ids and times differ from line to line, so any word with a digit in it is left out.
_WITH_DIGIT = re.compile(r"\b[^\W\d]*+\d\w*")
_WORD = re.compile(r"\w+")
_LONGEST_LINE = 400
# A word belongs to the log's templates if it is in this many lines of a chunk, and in this share of them.
_COMMON_LINES, _COMMON_SHARE = 5, 0.02
# A template with this few lines is rare. Where many lines are, the text is prose or code and none stands out.
_RARE_LINES, _MOST_RARE_SHARE = 2, 0.05
_MOST_CANDIDATES = 5_000


def find_outliers(log: str) -> list[tuple[int, str]]:
    """The number and text of each line that follows none of the log's templates, the rarest first."""
    found: dict[str, tuple[int, str]] = {}
    sightings: Counter[str] = Counter()
    first_number = 1
    for chunk in chunks(log):
        shapes = [shape[:_LONGEST_LINE] for shape in _WITH_DIGIT.sub("0", chunk).split("\n")]
        if len(found) < _MOST_CANDIDATES and (rare := _rare_shapes(shapes)):
            for number, (shape, line) in enumerate(zip(shapes, chunk.split("\n"), strict=True), first_number):
                if shape in rare:
                    found.setdefault(shape, (number, line))
                    sightings[shape] += 1
        first_number += len(shapes)
    # A line that is rare in every chunk, such as an hourly heartbeat, is less odd than one seen once.
    return [found[shape] for shape in sorted(found, key=sightings.__getitem__)]


def _rare_shapes(shapes: list[str]) -> set[str]:
    counts = Counter(shapes)
    words = {shape: _WORD.findall(shape) for shape in counts}
    lines_with: Counter[str] = Counter()
    for shape, count in counts.items():
        for word in set(words[shape]):
            lines_with[word] += count
    least = max(_COMMON_LINES, _COMMON_SHARE * len(shapes))
    common = {word for word, count in lines_with.items() if count >= least}
    # A template is a line's common words, and roughly how many others it has: `compiling NAME`.
    templates = {}
    sizes: Counter[tuple[frozenset[str], int]] = Counter()
    for shape, count in counts.items():
        others = sum(word not in common for word in words[shape])
        templates[shape] = (frozenset(common.intersection(words[shape])), others.bit_length())
        sizes[templates[shape]] += count
    rare = {shape for shape in counts if words[shape] and sizes[templates[shape]] <= _RARE_LINES}
    return rare if len(rare) <= _MOST_RARE_SHARE * len(shapes) else set()
