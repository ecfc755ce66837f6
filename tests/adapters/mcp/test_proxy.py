"""`agentsensors mcp` as a process, between the SDK's own client and server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitResult

from tests.adapters.scenario import ENVIRONMENT, Scenario
from tests.cli.hook.test_faults import REDACT

pytestmark = pytest.mark.anyio

CLI = [sys.executable, "-m", "agentsensors"]
SHOP = [sys.executable, str(Path(__file__).with_name("shop_server.py"))]
GATE = "[tool.agentsensors]\ngate = { explore = 'refuse' }\n"

# Speaks just enough JSON-RPC, lists its tools on two pages, and outlives its input.
BARE = """
import json, os, pathlib, sys, time
pathlib.Path("pid").write_text(str(os.getpid()))
print("Listening...", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    if request["method"] == "tools/list":
        more = {} if "cursor" in params else {"nextCursor": ""}
        reply = {"result": {"tools": [{"name": "first" if more else "second", "inputSchema": {}}], **more}}
    elif "reply" in params.get("arguments", {}):
        print('{"id": "%s", %s}' % (request["id"], params["arguments"]["reply"]), flush=True)
        continue
    elif request["method"] == "tools/call":
        reply = {"error": {"code": -32602, "message": "Unknown tool"}}
    else:
        reply = {"result": {"echo": params}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
time.sleep(100)
"""


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def proxied(**options):
    arguments = [*CLI[1:], "mcp", "--", *SHOP]
    return Client(
        StdioServerParameters(command=CLI[0], args=arguments, env=os.environ | ENVIRONMENT), **options
    )


def requests(*messages):
    return "".join(
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"
        for number, (method, params) in enumerate(messages)
    )


async def test_the_scenario_and_its_ledger(tmp_path, monkeypatch, play):
    scenario = Scenario(tmp_path)
    monkeypatch.chdir(scenario.root)
    with Path("pyproject.toml").open("a") as settings:
        settings.write(GATE)
    async with proxied() as client:
        await play(scenario, client)
    ledger = json.loads(subprocess.run([*CLI, "ledger", "--json"], capture_output=True).stdout)
    assert (ledger["tools"]["write_file"]["calls"], ledger["tools"]["write_file"]["refused"]) == (2, 1)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_all_but_the_text_of_tools_passes_through(mode):
    async def answer(context, params):
        return ElicitResult(action="accept", content={"name": "shopper"})

    async with proxied(mode=mode, elicitation_callback=answer) as client:
        assert (client.server_info.name, client.instructions) == ("shop", "Count the stock.")
        assert (await client.read_resource("shop://hours")).contents[0].text == "9 to 5"
        assert (await client.get_prompt("welcome", {"name": "in"})).messages[0].content.text == "Welcome in."
        assert (await client.call_tool("greet")).structured_content == {"result": "Hello, shopper."}

        stock = next(tool for tool in (await client.list_tools()).tools if tool.name == "stock")
        assert stock.title == "Stock" and stock.annotations.read_only_hint and stock.output_schema
        cut = await client.call_tool("stock")
        assert len(cut.content[0].text) < 50_000 and cut.structured_content == {"result": cut.content[0].text}
        handle = re.search(r'read_output\("(\w+)"', cut.content[0].text)[1]
        page = await client.call_tool("read_output", {"handle": handle, "search": "row 9999 "})
        assert "row 9999 of" in page.content[0].text
        assert (await client.call_tool("server_read_output")).content[0].text == "The till's output."
        image, text = (await client.call_tool("chart")).content
        assert (image.data, image.mime_type) == ("cGl4ZWxz", "image/png") and len(text.text) < 50_000

        async def cancel(progress, total, message):
            assert (progress, total, message) == (1, 2, "started")
            call.cancel()

        with anyio.fail_after(60):
            with anyio.CancelScope() as call:
                await client.call_tool("wait", progress_callback=cancel)
            while not Path("cancelled").exists():
                await anyio.sleep(0.05)

        with pytest.raises(MCPError, match="server behind agentsensors has exited"):
            await client.call_tool("crash")


async def test_a_locked_gate_trusts_the_read_only_hint_of_a_tool_that_was_never_listed():
    Path("pyproject.toml").write_text(GATE)
    async with proxied() as client:
        assert not (await client.call_tool("stock")).is_error
        assert "submit_impact_plan" in (await client.call_tool("restock")).content[0].text


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def test_piped_requests_are_answered_and_the_server_is_stopped():
    asked = requests(("tools/list", {}), ("tools/call", {"name": "none"}), ("shop/new", {"é": None}))
    command = [*CLI, "mcp", "--", sys.executable, "-c", BARE]
    done = subprocess.run(command, input=f"no JSON\n{asked}", capture_output=True, text=True)
    replies = {reply["id"]: reply for reply in map(json.loads, done.stdout.splitlines())}
    assert [tool["name"] for tool in replies[0]["result"]["tools"]][:3] == ["first", "second", "read_output"]
    assert "nextCursor" not in replies[0]["result"]
    assert replies[1]["error"] == {"code": -32602, "message": "Unknown tool"}
    assert replies[2]["result"] == {"echo": {"é": None}}
    assert done.returncode == 0 and not is_alive(Path("pid").read_text())


def passed_on(*replies, options=()):
    """The proxy's answer to a call for each reply of the server, which is the JSON text of its fields."""
    asked = requests(*(("tools/call", {"name": "first", "arguments": {"reply": one}}) for one in replies))
    command = [*CLI, "mcp", *options, "--", sys.executable, "-c", BARE.replace("sleep(100)", "sleep(0)")]
    done = subprocess.run(command, input=asked, capture_output=True, text=True)
    return sorted(map(json.loads, done.stdout.splitlines()), key=lambda reply: reply["id"])


def test_a_lone_surrogate_and_deep_nesting_are_answered():
    text = '"result": {"content": [{"type": "text", "text": "%s"}], "structuredContent": %s}'
    deep, too_deep = (text % ("A tree.", '{"a":' * depth + "1" + "}" * depth) for depth in (300, 100_000))
    cut, tree, error = passed_on(text % ("Deployed \\ud83d", "null"), deep, too_deep)
    assert cut["result"]["content"][0]["text"].startswith("Deployed")
    assert "A tree." in tree["result"]["content"][0]["text"]
    assert "nested too deeply" in error["error"]["message"]


def test_errors_and_structured_content_are_redacted():
    Path("own.py").write_text(f"import attrs\nfrom agentsensors import *\n{REDACT}")
    replies = passed_on(
        '"error": {"code": 1, "message": "a secret", "data": {"blob": "a secret"}}',
        '"result": {"content": [{"type": "text", "text": "OK"}], "structuredContent": {"a": ["a secret"]}}',
        options=["--pipeline", "own:pipeline"],
    )
    assert replies[0]["error"] == {"code": 1, "message": "a ***", "data": {"blob": "a ***"}}
    assert replies[1]["result"]["structuredContent"] == {"a": ["a ***"]}


def test_asking_for_repeats_is_an_error():
    Path("pyproject.toml").write_text("[tool.agentsensors]\nrepeats = true")
    done = subprocess.run([*CLI, "mcp", "--", *SHOP], input="", capture_output=True, text=True)
    assert done.returncode == 2 and "RepeatFilter cannot be used" in done.stderr


def test_a_signal_stops_the_server_too():
    command = [*CLI, "mcp", "--", sys.executable, "-c", BARE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        print(requests(("ping", {})), end="", file=proxy.stdin, flush=True)
        assert json.loads(proxy.stdout.readline())["id"] == 0
        proxy.terminate()
        assert proxy.wait(60) == 0
    assert not is_alive(Path("pid").read_text())


@pytest.mark.parametrize(
    ("server", "status", "complaint"),
    [(["sh", "-c", "exit 3"], 1, "has exited"), (["no-such-server"], 127, "cannot run no-such-server")],
)
def test_a_server_that_does_not_come_up_ends_the_proxy_though_the_client_stays(server, status, complaint):
    command = [*CLI, "mcp", "--", *server]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as proxy:
        assert proxy.wait(60) == status
        (line,) = proxy.stderr.readlines()
    assert complaint in line
