"""Drops the frames of a progress meter that a terminal would have drawn over."""

import re
from itertools import groupby, pairwise

# A frame has a percentage, and ends where the next begins.
_PERCENT = re.compile(r"(?<![\d.])(\d{1,3}(?:\.\d+)?)%")
# What changes from frame to frame: counts, rates and the bar itself.
_MOVING = re.compile(r"[\d\s.#=>█-▏]+")
_FEWEST_FRAMES = 10


def drop_progress(text: str) -> str:
    """`text` less the middle frames of each meter that is redrawn within a line, as git and tqdm do."""
    return "\n".join(map(_without_frames, text.split("\n"))) if text.count("%") >= _FEWEST_FRAMES else text


def _without_frames(line: str) -> str:
    # Carriage returns part the frames, but some tools strip those, so the percentages are the surer sign.
    signs = list(_PERCENT.finditer(line))
    kept, done = "", 0
    # Any message between two frames makes that stretch unlike the rest, so it stays.
    for form, run in groupby(pairwise(signs), lambda pair: _form(line, *pair)):
        frames = list(run)
        if form and len(frames) >= _FEWEST_FRAMES:
            kept += f"{line[done : frames[0][0].end()]} [{len(frames) - 1} updates cut] "
            done = frames[-1][1].start()
    return kept + line[done:]


def _form(line: str, sign: re.Match[str], following: re.Match[str]) -> str:
    """What stays the same from one frame to the next. A meter only rises, and it counts `done/all`."""
    between = line[sign.end() : following.start()]
    is_meter = float(sign[1]) <= float(following[1]) and ("\r" in between or re.search(r"\d/\d", between))
    return f"%{_MOVING.sub('', between)}" if is_meter else ""
