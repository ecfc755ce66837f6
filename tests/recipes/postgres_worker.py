"""One process that takes the scenario some calls further. Takes the database, the project and a count."""

import json
import sys
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from tests.adapters.scenario import Scenario
from tests.recipes.pages import run_blocks


def results_in(messages):
    return [message.text for message in messages if message.type == "tool"]


class Model(BaseChatModel):
    scenario: Scenario
    stop_after: int
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        results, calls = results_in(messages), []
        if len(results) < self.stop_after:
            name, args = self.scenario.next_call(results)
            calls.append({"name": name, "args": args, "id": str(len(results))})
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


if __name__ == "__main__":
    url, folder, stop_after = sys.argv[1:]
    scenario = Scenario(Path(folder))
    model = Model(scenario=scenario, stop_after=stop_after)
    state = run_blocks("postgres.md", 0, 1, url=url, model=model, tools=scenario.tools)["state"]
    print(json.dumps(results_in(state["messages"])))
