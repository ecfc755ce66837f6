"""The Model Context Protocol, on its official SDK: a proxy for any server, and a dispatcher as a server.

`_proxy` passes messages between a client and a server, and hands those about tools to `_tools`, which takes
them through the pipeline. `_results` translates a tool's result in each direction, with `_structured` for its
structured content. `_stdio` puts the proxy on standard streams. `_server` offers a dispatcher's own tools.
"""

from agentsensors.adapters._install import needs

with needs("mcp>=2.4", extra="mcp"):
    from agentsensors.adapters.mcp._server import serve, server

__all__ = ["serve", "server"]
