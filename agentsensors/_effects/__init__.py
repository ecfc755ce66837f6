"""What a tool call does, judged without running it.

A `ToolCall` comes in. The catalogue knows its tool, the shell reader follows its lines, and `Effects` go out.
"""
