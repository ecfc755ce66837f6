"""Cuts a source file to its interface, and fills the room that is left with the bodies that matter most."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePath

import attrs

from agentsensors._budget.cutting.blocks import Block, Language, find_blocks, interface, opens_a_block
from agentsensors._budget.cutting.focus import Focus, clue, names
from agentsensors._budget.cutting.numbering import split_lines

_GAP_LENGTH = 22
_FILL_SHARE = 0.5
_CONFLICT = re.compile(r"<{7} |>{7} ")
_OWN_NAME = re.compile(r"(?!func \()(\w+) ?(?:[<\[][^()]*[>\]])?\(|(\w+) *[:=]")

# What a block is worth, by the strongest clue in it. An exact line leaves no doubt, a function's own name
# little, and a name that it merely uses more.
_EXACT, _NAMED, _USES_NAME = 32.0, 24.0, 8.0
_POINTED_TO = 4.0
# For their size, recorded agents edit short bodies, comments and tables far more often than long bodies.
_SMALL = 3.0
_SMALL_LINES = {"body": 5, "comment": 12, "data": 12}
# A name or a line that more blocks than this have points to none of them.
_FEW = 3
# A long interface and long bodies that the conversation points to must not crowd each other out.
_POINTED_SHARE = 0.5
_LINES_AROUND = 10


@attrs.frozen
class _Body:
    block: Block
    worth: float
    exact: list[int]


class OutlineCut:
    """Reads a source file once, and then renders it at any size. Every line that it shows is verbatim.

    Args:
        text: The file or a range of it, with or without line numbers.
        path: The file's path, by which tracebacks name it.
        language: How its blocks are found.
        focus: What the conversation has pointed to.
    """

    def __init__(self, text: str, path: str, language: Language, focus: Focus) -> None:
        self._lines = split_lines(text)
        self._texts = [line.text for line in self._lines]
        self._blocks = find_blocks(self._texts, language)
        self._bodies = sorted(self._weigh(PurePath(path).name, focus), key=lambda body: -body.worth)
        self._interface = interface(self._texts, self._blocks)

    @property
    def is_recognised(self) -> bool:
        """Whether there is a body to fold."""
        return any(block.kind == "body" for block in self._blocks)

    @property
    def is_numbered(self) -> bool:
        """Whether the tool has numbered the lines."""
        return any(line.number is not None for line in self._lines)

    def render(self, size: int) -> tuple[str, int]:
        """About `size` characters, and how many of them are the file's own."""
        choice = _Choice([len(line.raw) + 1 for line in self._lines], int(size * _POINTED_SHARE))
        pointed = [body for body in self._bodies if body.worth >= _POINTED_TO]
        for body in pointed:
            choice.take(self._whole(body.block))
        choice.room += size - int(size * _POINTED_SHARE)
        for at in sorted(self._interface, key=lambda at: not opens_a_block(self._texts[at])):
            choice.take(range(at, at + 1))
        for body in pointed:
            if not choice.take(self._whole(body.block)):
                for at in body.exact:
                    choice.take(range(max(at - _LINES_AROUND, 0), min(at + _LINES_AROUND, len(self._lines))))
        for body in self._bodies:
            if body.worth:
                choice.take(self._whole(body.block))
        # Where most of the rest fits, the agent may well be spared a turn. A small sample spares none.
        if choice.room >= _FILL_SHARE * choice.left_over():
            for body in self._bodies:
                choice.take(self._whole(body.block))
        return self._joined(choice.taken)

    def _whole(self, block: Block) -> range:
        return range(block.head, block.lines.stop)

    def _joined(self, taken: set[int]) -> tuple[str, int]:
        shown: list[str] = []
        kept = 0
        for is_taken, run in groupby(range(len(self._lines)), taken.__contains__):
            places = list(run)
            raws = [self._lines[at].raw for at in places]
            if is_taken or sum(len(raw) + 1 for raw in raws) <= _GAP_LENGTH:
                shown += raws
                kept += sum(len(raw) + 1 for raw in raws)
            else:
                shown.append(self._gap(places[0], places[-1]))
        return "\n".join(shown), kept

    def _gap(self, first: int, last: int) -> str:
        """`read_output` counts the result's lines, which are not the file's if the tool began further on."""
        in_result = f"{first + 1}-{last + 1}"
        start, end = self._lines[first].number, self._lines[last].number
        if start is None or end is None or f"{start}-{end}" == in_result:
            return f"[lines {in_result} cut]"
        return f"[lines {start}-{end} cut: {in_result} of the output]"

    def _weigh(self, file_name: str, focus: Focus) -> Iterator[_Body]:
        used = [set(names("\n".join(self._texts[block.head : block.lines.stop]))) for block in self._blocks]
        users = Counter(name for found in used for name in found)
        copies = Counter(text.strip() for text in self._texts)
        own_names = [_own_name(self._texts[block.head]) for block in self._blocks]
        namesakes = Counter(own_names)
        for block, found, own_name in zip(self._blocks, used, own_names, strict=True):
            exact = {at: self._exactness(at, file_name, focus, copies) for at in self._whole(block)}
            is_small = len(block.lines) <= _SMALL_LINES[block.kind]
            worth = max(
                _EXACT * max(exact.values()),
                _NAMED * focus.get(clue("name", own_name), 0) / namesakes[own_name] ** 0.5,
                *(_USES_NAME * focus.get(clue("name", name), 0) for name in found if users[name] <= _FEW),
                _SMALL * is_small,
            )
            yield _Body(block, worth, [at for at, strength in exact.items() if strength])

    def _exactness(self, at: int, file_name: str, focus: Focus, copies: Counter[str]) -> float:
        """The strength of any clue to this very line. A merge conflict needs none."""
        line = self._lines[at]
        text = line.text.strip()
        return max(
            focus.get(clue("place", f"{file_name}:{line.number or at + 1}"), 0),
            focus.get(clue("line", text), 0) if copies[text] <= _FEW else 0,
            bool(_CONFLICT.match(text)),
        )


def _own_name(signature: str) -> str:
    found = _OWN_NAME.search(signature[:300])
    return found[1] or found[2] if found else ""


@attrs.define
class _Choice:
    """The lines to show so far, and the characters that are left."""

    _lengths: list[int]
    room: int
    taken: set[int] = attrs.Factory(set)

    def left_over(self) -> int:
        return sum(length for at, length in enumerate(self._lengths) if at not in self.taken)

    def take(self, lines: range) -> bool:
        """Add `lines` if they fit, with the marker for any gap that they open."""
        new = [at for at in lines if at not in self.taken]
        is_apart = lines.start - 1 not in self.taken and lines.start not in self.taken
        cost = sum(self._lengths[at] for at in new) + _GAP_LENGTH * is_apart
        if cost > self.room and new:
            return False
        self.room -= cost if new else 0
        self.taken.update(new)
        return True
