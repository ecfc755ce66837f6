"""A dispatcher as a server of its own, and the FastMCP middleware."""

import sys

import fastmcp
import pytest
from fastmcp.exceptions import ToolError
from fastmcp.server import create_proxy
from mcp import Client, StdioServerParameters

from agentsensors import Halt, Pipeline, PlanLockGate, TokenBudget, ToolSpec
from agentsensors.adapters.fastmcp import PipelineMiddleware
from agentsensors.adapters.mcp import server
from tests.adapters.mcp import shop_server
from tests.adapters.scenario import Scenario

pytestmark = pytest.mark.anyio


async def test_the_scenario_on_a_dispatchers_server(tmp_path, play):
    scenario = Scenario(tmp_path)
    async with Client(server(scenario.pipeline().bind(scenario.tools))) as client:
        await play(scenario, client)


async def test_a_dispatchers_hints_images_and_errors():
    def halt(call, context):
        if call.name == "stop":
            raise Halt("enough")
        return (yield call)

    chart = ToolSpec.from_function(lambda: b"\x89PNG\r\n\x1a\n\0", name="chart", read_only=True)
    async with Client(server(Pipeline(halt).bind([chart]))) as client:
        assert (await client.list_tools()).tools[0].annotations.read_only_hint
        assert (await client.call_tool("chart")).content[1].mime_type == "image/png"
        assert (await client.call_tool("chart", {"size": 1})).is_error
        assert "enough" in (await client.call_tool("stop")).content[0].text


async def test_serve_keeps_a_tools_prints_off_the_wire():
    script = """if True:
        from agentsensors import Pipeline
        from agentsensors.adapters.mcp import serve
        serve(Pipeline().bind({"greet": lambda: print("noise", end="", flush=True) or "Hello."}))
    """
    async with Client(StdioServerParameters(command=sys.executable, args=["-c", script])) as client:
        assert (await client.call_tool("greet")).content[0].text == "Hello."


async def test_the_scenario_under_fastmcp(tmp_path, play):
    scenario = Scenario(tmp_path)
    app = fastmcp.FastMCP(
        "project", tools=scenario.tools, middleware=[PipelineMiddleware(scenario.pipeline())]
    )
    async with fastmcp.Client(app) as client:
        await play(scenario, client.session)


async def test_fastmcps_errors_are_capped_and_stay_errors():
    def fail(size: int) -> str:
        raise ToolError("no stock\n" * size)

    app = fastmcp.FastMCP("shop", tools=[fail], middleware=[PipelineMiddleware(Pipeline(TokenBudget()))])
    async with fastmcp.Client(app) as client:
        short, long = [await client.call_tool_mcp("fail", {"size": size}) for size in (1, 50_000)]
        unknown = await client.call_tool_mcp("none", {})
    assert short.is_error and short.content[0].text == "no stock\n"
    assert long.is_error and len(long.content[0].text) < 50_000
    assert unknown.is_error and "Unknown tool" in unknown.content[0].text


async def test_a_fastmcp_proxy_keeps_images_hints_and_questions(tmp_path):
    async def answer(*_):
        return {"name": "shopper"}

    app = create_proxy(shop_server.server)
    gate = PlanLockGate(tmp_path)
    dispatch = Pipeline(gate, TokenBudget()).open()
    app.add_middleware(PipelineMiddleware(dispatch))
    async with fastmcp.Client(app, elicitation_handler=answer) as client:
        cut = await client.call_tool("stock")
        assert cut.data.result == cut.content[0].text and len(cut.data.result) < 50_000
        assert [block.type for block in (await client.call_tool("chart")).content] == ["image", "text"]
        assert (await client.call_tool_mcp("restock", {})).is_error
        await client.call_tool("submit_impact_plan", {"module_plan": [{"path": "a.md", "change": "add it"}]})
        assert (await client.call_tool("server_read_output")).data.result == "The till's output."
        assert (await client.call_tool("greet")).data.result == "Hello, shopper."
    assert dispatch.ledger().total.refused == 1


async def test_each_fastmcp_client_can_have_its_own_conversation():
    pipeline = Pipeline(TokenBudget())
    conversations = {"a": pipeline.open(), "b": pipeline.open()}
    middleware = PipelineMiddleware(lambda context: conversations[user])
    app = fastmcp.FastMCP("shop", tools=[shop_server.restock], middleware=[middleware])
    async with fastmcp.Client(app) as client:
        for user in "aab":  # noqa: B007 (the middleware reads it)
            await client.call_tool("restock")
    assert [one.ledger().total.calls for one in conversations.values()] == [2, 1]


async def test_a_fastmcp_tool_that_calls_another_gets_the_whole_result():
    async def count(context: fastmcp.Context) -> int:
        return len((await context.fastmcp.call_tool("stock", {})).content[0].text)

    middleware = PipelineMiddleware(Pipeline(TokenBudget()))
    app = fastmcp.FastMCP("shop", tools=[shop_server.stock, count], middleware=[middleware])
    async with fastmcp.Client(app) as client:
        assert (await client.call_tool("count")).data == len(shop_server.LONG)
