"""Adds a note to a result's text, so that JSON stays valid."""

import json
import re
from typing import Any

_OPENING = re.compile(r'\s*+[{\["]')


class NumberText(str):
    """A number as it was written, which a float might round."""

    __slots__ = ()


def parse_json(text: str) -> Any:
    """The object, array or string that `text` spells in JSON, or `None`."""
    if not _OPENING.match(text):
        return None
    try:
        return json.loads(text, parse_int=NumberText, parse_float=NumberText, parse_constant=NumberText)
    except (ValueError, RecursionError):
        return None


def add_to_json(text: str, key: str, note: str) -> str:
    """`text` with `note` as an object's last field, an array's last item or a string's last line."""
    text = text.rstrip()
    body, closer = text[:-1], text[-1]
    if closer == '"':
        return body + json.dumps(f"\n[{note}]")[1:]
    comma = "" if body.rstrip()[-1] in "{[" else ","
    entry = f'"{key}":{json.dumps(note)}' if closer == "}" else json.dumps(f"[{note}]")
    return f"{body.rstrip()}{comma}{entry}{closer}"


def add_note(text: str, key: str, note: str, *, verbatim: bool) -> str:
    """`text` with a last line in brackets. JSON takes the note inside, unless it must stay `verbatim`."""
    if not verbatim and parse_json(text) is not None:
        return add_to_json(text, key, note)
    return f"{text}[{note}]" if text.endswith("\n") or not text else f"{text}\n[{note}]"
