"""For LangChain's `create_agent`, LangGraph's `ToolNode`, and any other loop over LangChain tools."""

from agentsensors.adapters._install import needs

with needs("langchain>=1.3", extra="langchain"):
    from agentsensors.adapters.langchain._checkpoint import PipelineState, aconversation, conversation
    from agentsensors.adapters.langchain._hooks import tool_node
    from agentsensors.adapters.langchain._middleware import middleware
    from agentsensors.adapters.langchain._tools import wrap_tools

__all__ = ["PipelineState", "aconversation", "conversation", "middleware", "tool_node", "wrap_tools"]
