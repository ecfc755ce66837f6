"""Splits a Google, NumPy or Sphinx docstring into a description and its parameters' descriptions."""

import inspect
import re

_SECTION = re.compile(
    r"^(?:(?P<google>Args|Arguments|Parameters|Returns|Raises|Yields):[ \t]*$"
    r"|(?P<numpy>Parameters|Returns|Raises|Yields)\n-{3,}$"
    r"|(?=:(?:param|type|returns?|rtype|raises?)\b))",
    re.MULTILINE,
)
_SPHINX = re.compile(r":param (?:[^:\n]* )?(\w+):(.*)", re.DOTALL)
_GOOGLE = re.compile(r"^(\w+) *(?:\(.*\))?:(.*(?:\n[ \t].*)*)", re.MULTILINE)
_NUMPY = re.compile(r"^(\w+)(?: *:.*)?((?:\n[ \t].*)+)", re.MULTILINE)


def split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The text before the first section, and what the docstring says of each parameter."""
    sections = list(_SECTION.finditer(docstring))
    starts = [*(section.start() for section in sections), len(docstring)]
    described: list[tuple[str, str]] = []
    for section, end in zip(sections, starts[1:], strict=True):
        body = docstring[section.end() : end]
        if section["google"] in ("Args", "Arguments", "Parameters"):
            described += _GOOGLE.findall(inspect.cleandoc(body))
        elif section["numpy"] == "Parameters":
            described += _NUMPY.findall(body)
        elif found := _SPHINX.match(body):
            described.append((found[1], found[2]))
    return docstring[: starts[0]].strip(), {name: " ".join(text.split()) for name, text in described}
