"""An MCP server on the official SDK, with a little of everything. It works in the current folder."""

import os
import subprocess
from pathlib import Path
from typing import Annotated, Literal

import anyio
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel

LONG = "".join(f"row {number} of the stock list\n" for number in range(20_000))

server = MCPServer("shop", instructions="Count the stock.")


class Finished(BaseModel):
    stdout: str
    stderr: str
    exit_code: int
    state: Literal["exited", "killed"] = "exited"


class Name(BaseModel):
    name: str


@server.tool()
def read_file(path: str) -> str:
    return Path(path).read_text()


@server.tool()
def write_file(path: str, content: str) -> str:
    Path(path).write_text(content)
    return f"Wrote {path}."


@server.tool()
def bash(command: str) -> Finished:
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    return Finished(stdout=done.stdout, stderr=done.stderr, exit_code=done.returncode)


@server.tool(title="Stock", annotations=ToolAnnotations(read_only_hint=True))
def stock() -> str:
    return LONG


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def chart():
    return [Image(data=b"pixels", format="png"), LONG]


@server.tool()
def restock() -> str:
    return "Ordered."


@server.tool()
def read_output() -> str:
    return "The till's output."


@server.tool()
async def wait(context: Context) -> str:
    try:
        await context.report_progress(1, 2, "started")
        await anyio.sleep_forever()
    finally:
        Path("cancelled").touch()


def ask_name():
    return Elicit("Who is it?", Name)


@server.tool()
def greet(answer: Annotated[Name, Resolve(ask_name)]) -> str:
    return f"Hello, {answer.name}."


@server.tool()
def crash() -> str:
    os._exit(3)


@server.resource("shop://hours")
def hours() -> str:
    return "9 to 5"


@server.prompt()
def welcome(name: str) -> str:
    return f"Welcome {name}."


if __name__ == "__main__":
    server.run()
