import asyncio

import pytest


@pytest.fixture(params=["sync", "async"])
def send(request):
    """Sends one call through a dispatcher, under each driver."""
    if request.param == "sync":
        return lambda dispatch, call: dispatch(call)
    return lambda dispatch, call: asyncio.run(dispatch.acall(call))


@pytest.fixture(params=["sync", "async"])
def send_batch(request):
    """Sends one reply's calls through a dispatcher, under each driver."""
    if request.param == "sync":
        return lambda dispatch, calls: dispatch.batch(calls)
    return lambda dispatch, calls: asyncio.run(dispatch.abatch(calls))
