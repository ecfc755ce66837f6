"""Calls, results, the generator protocol, the drivers that run it, and state.

A `ToolCall` goes into a `Chain` of layers and a `ToolResult` comes out. Nothing here knows what a tool, a
test run or a file is.
"""
