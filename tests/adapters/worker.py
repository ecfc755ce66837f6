"""One run of a LangChain agent that keeps everything in the current folder. Takes the model's address."""

import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

from agentsensors import DirectoryStore, Pipeline, PlanLockGate, TokenBudget
from agentsensors.adapters.langchain import middleware


def run_tests() -> str:
    """Run the tests."""
    return "".join(f"line {number}\n" for number in range(5000))


def write_file(path: str) -> None:
    """Create a file."""
    Path(path).touch()


if __name__ == "__main__":
    pipeline = Pipeline(PlanLockGate("."), TokenBudget(per_result=300), store=DirectoryStore("outputs"))
    model = ChatOpenAI(model="scripted", base_url=sys.argv[1], api_key="unused")
    with SqliteSaver.from_conn_string("threads.db") as saver:
        agent = create_agent(
            model, [run_tests, write_file], middleware=[middleware(pipeline)], checkpointer=saver
        )
        agent.invoke({"messages": [("user", "main")]}, {"configurable": {"thread_id": "one"}})
