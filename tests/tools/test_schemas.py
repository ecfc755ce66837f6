"""Schemas from signatures and docstrings, and the checks on a model's arguments."""

import dataclasses
import enum
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired, TypedDict
from uuid import UUID

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typing_extensions import TypeAliasType

from agentsensors import Pipeline, ToolCall, ToolSpec
from agentsensors.testing import RecordingTool


class Colour(enum.Enum):
    RED = "red"


class Edit(TypedDict):
    path: str
    line: NotRequired[int]


@dataclasses.dataclass
class Node:
    children: "list[Node]"


@attrs.frozen
class Port:
    number: int = attrs.field(validator=attrs.validators.gt(0))


class Span(NamedTuple):
    start: int
    end: int = 0


STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def record(properties, required):
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def taking(annotation):
    def tool(x):
        return [x]

    tool.__annotations__["x"] = annotation
    return tool


TYPES = [
    (str, STRING, "a", "a"),
    (int, INTEGER, 2.0, 2),
    (float, {"type": "number"}, 2, 2),
    (bool, {"type": "boolean"}, True, True),
    (Path, STRING, "a/b", Path("a/b")),
    ("list[int]", {"type": "array", "items": INTEGER}, [1], [1]),
    (Sequence[Path], {"type": "array", "items": STRING}, ["a"], [Path("a")]),
    (tuple[int, ...], {"type": "array", "items": INTEGER}, [1, 2], (1, 2)),
    (set[str], {"type": "array", "items": STRING}, ["a"], {"a"}),
    (dict[str, int], {"type": "object", "additionalProperties": INTEGER}, {"a": 1}, {"a": 1}),
    (int | None, {"anyOf": [INTEGER, {"type": "null"}]}, None, None),
    (Literal["a", "b"], {"type": "string", "enum": ["a", "b"]}, "b", "b"),
    (Colour, {"type": "string", "enum": ["red"]}, "red", Colour.RED),
    (Annotated[int, "How many."], {**INTEGER, "description": "How many."}, 1, 1),
    (NewType("Id", int), INTEGER, 1, 1),
    (TypeAliasType("File", Path), STRING, "a", Path("a")),
    (Edit, record({"path": STRING, "line": INTEGER}, ["path"]), {"path": "a", "line": None}, {"path": "a"}),
    (Port, record({"number": INTEGER}, ["number"]), {"number": 1}, Port(1)),
    (
        Node,
        record({"children": {"type": "array", "items": {"type": "object"}}}, ["children"]),
        {"children": [{"children": []}]},
        Node([Node([])]),
    ),
    (date, {**STRING, "format": "date"}, "2026-01-02", date(2026, 1, 2)),
    (datetime, {**STRING, "format": "date-time"}, "2026-01-02T03:00Z", datetime(2026, 1, 2, 3, tzinfo=UTC)),
    (time, {**STRING, "format": "time"}, "03:04", time(3, 4)),
    (UUID, {**STRING, "format": "uuid"}, str(UUID(int=7)), UUID(int=7)),
    (Decimal, STRING, "0.1", Decimal("0.1")),
    (tuple[int, int], {"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 2}, [1, 2], (1, 2)),
    (
        tuple[int, Path],
        {"type": "array", "prefixItems": [INTEGER, STRING], "minItems": 2, "maxItems": 2},
        [1, "a"],
        (1, Path("a")),
    ),
    (Span, record({"start": INTEGER, "end": INTEGER}, ["start"]), {"start": 1}, Span(1)),
    (dict[int, str], {"type": "object", "additionalProperties": STRING}, {"1": "a"}, {1: "a"}),
    (Literal[Colour.RED], {"type": "string", "enum": ["red"]}, "red", Colour.RED),
    (Any, {}, [1], [1]),
    ("OnlyForTheTypeChecker", {}, 1, 1),
]


@pytest.mark.parametrize(("annotation", "schema", "sent", "received"), TYPES)
def test_an_annotation_gives_a_schema_and_a_conversion(annotation, schema, sent, received):
    dispatch = Pipeline().bind([taking(annotation)])
    assert dispatch.tools[0].parameters == record({"x": schema}, ["x"])
    (value,) = dispatch(ToolCall("tool", {"x": sent})).value
    assert value == received and type(value) is type(received)


@pytest.mark.parametrize(
    ("annotation", "sent", "problem"),
    [
        (int, "1", "x must be of type integer, not '1'"),
        (int, True, "x must be of type integer"),
        (int, 1.5, "x must be of type integer"),
        (str, None, "x must be of type string"),
        (list[str], "abc", "x must be an array"),
        (list[Edit], [{"path": "a"}, {}], "x[1].path is missing"),
        (dict[str, int], {"a": "b"}, "x.a must be of type integer"),
        (date, "tomorrow", "x must be a string such as '2030-12-31', not 'tomorrow'"),
        (Decimal, "a lot", "x must be a string such as '1.25'"),
        (tuple[int, str], ["a", 1], "x[0] must be of type integer"),
        (tuple[int, str], [1], "x must be of length 2 or more"),
        (tuple[int, int], [1, 2, 3], "x must be of length 2 or less"),
        (Span, [1, 2], "x must be an object"),
        (Decimal, 0.1, "x must be a string such as '1.25'"),
        (dict[int, str], {"a": "b"}, "a key of x must be"),
        (Colour, "blue", "one of 'red'"),
        (Port, {"number": 0}, "must be > 0"),
    ],
)
def test_a_wrong_argument_is_named(annotation, sent, problem):
    result = Pipeline().bind([taking(annotation)])(ToolCall("tool", {"x": sent}))
    assert result.is_error and problem in result.text


json_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["path", "number", "children"]), inner),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from([row[0] for row in TYPES]), json_data)
def test_any_argument_either_reaches_the_tool_or_is_explained(annotation, sent):
    result = Pipeline().bind([taking(annotation)])(ToolCall("tool", {"x": sent}))
    assert result.text.startswith("Error: bad arguments for tool" if result.is_error else "[")


def search(text: str, /, limit: int = 5, *, root: str = "."):
    return [text, limit, root]


def test_all_problems_are_listed_at_once_with_what_the_tool_takes():
    result = Pipeline().bind([search])(ToolCall("search", {"txt": "a", "limit": "9"}))
    for part in "txt is not expected", "text is missing", "limit must be", "It takes: text, limit, root.":
        assert part in result.text


def test_null_for_an_optional_argument_means_its_default():
    assert Pipeline().bind([search])(ToolCall("search", {"text": "a", "limit": None})).value == ["a", 5, "."]


def test_an_unknown_tool_is_answered_with_the_known_ones():
    assert "Tools: search." in Pipeline().bind([search])(ToolCall("serch")).text


def test_the_model_cannot_change_what_a_partial_fixed():
    def anything(root, **options):
        return root

    dispatch = Pipeline().bind([partial(search, root="/safe"), partial(anything, root="/safe")])
    assert "root" not in dispatch.tools[0].parameters["properties"]
    assert dispatch(ToolCall("search", {"text": "a", "root": "/"})).is_error
    assert dispatch(ToolCall("anything", {"root": "/"})).is_error
    assert dispatch(ToolCall("anything", {"other": 1})).text == "/safe"


def test_methods_and_decorated_functions_are_tools():
    class Shell:
        def run(self, command: str):
            return command

    @wraps(search)
    def logged(*args, **kwargs):
        return search(*args, **kwargs)

    dispatch = Pipeline().bind([Shell().run, logged])
    assert dispatch(ToolCall("run", {"command": "ls"})).text == "ls"
    assert dispatch(ToolCall("search", {"text": "a"})).value == ["a", 5, "."]


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    text (str): What to\n        find.\n    limit: How many.\n\nReturns:\n    root: No.",
        "Args:\n    text: What to\n        find.\n    limit:\n        How many.",
        "Parameters\n----------\ntext : str\n    What to\n    find.\nlimit\n    How many.\n\n"
        "Returns\n-------\nroot\n    No.",
        ":param str text: What to\n    find.\n:type text: str\n:param limit: How many.\n:returns: Lines.",
    ],
)
def test_docstrings_describe_the_tool_and_its_parameters(sections):
    def tool(text, limit, root): ...

    tool.__doc__ = f"Search.\n\nIn any case.\n\n{sections}"
    spec = ToolSpec.from_function(tool)
    assert spec.description == "Search.\n\nIn any case."
    described = [one.get("description") for one in spec.parameters["properties"].values()]
    assert described == ["What to find.", "How many.", None]


def test_a_lone_parameter_may_have_a_description_of_several_lines():
    def tool(text):
        """Search.

        Args:
            text: What to find, such as
                note: this.
        """

    described = ToolSpec.from_function(tool).parameters["properties"]["text"]["description"]
    assert described == "What to find, such as note: this."


def test_an_explicit_schema_is_shown_and_its_required_names_are_checked():
    schema = record({"q": STRING}, ["q"])
    dispatch = Pipeline().bind([ToolSpec("find", "Find.", schema, function=lambda **args: args["q"])])
    assert dispatch.tools[0].parameters == schema
    assert dispatch(ToolCall("find", {"q": "a"})).text == "a"
    assert "q is missing" in dispatch(ToolCall("find")).text


SCHEMA = record({"q": STRING}, ["q"])


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "find", "description": "Find.", "parameters": SCHEMA}},
        {"type": "function", "name": "find", "description": "Find.", "parameters": SCHEMA},
        {"name": "find", "description": "Find.", "input_schema": SCHEMA},
        {"name": "find", "description": "Find.", "inputSchema": SCHEMA},
    ],
)
def test_wrap_takes_specs_as_providers_spell_them(tool):
    assert Pipeline().wrap(RecordingTool(), tools=[tool]).tools == (ToolSpec("find", "Find.", SCHEMA),)


@pytest.mark.parametrize(
    ("tools", "error", "message"),
    [
        ([lambda: 1], ValueError, "has no name"),
        ([ToolSpec("find")], ValueError, "has no function"),
        (["search"], TypeError, "A tool must be a function"),
        (search, TypeError, "a list"),
        ([search, search], ValueError, "More than one tool is named search"),
    ],
)
def test_binding_something_else_raises(tools, error, message):
    with pytest.raises(error, match=message):
        Pipeline().bind(tools)


@pytest.mark.parametrize(
    ("annotations", "read_only"),
    [
        ({"readOnlyHint": True}, True),
        ({"read_only_hint": True}, True),
        ({"readOnlyHint": False}, False),
        ({"readOnlyHint": "false"}, False),
        ({"title": "Look up"}, False),
        (None, False),
    ],
)
def test_an_mcp_tool_may_declare_itself_read_only(annotations, read_only):
    tool = {"name": "lookup", "inputSchema": {"type": "object"}, "annotations": annotations}
    [spec] = Pipeline().wrap(lambda call: "", tools=[tool]).tools
    assert spec.read_only is read_only
