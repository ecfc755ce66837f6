"""One module a framework: `openai`, `anthropic`, `langchain`, `openai_agents` and `pydantic_ai`."""
