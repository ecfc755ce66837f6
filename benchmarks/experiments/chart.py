"""Draws the experiments' input tokens as an SVG bar chart."""

from collections.abc import Sequence
from html import escape

from benchmarks.experiments.three import OURS, Experiment

_WIDTH, _BAR_LEFT, _LONGEST_BAR, _ROW = 640, 170, 380, 22
# The chart brings its own background, so that it reads the same on a light page and a dark one.
_PAPER, _EDGE, _INK, _FAINT_INK, _BAR, _OUR_BAR = (
    "#ffffff",
    "#d0d7de",
    "#1f2328",
    "#59636e",
    "#9aa4af",
    "#0969da",
)
_TITLE = "Input tokens over the same scripted turns"


def chart(experiments: Sequence[Experiment]) -> str:
    marks = [
        _text(16, 28, _TITLE, 'font-size="16" font-weight="600"'),
        _text(
            16,
            47,
            "o200k, summed over all requests. Each experiment has its own scale.",
            f'fill="{_FAINT_INK}"',
        ),
    ]
    y = 47
    for experiment in experiments:
        y += _ROW + 10
        marks.append(_text(16, y, experiment.title, 'font-weight="600"'))
        most = max(arm.input_tokens for arm in experiment.arms.values())
        for name, arm in experiment.arms.items():
            y += _ROW
            length = max(round(_LONGEST_BAR * arm.input_tokens / most), 1)
            colour = _OUR_BAR if name == OURS else _BAR
            marks += [
                _text(_BAR_LEFT - 8, y, name, 'text-anchor="end"'),
                f'<rect x="{_BAR_LEFT}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>',
                _text(_BAR_LEFT + length + 6, y, f"{arm.input_tokens:,}"),
            ]
    height = y + 20
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" role="img" '
            f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{_INK}">',
            f"<title>{_TITLE}</title>",
            f'<rect x=".5" y=".5" width="{_WIDTH - 1}" height="{height - 1}" rx="6" fill="{_PAPER}" '
            f'stroke="{_EDGE}"/>',
            *marks,
            "</svg>\n",
        ]
    )


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}"{f" {style}" if style else ""}>{escape(words)}</text>'
