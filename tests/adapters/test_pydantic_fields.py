"""Functions that describe their parameters with pydantic, as tools written for a framework do."""

from typing import Annotated

import pytest
from pydantic import BaseModel, Field, ValidationError, validate_call

from agentsensors import Pipeline, ToolCall


def head(
    path: str = Field(description="A file.", min_length=1, pattern=r"\.py$"),
    lines: int = Field(10, ge=1),
    skip: Annotated[list[str], Field(max_length=1)] = Field(default_factory=list),  # noqa: B008
    width: Annotated[int | None, Field(description="Columns.", lt=200)] = None,
):
    return [path, lines, skip, width]


def test_a_field_gives_the_description_the_bounds_and_whether_it_is_required():
    schema = Pipeline().bind([head]).tools[0].parameters
    assert schema["required"] == ["path"]
    assert schema["properties"] == {
        "path": {"type": "string", "minLength": 1, "pattern": r"\.py$", "description": "A file."},
        "lines": {"type": "integer", "minimum": 1},
        "skip": {"type": "array", "items": {"type": "string"}, "maxItems": 1},
        "width": {
            "anyOf": [{"type": "integer", "exclusiveMaximum": 200}, {"type": "null"}],
            "description": "Columns.",
        },
    }


@pytest.mark.parametrize(
    "args",
    [
        {},
        {"path": "a.txt"},
        *({"path": "a.py", "lines": lines} for lines in (0, 1)),
        *({"path": "a.py", "skip": skip} for skip in (["a"], ["a", "b"])),
        *({"path": "a.py", "width": width} for width in (None, 199, 200)),
    ],
    ids=str,
)
def test_arguments_are_taken_and_refused_as_pydantic_does(args):
    result = Pipeline().bind([head])(ToolCall("head", args))
    try:
        assert result.value == validate_call(head)(**args)
    except ValidationError:
        assert result.text.startswith("Error: bad arguments")


class Range(BaseModel):
    start: int = Field(alias="first", description="The first line.", ge=1)


def test_a_models_fields_keep_their_aliases_and_descriptions():
    def show(lines: Range):
        return lines.start

    dispatch = Pipeline().bind([show])
    first = {"type": "integer", "minimum": 1, "description": "The first line."}
    assert dispatch.tools[0].parameters["properties"]["lines"]["properties"] == {"first": first}
    assert dispatch(ToolCall("show", {"lines": {"first": 3}})).text == "3"
