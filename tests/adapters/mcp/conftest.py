import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def play():
    """Plays the model's part of a scenario through an MCP client, and checks it."""

    async def play(scenario, client):
        results = []
        while call := scenario.next_call(results):
            assert call[0] in [tool.name for tool in (await client.list_tools()).tools]
            result = await client.call_tool(*call)
            assert len(str(result.structured_content)) < 2 * len(result.content[0].text) + 200
            results.append(result.content[0].text)
        scenario.check(results)

    return play
