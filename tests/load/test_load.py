"""Many conversations, and many calls of one, at the same time."""

import asyncio
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsensors import MemoryStore, ToolResult, estimate_tokens
from benchmarks.load import Crowd
from tests.load.project import READ, SEARCH, TEST


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("run", [Crowd.run_on_threads, Crowd.run_as_tasks])
def test_conversations_stay_apart_and_lose_no_update(tmp_path, run):
    crowd = Crowd(tmp_path, 200)  # benchmarks.load runs 1,000
    run(crowd)
    assert (crowd.faults, crowd.calls) == ([], 2700)


def test_racing_calls_of_one_conversation_keep_to_its_total_while_it_is_being_saved(
    project, restless_threads
):
    dispatch = project.open(store=MemoryStore())

    def send_and_save(call):
        result = dispatch(call)
        project.open(dispatch.state())
        return estimate_tokens(result.text)

    with ThreadPoolExecutor(16) as pool:
        sizes = list(pool.map(send_and_save, [READ, SEARCH] * 100))
    assert (
        4000 < sum(size for size in sizes if size > 60) <= 5000 - project.budget.remaining(dispatch) <= 5000
    )
    assert dispatch.ledger().total.calls == 200 and dispatch.ledger().total.tokens_out == sum(sizes)


def test_reading_a_run_leaves_the_loop_to_other_tasks(project):
    is_storing, has_run = threading.Event(), threading.Event()

    class WaitingStore(MemoryStore):
        def put(self, key, text):
            is_storing.set()
            assert has_run.wait(10)

    async def main():
        slow = asyncio.create_task(dispatch.acall(TEST))
        await asyncio.to_thread(is_storing.wait, 10)
        await dispatch.acall(READ)
        has_run.set()
        return await slow

    dispatch = project.open(store=WaitingStore())
    assert "read_output" in asyncio.run(main()).text


def test_a_delivered_read_is_freed_without_the_garbage_collector(project):
    class Image:
        pass

    dispatch = project.open(tool=lambda call: ToolResult("source", value=Image()))
    gc.disable()
    try:
        image = weakref.ref(dispatch(READ).value)
        assert image() is None
    finally:
        gc.enable()
