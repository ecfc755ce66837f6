"""Keeps a result's structured content in step with its text, and within the tool's output schema.

Some clients show the model the structured content in place of the text. Left as it was, it would undo every
cut and redaction. It cannot be dropped either, since a client rejects a result that does not fit the schema.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import attrs
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry

from agentsensors.adapters._wire import map_strings, parsed

LEFT_OUT = "[left out]"

_SHORT_STRING = 200
_FEW_FIELDS = 30
_SHORT_LIST = 500
"""In characters of JSON."""
# A string of these formats tells nothing that a redaction is after, and no other text can stand in for it.
_PLAIN_FORMATS = ("date", "time", "date-time", "duration", "uuid")


class _Substitute(str):
    """A string that took another's place. One that only says so has that `original`."""

    original: str


def restructured(data: Any, schema: Any, before: str, after: str) -> Any:
    """The structured content to go with the text `after`, or `None` if nothing fits the schema.

    Args:
        data: What the server gave, or `None` if the tool did not run.
        schema: The tool's output schema, or `None`.
        before: The text that the pipeline was given for `data`.
    """
    # A schema is the server's own, and may be malformed, recursive or refer to another document.
    with suppress(Exception):
        validator = _validator(schema or {})
        for candidate in _candidates(data, schema or {}, before, after):
            candidate = _with_originals(candidate, validator.iter_errors(candidate))
            if validator.is_valid(candidate):
                return candidate
    return None


def fits(data: Any, schema: Any) -> bool:
    with suppress(Exception):
        return bool(_validator(schema).is_valid(data))
    return False


def _validator(schema: Any) -> Any:
    # Without a registry, jsonschema would fetch what a `$ref` names.
    draft = validator_for(schema, Draft202012Validator)
    return extend(draft, {"format": _check_format})(schema, registry=Registry())  # type: ignore[no-untyped-call]


def _candidates(data: Any, schema: Any, before: str, after: str) -> Iterator[Any]:
    if data is not None and before in after:  # only a note was added
        yield map_strings(data, lambda text: after if text == before else text)
    # JSON that was cut or redacted is still the data. The SDKs put what is no object under "result".
    if (cut := parsed(after)) is not None and _same_shape(cut, parsed(before)):
        yield from (one for one in (cut, {"result": cut}) if data is None or _same_shape(one, data))
    if data is None:
        yield dict.fromkeys(schema.get("required", ()), after)
        return
    in_schema = json.dumps(schema)
    free = (text for text in _strings(data) if len(text) > _SHORT_STRING or json.dumps(text) not in in_schema)
    if (longest := max(free, key=len, default=None)) is not None:
        yield _Shrinker(before, after, longest).shrunk(data)
    if isinstance(data, dict):
        yield _Shrinker(before, after, None).shrunk(data) | {"note": after}


@attrs.define
class _Shrinker:
    """Puts the new text in place of the string `carrier`, and takes out whatever else the text may lack."""

    _before: str
    _after: str
    _carrier: str | None

    def shrunk(self, data: Any) -> Any:
        if isinstance(data, str):
            return self._string(data)
        # A collection is never emptied, or a list of failures would read as a clean run.
        if isinstance(data, list):
            if len(json.dumps(data)) > _SHORT_LIST:
                data = [max(data, key=self._carries)]
            return [self.shrunk(item) for item in data]
        if isinstance(data, dict):
            if len(data) > _FEW_FIELDS:
                data = dict([max(data.items(), key=lambda item: self._carries(item[1]))])
            return {key: self.shrunk(item) for key, item in data.items()}
        return data

    def _carries(self, data: Any) -> bool:
        return self._carrier in _strings(data)

    def _string(self, text: str) -> str:
        if text == self._carrier:
            self._carrier = None
            return _Substitute(self._after)
        # A short string that was never in the text, such as an id, has not been left out of it.
        if _shows(self._after, text) or (len(text) <= _SHORT_STRING and not _shows(self._before, text)):
            return text
        left_out = _Substitute(LEFT_OUT)
        left_out.original = text
        return left_out


def _check_format(validator: Any, name: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Python's SDK ignores formats, but TypeScript's checks them."""
    if isinstance(value, _Substitute):
        yield ValidationError(f"is no {name}")


def _with_originals(data: Any, errors: Iterable[ValidationError]) -> Any:
    """Put back the strings that the schema insists on."""
    wanted = set()
    pending = list(errors)
    for error in pending:
        pending += error.context or ()
        if error.validator in ("enum", "const") or error.validator_value in _PLAIN_FORMATS:
            wanted.add(id(error.instance))
    return map_strings(
        data,
        lambda text: getattr(text, "original", text) if id(text) in wanted else text,
    )


def _shows(text: str, part: str) -> bool:
    spellings = (part, json.dumps(part)[1:-1], json.dumps(part, ensure_ascii=False)[1:-1])
    return any(spelling in text for spelling in spellings)


def _same_shape(new: Any, old: Any) -> bool:
    return type(new) is type(old) and (not isinstance(old, dict) or new.keys() >= old.keys())


def _strings(data: Any) -> list[str]:
    found: list[str] = []
    map_strings(data, found.append)
    return found
