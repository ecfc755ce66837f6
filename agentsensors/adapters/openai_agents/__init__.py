"""For the OpenAI Agents SDK, sandbox agents included."""

from agentsensors.adapters._install import needs

with needs("openai-agents>=0.27", extra="openai-agents"):
    from agentsensors.adapters.openai_agents._agent import wrap_agent
    from agentsensors.adapters.openai_agents._sandbox import workspace
    from agentsensors.adapters.openai_agents._state import conversation

__all__ = ["conversation", "workspace", "wrap_agent"]
