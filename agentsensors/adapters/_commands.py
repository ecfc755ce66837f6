"""A pipeline's tools as shell commands, for an agent that can call nothing but a shell.

`read_output("3f2a", search="Error")` is spelled `agentsensors read_output 3f2a --search Error`: required
arguments in order, and the others as options. Both directions follow from a tool's schema, so no
middleware needs to know what kind of host it runs in. No shell ever sees such a command.
"""

import json
import re
import shlex
from contextlib import suppress
from typing import Any

import attrs

from agentsensors import Dispatcher, ToolCall, ToolSpec
from agentsensors.adapters._strict import schema_types
from agentsensors.adapters._wire import Json, parsed

PROGRAM = "agentsensors"

_HOW_TO_SEND = (
    "Your shell has these further commands. Send each alone, with no pipe or redirection. "
    "The last argument may be given as a here-document."
)
# Many agents start every line with `cd FOLDER &&` out of habit. Our tools do not depend on the folder.
_START = re.compile(rf"""\s*(?:cd\s+(?:'[^']*'|"[^"$`]*"|[^\s;&|$`<>()]+)\s*&&\s*)?{PROGRAM}[ \t]+(\w+)""")
_HEREDOC = re.compile(r"""([^\n]*?)<<-?\s*(['"]?)(\w+)\2[ \t]*\r?\n(.*)\n\s*\3\s*""", re.DOTALL)
# One piece of a line: quoted text or an escaped character, which is data, or else an operator.
_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|([;&|<>\n])""", re.DOTALL)
# The brackets of a call in a marker. Quotes may hold brackets, and inside JSON they are escaped.
_ARGUMENTS = r"""\((?>(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|\\"|[^()\n])*)\)"""


def read_call(call: ToolCall, dispatch: Dispatcher) -> ToolCall | None:
    """The call that a shell call's line spells, if it starts with `agentsensors` and one of our tools.

    Raises:
        ValueError: The rest of the line is wrong. The message is for the model.
    """
    line = str(call.args.get("command"))
    start = _START.match(line)
    if not start or not (spec := {one.name: one for one in dispatch.tools}.get(start[1])):
        return None
    rest = line[start.end() :]
    document = []
    if heredoc := _HEREDOC.fullmatch(rest):
        rest = heredoc[1]
        document = [heredoc[4]]
    rest = rest.rstrip().removesuffix("2>&1")
    try:
        if any(piece[1] for piece in _PIECE.finditer(rest)):
            raise ValueError("Send it alone, with no pipe, redirection or other command")
        words = shlex.split(rest.replace("\\\n", "")) + document
        return attrs.evolve(call, name=spec.name, args=_bind(words, spec))
    except ValueError as error:
        raise ValueError(f"Error: {spec.name} was not run. {error}. Usage: {usage(spec)}") from None


def usage(spec: ToolSpec) -> str:
    """One line that shows how to run the tool."""
    words = [PROGRAM, spec.name]
    for name, schema in _properties(spec).items():
        value = name.upper()
        if {"array", "object"} & _types(schema):
            value = shlex.quote(json.dumps(_example(schema)))
        words.append(value if name in _required(spec) else f"[--{name} {value}]")
    return " ".join(words)


def introduction(dispatch: Dispatcher) -> str:
    """What to tell the model once, at the start: the pipeline's briefing, and then its commands."""
    commands = [f"{usage(spec)}\n{spec.description}" for spec in dispatch.tools]
    if commands:
        commands.insert(0, _HOW_TO_SEND)
    return "\n\n".join([dispatch.briefing(), *commands]).strip()


def reword(text: str, dispatch: Dispatcher, original: str = "", call: ToolCall | None = None) -> str:
    """Spell as commands the tools that middleware mention in `text`, which answers `call`.

    What the tool itself printed, `original`, is never touched: it may be source code that names them.
    """
    if text == original:
        return text
    # A page is saved text, which its own handle cannot be part of, and then a marker with that handle.
    page_of = str(call.args.get("handle")) if call and call.name == "read_output" else ""
    for spec in dispatch.tools:

        def as_command(mention: re.Match[str], spec: ToolSpec = spec) -> str:
            plain = mention[0].replace('\\"', '"')
            if mention[0] in original or plain in original or page_of not in plain:
                return mention[0]
            command = _command(mention[0], spec) or json.dumps(_command(plain, spec))[1:-1]
            return f"`{command}`" if command else mention[0]

        name = re.escape(spec.name)
        text = re.sub(rf"\b{name}{_ARGUMENTS}", as_command, text)
        is_named = re.search(rf"(?<!{PROGRAM} )\b{name}\b", text) and spec.name not in original
        if is_named and not page_of:
            text = f"{text.rstrip()}\n[{spec.name} is a shell command: {usage(spec)}]"
    return text


def _command(mention: str, spec: ToolSpec) -> str:
    """The command for a call written in Python, or nothing if its arguments are not plain values."""
    import ast

    with suppress(SyntaxError, ValueError, TypeError, AttributeError, RecursionError):
        call: Any = ast.parse(mention, mode="eval").body
        words = [PROGRAM, spec.name]
        for name, node in [
            *zip(_properties(spec), call.args, strict=False),
            *((k.arg, k.value) for k in call.keywords),
        ]:
            if name not in _required(spec):
                words.append(f"--{name}")
            value = ast.literal_eval(node)
            words.append(value if isinstance(value, str) else json.dumps(value))
        return shlex.join(words)
    return ""


def _bind(words: list[str], spec: ToolSpec) -> Json:
    given: Json = {}
    positional = []
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("--"):
            positional.append(word)
            continue
        option, has_value, value = word[2:].partition("=")
        name = option.replace("-", "_")
        if name not in _properties(spec):
            raise ValueError(f"It has no option --{option:.40}")
        if not has_value and (value := next(remaining, None)) is None:  # type: ignore[assignment]
            raise ValueError(f"--{option} needs a value")
        given[name] = value
    free = [name for name in _properties(spec) if name not in given]
    if len(positional) > len(free):
        raise ValueError("It was given too many arguments; put quotes around one that has spaces")
    given |= zip(free, positional, strict=False)
    if missing := [name for name in _required(spec) if name not in given]:
        raise ValueError(f"It needs {missing[0]}")
    for name, word in given.items():
        # A word is JSON unless the tool takes text. One that is no JSON goes on, for the tool to judge.
        if "string" not in _types(_properties(spec)[name]):
            given[name] = parsed(word, word)
    return given


def _example(schema: Json) -> Any:
    schema = schema.get("anyOf", [schema])[0]
    if "array" in _types(schema):
        return [_example(schema.get("items", {}))]
    if "object" in _types(schema):
        return {name: _example(field) for name, field in schema.get("properties", {}).items()}
    return "..."


def _types(schema: Json) -> set[str]:
    return {name for option in schema.get("anyOf", [schema]) for name in schema_types(option)}


def _required(spec: ToolSpec) -> list[str]:
    return list(spec.parameters.get("required", ()))


def _properties(spec: ToolSpec) -> Json:
    """The schema of each argument, with the required ones first."""
    return {name: {} for name in _required(spec)} | dict(spec.parameters.get("properties", ()))
